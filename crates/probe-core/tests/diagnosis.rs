//! The stage is named only where the readbacks prove it.

use probe_core::check::{Mismatch, Origin, Reader, Record, Shared, Stage, data, diagnose};
use std::cell::Cell;

const LEN: usize = 1024;
const OUTPUT: usize = LEN;

/// An uploaded input and, after it, a kernel's output, of which one earlier round was verified.
struct Device {
    memory: Vec<u32>,
    /// Changes a readback, given how many came before it.
    garble: fn(u32, &mut [u32]),
    reads: Cell<u32>,
}

impl Reader for Device {
    fn read(&self, address: u64, len: usize) -> Option<Vec<u32>> {
        let mut words = self.memory[address as usize / 4..][..len].to_vec();
        (self.garble)(self.reads.replace(self.reads.get() + 1), &mut words);
        Some(words)
    }

    fn read_halves(&self, address: u64) -> Option<u32> {
        Some(self.read(address, 1)?[0])
    }

    fn reads_witness(&self) -> Option<bool> {
        let mut words = [data::known_data(0), data::known_data(1)];
        (self.garble)(self.reads.get(), &mut words);
        Some(words == [data::known_data(0), data::known_data(1)])
    }
}

fn words(serial: u32) -> Vec<u32> {
    data::words(1, serial, LEN)
}

const INPUT_NOW: u32 = 0;
const OUTPUT_BEFORE: u32 = 1;
const OUTPUT_NOW: u32 = 2;
const OTHER: u32 = 3;

fn stage(input_holds: u32, output_holds: u32, garble: fn(u32, &mut [u32])) -> Stage {
    let record = |name, start: usize| Shared::new(Record::new(name, 4 * start as u64, false).into());
    let (input, output) = (record("input", 0), record("output", OUTPUT));
    input.borrow_mut().expect(words(INPUT_NOW), Origin::new(Stage::Upload, &[]));
    output.borrow_mut().verified = Some(words(OUTPUT_BEFORE).into());
    output.borrow_mut().expect(words(OUTPUT_NOW), Origin::new(Stage::Launch, &[&input]));

    let device =
        Device { memory: [words(input_holds), words(output_holds)].concat(), garble, reads: 0.into() };
    let (others, output) = ([input], output.borrow());
    let got = device.read(output.address, LEN).expect("reads succeed");
    let mismatch = Mismatch::find(&output, &got, &others).expect("something is wrong");
    diagnose(&output, mismatch, &others, Some(&device)).stage
}

#[test]
fn with_sound_readback_the_first_wrong_buffer_is_blamed() {
    assert_eq!(stage(INPUT_NOW, OUTPUT_BEFORE, |_, _| ()), Stage::Launch);
    assert_eq!(stage(OTHER, OTHER + 1, |_, _| ()), Stage::Upload);
}

#[test]
fn data_that_another_stage_writes_elsewhere_has_no_stage() {
    assert_eq!(stage(INPUT_NOW, INPUT_NOW, |_, _| ()), Stage::Unknown);
}

#[test]
fn buffers_that_overlap_have_no_stage() {
    let [first, second] = [0, 4].map(|address| Shared::new(Record::new("input", address, false).into()));
    first.borrow_mut().expect(words(INPUT_NOW), Origin::new(Stage::Upload, &[]));
    second.borrow_mut().expect(words(OTHER), Origin::new(Stage::Upload, &[]));
    let device = Device { memory: words(OUTPUT_NOW), garble: |_, _| (), reads: 0.into() };
    let stage_beside = |others: &[Shared]| {
        let mismatch = Mismatch::find(&first.borrow(), &device.memory, others).expect("it is wrong");
        diagnose(&first.borrow(), mismatch, others, Some(&device)).stage
    };
    assert_eq!((stage_beside(&[]), stage_beside(&[second])), (Stage::Upload, Stage::Unknown));
}

#[test]
fn reads_that_disagree_are_the_readbacks_fault() {
    assert_eq!(stage(INPUT_NOW, OUTPUT_NOW, |_, words| words[0] ^= 1), Stage::Readback);
    assert_eq!(
        stage(INPUT_NOW, OUTPUT_NOW, |count, words| words
            .iter_mut()
            .for_each(|word| *word ^= data::scramble(count + 1))),
        Stage::Readback
    );
    assert_eq!(stage(INPUT_NOW, OUTPUT_NOW, |_, words| words.fill(0)), Stage::Readback);
    let large_reads_are_stale = |_, read: &mut [u32]| {
        if read == words(OUTPUT_NOW) {
            read.copy_from_slice(&words(OUTPUT_BEFORE));
        }
    };
    assert_eq!(stage(INPUT_NOW, OUTPUT_NOW, large_reads_are_stale), Stage::Readback);
}

#[test]
fn what_fits_two_stages_is_unknown() {
    let stale_once = |count, read: &mut [u32]| {
        if count == 0 {
            read.copy_from_slice(&words(OUTPUT_BEFORE));
        }
    };
    assert_eq!(stage(INPUT_NOW, OUTPUT_NOW, stale_once), Stage::Unknown);
    // The kernel may have written to its input instead of its output.
    assert_eq!(stage(OTHER, OUTPUT_BEFORE, |_, _| ()), Stage::Unknown);
}
