//! What holds for every script. Each test draws its scripts from fixed seeds.

#![allow(clippy::unwrap_used)]

use sequence::{
    Block, Data, Feature, Features, Plan, Random, Script, SetAside, Shrinker, Step, generate, mix_bytes,
};

/// Programs grow with their number, and the costly features have their turns below 1200.
fn programs(seed: u64, step: usize) -> impl Iterator<Item = Script> {
    (0..1200).step_by(step).map(move |number| generate(seed, number, &SetAside::default()))
}

#[track_caller]
fn assert_fit_for_the_real_driver(script: &Script) {
    match Plan::of(script, 1) {
        Ok(plan) => assert_eq!(plan.early_upload, None, "{script}"),
        Err(refusal) => panic!("{refusal}\n{script}"),
    }
}

#[test]
fn every_generated_program_is_valid_and_its_text_parses_as_the_same_steps() {
    let mut used = Features::default();
    for script in programs(1, 1).chain(programs(2, 5)) {
        assert_fit_for_the_real_driver(&script);
        assert_eq!(script.to_string().parse(), Ok(script.clone()));
        used = used.union(Features::of_script(&script));
    }
    for &feature in Feature::ALL {
        assert!(used.has(feature), "no program uses {feature:?}");
    }
}

#[test]
fn the_search_runs_kernels_on_pinned_memory_and_follows_a_graph_with_each_kind_of_wait() {
    let mut unseen = vec!["kernel", "sync", "sync null", "sync s", "sync e", "query s", "query e", "wait"];
    for script in programs(1, 1) {
        let text = script.to_string();
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        for name in lines.iter().filter_map(|line| line.strip_prefix("pinned ")?.split(' ').next()) {
            if lines.iter().any(|line| line.starts_with(&format!("launch bump {name} "))) {
                unseen.retain(|what| *what != "kernel");
            }
        }
        // An event is recorded before it is waited for.
        for steps in lines.windows(3).filter(|steps| steps[0].starts_with("replay")) {
            let next = if steps[1].starts_with("record") { steps[2] } else { steps[1] };
            unseen.retain(|wait| !next.starts_with(wait));
        }
    }
    assert_eq!(unseen, [""; 0]);
}

#[test]
fn a_program_follows_from_its_seed_and_number_alone() {
    let program = |seed, number| generate(seed, number, &SetAside::default());
    assert_eq!(program(7, 500), program(7, 500));
    assert_ne!(program(7, 500), program(8, 500));
    assert_ne!(program(7, 500), program(7, 501));
}

#[test]
fn no_program_has_all_the_features_of_a_kind_that_is_set_aside() {
    let kind = Features::default().with(Feature::Mapped).with(Feature::AsyncDownload);
    assert!(programs(3, 7).any(|script| Features::of_script(&script).includes(kind)));

    let set_aside = SetAside { kinds: vec![kind], since: 0 };
    let mut used = Features::default();
    for number in (0..1200).step_by(7) {
        let features = Features::of_script(&generate(3, number, &set_aside));
        assert!(!features.includes(kind), "program {number}");
        used = used.union(features);
    }
    assert!(used.includes(kind), "each feature is still used without the other");
}

#[test]
fn whatever_the_answers_every_proposal_is_valid_and_the_shrinker_ends() {
    let mut proposals = 0;
    for (script, series) in programs(4, 10).take(50).zip(0..) {
        let mut answers = Random::new(4, series);
        let mut shrinker = Shrinker::new(&script);
        while let Some(proposal) = shrinker.proposal() {
            assert_fit_for_the_real_driver(proposal);
            assert_eq!(proposal.to_string().parse().as_ref(), Ok(proposal));
            shrinker.answer(answers.one_in(6));
            proposals += 1;
        }
        assert_fit_for_the_real_driver(shrinker.best());
        assert!(shrinker.best().step_count() <= script.step_count() + 1);
    }
    assert!(proposals > 500, "{proposals}");
}

#[test]
fn a_script_that_fails_for_one_feature_shrinks_to_little_else() {
    let has_it = |script: &Script| Features::of_script(script).has(Feature::AsyncMemset);
    let mut count = 0;
    for script in programs(5, 23).take(30).filter(has_it) {
        let mut shrinker = Shrinker::new(&script);
        while let Some(proposal) = shrinker.proposal() {
            shrinker.answer(has_it(proposal));
        }
        let best = shrinker.best();
        assert!(has_it(best) && best.step_count() <= 4, "{best}");
        count += 1;
    }
    assert!(count >= 5);
}

