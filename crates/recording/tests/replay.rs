//! Recordings as data: their file under damage, their order, their proof and their code.

#![allow(clippy::unwrap_used)]

use fastrand::Rng;
use recording::replay::arrange::Arranger;
use recording::replay::file::{About, Index, Out, Reader, Refusal, Standing, Totals, Writer};
use recording::replay::order::Order;
use recording::replay::pools::Pools;
use recording::replay::proof::{Proof, Replays, Sightings};
use recording::replay::{
    Call, Check, Data, Effect, Mark, Memory, Piece, Reference, Span, Step, Symbol, c, digest, image,
};
use std::io::Cursor;

const SAMPLE: &[u8] = include_bytes!("../../testing/black-box/tests/fixtures/everything-v1.rec");

fn open(file: &[u8]) -> Result<Reader<Cursor<&[u8]>>, Refusal> {
    Ok(Reader::new(Index::of(&mut Cursor::new(file))?, Cursor::new(file)))
}

fn steps_of(file: &[u8]) -> Vec<Step> {
    let mut reader = open(file).unwrap();
    std::iter::from_fn(|| reader.next_step().unwrap()).collect()
}

fn written(steps: &[Step], about: &About, packs: bool) -> Vec<u8> {
    let (mut writer, mut sample) = (Writer::new(Vec::new(), packs).unwrap(), open(SAMPLE).unwrap());
    for step in steps {
        writer.copy(step, &mut sample).unwrap();
    }
    writer.finish(about).unwrap()
}

#[test]
fn what_is_written_is_read() {
    let (steps, about) = (steps_of(SAMPLE), open(SAMPLE).unwrap().index.about.clone());
    assert_eq!((about.program.as_str(), about.standing), ("recorded", Standing::Proven));
    for packs in [false, true] {
        let file = written(&steps, &about, packs);
        assert_eq!((steps_of(&file), &open(&file).unwrap().index.about), (steps.clone(), &about));
    }
}

#[test]
fn a_file_that_is_cut_or_changed_anywhere_is_refused() {
    let mut random = Rng::with_seed(1);
    for _ in 0..600 {
        let (mut file, place) = (SAMPLE.to_vec(), random.usize(..SAMPLE.len()));
        match random.u8(..4) {
            0 => file.truncate(place),
            1 => _ = file.drain(place..SAMPLE.len().min(place + random.usize(1..2000))),
            2 => file.insert(place, random.u8(..)),
            _ => file[place] ^= 1 << random.u8(..8),
        }
        // Packed data can say the same in two ways.
        assert!(open(&file).is_err() || steps_of(&file) == steps_of(SAMPLE), "at {place}");
    }
}

#[test]
fn a_lost_record_is_noticed() {
    let mut start = "cuprobe-recording 1\n".len();
    while start < SAMPLE.len() {
        let end = start + 18 + u32::from_le_bytes(*SAMPLE[start + 2..].first_chunk().unwrap()) as usize;
        assert!(open(&[&SAMPLE[..start], &SAMPLE[end..]].concat()).is_err(), "at {start}");
        start = end;
    }
}

/// The digests are right here, so the damage reaches all that reads a step.
#[test]
fn steps_that_make_no_sense_cause_no_panic() {
    let (mut random, steps) = (Rng::with_seed(2), steps_of(SAMPLE));
    let mut accepted = 0;
    for _ in 0..1500 {
        let (mut steps, place) = (steps.clone(), random.usize(..steps.len()));
        let mut out = Out::default();
        out.step(&steps[place]);
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..out.0.len());
            match random.u8(..3) {
                0 => _ = out.0.splice(at..at, vec![0xff; random.usize(1..10)]),
                _ => out.0[at] = [random.u8(..), random.u8(..16)][random.usize(..2)],
            }
        }
        let Some(step) = recording::replay::file::In(&out.0).step() else { continue };
        steps[place] = step;
        if let Ok(mut reader) = open(&written(&steps, &About::default(), false)) {
            accepted += 1;
            let mut order = Order::default();
            steps.iter().for_each(|step| _ = order.apply(step, true));
            c::program(&mut reader, "name", &[], &mut Vec::new()).unwrap();
        }
    }
    assert!((100..1000).contains(&accepted), "{accepted}");
}

