//! `cuprobe bisect`: its answers.

use crate::kit::*;

pub const BISECT: [&str; 5] = ["bisect", "--versions", "list", "--state", "state"];
pub const PLAIN: [&str; 4] = ["--end-runs=5", "--", "./p", "{}"];
/// Like `COUNT`, but for each version by itself.
pub const COUNT_BY_VERSION: &str = "echo >>runs$v; n=$(wc -l <runs$v)\n";

/// This list of versions, and a probe `./p VERSION` that passes unless `body` exits first.
pub fn listed(list: impl AsRef<[u8]>, body: &str) -> Bench {
    let bench = Bench::new();
    bench.write("list", list);
    bench.script("p", &format!("v=${{1:-$(cat installed)}}\n{body}\n{PASS}"));
    bench
}

/// The same with versions 1 to `count`.
pub fn versions(count: u32, body: &str) -> Bench {
    listed((1..=count).map(|n| format!("{n}\n")).collect::<String>(), body)
}

pub fn fails_if(test: &str, failure: &str) -> String {
    format!("if [ {test} ]; then {failure}; fi\n")
}

pub fn bisect(bench: &Bench, args: &[&str]) -> Done {
    bench.run(&[&BISECT, args].concat())
}

pub fn search(count: u32, body: &str, flags: &[&str]) -> Done {
    bisect(&versions(count, body), &[flags, &["--end-runs=14", "--", "./p", "{}"]].concat())
}

#[test]
fn finds_the_first_bad_and_the_first_fixed_version() {
    let ran = search(32, &fails_if("$v -ge 21", WRONG_DATA), &[]);
    ran.exits(0).ends("BISECT first-bad=21 confidence=0.99").says(" switches=7 runs=");
    ran.says("\n20 good 0 14 0 0\n21 bad 5 0 0 0 wrong-data stage=launch");
    search(8, &fails_if("$v -lt 3", "exit 1"), &[]).exits(0).ends("BISECT first-fixed=3 ");
}

#[test]
fn a_flaky_failure_that_varies_after_its_first_word_is_one_failure() {
    let flake = "echo VERDICT wrong-data first=$n; echo STATUS FAIL; exit 1";
    let body = COUNT_BY_VERSION.to_owned() + &fails_if("$v -ge 6 -a $((n % 5)) = 0", flake);
    search(8, &body, &[]).exits(0).ends("BISECT first-bad=6 ").says("\n6 bad 5 20 ");
}

#[test]
fn it_says_when_neither_end_fails_or_both_do() {
    search(8, "", &[]).exits(1).says("14 runs of 1 and 14 runs of 8").ends("BISECT neither-end-fails");
    search(8, HANG, &[]).exits(1).ends("BISECT both-ends-fail switches=2");
    search(8, NO_DEVICE, &[]).exits(125).ends("BISECT untestable");
}

#[test]
fn bad_picks_one_of_two_failures() {
    let body = fails_if("$v = 1", HANG) + &fails_if("$v -ge 6", WRONG_DATA);
    search(8, &body, &[]).exits(1).says("--bad").ends("BISECT both-ends-fail");
    search(8, &body, &["--bad", "stage=launch"]).exits(0).ends("BISECT first-bad=6 ").says("\n1 untestable");
    search(8, &body, &["--bad", "hang"]).exits(0).ends("BISECT first-fixed=2 ");
    search(8, &fails_if("$v -ge 4", "echo slow path"), &["--bad=slow path"]).ends("BISECT first-bad=4 ");
}

#[test]
fn bad_can_choose_a_failure_to_start() {
    let body = fails_if("$v -ge 4", &format!("echo CUDA_ERROR none found; {NO_DEVICE}"));
    search(8, &body, &["--bad=no-driver"]).exits(0).ends("BISECT first-bad=4 ");
    search(8, &body, &["--bad=none found"]).exits(0).ends("BISECT first-bad=4 ");
    search(8, &body, &[]).says("give --bad no-driver").ends("BISECT neither-end-fails");
    // Where the text has chosen a failure of a driver that starts, one that does not start is untestable.
    let error = fails_if("$v -ge 6", "echo CUDA_ERROR unknown error; exit 1");
    let body = fails_if("$v = 4", &format!("echo CUDA_ERROR none found; {NO_DEVICE}")) + &error;
    search(8, &body, &["--bad=CUDA_ERROR"]).says("\n4 untestable").ends("BISECT first-bad=6 ");
}

#[test]
fn another_failure_that_comes_first_does_not_hide_the_one_searched_for() {
    let body = fails_if("$v -ge 3 -a ! -e seen$v", &format!("touch seen$v; {HANG}"))
        + &fails_if("$v -ge 3", WRONG_DATA);
    search(4, &body, &["--bad=wrong-data"]).exits(0).says("\n3 bad 5 0 1 ").ends("BISECT first-bad=3 ");
}

