//! A whole trace as text, and as Chrome's trace events.

use crate::cli::text::printable;
use recording::{Call, Legend, text};
use serde_json::json;
use std::collections::HashSet;
use std::io::{self, Write};

/// How a file of events starts.
pub const EVENTS_MARK: &str = r#"{"otherData":{"from":"cuprobe trace"},"traceEvents":["#;

pub fn write_text(calls: impl Iterator<Item = Call>, out: &mut dyn Write) -> io::Result<()> {
    let mut legend = Legend::default();
    let mut first_start = None;
    for call in calls {
        legend.learn(&call);
        if call.gap > 0 {
            writeln!(out, "# {} calls of t{} are not in the trace", call.gap, call.thread.number)?;
        }
        writeln!(out, "{}", printable(&text::line(&call, &legend, *first_start.get_or_insert(call.start))))?;
    }
    Ok(())
}

pub fn write_events(calls: impl Iterator<Item = Call>, out: &mut dyn Write) -> io::Result<()> {
    let mut legend = Legend::default();
    let mut first_start = None;
    let mut threads = HashSet::new();
    let mut separator = "\n";
    out.write_all(EVENTS_MARK.as_bytes())?;
    let mut write =
        |event: serde_json::Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
    for call in calls {
        legend.learn(&call);
        let (pid, tid) = (call.thread.process, call.thread.number);
        if threads.insert(tid) {
            let name = format!("t{tid} (thread {} of process {})", call.thread.tid, call.thread.pid);
            write(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}))?;
        }
        let micros = |nanos: u64| nanos as f64 / 1e3;
        let mut event = json!({
            // One that only begins is drawn to the end of the trace.
            "ph": "B",
            "name": call.symbol.name,
            "cat": &*call.library,
            "pid": pid,
            "tid": tid,
            "ts": micros(call.start.saturating_sub(*first_start.get_or_insert(call.start))),
            "args": {
                "arguments": text::named_pairs(&call, &call.arguments, &legend).trim_start(),
                "code": call.code(),
                "answers": text::named_pairs(&call, call.answers(), &legend).trim_start(),
                "kernel": legend.kernel(&call).map(|name| &**name),
            },
        });
        if let Some(returned) = &call.returned {
            event["ph"] = "X".into();
            event["dur"] = micros(returned.nanos.unwrap_or(0)).into();
        }
        write(event)?;
    }
    out.write_all(b"\n]}\n")
}