#[test]
fn names_stay_text_in_the_c_file() {
    let about = About { program: "a\"\n#error */ ??/\\".into(), ..About::default() };
    let file = written(&steps_of(SAMPLE), &about, false);
    let text =
        c::program(&mut open(&file).unwrap(), "name", &["one\n#error two \\"], &mut Vec::new()).unwrap();
    assert!(
        text.starts_with(r#"// A part of the program "a\042\012\043error \052\057 \077\077\057\134""#),
        "{text}"
    );
    assert!(!text.contains("\n#error") && !text.contains("\\\n//"));
}

/// Stored files depend on these.
#[test]
fn the_digest_is_that_of_the_first_format() {
    assert_eq!([digest(b""), digest(b"cuprobe-recording")], [0x88c3_6e58_eaf9_d254, 0x3e6b_2065_32f3_d225]);
}

fn call(name: &str, number: u64, arguments: &[Option<Mark>], effects: Vec<Effect>) -> Step {
    let marks =
        (0..).step_by(8).zip(arguments).filter_map(|(offset, mark)| Some((offset, mark.clone()?))).collect();
    let arguments = Piece { bytes: [4, 0, 0, 0, 0, 0, 0, 0].repeat(11), marks };
    Step::Call(Call {
        number,
        thread: 0,
        symbol: Symbol::named(name).unwrap(),
        lookup: None,
        arguments,
        code: Some(0),
        effects,
    })
}

#[test]
fn a_result_is_left_out_if_it_reads_what_varies_even_if_it_agreed_in_every_replay() {
    let at = |object| Some(Mark::Refers(Reference::to(object)));
    let pointer = |marks: Vec<Option<Mark>>| {
        let marks = (0..).step_by(8).zip(marks.into_iter().flatten()).collect();
        Some(Mark::Points(Piece { bytes: vec![0; 16], marks }))
    };
    let allocate = |object: u32| {
        call(
            "cuMemAlloc_v2",
            object.into(),
            &[pointer(vec![Some(Mark::Allocates { object, bytes: 4, memory: Memory::Device })])],
            vec![],
        )
    };
    let launch = |number, objects: &[u32]| {
        let mut arguments = vec![None; 9];
        arguments.push(pointer(objects.iter().map(|&object| at(object)).collect()));
        call("cuLaunchKernel", number, &arguments, vec![])
    };
    let effect =
        |object| vec![Effect { span: Span { object, start: 0, end: 4 }, data: Some(Data::of(b"same")) }];
    let download = |number, object| {
        let check = Check { call: number, at: Reference::to(9), data: Data::of(b"same"), left_out: vec![] };
        [call("cuMemcpyDtoH_v2", number, &[at(9), at(object)], vec![]), Step::Check(check)]
    };
    // Launch 4 varies, 5 reads its result, and 6 reads nothing.
    let mut steps =
        vec![allocate(1), allocate(2), allocate(3), launch(4, &[1]), launch(5, &[1, 2]), launch(6, &[3])];
    steps.extend([download(7, 2), download(8, 3)].concat());
    let first = Sightings {
        effects: [(4, effect(1)), (5, effect(2)), (6, effect(3))].into(),
        ..Sightings::default()
    };
    let same_fill = Sightings { wrong_effects: [(4, effect(1))].into(), ..Sightings::default() };
    let replays = Replays { first, same_fill, other_fill: Sightings::default(), plain: Sightings::default() };
    let mut proof = Proof::new(replays, Totals { place_of_last_work: 9, ..Totals::default() });
    let kept: Vec<_> = steps.into_iter().flat_map(|step| proof.revise(step).ok().unwrap()).collect();

    let checked =
        kept.iter().filter_map(|step| if let Step::Check(check) = step { Some(check.call) } else { None });
    assert_eq!(Vec::from_iter(checked), [8]);
    let known = kept
        .iter()
        .filter_map(Step::call)
        .filter(|call| call.effects.iter().any(|effect| effect.data.is_some()));
    assert_eq!(Vec::from_iter(known.map(|call| call.number)), [6]);
}

#[test]
fn a_download_behind_a_flag_is_checked_even_if_the_flag_was_not_yet_seen_to_be_written() {
    let (context, landing, flag, source) = (1, 2, 3, 4);
    let at = |object| Some(Mark::Refers(Reference::to(object)));
    let download = |number| call("cuMemcpyDtoHAsync_v2", number, &[at(landing), at(source)], vec![]);
    let check = Check { call: 2, at: Reference::to(landing), data: Data::of(b"seen"), left_out: vec![] };
    let steps = [
        call("cuCtxSetCurrent", 1, &[at(context)], vec![]),
        Step::Allocate { object: landing, bytes: 4, lead: 0 },
        Step::Allocate { object: flag, bytes: 4, lead: 0 },
        download(2),
        call("cuStreamWriteValue32_v2", 3, &[None, at(flag)], vec![]),
        Step::Check(check.clone()),
        download(4),
    ];
    let mut arranger = Arranger::new(0);
    let arranged: Vec<_> = steps.into_iter().flat_map(|step| arranger.take(step)).collect();
    assert!(arranged.contains(&Step::Check(check)), "{arranged:?}");
}

#[test]
fn of_a_huge_allocation_only_the_used_part_is_watched_until_the_last_work() {
    const GIB: u64 = 1 << 30;
    let (pool, freed_pool, small) = (1, 2, 3);
    let mut pools = Pools::default();
    for (object, bytes) in [(pool, 64 * GIB), (freed_pool, 64 * GIB), (small, GIB / 2)] {
        let gives = Mark::Allocates { object, bytes, memory: Memory::Device };
        pools.follow(&call("cuMemAlloc_v2", object.into(), &[Some(gives)], vec![]));
    }
    let memset = |number, offset| {
        call("cuMemsetD8_v2", number, &[Some(Mark::Refers(Reference { object: pool, offset }))], vec![])
    };
    pools.follow(&memset(4, 5));
    pools.follow(&Step::Release { object: freed_pool });
    pools.follow(&memset(5, 64 * GIB - 4));
    pools.follow(&Step::Release { object: pool });

    let part = |start, end| Span { object: pool, start: start * GIB, end: end * GIB };
    assert_eq!(pools.parts_to_watch(part(0, 64), 4), [part(0, 2), part(63, 64)]);
    assert_eq!(pools.parts_to_watch(part(0, 64), 5), [part(0, 64)]);
    for other in [freed_pool, small].map(Span::whole) {
        assert_eq!(pools.parts_to_watch(other, 4), [other]);
    }
    let is_enough = |call, span| {
        let effects = [(call, vec![Effect { span, data: None }])].into();
        pools.were_watched_enough(&Sightings { effects, ..Sightings::default() })
    };
    assert!(is_enough(5, part(1, 2)));
    assert!(!is_enough(5, part(1, 3)), "something wrote far from every address");
    assert!(!is_enough(4, part(1, 2)), "the rest was never looked at");
}

#[test]
fn mapped_memory_is_a_pool_from_its_latest_mapping_on() {
    let region = Span { object: 1, start: 2 << 20, end: (2 << 20) + (1 << 30) };
    let mut pools = Pools::default();
    let names = ["cuMemMap", "cuMemsetD8_v2", "cuMemUnmap", "cuMemMap", "cuMemsetD8_v2", "cuMemsetD8_v2"];
    for (number, name) in (1..).zip(names) {
        let mut step = call(name, number, &[Some(Mark::Refers(region.first()))], vec![]);
        if let Step::Call(call) = &mut step {
            call.arguments.bytes[8..16].copy_from_slice(&region.bytes().to_le_bytes());
        }
        pools.follow(&step);
    }
    assert_eq!(pools.parts_to_watch(region, 2), [region]);
    assert_eq!(pools.parts_to_watch(region, 5), [Span::at(region.first(), 32 << 20)]);
}

/// Each entry is its kind, 1 for PTX or 2 for a cubin, and its architecture.
fn fatbin(entries: &[(u8, u8)]) -> Vec<u8> {
    let mut bytes =
        [&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0][..], &(72 * entries.len() as u64).to_le_bytes()].concat();
    for &(kind, architecture) in entries {
        let mut entry = [0; 72];
        (entry[0], entry[4], entry[8], entry[28]) = (kind, 64, 8, architecture);
        bytes.extend(entry);
    }
    bytes
}

#[test]
fn a_fatbin_keeps_only_what_this_gpu_can_use() {
    let all = fatbin(&[(2, 75), (2, 80), (2, 86), (2, 90), (1, 80), (1, 120)]);
    assert_eq!(
        image::length(|offset, count| &all[offset as usize..][..count as usize]),
        Some(all.len() as u64)
    );
    assert_eq!(image::for_architectures(&all, &[90]), Some(fatbin(&[(2, 90)])));
    assert_eq!(image::for_architectures(&all, &[89]), Some(fatbin(&[(2, 80), (2, 86), (1, 80)])));
    assert_eq!(image::for_architectures(&all, &[70]), None);
    assert!(
        image::needs_the_jit(&image::for_architectures(&all, &[100]).unwrap()) && !image::needs_the_jit(&all)
    );
}
