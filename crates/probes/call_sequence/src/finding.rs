//! A failure with its smallest script: printing it, and saving it.

use crate::options::Options;
use probe_core::harness::print_line;
use probe_core::suite::{Rate, name_of_finding, save_finding};
use probe_core::{CommandLine, Report, Verdict, data};
use sequence::{Features, Script};
use std::path::Path;

/// How a script fared in fresh processes.
#[derive(Clone)]
pub struct Finding {
    pub script: Script,
    pub verdict: Verdict,
    /// The lines that explain one of its failures.
    pub explanation: Vec<String>,
    pub rate: Rate,
}

impl Finding {
    pub fn unconfirmed(script: Script, verdict: &Verdict) -> Finding {
        Finding { script, verdict: verdict.clone(), explanation: Vec::new(), rate: Rate::default() }
    }

    pub fn failed_once(script: Script, Report { verdict, explanation, .. }: Report) -> Finding {
        Finding { script, verdict, explanation, rate: Rate { failures: 1, runs: 1, was_tried: true } }
    }

    /// The name holds a hash of the script, so saving it overwrites no other finding.
    fn name(&self) -> String {
        name_of_finding(&self.verdict, data::seed_for(0, &self.script.to_string()))
    }

    pub fn line(&self, head: &str) -> String {
        let (steps, features) = (self.script.step_count(), Features::of_script(&self.script));
        format!("{head} {} steps={steps} features={features} {}: {}", self.name(), self.rate, self.verdict)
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
            let steps = format!("{}# {}: {}\n", self.script, self.rate, self.verdict);
            self.save(folder, "steps", &steps);
            self.save(folder, "c", &crate::c_program(&self.script, command));
        }
    }

    fn save(&self, folder: &Path, ending: &str, text: &str) {
        save_finding(&folder.join(format!("{}.{ending}", self.name())), |path| std::fs::write(path, text));
    }
}
