//! The machine code that every call passes through, and all that depends on the calling convention.
//!
//! It saves the argument registers, asks [`enter`](crate::enter), and makes the call with those registers and a copy
//! of the stack's top. No Rust frame lies between the program and the driver, so exceptions and backtraces get through.

use crate::Local;
use crate::targets::Target;
use cuda_driver::description::{Call, Field, Kind, Shape};
use std::arch::{global_asm, naked_asm};
use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;

/// How much of the caller's stack is passed on to an unknown call. The longest described call takes 80 bytes.
pub const STACK_BYTES: usize = 256;

/// For integer arguments.
const REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };

pub const STUBS: usize = 8192;
const STUB_BYTES: usize = 12;

/// For each stub of this library, the address of its [`Target`].
pub static SLOTS: [AtomicUsize; STUBS] = [const { AtomicUsize::new(0) }; STUBS];

/// One call, on the trampoline's stack.
#[repr(C, align(16))]
pub struct Frame {
    floats: [u128; 8],
    pub integers: [u64; 8],
    /// rax or x8, which some calling conventions read too.
    extra: u64,
    /// The address of the caller's arguments on the stack.
    stack: *const u64,
    pub return_address: usize,
    pub target: &'static Target,
    pub(crate) local: &'static Local,
    pub is_recorded: bool,
    pub results: [u64; 2],
    float_results: [u128; 2],
    /// The arguments, where the description looks for them.
    pub slots: [u64; 16],
    /// For each argument that is a list, how many values it had room for.
    pub capacities: [u8; 16],
}

#[repr(C)]
pub struct Next {
    function: usize,
    /// How much of the stack to pass on: a multiple of 16. With 0, the function returns straight to the caller.
    stack_bytes: usize,
}

impl Next {
    pub fn new(target: &Target, comes_back: bool) -> Self {
        Self { function: target.real, stack_bytes: if comes_back { target.stack_bytes } else { 0 } }
    }
}

/// Enough for a call's arguments under either ABI.
pub fn stack_bytes(call: &Call) -> usize {
    let in_memory = |field: &&Field| matches!(field.shape, Shape::Value) && field.bytes > 8;
    let of_structures: usize =
        call.arguments.iter().filter(in_memory).map(|field| usize::from(field.bytes)).sum();
    (8 * call.arguments.len().saturating_sub(REGISTERS) + of_structures).max(1).next_multiple_of(16)
}

impl Frame {
    /// The slot of the argument with this offset.
    #[inline]
    pub fn slot(&self, offset: u16) -> u64 {
        self.slots[usize::from(offset) / 8]
    }

    /// Fills `slots`, for a call of which each argument is one integer or address.
    ///
    /// # Safety
    /// The frame must be that of a call.
    #[inline]
    pub unsafe fn gather_words(&mut self) {
        let (first, rest) = self.slots.split_at_mut(REGISTERS);
        first.copy_from_slice(&self.integers[..REGISTERS]);
        // SAFETY: the caller's own frames lie there, whatever they hold.
        rest.copy_from_slice(unsafe { std::slice::from_raw_parts(self.stack, rest.len()) });
    }

    /// Fills `slots`, for any call.
    ///
    /// # Safety
    /// The frame must be that of this call.
    pub unsafe fn gather(&mut self, call: &Call) {
        let mut integers = self.integers[..REGISTERS].iter();
        let mut floats = self.floats.iter();
        let mut stack = self.stack;
        for field in call.arguments {
            let slot = usize::from(field.offset) / 8;
            let is_by_value = matches!(field.shape, Shape::Value);
            let words = if is_by_value { usize::from(field.bytes).div_ceil(8) } else { 1 };
            // SAFETY: this follows the two ABIs. A structure is passed either in one register or in memory.
            unsafe {
                let mut from_stack = |words| {
                    stack = stack.add(words);
                    stack.sub(words)
                };
                if is_by_value && matches!(field.kind, Kind::Float) {
                    self.slots[slot] = floats.next().map_or(0, |&bits| bits as u64);
                } else if words == 1 {
                    self.slots[slot] = integers.next().copied().unwrap_or_else(|| *from_stack(1));
                } else {
                    let place = if cfg!(target_arch = "x86_64") {
                        from_stack(words)
                    } else {
                        integers.next().copied().unwrap_or_else(|| *from_stack(1)) as *const u64
                    };
                    self.slots[slot..][..words].copy_from_slice(std::slice::from_raw_parts(place, words));
                }
            }
        }
    }
}

unsafe extern "C" {
    /// The first of this library's stubs.
    safe static cuprobe_stubs: u8;
}

/// The address of the stub that belongs to `SLOTS[index]`.
pub fn stub(index: usize) -> usize {
    (&raw const cuprobe_stubs).addr() + index * STUB_BYTES
}

/// Both architectures need the same numbers.
macro_rules! trampoline {
    ($($line:literal)*) => {
        #[unsafe(naked)]
        unsafe extern "C" fn trampoline() {
            naked_asm!(
                $($line,)*
                size = const STACK_BYTES + size_of::<Frame>(),
                frame = const STACK_BYTES,
                floats = const STACK_BYTES + offset_of!(Frame, floats),
                integers = const STACK_BYTES + offset_of!(Frame, integers),
                extra = const STACK_BYTES + offset_of!(Frame, extra),
                stack = const STACK_BYTES + offset_of!(Frame, stack),
                return_address = const STACK_BYTES + offset_of!(Frame, return_address),
                results = const STACK_BYTES + offset_of!(Frame, results),
                float_results = const STACK_BYTES + offset_of!(Frame, float_results),
                enter = sym crate::enter,
                leave = sym crate::leave,
            )
        }
    };
}

