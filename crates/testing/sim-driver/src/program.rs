//! The project's kernels, compiled for the host.

/// Gives a variable's address and size.
type Locate = extern "C" fn(&mut usize) -> *mut u8;

pub struct Program {
    pub kernels: &'static [Kernel],
    pub globals: &'static [(&'static str, Locate)],
}

pub struct Kernel {
    pub name: &'static str,
    pub run: unsafe extern "C" fn(&[u32; 6], *const *const u8),
    pub parameters: &'static [Parameter],
    pub static_shared_bytes: i32,
}

pub struct Parameter {
    pub bytes: usize,
    pub is_pointer: bool,
}

include!(concat!(env!("OUT_DIR"), "/programs.rs"));
