//! Nothing stale can pass: properties of the generated inputs.

use probe_core::WedgeInputs;
use probe_core::data::{ROUND_LIMIT, SLOTS, floats, words};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashSet;

const LEN: usize = 512;

/// Every value that a port expects from one round: each input, `a + b`, `a - b`, and the chain's sums.
fn results(seed: u64, round: u32, len: usize) -> Vec<Vec<f32>> {
    let inputs: Vec<_> = (0..SLOTS).map(|slot| floats(seed, round, slot, len)).collect();
    let sum = |count: usize| (0..len).map(|i| inputs[..count].iter().map(|input| input[i]).sum()).collect();
    let difference = (0..len).map(|i| inputs[0][i] - inputs[1][i]).collect();
    [vec![sum(2), difference, sum(4), sum(6)], inputs].concat()
}

fn all_differ<T: PartialEq>(one: &[T], other: &[T]) -> bool {
    one.iter().zip(other).all(|(one, other)| one != other)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_expected_element_repeats_an_earlier_round(seed: u64, round in 0..1u32 << 31, gap in prop_oneof![1..64u32, 1..ROUND_LIMIT]) {
        let (earlier, later) = (results(seed, round, LEN), results(seed, round + gap, LEN));
        prop_assert!(earlier.iter().zip(&later).all(|(earlier, later)| all_differ(earlier, later)));
        prop_assert!(all_differ(&earlier[0], &later[1]) && all_differ(&earlier[1], &later[0]), "a sum equals a difference");
        prop_assert!(later.iter().flatten().all(|&value| value != 0.0));
    }

    #[test]
    fn sums_are_exact_in_f32(seed: u64, round: u32) {
        let inputs: Vec<_> = (0..SLOTS).map(|slot| floats(seed, round, slot, LEN)).collect();
        for i in 0..LEN {
            let (mut narrow, mut wide) = (0f32, 0f64);
            for input in &inputs {
                (narrow, wide) = (narrow + input[i], wide + f64::from(input[i]));
                prop_assert_eq!(f64::from(narrow), wide);
            }
        }
    }

    #[test]
    fn floats_depend_on_every_bit_of_the_seed_and_on_the_index(seed: u64, bit in 0..64u32, round: u32, slot in 0..SLOTS) {
        let (one, other) = (floats(seed, round, slot, LEN), floats(seed ^ (1u64 << bit), round, slot, LEN));
        prop_assert!(one.iter().zip(&other).filter(|(one, other)| one == other).count() < 3);
        prop_assert!(one.iter().map(|value| value.to_bits()).collect::<HashSet<_>>().len() > LEN - 8);
    }

    #[test]
    fn words_repeat_neither_within_a_buffer_nor_at_an_index(seed: u64, serial: u32, gap in 1..u32::MAX) {
        let one = words(seed, serial, LEN);
        prop_assert!(all_differ(&one, &words(seed, serial.wrapping_add(gap), LEN)));
        prop_assert_eq!(one.iter().collect::<HashSet<_>>().len(), LEN);
    }
}

#[test]
fn the_round_limit_is_exact() {
    let sum = |round| (floats(7, round, 0, 1)[0] + floats(7, round, 1, 1)[0]).to_bits();
    let residue = |round| (f32::from_bits(sum(round)) * 4.0) as u32 % ROUND_LIMIT;
    assert_eq!((0..ROUND_LIMIT).map(residue).collect::<HashSet<_>>().len(), ROUND_LIMIT as usize);
    assert_eq!(sum(ROUND_LIMIT), sum(0));
}

#[test]
fn the_wedge_inputs_are_those_of_each_round_however_it_is_reached() {
    let next = |inputs: &mut WedgeInputs| {
        let (a, b) = inputs.advance();
        (a.values.to_vec(), b.values.to_vec())
    };
    let mut inputs = WedgeInputs::new(7, false, LEN);
    for round in [1, 2, 3100, ROUND_LIMIT, ROUND_LIMIT + 1, u32::MAX] {
        inputs.skip_to(round - 1);
        assert_eq!(next(&mut inputs), (floats(7, round, 0, LEN), floats(7, round, 1, LEN)));
    }
    let (mut stepping, mut jumping) = (WedgeInputs::new(7, true, LEN), WedgeInputs::new(7, true, LEN));
    (0..3000).for_each(|_| _ = stepping.advance());
    jumping.skip_to(2999);
    assert_eq!(next(&mut stepping), next(&mut jumping));
}
