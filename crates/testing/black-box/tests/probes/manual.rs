//! What the manual says that a program can check.

use crate::kit::*;
use regex_lite::Regex;
use std::path::Path;
use std::process::Command;

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

#[test]
fn every_probe_has_a_symptom_that_leads_to_it() {
    let page = read("docs/reproducing.md");
    for name in all_probes() {
        let is_named = |line: &str| line.starts_with('|') && line.contains(&format!("`{name}"));
        assert!(page.lines().any(is_named), "docs/reproducing.md lacks {name}");
    }
}

/// As GitHub derives them from the headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_in_the_checkout_and_in_the_archive() {
    let elsewhere = tempfile::tempdir().unwrap();
    let pages = [manual_pages(&root()), manual_pages(&unpack_archive("x86_64", elsewhere.path()))].concat();
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let mut broken = Vec::new();
    for page in pages {
        for found in link.captures_iter(&read(&page)) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has = |anchor: &str| anchors(&read(&target)).iter().any(|other| other == anchor);
            if !target.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn make_run_ends_with_a_summary_that_names_the_probes_that_failed() {
    let script = Command::new(root().join("scripts/run-probes.sh"));
    let done = with_fault(script, "flat-launch").run();
    assert_eq!(done.status.code(), Some(1));
    done.has("wedge_ab +OK ").has("launch_abi +FAIL ").has("FAILED:.* launch_abi").lacks("CASE |SIMULATED");
}

#[test]
fn make_run_leaves_out_runtime_start_on_the_simulator_and_says_so() {
    if !probe("wedge_ab").env_clear().run().stdout.contains("reason=no-library") {
        return say_skipped("a test of make run", "this machine has a libcuda");
    }
    let done = Command::new(root().join("scripts/run-probes.sh")).env_remove("LD_LIBRARY_PATH").run();
    done.has("RUN ok=18 failed=0 skipped=1 ").has("Left out: runtime_start").has("SIMULATED");
    assert!(done.status.success());
}
