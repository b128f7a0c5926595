//! The driver's private tables of functions. The program gets a copy, with stubs in place of the functions.

use crate::targets;
use recording::TABLE;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// The CUDA runtime checks a hash of the addresses of these two.
const CHECKED: [u32; 2] = [0x6bd5_fb6c, 0xd408_2055];
/// Most tables start with their size in bytes. A larger first word is an address.
const LARGEST_SIZE: usize = 1 << 16;
/// This much more is copied unchanged, since nothing says for sure where a table ends.
const MARGIN: usize = 4096;

struct Mapping {
    addresses: Range<usize>,
    is_code: bool,
}

/// The readable ones. Only the kernel knows them all: a layer may make its functions at run time.
fn mappings() -> Vec<Mapping> {
    let read = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rights) = rest.split_once(' ')?;
        let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        rights.starts_with('r').then(|| Mapping { addresses, is_code: rights.get(2..3) == Some("x") })
    };
    let text = std::fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&text).lines().filter_map(read).collect()
}

/// `id` is the first four bytes of the table's UUID.
pub fn in_place_of(table: usize, id: u32) -> usize {
    static COPIES: Mutex<Vec<(u32, usize, usize)>> = Mutex::new(Vec::new());
    if CHECKED.contains(&id) {
        return table;
    }
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(.., copy)) = copies.iter().find(|known| (known.0, known.1) == (id, table)) {
        return copy;
    }
    let copy = copy_of(table, id).unwrap_or(table);
    copies.push((id, table, copy));
    copy
}

/// `None` if it is no table of functions, or if /proc is not there to tell.
fn copy_of(table: usize, id: u32) -> Option<usize> {
    let mappings = mappings();
    let is_code =
        |word: &usize| mappings.iter().any(|mapping| mapping.is_code && mapping.addresses.contains(word));
    let mut end = table;
    for mapping in &mappings {
        if mapping.addresses.contains(&end) {
            end = mapping.addresses.end;
        }
    }
    let readable = (end - table) / 8;
    // SAFETY: the kernel says that this much can be read.
    let word =
        |index| (index < readable).then(|| unsafe { (table as *const usize).add(index).read_unaligned() });
    let length = match word(0)? {
        size @ ..=LARGEST_SIZE => size / 8,
        _ => (0..).map_while(word).take(MARGIN / 8).take_while(is_code).count(),
    };
    let mut copy: Vec<usize> = (0..length + MARGIN / 8).map_while(word).collect();
    let mut has_functions = false;
    for (index, entry) in copy.iter_mut().enumerate().take(length) {
        if is_code(entry) {
            *entry = targets::stub_for(&format!("{TABLE}{id:08x}[{index}]"), *entry);
            has_functions = true;
        }
    }
    has_functions.then(|| copy.leak().as_ptr() as usize)
}
