//! Mistakes that a probe's author can make. Each is in the case `slip`, between two sound cases.

use probe_core::harness::NoOptions;
use probe_core::{HostMemory, Outcome, Pair, Probe, Run, Stage, Stop, Stream, TestCase};
use std::hint::black_box;
use std::process::ExitCode;

pub fn run(probe: Probe, name: &str) -> Option<ExitCode> {
    let case = |function: fn(&Run) -> Outcome| TestCase::new("slip", "", function); // slip: only_set_up unseen_memset stop_unreported no_memory
    let slip = match name {
        "no_final_check" => case(no_final_check),
        "only_set_up" => case(|run| Pair::new(run)?.free(run)),
        "no_expectation" => case(no_expectation),
        "overwritten_result" => case(overwritten_result),
        "download_not_compared" => case(download_not_compared),
        "unread_memset" => case(unread_memset),
        "unseen_memset" => case(unseen_memset),
        "compare_before_expect" => case(compare_before_expect),
        "empty_slices" => case(|run| run.check_equal("nothing", &[], &[], Stage::Unknown)), // slip: empty_slices
        "stop_unreported" => case(|_| Err(Stop::Reported)),
        "panic" => case(|_| panic!("the author's own")), // slip: panic
        "panic_in_thread" => case(|run| run.in_threads(8, |_| panic!("in a thread"))), // slip: panic_in_thread
        "panic_in_peer" => case(|run| run.ask_peer(b"?")).with_peer(|_, _| panic!("in the peer")), // slip: panic_in_peer
        "no_memory" => case(no_memory),
        "name_used_twice" => TestCase::new("before", "", Run::exercise), // slip: name_used_twice
        "port_without_check" => return Some(probe.port(|run, _: &NoOptions| no_final_check(run))),
        "port_with_bare_download" => return Some(probe.port(port_with_bare_download)), // slip: port_with_bare_download
        "port_with_unused_upload" => return Some(probe.port(port_with_unused_upload)),
        "never_called" => {
            let probe = probe.with_extra_cases(&["slip"]);
            return Some(probe.port(|run, _: &NoOptions| run.exercise())); // slip: never_called
        }
        "panic_in_parent" => {
            let probe = probe.then(|_, _| panic!("in the parent")); // slip: panic_in_parent
            return Some(probe.port(|run, _: &NoOptions| run.exercise()));
        }
        _ => return None,
    };
    let sound = |name| TestCase::new(name, "", Run::exercise);
    Some(probe.run_cases(&[sound("before"), slip, sound("after")]))
}

fn no_final_check(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix(&pair.input, &pair.output, Stream::DEFAULT)?; // slip: no_final_check port_without_check
    run.context_synchronize()?;
    pair.free(run)
}

fn no_expectation(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix_and_check(&pair.input, &pair.output)?;
    run.launch_mix(&pair.output, &pair.input, run.key(), Stream::DEFAULT)?; // slip: no_expectation
    Ok(run.context_synchronize()?)
}

/// The check is after the loop instead of in it.
fn overwritten_result(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    for _ in 0..2 {
        run.mix(&pair.input, &pair.output, Stream::DEFAULT)?; // slip: overwritten_result
    }
    run.check(&pair.output)
}

fn download_not_compared(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix_and_check(&pair.input, &pair.output)?;
    run.launch_mix(&pair.input, &pair.output, run.key(), Stream::DEFAULT)?;
    run.download(&pair.output)?; // slip: download_not_compared
    Ok(())
}

/// What is checked afterwards has nothing to do with it.
fn unread_memset(run: &Run) -> Outcome {
    let unread = run.seeded("unread", 16)?;
    run.zero(&unread)?; // slip: unread_memset
    run.exercise()
}

fn unseen_memset(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    run.mix_and_check(&pair.input, &pair.output)?;
    Ok(run.memset_32(pair.output.address(), 7, 1)?)
}

fn compare_before_expect(run: &Run) -> Outcome {
    let buffer = run.alloc::<u32>("early", 16)?;
    run.check(&buffer) // slip: compare_before_expect
}

fn no_memory(_: &Run) -> Outcome {
    // More than the address space holds, so the kernel refuses however it overcommits.
    black_box(Vec::<u8>::with_capacity(black_box(1 << 60)));
    Ok(())
}

fn port_with_bare_download(run: &Run, _: &NoOptions) -> Outcome {
    run.exercise()?;
    let address = run.mem_alloc(64)?;
    run.memset_8(address, 7, 64)?;
    Ok(run.copy_to_host_range(&HostMemory::<u32>::pageable(16), 0..64, address)?)
}

fn port_with_unused_upload(run: &Run, _: &NoOptions) -> Outcome {
    run.upload(&run.alloc("unused", 16)?, &run.fresh(16))?; // slip: port_with_unused_upload
    run.exercise()
}
