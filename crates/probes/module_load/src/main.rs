//! Claim: the code and variables that a program asks for are the ones that it gets.
//!
//! A failure means that the layer cannot load one kind of image, or keeps names or modules too long.

use probe_core::data::{mix, witness};
use probe_core::harness::ImageKind;
use probe_core::lab::Program;
use probe_core::{Buffer, Outcome, Pair, Run, Shape, Stage, Stream};
use std::process::ExitCode;

probe_core::probe!();

const TABLE_LEN: usize = 256;

fn main() -> ExitCode {
    PROBE.cases(&[
        ("cubin", |run| image(run, ImageKind::Cubin)),
        ("globals", |run| in_new_module(run, use_globals)),
        // The variables show whether each load is really a new module.
        ("reload", |run| (0..3).try_for_each(|_| in_new_module(run, use_globals))),
        ("same_name", same_name),
        ("entry_points", entry_points),
        ("entry_points_in_thread", |run| run.in_threads(1, entry_points)),
        // Last, because a missing JIT spoils the process.
        ("ptx", |run| image(run, ImageKind::Ptx)),
    ])
}

fn image(run: &Run, kind: ImageKind) -> Outcome {
    let module = run.branch();
    module.load(&MODULE_LOAD_PROGRAM, Some(kind))?;
    module.exercise()?;
    module.unload()
}

fn loaded(run: &Run, program: &'static Program) -> Outcome<Run> {
    let module = run.branch();
    module.load(program, run.flags().image)?;
    Ok(module)
}

fn in_new_module(run: &Run, work: fn(&Run) -> Outcome) -> Outcome {
    let module = loaded(run, &MODULE_LOAD_PROGRAM)?;
    work(&module)?;
    module.unload()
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
    let updated = table
        .expected()
        .into_iter()
        .enumerate()
        .map(|(i, word)| mix(word, key).wrapping_add(witness(i % 64)));
    table.expect(&updated.collect::<Vec<_>>(), Stage::Launch, &[]);
    run.check(&table)
}

/// Two live modules each have a kernel called `sign`; one inverts its result.
fn same_name(run: &Run) -> Outcome {
    let modules = [(loaded(run, &MODULE_LOAD_PROGRAM)?, 0), (loaded(run, &MODULE_TWIN_PROGRAM)?, !0)];
    let output = run.seeded("output", Pair::LEN)?;
    for (module, inversion) in modules.iter().cycle().take(4) {
        let key = run.key();
        module.launch(SIGN, Shape::covering(Pair::LEN), Stream::DEFAULT, (output.ptr(), key))?;
        run.context_synchronize()?;
        let want: Vec<_> = (0..Pair::LEN as u32).map(|i| mix(i, key) ^ inversion).collect();
        output.expect(&want, Stage::Launch, &[]);
        run.check(&output)?;
    }
    run.free(output)?;
    modules.iter().try_for_each(|(module, _)| module.unload())
}

/// The CUDA runtime finds its calls this way, so a layer may intercept them differently.
fn entry_points(run: &Run) -> Outcome {
    in_new_module(&run.branch_through_proc_address()?, Run::exercise)
}
