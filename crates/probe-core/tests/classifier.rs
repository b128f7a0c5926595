//! Damage a buffer in a known way, and get that name back.

use probe_core::check::{Mismatch, Origin, POISON, Pattern, Record, Shared, Stage, data};
use probe_core::driver::as_words;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LEN: usize = 2048;
const ROUNDS: u32 = 60;

struct Scene {
    seed: u64,
    is_float: bool,
}

impl Scene {
    fn contents(&self, round: u32, slot: u32) -> Vec<u32> {
        match self.is_float {
            true => as_words(&data::floats(self.seed, round, slot, LEN)).to_vec(),
            false => data::words(self.seed, 2 * round + slot, LEN),
        }
    }

    /// Damages the last round of a buffer whose first round was verified, and which has a neighbour.
    fn damaged(&self, damage: impl FnOnce(&mut Vec<u32>)) -> Option<Mismatch> {
        let mut record = Record::new("c", 0, self.is_float);
        for round in 0..=ROUNDS {
            record.expect(self.contents(round, 0), Origin::new(Stage::Launch, &[]));
            record.verified.get_or_insert(record.expected.clone());
        }
        let mut got = self.contents(ROUNDS, 0);
        damage(&mut got);
        let mut neighbour = Record::new("neighbour", 1 << 20, self.is_float);
        neighbour.expect(self.contents(ROUNDS, 1), Origin::new(Stage::Upload, &[]));
        Mismatch::find(&record, &got, &[Shared::new(neighbour.into())])
    }

    fn pattern(&self, damage: impl FnOnce(&mut Vec<u32>)) -> Option<Pattern> {
        self.damaged(damage).map(|mismatch| mismatch.pattern)
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whole_buffers(seed: u64, is_float: bool, round in 0..ROUNDS) {
        let scene = Scene { seed, is_float };
        prop_assert_eq!(scene.pattern(|_| ()), None);
        prop_assert_eq!(scene.pattern(|got| got.fill(POISON)), Some(Pattern::Untouched));
        prop_assert_eq!(scene.pattern(|got| got.fill(0)), Some(Pattern::Zeros));
        prop_assert_eq!(scene.pattern(|got| *got = scene.contents(round, 0)), Some(Pattern::Stale));
        prop_assert_eq!(scene.pattern(|got| *got = data::words(!seed, 0, LEN)), Some(Pattern::Junk));
    }

    #[test]
    fn unwritten_blocks_are_partial_and_are_named(seed: u64, is_float: bool, first in 0..4usize, count in 2..5usize, rest in 0..3usize) {
        let scene = Scene { seed, is_float };
        let (range, old) = (256 * first..256 * (first + count), [vec![0; LEN], vec![POISON; LEN], scene.contents(ROUNDS - 1, 0)]);
        let mismatch = scene.damaged(|got| got[range.clone()].copy_from_slice(&old[rest][range.clone()])).expect("it is damaged");
        let text = mismatch.describe();
        let start = format!("pattern=partial wrong={}/{LEN} first={} last={} ", range.len(), range.start, range.end - 1);
        prop_assert!(text.starts_with(&start) && text.ends_with(&format!(" blocks={first}-{}", first + count - 1)), "{}", text);
    }

    #[test]
    fn moved_data_is_misplaced(seed: u64, is_float: bool, bytes in 1..4 * LEN, page in 1..8usize) {
        let scene = Scene { seed, is_float };
        let rotate = |got: &mut Vec<u32>| {
            let mut all = data::to_bytes(got);
            all.rotate_left(bytes);
            *got = data::from_bytes(&all);
        };
        prop_assert_eq!(scene.pattern(rotate), Some(Pattern::Misplaced));
        prop_assert_eq!(scene.pattern(|got| (0..256).for_each(|i| got.swap(i, 256 * page + i))), Some(Pattern::Misplaced));
        let foreign = scene.damaged(|got| *got = scene.contents(ROUNDS, 1)).expect("it is damaged").describe();
        prop_assert!(foreign.starts_with("pattern=misplaced") && foreign.ends_with("from=neighbour+0"), "{}", foreign);
    }

    #[test]
    fn flipped_bits_are_found_one_by_one(seed: u64, is_float: bool, flips in prop::collection::btree_map(0..LEN, 0..32u32, 1..20)) {
        let mismatch = Scene { seed, is_float }.damaged(|got| flips.iter().for_each(|(&at, bit)| got[at] ^= 1 << bit)).expect("it is damaged");
        prop_assert_eq!((mismatch.pattern, mismatch.wrong), (Pattern::BitFlips, flips.into_keys().collect()));
    }
}
