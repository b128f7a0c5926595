//! `cuprobe record`: a program's calls with their data, for `trace_replay`.

mod capture;
mod proving;

use crate::cli::seconds::positive_seconds;
use crate::cli::text::printable;
use crate::cli::{console, interruption};
use crate::error::{Error, Exit, Result};
use crate::files::output::Output;
use crate::files::{self, Destination};
use crate::machine::program::{Program, REPLAYER};
use crate::trace::describe_fate;
use argh::FromArgs;
use capture::Capture;
use recording::file::header::Fate;
use recording::replay::arrange::Arranger;
use recording::replay::file::{About, Index, MARK, Reader, Standing, Writer};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Run `-- COMMAND` on a healthy GPU, and record it, so that trace_replay can replay it in a guest.
#[derive(FromArgs)]
#[argh(subcommand, name = "record", help_triggers("-h", "--help"))]
#[argh(example = "cuprobe record --save train.rec -- python3 train.py")]
#[argh(example = "cuprobe record --save train.rec --launches 5000 -- python3 train.py")]
#[argh(error_code(1, "the program failed"), error_code(2, "bad usage"))]
#[argh(error_code(
    125,
    "the program does something that cannot be replayed, or nothing that can be checked"
))]
pub struct Options {
    /// the file for the recording
    #[argh(option)]
    save: PathBuf,
    /// end the recording, and the program, after this many launches
    #[argh(option)]
    launches: Option<NonZeroU64>,
    /// the most MiB that the recording may take before it is packed (default 4096)
    #[argh(option, default = "NonZeroU64::new(4096).expect(\"it is not zero\")")]
    max_size: NonZeroU64,
    /// seconds after which to give up on the program (default: never)
    #[argh(option, from_str_fn(positive_seconds))]
    timeout: Option<Duration>,
    /// the library for the program and the proof, in place of the one that the loader finds
    #[argh(option)]
    libcuda: Option<PathBuf>,
}

/// Writes the steps as a replay needs them.
fn write_draft(steps: &Path, device: i32, about: &About, draft: &Path) -> io::Result<()> {
    let mut file = File::open(steps)?;
    let mut reader = Reader::new(Index::of_capture(&mut file)?, file);
    let mut writer = Writer::new(BufWriter::new(File::create(draft)?), false)?;
    let mut arranger = Arranger::new(device);
    while let Some(step) = reader.next_step()?.filter(|_| interruption::check().is_ok()) {
        for due in arranger.take(step) {
            writer.copy(&due, &mut reader)?;
        }
    }
    for due in arranger.finish() {
        writer.copy(&due, &mut reader)?;
    }
    writer.finish(about)?;
    fs::remove_file(steps)
}

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    let [word, args @ ..] = command else { return Err(Error::usage("give `-- COMMAND` to record")) };
    let Destination::File(path) = Output::new(&options.save, MARK)?.destination else {
        return Err(Error::file(&options.save, "a recording needs a file, and not a pipe"));
    };
    let replayer = Program::find(REPLAYER.as_ref());
    if !replayer.is_ours {
        return Err(Error::usage(format!(
            "{REPLAYER} is not beside cuprobe, and it proves each recording; copy it there"
        )));
    }
    let refuse = |problem: &str, exit| {
        let earlier = if path.exists() { ", and the earlier one is as it was" } else { "" };
        console::say(&format!(
            "PROBLEM {}\nNo recording was saved{earlier}.\nSTATUS FAIL",
            printable(problem)
        ));
        Ok(exit)
    };
    interruption::catch()?;
    // Not in TMPDIR, which may be small, and from which the result could not be renamed.
    let folder =
        files::private_folder(files::folder_of(&path)).map_err(|error| Error::cannot_save(&path, error))?;
    let program = Program::find(word);
    let capture = Capture::run(options, &program, args, folder.path())?;
    // The program's last line may be unfinished.
    console::say("");
    if !capture.tables.is_empty() {
        console::say(&format!(
            "LEFT_OUT private tables: {}",
            Vec::from_iter(capture.tables.clone()).join(" ")
        ));
    }
    if let Some(refusal) = &capture.refusal {
        return refuse(refusal, Exit::CannotTest);
    }
    if !capture.has_enough && capture.fate != Fate::Exited(0) {
        let exit = if matches!(capture.fate, Fate::Exited(_) | Fate::Signalled(_)) {
            Exit::Failure
        } else {
            Exit::CannotTest
        };
        return refuse(&format!("{} {}", program.name(), describe_fate(capture.fate)), exit);
    }
    let (Some(steps), Some((device, gpu))) = (&capture.steps, capture.gpu) else {
        return refuse(
            "no work for a GPU was seen; `cuprobe trace` shows which calls were",
            Exit::CannotTest,
        );
    };

    let (draft, proven) = (folder.path().join("draft"), folder.path().join("proven"));
    let about = About { program: program.name(), gpu, standing: Standing::Draft };
    write_draft(&folder.path().join(steps), device, &about, &draft)
        .map_err(|error| Error::cannot_save(&path, error))?;
    interruption::check()?;
    if let Some(problem) = proving::prove(&replayer, options, device, &draft, &proven)? {
        return refuse(&problem, Exit::CannotTest);
    }
    let save = || {
        let mut file = File::open(&proven)?;
        let totals = Index::of(&mut file)?.totals;
        file.sync_all()?;
        fs::rename(&proven, &path)?;
        files::sync_folder_of(&path);
        io::Result::Ok((totals, file.metadata()?.len()))
    };
    let (totals, bytes) = save().map_err(|error| Error::cannot_save(&path, error))?;
    console::say(&format!(
        "RECORDED calls={} launches={} threads={} bytes={bytes} file={}",
        totals.calls,
        totals.launches,
        totals.threads,
        printable(&options.save.to_string_lossy())
    ));
    console::say(
        "NOTE it holds the program's data and its libraries' code, so only you can read it (mode 0600)\nSTATUS OK",
    );
    Ok(Exit::Success)
}
