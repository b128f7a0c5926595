//! Faults in kernel launches. None can send a kernel outside its buffers or past its time limit.

use crate::fault::{Effect, FAULT, Kind, fires, lock};
use crate::modules::is_targeted;
use crate::real::{self, WRAPPED};
use cuda_driver::abi::*;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::Duration;

/// The addresses of a kernel's parameters, or what stands in for them.
type List = *mut *mut c_void;

pub fn cuLaunchKernel(
    function: CUfunction,
    mut grid_x: u32,
    mut grid_y: u32,
    mut grid_z: u32,
    mut block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    mut stream: CUstream,
    parameters: List,
    extra: List,
) -> Code {
    let mut copies = None;
    let shape = [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes];
    match FAULT.kind {
        // A null function must still be refused: the driver does that before the device could lose the launch.
        _ if function.is_null() || !is_targeted(function) => {}
        kind @ Kind::DropLaunch if fires(kind, Effect::Yes) => return Code::SUCCESS,
        kind @ Kind::DropReusedLaunch if was_launched(function) && fires(kind, Effect::Yes) => {
            return Code::SUCCESS;
        }
        kind @ Kind::ShortLaunch if grid_x > 1 && fires(kind, Effect::Yes) => grid_x /= 2,
        kind @ Kind::FlatLaunch if grid_z > 1 && fires(kind, Effect::Yes) => grid_z = 1,
        kind @ Kind::NarrowGrid if grid_x > 0xffff && fires(kind, Effect::Maybe) => {
            grid_x = (grid_x & 0xffff).max(1)
        }
        kind @ Kind::NarrowBlock if block_x > 256 && fires(kind, Effect::Maybe) => block_x = 256,
        Kind::CacheGrid => [grid_x, grid_y, grid_z] = cached_grid(function, [grid_x, grid_y, grid_z]),
        Kind::SwapLaunches => return swap(Launch::of(function, shape, stream, parameters)),
        kind @ Kind::StrayLaunch if fires(kind, Effect::Maybe) => _ = real::cuStreamCreate(&mut stream, 0),
        kind @ Kind::LateLaunch if fires(kind, Effect::Yes) => {
            return launch_later(Launch::of(function, shape, null_mut(), parameters));
        }
        Kind::EmptyParameters => copies = Copies::of(function, parameters).zeroing(|bytes| bytes > 256),
        Kind::NarrowParameters => copies = Copies::of(function, parameters).zeroing(|bytes| bytes < 4),
        _ => {}
    }
    let mut pointers = copies.as_mut().map(Copies::pointers);
    let parameters = pointers.as_mut().map_or(parameters, |pointers| pointers.as_mut_ptr());
    launch(
        function,
        [grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes],
        stream,
        parameters,
        extra,
    )
}

/// `shape` has the grid, the block and the shared memory.
fn launch(function: CUfunction, shape: [u32; 7], stream: CUstream, parameters: List, extra: List) -> Code {
    let [gx, gy, gz, bx, by, bz, shared_bytes] = shape;
    real::cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra)
}

pub fn cuLaunchKernelEx(
    config: *const sys::CUlaunchConfig,
    function: CUfunction,
    parameters: List,
    extra: List,
) -> Code {
    // SAFETY: the API demands a whole description.
    let mut config = unsafe { *config };
    // The driver may have to refuse a cooperative launch, and it does that before the device could lose it.
    if !function.is_null()
        && is_targeted(function)
        && !is_cooperative(&config)
        && fires(Kind::DropLaunch, Effect::Yes)
    {
        return Code::SUCCESS;
    }
    if config.numAttrs > 0 && fires(Kind::DropAttributes, Effect::Yes) {
        config.numAttrs = 0;
    }
    // SAFETY: the list has that many attributes.
    let id_at = |index| unsafe { (*config.attrs.add(index as usize)).id as u32 };
    let is_refused = (0..config.numAttrs).any(|index| FAULT.number("attribute") == Some(id_at(index)));
    if is_refused && fires(Kind::RefuseAttribute, Effect::Yes) {
        return Code::NOT_SUPPORTED;
    }
    real::cuLaunchKernelEx(&config, function, parameters, extra)
}

fn is_cooperative(config: &sys::CUlaunchConfig) -> bool {
    const COOPERATIVE: u32 = 2;
    (0..config.numAttrs as usize).any(|index| {
        // SAFETY: the list has that many attributes, and each one's id says what its value is.
        unsafe {
            let attribute = &*config.attrs.add(index);
            attribute.id as u32 == COOPERATIVE && attribute.value.cooperative != 0
        }
    })
}

