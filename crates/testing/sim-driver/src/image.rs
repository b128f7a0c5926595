//! An image stands for the .cu file that has the same set of kernel names.

use crate::api::{Result, ensure, list_at, name_at};
use crate::program::{PROGRAMS, Program};
use crate::settings::SETTINGS;
use cuda_driver::Code;
use cuda_driver::described::number_in;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, pod};
use std::collections::BTreeSet;
use std::io::Read;

fn kernels_in_cubin(image: *const u8) -> Result<BTreeSet<String>> {
    SETTINGS.refuses_cubins.map_or(Ok(()), Err)?;
    let (header, _) =
        pod::from_bytes::<FileHeader64<LE>>(list_at(image, 64)).map_err(|()| Code::INVALID_IMAGE)?;
    // CUDA 13 moved the architecture up by one byte.
    let arch = (header.e_flags(LE) >> if header.e_ident.abi_version >= 8 { 8 } else { 0 }) as u8 as i32;
    let (major, minor) = SETTINGS.capability;
    ensure(arch / 10 == major && arch % 10 <= minor, Code::NO_BINARY_FOR_GPU)?;
    let file = list_at(image, header.e_shoff(LE) as usize + usize::from(header.e_shnum(LE)) * 64);
    let sections = header.sections(LE, file).map_err(|_| Code::INVALID_IMAGE)?;
    let names = sections
        .iter()
        .filter_map(|section| sections.section_name(LE, section).ok()?.strip_prefix(b".text."));
    Ok(names.map(|name| String::from_utf8_lossy(name).into()).collect())
}

fn kernels_in_ptx(image: *const u8) -> Result<BTreeSet<String>> {
    ensure(SETTINGS.jit, Code::JIT_COMPILER_NOT_FOUND)?;
    Ok(name_at(image.cast())?
        .split(".entry ")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('(')?.0.into()))
        .collect())
}

/// The image of a fatbin's entry, and the entry's length.
fn unpack(entry: *const u8) -> Option<(Vec<u8>, usize)> {
    const LZ4: usize = 0x2000;
    let field = |offset| number_in(list_at(entry.wrapping_add(offset), 4)) as usize;
    let (header_bytes, stored_bytes, packed_bytes) = (field(4), field(8), field(16));
    let (flags, bytes) = (field(40), field(56));
    let stored = list_at(entry.wrapping_add(header_bytes), stored_bytes);
    let packed = stored.get(..packed_bytes)?;
    let mut image = Vec::new();
    if packed.is_empty() {
        image = stored.to_vec();
    } else if flags & LZ4 != 0 {
        image = lz4_flex::block::decompress(packed, bytes).ok()?;
    } else {
        ruzstd::decoding::StreamingDecoder::new(packed).ok()?.read_to_end(&mut image).ok()?;
    }
    Some((image, header_bytes + stored_bytes))
}

/// Takes the first entry that this GPU can run.
fn program_in_fatbin(fatbin: *const u8) -> Result<&'static Program> {
    const HEADER_BYTES: usize = 16;
    let end = HEADER_BYTES + number_in(&list_at(fatbin, HEADER_BYTES)[8..]) as usize;
    let mut offset = HEADER_BYTES;
    while offset < end {
        let (image, bytes) = unpack(fatbin.wrapping_add(offset)).ok_or(Code::INVALID_IMAGE)?;
        match program_of(image.as_ptr()) {
            Err(Code::NO_BINARY_FOR_GPU) => offset += bytes,
            result => return result,
        }
    }
    Err(Code::NO_BINARY_FOR_GPU)
}

pub fn program_of(image: *const u8) -> Result<&'static Program> {
    ensure(!image.is_null(), Code::INVALID_VALUE)?;
    let names = match list_at(image, 4) {
        b"\x7fELF" => kernels_in_cubin(image)?,
        [0x50, 0xed, 0x55, 0xba] => return program_in_fatbin(image),
        // The CUDA runtime's wrapper: a magic number, a version, and the fatbin's address.
        [0xb1, 0x43, 0x62, 0x46] => return program_of(list_at(image.cast::<*const u8>(), 2)[1]),
        _ => kernels_in_ptx(image)?,
    };
    let has_them =
        |program: &&Program| names == program.kernels.iter().map(|kernel| kernel.name.into()).collect();
    PROGRAMS.iter().find(has_them).ok_or(Code::INVALID_IMAGE)
}
