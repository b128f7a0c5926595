//! Claim: each call of the driver API does what the reference says, in each of its forms.
//!
//! A case is a short recipe in `recipes/`, which makes its call validly and checks the effect. All else comes from
//! the description of the API: the older forms, the canaries, the odd arguments and the cleaning up.
//! `recipe.rs` explains the recipes.

mod answers;
mod bench;
mod buffers;
mod callbacks;
mod calls;
mod library;
mod oddities;
mod recipe;
mod values;
#[cfg(test)]
mod well_formed;

use bench::{Bench, Lasting};
use library::forms_of_subject;
use probe_core::contract::Head;
use probe_core::driver::DefaultStream;
use probe_core::{Outcome, Run, Stop, TestCase, say};
use recipe::{Book, Recipe};
use std::cell::RefCell;
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    let book = Book::read();
    // Each worker starts with a copy of this while it is still empty.
    let lasting = RefCell::default();
    let cases: Vec<_> = book.cases.iter().map(|recipe| case_of(recipe, &book, &lasting)).collect();
    PROBE.run_cases(&cases)
}

fn case_of<'a>(recipe: &'a Recipe, book: &'a Book, lasting: &'a RefCell<Lasting>) -> TestCase<'a> {
    let sweep = move |run: &Run| in_each_form(run, recipe, book, &mut lasting.borrow_mut());
    let mut case = TestCase::new(recipe.name, recipe.claim, sweep).in_family(recipe.family);
    for &need in &recipe.needs {
        case = case.needs(need);
    }
    if cfg!(debug_assertions) {
        let kind = if recipe.has_visible_effect { "skip" } else { "error" };
        case = case.catches(format!("{kind} call={}", recipe.subject()).leak(), "any verdict");
    }
    case
}

/// The newest form comes first. An older one may be unsupported, and is then passed over.
fn in_each_form(run: &Run, recipe: &Recipe, book: &Book, lasting: &mut Lasting) -> Outcome {
    let by_look_up =
        recipe.is_looked_up.then(|| run.by_runtime_route(run.cuda_version(), DefaultStream::Legacy));
    let forms = forms_of_subject(
        by_look_up.as_ref().unwrap_or(run),
        run.cuda_version(),
        recipe.subject_as_written(),
    )?;
    for (index, form) in forms.into_iter().enumerate() {
        match Bench::new(run, book, recipe, lasting, form, index == 0).follow_recipe() {
            Err(Stop::Skip(reason)) if index > 0 => {
                say!("{} {} was not tested: {reason}", Head::Note, form.symbol);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}
