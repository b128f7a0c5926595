//! Running random programs until the time is up, and setting aside each kind of failure once it is shrunk.

use crate::attempt::Attempts;
use crate::finding::Finding;
use crate::needs::ask;
use crate::options::Options;
use crate::reduce::{Reduction, reduce};
use crate::revisit::Revisits;
use crate::worker::{Worker, no_verdict};
use probe_core::contract::sameness::is_same_after_shrinking;
use probe_core::contract::{Exit, Head};
use probe_core::harness::print_line;
use probe_core::{CommandLine, Outcome, Report, Run, Stop, Trials, Verdict, say};
use sequence::plan::Need;
use sequence::{Features, Script, SetAside, generate};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// After this many programs a fresh worker takes over, which keeps memory use flat. A worker grows, since it
/// never frees a callback or reuses an address that the driver might still have.
const PROGRAMS_FOR_A_WORKER: u64 = 1_200;
/// A worker also ends after this long, since progress is shown only between workers.
const TIME_FOR_A_WORKER: Duration = Duration::from_secs(30);
/// If a program does not fail by itself, the last 2, 8, 32 and 100 programs up to it are tried together.
const HISTORIES: [u64; 4] = [2, 8, 32, 100];
const MOST_FINDINGS: usize = 100;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

struct Search<'a> {
    trials: &'a Trials<'a>,
    command: &'a CommandLine<Options>,
    start: Instant,
    end: Instant,
    /// How long a worker takes to get its context.
    start_up: Duration,
    next_program: u64,
    checked_calls: u64,
    skipped_programs: u64,
    set_aside: SetAside,
    revisits: Revisits,
    findings: Vec<Finding>,
    /// Failures that showed as a worker started or ended, and so belong to no program.
    failures_outside_programs: Vec<Verdict>,
}

/// How far a worker got.
struct Progress {
    /// The program that was running, or else the next.
    program: u64,
    checked_calls: u64,
    skipped_programs: u64,
    was_running: bool,
}

pub fn search(command: &CommandLine<Options>, time: Duration) -> ExitCode {
    let start = Instant::now();
    command.run_instead(&introduce, &|trials, report| {
        // A failure after the start, as in releasing the context, must not hide all others.
        let has_started = report.note.is_some();
        if !has_started || (command.flags.fail_fast && report.verdict.exit() == Exit::Fail) {
            return;
        }
        trials.defer_interruptions();
        trials.wait_out_outages();
        let search = Search {
            trials,
            command,
            start,
            end: Instant::now() + time,
            start_up: start.elapsed(),
            next_program: 0,
            checked_calls: 0,
            skipped_programs: 0,
            set_aside: SetAside::default(),
            revisits: Revisits::new(command.flags.seed, time),
            findings: Vec::new(),
            failures_outside_programs: Vec::new(),
        };
        search.run();
    })
}

/// The first worker, which is the only one whose output is shown. It checks that CUDA starts, and says what
/// the search has to leave out.
fn introduce(run: &Run) -> Outcome {
    Worker::start(run)?;
    run.leave_note("started");
    for need in Need::ALL {
        if let Some(reason) = ask(run, need)? {
            say!("{} some programs will be skipped: {reason}", Head::Note);
        }
    }
    no_verdict()
}

