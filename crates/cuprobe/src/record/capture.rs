//! Running the program under the recorder, and following the recorder's notes.

use super::Options;
use crate::cli::console;
use crate::cli::interruption;
use crate::error::{Error, Result};
use crate::machine::process::Stopwatch;
use crate::machine::program::Program;
use crate::trace::record::{Family, Stage, find_runnable};
use recording::file::header::Fate;
use recording::replay::file::Gpu;
use recording::replay::notes::{FOLDER_LINK, LIMITS_FILE, NOTES_FILE, Note};
use rustix::process::Signal;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const STEP: Duration = Duration::from_millis(10);
/// What a program gets to end in, before it is killed.
const GRACE: Duration = Duration::from_secs(5);
const BETWEEN_PROGRESS_LINES: Duration = Duration::from_secs(10);

pub struct Capture {
    pub fate: Fate,
    pub refusal: Option<String>,
    pub has_enough: bool,
    /// The name of the file of the one process that has worked.
    pub steps: Option<String>,
    pub gpu: Option<(i32, Gpu)>,
    pub tables: BTreeSet<String>,
    progress: Option<String>,
}

impl Capture {
    fn take(&mut self, note: Note) {
        match note {
            Note::Works(_) if self.steps.is_some() => {
                self.refusal.get_or_insert(
                    "a second process has queued work for a GPU, and only one can be replayed".into(),
                );
            }
            Note::Works(file) => self.steps = Some(file),
            Note::Gpu(number, gpu) => _ = self.gpu.get_or_insert((number, gpu)),
            Note::Table(id) => _ = self.tables.insert(id),
            Note::Progress { launches, bytes } => {
                self.progress = Some(format!("recording: {launches} launches, {} MiB", bytes >> 20))
            }
            Note::Enough => self.has_enough = true,
            Note::Refusal(why) => _ = self.refusal.get_or_insert(why),
        }
    }

    /// `line` keeps a note that is not whole yet.
    fn read_notes(&mut self, notes: &mut impl BufRead, line: &mut String) -> Result<()> {
        while notes.read_line(line)? > 0 && line.ends_with('\n') {
            let damaged = || Note::Refusal("the recorder's notes are damaged".into());
            self.take(Note::from_line(std::mem::take(line).trim_end_matches('\n')).unwrap_or_else(damaged));
        }
        Ok(())
    }

    pub fn run(options: &Options, program: &Program, args: &[OsString], folder: &Path) -> Result<Capture> {
        let word = program.local_path();
        let not_started = |why: &dyn std::fmt::Display| Error::usage(format!("{}: {why}", word.display()));
        let file = find_runnable(word).map_err(|ending| not_started(&ending))?;
        let stage = Stage::new(&std::env::temp_dir(), &file, options.libcuda.as_deref())?;
        let launches = options.launches.map_or(u64::MAX, |launches| launches.get());
        fs::write(
            folder.join(LIMITS_FILE),
            format!("{launches} {}", options.max_size.get().saturating_mul(1 << 20)),
        )?;
        File::create(folder.join(NOTES_FILE))?;
        symlink(folder, stage.path(FOLDER_LINK))?;
        let mut family =
            Family::start(word, args, &stage, &mut Command::spawn).map_err(|error| not_started(&error))?;

        let mut capture = Capture {
            fate: Fate::Interrupted,
            refusal: None,
            has_enough: false,
            steps: None,
            gpu: None,
            tables: BTreeSet::new(),
            progress: None,
        };
        let (mut notes, mut line) = (BufReader::new(File::open(folder.join(NOTES_FILE))?), String::new());
        let (mut since_start, mut since_progress) = (Stopwatch::start(), Stopwatch::start());
        while capture.refusal.is_none() && !capture.has_enough && interruption::check().is_ok() {
            family.reap();
            capture.read_notes(&mut notes, &mut line)?;
            let is_late = options.timeout.is_some_and(|timeout| since_start.has_passed(timeout));
            if let Some(fate) = family.fate.or(is_late.then_some(Fate::TimedOut)) {
                capture.fate = fate;
                break;
            }
            // Lines, and no spinner, since the program has the terminal.
            if capture.progress.is_some() && since_progress.has_passed(BETWEEN_PROGRESS_LINES) {
                since_progress = Stopwatch::start();
                console::warn(&capture.progress.take().unwrap_or_default());
            }
            std::thread::sleep(STEP);
        }
        // What is left of the program would go on writing, and hold the GPU's memory during the proof.
        family.signal(Signal::TERM);
        let mut since_signal = Stopwatch::start();
        while !family.members().is_empty() && !since_signal.has_passed(GRACE) {
            std::thread::sleep(STEP);
            family.reap();
        }
        family.signal(Signal::KILL);
        interruption::check()?;
        capture.read_notes(&mut notes, &mut line)?;
        if !folder.join(LIMITS_FILE).exists() {
            capture.refusal.get_or_insert("the recorder could not write to the disk".into());
        }
        Ok(capture)
    }
}
