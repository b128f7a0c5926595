//! Saving the device code that a call is given.

use super::inputs::{bytes_at, word_at};
use super::own_calls;
use super::process::Process;
use recording::replay::image::{self, WRAPPER_MAGIC};
use recording::replay::{Mark, Piece};
use std::ffi::CStr;

impl Process {
    /// # Safety
    /// The address must be that of an image, or of the runtime's wrapper round one.
    pub unsafe fn save_image(&mut self, address: u64) -> Mark {
        // SAFETY: the caller vouches for the image, which tells its own length.
        unsafe {
            if bytes_at(address, 4) == &WRAPPER_MAGIC.to_le_bytes()[..4] {
                return Mark::Points(self.save_wrapper(address));
            }
            let whole = match image::length(|offset, count| bytes_at(address + offset, count)) {
                Some(length) => bytes_at(address, length),
                None => CStr::from_ptr(address as _).to_bytes_with_nul(),
            };
            let architectures = self.architectures.get_or_insert_with(own_calls::architectures);
            let smaller = image::for_architectures(whole, architectures);
            Mark::Image(self.store(smaller.as_deref().unwrap_or(whole)))
        }
    }

    /// It has its magic number, its version, and the fatbin. In version 2, a list of the fatbins that were linked follows.
    unsafe fn save_wrapper(&mut self, address: u64) -> Piece {
        const LINKED: u64 = 2;
        // SAFETY: the caller vouches for the wrapper.
        unsafe {
            let mut wrapper = Piece::of([bytes_at(address, 8), &[0; 16]].concat());
            wrapper.marks.push((8, self.save_image(word_at(address + 8))));
            let list = if word_at(address) >> 32 == LINKED { word_at(address + 16) } else { 0 };
            if list != 0 {
                let mut linked = Piece::of(vec![0; 8]);
                for offset in (0..).step_by(8).take_while(|offset| word_at(list + offset) != 0) {
                    linked.marks.push((offset, self.save_image(word_at(list + offset))));
                    linked.bytes.extend([0; 8]);
                }
                wrapper.marks.push((16, Mark::Points(linked)));
            }
            wrapper
        }
    }
}
