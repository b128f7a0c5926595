//! Making any call from its description, with its arguments given by name.
//!
//! A probe that makes a call in this way holds that call's description, and adds nothing to the other probes. The
//! price is that a wrong name is a panic, and not an error of the compiler. Addresses are plain numbers here, so it
//! is for the caller to name only memory that is never freed.

mod answers;
mod arguments;
mod memory;
mod recorded;

pub use answers::{Answer, Answers};
pub use arguments::{Arguments, Given, Setting, has_member};
pub use memory::number_in;
pub use recorded::{HostBytes, Signal};

use crate::abi::base_name;
use crate::description::{Call, Field, Kind, Shape};
use crate::{Code, DefaultStream, Driver, Error, Result, Route, trace};
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// No call has more arguments.
const MOST_WORDS: usize = 16;

/// One entry point of the library.
#[derive(Clone, Copy)]
pub struct Form {
    /// Its description.
    pub call: &'static Call,
    /// That of the call, or of its per-thread twin.
    pub symbol: &'static str,
    entry: *mut c_void,
}

fn succeeded() -> MutexGuard<'static, Vec<&'static str>> {
    static SYMBOLS: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    SYMBOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn has_succeeded(symbol: &str) -> bool {
    succeeded().contains(&symbol)
}

impl Driver {
    /// Finds one form of a call by this driver's route. `None` if a driver for CUDA `api` cannot have it, or
    /// this one lacks it.
    #[doc(alias = "cuGetProcAddress")]
    pub fn find_form(&self, call: &'static Call, stream: DefaultStream, api: i32) -> Result<Option<Form>> {
        let named = match stream {
            DefaultStream::Legacy => Some((call.symbol, call.version)),
            DefaultStream::PerThread => call.per_thread,
        };
        let Some((symbol, version)) = named.filter(|&(_, version)| version <= api) else { return Ok(None) };
        let entry = match self.route {
            Route::Direct => self.symbol(symbol),
            Route::Runtime => match self.look_up(base_name(symbol), version, stream) {
                // Some layers answer so for a call that they lack.
                Err(error) if matches!(error.code, Code::NOT_FOUND | Code::NOT_SUPPORTED) => return Ok(None),
                found => found?.entry,
            },
        };
        Ok((!entry.is_null()).then_some(Form { call, symbol, entry }))
    }

    /// Finds the call and makes it. For a probe that needs only a few calls of this sort.
    pub fn call_described(&self, call: &'static Call, settings: &[Setting]) -> Result<Answers> {
        let form = self.find_form(call, DefaultStream::Legacy, self.api_version()?)?;
        let arguments = Arguments::new(call, settings);
        assert!(arguments.unused_keys().is_empty(), "{} lacks an argument that is named", call.symbol);
        self.make(form.ok_or(Error::missing(call.symbol))?, &arguments)
    }

    /// Makes one call, and copies its answers out.
    pub fn make(&self, form: Form, arguments: &Arguments) -> Result<Answers> {
        assert!(std::ptr::eq(form.call, arguments.call()), "the arguments are those of another call");
        let registers = registers(form.call, arguments.surplus(), &|field| arguments.slot(field));
        let watcher = self.watcher();
        if let Some(work) = form.call.work {
            watcher.queue(work);
        }
        let inputs =
            if watcher.wants_arguments() { trace::inputs(arguments.values()) } else { String::new() };
        watcher.enter(form.symbol, &inputs);
        // SAFETY: `Arguments` has laid out all that they point to as the description says.
        let code = unsafe { call_with(form, registers) };
        let answers = if code == Code::SUCCESS { Answers::of(arguments) } else { Answers::default() };
        let shown = if watcher.wants_arguments() { answers.to_string() } else { String::new() };
        self.leave_by_name(form.symbol, code, &shown)?;
        if !has_succeeded(form.symbol) {
            succeeded().push(form.symbol);
        }
        Ok(answers)
    }
}

/// The integers and the floats.
type Registers = ([u64; MOST_WORDS], [f32; 2]);

/// # Safety
/// The registers must be those of a valid call of that form.
unsafe fn call_with(form: Form, registers: Registers) -> Code {
    #[rustfmt::skip]
    type AnyCall = unsafe extern "C" fn(
        u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, f32, f32,
    ) -> Code;

    let ([a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p], [x, y]) = registers;
    // SAFETY: under both ABIs, that type puts every call's arguments where the call looks for them.
    unsafe {
        let entry = std::mem::transmute::<*mut c_void, AnyCall>(form.entry);
        entry(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, x, y)
    }
}

/// Each word that the call does not take is `surplus`. If that leads to a canary, it shows when a layer has given a
/// newer form that has one more output.
fn registers(call: &Call, surplus: u64, slot: &dyn Fn(&Field) -> u64) -> Registers {
    let mut words = [surplus; MOST_WORDS];
    let mut floats = [0.0; 2];
    let (mut word_count, mut float_count) = (0, 0);
    for field in call.arguments {
        let is_value = matches!(field.shape, Shape::Value);
        assert!(!is_value || field.bytes <= 8, "the two ABIs pass a large structure in different ways");
        let bits = slot(field);
        if is_value && matches!(field.kind, Kind::Float) {
            floats[float_count] = f32::from_bits(bits as u32);
            float_count += 1;
        } else {
            words[word_count] = bits;
            word_count += 1;
        }
    }
    (words, floats)
}
