//! The C for one step.

use crate::script::{Block, Memory, NULL_STREAM, Op, PER_THREAD_STREAM, Place, Script, Shape, Step, Work};

const SYNC_CONTEXT: &str = r#"#if RUNTIME_ROUTE
looked_up("cuCtxSynchronize_v2") ? CALL(cuCtxSynchronize_v2, NULL) : CALL(cuCtxSynchronize, );
#else
CALL(cuCtxSynchronize, );
#endif"#;

const RELOAD: &str = "#if RUNTIME_ROUTE
CALL(cuLibraryUnload, current.module);
#else
CALL(cuModuleUnload, current.module);
#endif
load_module();";

/// The trailing underscore keeps a script's names apart from C's and from those of the support code.
pub fn variable(name: &str) -> String {
    format!("{name}_")
}

fn stream(name: &str) -> String {
    match name {
        NULL_STREAM => "NULL".into(),
        PER_THREAD_STREAM => "CU_STREAM_PER_THREAD".into(),
        _ => handle(name),
    }
}

fn handle(name: &str) -> String {
    format!("{}->handle", variable(name))
}

fn declaration_of<'a>(name: &str, script: &'a Script) -> Option<&'a Step> {
    script.steps.iter().find(|step| step.declared_name().is_some_and(|declared| declared == name))
}

pub fn opening(block: &Block, line: usize) -> String {
    match block {
        Block::Repeat(count) => {
            format!("for (int round_{line} = 0; round_{line} < {count}; round_{line}++) {{")
        }
        Block::Capture { stream: name, .. } => format!("begin_capture({});", stream(name)),
        Block::Context => "begin_context();".into(),
        _ => "begin_scope();".into(),
    }
}

pub fn closing(block: &Block) -> String {
    match block {
        Block::Repeat(_) => "}".into(),
        Block::Capture { graph, stream: name } => {
            format!("{} = end_capture({});", variable(graph), stream(name))
        }
        Block::Context => "end_context();".into(),
        _ => "end_scope();".into(),
    }
}

pub fn of_step(step: &Step, script: &Script, is_for_runtime: bool) -> String {
    let is_event = |name| matches!(declaration_of(name, script), Some(Step::Event(_)));
    match step {
        Step::Buffer { name, memory, bytes } => {
            let maker = match memory {
                Memory::RegisteredMapped => "registered_mapped",
                other => other.word(),
            };
            format!("{} = new_{maker}_buffer(\"{name}\", {bytes});", variable(name))
        }
        Step::Stream { name, is_blocking } => {
            let flags = if *is_blocking { "CU_STREAM_DEFAULT" } else { "CU_STREAM_NON_BLOCKING" };
            format!("{} = new_stream({flags});", variable(name))
        }
        Step::Event(name) => format!("{} = new_event();", variable(name)),
        Step::Free(name) | Step::Destroy(name) => format!("release({});", variable(name)),
        Step::Work(work) => of_work(work, script, is_for_runtime),
        Step::Record { event, stream: name } => {
            format!("CALL(cuEventRecord, {}, {});", handle(event), stream(name))
        }
        Step::Wait { event, stream: name } => {
            format!("CALL(cuStreamWaitEvent, {}, {}, 0);", stream(name), handle(event))
        }
        Step::Replay { graph, stream: name } => {
            format!(
                "CALL(cuGraphLaunch, {}, {});\nexpect_replay({});",
                handle(graph),
                stream(name),
                variable(graph)
            )
        }
        Step::SyncContext => SYNC_CONTEXT.into(),
        Step::Sync(name) if is_event(name) => format!("CALL(cuEventSynchronize, {});", handle(name)),
        Step::Sync(name) => format!("CALL(cuStreamSynchronize, {});", stream(name)),
        Step::Query(name) if is_event(name) => format!("POLL(cuEventQuery, {});", handle(name)),
        Step::Query(name) => format!("POLL(cuStreamQuery, {});", stream(name)),
        Step::Reload if is_for_runtime => {
            "CALL_UNCHECKED(__cudaUnregisterFatBinary, current.module);\nregister_kernels();\nload_module();"
                .into()
        }
        Step::Reload => RELOAD.into(),
        Step::Sleep(time) => format!("sleep_for({});", time.as_micros() as u64),
        Step::Blank | Step::Open(_) | Step::Close => String::new(),
    }
}

