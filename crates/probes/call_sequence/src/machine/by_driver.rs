//! The back end for libcuda.

use super::gpu::{BackEnd, BumpArguments, DelayArguments, MixArguments};
use crate::{BUMP, DELAY, MIX};
use probe_core::driver::{Address, Context, Device, Driver, Function, Module, Result, Route, Shape, Stream};
use probe_core::harness::release_free_heap;

struct Kernels {
    module: Module,
    mix: Function<MixArguments>,
    bump: Function<BumpArguments>,
    delay: Function<DelayArguments>,
}

impl Kernels {
    /// Loads all three now, since loading one lazily could wait for a running kernel and so hide a race.
    fn of(driver: &Driver, module: Module) -> Result<Kernels> {
        let mix = driver.module_function(&module, MIX)?;
        let bump = driver.module_function(&module, BUMP)?;
        let delay = driver.module_function(&module, DELAY)?;
        driver.function_in_context(mix)?;
        driver.function_in_context(bump)?;
        driver.function_in_context(delay)?;
        Ok(Kernels { module, mix, bump, delay })
    }
}

pub struct ByDriver {
    driver: &'static Driver,
    device: Device,
    route: Route,
    image: &'static [u8],
    /// The current one is the last.
    contexts: Vec<(Context, Kernels)>,
}

impl ByDriver {
    /// `context` must be current, and `module` loaded in it from `image`.
    pub fn new(
        driver: &'static Driver,
        device: Device,
        context: Context,
        (module, image): (Module, &'static [u8]),
        route: Route,
    ) -> Result<ByDriver> {
        Ok(ByDriver { driver, device, route, image, contexts: vec![(context, Kernels::of(driver, module)?)] })
    }

    fn current(&self) -> &(Context, Kernels) {
        self.contexts.last().expect("the first context is never left")
    }

    fn kernels(&self) -> &Kernels {
        &self.current().1
    }

    fn load_in(&mut self, context: Context) -> Result<()> {
        let kernels = Kernels::of(self.driver, self.driver.load_by(self.route, self.image)?)?;
        self.contexts.push((context, kernels));
        Ok(())
    }
}

impl BackEnd for ByDriver {
    fn make_current(&self) -> Result<()> {
        self.driver.context_set_current(&self.current().0)
    }

    fn reload(&mut self) -> Result<()> {
        let (context, kernels) = self.contexts.pop().expect("the first context is never left");
        self.driver.module_unload(kernels.module)?;
        self.load_in(context)
    }

    fn enter_context(&mut self) -> Result<()> {
        // A worker uses the most memory while it has a second context. Return free heap first, so that this
        // peak does not depend on the scripts that ran before.
        release_free_heap();
        self.load_in(self.driver.context_create(self.device)?)
    }

    fn leave_context(&mut self) -> Result<()> {
        let (context, _) = self.contexts.pop().expect("a context was entered");
        self.driver.context_destroy(context)?;
        self.make_current()
    }

    fn mix(&self, shape: Shape, stream: &Stream, arguments: MixArguments) -> Result<()> {
        self.driver.launch_function(self.kernels().mix, shape, stream, arguments)
    }

    fn bump(&self, shape: Shape, stream: &Stream, arguments: BumpArguments) -> Result<()> {
        self.driver.launch_function(self.kernels().bump, shape, stream, arguments)
    }

    fn delay(&self, stream: &Stream, arguments: DelayArguments) -> Result<()> {
        self.driver.launch_function(self.kernels().delay, Shape::ONE_THREAD, stream, arguments)
    }

    fn memset(&self, to: u64, width: usize, value: u32, count: usize, stream: Option<&Stream>) -> Result<()> {
        self.driver.memset(to, width, value, count, stream)
    }

    fn copy_typed(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        self.driver.copy_typed(to, from, bytes, stream)
    }

    fn copy_generic(&self, to: Address, from: Address, bytes: usize, stream: Option<&Stream>) -> Result<()> {
        self.driver.copy_generic(to, from, bytes, stream)
    }

    fn witness(&self) -> Result<u64> {
        Ok(self.driver.module_global(&self.kernels().module, c"witness")?.0)
    }
}
