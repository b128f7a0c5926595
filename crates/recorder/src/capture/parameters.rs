//! Copying a kernel's parameters, with a mark for each address among them.

use super::arguments::{bytes_at, sibling, word_at};
use super::inputs::Copier;
use super::own_calls;
use cuda_driver::Values;
use cuda_driver::description::Handle;
use recording::replay::addresses::TOKEN_BYTES;
use recording::replay::{Mark, Marks, Memory, Piece};

impl Copier<'_> {
    pub(super) unsafe fn parameters(&mut self, values: Values, list: u64) -> Option<Piece> {
        let kernel =
            sibling(values, "function").filter(|&handle| handle != 0).or(sibling(values, "kernel"))?;
        self.handle(Handle::Function, kernel)?;
        let known = self.process.known.handle(Handle::Function, kernel)?;
        if known.parameter_sizes.is_none() {
            known.parameter_sizes = own_calls::parameter_sizes(kernel, known.kind);
        }
        let Some(sizes) = known.parameter_sizes.clone() else {
            self.obstruct("the driver does not tell a kernel's parameters, which takes one for CUDA 12.4");
            return None;
        };
        let mut piece = Piece::of(vec![0; 8 * sizes.len()]);
        for (offset, bytes) in (0..).step_by(8).zip(sizes) {
            // SAFETY: the driver says that the kernel has such a parameter.
            let value = unsafe { bytes_at(word_at(list + offset), bytes as u64) };
            piece.marks.push((offset, Mark::Points(self.parameter(value))));
        }
        Some(piece)
    }

    /// The list has keys and values in turn, and ends with a zero.
    pub(super) unsafe fn packed_parameters(&mut self, list: u64) -> Piece {
        const BUFFER: u64 = 1;
        const SIZE: u64 = 2;
        // SAFETY: the caller vouches for the list.
        unsafe {
            let keys = || (list..).step_by(16).take_while(|&key| word_at(key) != 0);
            let value_of = |wanted| keys().find(|&key| word_at(key) == wanted).map(|key| word_at(key + 8));
            let (Some(buffer), Some(size)) = (value_of(BUFFER), value_of(SIZE)) else {
                return Piece::of(vec![0; 8]);
            };
            let mut piece =
                Piece::of([BUFFER, 0, SIZE, 0, 0].iter().flat_map(|word| word.to_le_bytes()).collect());
            piece.marks.push((8, Mark::Points(self.parameter(bytes_at(buffer, word_at(size))))));
            piece.marks.push((24, Mark::Points(Piece::of(bytes_at(size, 8).into()))));
            piece
        }
    }

    fn parameter(&mut self, value: &[u8]) -> Piece {
        let marks: Marks = self.process.known.addresses.marks_in(value);
        let mut piece = Piece { bytes: value.into(), marks };
        for (offset, mark) in &piece.marks {
            let width = if let Mark::Token(_) = mark { TOKEN_BYTES } else { 8 };
            piece.bytes[*offset as usize..][..width].fill(0);
            if let Mark::Refers(to) = mark
                && self.process.known.memories.get(&to.object).copied().is_some_and(Memory::is_on_host)
            {
                self.inputs.reached.push(to.object);
            }
        }
        // In a structure, padding may hold any old address, even one of the driver's own.
        if let Ok(word) = piece.bytes[..].try_into().map(u64::from_le_bytes)
            && (1 << 32..1 << 57).contains(&word)
            && own_calls::is_the_drivers(word)
        {
            self.obstruct("a parameter is an address of unknown origin");
        }
        piece
    }
}
