//! The back end for a CUDA runtime, with which the kernels are already registered.

use super::gpu::{BackEnd, BumpArguments, DelayArguments, MixArguments};
use crate::{BUMP, DELAY, MIX};
use probe_core::driver::vendor::Runtime;
use probe_core::driver::{Address, Device, Result, Shape, Stream};
use probe_core::lab::why_image_is_unusable;

const ONE_CONTEXT: &str = "a script with a second context is skipped";

pub struct ByRuntime {
    runtime: &'static Runtime,
    device: Device,
}

impl ByRuntime {
    pub fn new(runtime: &'static Runtime, device: Device) -> Result<ByRuntime> {
        let back_end = ByRuntime { runtime, device };
        back_end.load_kernels()?;
        Ok(back_end)
    }

    /// Loading a kernel lazily could wait for a running one, and so hide a race. Asking about it loads it now. The
    /// question has a case of its own, so this fails only if no image can run here.
    fn load_kernels(&self) -> Result<()> {
        let runtime = self.runtime;
        let answers = [
            runtime.function_attributes(MIX),
            runtime.function_attributes(BUMP),
            runtime.function_attributes(DELAY),
        ];
        for error in answers.into_iter().filter_map(Result::err) {
            if why_image_is_unusable(error.code).is_some() {
                return Err(error);
            }
            _ = runtime.take_last_error();
        }
        Ok(())
    }
}

impl BackEnd for ByRuntime {
    fn make_current(&self) -> Result<()> {
        self.runtime.set_device(self.device)
    }

    /// As when a program closes a library, and opens it again.
    fn reload(&mut self) -> Result<()> {
        let code = self.runtime.unregister()?.expect("the set-up has registered the kernels");
        self.runtime.register(code)?;
        self.load_kernels()
    }

    fn enter_context(&mut self) -> Result<()> {
        unreachable!("{ONE_CONTEXT}")
    }

    fn leave_context(&mut self) -> Result<()> {
        unreachable!("{ONE_CONTEXT}")
    }

    fn mix(&self, shape: Shape, stream: &Stream, arguments: MixArguments) -> Result<()> {
        self.runtime.launch(MIX, shape, stream, arguments)
    }

    fn bump(&self, shape: Shape, stream: &Stream, arguments: BumpArguments) -> Result<()> {
        self.runtime.launch(BUMP, shape, stream, arguments)
    }

    fn delay(&self, stream: &Stream, arguments: DelayArguments) -> Result<()> {
        self.runtime.launch(DELAY, Shape::ONE_THREAD, stream, arguments)
    }

    fn memset(&self, to: u64, width: usize, value: u32, count: usize, stream: Option<&Stream>) -> Result<()> {
        self.runtime.memset(to, width, value, count, stream)
    }

    fn copy_typed(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        self.runtime.copy_typed(to, from, bytes, stream)
    }

    fn copy_generic(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        self.runtime.copy_generic(to, from, bytes, stream)
    }

    fn witness(&self) -> Result<u64> {
        self.runtime.variable_address(c"witness")
    }
}
