//! The entry points that probes use. The compiler checks each signature against cudarc's.
#![allow(non_snake_case, non_camel_case_types, clippy::too_many_arguments)]

pub use super::{Attribute, Code};
use super::{Driver, Result};
pub use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY2D, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUgraph,
    CUgraphExec, CUgraphNode, CUhostFn, CUipcMemHandle, CUmemAccessDesc, CUmemAllocationGranularity_flags,
    CUmemAllocationProp, CUmodule, CUstream, CUstreamCaptureMode,
};
pub use std::ffi::{c_char, c_int, c_uint, c_void};

/// Hands the table of entry points to another macro, which needs this module's names in scope.
#[macro_export]
macro_rules! driver_calls {
    ($with:ident) => {
        $with! {
            cuInit(flags: c_uint);
            cuDriverGetVersion(version: *mut c_int);
            cuGetErrorString(code: Code, text: *mut *const c_char);
            cuGetProcAddress(name: *const c_char, entry: *mut *mut c_void, version: c_int, flags: u64);
            cuDeviceGetCount(count: *mut c_int);
            cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
            cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
            cuDeviceGetAttribute(value: *mut c_int, attribute: Attribute, device: CUdevice);
            cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
            cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
            cuDevicePrimaryCtxRelease_v2(device: CUdevice);
            cuCtxCreate_v2(context: *mut CUcontext, flags: c_uint, device: CUdevice);
            cuCtxDestroy_v2(context: CUcontext);
            cuCtxSetCurrent(context: CUcontext);
            cuCtxSynchronize();

            cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
            cuModuleUnload(module: CUmodule);
            cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
            cuModuleGetGlobal_v2(address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char);
            cuLaunchKernel(
                function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
                block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_bytes: c_uint,
                stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
            );
            cuLaunchHostFunc(stream: CUstream, function: CUhostFn, data: *mut c_void);

            cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
            cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
            cuMemFree_v2(address: CUdeviceptr);
            cuMemAllocAsync(address: *mut CUdeviceptr, bytes: usize, stream: CUstream);
            cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
            cuMemAllocManaged(address: *mut CUdeviceptr, bytes: usize, flags: c_uint);
            cuMemHostAlloc(host: *mut *mut c_void, bytes: usize, flags: c_uint);
            cuMemFreeHost(host: *mut c_void);
            cuMemHostRegister_v2(host: *mut c_void, bytes: usize, flags: c_uint);
            cuMemHostUnregister(host: *mut c_void);
            cuMemHostGetDevicePointer_v2(address: *mut CUdeviceptr, host: *mut c_void, flags: c_uint);
            cuIpcGetMemHandle(handle: *mut CUipcMemHandle, address: CUdeviceptr);
            cuIpcOpenMemHandle_v2(address: *mut CUdeviceptr, handle: CUipcMemHandle, flags: c_uint);
            cuIpcCloseMemHandle(address: CUdeviceptr);

            cuMemGetAllocationGranularity(bytes: *mut usize, kind: *const CUmemAllocationProp, which: CUmemAllocationGranularity_flags);
            cuMemAddressReserve(address: *mut CUdeviceptr, bytes: usize, alignment: usize, at: CUdeviceptr, flags: u64);
            cuMemAddressFree(address: CUdeviceptr, bytes: usize);
            cuMemCreate(handle: *mut u64, bytes: usize, kind: *const CUmemAllocationProp, flags: u64);
            cuMemRelease(handle: u64);
            cuMemMap(address: CUdeviceptr, bytes: usize, offset: usize, handle: u64, flags: u64);
            cuMemUnmap(address: CUdeviceptr, bytes: usize);
            cuMemSetAccess(address: CUdeviceptr, bytes: usize, access: *const CUmemAccessDesc, count: usize);

            cuMemcpyHtoD_v2(to: CUdeviceptr, from: *const c_void, bytes: usize);
            cuMemcpyDtoH_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize);
            cuMemcpyDtoD_v2(to: CUdeviceptr, from: CUdeviceptr, bytes: usize);
            cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
            cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);
            cuMemcpy2DUnaligned_v2(copy: *const CUDA_MEMCPY2D);
            cuMemsetD8_v2(to: CUdeviceptr, value: u8, count: usize);
            cuMemsetD16_v2(to: CUdeviceptr, value: u16, count: usize);
            cuMemsetD32_v2(to: CUdeviceptr, value: u32, count: usize);

            cuStreamCreate(stream: *mut CUstream, flags: c_uint);
            cuStreamDestroy_v2(stream: CUstream);
            cuStreamSynchronize(stream: CUstream);
            cuStreamQuery(stream: CUstream);
            cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
            cuEventCreate(event: *mut CUevent, flags: c_uint);
            cuEventDestroy_v2(event: CUevent);
            cuEventRecord(event: CUevent, stream: CUstream);
            cuEventSynchronize(event: CUevent);
            cuEventQuery(event: CUevent);
            cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

            cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode);
            cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
            cuGraphGetNodes(graph: CUgraph, nodes: *mut CUgraphNode, count: *mut usize);
            cuGraphInstantiate_v2(exec: *mut CUgraphExec, graph: CUgraph, bad_node: *mut CUgraphNode, log: *mut c_char, log_bytes: usize);
            cuGraphExecKernelNodeSetParams(exec: CUgraphExec, node: CUgraphNode, launch: *const CUDA_KERNEL_NODE_PARAMS);
            cuGraphLaunch(exec: CUgraphExec, stream: CUstream);
            cuGraphExecDestroy(exec: CUgraphExec);
            cuGraphDestroy(graph: CUgraph);
        }
    };
}

macro_rules! declare {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum Call { $($name),* }

        /// Every symbol in the table.
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];

        impl Driver {$(
            /// # Safety
            /// The arguments must be valid as the driver API reference requires.
            pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                let entry = self.enter(Call::$name)?;
                // SAFETY: the symbol has this signature (checked below); the caller vouches for the rest.
                let code = unsafe {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> Code>(entry)($($argument),*)
                };
                self.leave(Call::$name, code)
            }
        )*}

        const _: () = {
            // cudarc has closed enums here. We pass integers, because a driver may know more values.
            use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult as Code};
            $(let _: unsafe fn($($type),*) -> Code = sys::$name;)*
        };
    };
}

driver_calls!(declare);
