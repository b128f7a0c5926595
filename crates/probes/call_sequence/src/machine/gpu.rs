//! What a worker keeps from one plan to the next: its way to the GPU, and the kernels there.

use probe_core::Shape;
use probe_core::driver::{Address, Driver, Ptr, Result, Stream};
use std::time::{Duration, Instant};

/// The target, the source, the bytes, the threads and the key.
pub type MixArguments = (Ptr<u32>, Ptr<u32>, u32, u32, u32);
/// The same without a source.
pub type BumpArguments = (Ptr<u32>, u32, u32, u32);
/// The sum of keys, the microseconds and the key.
pub type DelayArguments = (Ptr<u32>, u32, u32);

/// The calls in which libcuda and a CUDA runtime differ. All others go through the [`Driver`], for which a runtime
/// can stand in. A copy or a memset is async if there is a stream.
pub trait BackEnd: Send {
    /// For a new thread, or after a context has been left.
    fn make_current(&self) -> Result<()>;
    fn reload(&mut self) -> Result<()>;
    fn enter_context(&mut self) -> Result<()>;
    fn leave_context(&mut self) -> Result<()>;

    fn mix(&self, shape: Shape, stream: &Stream, arguments: MixArguments) -> Result<()>;
    fn bump(&self, shape: Shape, stream: &Stream, arguments: BumpArguments) -> Result<()>;
    fn delay(&self, stream: &Stream, arguments: DelayArguments) -> Result<()>;

    fn memset(&self, to: u64, width: usize, value: u32, count: usize, stream: Option<&Stream>) -> Result<()>;
    /// By a call that is told the direction.
    fn copy_typed(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()>;
    /// By one that works it out.
    fn copy_generic(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()>;

    /// The address of the known data that has come with the kernels.
    fn witness(&self) -> Result<u64>;
}

pub struct Gpu {
    /// A plan that is still running at this time is given up.
    pub deadline: Option<Instant>,
    pub(super) driver: &'static Driver,
    pub(super) back_end: Box<dyn BackEnd>,
    /// How long a query may say not ready.
    pub(super) timeout: Duration,
    /// Room for what a check reads.
    pub(super) snapshot: Vec<u8>,
}

impl Gpu {
    pub fn new(driver: &'static Driver, back_end: Box<dyn BackEnd>, timeout: Duration) -> Gpu {
        Gpu { deadline: None, driver, back_end, timeout, snapshot: Vec::new() }
    }
}
