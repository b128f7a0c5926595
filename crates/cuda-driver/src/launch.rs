//! Each way to launch a kernel.

use crate::trace::PARAMETER_SIZES;
use crate::{Driver, Function, Result, Stream};
use cudarc::driver::sys::{
    self, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue, CUlaunchConfig,
};
use std::ffi::c_void;
use std::ptr::{from_ref, null_mut, without_provenance_mut};

/// A tuple of kernel arguments.
pub trait Parameters: Copy {
    /// The size of each argument.
    const SIZES: &[usize];
    /// The address of each argument, as a launch takes them.
    fn addresses(&self) -> Vec<*mut c_void>;
}

impl Parameters for () {
    const SIZES: &[usize] = &[];
    fn addresses(&self) -> Vec<*mut c_void> {
        Vec::new()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Copy, $($rest: Copy),*> Parameters for ($first, $($rest),*) {
            const SIZES: &[usize] = &[size_of::<$first>(), $(size_of::<$rest>()),*];
            #[allow(non_snake_case)]
            fn addresses(&self) -> Vec<*mut c_void> {
                let ($first, $($rest),*) = self;
                vec![from_ref($first).cast_mut().cast(), $(from_ref($rest).cast_mut().cast()),*]
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(
    A1 A2 A3 A4 A5 A6 A7 A8 A9 A10 B1 B2 B3 B4 B5 B6 B7 B8 B9 B10
    C1 C2 C3 C4 C5 C6 C7 C8 C9 C10 D1 D2 D3 D4 D5 D6 D7 D8 D9 D10
);

/// The list for this thread's next call. It also tells the trace how large each parameter is.
pub(crate) fn addresses_of<P: Parameters>(parameters: &P) -> Vec<*mut c_void> {
    PARAMETER_SIZES.set(P::SIZES);
    parameters.addresses()
}

/// An option of [`Driver::launch_ex`].
#[repr(transparent)]
pub struct LaunchAttribute(CUlaunchAttribute);

impl LaunchAttribute {
    /// All blocks run at once, or else the launch is refused.
    pub const COOPERATIVE: LaunchAttribute =
        LaunchAttribute::new(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0]);

    /// The kernel may start before the one in front of it has ended, and waits for that one where it says.
    pub const PROGRAMMATIC: LaunchAttribute = LaunchAttribute::new(
        CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        [1, 0, 0],
    );

    /// Groups the blocks into clusters of this size.
    pub const fn cluster(blocks: [u32; 3]) -> LaunchAttribute {
        LaunchAttribute::new(CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, blocks)
    }

    /// `start` is the first three words of the value, which each of these attributes begins with.
    const fn new(id: CUlaunchAttributeID, start: [u32; 3]) -> LaunchAttribute {
        let mut value = CUlaunchAttributeValue { pad: [0; 64] };
        [value.clusterDim.x, value.clusterDim.y, value.clusterDim.z] = start;
        LaunchAttribute(CUlaunchAttribute { id, pad: [0; 4], value })
    }
}

/// The dimensions of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Shape {
    /// The threads in a block of [`Shape::covering`].
    pub const BLOCK: usize = 256;
    /// One block of one thread.
    pub const ONE_THREAD: Shape = Shape { grid: [1; 3], block: [1; 3], shared_bytes: 0 };

    /// One thread for each of `count` elements, in blocks of [`Shape::BLOCK`].
    pub const fn covering(count: usize) -> Shape {
        Shape {
            grid: [count.div_ceil(Shape::BLOCK) as u32, 1, 1],
            block: [Shape::BLOCK as u32, 1, 1],
            shared_bytes: 0,
        }
    }
}

impl Driver {
    /// Queues one launch.
    #[doc(alias = "cuLaunchKernel")]
    pub fn launch_function<P: Parameters>(
        &self,
        function: Function<P>,
        shape: Shape,
        stream: &Stream,
        parameters: P,
    ) -> Result<()> {
        // SAFETY: `P` is the kernel's own parameter list.
        unsafe {
            self.launch_raw(
                function.cast(),
                shape,
                stream,
                addresses_of(&parameters).as_mut_ptr(),
                null_mut(),
            )
        }
    }

    /// Queues a launch whose parameters lie in one buffer, each aligned as in a C structure.
    #[doc(alias = "cuLaunchKernel")]
    pub fn launch_packed<P>(
        &self,
        function: Function<P>,
        shape: Shape,
        stream: &Stream,
        packed: &[u32],
    ) -> Result<()> {
        const BUFFER_POINTER: *mut c_void =
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize);
        const BUFFER_SIZE: *mut c_void =
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize);
        let mut bytes = size_of_val(packed);
        let mut extra = [
            BUFFER_POINTER,
            packed.as_ptr().cast_mut().cast(),
            BUFFER_SIZE,
            (&raw mut bytes).cast(),
            null_mut(),
        ];
        // SAFETY: the list ends in null, and the driver reads no more than the size that it is told.
        unsafe { self.launch_raw(function.cast(), shape, stream, null_mut(), extra.as_mut_ptr()) }
    }

    /// # Safety
    /// One of `parameters` and `extra` must describe the kernel's parameters.
    unsafe fn launch_raw(
        &self,
        function: Function<()>,
        shape: Shape,
        stream: &Stream,
        parameters: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) -> Result<()> {
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = shape;
        let (function, stream) = (function.handle, stream.handle);
        // SAFETY: the caller vouches for the parameters, and the driver copies them before it returns.
        unsafe {
            self.cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra)
        }
    }

    /// Queues a launch that may have attributes.
    #[doc(alias = "cuLaunchKernelEx")]
    pub fn launch_ex<P: Parameters>(
        &self,
        function: Function<P>,
        shape: Shape,
        stream: &Stream,
        attributes: &[LaunchAttribute],
        parameters: P,
    ) -> Result<()> {
        let config = CUlaunchConfig {
            gridDimX: shape.grid[0],
            gridDimY: shape.grid[1],
            gridDimZ: shape.grid[2],
            blockDimX: shape.block[0],
            blockDimY: shape.block[1],
            blockDimZ: shape.block[2],
            sharedMemBytes: shape.shared_bytes,
            hStream: stream.handle,
            attrs: if attributes.is_empty() { null_mut() } else { attributes.as_ptr().cast_mut().cast() },
            numAttrs: attributes.len() as u32,
        };
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies everything before it returns.
        unsafe {
            self.cuLaunchKernelEx(
                &config,
                function.handle,
                addresses_of(&parameters).as_mut_ptr(),
                null_mut(),
            )
        }
    }

    /// Queues a launch whose blocks all run at once.
    #[doc(alias = "cuLaunchCooperativeKernel")]
    pub fn launch_cooperative<P: Parameters>(
        &self,
        function: Function<P>,
        shape: Shape,
        stream: &Stream,
        parameters: P,
    ) -> Result<()> {
        let Shape { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = shape;
        let mut addresses = addresses_of(&parameters);
        let (function, stream, list) = (function.handle, stream.handle, addresses.as_mut_ptr());
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies it before it returns.
        unsafe {
            self.cuLaunchCooperativeKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, list)
        }
    }
}
