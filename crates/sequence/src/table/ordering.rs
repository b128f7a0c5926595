//! Each kind of work before each kind of work, and against each kind of wait.
//!
//! The first piece of work is held up by a delay, so a second that fails to wait is sure to overtake it.
//! The kinds of stream take turns, so that each kind of work and each kind of wait meets all four.

use super::participants::{Kind, Lines, Participant, lines_for, lines_with};
use super::{Case, Fault, aimed};
use crate::script::Memory;

const DELAY: &str = "3ms";
/// Longer than a layer that gives up waiting is likely to wait.
const LONG_DELAY: &str = "450ms";

#[derive(Clone, Copy, PartialEq)]
struct Stream {
    /// In a case's name.
    word: &'static str,
    /// In its script.
    name: &'static str,
    declaration: &'static str,
}

const NULL: Stream = Stream { word: "null", name: "null", declaration: "" };
const BLOCKING: Stream = Stream { word: "blocking", name: "s", declaration: "stream s\n" };
const PER_THREAD: Stream = Stream { word: "per_thread", name: "per-thread", declaration: "" };
const NON_BLOCKING: Stream =
    Stream { word: "non_blocking", name: "s", declaration: "stream s non-blocking\n" };
/// A second non-blocking stream. Only an explicit wait orders its work with that of another stream.
const APART: Stream = Stream { word: "apart", name: "apart", declaration: "stream apart non-blocking\n" };

/// All but the last are ordered with the null stream.
const STREAMS: [Stream; 4] = [NULL, BLOCKING, PER_THREAD, NON_BLOCKING];

#[derive(Clone, Copy)]
struct Wait {
    word: &'static str,
    declarations: &'static str,
    /// `STREAM` stands for the stream that is waited for.
    steps: &'static str,
    fault: Fault,
}

/// Each fault here loses an order. The first work is queued behind a delay, so with `queued=2` a fault strikes the
/// call that must wait.
#[inline(always)]
const fn losing(fault: &'static str) -> Fault {
    aimed(fault, "ordering")
}

const STREAM_SYNC: Wait = Wait {
    word: "stream_sync",
    declarations: "",
    steps: "sync STREAM\n",
    fault: losing("skip call=cuStreamSynchronize"),
};
const STREAM_QUERY: Wait = Wait {
    word: "stream_query",
    declarations: "",
    steps: "query STREAM\n",
    fault: losing("skip call=cuStreamQuery"),
};
const EVENT_SYNC: Wait = Wait {
    word: "event_sync",
    declarations: "event e\n",
    steps: "record e in STREAM\nsync e\n",
    fault: losing("skip call=cuEventRecord"),
};
const EVENT_QUERY: Wait = Wait {
    word: "event_query",
    declarations: "event e\n",
    steps: "record e in STREAM\nquery e\n",
    fault: losing("skip call=cuEventQuery"),
};
const CONTEXT_SYNC: Wait = Wait {
    word: "context_sync",
    declarations: "",
    steps: "sync\n",
    fault: losing("skip call=cuCtxSynchronize once=1"),
};
const EVENT_WAIT: Wait = Wait {
    word: "event_wait",
    declarations: "event e\n",
    steps: "record e in STREAM\nwait e in apart\n",
    fault: losing("ignore-wait"),
};
/// A blocking download waits for the null stream, and so for all work that the null stream follows.
const OTHER_DOWNLOAD: Wait = Wait {
    word: "other_download",
    declarations: "device other 4K\npageable landing 4K\n",
    steps: "download other to landing\n",
    fault: losing("overtake call=cuMemcpyDtoH queued=2"),
};
/// The null stream follows the blocking streams, so its sync waits for them too.
const NULL_SYNC: Wait = Wait { word: "null_sync", steps: "sync null\n", ..STREAM_SYNC };

/// What a case waits for.
#[derive(Clone, Copy)]
enum Awaited {
    Work(Kind),
    InGraph(Kind),
    /// A kernel that writes this memory of the host's.
    LaunchOn(Memory),
}

