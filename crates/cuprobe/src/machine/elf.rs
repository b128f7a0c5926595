//! What the loader would read of a program or a library.

use object::elf::{DT_NEEDED, DT_RUNPATH, DT_SONAME, FileHeader64, SHT_DYNSYM, STT_FUNC, STT_GNU_IFUNC};
use object::read::elf::{Dyn, FileHeader, Sym};
use object::{LittleEndian as LE, ReadCache};
use std::fs::File;
use std::path::Path;

#[derive(Default)]
pub struct Linkage {
    /// Those that it exports.
    pub functions: Vec<String>,
    pub soname: Option<Vec<u8>>,
    pub runpath: Vec<u8>,
    /// The names of the libraries that it depends on.
    pub needed: Vec<Vec<u8>>,
}

/// `None` unless it is an ELF file of 64 bits.
pub fn read(path: &Path) -> Option<Linkage> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let sections = FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
    let mut linkage = Linkage::default();
    let symbols = sections.symbols(LE, data, SHT_DYNSYM).ok()?;
    for symbol in symbols.iter() {
        if matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC)
            && !symbol.is_undefined(LE)
            && !symbol.is_local()
        {
            let name = symbols.symbol_name(LE, symbol).unwrap_or_default();
            linkage.functions.push(String::from_utf8_lossy(name).into());
        }
    }
    let (entries, strings) = sections.dynamic(LE, data).ok()??;
    let strings = sections.strings(LE, data, strings).ok()?;
    for entry in entries {
        let text = || Some(strings.get(entry.val32(LE)?).ok()?.to_vec());
        match entry.tag32(LE) {
            Some(DT_SONAME) => linkage.soname = text(),
            Some(DT_RUNPATH) => linkage.runpath = text()?,
            Some(DT_NEEDED) => linkage.needed.extend(text()),
            _ => {}
        }
    }
    Some(linkage)
}
