//! Tells when a program and a machine are of different architectures. The system's own error does not say so.

use crate::files;
use std::path::Path;

pub const OURS: &str = std::env::consts::ARCH;

/// Those that have a release, each with its number in an ELF header.
const RELEASED: [(&str, u16); 2] = [("x86_64", 62), ("aarch64", 183)];

/// Why a guest whose `uname -m` prints this cannot run our programs. An empty name (no uname) and a
/// 32-bit one (`linux32` on a 64-bit kernel) are no obstacle.
pub fn obstacle_in_guest(machine: &str) -> Option<String> {
    let problem = format!("it is an {machine} machine, and this cuprobe and its probes are for {OURS}");
    match machine {
        OURS | "" | "i686" | "armv8l" => None,
        _ if RELEASED.iter().any(|(name, _)| *name == machine) => {
            Some(format!("{problem}; copy the {machine} archive to the guest, and run its cuprobe there"))
        }
        _ => Some(format!("there is no cuprobe for {machine}")),
    }
}

/// What an ELF header says a file is built for.
#[derive(Clone, Copy, PartialEq)]
pub struct BuiltFor {
    word_size_and_byte_order: [u8; 2],
    machine: u16,
}

/// `None` unless it is a readable ELF file.
pub fn of_file(path: &Path) -> Option<BuiltFor> {
    // Opening a pipe would block.
    if !path.is_file() {
        return None;
    }
    let header: [u8; 20] = files::read_start(path, 20).ok()?.try_into().ok()?;
    let [0x7f, b'E', b'L', b'F', word_size, byte_order, .., low, high] = header else { return None };
    Some(BuiltFor {
        word_size_and_byte_order: [word_size, byte_order],
        machine: u16::from_le_bytes([low, high]),
    })
}

/// Why this machine cannot run the program, if it is from the release for another.
pub fn obstacle_in_program(program: &Path) -> Option<String> {
    let machine = of_file(program)?.machine;
    let (name, _) = RELEASED.iter().find(|(_, number)| *number == machine)?;
    (*name != OURS).then(|| format!("it is built for {name}, and the machine is {OURS}"))
}
