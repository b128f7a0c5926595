//! Claim: the code and variables that a program asks for are the ones that it gets.
//!
//! A failure means that the layer cannot load one kind of image, or keeps names or modules too long.

mod libraries;

use probe_core::data::{known_data, mix};
use probe_core::harness::ImageKind;
use probe_core::lab::Program;
use probe_core::{Buffer, Need, Outcome, Pair, Route, Run, Shape, Stage, Stream, TestCase};
use std::process::ExitCode;

probe_core::probe!();

const TABLE_LEN: usize = 256;
const SHAPE: Shape = Shape::covering(Pair::LEN);
/// What the `sign` of module_twin.cu does to its result.
const INVERTED: u32 = !0;

fn main() -> ExitCode {
    const LIBRARIES: Need = Need::Cuda(12000);
    PROBE.run_cases(&[
        TestCase::new("cubin", "A cubin loads and runs", |run| image(run, ImageKind::Cubin))
            .differs_by_route()
            .catches("error call=cuLibraryLoadData once=2 code=209", "driver-error call=cuLibraryLoadData")
            .catches_with(
                "--route direct",
                "error call=cuModuleLoadData once=2 code=209",
                "driver-error call=cuModuleLoadData",
            ),
        TestCase::new("globals", "The host and a kernel reach the same module variable", |run| {
            in_new_module(run, use_globals)
        })
        .differs_by_route()
        .catches("drop-launch", "launch"),
        TestCase::new("reload", "Each load of a module starts with fresh variables", reload)
            .differs_by_route()
            .catches("keep-module", "unknown"),
        TestCase::new("same_name", "Kernels of one name in two modules stay apart", same_name)
            .differs_by_route()
            .catches("confuse-kernels", "launch"),
        TestCase::new("entry_points", "Calls work through pointers from cuGetProcAddress", entry_points)
            .differs_by_route()
            .catches("hollow-entry", "launch"),
        TestCase::new("entry_points_in_thread", "Those pointers work in a second thread too", |run| {
            run.in_threads(1, entry_points)
        })
        .catches_with(
            "--route direct",
            "crash call=cuGetProcAddress",
            "crash call=cuGetProcAddress",
        ),
        TestCase::new(
            "other_parameters",
            "A kernel has its own parameters, not those of an unloaded namesake",
            |run| other_parameters(run, run.flags().route),
        )
        .differs_by_route()
        .catches("keep-module", "launch"),
        TestCase::new("fatbin", "A compressed fatbin loads and runs", |run| {
            sign_from(run, run.flags().route, &MODULE_TWIN_LZ4_PROGRAM)
        })
        .differs_by_route()
        .catches_with(
            "--route direct",
            "error call=cuModuleLoadData once=2 code=200",
            "driver-error call=cuModuleLoadData",
        ),
        TestCase::new("library", "A library's kernel runs", |run| {
            sign_from(run, Route::Runtime, &MODULE_TWIN_PROGRAM)
        })
        .needs(LIBRARIES)
        .catches("drop-launch", "launch"),
        TestCase::new("library_lz4", "A library loads from a fatbin as CUDA 12 compresses it", |run| {
            sign_from(run, Route::Runtime, &MODULE_TWIN_LZ4_PROGRAM)
        })
        .needs(LIBRARIES)
        .catches_with(
            "--route direct",
            "error call=cuLibraryLoadData code=200",
            "driver-error call=cuLibraryLoadData",
        ),
        TestCase::new("library_zstd", "A library loads from a fatbin as CUDA 13 compresses it", |run| {
            sign_from(run, Route::Runtime, &MODULE_TWIN_ZSTD_PROGRAM)
        })
        .needs(Need::Cuda(12040))
        .catches_with(
            "--route direct",
            "error call=cuLibraryLoadData code=200",
            "driver-error call=cuLibraryLoadData",
        ),
        TestCase::new(
            "library_function",
            "A library's kernel runs as the function that it has in a context",
            libraries::function,
        )
        .needs(LIBRARIES)
        .catches("skip call=cuKernelGetFunction", "driver-error call=cuLaunchKernel"),
        TestCase::new(
            "library_globals",
            "The host and a kernel reach the same variable of a library",
            libraries::globals,
        )
        .needs(LIBRARIES)
        .catches("drop-launch", "launch"),
        TestCase::new(
            "library_other_parameters",
            "A library's kernel has its own parameters, not those of an unloaded namesake",
            |run| other_parameters(run, Route::Runtime),
        )
        .needs(LIBRARIES)
        .catches("keep-module", "launch"),
        TestCase::new(
            "library_two_contexts",
            "One handle of a library's kernel runs in two contexts",
            libraries::two_contexts,
        )
        .needs(LIBRARIES)
        .needs(Need::SecondContext)
        .catches("drop-launch once=2", "launch"),
        // This comes last: once the driver has failed to find its JIT, it loads no module at all.
        TestCase::new("ptx", "PTX loads through the JIT and runs", |run| image(run, ImageKind::Ptx))
            .differs_by_route()
            .catches_with(
                "--route direct",
                "crash call=cuModuleLoadData once=2",
                "crash call=cuModuleLoadData",
            ),
    ])
}

