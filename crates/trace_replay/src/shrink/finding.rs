//! The smallest cut: printing it, and saving it.

use super::Candidate;
use crate::files::{UNCHANGED, create_private};
use crate::options::Options;
use probe_core::Verdict;
use probe_core::contract::Head;
use probe_core::harness::print_line;
use probe_core::suite::{Rate, name_of_finding, save_finding};
use recording::replay::{Objects, c, digest};
use std::io::{self, Write};
use std::path::Path;

const MOST_CALLS_SHOWN: u64 = 40;

pub struct Finding<'a> {
    pub candidate: &'a Candidate,
    pub verdict: &'a Verdict,
    pub rate: Rate,
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    save_finding(path, |path| {
        let mut file = create_private(path)?;
        write(&mut file).and_then(|()| file.flush())
    });
}

impl Finding<'_> {
    pub fn show(&self, options: &Options) {
        let recording = &self.candidate.recording;
        let content = std::fs::read(&recording.path).expect(UNCHANGED);
        let (name, totals) = (name_of_finding(self.verdict, digest(&content)), recording.index.totals);
        let summary = format!("{}: {}", self.rate, self.verdict);
        print_line(&format!(
            "SHRUNK {name} calls={} launches={} bytes={} {summary}",
            totals.calls,
            totals.launches,
            content.len()
        ));
        let (mut reader, mut objects) = (recording.reader(), Objects::default());
        while let Some(step) = reader.next_step().expect(UNCHANGED) {
            if let Some(call) = step.call().filter(|call| call.number + MOST_CALLS_SHOWN > totals.calls) {
                print_line(&format!("    {}", objects.describe(call)));
            }
            objects.apply(&step);
        }
        let mut remarks = vec![summary.as_str()];
        if self.rate.failures == 0 {
            remarks.push("this cut is not confirmed, since it has not failed again");
        }
        if self.candidate.is_estimated {
            remarks.push("what its kernels read is an estimate, so see it pass on a healthy GPU once");
        }
        remarks[1..].iter().for_each(|remark| print_line(&format!("{} {remark}", Head::Note)));
        let Some(folder) = &options.save else { return };
        save(&folder.join(format!("{name}.rec")), |file| file.write_all(&content));
        let mut text = None;
        save(&folder.join(format!("{name}.data")), |file| {
            c::program(&mut recording.reader(), &name, &remarks, file).map(|program| text = Some(program))
        });
        if let Some(text) = text {
            save(&folder.join(format!("{name}.c")), |file| file.write_all(text.as_bytes()));
        }
    }
}