fn of_work(work: &Work, script: &Script, is_for_runtime: bool) -> String {
    let bytes = work.size(&|name| script.size_of(name));
    let spot = |place: &Place| format!("at({}, {})", variable(&place.buffer), place.offset);
    let queue = stream(work.stream_name());
    let (to, from) = match (&work.to, &work.from, work.op) {
        (_, _, Op::Delay(time)) => return format!("launch_delay({}, {queue});", time.as_micros() as u64),
        (None, Some(from), _) => return format!("host_read({}, {bytes});", spot(from)),
        (Some(to), from, _) => (to, from.as_ref().unwrap_or(to)),
        (None, None, _) => unreachable!("all other work has a buffer"),
    };
    let address = |side: &str, place: &Place| match place.offset {
        0 => format!("{}->{side}", variable(&place.buffer)),
        offset => format!("{}->{side} + {offset}", variable(&place.buffer)),
    };
    let unified = |place: &Place| match declaration_of(&place.buffer, script) {
        Some(Step::Buffer { memory, .. }) if memory.is_host() => {
            format!("(CUdeviceptr){}", address("host", place))
        }
        _ => address("device", place),
    };
    let kind = if work.stream.is_some() { "Async" } else { "" };
    let stream_argument = if work.stream.is_some() { format!(", {queue}") } else { String::new() };
    let copy = |driver_call: String, direction: &str, target: String, source: String| {
        let (call, size) = match is_for_runtime {
            true => (format!("cudaMemcpy{kind}"), format!("{bytes}, cudaMemcpy{direction}")),
            false => (driver_call, bytes.to_string()),
        };
        format!(
            "CALL({call}, {target}, {source}, {size}{stream_argument});\nexpect_copy({}, {}, {bytes});",
            spot(to),
            spot(from)
        )
    };
    // The runtime's copies take any address as a number.
    let on_host = |place: &Place| if is_for_runtime { unified(place) } else { address("host", place) };
    let on_device = |place: &Place| address("device", place);
    let memset = |width: usize| match (is_for_runtime, width) {
        (false, _) => format!(
            "CALL(cuMemsetD{}{}, {}, fresh_key(), {}{stream_argument});",
            8 * width,
            if work.stream.is_some() { "Async" } else { "_v2" },
            on_device(to),
            bytes / width,
        ),
        (true, 1) => {
            format!("CALL(cudaMemset{kind}, {}, fresh_key() & 255, {bytes}{stream_argument});", on_device(to))
        }
        (true, _) => format!(
            "fresh_key();\nfor (int i = 0; i < {width}; i++) \
             CALL(cudaMemset2D{kind}, {} + i, {width}, latest_key >> 8 * i & 255, 1, {}{stream_argument});",
            on_device(to),
            bytes / width,
        ),
    };
    match work.op {
        Op::Upload => copy(format!("cuMemcpyHtoD{kind}_v2"), "HostToDevice", on_device(to), on_host(from)),
        Op::Download => copy(format!("cuMemcpyDtoH{kind}_v2"), "DeviceToHost", on_host(to), on_device(from)),
        Op::Copy => copy(format!("cuMemcpyDtoD{kind}_v2"), "DeviceToDevice", on_device(to), on_device(from)),
        Op::Memcpy => copy(format!("cuMemcpy{kind}"), "Default", unified(to), unified(from)),
        Op::Memset { width } => format!("{}\nexpect_memset({}, {width}, {bytes});", memset(width), spot(to)),
        Op::Launch(shape) => {
            let Shape { grid: [gx, gy, gz], block: [bx, by, bz] } = shape.unwrap_or(Shape::covering(bytes));
            let rest = format!("{bytes}, (Shape){{{{{gx}, {gy}, {gz}}}, {{{bx}, {by}, {bz}}}}}, {queue}");
            match work.from {
                Some(_) => format!("launch_mix({}, {}, {rest});", spot(to), spot(from)),
                None => format!("launch_bump({}, {rest});", spot(to)),
            }
        }
        Op::Callback { sleep } => {
            format!(
                "queue_callback({}, {}, {bytes}, {}, {queue});",
                spot(to),
                spot(from),
                sleep.as_micros() as u64
            )
        }
        _ => format!("host_write({}, {bytes});", spot(to)),
    }
}