#[test]
fn untestable_versions_are_never_bad() {
    let bad = fails_if("$v -ge 6", WRONG_DATA);
    let ends = fails_if("$v -le 2 -o $v = 9", NO_DEVICE) + &bad;
    search(9, &ends, &[]).exits(0).ends("BISECT first-bad=6 ").says("\n9 untestable");
    let hidden = fails_if("$v = 4", HANG) + &fails_if("$v = 5", UNSUPPORTED) + &bad;
    search(9, &hidden, &[]).exits(1).says("fails in another way: hang").ends("BISECT first-bad-range=4..6 ");
    let fixed = fails_if("$v = 4", NO_DEVICE) + &fails_if("$v -lt 4", HANG);
    search(9, &fixed, &[]).exits(1).ends("BISECT first-fixed-range=4..5 ");
}

#[test]
fn a_retried_end_that_fails_in_another_way_moves_inward() {
    for (end, bad, answer) in [(8, "$v -ge 5", "first-bad=5 "), (1, "$v -le 4", "first-fixed=5 ")] {
        let at_end = fails_if(&format!("$v = {end} -a ! -e mended"), NO_DEVICE)
            + &fails_if(&format!("$v = {end}"), HANG);
        let bench = versions(8, &(at_end + &fails_if(bad, WRONG_DATA)));
        let answer = format!("BISECT {answer}");
        bisect(&bench, &PLAIN).exits(0).ends(&answer);
        bench.write("mended", "");
        (bisect(&bench, &["--end-runs=5", "--retry-untestable", "--", "./p", "{}"]).exits(0))
            .says("fails in another way: hang")
            .ends(&answer);
    }
}

#[test]
fn the_hook_runs_once_for_each_switch_and_may_fail() {
    let bench = versions(16, &fails_if("$v -ge 12", HANG));
    let hook = "echo {} >>log; [ {} != 12 -o -e mended ] && echo {} >installed";
    let ran = bisect(&bench, &["--switch", hook, "--", "./p"]);
    ran.exits(1).says("12 untestable 0 0 0 0 will not install").ends("BISECT first-bad-range=12..13 ");
    ran.says(&format!(" switches={} ", bench.read("log").lines().count()));
    bench.write("mended", "");
    bisect(&bench, &["--switch", hook, "--retry-untestable", "--", "./p"]).ends("BISECT first-bad=12 ");
}

#[test]
fn a_driver_version_must_be_what_the_driver_line_shows() {
    let body = "library=$v; kernel=$v; [ $v = 570.1 ] && library=590.1; [ $v = 580.1 ] && kernel=590.1
        echo DRIVER api=13.0 version=$library kernel=$kernel path=/x";
    let body = format!("{body}\n{}", fails_if("$library = 590.1", HANG));
    let answer = |args: &[&str]| bisect(&listed("560.1\n570.1\n580.1\n590.1\n", &body), args);
    let hook = "--switch=echo {} >installed";
    (answer(&[hook, "--", "./p"]).ends("BISECT first-bad-range=570.1..590.1 "))
        .says("the DRIVER line shows version=590.1")
        .says("the DRIVER line shows kernel=590.1");
    answer(&[hook, "--verify=library", "--", "./p"]).ends("BISECT first-bad=590.1 ");
    answer(&["--", "./p", "{}"]).ends("BISECT first-bad=590.1 ");
}

#[test]
fn branches_are_driver_versions_and_build_numbers_are_not() {
    for (list, answer) in [("570\nR580\n590", "untestable"), ("570\n571\n572", "neither-end-fails")] {
        let bench = listed(list, "echo DRIVER version=580.178.04");
        bisect(&bench, &["--end-runs=1", "--", "./p", "{}"]).ends(&format!("BISECT {answer}"));
    }
}

#[test]
fn manual_mode_asks_for_one_version_at_a_time() {
    let bench = versions(8, &fails_if("$v -ge 6", HANG));
    let mut flags = vec!["--manual", "--", "./p"];
    for _ in 0..8 {
        let ran = bisect(&bench, &flags);
        let Some((_, rest)) = ran.stdout.split_once("BISECT install=") else {
            ran.exits(0).says("1 untestable").ends("BISECT first-bad=6 ");
            return;
        };
        ran.exits(3);
        flags.retain(|&flag| flag != "--skip");
        match rest.split(' ').next().unwrap() {
            "1" => flags.insert(0, "--skip"),
            version => bench.write("installed", version),
        }
    }
    panic!("no answer");
}

#[test]
fn manual_mode_asks_again_for_a_version_that_was_not_installed() {
    let bench = listed("560.1\n570.1\n580.1\n", "echo DRIVER version=500.1");
    let step = || bisect(&bench, &["--manual", "--", "./p", "x"]);
    step().ends("BISECT install=560.1 ");
    step().says("shows another version").ends("BISECT install=560.1 ");
    step().says("560.1 untestable").ends("BISECT install=570.1 ");
}

