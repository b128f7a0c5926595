//! Second looks at memory, for the diagnosis. A call that fails here only leaves the stage unknown.

use super::{Execution, Object};
use probe_core::driver::Address;
use probe_core::{HostMemory, Stage, data};
use sequence::diagnosis::{Evidence, Mismatch};
use sequence::plan::Id;
use sequence::{Data, Memory};
use std::ops::Range;

impl Execution<'_> {
    /// Lets all work finish first, so that what was only late has arrived.
    pub fn stage_of(&mut self, mismatch: &Mismatch) -> Stage {
        match self.gpu.back_end.make_current().and_then(|()| self.gpu.driver.context_synchronize()) {
            Ok(()) => mismatch.stage(self),
            Err(_) => Stage::Unknown,
        }
    }

    /// Reads once whole, and once in two parts. Gives the bytes only if the two agree.
    fn download_twice(&self, address: u64, count: usize) -> Option<Vec<u8>> {
        let landing = HostMemory::in_own_pages((2 * count).div_ceil(4));
        let mut bytes = Data::POISON.bytes(0, 2 * count);
        landing.write_bytes(0, &bytes);
        let half = count / 2;
        for (start, range) in [(0, 0..count), (0, count..count + half), (half, count + half..2 * count)] {
            if !range.is_empty() {
                let (to, from) =
                    (Address::Host(&landing, range.start), Address::Device(address + start as u64));
                self.gpu.back_end.copy_typed(to, from, range.len(), None).ok()?;
            }
        }
        landing.read_bytes(0, &mut bytes);
        landing.retire();
        let in_parts = bytes.split_off(count);
        (bytes == in_parts).then_some(bytes)
    }
}

impl Evidence for Execution<'_> {
    fn look(&mut self, buffer: Id, range: Range<usize>) -> Option<Vec<u8>> {
        let Some(Object::Buffer(buffer)) = &self.objects[buffer] else { return None };
        if buffer.memory == Memory::Device {
            return self.download_twice(buffer.device + range.start as u64, range.len());
        }
        let mut bytes = vec![0; range.len()];
        buffer.read(range.start, &mut bytes);
        Some(bytes)
    }

    fn readback_works(&mut self) -> bool {
        const WORDS: usize = 16;
        let Ok(address) = self.gpu.back_end.witness() else {
            return true;
        };
        let known: Vec<_> = (0..WORDS).map(data::known_data).collect();
        self.download_twice(address, 4 * WORDS) == Some(data::to_bytes(&known))
    }
}
