//! Modules and launches. An image stands for the .cu file that has the same set of kernel names.

use crate::api::{Handle, Out, Result, ensure, give, name_at};
use crate::program::{Kernel, PROGRAMS, Parameter, Program};
use crate::queue::Work;
use crate::region::Kind;
use crate::settings::SETTINGS;
use crate::state::{CURRENT, State, in_context, lock};
use crate::stream::wait_for;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, pod};
use probe_core::driver::Code;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_char;
use std::sync::{Arc, Mutex, PoisonError};

fn bytes_at<'a>(start: *const u8, count: usize) -> &'a [u8] {
    // SAFETY: used for images and parameters, which the API demands to be whole, and for our own variables.
    unsafe { std::slice::from_raw_parts(start, count) }
}

fn kernels_in_cubin(image: *const u8) -> Result<BTreeSet<String>> {
    let (header, _) =
        pod::from_bytes::<FileHeader64<LE>>(bytes_at(image, 64)).map_err(|()| Code::INVALID_IMAGE)?;
    // CUDA 13 moved the architecture up by one byte.
    let arch = (header.e_flags(LE) >> if header.e_ident.abi_version >= 8 { 8 } else { 0 }) as u8 as i32;
    let (major, minor) = SETTINGS.capability;
    ensure(arch / 10 == major && arch % 10 <= minor, Code::NO_BINARY_FOR_GPU)?;
    let file = bytes_at(image, header.e_shoff(LE) as usize + usize::from(header.e_shnum(LE)) * 64);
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

/// Gives a program's variables their initial values. Modules of one program share them.
fn reset_globals(program: &Program) {
    static INITIAL: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());
    for (_, locate) in program.globals {
        let mut bytes = 0;
        let start = locate(&mut bytes);
        let mut initial = INITIAL.lock().unwrap_or_else(PoisonError::into_inner);
        let initial = initial.entry(start as usize).or_insert_with(|| bytes_at(start, bytes).to_vec());
        // SAFETY: the variable has that many bytes.
        unsafe { start.copy_from(initial.as_ptr(), bytes) };
    }
}

fn module(state: &State, module: Handle) -> Result<&'static Program> {
    state
        .modules
        .get(&module)
        .filter(|(context, _)| *context == CURRENT.get())
        .map(|found| found.1)
        .ok_or(Code::INVALID_HANDLE)
}

fn kernel(state: &State, function: Handle) -> Result<&'static Kernel> {
    let &(owner, kernel) = state.functions.get(&function).ok_or(Code::INVALID_HANDLE)?;
    module(state, owner).map(|_| kernel)
}

/// Copies the parameters, and gives the work of running the kernel on them.
pub fn bind(state: &State, function: Handle, shape: [u32; 6], parameters: *const *const u8) -> Result<Work> {
    let kernel = kernel(state, function)?;
    let threads: u64 = shape[3..].iter().map(|&size| u64::from(size)).product();
    ensure(!shape.contains(&0) && threads <= 1024 && !parameters.is_null(), Code::INVALID_VALUE)?;
    let copy = |(index, parameter): (usize, &Parameter)| {
        let mut aligned = vec![0u64; parameter.bytes.div_ceil(8)];
        // SAFETY: the API demands one pointer for each parameter.
        let value = bytes_at(unsafe { *parameters.add(index) }, parameter.bytes);
        pod::bytes_of_slice_mut(&mut aligned)[..value.len()].copy_from_slice(value);
        aligned
    };
    let values: Vec<_> = kernel.parameters.iter().enumerate().map(copy).collect();
    Ok(Arc::new(move || {
        let mut state = lock();
        if kernel
            .parameters
            .iter()
            .zip(&values)
            .any(|(parameter, value)| parameter.is_pointer && state.kind_of(value[0], 1).is_err())
        {
            state.sticky = Some(Code::ILLEGAL_ADDRESS);
        }
        if state.sticky.is_none() {
            drop(state);
            let pointers: Vec<_> = values.iter().map(|value| value.as_ptr().cast()).collect();
            // SAFETY: the values have the kernel's own types, and its pointers lead into live regions.
            unsafe { (kernel.run)(&shape, pointers.as_ptr()) };
        }
    }))
}

export! {
    fn cuModuleLoadData(loaded: Out<Handle>, image: *const u8) {
        let mut state = in_context()?;
        ensure(!image.is_null(), Code::INVALID_VALUE)?;
        let names = if bytes_at(image, 1) == b"\x7f" { kernels_in_cubin(image) } else { kernels_in_ptx(image) }?;
        let has_them = |program: &&Program| names == program.kernels.iter().map(|kernel| kernel.name.into()).collect();
        let program = PROGRAMS.iter().find(has_them).ok_or(Code::INVALID_IMAGE)?;
        reset_globals(program);
        let handle = state.new_handle();
        state.modules.insert(handle, (CURRENT.get(), program));
        give(loaded, handle)
    }
    fn cuModuleUnload(loaded: Handle) { in_context()?.modules.remove(&loaded).map(drop).ok_or(Code::INVALID_HANDLE) }
    fn cuModuleGetFunction(function: Out<Handle>, loaded: Handle, name: *const c_char) {
        let (mut state, name) = (in_context()?, name_at(name)?);
        let kernel = module(&state, loaded)?.kernels.iter().find(|kernel| kernel.name == name).ok_or(Code::NOT_FOUND)?;
        let handle = state.new_handle();
        state.functions.insert(handle, (loaded, kernel));
        give(function, handle)
    }
    fn cuModuleGetGlobal_v2(address: Out<u64>, size: Out<usize>, loaded: Handle, name: *const c_char) {
        let (mut state, name, mut bytes) = (in_context()?, name_at(name)?, 0);
        let (_, locate) = module(&state, loaded)?.globals.iter().find(|global| global.0 == name).ok_or(Code::NOT_FOUND)?;
        give(address, state.add_region(locate(&mut bytes) as u64, bytes, Kind::Global, None))?;
        give(size, bytes)
    }
    // For the fault driver, which knows no kernel.
    fn cuFuncGetParamInfo(function: Handle, index: usize, _offset: usize, bytes: Out<usize>) {
        give(bytes, kernel(&*in_context()?, function)?.parameters.get(index).ok_or(Code::INVALID_VALUE)?.bytes)
    }
    fn cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, parameters: *const *const u8, _extra: usize
    ) {
        let mut state = in_context()?;
        ensure(shared_bytes <= 48 << 10, Code::INVALID_VALUE)?;
        let work = bind(&state, function, [grid_x, grid_y, grid_z, block_x, block_y, block_z], parameters)?;
        let done = state.enqueue(stream, work)?;
        drop(state);
        if SETTINGS.launches_block { wait_for(&[done]) } else { Ok(()) }
    }
}
