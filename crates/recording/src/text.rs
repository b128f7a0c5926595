//! Calls as text. A value never has a space in it.

use crate::{Call, Datum, Legend, Value};
use cuda_driver::Code;
use cuda_driver::description::{Handle, Kind};
use std::fmt::Write;

/// One value, with no name from a [`Legend`].
pub fn word(value: &Value) -> String {
    match (&value.datum, value.field) {
        (Datum::Null, _) => "null".into(),
        (Datum::Bytes(bytes), _) => match value.text() {
            Some(text) => without_spaces(&text),
            None => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        },
        (Datum::Number(bits), None) => format!("{bits:#x}"),
        (&Datum::Number(bits), Some(field)) => {
            let signed = field.signed(bits);
            match field.kind {
                Kind::Unsigned | Kind::Boolean => bits.to_string(),
                Kind::Signed | Kind::File | Kind::Handle(Handle::Device) => signed.to_string(),
                Kind::Float => f32::from_bits(bits as u32).to_string(),
                Kind::Constant(names) => names.full_name(signed).unwrap_or(signed.to_string()),
                Kind::Flags(names) => names.flags(signed),
                Kind::Handle(Handle::Stream) if bits == 1 => "legacy".into(),
                Kind::Handle(Handle::Stream) if bits == 2 => "per-thread".into(),
                _ if bits == 0 => "null".into(),
                _ => format!("{bits:#x}"),
            }
        }
    }
}

pub fn without_spaces(text: &str) -> String {
    text.replace(char::is_whitespace, "_")
}

/// A space and `name=value` for each. The values of a list are joined by commas.
pub fn pairs<'a>(values: impl IntoIterator<Item = &'a Value>, word: impl Fn(&Value) -> String) -> String {
    let mut text = String::new();
    let mut previous = None;
    for value in values {
        let field = value.field.map(std::ptr::from_ref);
        _ = match value.field {
            Some(_) if field == previous => write!(text, ",{}", word(value)),
            Some(field) => write!(text, " {}={}", field.name, word(value)),
            None => write!(text, " at{}={}", value.offset, word(value)),
        };
        previous = field;
    }
    text
}

/// [`pairs`], with the legend's names.
pub fn named_pairs(call: &Call, values: &[Value], legend: &Legend) -> String {
    pairs(values, |value| legend.name(call, value).unwrap_or_else(|| word(value)))
}

/// As in `code=2 error=CUDA_ERROR_OUT_OF_MEMORY`. A call in flight has `code=none`.
pub fn result(code: Option<i32>) -> String {
    match (code, code.and_then(|code| Code(code).name())) {
        (Some(code), Some(name)) => format!("code={code} error={name}"),
        (Some(code), None) => format!("code={code}"),
        (None, _) => "code=none".into(),
    }
}

/// The symbol, the arguments, an arrow, the result and the answers.
pub fn call(call: &Call, legend: &Legend) -> String {
    format!(
        "{}{} -> {}{}",
        without_spaces(&call.symbol.name),
        named_pairs(call, &call.arguments, legend),
        result(call.code()),
        named_pairs(call, call.answers(), legend)
    )
}

/// The line that `--show` prints. `first_start` is the time of the trace's first call.
pub fn line(call: &Call, legend: &Legend, first_start: u64) -> String {
    let micros = call.start.saturating_sub(first_start) / 1000;
    let (seconds, micros) = (micros / 1_000_000, micros % 1_000_000);
    let (process, thread) = (call.thread.process, call.thread.number);
    let mut line = format!("{seconds}.{micros:06} p{process} t{thread} {}", self::call(call, legend));
    if let Some(returned) = &call.returned {
        if let Some(code) = returned.added_wait {
            _ = write!(line, " sync={code}");
        }
        if let Some(nanos) = returned.nanos {
            _ = write!(line, " us={}", nanos / 1000);
        }
    }
    _ = write!(line, " caller={}", without_spaces(&call.library));
    if let Some(kernel) = legend.kernel(call) {
        _ = write!(line, " kernel_name={}", without_spaces(kernel));
    }
    line
}
