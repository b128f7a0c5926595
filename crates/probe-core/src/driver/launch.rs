//! Each way to launch a kernel.

use super::structures::{LaunchAttribute, LaunchConfig};
use super::{Driver, Function, Result, Stream};
use std::ffi::c_void;
use std::ptr::{from_ref, null_mut, without_provenance_mut};

/// A tuple of kernel arguments.
pub trait Parameters: Copy {
    /// The address of each argument, as a launch takes them.
    fn addresses(&self) -> Vec<*mut c_void>;
}

impl Parameters for () {
    fn addresses(&self) -> Vec<*mut c_void> {
        Vec::new()
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Copy, $($rest: Copy),*> Parameters for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn addresses(&self) -> Vec<*mut c_void> {
                let ($first, $($rest),*) = self;
                vec![from_ref($first).cast_mut().cast(), $(from_ref($rest).cast_mut().cast()),*]
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J);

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
            self.launch_raw(function.cast(), shape, stream, parameters.addresses().as_mut_ptr(), null_mut())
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
        const BUFFER_POINTER: *mut c_void = without_provenance_mut(1);
        const BUFFER_SIZE: *mut c_void = without_provenance_mut(2);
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
        // SAFETY: the caller vouches for the parameters, and the driver copies them before it returns.
        unsafe {
            self.cuLaunchKernel(
                function.handle,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                stream.0,
                parameters,
                extra,
            )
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
        let config = LaunchConfig {
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            stream: stream.0,
            attributes: if attributes.is_empty() { std::ptr::null() } else { attributes.as_ptr() },
            attribute_count: attributes.len() as u32,
        };
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies everything before it returns.
        unsafe {
            self.cuLaunchKernelEx(&config, function.handle, parameters.addresses().as_mut_ptr(), null_mut())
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
        let mut addresses = parameters.addresses();
        // SAFETY: `P` is the kernel's own parameter list, and the driver copies it before it returns.
        unsafe {
            self.cuLaunchCooperativeKernel(
                function.handle,
                gx,
                gy,
                gz,
                bx,
                by,
                bz,
                shared_bytes,
                stream.0,
                addresses.as_mut_ptr(),
            )
        }
    }
}
