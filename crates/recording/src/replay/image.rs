//! Device code: how long an image is, and which parts of a fatbin a GPU can use.

use cuda_driver::described::number_in;

/// How the CUDA runtime's wrapper round a fatbin starts.
pub const WRAPPER_MAGIC: u64 = 0x4662_43b1;
const FATBIN_MAGIC: u64 = 0xba55_ed50;
const PTX_ENTRY: u64 = 1;
const CUBIN_ENTRY: u64 = 2;

/// No call that loads an image is told its length. `read(offset, count)` gives bytes of it. `None` for PTX, which
/// ends with a zero.
pub fn length<'a>(read: impl Fn(u64, u64) -> &'a [u8]) -> Option<u64> {
    const NO_BITS: u64 = 8;
    let field = |offset, count| number_in(read(offset, count));
    if field(0, 4) == FATBIN_MAGIC {
        return Some(field(6, 2) + field(8, 8));
    }
    if read(0, 4) != b"\x7fELF" {
        return None;
    }
    let (sections, section_bytes) = (field(40, 8), field(58, 2));
    // With very many sections, the first one holds their count.
    let count = if field(60, 2) == 0 && sections != 0 { field(sections + 32, 8) } else { field(60, 2) };
    let mut end = (field(32, 8) + field(54, 2) * field(56, 2)).max(sections + section_bytes * count);
    for section in (0..count).map(|index| sections + index * section_bytes) {
        // Shared memory has a size, and takes no room. CUDA's own kinds of section may do the same.
        let kind = field(section + 4, 4);
        if kind != NO_BITS && kind < 0x7000_0000 {
            end = end.max(field(section + 24, 8) + field(section + 32, 8));
        }
    }
    Some(end)
}

struct Entry<'a> {
    kind: u64,
    /// As in 90 for `sm_90`.
    architecture: u64,
    bytes: &'a [u8],
}

fn entries(mut rest: &[u8]) -> Option<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let head = rest.get(..32)?;
        let length =
            number_in(&head[4..8]).checked_add(number_in(&head[8..16])).filter(|&length| length >= 32)?;
        let bytes = rest.split_off(..length as usize)?;
        entries.push(Entry { kind: number_in(&head[..2]), architecture: number_in(&head[28..]), bytes });
    }
    Some(entries)
}

pub fn is_fatbin(image: &[u8]) -> bool {
    image.get(..16).is_some_and(|head| number_in(&head[..4]) == FATBIN_MAGIC && number_in(&head[6..8]) == 16)
}

/// Whether it is PTX, or a fatbin with nothing else.
pub fn needs_the_jit(image: &[u8]) -> bool {
    if is_fatbin(image) {
        entries(&image[16..]).is_some_and(|entries| entries.iter().all(|entry| entry.kind == PTX_ENTRY))
    } else {
        !image.starts_with(b"\x7fELF")
    }
}

/// The fatbin without the code for other GPUs than those of these architectures. `None` if it is to stay as it is.
pub fn for_architectures(image: &[u8], architectures: &[u64]) -> Option<Vec<u8>> {
    let head = image.get(..16).filter(|_| is_fatbin(image))?;
    let entries = entries(&image[16..])?;
    let has_cubin = |gpu| entries.iter().any(|entry| entry.kind == CUBIN_ENTRY && entry.architecture == gpu);
    let may_be_used = |entry: &Entry, gpu: u64| match entry.kind {
        PTX_ENTRY => entry.architecture <= gpu && !has_cubin(gpu),
        CUBIN_ENTRY => entry.architecture <= gpu && entry.architecture / 10 == gpu / 10,
        _ => entry.architecture <= gpu,
    };
    let mut fatbin = head.to_vec();
    for entry in &entries {
        if architectures.iter().any(|&gpu| may_be_used(entry, gpu)) {
            fatbin.extend(entry.bytes);
        }
    }
    let length = fatbin.len() as u64 - 16;
    fatbin[8..16].copy_from_slice(&length.to_le_bytes());
    (length > 0).then_some(fatbin)
}
