//! A comparison as plain text or as Markdown.

use super::comparison::{Change, Comparison, Difference};
use super::page::{Page, code_block};
use super::run::Run;
use crate::cli::text::group_by;
use std::collections::BTreeSet;

/// Runs with the same results share a column. Past this many, only the changes are listed.
const MOST_COLUMNS: usize = 6;
const MOST_VALUES: usize = 6;

const CHANGES: [(Change, &str, &str); 5] = [
    (Change::Regressed, "Regressed", "regressed"),
    (Change::FailingDifferently, "Failing differently", "different"),
    (Change::Fixed, "Fixed", "fixed"),
    (Change::Missing, "Missing", "missing"),
    (Change::New, "Without a result in the first run", "new"),
];

impl Page {
    fn results(&mut self, comparison: &Comparison) {
        let texts = |run: &Run| comparison.probes.iter().map(|p| run.cell(p).text).collect();
        let (base, others) = comparison.runs.split_at(1);
        let mut columns: Vec<(Vec<String>, _)> = names_by(base, texts);
        columns.extend(names_by(others, texts));
        if columns.len() > MOST_COLUMNS {
            return;
        }
        let heads = columns.iter().map(|(_, names)| self.group(names));
        let mut rows = vec![["probe".into()].into_iter().chain(heads).collect()];
        for (index, probe) in comparison.probes.iter().enumerate() {
            let cells = columns.iter().map(|(texts, _)| self.literal(&texts[index]));
            rows.push([self.literal(probe)].into_iter().chain(cells).collect());
        }
        self.blocks.push(self.table(&rows));
    }

    fn differences(&mut self, comparison: &Comparison, change: Change, title: &str) {
        let mut lines = Vec::new();
        let mut explained = Vec::new();
        for Difference { pair, runs, .. } in
            comparison.differences.iter().filter(|found| found.change == change)
        {
            let [title, before, after] =
                [&pair.title, &pair.before.text, &pair.after.text].map(|text| self.literal(text));
            lines.push(format!("- {title}: {before} -> {after} in {}", self.list(runs)));
            if self.is_markdown
                && !pair.after.details.is_empty()
                && !explained.contains(&&pair.after.signatures)
            {
                explained.push(&pair.after.signatures);
                lines.push(format!("\n{}\n", code_block(&pair.after.details, 2)));
            }
        }
        if !lines.is_empty() {
            self.section(title, lines.join("\n").trim_end().into());
        }
    }

    fn environment(&mut self, runs: &[Run]) {
        let names: BTreeSet<_> = runs.iter().flat_map(|run| run.environment.keys()).collect();
        let head = |words: &[&str]| vec![words.iter().map(|&word| word.into()).collect()];
        let (mut differing, mut shared) = (head(&["what", "value", "in"]), head(&["what", "value"]));
        for name in names {
            let values = names_by(runs, |run| run.environment.get(name).cloned());
            for (value, runs) in values.iter().take(MOST_VALUES) {
                let value = value.as_ref().map_or("(none)".into(), |value| self.literal(value));
                match values.len() {
                    1 => shared.push(vec![self.literal(name), value]),
                    _ => differing.push(vec![self.literal(name), value, self.group(runs)]),
                }
            }
            if values.len() > MOST_VALUES {
                let rest = format!("({} more values)", values.len() - MOST_VALUES);
                differing.push(vec![self.literal(name), rest, String::new()]);
            }
        }
        if differing.len() > 1 {
            self.section("What differed", self.table(&differing));
        }
        // Whoever reads a bug report does not know the machines.
        if self.is_markdown && shared.len() > 1 {
            self.section("What was the same", self.table(&shared));
        }
    }
}

fn names_by<K: PartialEq>(runs: &[Run], key: impl Fn(&Run) -> K) -> Vec<(K, Vec<&str>)> {
    group_by(runs.iter().map(|run| (key(run), run.name.as_str())))
}

pub fn page(comparison: &Comparison, is_markdown: bool) -> String {
    let mut page = Page { is_markdown, blocks: Vec::new() };
    page.results(comparison);
    for (change, title, _) in CHANGES {
        page.differences(comparison, change, title);
    }
    if !comparison.unrelated.is_empty() {
        page.section("No tested probe in common with the first", page.list(&comparison.unrelated));
    }
    for run in comparison.unreached {
        let why = page.literal(run.why_not_reached.as_deref().unwrap_or_default());
        page.blocks.push(format!("Not reached: {}: {why}", page.literal(&run.name)));
    }
    page.environment(comparison.runs);
    let counts = CHANGES.map(|(change, _, key)| format!("{key}={}", comparison.count(change)));
    page.blocks.push(page.literal(&format!("COMPARE {}", counts.join(" "))));
    page.blocks.join("\n\n")
}
