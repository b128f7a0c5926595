//! Holds every recipe against the description. The simulator runs only some of them.

use crate::answers::{Wish, wish_in};
use crate::callbacks;
use crate::library::meant_by;
use crate::recipe::{Book, CallStep, Recipe, Step, Word};
use crate::values::{BUILT_IN, literal};
use probe_core::driver::abi::base_name;
use probe_core::driver::described::{Arguments, Given, has_member};
use probe_core::driver::description::CALLS;
use std::collections::BTreeSet;

fn calls_in(recipe: &Recipe) -> impl Iterator<Item = &CallStep> {
    recipe.lines.iter().filter_map(|line| match &line.step {
        Step::Call(call) | Step::Finally(call) | Step::IfStopped(call) => Some(call),
        _ => None,
    })
}

/// A variable stands for the first value of its `each`, or else for 1.
fn stand_in(recipe: &Recipe, word: Word) -> Given {
    if let Some(list) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return Given::List(list.split(',').map(|word| stand_in(recipe, word)).collect());
    }
    let first_value = recipe.lines.iter().find_map(|line| match &line.step {
        Step::Each(name, values) if *name == word => literal(values[0]),
        _ => None,
    });
    first_value.or(literal(word).filter(|_| !word.starts_with('"'))).unwrap_or(Given::Number(1))
}

#[test]
fn every_key_names_something_in_a_form_of_its_call() {
    let book = Book::read();
    for recipe in book.cases.iter().chain(&book.fixtures) {
        for step in calls_in(recipe) {
            let settings: Vec<_> =
                step.settings.iter().map(|&(key, word)| (key, stand_in(recipe, word))).collect();
            let forms = meant_by(step.name);
            let unused: Vec<_> =
                forms.iter().map(|call| Arguments::new(call, &settings).unused_keys()).collect();
            for (key, _) in &settings {
                assert!(
                    unused.iter().any(|keys| !keys.contains(key)),
                    "{}: {} {key}",
                    recipe.name,
                    step.name
                );
            }
            for (key, _) in step.answers.iter().copied().map(wish_in) {
                assert!(
                    forms.iter().any(|call| has_member(call, key)),
                    "{}: {} -> {key}",
                    recipe.name,
                    step.name
                );
            }
        }
        for name in recipe.any_answer.iter().chain(&recipe.always_valid) {
            assert!(
                meant_by(recipe.subject()).iter().any(|call| has_member(call, name)),
                "{}: {name}",
                recipe.name
            );
        }
    }
}

#[test]
fn every_variable_is_given_a_value_somewhere() {
    let book = Book::read();
    let names_set_in = |recipe: &Recipe| {
        let mut names = vec![recipe.name];
        for line in &recipe.lines {
            if let Step::Each(name, _)
            | Step::Let(name, _)
            | Step::DeviceBuffer(name, _)
            | Step::HostBuffer(name, _) = line.step
            {
                names.push(name);
            }
        }
        for (_, wish) in calls_in(recipe).flat_map(|step| step.answers.iter().copied().map(wish_in)) {
            if let Wish::Bind(name) = wish {
                names.push(name);
            }
        }
        names
    };
    let mut everywhere: Vec<_> = book.fixtures.iter().flat_map(names_set_in).chain(BUILT_IN).collect();
    everywhere.extend([
        "address",
        "host",
        "node",
        "exec",
        "block",
        "link",
        "texture",
        "surface",
        "ptx_bytes",
    ]);
    for recipe in &book.cases {
        let own = names_set_in(recipe);
        let values = calls_in(recipe).flat_map(|step| &step.settings).map(|(_, word)| *word);
        for word in values
            .filter(|word| !word.starts_with('"'))
            .flat_map(|word| word.split(['[', ',', ']', '+', '*']))
        {
            let is_known = word.is_empty() || literal(word).is_some() || callbacks::named(word).is_some();
            assert!(is_known || own.contains(&word) || everywhere.contains(&word), "{}: {word}", recipe.name);
        }
    }
}

#[test]
fn at_least_300_calls_have_a_case_and_so_has_each_that_real_programs_make() {
    let book = Book::read();
    let subjects: BTreeSet<_> = book.cases.iter().map(|case| base_name(case.subject_as_written())).collect();
    assert!(subjects.len() >= 300, "only {}", subjects.len());
    let common: BTreeSet<_> =
        CALLS.iter().filter(|call| call.is_common).map(|call| base_name(call.symbol)).collect();
    // Its tables are private, so only the CUDA runtime can use one. `runtime_start` does.
    assert_eq!(Vec::from_iter(common.difference(&subjects)), [&"cuGetExportTable"]);
}
