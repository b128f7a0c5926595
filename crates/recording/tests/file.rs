//! Seeded properties of the format: what is written is read, and what is damaged is never misread.

use cuda_driver::description::{CALLS, Field, Kind};
use fastrand::Rng;
use recording::file::header::{About, Ending, Fate, at};
use recording::file::{BLOCK_BYTES, BlockWriter, LONGEST_TEXT, Refusal, Trace, ValueWriter};
use recording::judge::{Baseline, Judge};
use recording::{Call, Datum, Legend, Thread, Value, text};
use std::io::Cursor;
use std::rc::Rc;

/// All that a call holds, in a form that can be compared.
#[derive(Clone, Debug, PartialEq)]
struct Plain {
    start: u64,
    thread: Thread,
    symbol: String,
    arguments: Vec<(u64, Datum)>,
    returned: Option<(Option<u64>, i32, Option<i32>)>,
    answers: Vec<(u64, Datum)>,
}

fn plain(call: Call) -> Plain {
    let list = |values: Vec<Value>| values.into_iter().map(|value| (value.offset, value.datum)).collect();
    Plain {
        start: call.start,
        thread: call.thread,
        symbol: call.symbol.name.clone(),
        arguments: list(call.arguments),
        returned: call.returned.as_ref().map(|returned| (returned.nanos, returned.code, returned.added_wait)),
        answers: call.returned.map_or(Vec::new(), |returned| list(returned.answers)),
    }
}

/// Any value in any field, as a faulty driver or another description might have it.
fn write_values(random: &mut Rng, out: &mut ValueWriter, fields: &[Field], written: &mut Vec<(u64, Datum)>) {
    for field in fields {
        // The writer leaves out what does not fit, and this stays below that.
        if written.len() >= 30 {
            return;
        }
        if let Kind::Structure(structure, _) = field.kind {
            let selector = random.i32(0..8);
            out.open(field.offset, selector);
            write_values(random, out, structure.fields(selector), written);
            out.close();
            continue;
        }
        let datum = match random.u8(..10) {
            0 => Datum::Null,
            1 => Datum::Bytes((0..random.usize(..20)).map(|_| random.u8(..)).collect()),
            _ => Datum::Number(random.u64(..) >> random.u32(..64)),
        };
        match &datum {
            Datum::Null => out.null(field.offset),
            Datum::Bytes(bytes) => out.bytes(field.offset, bytes),
            Datum::Number(number) => out.number(field.offset, *number),
        }
        written.push((field.offset.into(), datum));
    }
}

fn about() -> About {
    About { limit_mib: 4, adds_waits: true, program: "a program".into(), libraries: "libcuda.so.1".into() }
}

/// A trace whose blocks lie in any order, and its calls in the order of time. A thread may end in flight.
fn generate(seed: u64, most_calls: usize) -> (Vec<u8>, Vec<Plain>) {
    let random = &mut Rng::with_seed(seed);
    let (mut blocks, mut calls) = (Vec::new(), Vec::new());
    for number in 1..=random.u32(1..5) {
        let thread = Thread { number, process: random.u32(1..3), pid: random.u32(..), tid: random.u32(..) };
        // No two threads share an instant.
        let mut time = u64::from(number);
        let (mut done, count) = (0, random.usize(1..most_calls));
        while done < count {
            let mut block = vec![0; BLOCK_BYTES];
            let mut writer = BlockWriter::new(&mut block);
            writer.thread(thread, done as u64, time);
            writer.library(0, b"caller");
            while done < count && writer.has_room() {
                done += 1;
                time += 8 * random.u64(1..1000);
                let form = CALLS[random.usize(..CALLS.len())];
                let (symbol, arguments, answers) = (form.symbol.into(), Vec::new(), Vec::new());
                let mut call = Plain { start: time, thread, symbol, arguments, returned: None, answers };
                writer.symbol(7, form.symbol);
                writer
                    .enter(time, 7, 0, |out| write_values(random, out, form.arguments, &mut call.arguments));
                if done < count || random.bool() {
                    let nanos = 8 * random.u64(..1 << 30);
                    let code = [0, 0, 0, 1, 2, 600, 700, random.i32(..)][random.usize(..8)];
                    let added_wait = random.bool().then(|| [0, 700, -1][random.usize(..3)]);
                    time += nanos;
                    writer.leave(time, code, added_wait, |out| {
                        write_values(random, out, form.arguments, &mut call.answers)
                    });
                    call.returned = Some((Some(nanos), code, added_wait));
                }
                let repeat = call.returned.filter(|_| done < count && writer.has_room() && random.bool());
                calls.push(call.clone());
                if let Some((_, code, added_wait)) = repeat {
                    done += 1;
                    time += 8 * random.u64(1..8000);
                    assert!(!writer.enter_again(time + (1 << 16), 7) && writer.enter_again(time, 7));
                    let returned = (done < count || random.bool()).then_some((None, code, added_wait));
                    if returned.is_some() {
                        writer.leave_as_before();
                    }
                    let answers = returned.map_or(Vec::new(), |_| call.answers);
                    calls.push(Plain { start: time, returned, answers, ..call });
                }
            }
            blocks.push(block);
        }
    }
    random.shuffle(&mut blocks);
    calls.sort_by_key(|call| call.start);
    let events = calls.iter().map(|call| 1 + u64::from(call.returned.is_some())).sum();
    let ending = Ending { fate: Fate::Exited(1), pid: 1, time: 0, trouble: None, events }.to_bytes();
    let mut file = [about().to_header(), blocks.concat()].concat();
    file[at::ENDING..][..ending.len()].copy_from_slice(&ending);
    (file, calls)
}

