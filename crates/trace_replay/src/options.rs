//! The command line, and the recording that it names.

use crate::files::Recording;
use argh::FromArgs;
use probe_core::harness::Flags;
use probe_core::suite::parse_seconds;
use recording::replay::file::Standing;
use std::path::PathBuf;
use std::time::Duration;

#[derive(FromArgs)]
#[argh(description = "")]
pub struct Options {
    /// a file from `cuprobe record`
    #[argh(positional)]
    recording: PathBuf,
    /// after a failure, keep only the calls that it needs
    #[argh(switch)]
    pub shrink: bool,
    /// the time to spend on that (default 90)
    #[argh(option, arg_name = "SECONDS", from_str_fn(parse_seconds))]
    shrink_time: Option<Duration>,
    /// write the result there as NAME.rec, and as NAME.c with NAME.data
    #[argh(option, arg_name = "DIR")]
    pub save: Option<PathBuf>,
    /// for `cuprobe record`: replay its draft on a healthy GPU, and write what holds to this new file
    #[argh(option, arg_name = "FILE")]
    pub prove: Option<PathBuf>,
}

impl Options {
    pub fn shrink_time(&self) -> Duration {
        self.shrink_time.unwrap_or(Duration::from_secs(90))
    }

    /// The error is a message for the user.
    pub fn open(&self, flags: &Flags) -> Result<Recording, String> {
        if !self.shrink && (self.save.is_some() || self.shrink_time.is_some()) {
            return Err("--save and --shrink-time are for --shrink".into());
        }
        if self.shrink && self.prove.is_some() {
            return Err("--shrink and --prove do not go together".into());
        }
        if (self.shrink || self.prove.is_some()) && !flags.fork {
            return Err(
                "--shrink and --prove need fresh processes, so they do not work with --no-fork".into()
            );
        }
        let name = self.recording.display();
        let recording = Recording::open(&self.recording).map_err(|refusal| format!("{name}: {refusal}"))?;
        match (recording.index.about.standing, &self.prove) {
            (Standing::Draft, None) => {
                return Err(format!("{name}: its proof was never finished; record it again"));
            }
            (Standing::Proven | Standing::Shrunk, Some(_)) => return Err(format!("{name}: is no draft")),
            _ => {}
        }
        if let Some(folder) = &self.save {
            std::fs::create_dir_all(folder)
                .map_err(|error| format!("cannot make the folder {}: {error}", folder.display()))?;
        }
        Ok(recording)
    }
}
