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

impl Kernel {
    /// Where each parameter lies in a packed buffer. Each is taken to be aligned to its size, up to 8, which is right
    /// for scalars and pointers only.
    pub fn offsets(&self) -> Vec<usize> {
        let mut offsets = Vec::new();
        let mut end = 0usize;
        for parameter in self.parameters {
            let offset = end.next_multiple_of(parameter.bytes.min(8));
            offsets.push(offset);
            end = offset + parameter.bytes;
        }
        offsets
    }
}

pub struct Parameter {
    pub bytes: usize,
    pub is_pointer: bool,
}

include!(concat!(env!("OUT_DIR"), "/programs.rs"));