impl Search<'_> {
    fn run(mut self) {
        let mut latest_progress = Instant::now();
        while Instant::now() < self.end && self.revisit() && self.run_one_worker() {
            if latest_progress.elapsed() > PROGRESS_INTERVAL {
                latest_progress = Instant::now();
                self.show_totals("SEARCHING");
            }
        }
        if let Some(outage) = self.trials.first_outage() {
            self.trials.adopt(outage);
        }
        if !self.set_aside.kinds.is_empty() {
            let programs = self.revisits.programs;
            print_line(&format!("{} {programs} further programs had what was set aside", Head::Note));
        }
        for finding in &self.findings {
            print_line(&finding.line("FINDING"));
        }
        self.show_totals("SEARCH");
    }

    fn show_totals(&self, head: &str) {
        let milliseconds = self.start.elapsed().as_millis() as u64;
        let Search { next_program, checked_calls, skipped_programs, findings, .. } = self;
        print_line(&format!(
            "{head} programs={next_program} calls={checked_calls} ms={milliseconds} findings={} \
             skipped={skipped_programs}",
            findings.len()
        ));
    }

    fn program(&self, number: u64) -> Script {
        generate(self.command.flags.seed, number, &self.set_aside)
    }

    /// Gives what is set aside its turn, if that is due. Says whether the search can go on.
    fn revisit(&mut self) -> bool {
        if self.set_aside.kinds.is_empty() || !self.revisits.is_due(self.start.elapsed()) {
            return true;
        }
        let mut timeout = self.command.flags.timeout;
        if self.findings.iter().any(|finding| matches!(finding.verdict, Verdict::Hang { .. })) {
            timeout = timeout.min(Duration::from_secs(2) + 2 * self.start_up);
        }
        let start = Instant::now();
        let mut may_go_on = true;
        if let Some((script, verdict)) =
            self.revisits.take_turn(self.trials, timeout, &self.set_aside.kinds, &self.findings)
        {
            print_line(&format!("FOUND program=set-aside {verdict}"));
            let reduction = self.reduce(&verdict, &script, &mut std::iter::empty());
            may_go_on = self.keep(&verdict, reduction);
        }
        self.revisits.time_spent += start.elapsed();
        may_go_on
    }

    /// Says whether the search can go on.
    fn run_one_worker(&mut self) -> bool {
        let first = self.next_program;
        let Some(report) = self.trials.run_to_adopt(&|run| self.run_programs(run)) else { return false };
        let progress = report.note.as_deref().and_then(Progress::parse);
        if let Some(progress) = &progress {
            self.next_program = progress.program + u64::from(progress.was_running);
            self.checked_calls += progress.checked_calls;
            self.skipped_programs += progress.skipped_programs;
        }
        if self.trials.is_interrupted() {
            return false;
        }
        let may_go_on = match progress {
            _ if matches!(report.verdict, Verdict::Pass | Verdict::Unsupported) => {
                self.trials.adopt(&report.verdict);
                return true;
            }
            Some(Progress { program, was_running: true, .. }) if report.verdict.exit() == Exit::Fail => {
                self.follow_up(&report.verdict, first, program)
            }
            // A worker that cannot start will be no better the next time.
            _ => {
                self.trials.adopt(&report.verdict);
                self.show_failure_outside_programs(&report);
                progress.is_some() && report.verdict.exit() == Exit::Fail
            }
        };
        may_go_on && !self.command.flags.fail_fast
    }

    fn run_programs(&self, run: &Run) -> Outcome {
        let mut worker = Worker::start(run)?;
        let mut progress =
            Progress { program: self.next_program, checked_calls: 0, skipped_programs: 0, was_running: true };
        let end = self.end.min(Instant::now() + TIME_FOR_A_WORKER);
        // A worker that was slow to start still runs one.
        while progress.program == self.next_program
            || (progress.program < self.next_program + PROGRAMS_FOR_A_WORKER && Instant::now() < end)
        {
            let script = self.program(progress.program);
            let plan = worker.plan(&script);
            run.leave_note(&progress.text());
            match worker.run(run, &script, &plan) {
                Ok(_) => progress.checked_calls += plan.checked_calls as u64,
                Err(Stop::Skip(_)) => progress.skipped_programs += 1,
                Err(stop) => return Err(stop),
            }
            progress.program += 1;
        }
        run.leave_note(&Progress { was_running: false, ..progress }.text());
        if progress.checked_calls > 0 { Ok(()) } else { no_verdict() }
    }

    fn show_failure_outside_programs(&mut self, report: &Report) {
        if !self.failures_outside_programs.contains(&report.verdict) {
            self.failures_outside_programs.push(report.verdict.clone());
            print_line(&format!("FOUND program=none {}", report.verdict));
            for line in &report.explanation {
                print_line(line);
            }
        }
    }

    /// Shrinks the failure of a program whose worker began with `first`. Says whether the search can go on.
    fn follow_up(&mut self, verdict: &Verdict, first: u64, program: u64) -> bool {
        print_line(&format!("FOUND program={program} {verdict}"));
        let mut starts: Vec<_> =
            HISTORIES.iter().map(|count| (program + 1).saturating_sub(*count).max(first)).collect();
        starts.dedup();
        let mut histories = starts.into_iter().filter(|&start| start < program).filter_map(|start| {
            let programs: Vec<_> = (start..=program).map(|number| self.program(number)).collect();
            Script::one_after_another(&programs)
        });
        let reduction = self.reduce(verdict, &self.program(program), &mut histories);
        self.keep(verdict, reduction)
    }

    /// Shows the finding and sets its features aside. Says whether the search can go on.
    fn keep(&mut self, verdict: &Verdict, Reduction { finding, needed_features }: Reduction) -> bool {
        let features = Features::of_script(&finding.script);
        if self.is_known(verdict, &finding.script) {
            print_line(&format!("{} that failure is a variant of an earlier finding", Head::Note));
        } else {
            finding.show(self.command);
            // Not the verdict of the whole program, whose diagnosis may have blamed a step that has no part in it.
            self.trials.adopt(&finding.verdict);
            self.findings.push(finding);
        }
        for kind in [needed_features, features] {
            if !kind.is_empty() && !self.set_aside.kinds.iter().any(|&wider| kind.includes(wider)) {
                print_line(&format!("SET_ASIDE features={kind}"));
                self.set_aside.kinds.push(kind);
            }
        }
        self.set_aside.since = self.next_program;
        let reason_to_stop = if needed_features.is_empty() || features.is_empty() {
            "every further program would run into that finding"
        } else if self.findings.len() == MOST_FINDINGS {
            "it has reached the limit on findings"
        } else {
            return true;
        };
        print_line(&format!("{} the search ends here, since {reason_to_stop}", Head::Note));
        false
    }

    fn reduce(
        &self,
        verdict: &Verdict,
        script: &Script,
        histories: &mut dyn Iterator<Item = Script>,
    ) -> Reduction {
        let attempts = Attempts::new(self.trials, self.command, verdict, script, self.start_up);
        reduce(&attempts, script, histories, &|script| self.is_known(verdict, script))
    }

    /// Whether an earlier finding failed in the same way, and `script` has all of its features. Those that a
    /// `repeat` adds are ignored.
    fn is_known(&self, verdict: &Verdict, script: &Script) -> bool {
        let features = Features::of_script(script).with_repeats();
        let is_alike = |known: &&Finding| is_same_after_shrinking(verdict, &known.verdict);
        self.findings
            .iter()
            .filter(is_alike)
            .any(|known| features.includes(Features::of_script(&known.script)))
    }
}

impl Progress {
    fn text(&self) -> String {
        format!("{} {} {} {}", self.program, self.checked_calls, self.skipped_programs, self.was_running)
    }

    fn parse(text: &str) -> Option<Progress> {
        let mut words = text.split(' ');
        Some(Progress {
            program: words.next()?.parse().ok()?,
            checked_calls: words.next()?.parse().ok()?,
            skipped_programs: words.next()?.parse().ok()?,
            was_running: words.next()? == "true",
        })
    }
}
