//! One run as a bug report, in Markdown.

use super::page::{Page, code_block};
use super::run::{UNFINISHED, environment};
use crate::report::{Report, findings};
use crate::result::OWN_RESULT;

pub fn page(report: &Report) -> String {
    let mut page = Page { is_markdown: true, blocks: Vec::new() };
    let row = |words: &[&str]| words.iter().map(|&word| word.into()).collect::<Vec<String>>();

    let mut results = vec![row(&["probe", "result", "cases"])];
    for result in &report.results {
        let status = if report.is_running(result) { UNFINISHED } else { result.status().word() };
        results.push(row(&[&page.literal(&report.title(result, OWN_RESULT)), status, &result.case_counts()]));
    }
    page.section("Results", page.table(&results));
    if let Some(why) = &report.stopped {
        page.blocks.push(format!("The run stopped early: {}", page.literal(why)));
    }
    for finding in findings(report, |_, _| true) {
        page.section(&page.literal(&finding.heading()), code_block(&finding.details(), 0));
    }

    let mut facts = vec![row(&["what", "value"])];
    facts.extend(report.label.iter().map(|label| row(&["label", &page.literal(label)])));
    for (name, value) in environment(report) {
        facts.push(vec![page.literal(&name), page.literal(&value)]);
    }
    page.section("Environment", page.table(&facts));
    page.blocks.join("\n\n")
}
