//! One large allocation, in which no two offsets may lead to the same memory.

use crate::scan::{Scanned, WINDOW_WORDS, scan};
use crate::{DEFAULT_BYTES, STAMP};
use probe_core::driver::Ptr;
use probe_core::{Buffer, Outcome, Pair, Pattern, Run, Shape, Stage, Stop, Stream, say, vectorised};

/// The kernel stamps cell `i`, of 8 bytes, with `(i + key) * SPREAD`. `GATHER` undoes the product.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
const GATHER: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(SPREAD.wrapping_mul(GATHER) == 1);

const CELLS_PER_BLOCK: usize = 1 << 12;
const CELLS_PER_READBACK: usize = WINDOW_WORDS / 2;

/// Stamps every cell before it reads any, so that a cell which is also another is found overwritten.
pub fn whole(run: &Run, bytes: usize) -> Outcome {
    let (start, cells) = (run.mem_alloc(bytes)?, bytes / 8);
    let outcome = stamp_and_check(run, start, cells);
    // Even after a failure, since the cases to come may need the room.
    outcome.and(run.mem_free(start).map_err(Stop::from))
}

fn stamp_and_check(run: &Run, start: u64, cells: usize) -> Outcome {
    let (high, low) = (run.key(), run.key());
    let key = join([low, high]);
    let shape = Shape { grid: [cells.div_ceil(CELLS_PER_BLOCK) as u32, 1, 1], ..Shape::covering(1) };
    run.launch(STAMP, shape, Stream::DEFAULT, (Ptr::new(start), cells as u64, key, CELLS_PER_BLOCK as u32))?;
    run.context_synchronize()?;

    let is_right = |first_word: usize, words: &[u32]| {
        let pairs = words.as_chunks().0.iter().zip(stamps(key, first_word / 2));
        vectorised(|| pairs.fold(0, |differences, (&halves, stamp)| differences | (join(halves) ^ stamp)))
            == 0
    };
    // The last part, which by default is all, needs neither threads nor pinned memory.
    let bulk = (8 * cells).saturating_sub(DEFAULT_BYTES) / (8 * CELLS_PER_READBACK);
    let Scanned { right, mut wrong } = scan(run, start, bulk, &is_right)?;

    let window = |name, first: usize| -> Buffer {
        let halves: Vec<_> = stamps(key, first).take(cells - first).map(split).collect();
        let window = run.view(name, start + 8 * first as u64, 2 * halves.len());
        window.expect(halves.as_flattened(), Stage::Launch, &[]);
        // Another cell's stamp is an address gone wrong, which no one stage is to blame for.
        window.judge_with(|mismatch| {
            if mismatch.pattern == Pattern::Misplaced { Stage::Unknown } else { Stage::Launch }
        });
        window
    };
    for first in (right * CELLS_PER_READBACK..cells).step_by(CELLS_PER_READBACK) {
        let here = window("sweep", first);
        let got = wrong.take().map_or_else(|| run.download(&here), Ok)?;
        let _alias = here.first_wrong(&got).and_then(|word| {
            let found = join([got[word & !1], got[word | 1]]);
            let owner =
                Some(found.wrapping_mul(GATHER).wrapping_sub(key) as usize).filter(|&owner| owner < cells);
            let owner_text = owner.map(|owner| format!(" belongs_at={}", 8 * owner)).unwrap_or_default();
            say!("SWEEP first_wrong_offset={}{owner_text}", 8 * first + 4 * word);
            owner.map(|owner| window("alias", owner))
        });
        run.check_download(&here, &got)?;
    }
    Ok(())
}

/// What one readback's worth of cells should hold.
fn stamps(key: u64, first: usize) -> impl Iterator<Item = u64> {
    let first = (first as u64).wrapping_add(key).wrapping_mul(SPREAD);
    (0..CELLS_PER_READBACK).map(move |cell| first.wrapping_add((cell as u64).wrapping_mul(SPREAD)))
}

fn split(cell: u64) -> [u32; 2] {
    [cell as u32, (cell >> 32) as u32]
}

fn join([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Copies and kernels at offsets that do not fit in 32 bits.
pub fn past_4g(run: &Run, bytes: usize) -> Outcome {
    const WRAP: u64 = 1 << 32;
    const WINDOW: u64 = 4 * Pair::LEN as u64;
    if (bytes as u64) < WRAP + 2 * WINDOW {
        return Err(Stop::Skip("--size does not reach past 4G; try --size 5G".into()));
    }
    let start = run.mem_alloc(bytes)?;
    let windows = [("low", WINDOW), ("across_4g", WRAP - WINDOW / 2), ("high", WRAP + WINDOW)];
    let [low, across, high] = windows.map(|(name, offset)| run.view(name, start + offset, Pair::LEN));
    let outcome = (|| {
        [&low, &across, &high].into_iter().try_for_each(|window| run.reseed(window))?;
        run.check(&low)?;
        run.mix_and_check(&high, &across)?;
        run.mix_and_check(&low, &high)
    })();
    outcome.and(run.mem_free(start).map_err(Stop::from))
}