fn image(run: &Run, kind: ImageKind) -> Outcome {
    let module = run.with_fresh_modules();
    module.load(&MODULE_LOAD_PROGRAM, Some(kind))?;
    module.exercise()?;
    module.unload()
}

fn loaded(run: &Run, route: Route, program: &'static Program) -> Outcome<Run> {
    let module = run.with_kernels_by(route);
    module.load(program, run.flags().image)?;
    Ok(module)
}

fn in_new_module(run: &Run, work: fn(&Run) -> Outcome) -> Outcome {
    let module = loaded(run, run.flags().route, &MODULE_LOAD_PROGRAM)?;
    work(&module)?;
    module.unload()
}

fn reload(run: &Run) -> Outcome {
    for _ in 0..3 {
        in_new_module(run, use_globals)?;
    }
    Ok(())
}

/// A variable starts as declared, takes an upload, and is the one that a kernel reaches by name.
fn use_globals(run: &Run) -> Outcome {
    let (address, bytes) = run.global(c"table")?;
    run.check_equal("table_bytes", &[4 * TABLE_LEN as u32], &[bytes as u32], Stage::Unknown)?;
    let table: Buffer = run.view("table", address, TABLE_LEN);
    table.expect(&[0; TABLE_LEN], Stage::Unknown, &[]);
    run.check(&table)?;

    run.reseed(&table)?;
    let key = run.key();
    run.launch(UPDATE_TABLE, Shape::covering(TABLE_LEN), Stream::DEFAULT, (key,))?;
    run.context_synchronize()?;
    let got = run.download(&table)?;
    let updated = table
        .expected()
        .into_iter()
        .enumerate()
        .map(|(i, word)| mix(word, key).wrapping_add(known_data(i % 64)));
    table.expect(&updated.collect::<Vec<_>>(), Stage::Launch, &[]);
    run.compare(&table, &got).stop_if_wrong()
}

fn check_sign(module: &Run, output: &Buffer, inversion: u32) -> Outcome {
    let key = module.key();
    module.launch(SIGN, SHAPE, Stream::DEFAULT, (output.ptr(), key))?;
    module.check_output(output, &[], &|index| mix(index as u32, key) ^ inversion)
}

/// Loads, runs and unloads some form of module_twin.cu.
fn sign_from(run: &Run, route: Route, twin: &'static Program) -> Outcome {
    let output = run.seeded("output", Pair::LEN)?;
    let module = loaded(run, route, twin)?;
    check_sign(&module, &output, INVERTED)?;
    module.unload()?;
    Ok(run.free(output)?)
}

/// A remoting layer caches each kernel's parameter sizes by its handle. The driver seldom gives the handle of one
/// kernel to the very next, so several of one kind are unloaded before several of the other are loaded.
fn other_parameters(run: &Run, route: Route) -> Outcome {
    const AT_ONCE: usize = 8;
    let output = run.seeded("output", Pair::LEN)?;
    let check_twin = |twin: &Run| check_sign(twin, &output, INVERTED);
    let check_cousin = |cousin: &Run| {
        let keys = run.fresh(3);
        let first_two = u64::from(keys[1]) << 32 | u64::from(keys[0]);
        cousin.launch(MODULE_COUSIN_SIGN, SHAPE, Stream::DEFAULT, (output.ptr(), first_two, keys[2]))?;
        run.check_output(&output, &[], &|index| mix(mix(mix(index as u32, keys[0]), keys[1]), keys[2]))
    };
    let use_several = |program, check: &dyn Fn(&Run) -> Outcome| {
        let mut modules = Vec::new();
        for _ in 0..AT_ONCE {
            let module = loaded(run, route, program)?;
            check(&module)?;
            modules.push(module);
        }
        modules.iter().try_for_each(Run::unload)
    };
    for _ in 0..2 {
        use_several(&MODULE_TWIN_PROGRAM, &check_twin)?;
        use_several(&MODULE_COUSIN_PROGRAM, &check_cousin)?;
    }
    Ok(run.free(output)?)
}

/// Two live modules each have a kernel called `sign`; one inverts its result.
fn same_name(run: &Run) -> Outcome {
    let route = run.flags().route;
    let modules = [
        (loaded(run, route, &MODULE_LOAD_PROGRAM)?, 0),
        (loaded(run, route, &MODULE_TWIN_PROGRAM)?, INVERTED),
    ];
    let output = run.seeded("output", Pair::LEN)?;
    for (module, inversion) in modules.iter().cycle().take(4) {
        check_sign(module, &output, *inversion)?;
    }
    run.free(output)?;
    for (module, _) in &modules {
        module.unload()?;
    }
    Ok(())
}

/// The CUDA runtime finds its calls this way, so a layer may intercept them differently.
fn entry_points(run: &Run) -> Outcome {
    in_new_module(&run.with_looked_up_entry_points()?, Run::exercise)
}
