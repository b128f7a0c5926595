//! Modules, libraries, and the functions in them.

use crate::api::{Handle, Out, Result, give, give_if_wanted, list_at, name_at};
use crate::image::program_of;
use crate::program::{Kernel, Program};
use crate::region::Kind;
use crate::state::{CURRENT, State, in_context, initialised};
use cuda_driver::Code;
use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Mutex, PoisonError};

const EAGER_LOADING: i32 = 1;

/// Gives a program's variables their initial values. Modules of one program share them.
fn reset_globals(program: &Program) {
    static INITIAL: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());
    for (_, locate) in program.globals {
        let mut bytes = 0;
        let start = locate(&mut bytes);
        let mut initial = INITIAL.lock().unwrap_or_else(PoisonError::into_inner);
        let initial = initial.entry(start as usize).or_insert_with(|| list_at(start, bytes).to_vec());
        // SAFETY: the variable has that many bytes.
        unsafe { start.copy_from(initial.as_ptr(), bytes) };
    }
}

fn module(state: &State, module: Handle) -> Result<&'static Program> {
    state
        .modules
        .get(&module)
        .filter(|(context, _)| context.is_none_or(|context| context == CURRENT.get()))
        .map(|found| found.1)
        .ok_or(Code::INVALID_HANDLE)
}

pub fn kernel(state: &State, function: Handle) -> Result<&'static Kernel> {
    let &(owner, kernel) = state.functions.get(&function).ok_or(Code::INVALID_HANDLE)?;
    module(state, owner).map(|_| kernel)
}

fn load(loaded: Out<Handle>, image: *const u8, context: Option<Handle>) -> Result {
    let mut state = if context.is_some() { in_context()? } else { initialised()? };
    let program = program_of(image)?;
    reset_globals(program);
    let handle = state.new_handle();
    state.modules.insert(handle, (context, program));
    give(loaded, handle)
}

fn unload(loaded: Handle) -> Result {
    let mut state = in_context()?;
    state.modules.remove(&loaded).ok_or(Code::INVALID_HANDLE)?;
    state.regions.retain(|_, region| region.source != loaded);
    Ok(())
}

fn find_kernel(function: Out<Handle>, loaded: Handle, name: *const c_char) -> Result {
    let (mut state, name) = (in_context()?, name_at(name)?);
    let kernel =
        module(&state, loaded)?.kernels.iter().find(|kernel| kernel.name == name).ok_or(Code::NOT_FOUND)?;
    let handle = state.new_handle();
    state.functions.insert(handle, (loaded, kernel));
    give(function, handle)
}

fn find_global(address: Out<u64>, size: Out<usize>, loaded: Handle, name: *const c_char) -> Result {
    let (mut state, name, mut bytes) = (in_context()?, name_at(name)?, 0);
    let (_, locate) =
        module(&state, loaded)?.globals.iter().find(|global| global.0 == name).ok_or(Code::NOT_FOUND)?;
    let start = state.add_region(locate(&mut bytes) as u64, bytes, Kind::Global, None);
    state.region_at(start)?.source = loaded;
    give_if_wanted(address, start);
    give_if_wanted(size, bytes);
    Ok(())
}

export! {
    fn cuModuleLoadData(loaded: Out<Handle>, image: *const u8) { load(loaded, image, Some(CURRENT.get())) }
    fn cuModuleUnload(loaded: Handle) { unload(loaded) }
    fn cuModuleGetFunction(function: Out<Handle>, loaded: Handle, name: *const c_char) { find_kernel(function, loaded, name) }
    fn cuModuleGetGlobal_v2(address: Out<u64>, size: Out<usize>, loaded: Handle, name: *const c_char) { find_global(address, size, loaded, name) }
    fn cuModuleLoad(loaded: Out<Handle>, path: *const c_char) {
        let mut image = std::fs::read(name_at(path)?).or(Err(Code::FILE_NOT_FOUND))?;
        image.push(0);
        load(loaded, image.as_ptr(), Some(CURRENT.get()))
    }
    fn cuModuleGetLoadingMode(mode: Out<i32>) { initialised().and_then(|_| give(mode, EAGER_LOADING)) }

    fn cuLibraryLoadData(
        loaded: Out<Handle>, image: *const u8, _jit_options: usize, _jit_values: usize, _jit_count: u32,
        _options: usize, _values: usize, _option_count: u32
    ) {
        load(loaded, image, None)
    }
    fn cuLibraryUnload(loaded: Handle) { unload(loaded) }
    fn cuLibraryGetKernel(kernel: Out<Handle>, loaded: Handle, name: *const c_char) { find_kernel(kernel, loaded, name) }
    fn cuLibraryGetGlobal(address: Out<u64>, size: Out<usize>, loaded: Handle, name: *const c_char) {
        find_global(address, size, loaded, name)
    }
    fn cuLibraryGetModule(own: Out<Handle>, loaded: Handle) { module(&*in_context()?, loaded).and_then(|_| give(own, loaded)) }
    fn cuKernelGetFunction(own: Out<Handle>, function: Handle) { kernel(&*in_context()?, function).and_then(|_| give(own, function)) }
}