pub fn add_cases(cases: &mut Vec<Case>) {
    let blocking_calls = [Kind::Download, Kind::Upload, Kind::Copy, Kind::Memset];
    let waits = [STREAM_SYNC, STREAM_QUERY, EVENT_SYNC, EVENT_QUERY, CONTEXT_SYNC, EVENT_WAIT];
    for (row, first) in Kind::QUEUED.into_iter().enumerate() {
        for (column, second) in blocking_calls.into_iter().enumerate() {
            cases.push(implicit_order(first, STREAMS[(row + column) % 3], second, None));
        }
        for (column, second) in Kind::QUEUED.into_iter().enumerate() {
            let stream = STREAMS[(row + column) % 4];
            cases.push(implicit_order(first, stream, second, Some(stream)));
        }
        for (column, wait) in waits.into_iter().enumerate() {
            cases.push(explicit_wait(first, STREAMS[(row + column) % 4], wait, DELAY));
        }
        // `row + 1` gives the null stream to the row of `Kind::Download`.
        let stream = STREAMS[(row + 1) % 3];
        let mut case = explicit_wait(first, stream, OTHER_DOWNLOAD, DELAY);
        // On a real GPU, a download that is moved to another stream does not reliably overtake this upload.
        if first == Kind::Upload && stream == PER_THREAD {
            case.fault = losing("unblock-per-thread");
        }
        cases.push(case);
    }
    let in_graph =
        [Kind::Upload, Kind::Download, Kind::Copy, Kind::Memset, Kind::Callback].map(Awaited::InGraph);
    let on_host = [Memory::Pinned, Memory::Mapped].map(Awaited::LaunchOn);
    for (row, awaited) in in_graph.into_iter().chain(on_host).enumerate() {
        for (column, wait) in waits.into_iter().enumerate() {
            cases.push(wait_for(awaited, STREAMS[(row + column) % 4], wait, DELAY));
        }
        cases.push(wait_for(awaited, BLOCKING, OTHER_DOWNLOAD, DELAY));
    }
    for awaited in Kind::QUEUED.map(Awaited::Work).into_iter().chain(in_graph).chain(on_host) {
        cases.push(wait_for(awaited, BLOCKING, NULL_SYNC, DELAY));
    }
    // A layer may make a copy to or from the host in the null stream, which waits for every other kind of stream.
    for copy in [Kind::Upload, Kind::Download] {
        cases.push(implicit_order(Kind::Launch, NON_BLOCKING, copy, Some(NON_BLOCKING)));
    }
    for stream in [BLOCKING, NON_BLOCKING] {
        cases.push(pageable_download(stream));
    }
    for (first, second) in [(NULL, BLOCKING), (BLOCKING, NULL), (NULL, PER_THREAD), (PER_THREAD, NULL)] {
        cases.push(implicit_order(Kind::Launch, first, Kind::Launch, Some(second)));
    }
    for wait in [
        Wait {
            word: "stream_sync_by_thread",
            steps: "thread {\nsync STREAM\n}\n",
            fault: losing("skip call=cuStreamSynchronize only=second-thread"),
            ..STREAM_SYNC
        },
        Wait {
            word: "event_sync_by_thread",
            steps: "record e in STREAM\nthread {\nsync e\n}\n",
            fault: losing("skip call=cuEventSynchronize only=second-thread"),
            ..EVENT_SYNC
        },
        Wait {
            word: "event_of_thread",
            steps: "thread {\nrecord e in STREAM\n}\nsync e\n",
            fault: losing("skip call=cuEventRecord only=second-thread"),
            ..EVENT_SYNC
        },
        Wait {
            word: "context_sync_by_thread",
            steps: "thread {\nsync\n}\n",
            fault: losing("skip call=cuCtxSynchronize only=second-thread"),
            ..CONTEXT_SYNC
        },
    ] {
        cases.push(explicit_wait(Kind::Download, BLOCKING, wait, DELAY));
    }
    for wait in [
        Wait { word: "long_stream_sync", fault: losing("impatient-wait"), ..STREAM_SYNC },
        Wait { word: "long_event_sync", fault: losing("impatient-wait"), ..EVENT_SYNC },
        Wait { word: "long_context_sync", fault: losing("impatient-wait"), ..CONTEXT_SYNC },
    ] {
        cases.push(explicit_wait(Kind::Download, BLOCKING, wait, LONG_DELAY));
    }
}

/// The fault by which the second piece of work does not wait.
fn overtaking(second: Kind, is_blocking: bool) -> Fault {
    match (second, is_blocking) {
        (Kind::Download, true) => losing("overtake call=cuMemcpyDtoH queued=2"),
        (Kind::Upload, true) => losing("overtake call=cuMemcpyHtoD queued=2"),
        (Kind::Copy, true) => losing("overtake call=cuMemcpyDtoD queued=2"),
        (Kind::Memset, true) => losing("overtake call=cuMemsetD8 queued=2"),
        (Kind::Download, _) => losing("overtake call=cuMemcpyDtoHAsync queued=2"),
        (Kind::Upload, _) => losing("overtake call=cuMemcpyHtoDAsync queued=2"),
        (Kind::Copy, _) => losing("overtake call=cuMemcpyDtoDAsync queued=2"),
        (Kind::Memset, _) => losing("overtake call=cuMemsetD8Async queued=2"),
        (Kind::Callback, _) => losing("overtake call=cuLaunchHostFunc queued=2"),
        (Kind::Graph, _) => losing("overtake call=cuGraphLaunch queued=2"),
        (Kind::Launch | Kind::Host, _) => losing("overtake call=cuLaunchKernel queued=2"),
    }
}

/// A callback has no delay before it, so `queued=2` would not strike what follows.
fn unless_after_callback(first: Kind, fault: Fault) -> Fault {
    if first == Kind::Callback { losing("detach-callback") } else { fault }
}

