//! Keeping reserved addresses apart from plain numbers.
//!
//! Unless it is given a hint, NVIDIA's driver reserves from 0x3_0200_0000 on. With a few GiB mapped there, a pair of
//! small integers such as 4 and 8 leads into memory, and would be taken for an address. So each run in which addresses
//! are [found by their values](super::addresses) gives a hint. A plain replay gives none, as the program did.

use super::Call;

/// Its upper half is no likely number. A number beside such a half, left in padding, mostly leads to before it.
const FIRST_ADDRESS: u64 = 0x6b5d_8000_0000;

#[derive(Default)]
pub struct Placement {
    /// From [`FIRST_ADDRESS`] to the next reservation.
    distance: u64,
}

impl Placement {
    /// The index of the hint among the arguments.
    pub const ARGUMENT: usize = 3;

    /// Both halves of its addresses differ from those that another number gives.
    pub fn varied_by(number: u8) -> Placement {
        Placement { distance: u64::from(number) * ((4 << 30) + (2 << 20)) }
    }

    /// `None` unless the call reserves addresses, and leaves their choice to the driver.
    pub fn hint_for(&mut self, call: &Call) -> Option<u64> {
        if call.symbol.base() != "cuMemAddressReserve" {
            return None;
        }
        call.value("at").filter(|at| at.number() == 0 && at.marks().next().is_none())?;
        let (bytes, alignment) = (call.value("bytes")?.number(), call.value("alignment")?.number());
        let hint =
            FIRST_ADDRESS.checked_add(self.distance)?.checked_next_multiple_of(alignment.max(2 << 20))?;
        // A program may ask for the addresses behind its range later, to grow it.
        self.distance = (hint - FIRST_ADDRESS).checked_add(bytes.checked_mul(2)?)?;
        Some(hint)
    }
}
