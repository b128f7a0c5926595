//! The memory that a call's arguments point to, with a canary on each side of every piece.

use crate::{HostMemory, memory_file, page_size};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

/// What the canaries hold, and an output until the driver has written it.
pub const UNWRITTEN: u8 = 0xa5;
/// Also the alignment of each piece. A tensor map needs that much.
const CANARY_BYTES: usize = 64;

struct Piece {
    /// The argument or member that points to it.
    name: &'static str,
    bytes: usize,
    with_canaries: HostMemory<u32>,
}

impl Piece {
    fn start(&self) -> u64 {
        self.with_canaries.address() + CANARY_BYTES as u64
    }

    fn is_intact(&self) -> bool {
        let mut canaries = [[0; CANARY_BYTES]; 2];
        self.with_canaries.read_bytes(0, &mut canaries[0]);
        self.with_canaries.read_bytes(CANARY_BYTES + self.bytes, &mut canaries[1]);
        canaries == [[UNWRITTEN; CANARY_BYTES]; 2]
    }
}

/// It is never freed, since the driver may keep a pointer, or write late.
#[derive(Default)]
pub struct Memory(Vec<Piece>);

impl Memory {
    /// Adds a piece that is full of `fill`, and gives its address.
    pub fn add(&mut self, name: &'static str, bytes: usize, fill: u8) -> u64 {
        let with_canaries = HostMemory::on_heap((bytes + 2 * CANARY_BYTES).div_ceil(4), CANARY_BYTES);
        with_canaries.fill(u32::from_le_bytes([UNWRITTEN; 4]));
        with_canaries.write_bytes(CANARY_BYTES, &vec![fill; bytes]);
        let piece = Piece { name, bytes, with_canaries };
        let start = piece.start();
        self.0.push(piece);
        start
    }

    fn piece_at(&self, address: u64) -> Option<&Piece> {
        self.0.iter().find(|piece| (piece.start()..=piece.start() + piece.bytes as u64).contains(&address))
    }

    /// How many bytes there are from this address on, if it lies in one of the pieces.
    pub fn room_at(&self, address: u64) -> Option<usize> {
        self.piece_at(address).map(|piece| piece.bytes - (address - piece.start()) as usize)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) {
        let memory = &self.piece_at(address).expect("the address is one of ours").with_canaries;
        memory.write_bytes((address - memory.address()) as usize, bytes);
    }

    /// Up to that many bytes. The address may be one that the driver has given, and lead nowhere.
    pub fn read(&self, address: u64, most: usize) -> Vec<u8> {
        let Some(piece) = self.piece_at(address) else { return read_without_faulting(address, most) };
        let mut bytes = vec![0; most.min(self.room_at(address).unwrap_or(0))];
        piece.with_canaries.read_bytes((address - piece.with_canaries.address()) as usize, &mut bytes);
        bytes
    }

    /// The name of a piece beside which something has been written.
    pub fn overrun(&self) -> Option<&'static str> {
        self.0.iter().find(|piece| !piece.is_intact()).map(|piece| piece.name)
    }
}

/// The kernel does the reading, and stops at the first page that is not there.
fn read_without_faulting(address: u64, most: usize) -> Vec<u8> {
    let file = memory_file().expect("the system gives a memory file");
    let mut count = 0;
    while count < most {
        // Page by page, since an older kernel takes nothing of a range that it cannot read whole.
        let next = (address as usize).wrapping_add(count);
        let in_this_page = (page_size() - next % page_size()).min(most - count);
        // SAFETY: the kernel checks the address, and only reads there.
        match unsafe { libc::write(file.as_raw_fd(), next as *const _, in_this_page) } {
            written @ 1.. => count += written as usize,
            _ => break,
        }
    }
    let mut bytes = vec![0; count];
    file.read_exact_at(&mut bytes, 0).expect("the file holds what was written to it");
    bytes
}

/// The number in the first eight of these bytes, or in all if they are fewer.
pub fn number_in(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rfold(0, |number, &byte| number << 8 | u64::from(byte))
}