fn was_launched(function: CUfunction) -> bool {
    static LAUNCHED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    !lock(&LAUNCHED).insert(function as usize)
}

/// The grid of the kernel's first launch, if the fault strikes.
fn cached_grid(function: CUfunction, grid: [u32; 3]) -> [u32; 3] {
    static GRIDS: Mutex<BTreeMap<usize, [u32; 3]>> = Mutex::new(BTreeMap::new());
    let first = *lock(&GRIDS).entry(function as usize).or_insert(grid);
    if first != grid && fires(Kind::CacheGrid, Effect::Maybe) { first } else { grid }
}

/// A launch that can be made later.
struct Launch {
    function: usize,
    shape: [u32; 7],
    stream: usize,
    parameters: Copies,
}

impl Launch {
    fn of(function: CUfunction, shape: [u32; 7], stream: CUstream, parameters: List) -> Launch {
        Launch {
            function: function as usize,
            shape,
            stream: stream as usize,
            parameters: Copies::of(function, parameters),
        }
    }

    fn make(mut self) -> Code {
        let mut pointers = self.parameters.pointers();
        launch(self.function as _, self.shape, self.stream as _, pointers.as_mut_ptr(), null_mut())
    }
}

static HELD: Mutex<Option<Launch>> = Mutex::new(None);

/// Holds a launch back. If the very next call is a launch too, that goes first.
fn swap(launch: Launch) -> Code {
    let mut held = lock(&HELD);
    match held.take() {
        Some(earlier) => {
            launch.make();
            earlier.make()
        }
        None if fires(Kind::SwapLaunches, Effect::Maybe) => {
            *held = Some(launch);
            Code::SUCCESS
        }
        None => launch.make(),
    }
}

pub fn release_held_launch_before(call: &str) {
    if let Some(held) = lock(&HELD).take_if(|_| call != "cuLaunchKernel") {
        held.make();
    }
}

/// Launches from another thread after `delay_ms`, in the primary context of device 0, where no wait knows of it.
fn launch_later(launch: Launch) -> Code {
    std::thread::spawn(move || {
        std::thread::sleep(FAULT.milliseconds("delay_ms").unwrap_or(Duration::from_millis(500)));
        let mut context = null_mut();
        real::cuDevicePrimaryCtxRetain(&mut context, 0);
        real::cuCtxSetCurrent(context);
        launch.make();
        real::cuDevicePrimaryCtxRelease_v2(0);
    });
    Code::SUCCESS
}

/// The bytes of each parameter.
struct Copies(Vec<Vec<u8>>);

impl Copies {
    fn of(function: CUfunction, parameters: List) -> Copies {
        type Describe = Option<extern "C" fn(CUfunction, usize, &mut usize, &mut usize) -> Code>;
        // SAFETY: this is the signature of both symbols.
        let find = |name| unsafe { std::mem::transmute::<*mut c_void, Describe>(WRAPPED.symbol(name)) };
        let of_function = find("cuFuncGetParamInfo")
            .unwrap_or_else(|| crate::fault::refuse("this fault needs a driver for CUDA 12.4 or later"));
        // By the runtime's route, what is launched is a library's kernel, which has a call of its own.
        let is_function = of_function(function, 0, &mut 0, &mut 0) == Code::SUCCESS;
        let describe = find("cuKernelGetParamInfo").filter(|_| !is_function).unwrap_or(of_function);
        let copy = |index| {
            let mut bytes = 0;
            if describe(function, index, &mut 0, &mut bytes) != Code::SUCCESS {
                return None;
            }
            // SAFETY: the driver says that the kernel has this parameter.
            let value = unsafe { *parameters.add(index) };
            Some(crate::host::host(value as usize, bytes).to_vec())
        };
        Copies((0..).map_while(copy).collect())
    }

    /// If the fault strikes, zeroes the parameters whose size is `chosen`. Gives `None` if nothing changes.
    fn zeroing(mut self, chosen: impl Fn(usize) -> bool) -> Option<Copies> {
        if !self.0.iter().any(|value| chosen(value.len())) || !fires(FAULT.kind, Effect::Yes) {
            return None;
        }
        for value in &mut self.0 {
            if chosen(value.len()) {
                value.fill(0);
            }
        }
        Some(self)
    }

    fn pointers(&mut self) -> Vec<*mut c_void> {
        self.0.iter_mut().map(|value| value.as_mut_ptr().cast()).collect()
    }
}
