//! Faults in kernel launches. None can send a kernel outside its buffers or past its time limit.

use crate::fault::{Effect, FAULT, Kind, fires, lock, log, strikes};
use crate::modules::is_targeted;
use crate::real::{self, WRAPPED};
use probe_core::driver::abi::*;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::Duration;

pub fn cuLaunchKernel(
    function: CUfunction,
    mut grid_x: u32,
    grid_y: u32,
    mut grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    mut stream: CUstream,
    parameters: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Code {
    let mut copies = None;
    match FAULT.kind {
        _ if !is_targeted(function) => {}
        kind @ Kind::DropLaunch if fires(kind, Effect::Yes) => return Code::SUCCESS,
        kind @ Kind::DropReusedLaunch if was_launched(function) && fires(kind, Effect::Yes) => {
            return Code::SUCCESS;
        }
        kind @ Kind::ShortLaunch if grid_x > 1 && fires(kind, Effect::Yes) => grid_x /= 2,
        kind @ Kind::FlatLaunch if grid_z > 1 && fires(kind, Effect::Yes) => grid_z = 1,
        kind @ Kind::StrayLaunch if fires(kind, Effect::Maybe) => _ = real::cuStreamCreate(&mut stream, 0),
        kind @ Kind::LateLaunch if fires(kind, Effect::Yes) => {
            let shape = [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes];
            return launch_later(function as usize, shape, Copies::of(function, parameters));
        }
        Kind::EmptyParameters => copies = Copies::of(function, parameters).zeroing(|bytes| bytes > 256),
        Kind::NarrowParameters => copies = Copies::of(function, parameters).zeroing(|bytes| bytes < 4),
        _ => {}
    }
    let mut pointers = copies.as_mut().map(Copies::pointers);
    let parameters = pointers.as_mut().map_or(parameters, |pointers| pointers.as_mut_ptr());
    real::cuLaunchKernel(
        function,
        grid_x,
        grid_y,
        grid_z,
        block_x,
        block_y,
        block_z,
        shared_bytes,
        stream,
        parameters,
        extra,
    )
}

fn was_launched(function: CUfunction) -> bool {
    static LAUNCHED: Mutex<std::collections::BTreeSet<usize>> = Mutex::new(std::collections::BTreeSet::new());
    !lock(&LAUNCHED).insert(function as usize)
}

/// Launches from another thread after `delay_ms`, in the primary context of device 0, where no wait knows of it.
fn launch_later(
    function: usize,
    [gx, gy, gz, bx, by, bz, shared_bytes]: [u32; 7],
    mut copies: Copies,
) -> Code {
    std::thread::spawn(move || {
        std::thread::sleep(FAULT.milliseconds("delay_ms").unwrap_or(Duration::from_millis(500)));
        let mut context = null_mut();
        real::cuDevicePrimaryCtxRetain(&mut context, 0);
        real::cuCtxSetCurrent(context);
        real::cuLaunchKernel(
            function as _,
            gx,
            gy,
            gz,
            bx,
            by,
            bz,
            shared_bytes,
            null_mut(),
            copies.pointers().as_mut_ptr(),
            null_mut(),
        );
        real::cuDevicePrimaryCtxRelease_v2(0);
    });
    Code::SUCCESS
}

/// The bytes of each parameter.
struct Copies(Vec<Vec<u8>>);

impl Copies {
    fn of(function: CUfunction, parameters: *mut *mut c_void) -> Copies {
        type Describe = Option<extern "C" fn(CUfunction, usize, &mut usize, &mut usize) -> Code>;
        // SAFETY: this is the symbol's signature.
        let describe =
            unsafe { std::mem::transmute::<*mut c_void, Describe>(WRAPPED.symbol("cuFuncGetParamInfo")) };
        let describe = describe
            .unwrap_or_else(|| crate::fault::refuse("this fault needs a driver for CUDA 12.4 or later"));
        let copy = |index| {
            let mut bytes = 0;
            (describe(function, index, &mut 0, &mut bytes) == Code::SUCCESS).then_some(())?;
            // SAFETY: the driver says that the kernel has this parameter.
            let value = unsafe { *parameters.add(index) };
            Some(crate::host::host(value as usize, bytes).to_vec())
        };
        Copies((0..).map_while(copy).collect())
    }

    fn zeroing(mut self, chosen: impl Fn(usize) -> bool) -> Option<Copies> {
        self.0.iter().find(|value| chosen(value.len()))?;
        strikes(&[FAULT.kind])?;
        log(Effect::Yes);
        self.0.iter_mut().filter(|value| chosen(value.len())).for_each(|value| value.fill(0));
        Some(self)
    }

    fn pointers(&mut self) -> Vec<*mut c_void> {
        self.0.iter_mut().map(|value| value.as_mut_ptr().cast()).collect()
    }
}