/// A callback holds its stream by itself, which also tests that later work waits for its end.
fn held_up(kind: Kind, stream: Stream, work: &str, time: &str) -> String {
    match kind {
        Kind::Callback => format!("{} sleep={time}\n", work.trim_end()),
        _ => format!("delay {time} in {}\n{work}", stream.name),
    }
}

/// A case in which the streams' own rules order two pieces of work. If `second_stream` is `None`, the second
/// is a blocking call. The control moves the first to [`APART`], where nothing orders the two.
fn implicit_order(first: Kind, stream: Stream, second: Kind, second_stream: Option<Stream>) -> Case {
    let script_with = |first_stream: Stream| {
        let lines = lines_for(
            Participant::new(first, Some(first_stream.name)),
            Participant::new(second, second_stream.map(|stream| stream.name)),
        );
        let other_stream =
            second_stream.filter(|&other| other != first_stream).map_or("", |other| other.declaration);
        let held = held_up(first, first_stream, &lines.first, DELAY);
        format!("{}{}{other_stream}{held}{}", lines.declarations, first_stream.declaration, lines.second)
    };
    let fault = match second_stream {
        Some(BLOCKING) if stream != BLOCKING => losing("unblock-streams"),
        _ => unless_after_callback(first, overtaking(second, second_stream.is_none())),
    };
    let (first, second) = (first.word(), second.word());
    let (follower, claim) = match second_stream {
        None => (format!("blocking_{second}"), format!("A blocking {second}")),
        Some(other) if other == stream => (second.into(), format!("The next {second}")),
        Some(other) => {
            (format!("{second}_in_{}", other.word), format!("The next {second} in a {} stream", other.word))
        }
    };
    Case {
        name: format!("{first}_in_{}_then_{follower}", stream.word),
        claim: format!("{claim} waits for the {first} in a {} stream", stream.word).replace('_', "-"),
        script: script_with(stream),
        control: Some(script_with(APART)),
        fault,
    }
}

/// A layer may make such a download at once, since its memory could not be the target of a queued one.
fn pageable_download(stream: Stream) -> Case {
    let script_with = |first: Stream| {
        let apart = if first == APART { APART.declaration } else { "" };
        format!(
            "device a 32K\ndevice x 32K\npageable h 32K\n{}{apart}delay {DELAY} in {}\nlaunch mix a to x in {1}\n\
             download x to h in s\nsync s\nread h\n",
            stream.declaration, first.name
        )
    };
    Case {
        name: format!("launch_in_{}_then_pageable_download", stream.word),
        claim: format!(
            "An async download to pageable memory waits for the launch in a {} stream",
            stream.word
        )
        .replace('_', "-"),
        script: script_with(stream),
        control: Some(script_with(APART)),
        fault: overtaking(Kind::Download, false),
    }
}

fn explicit_wait(kind: Kind, stream: Stream, wait: Wait, time: &str) -> Case {
    wait_for(Awaited::Work(kind), stream, wait, time)
}

/// After the wait, the host uses the memory if the work has used the host's. Otherwise, and after an event wait, a
/// kernel in another stream does.
fn wait_for(awaited: Awaited, stream: Stream, wait: Wait, time: &str) -> Case {
    let (kind, word) = match awaited {
        Awaited::Work(kind) => (kind, kind.word().into()),
        Awaited::InGraph(kind) => (kind, format!("graph_{}", kind.word())),
        Awaited::LaunchOn(memory) => (Kind::Launch, format!("{}_launch", memory.word())),
    };
    let mut work = Participant::new(kind, Some(stream.name));
    work.is_in_graph |= matches!(awaited, Awaited::InGraph(_));
    let uses_the_host = matches!(kind, Kind::Upload | Kind::Download | Kind::Callback)
        || matches!(awaited, Awaited::LaunchOn(_));
    let is_followed_by_host = uses_the_host && wait.word != EVENT_WAIT.word;
    let follower = if is_followed_by_host {
        Participant::HOST
    } else {
        Participant::new(Kind::Launch, Some(APART.name))
    };
    let Lines { mut declarations, first, second } = match awaited {
        Awaited::LaunchOn(memory) => lines_with((memory, true, false), work, follower),
        _ => lines_for(work, follower),
    };
    declarations += stream.declaration;
    declarations += wait.declarations;
    if !is_followed_by_host {
        declarations += APART.declaration;
    }
    // A graph needs a delay before it, whatever it holds.
    let kind = if work.is_in_graph { Kind::Graph } else { kind };
    let script_with =
        |time, steps: &str| format!("{declarations}{}{steps}{second}", held_up(kind, stream, &first, time));
    let claim = format!(
        "The {} in a {} stream is done after the {}",
        word.replace('_', " "),
        stream.word,
        wait.word.replace('_', " ")
    );
    Case {
        name: format!("{word}_in_{}_then_{}", stream.word, wait.word),
        claim: claim.replace('_', "-"),
        script: script_with(time, &wait.steps.replace("STREAM", stream.name)),
        control: Some(script_with(DELAY, "")),
        fault: unless_after_callback(kind, wait.fault),
    }
}