#[test]
fn a_race_that_a_slower_host_would_lose_gets_a_delay() {
    let race = "launch bump a in s\nsync s\nread a\n";
    for many_objects in ["", "repeat 64 {\n    event e\n}\n"] {
        let script = format!("pinned a 4K\nstream s\n{many_objects}{race}");
        let is_failure = |text: String| {
            let needed = [many_objects, "launch bump a in s\n", "sync s\nread a"];
            let has_the_race = needed.iter().all(|part| text.contains(part));
            has_the_race && (!text.contains("sleep") || text.contains("delay 2ms in s\nlaunch"))
        };
        let mut shrinker = Shrinker::new(&script.parse().unwrap());
        while let Some(proposal) = shrinker.proposal() {
            shrinker.answer(is_failure(proposal.to_string()));
        }
        assert_eq!(shrinker.best().to_string(), script.replace("launch", "delay 2ms in s\nlaunch"));
        assert!(!shrinker.needed_features().has(Feature::Delay));
    }
}

#[test]
fn many_steps_that_only_add_up_to_a_count_become_one() {
    let script = format!("device d 4K\nrepeat 2 {{\n{}}}\n", "launch bump d\n".repeat(32));
    let has_64_launches = |script: &Script| {
        let passes = script.steps.iter().find_map(|step| match step {
            Step::Open(Block::Repeat(count)) => Some(*count),
            _ => None,
        });
        passes.unwrap_or(1) * script.to_string().matches("launch bump").count() >= 64
    };
    let mut shrinker = Shrinker::new(&script.parse().unwrap());
    while let Some(proposal) = shrinker.proposal() {
        shrinker.answer(has_64_launches(proposal));
    }
    assert_eq!(shrinker.best().to_string(), "device d 4K\nrepeat 64 {\n    launch bump d\n}\n");
}

#[test]
fn a_script_is_repeated_only_in_ways_that_can_fail_in_every_pass() {
    let forms = |text: &str| text.parse::<Script>().unwrap().repeated(9).len();
    assert_eq!(forms("device d 4K\npinned h 4K\nlaunch bump d\ndownload d to h\nread h"), 2);
    assert_eq!(forms("device d 4K\npinned h 4K\ndownload d to h\nread h"), 1, "only with new buffers");
}

#[test]
fn mangled_text_is_parsed_and_modelled_or_refused_with_one_of_its_lines() {
    const ODD_WORDS: [&str; 24] = [
        "",
        "{",
        "}",
        "\n",
        "\r",
        "\0",
        "é",
        "\u{feff}",
        "#",
        "in",
        "to",
        "null",
        "per-thread",
        "0",
        "-1",
        "256M",
        "4294967295",
        "18446744073709551615",
        "d1+268435456",
        "bytes=0",
        "bytes=",
        "grid=65535,65535,65535",
        "block=1,1,1,1",
        "repeat 9 {\n",
    ];
    let mut random = Random::new(6, 0);
    let (mut accepted, mut refused) = (0, 0);
    for script in programs(6, 2).take(150) {
        let text = script.to_string().replace('\n', " \n ");
        let words: Vec<_> = text.split(' ').collect();
        for _ in 0..40 {
            let mut mangled = words.clone();
            for _ in 0..random.within(1..=2) {
                let others: &[&str] = if random.one_in(2) { &ODD_WORDS } else { &words };
                mangled[random.within(0..=words.len() - 1)] = *random.pick(others);
            }
            let text = mangled.join(" ");
            match text.parse().and_then(|script| Plan::of(&script, 1)) {
                Ok(_) => accepted += 1,
                Err(refusal) => {
                    assert!(
                        (1..=text.split(['\n', '\r']).count()).contains(&refusal.line),
                        "{refusal}\n{text}"
                    );
                    refused += 1;
                }
            }
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} {refused}");
}

#[test]
fn the_formula_for_contents_agrees_with_copying_and_mixing_the_bytes_themselves() {
    let mut random = Random::new(7, 0);
    for round in 0..600 {
        let mut data = match round % 3 {
            0 => Data::noise(random.word()),
            1 => Data::noise(u64::MAX - random.within(0..=200) as u64),
            _ => Data::filled(random.word() as u32, *random.pick(&[1, 2, 4])),
        };
        let (mut offset, count) = (random.within(0..=99), random.within(1..=99));
        let mut bytes: Vec<_> = (offset..offset + count).map(|at| data.byte(at)).collect();
        for _ in 0..4 {
            assert_eq!(data.bytes(offset, count), bytes);
            let (target, key) = (random.within(0..=99), random.word() as u32);
            data = data.moved(offset, target);
            offset = target;
            if random.one_in(2) {
                data = data.mixed(key, offset);
                mix_bytes(&mut bytes, key);
            }
        }
        assert!(data.matches(offset, &bytes));
        bytes[random.within(0..=count - 1)] ^= 1 << random.within(0..=7);
        assert!(!data.matches(offset, &bytes));
    }
}
