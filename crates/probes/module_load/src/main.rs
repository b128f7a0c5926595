//! Claim: the code and variables that a program asks for are the ones that it gets.
//!
//! A failure means that the layer cannot load one kind of image, or keeps names or modules too long.

use probe_core::data::{known_data, mix};
use probe_core::harness::ImageKind;
use probe_core::lab::Program;
use probe_core::{Buffer, Outcome, Pair, Run, Shape, Stage, Stream, TestCase};
use std::process::ExitCode;

probe_core::probe!();

const TABLE_LEN: usize = 256;

fn main() -> ExitCode {
    PROBE.run_cases(&[
        TestCase::new("cubin", "A cubin loads and runs", |run| image(run, ImageKind::Cubin)),
        TestCase::new("globals", "The host and a kernel reach the same module variable", |run| {
            in_new_module(run, use_globals)
        }),
        TestCase::new("reload", "Each load of a module starts with fresh variables", reload),
        TestCase::new("same_name", "Kernels of one name in two modules stay apart", same_name),
        TestCase::new("entry_points", "Calls work through pointers from cuGetProcAddress", entry_points),
        TestCase::new("entry_points_in_thread", "Those pointers work in a second thread too", |run| {
            run.in_threads(1, entry_points)
        }),
        // Last, because the driver loads nothing more once it has missed its JIT.
        TestCase::new("ptx", "PTX loads through the JIT and runs", |run| image(run, ImageKind::Ptx)),
    ])
}

fn image(run: &Run, kind: ImageKind) -> Outcome {
    let module = run.with_fresh_modules();
    module.load(&MODULE_LOAD_PROGRAM, Some(kind))?;
    module.exercise()?;
    module.unload()
}

fn loaded(run: &Run, program: &'static Program) -> Outcome<Run> {
    let module = run.with_fresh_modules();
    module.load(program, run.flags().image)?;
    Ok(module)
}

fn in_new_module(run: &Run, work: fn(&Run) -> Outcome) -> Outcome {
    let module = loaded(run, &MODULE_LOAD_PROGRAM)?;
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

/// Two live modules each have a kernel called `sign`; one inverts its result.
fn same_name(run: &Run) -> Outcome {
    let modules = [(loaded(run, &MODULE_LOAD_PROGRAM)?, 0), (loaded(run, &MODULE_TWIN_PROGRAM)?, !0)];
    let output = run.seeded("output", Pair::LEN)?;
    for (module, inversion) in modules.iter().cycle().take(4) {
        let key = run.key();
        module.launch(SIGN, Shape::covering(Pair::LEN), Stream::DEFAULT, (output.ptr(), key))?;
        run.context_synchronize()?;
        let got = run.download(&output)?;
        let want: Vec<_> = (0..Pair::LEN as u32).map(|i| mix(i, key) ^ inversion).collect();
        output.expect(&want, Stage::Launch, &[]);
        run.compare(&output, &got).stop_if_wrong()?;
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
