//! How `cuprobe record` and the recorder talk. Each recorded process writes its steps to a file of its own, and
//! they all add lines to one file of notes.

use super::file::Gpu;
use std::fmt;

/// The name, in the recorder's folder, of the link to the folder that has those files.
pub const FOLDER_LINK: &str = "capture";
pub const NOTES_FILE: &str = "notes";
/// cuprobe writes two numbers there: the most launches, and the most bytes.
pub const LIMITS_FILE: &str = "limits";

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// The process whose steps are in this file has queued work.
    Works(String),
    /// With the number that it has in that process.
    Gpu(i32, Gpu),
    /// The program has called into this private table.
    Table(String),
    Progress {
        launches: u64,
        bytes: u64,
    },
    /// It has as many launches as were asked for.
    Enough,
    /// What the program has done that cannot be replayed.
    Refusal(String),
}

impl fmt::Display for Note {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Note::Works(file) => write!(out, "works {file}"),
            Note::Gpu(number, Gpu { name, architecture, multiprocessors, cuda_version }) => {
                write!(out, "gpu {number} {architecture} {multiprocessors} {cuda_version} {name}")
            }
            Note::Table(id) => write!(out, "table {id}"),
            Note::Progress { launches, bytes } => write!(out, "progress {launches} {bytes}"),
            Note::Enough => out.write_str("enough "),
            Note::Refusal(text) => write!(out, "refusal {text}"),
        }
    }
}

impl Note {
    pub fn from_line(line: &str) -> Option<Note> {
        let (word, rest) = line.split_once(' ')?;
        let mut words = rest.splitn(5, ' ');
        let mut number = || words.next()?.parse::<u64>().ok();
        Some(match word {
            "works" => Note::Works(rest.into()),
            "gpu" => {
                let (device, architecture, multiprocessors) = (number()? as i32, number()?, number()?);
                let cuda_version = number()? as i32;
                Note::Gpu(
                    device,
                    Gpu { name: words.next()?.into(), architecture, multiprocessors, cuda_version },
                )
            }
            "table" => Note::Table(rest.into()),
            "progress" => Note::Progress { launches: number()?, bytes: number()? },
            "enough" => Note::Enough,
            "refusal" => Note::Refusal(rest.into()),
            _ => return None,
        })
    }
}
