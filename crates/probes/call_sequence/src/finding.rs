//! A failure with its smallest script: printing it, and saving it.

use crate::options::Options;
use probe_core::contract::Head;
use probe_core::harness::print_line;
use probe_core::{CommandLine, Report, Stage, Verdict, data};
use sequence::{Features, Script};
use std::path::Path;

/// How a script fared in fresh processes.
#[derive(Clone)]
pub struct Finding {
    pub script: Script,
    pub verdict: Verdict,
    /// The lines that explain one of its failures.
    pub explanation: Vec<String>,
    pub failures: usize,
    pub runs: usize,
    /// Whether a fresh process has run it to its end, if none has seen it fail.
    pub was_tried: bool,
}

impl Finding {
    pub fn unconfirmed(script: Script, verdict: &Verdict) -> Finding {
        Finding {
            script,
            verdict: verdict.clone(),
            explanation: Vec::new(),
            failures: 0,
            runs: 0,
            was_tried: false,
        }
    }

    pub fn failed_once(script: Script, Report { verdict, explanation, .. }: Report) -> Finding {
        Finding { script, verdict, explanation, failures: 1, runs: 1, was_tried: true }
    }

    /// The name holds a hash of the script, so saving it overwrites no other finding.
    fn name(&self) -> String {
        let kind = match &self.verdict {
            Verdict::WrongData { stage, .. } if *stage != Stage::Unknown => stage.name(),
            other => other.kind(),
        };
        format!("{kind}-{:08x}", data::seed_for(0, &self.script.to_string()) >> 32)
    }

    fn rate(&self) -> String {
        match self.runs {
            0 if self.was_tried => "not confirmed in a fresh process".into(),
            0 => "not tried in a fresh process".into(),
            runs => format!("failed {} of {runs}", self.failures),
        }
    }

    pub fn line(&self, head: &str) -> String {
        let (steps, features) = (self.script.step_count(), Features::of_script(&self.script));
        format!("{head} {} steps={steps} features={features} {}: {}", self.name(), self.rate(), self.verdict)
    }

    /// The script is indented, which tells it from the other lines and does not change its meaning.
    pub fn show(&self, command: &CommandLine<Options>) {
        print_line(&self.line("SHRUNK"));
        for line in self.script.to_string().lines() {
            print_line(&format!("    {line}"));
        }
        for line in &self.explanation {
            print_line(line);
        }
        if let Some(folder) = &command.options.save {
            // The comment comes last, so that the line numbers above hold for the file too.
            let steps = format!("{}# {}: {}\n", self.script, self.rate(), self.verdict);
            self.save(folder, "steps", &steps);
            self.save(folder, "c", &crate::c_program(&self.script, command.flags.chosen_route));
        }
    }

    fn save(&self, folder: &Path, ending: &str, text: &str) {
        let path = folder.join(format!("{}.{ending}", self.name()));
        let shown = path.display().to_string().replace(char::is_control, " ");
        match std::fs::write(&path, text) {
            Ok(()) => print_line(&format!("SAVED {shown}")),
            Err(error) => {
                // Part of a script may be a valid script that passes.
                _ = std::fs::remove_file(&path);
                print_line(&format!("{} cannot write {shown}: {error}", Head::Note));
            }
        }
    }
}