/// The fronts' way in. The stubs of this library skip it, since a call to an exported symbol may lose a register.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn cuprobe_enter() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("jmp {}", sym trampoline);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("b {}", sym trampoline);
}

#[cfg(target_arch = "x86_64")]
global_asm!(
    ".globl cuprobe_stubs; .hidden cuprobe_stubs; cuprobe_stubs:",
    ".set index, 0",
    ".rept {count}",
    "    lea r11, [rip + {slots} + 8 * index]",
    // A jump that is written out has five bytes however near its goal is.
    "    .byte 0xe9; .long {trampoline} - . - 4",
    "    .set index, index + 1",
    ".endr",
    count = const STUBS, slots = sym SLOTS, trampoline = sym trampoline,
);

#[cfg(target_arch = "x86_64")]
trampoline! {
    ".cfi_startproc"
    "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16"
    "mov rbp, rsp; .cfi_def_cfa_register rbp"
    "sub rsp, {size}"
    "mov [rsp + {integers}], rdi; mov [rsp + {integers} + 8], rsi; mov [rsp + {integers} + 16], rdx"
    "mov [rsp + {integers} + 24], rcx; mov [rsp + {integers} + 32], r8; mov [rsp + {integers} + 40], r9"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups [rsp + {floats} + 16 * \\n], xmm\\n; .endr"
    "mov [rsp + {extra}], rax"
    "lea rax, [rbp + 16]; mov [rsp + {stack}], rax"
    "mov rax, [rbp + 8]; mov [rsp + {return_address}], rax"
    "lea rdi, [rsp + {frame}]; mov rsi, r11"
    "call {enter}"
    "mov r11, rax; mov r10, rdx"
    "mov rdi, [rsp + {integers}]; mov rsi, [rsp + {integers} + 8]; mov rdx, [rsp + {integers} + 16]"
    "mov rcx, [rsp + {integers} + 24]; mov r8, [rsp + {integers} + 32]; mov r9, [rsp + {integers} + 40]"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; movups xmm\\n, [rsp + {floats} + 16 * \\n]; .endr"
    "mov rax, [rsp + {extra}]"
    "test r10, r10; jz 3f"
    "2: movups xmm8, [rbp + r10]; movups [rsp + r10 - 16], xmm8; sub r10, 16; jnz 2b"
    "call r11"
    "mov [rsp + {results}], rax; mov [rsp + {results} + 8], rdx"
    "movups [rsp + {float_results}], xmm0; movups [rsp + {float_results} + 16], xmm1"
    "lea rdi, [rsp + {frame}]"
    "call {leave}"
    "mov rax, [rsp + {results}]; mov rdx, [rsp + {results} + 8]"
    "movups xmm0, [rsp + {float_results}]; movups xmm1, [rsp + {float_results} + 16]"
    ".cfi_remember_state; leave; .cfi_def_cfa rsp, 8; ret"
    "3: .cfi_restore_state; leave; .cfi_def_cfa rsp, 8; jmp r11"
    ".cfi_endproc"
}

#[cfg(target_arch = "aarch64")]
global_asm!(
    ".balign 4; .globl cuprobe_stubs; .hidden cuprobe_stubs; cuprobe_stubs:",
    ".set index, 0",
    ".rept {count}",
    "    adrp x9, {slots} + 8 * index",
    "    add x9, x9, :lo12:{slots} + 8 * index",
    "    b {trampoline}",
    "    .set index, index + 1",
    ".endr",
    count = const STUBS, slots = sym SLOTS, trampoline = sym trampoline,
);

#[cfg(target_arch = "aarch64")]
trampoline! {
    ".cfi_startproc"
    "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8"
    "mov x29, sp; .cfi_def_cfa_register x29"
    "sub sp, sp, {size}"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; str x\\n, [sp, {integers} + 8 * \\n]; str q\\n, [sp, {floats} + 16 * \\n]; .endr"
    "str x8, [sp, {extra}]"
    "add x10, x29, 16; str x10, [sp, {stack}]"
    "str x30, [sp, {return_address}]"
    "add x0, sp, {frame}; mov x1, x9"
    "bl {enter}"
    "mov x16, x0; mov x10, x1"
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7; ldr x\\n, [sp, {integers} + 8 * \\n]; ldr q\\n, [sp, {floats} + 16 * \\n]; .endr"
    "ldr x8, [sp, {extra}]"
    "cbz x10, 3f"
    "2: ldr q16, [x29, x10]; sub x10, x10, 16; str q16, [sp, x10]; cbnz x10, 2b"
    "blr x16"
    "str x0, [sp, {results}]; str x1, [sp, {results} + 8]"
    "str q0, [sp, {float_results}]; str q1, [sp, {float_results} + 16]"
    "add x0, sp, {frame}"
    "bl {leave}"
    "ldr x0, [sp, {results}]; ldr x1, [sp, {results} + 8]"
    "ldr q0, [sp, {float_results}]; ldr q1, [sp, {float_results} + 16]"
    ".cfi_remember_state; mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30; ret"
    "3: .cfi_restore_state; mov sp, x29; ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30; br x16"
    ".cfi_endproc"
}
