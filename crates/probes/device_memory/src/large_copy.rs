//! One copy that is larger than the messages of a remote layer, as a model's largest tensor may be.

use crate::size;
use probe_core::check::POISON;
use probe_core::{Buffer, HostMemory, Outcome, Run, Stage, Stop};

/// A layer was seen to lose its connection above 256 MiB.
const BYTES: usize = 257 << 20;
const WINDOW_WORDS: usize = 1 << 18;

pub fn both_ways(run: &Run) -> Outcome {
    if size::bytes(run)? < size::DEFAULT_BYTES || run.free_memory()? < 2 * BYTES {
        return Err(Stop::Skip(
            "it takes 257M, so it needs twice that free, and a --size of at least 64M".into(),
        ));
    }
    let start = run.mem_alloc(BYTES)?;
    let (pattern, keys) = (run.fresh(WINDOW_WORDS), run.fresh(BYTES / 4 / WINDOW_WORDS));
    let window = |key: u32| pattern.iter().map(move |word| word ^ key);
    let mut words = Vec::with_capacity(BYTES / 4);
    for &key in &keys {
        words.extend(window(key));
    }
    run.copy_to_device(start, &words)?;
    drop(words);

    let landing = HostMemory::<u32>::in_own_pages(BYTES / 4);
    landing.fill(POISON);
    run.copy_to_host_range(&landing, 0..BYTES, start)?;
    let mut got = vec![0; WINDOW_WORDS];
    for (index, &key) in keys.iter().enumerate() {
        landing.read_part(index * WINDOW_WORDS, &mut got);
        let differences =
            window(key).zip(&got).fold(0, |differences, (want, got)| differences | (want ^ got));
        if differences != 0 {
            let part: Buffer = run.view("large", start + (4 * index * WINDOW_WORDS) as u64, WINDOW_WORDS);
            part.expect_owned(window(key).collect(), Stage::Upload, &[]);
            return run.compare(&part, &got).stop_if_wrong();
        }
    }
    run.pass_by_own_model();
    landing.retire();
    Ok(run.mem_free(start)?)
}