fn open(file: &[u8]) -> Result<Trace<Cursor<&[u8]>>, Refusal> {
    Trace::open(Cursor::new(file))
}

#[test]
fn what_is_written_is_read_in_the_order_of_time() -> Result<(), Refusal> {
    for seed in 0..10 {
        let (file, calls) = generate(seed, 2000);
        let mut trace = open(&file)?;
        assert!(trace.by_ref().inspect(|call| assert_eq!(call.gap, 0)).map(plain).eq(calls), "seed {seed}");
        assert!(!trace.is_damaged() && trace.about == about(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn damage_is_noticed_and_never_gives_a_call_that_was_not_made() {
    for seed in 0..400 {
        let (mut file, calls) = generate(seed, 30);
        let random = &mut Rng::with_seed(seed);
        let place = loop {
            let block = random.usize(..file.len() / BLOCK_BYTES);
            let place = block * BLOCK_BYTES + random.usize(..4000);
            if file[place] != 0 {
                break place;
            }
        };
        let length = random.usize(4..5000);
        match seed % 4 {
            0 => file[place] ^= 1 << random.u8(..8),
            1 => file.truncate(place),
            2 => file[place..][..length].fill(0),
            _ => random.fill(&mut file[place..][..length]),
        }
        let Ok(mut trace) = open(&file) else {
            assert!(place < at::ENDING, "seed {seed}: only damage to the start may be refused");
            continue;
        };
        let read: Vec<_> = trace.by_ref().map(plain).collect();
        let is_noticed = trace.is_damaged() || trace.ending.is_none();
        assert!(is_noticed || read == calls, "seed {seed}");
        for call in read {
            // Zeros in place of a return look like a call in flight, which the count of events gives away.
            let is_it = |made: &Plain| *made == call || (call.returned.is_none() && made.start == call.start);
            assert!(calls.iter().any(is_it), "seed {seed}: {call:?}");
        }
    }
}

#[test]
fn any_calls_can_be_printed_and_judged_and_never_differ_from_themselves() -> Result<(), Refusal> {
    for seed in 0..20 {
        let (file, _) = generate(seed, 300);
        let mut legend = Legend::default();
        let mut judge = Judge::new(Some(Baseline::of(open(&file)?)));
        for call in open(&file)? {
            legend.learn(&call);
            assert_eq!(text::line(&call, &legend, 0).lines().count(), 1, "seed {seed}");
            judge.see(&Rc::new(call));
        }
        for suspect in judge.finish(open(&file)?.ending).suspects {
            use recording::judge::Reason::{AddedWait, InFlight};
            assert!(
                !suspect.is_new || matches!(suspect.reason, InFlight | AddedWait),
                "seed {seed}: {}",
                suspect.symbol
            );
        }
    }
    Ok(())
}

#[test]
fn the_longest_call_fits_wherever_the_writer_says_that_there_is_room() -> Result<(), Refusal> {
    let field = &cuda_driver::description::cuModuleLoad.arguments[1];
    for padding in (900..1000).step_by(7) {
        let mut block = vec![0; BLOCK_BYTES];
        let mut writer = BlockWriter::new(&mut block);
        let fill = |out: &mut ValueWriter| {
            out.bytes(field.offset, &vec![b'a'; padding]);
            (0..3).for_each(|_| out.bytes(field.offset, &[b'b'; 9000]));
        };
        let mut count = 0;
        while writer.has_room() {
            writer.thread(
                Thread { number: u32::MAX, process: u32::MAX, pid: u32::MAX, tid: u32::MAX },
                count,
                0,
            );
            writer.symbol(u32::MAX, &"s".repeat(9000));
            writer.library(u32::MAX, &[b'l'; 9000]);
            writer.enter(1 << 62, u32::MAX, u32::MAX, fill);
            writer.leave(1 << 63, -1, Some(-1), fill);
            count += 1;
        }
        let file = [about().to_header(), block].concat();
        let calls: Vec<_> = open(&file)?.collect();
        assert_eq!(calls.len() as u64, count);
        if padding < 950 {
            assert_eq!(calls[0].arguments[1].datum, Datum::Bytes(vec![b'b'; LONGEST_TEXT]));
        }
    }
    Ok(())
}

#[test]
fn a_file_that_is_no_trace_of_this_version_is_refused() {
    let (mut file, _) = generate(0, 5);
    assert!(matches!(open(b""), Err(Refusal::NoTrace)));
    assert!(matches!(open(&file[..20]), Err(Refusal::DamagedHeader)));
    file.resize(5 << 20, 0);
    assert!(matches!(open(&file), Err(Refusal::TooLong)));
    file[14] = b'2';
    assert!(matches!(open(&file), Err(Refusal::OtherVersion)));
}
