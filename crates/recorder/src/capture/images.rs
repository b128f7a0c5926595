//! Saving the device code that a call is given.

use super::arguments::{bytes_at, word_at};
use super::own_calls;
use super::process::Process;
use recording::replay::image::{self, WRAPPER_MAGIC};
use recording::replay::{Mark, Piece};
use std::ffi::CStr;

impl Process {
    /// # Safety
    /// The address must be that of an image, or of the runtime's wrapper round one.
    pub unsafe fn save_image(&mut self, address: u64) -> Mark {
        const LINKED: u64 = 2;
        // SAFETY: the caller vouches for it. A wrapper has its magic number, its version, and the fatbin. In version 2,
        // a list of the fatbins that were linked follows.
        unsafe {
            let is_wrapped = bytes_at(address, 4) == &WRAPPER_MAGIC.to_le_bytes()[..4];
            let image = self.for_this_gpu(if is_wrapped { word_at(address + 8) } else { address });
            let list = if is_wrapped && word_at(address) >> 32 == LINKED { word_at(address + 16) } else { 0 };
            // Another JIT may round otherwise, and a guest may have none.
            let cubin = (list == 0 && image::needs_the_jit(&image))
                .then(|| own_calls::compiled(&image, image::is_fatbin(&image)));
            if let Some(cubin) = cubin.flatten() {
                return Mark::Image(self.store(&cubin));
            }
            let image = Mark::Image(self.store(&image));
            if !is_wrapped {
                return image;
            }
            let mut wrapper =
                Piece { bytes: [bytes_at(address, 8), &[0; 16]].concat(), marks: vec![(8, image)] };
            if list != 0 {
                let mut linked = Piece::of(vec![0; 8]);
                for offset in (0..).step_by(8).take_while(|offset| word_at(list + offset) != 0) {
                    let part = self.for_this_gpu(word_at(list + offset));
                    linked.marks.push((offset, Mark::Image(self.store(&part))));
                    linked.bytes.extend([0; 8]);
                }
                wrapper.marks.push((16, Mark::Points(linked)));
            }
            Mark::Points(wrapper)
        }
    }

    unsafe fn for_this_gpu(&mut self, address: u64) -> Vec<u8> {
        // SAFETY: the caller vouches for the image, which tells its own length.
        let whole = unsafe {
            match image::length(|offset, count| bytes_at(address + offset, count)) {
                Some(length) => bytes_at(address, length),
                None => CStr::from_ptr(address as _).to_bytes_with_nul(),
            }
        };
        let architectures = self.architectures.get_or_insert_with(own_calls::architectures);
        image::for_architectures(whole, architectures).unwrap_or_else(|| whole.into())
    }
}
