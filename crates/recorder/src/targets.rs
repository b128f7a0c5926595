//! What lies behind each stub, and the stubs for addresses that the program is given while it runs.

use crate::arguments::Form;
use crate::journal;
use crate::repeats::Pattern;
use crate::trampoline::{self, SLOTS, STUBS};
use cuda_driver::abi::{base_name, sys::CUDA_VERSION};
use cuda_driver::description::{self, Call, Direction, Field, Handle, Kind, forms_of};
use recording::file::header::Trouble;
use recording::replay::Lookup;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What the recorder does with a call, besides writing it down.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Lookup,
    Table,
    /// A preloaded layer's own `dlsym`, which hands out its hooks. It is not written down.
    Dlsym,
    BeginsCapture,
    EndsCapture,
    GivesAKernel,
}

/// What a repeated call needs comes first, and lies in one line of the cache.
#[repr(C, align(64))]
pub struct Target {
    pub real: usize,
    pub stack_bytes: usize,
    pub id: u32,
    pub role: Role,
    /// `None` if it is always written in full.
    pub pattern: Option<Pattern>,
    /// `None` if its arguments are not known.
    pub form: Option<Form>,
    pub name: String,
    /// How the program has got it, if that was by a look-up and a recording is being made.
    pub lookup: Option<Lookup>,
    /// A bit for each error that it has given, by the code's remainder.
    errors: AtomicU64,
}

impl Target {
    pub fn new(
        name: &str,
        real: usize,
        description: Option<&'static Call>,
        lookup: Option<Lookup>,
    ) -> &'static Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let description = description.filter(|call| call.opaque.is_none());
        let fields = description.map_or(&[][..], |call| call.arguments);
        let answers = || fields.iter().filter(|field| field.direction != Direction::In);
        let is_a_kernel =
            |field: &Field| matches!(field.kind, Kind::Handle(Handle::Function | Handle::Kernel));
        let role = match base_name(name) {
            "cuGetProcAddress" => Role::Lookup,
            "cuGetExportTable" => Role::Table,
            "dlsym" => Role::Dlsym,
            name if name.starts_with("cuStreamBeginCapture") => Role::BeginsCapture,
            name if name.starts_with("cuStreamEndCapture") => Role::EndsCapture,
            _ if answers().any(is_a_kernel) => Role::GivesAKernel,
            _ => Role::Plain,
        };
        let stack_bytes = description.map_or(trampoline::STACK_BYTES, trampoline::stack_bytes);
        let form = description.map(Form::new);
        let pattern = Pattern::of(form.as_ref()).filter(|_| role == Role::Plain);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        Box::leak(Box::new(Self {
            real,
            name: name.into(),
            lookup,
            id,
            form,
            pattern,
            role,
            stack_bytes,
            errors: 0.into(),
        }))
    }

    /// Whether this call has now failed with that code for the first time.
    pub fn is_first_error(&self, code: i32) -> bool {
        let bit = 1 << (code as u32 % 61);
        // A private call may return anything.
        (1..1000).contains(&code) && self.errors.fetch_or(bit, Ordering::Relaxed) & bit == 0
    }
}

struct Stubs {
    /// By the real address, the name and the look-up. A stub is in it too, and stands for itself.
    known: BTreeMap<(usize, String, Option<Lookup>), usize>,
    used: usize,
}

fn stubs() -> MutexGuard<'static, Stubs> {
    static STUBS: Mutex<Stubs> = Mutex::new(Stubs { known: BTreeMap::new(), used: 0 });
    STUBS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stubs {
    fn add(&mut self, target: &Target, stub: usize) {
        self.known.insert((target.real, target.name.clone(), target.lookup), stub);
        self.known.insert((stub, target.name.clone(), None), stub);
    }

    fn get_or_make(
        &mut self,
        name: &str,
        real: usize,
        description: Option<&'static Call>,
        lookup: Option<Lookup>,
    ) -> usize {
        if real == 0 {
            return 0;
        }
        if let Some(&stub) = self.known.get(&(real, name.into(), lookup)) {
            return stub;
        }
        if self.used == STUBS {
            journal::note(Trouble::NoStub);
            crate::capture::give_up("the program has looked up more calls than can be followed");
            return real;
        }
        let target = Target::new(name, real, description, lookup);
        let stub = trampoline::stub(self.used);
        SLOTS[self.used].store(std::ptr::from_ref(target) as usize, Ordering::Release);
        self.used += 1;
        self.add(target, stub);
        stub
    }
}

/// With this, a look-up gives the very address that is exported, if the real library's does.
pub fn add_export(target: &Target, stub: usize) {
    stubs().add(target, stub);
}

/// What the program gets in place of a symbol's real address.
pub fn stub_for(symbol: &str, real: usize) -> usize {
    stubs().get_or_make(symbol, real, description::find(symbol), None)
}

/// The same for what `cuGetProcAddress` has found. With `keeps_route` it is never an export's stub, so that a recording
/// can tell by which route each call came.
pub fn stub_for_lookup(name: &str, lookup: Lookup, real: usize, keeps_route: bool) -> usize {
    let Lookup { version, flags } = lookup;
    let lookup = keeps_route.then_some(lookup);
    if version > CUDA_VERSION as i32 {
        // It may be a form that the description lacks, with other arguments. Only an export can tell.
        let mut stubs = stubs();
        let mut at_that_address =
            stubs.known.range((real, String::new(), None)..(real + 1, String::new(), None));
        let export = at_that_address.find(|((_, symbol, _), _)| base_name(symbol) == name);
        return match export.map(|((_, symbol, _), &stub)| (symbol.clone(), stub)) {
            Some((_, stub)) if !keeps_route => stub,
            Some((symbol, _)) => stubs.get_or_make(&symbol, real, description::find(&symbol), lookup),
            None => stubs.get_or_make(name, real, None, None),
        };
    }
    // The version says which arguments the program will pass, even if a layer hands out another form.
    let symbol =
        forms_of(name).iter().rfind(|form| form.version <= version).map(|form| match form.per_thread {
            Some((twin, since)) if flags & Lookup::PER_THREAD != 0 && since <= version => twin,
            _ => form.symbol,
        });
    let symbol = symbol.unwrap_or(name);
    stubs().get_or_make(symbol, real, description::find(symbol), lookup)
}

pub fn is_a_form_of_a_described_call(symbol: &str) -> bool {
    !forms_of(base_name(symbol)).is_empty()
}
