//! `cuGetProcAddress_v2`, from which the CUDA runtime takes every call.

use crate::MIX;
use probe_core::contract::Head;
use probe_core::driver::DefaultStream::{Legacy, PerThread};
use probe_core::driver::Lookup;
use probe_core::driver::abi::{NAMES, base_name, version_of};
use probe_core::fixtures::mix_parameters;
use probe_core::{HostMemory, Need, Outcome, Pair, Run, Shape, Stage, Stop, Stream, TestCase, say};

const CUDA_13: i32 = 13000;

pub fn cases() -> Vec<TestCase<'static>> {
    let cases = [
        TestCase::new(
            "lookup_every_call",
            "Each exported call that probes make can be looked up too",
            every_call,
        )
        .catches_with(
            "--route direct",
            "skip call=cuGetProcAddress once=20",
            "wrong-value name=calls_not_given",
        ),
        TestCase::new("lookup_unknown_name", "A name that does not exist gives no pointer", |run| {
            is_not_given(run, "cuNoSuchCall", 12000, Lookup::SYMBOL_NOT_FOUND)
        })
        .catches("skip call=cuGetProcAddress", "wrong-value name=lookup_status"),
        TestCase::new("lookup_too_early", "A call gives no pointer at a version before its first", too_early)
            .catches("fix-version version=12000", "wrong-value name=is_found"),
        TestCase::new(
            "lookup_itself",
            "cuGetProcAddress gives its own newer form, which has a status",
            itself,
        )
        .catches("fix-version version=11030", "wrong-value name=lookup_status"),
        TestCase::new(
            "lookup_older_form",
            "An old version gives the old form of a call that has changed",
            older_form,
        )
        .catches("skip call=cuCtxSynchronize", "ordering")
        .catches("fix-version version=13000", "driver-error call=cuCtxSynchronize"),
        TestCase::new(
            "lookup_newer_form",
            "A new version gives the new form of a call that has changed",
            newer_form,
        )
        .needs(Need::Cuda(CUDA_13))
        .catches("fix-version version=12000", "driver-error call=cuCtxSynchronize code=201"),
        TestCase::new("per_thread_calls", "The calls for a per-thread default stream work", per_thread_calls)
            .catches("hollow-entry", "launch"),
        TestCase::new(
            "per_thread_launch",
            "A per-thread launch in the null stream goes to the thread's own stream",
            per_thread_launch,
        )
        .catches("ignore-per-thread", "driver-error call=cuLaunchKernel code=906"),
        TestCase::new("routes_agree", "Exported and looked-up calls describe the same device", routes_agree)
            .catches("half-hooked", "wrong-value name=device_memory"),
        TestCase::new(
            "routes_agree_on_free_memory",
            "Exported and looked-up calls see the same free memory",
            free_agrees,
        )
        .catches("half-reserved", "wrong-value name=free_bytes"),
    ];
    let with_needs = |case: TestCase<'static>| {
        case.needs(Need::Cuda(12000)).needs(Need::AnySymbol(&["cuGetProcAddress_v2"]))
    };
    let mut cases: Vec<_> = cases.into_iter().map(with_needs).collect();
    cases.push(
        TestCase::new(
            "claimed_calls",
            "The library has the calls of the CUDA version that it claims",
            claimed_calls,
        )
        .catches("missing call=cuGraphLaunch", "wrong-value name=missing_calls"),
    );
    cases
}

/// The first version of CUDA whose drivers all have this symbol.
fn due_from(symbol: &str) -> i32 {
    match symbol {
        // Its look-up version is 11.6, but the call came with 11.8.
        "cuLaunchKernelEx" => 11080,
        _ => version_of(symbol).expect("it is in the table"),
    }
}

/// The cases that need a missing call only skip, so this one fails for them. It asks for each call's newest form,
/// which is what programs for that version use. `runtime_start` tests `cuGetExportTable`.
fn claimed_calls(run: &Run) -> Outcome {
    let is_due = |symbol: &&str| due_from(symbol) <= run.cuda_version() && *symbol != "cuGetExportTable";
    let due: Vec<_> = NAMES.iter().copied().filter(is_due).collect();
    let mut missing = Vec::new();
    for &symbol in &due {
        let is_newer_form =
            |other: &&str| base_name(other) == base_name(symbol) && due_from(other) > due_from(symbol);
        if !due.iter().any(is_newer_form) && !run.has(symbol) {
            missing.push(symbol);
        }
    }
    check_none(run, "missing_calls", &missing)
}

/// A summary cuts a long line short, so the names are given a few at a time too.
fn check_none(run: &Run, name: &str, calls: &[&str]) -> Outcome {
    const NAMES_IN_A_LINE: usize = 12;
    let mut lines = calls.chunks(NAMES_IN_A_LINE);
    let first = lines.next().unwrap_or_default();
    for more in lines {
        say!("{} also {}", Head::Hint, more.join(","));
    }
    run.check_value(name, String::new(), first.join(","))
}

