//! Writes a [front](recording::front): an ELF library with one stub for each call of the library behind it.
//!
//! It depends on that library, so the loader finds every other symbol there, and runs its constructors as usual.

use object::elf::{self, Dyn64, FileHeader64, Ident, ProgramHeader64, Rela64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64, bytes_of_slice};
use recording::front::{ATTACH, ENTER, Export};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const IS_X86: bool = cfg!(target_arch = "x86_64");
const STUB_BYTES: usize = 16;
/// The largest page of any kernel that we run on.
const PAGE: usize = 64 << 10;
const SEGMENTS: usize = 4;
/// The null symbol, [`ENTER`] and [`ATTACH`].
const FIRST_EXPORT: usize = 3;
const RELOCATIONS_FOR_EACH_EXPORT: usize = 4;
const MOST_DYNAMIC_ENTRIES: usize = 14;

/// The address of each part. All but the code are in one writable segment, at their offsets in the file.
struct Layout {
    dynamic: usize,
    /// The addresses of [`ENTER`] and [`ATTACH`].
    imports: usize,
    exports: usize,
    symbols: usize,
    relocations: usize,
    hash: usize,
    strings: usize,
    code_in_file: usize,
    code: usize,
}

impl Layout {
    fn new(calls: usize, string_bytes: usize) -> Self {
        let mut end = size_of::<FileHeader64<LE>>() + SEGMENTS * size_of::<ProgramHeader64<LE>>();
        let mut place = |bytes: usize| {
            let start = end.next_multiple_of(16);
            end = start + bytes;
            start
        };
        let symbols = FIRST_EXPORT + calls;
        Self {
            dynamic: place(MOST_DYNAMIC_ENTRIES * size_of::<Dyn64<LE>>()),
            imports: place(16),
            exports: place((calls + 1) * size_of::<Export>()),
            symbols: place(symbols * size_of::<Sym64<LE>>()),
            relocations: place((2 + RELOCATIONS_FOR_EACH_EXPORT * calls) * size_of::<Rela64<LE>>()),
            hash: place(4 * (2 + 2 * symbols)),
            strings: place(string_bytes),
            code_in_file: place(0),
            code: place(0) + PAGE,
        }
    }

    /// The constructor's comes after those of the calls.
    fn stub(&self, index: usize) -> usize {
        self.code + index * STUB_BYTES
    }

    fn export(&self, index: usize) -> usize {
        self.exports + index * size_of::<Export>()
    }
}

/// `library` is the one behind, and `soname` its own name if it has one.
pub fn write(calls: &[String], library: &Path, soname: Option<&[u8]>, recorder: &Path) -> Vec<u8> {
    let mut strings = vec![0];
    let mut string = |text: &[u8]| {
        strings.extend([text, b"\0"].concat());
        strings.len() - text.len() - 1
    };
    let names: Vec<_> = calls.iter().map(|call| string(call.as_bytes())).collect();
    let imports = [ENTER, ATTACH].map(|name| string(name.as_bytes()));
    let library = string(library.as_os_str().as_bytes());
    let recorder = string(recorder.as_os_str().as_bytes());
    let soname = soname.map(string);
    let at = Layout::new(calls.len(), strings.len());

    let (import_type, address_type) = match IS_X86 {
        true => (elf::R_X86_64_GLOB_DAT, elf::R_X86_64_RELATIVE),
        false => (elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_RELATIVE),
    };
    let mut symbols = vec![Sym64::default(), symbol(imports[0], 0), symbol(imports[1], 0)];
    let mut relocations =
        vec![relocation(at.imports, 1, import_type, 0), relocation(at.imports + 8, 2, import_type, 0)];
    let mut code = Vec::new();
    for (index, &name) in names.iter().enumerate() {
        let words: [_; RELOCATIONS_FOR_EACH_EXPORT] = [
            (std::mem::offset_of!(Export, name), at.strings + name),
            (std::mem::offset_of!(Export, library), at.strings + library),
            (std::mem::offset_of!(Export, stub), at.stub(index)),
            (std::mem::offset_of!(Export, symbol), at.symbols + size_of_val(&symbols[..])),
        ];
        relocations.extend(
            words.map(|(word, address)| relocation(at.export(index) + word, 0, address_type, address)),
        );
        symbols.push(symbol(name, at.stub(index)));
        code.extend(stub(at.stub(index), Register::Scratch, at.export(index), at.imports));
    }
    code.extend(stub(at.stub(calls.len()), Register::FirstArgument, at.exports, at.imports + 8));

    let mut dynamic = vec![
        (elf::DT_NEEDED, library),
        (elf::DT_NEEDED, recorder),
        (elf::DT_INIT, at.stub(calls.len())),
        (elf::DT_HASH, at.hash),
        (elf::DT_STRTAB, at.strings),
        (elf::DT_STRSZ, strings.len()),
        (elf::DT_SYMTAB, at.symbols),
        (elf::DT_SYMENT, size_of::<Sym64<LE>>()),
        (elf::DT_RELA, at.relocations),
        (elf::DT_RELASZ, size_of_val(&relocations[..])),
        (elf::DT_RELAENT, size_of::<Rela64<LE>>()),
    ];
    dynamic.extend(soname.map(|soname| (elf::DT_SONAME, soname)));
    let dynamic: Vec<_> = dynamic.into_iter().flat_map(|(tag, value)| [tag.into(), value as u64]).collect();

    let mut file = headers(&at, code.len());
    for (offset, part) in [
        (at.dynamic, bytes_of_slice(&dynamic)),
        (at.symbols, bytes_of_slice(&symbols)),
        (at.relocations, bytes_of_slice(&relocations)),
        (at.hash, bytes_of_slice(&hash_table(calls))),
        (at.strings, &strings),
        (at.code_in_file, &code),
    ] {
        file.resize(offset, 0);
        file.extend(part);
    }
    file
}

