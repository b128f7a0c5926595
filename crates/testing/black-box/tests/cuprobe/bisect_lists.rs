//! `cuprobe bisect`: where its list comes from, and the lists that would give a wrong answer.

use super::bisect::{PLAIN, bisect, fails_if, listed, versions};
use crate::kit::*;

fn search_in(list: &str, flags: &[&str]) -> (Bench, Done) {
    let bench = listed(list, &fails_if("$v = 535.104.05 -o $v = 535.129.03", HANG));
    let ran = bisect(&bench, &[flags, &PLAIN].concat());
    (bench, ran)
}

#[test]
fn a_list_in_ls_order_is_refused_unless_it_is_meant() {
    let list = "535.104.05\n535.129.03\n535.54.03\n535.86.10\n";
    let (bench, ran) = search_in(list, &[]);
    ran.exits(2).says("535.129.03 on line 2 is newer than 535.54.03 on line 3").says("`sort -V`");
    assert!(!bench.path("state").exists());
    search_in(list, &["--as-listed"]).1.exits(0).omits("warning").ends("BISECT first-fixed=535.54.03 ");

    let others = [
        "1\n10\n2",
        "v1.10\nv1.9",
        "ubuntu22.04-535.104.05\nubuntu22.04-535.54.03",
        "535.104.05\n535.54.03\nlatest",
        "535.86.10\n535.54.03\n535.129.03",
        "x86_64-535.104.run\nx86_64-535.54.run",
    ];
    for list in others {
        search_in(list, &[]).1.exits(2).says("alphabetical");
    }
    for list in ["9\n10", "1a2b3c4\n2000000\n3aaaaaa", "b\na", "1.0-rc1\n1.0"] {
        search_in(list, &[]).1.ends("BISECT neither-end-fails").omits("warning");
    }
    search_in("550.1\n535.9\n560.1", &[]).1.says("warning: list: 550.1 on line 1 is newer").ends("BISECT ");
}

#[test]
fn a_list_with_the_newest_first_gets_a_warning_and_the_answer_in_words() {
    (search_in("535.129.03\n535.104.05\n535.86.10\n535.54.03\n", &[]).1.exits(0))
        .says("warning: list: the newest version comes first")
        .says("By version number, 535.86.10 is the last good version that was tested, and 535.104.05 the first bad one.")
        .ends("BISECT first-fixed=535.86.10 ");
}

#[test]
fn a_pasted_list_gets_a_message_that_names_the_cause() {
    let lists = [
        ("1a2b3c4 Fix the copy\n5d6e7f8 Add a copy", "git log --oneline"),
        ("* 1a2b3c4 (HEAD -> main) Fix\n* 5d6e7f8 Add", "git log --oneline"),
        ("535.54.03, 535.86.10, 550.1", "comma"),
        ("535.54.03,\n535.86.10", "comma"),
        ("535.54.03;2023-06-14\n535.86.10;2023-07-31", "comma"),
        ("\"535.54.03\"\n\"535.86.10\"", "quotes"),
        ("\u{201c}535.54.03\u{201d}\n\u{201c}535.86.10\u{201d}", "quotes"),
        ("- 535.54.03\n- 535.86.10", "bullet"),
        ("\u{2022}\t535.54.03\n\u{2022}\t535.86.10", "bullet"),
        ("1. 535.54.03\n2. 535.86.10", "bullet"),
    ];
    for (list, cause) in lists {
        search_in(list, &[]).1.exits(2).says("list: line 1: ").says(cause);
    }
    search_in("- a\n- b", &["--as-listed"]).1.ends("BISECT neither-end-fails");
}

/// A repository whose file `installed` counts from 1 to 8 along first parents. Step 6 is a merge.
fn repository() -> Bench {
    let bench = versions(0, &fails_if("$v -ge 6", HANG));
    let script = r#"set -e
        git init -q -b main; git config user.name Test; git config user.email test@example.invalid
        step() { echo $1 >installed; git add installed; git commit -qm "$2"; }
        for n in 1 2 3 4 5; do step $n "Step $n"; git tag v$n; done
        git checkout -qb side v5; step 0 Draft; git tag draft; step 6 Final
        git checkout -q main; git merge -q --no-ff -m 'Merge the $(bug)' side; git tag v6
        step 7 'Step 7'; step 8 'Step 8'"#;
    bench.sh(script).run().exits(0);
    bench
}

fn search_commits(bench: &Bench, range: &str) -> Done {
    let flags = ["--state=state", "--end-runs=5", "--switch=git checkout -q {}", "--", "./p"];
    bench.run(&[&["bisect", &format!("--commits={range}")], &flags[..]].concat())
}

#[test]
fn commits_come_from_git_along_first_parents() {
    let bench = repository();
    let merge = bench.command_of("git").args(["rev-parse", "v6"]).run().stdout;
    // By the second time, the hook has moved HEAD.
    for _ in 0..2 {
        (search_commits(&bench, "v1..HEAD").exits(0))
            .says("(Merge the $(bug)) is the first bad version; ")
            .says("(Step 5) is the last good one.")
            .ends(&format!("BISECT first-bad={} ", merge.trim()));
    }
}

#[test]
fn a_range_that_makes_no_list_is_refused() {
    let bench = repository();
    let ranges = [
        ("v1", "expected OLD..NEW"),
        ("v1...v5", "expected OLD..NEW"),
        ("v5..v1", "the older one comes first"),
        ("v1..typo", "git finds no commit typo"),
        ("--output=pwned..v5", "git finds no commit"),
        ("draft..main", "not among the first parents"),
    ];
    for (range, message) in ranges {
        search_commits(&bench, range).exits(2).says(message);
    }
    bench.run(&["bisect", "--state=state", "--manual", "--", "./p"]).exits(2).says("either --versions");
    bisect(&bench, &["--commits=v1..v5", "--manual", "--", "./p"]).exits(2).says("either --versions");
    assert!(!bench.path("state").exists() && !bench.path("pwned").exists());
}