#[test]
fn labels_stay_text_in_commands() {
    let bench = Bench::new();
    bench.write("list", format!("old\n{AWKWARD}\n"));
    let hook = r#"printf '%s\n' {} "<{}>" '({})' >installed"#;
    let script = r#"printf '%s\n' {} "$0" >tested; [ "{}" = old ]"#;
    bisect(&bench, &["--end-runs=5", "--switch", hook, "--", "sh", "-c", script, "={}"]).exits(0);
    assert_eq!(bench.read("installed"), format!("{AWKWARD}\n<{AWKWARD}>\n({AWKWARD})\n"));
    assert_eq!(bench.read("tested"), format!("{AWKWARD}\n={AWKWARD}\n"));
    assert!(!bench.path("pwned").exists());
}

#[test]
fn a_list_as_people_type_it_reads_as_a_clean_one() {
    let typed = "\u{feff}# drivers\r\n\r\n  1 \r\n2\t# fine\r\n\u{a0}pr#3\r4";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for list in [typed.as_bytes(), &utf16] {
        let bench = listed(list, "");
        bisect(&bench, &["--manual", "--", "./p"]).exits(3);
        bench.holds("state", r#""versions":["1","2","pr#3","4"]"#);
    }
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let bench = versions(0, "");
    let lists = [
        ("1\n2\n\n 1\n", "list: line 4: 1 is a duplicate of line 1"),
        ("1\n", "has 1"),
        ("1\n\0\n", "line 2"),
    ];
    for (list, message) in lists {
        bench.write("list", list);
        bisect(&bench, &["--", "./p", "{}"]).exits(2).says(message);
    }
    bench.write("list", "1\n2\n");
    bisect(&bench, &[]).exits(2).says("after `--`");
    bisect(&bench, &["--", "./p"]).exits(2).says("every version would run the same thing");
    bisect(&bench, &["--manual", "--switch=x", "--", "./p"]).exits(2).says("not both");
    bisect(&bench, &["--", "wedge_ab", "{}"]).exits(2).says("not beside cuprobe");
    assert!(!bench.path("state").exists());
}

#[test]
fn a_misspelt_command_or_hook_is_not_held_against_a_version() {
    bisect(&versions(4, ""), &["--", "./typo", "{}"]).exits(2).says("did not run");
    bisect(&versions(4, ""), &["--switch=./typo", "--", "./p"]).exits(2).says("could not be started");
    // Or it would install every version in the list to find that out.
    let bench = versions(4, "");
    bisect(&bench, &["--switch=echo {} >>log", "--", "./typo"]).exits(2).says("did not run");
    assert_eq!(bench.read("log"), "1\n");
}

#[test]
fn an_end_that_lacks_its_installer_or_the_command_moves_inward() {
    let bench = || {
        let bench = versions(4, &fails_if("$v -ge 3", HANG));
        (2..=4)
            .for_each(|v| bench.script(&format!("{v}/install"), &format!("echo {v} >installed; ln -fs p q")));
        bench
    };
    bisect(&bench(), &["--switch=./{}/install", "--", "./p"])
        .says("\n1 untestable")
        .ends("BISECT first-bad=3 ");
    // These look like slips of the finger, so it stops once.
    for hook in ["--switch=cd . && {}/install", "--switch=[ {} = 1 ] || {}/install"] {
        let bench = bench();
        bisect(&bench, &[hook, "--", "./q"]).exits(2).says("run the same command again");
        bisect(&bench, &[hook, "--", "./q"]).says("\n1 untestable").ends("BISECT first-bad=3 ");
    }
}

#[test]
fn the_label_reaches_a_shell_script_however_it_is_written() {
    let commands: [&[&str]; 7] = [
        &["sh", "-c", "exit $(( ({}) >= 3 ))"],
        &["sh", "-c", "# don't\n[ $# = 0 -a {} -lt 3 ]"],
        &["sh", "-c", r#"test "$(echo '{}')$(echo {})" -lt {}3 -o {} -lt 0"#],
        &["sh", "-c", r#"test "`echo '{}'`" -lt 3"#],
        // As under sudo, or in a container.
        &["env", "-i", "sh", "-c", "test {} -lt 3"],
        &["bash", "-o", "pipefail", "-ec", "test '{}' -lt 3"],
        &["sh", "script", "-c", "{}"],
    ];
    let is_wrong = |command: &&[&str]| {
        let bench = versions(4, "");
        bench.write("script", "test $2 -lt 3");
        !bisect(&bench, &[&["--end-runs=5", "--"], *command].concat()).stdout.contains("BISECT first-bad=3 ")
    };
    assert_eq!(Vec::from_iter(commands.into_iter().filter(is_wrong)), [[""]; 0]);
}

#[test]
fn the_first_failure_of_each_kind_shows_its_output() {
    let body = fails_if("$v -le 2", "echo no licence $v; exit 125") + "echo syntax error $v; exit 2";
    (search(4, &body, &[]).ends("BISECT both-ends-fail"))
        .says("no licence 1")
        .says("syntax error 3")
        .omits("no licence 2")
        .omits("syntax error 4");
}

#[test]
fn the_text_of_bad_may_look_like_a_flag() {
    let body = fails_if("$v -ge 3", "echo unknown --mode=fast");
    search(4, &body, &["--bad", "--mode=fast"]).ends("BISECT first-bad=3 ");
}