fn word(number: usize) -> U64<LE> {
    U64::new(LE, number as u64)
}

fn headers(at: &Layout, code_bytes: usize) -> Vec<u8> {
    let half = |number: usize| U16::new(LE, number as u16);
    let file = FileHeader64 {
        e_ident: Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, elf::ET_DYN),
        e_machine: U16::new(LE, if IS_X86 { elf::EM_X86_64 } else { elf::EM_AARCH64 }),
        e_version: U32::new(LE, elf::EV_CURRENT.into()),
        e_entry: word(0),
        e_phoff: word(size_of::<FileHeader64<LE>>()),
        e_shoff: word(0),
        e_flags: U32::new(LE, 0),
        e_ehsize: half(size_of::<FileHeader64<LE>>()),
        e_phentsize: half(size_of::<ProgramHeader64<LE>>()),
        e_phnum: half(SEGMENTS),
        e_shentsize: half(0),
        e_shnum: half(0),
        e_shstrndx: half(0),
    };
    let segment = |kind, rights, offset, address, bytes, alignment| ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, elf::PF_R | rights),
        p_offset: word(offset),
        p_vaddr: word(address),
        p_paddr: word(address),
        p_filesz: word(bytes),
        p_memsz: word(bytes),
        p_align: word(alignment),
    };
    let segments: [_; SEGMENTS] = [
        segment(elf::PT_LOAD, elf::PF_W, 0, 0, at.code_in_file, PAGE),
        segment(elf::PT_LOAD, elf::PF_X, at.code_in_file, at.code, code_bytes, PAGE),
        segment(elf::PT_DYNAMIC, elf::PF_W, at.dynamic, at.dynamic, at.imports - at.dynamic, 8),
        // Without it, the loader would make the program's stacks executable.
        segment(elf::PT_GNU_STACK, elf::PF_W, 0, 0, 0, 16),
    ];
    [object::bytes_of(&file), bytes_of_slice(&segments)].concat()
}

/// A function. At address 0, it is one that the front imports.
fn symbol(name: usize, address: usize) -> Sym64<LE> {
    Sym64 {
        st_name: U32::new(LE, name as u32),
        st_info: elf::STB_GLOBAL << 4 | elf::STT_FUNC,
        st_other: elf::STV_DEFAULT,
        // The loader asks only whether it has a section.
        st_shndx: U16::new(LE, (address != 0).into()),
        st_value: word(address),
        st_size: word(if address == 0 { 0 } else { STUB_BYTES }),
    }
}

fn relocation(place: usize, symbol: u32, kind: u32, address: usize) -> Rela64<LE> {
    Rela64 {
        r_offset: word(place),
        r_info: Rela64::r_info(LE, false, symbol, kind),
        r_addend: I64::new(LE, address as i64),
    }
}

/// The two counts, a bucket for each symbol, and the chains.
fn hash_table(calls: &[String]) -> Vec<u32> {
    let count = FIRST_EXPORT + calls.len();
    let (mut buckets, mut chains) = (vec![0; count], vec![0; count]);
    for (index, call) in (FIRST_EXPORT..).zip(calls) {
        let bucket = &mut buckets[elf::hash(call.as_bytes()) as usize % count];
        chains[index] = std::mem::replace(bucket, index as u32);
    }
    [vec![count as u32; 2], buckets, chains].concat()
}

#[derive(PartialEq)]
enum Register {
    /// r11 or x9.
    Scratch,
    /// rdi or x0.
    FirstArgument,
}

/// Code for the address `place`. It puts `address` into the register, and jumps to where the word at `import` leads.
fn stub(place: usize, register: Register, address: usize, import: usize) -> Vec<u8> {
    let distance = |goal: usize, from: usize| goal.wrapping_sub(place + from) as u32;
    let mut code = if IS_X86 {
        let lea = if register == Register::Scratch { [0x4c, 0x8d, 0x1d] } else { [0x48, 0x8d, 0x3d] };
        let jmp = [0xff, 0x25];
        [&lea[..], &distance(address, 7).to_le_bytes(), &jmp, &distance(import, 13).to_le_bytes()].concat()
    } else {
        // Both distances are multiples of four, and within the 1 MiB that these instructions reach.
        let immediate = |distance: u32| (distance >> 2 & 0x7_ffff) << 5;
        let adr =
            0x1000_0000 | immediate(distance(address, 0)) | if register == Register::Scratch { 9 } else { 0 };
        let ldr_x16 = 0x5800_0010 | immediate(distance(import, 4));
        let br_x16 = 0xd61f_0200;
        [adr, ldr_x16, br_x16].map(u32::to_le_bytes).concat()
    };
    code.resize(STUB_BYTES, 0);
    code
}