fn every_call(run: &Run) -> Outcome {
    let mut not_given = Vec::new();
    for &symbol in NAMES {
        let version = version_of(symbol).expect("it is in the table");
        let is_exported = version <= run.cuda_version() && !run.symbol(symbol).is_null();
        // Some layers answer with an error for a call that they lack.
        if is_exported
            && !run.look_up(base_name(symbol), version, Legacy).is_ok_and(|answer| answer.is_found())
        {
            not_given.push(symbol);
        }
    }
    check_none(run, "calls_not_given", &not_given)
}

/// Programs ask for calls that may not exist, and call any pointer that they get.
fn is_not_given(run: &Run, name: &str, version: i32, status: i32) -> Outcome {
    let answer = run.look_up(name, version, Legacy)?;
    run.check_value("is_found", false, answer.is_found())?;
    run.check_value("lookup_status", status, answer.status)
}

fn too_early(run: &Run) -> Outcome {
    if !run.look_up("cuMemAllocAsync", 11020, Legacy)?.is_found() {
        return Err(Stop::Skip("the library has no symbol cuMemAllocAsync".into()));
    }
    is_not_given(run, "cuMemAllocAsync", 11000, Lookup::VERSION_NOT_SUFFICIENT)
}

/// The runtime starts by looking up `cuGetProcAddress` itself. The form before CUDA 12 gives no status.
fn itself(run: &Run) -> Outcome {
    let looked_up = run.by_runtime_route(run.cuda_version(), Legacy);
    run.check_value("lookup_status", 0, looked_up.look_up("cuMemAlloc", 3020, Legacy)?.status)
}

/// The old `cuCtxSynchronize` has no parameter. If a layer gives the new one in its place, that takes junk
/// for a context.
fn older_form(run: &Run) -> Outcome {
    let no_context = HostMemory::<u32>::pageable(Pair::LEN).address();
    run.check_host_waits(|_, _| Ok(run.context_synchronize_as_of(2000, no_context)?))
}

/// The new `cuCtxSynchronize` waits for the context that it is given, even in a thread that has none.
fn newer_form(run: &Run) -> Outcome {
    run.check_host_waits(|_, _| {
        run.context_clear_current()?;
        let synchronized = run.context_synchronize_as_of(CUDA_13, run.primary_context().address());
        run.use_primary_context()?;
        Ok(synchronized?)
    })
}

fn per_thread_calls(run: &Run) -> Outcome {
    let per_thread = run.with_driver(run.by_runtime_route(run.cuda_version(), PerThread));
    per_thread.load_first_program()?;
    per_thread.exercise()?;
    per_thread.unload()
}

/// A capture of the thread's own stream shows where the launch went, and needs no timing.
fn per_thread_launch(run: &Run) -> Outcome {
    let per_thread = run.by_runtime_route(run.cuda_version(), PerThread);
    let pair = Pair::new(run)?;
    let mix = run.function(MIX)?;
    let key = run.key();
    let graph = run.capture(Stream::PER_THREAD, || {
        let parameters = mix_parameters(&pair.input, &pair.output, key);
        Ok(per_thread.launch_function(mix, Shape::covering(Pair::LEN), Stream::DEFAULT, parameters)?)
    })?;
    run.context_synchronize()?;
    pair.output.expect(&pair.output.expected(), Stage::Ordering, &[]);
    run.check(&pair.output)?;

    let exec = run.graph_instantiate(&graph)?;
    pair.output.expect_mix(&pair.input, key);
    run.graph_launch(&exec, Stream::PER_THREAD)?;
    run.context_synchronize()?;
    run.check(&pair.output)?;
    run.graph_exec_destroy(exec)?;
    run.graph_destroy(graph)?;
    pair.free(run)
}

/// If the two routes give different answers, the layer hooks only one, and programs bypass it by the other.
fn routes_agree(run: &Run) -> Outcome {
    let direct = run.by_direct_route();
    let runtime = run.by_runtime_route(run.cuda_version(), Legacy);
    let device = run.device();
    run.check_value("cuda_version", direct.api_version()?, runtime.api_version()?)?;
    run.check_value("device_count", direct.device_count()?, runtime.device_count()?)?;
    run.check_value("device_name", direct.device_name(device)?, runtime.device_name(device)?)?;
    run.check_value(
        "device_memory",
        direct.device_total_memory(device)?,
        runtime.device_total_memory(device)?,
    )?;
    run.check_value("context_memory", direct.memory_info()?.1, runtime.memory_info()?.1)
}

/// Other processes change the free memory too. So a difference counts only if it is the same each time, between two
/// readings that are equal.
fn free_agrees(run: &Run) -> Outcome {
    const MOST_TRIES: usize = 100;
    const DIFFERENCES_TO_FAIL: usize = 10;
    let direct = run.by_direct_route();
    let runtime = run.by_runtime_route(run.cuda_version(), Legacy);
    let mut differences = Vec::new();
    for _ in 0..MOST_TRIES {
        let (before, looked_up, after) =
            (direct.free_memory()?, runtime.free_memory()?, direct.free_memory()?);
        if before != after {
            continue;
        }
        let difference = before.wrapping_sub(looked_up);
        differences.push(difference);
        let times = differences.iter().filter(|&&earlier| earlier == difference).count();
        if difference == 0 || times == DIFFERENCES_TO_FAIL {
            return run.check_value("free_bytes", before, looked_up);
        }
    }
    Err(Stop::Skip("other processes change the free memory too often".into()))
}
