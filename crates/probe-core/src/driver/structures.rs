//! The driver's structures that are newer than cudarc's bindings for CUDA 11.4, or that have a closed enum
//! there. A test compares their layouts with the toolkit's header.

use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUcontext, CUfunction, CUgraphNode, CUstream};

/// `CUlaunchConfig`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfig {
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// Where the launch is queued.
    pub stream: CUstream,
    /// The first of `attribute_count`.
    pub attributes: *const LaunchAttribute,
    /// May be 0.
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`
#[derive(Clone, Copy, PartialEq)]
#[repr(C, align(8))]
pub struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl LaunchAttribute {
    /// All blocks run at once, or else the launch is refused.
    pub const COOPERATIVE: LaunchAttribute = LaunchAttribute::new(2, [1, 0, 0]);

    /// Groups the blocks into clusters of this size.
    pub const fn cluster(blocks: [u32; 3]) -> LaunchAttribute {
        LaunchAttribute::new(4, blocks)
    }

    const fn new(id: u32, start: [u32; 3]) -> LaunchAttribute {
        let mut value = [0; 16];
        [value[0], value[1], value[2]] = start;
        LaunchAttribute { id, padding: 0, value }
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelNode {
    /// All that the calls before CUDA 12 take.
    pub launch: CUDA_KERNEL_NODE_PARAMS,
    /// Used only if `launch` has no function.
    pub kernel: CUfunction,
    /// Likewise.
    pub context: CUcontext,
}

/// `CUgraphExecUpdateResultInfo`
#[repr(C)]
pub struct UpdateResult {
    /// A `CUgraphExecUpdateResult`.
    pub result: i32,
    /// The node that could not be updated, and the one before it.
    pub nodes: [CUgraphNode; 2],
}

/// `CUmemLocation`: where memory lies, or who may reach it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Location {
    pub(super) kind: u32,
    pub(super) id: i32,
}

/// How `CUmemAllocationProp` and `CUmemPoolProps` both start.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemoryKind {
    /// A `CUmemAllocationType`.
    pub allocation_type: u32,
    /// The `CUmemAllocationHandleType`s as which it may be exported.
    pub handle_types: u32,
    /// Where it lies.
    pub location: Location,
}

/// `CUmemAllocationProp`
#[repr(C)]
pub struct AllocationProperties {
    /// What to allocate.
    pub kind: MemoryKind,
    /// Zeros.
    pub rest: [u64; 2],
}

/// `CUmemPoolProps`
#[repr(C)]
pub struct PoolProperties {
    /// What to allocate.
    pub kind: MemoryKind,
    /// Zeros.
    pub rest: [u64; 9],
}

/// `CUmemAccessDesc`
#[repr(C)]
pub struct Access {
    /// Who gets it.
    pub location: Location,
    /// A `CUmemAccess_flags`.
    pub flags: u32,
}
