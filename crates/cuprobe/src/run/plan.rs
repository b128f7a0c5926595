//! What `run` is to do: its items, their cases, and how often.

use super::choice::{arguments, choose};
use super::options::{Devices, Options};
use crate::cli::seconds::{self, DEFAULT_TIMEOUT};
use crate::cli::select::Selection;
use crate::cli::text::{printable, quote};
use crate::error::{Error, Result};
use crate::expect::{Expectations, Inventory};
use crate::machine::Invocation;
use crate::machine::program::{SEARCHER, THROUGH_RUNTIME, has_flag, limit_on_hangs, search_name};
use crate::report::{CaseResult, ProbeResult};
use crate::result::OWN_RESULT;
use std::{ffi::OsString, time::Duration};

/// Each round of a soak searches for a tenth of the soak, but for no longer than this, which is about as
/// long as all probes take.
const LONGEST_SEARCH_SECONDS: u64 = 15;

pub struct Item {
    pub name: String,
    pub selection: Selection,
    /// False if the user has chosen some of its cases.
    pub is_whole: bool,
    /// Whether the user has written arguments for it, which may ask for something other than its cases.
    pub has_own_arguments: bool,
    /// Without the flags that choose the cases and the device.
    args: Vec<OsString>,
    /// The cases that an expectations file leaves out; or [`OWN_RESULT`], for the whole probe.
    omitted: Vec<String>,
}

pub struct Plan {
    pub items: Vec<Item>,
    /// Known probes that were looked for and are not there.
    pub absent: Vec<&'static str>,
    pub devices: Option<Devices>,
    pub repeat: u32,
    /// Whether the user has written the command line, after `--`.
    pub has_own_arguments: bool,
    /// `--for`
    pub soak: Option<Duration>,
    pub ends_at_first_failure: bool,
    pub stops_probes_at_a_failure: bool,
    pub deadline: Duration,
}

impl Plan {
    /// `replaced_runtimes` is for a default run: a layer's own runtimes, which are then tested as well.
    pub fn new(
        options: &Options,
        command: &[OsString],
        expectations: &[&Expectations],
        replaced_runtimes: &[&str],
    ) -> Result<Self> {
        let timeout = seconds::timeout(options.timeout)?;
        let (selections, absent) = choose(options, command, replaced_runtimes)?;
        let mut items = Vec::new();
        for (index, selection) in selections.iter().enumerate() {
            let name = name_among(&selections, index);
            let args = arguments(selection, options, timeout, command)?;
            let is_whole = selection.flags().is_empty() && !has_flag(&args, "--case");
            let has_own_arguments = command.len() > 1;
            let mut item = Item {
                name,
                selection: selection.clone(),
                is_whole,
                has_own_arguments,
                args,
                omitted: Vec::new(),
            };
            if !has_own_arguments {
                item.selection.learn_cases();
            }
            item.omit(expectations)?;
            let search = item.search(options.soak.filter(|_| command.is_empty()), expectations);
            items.push(item);
            items.extend(search);
        }
        Ok(Self {
            items,
            absent,
            devices: options.device,
            repeat: options.repeat.get(),
            has_own_arguments: !command.is_empty(),
            soak: options.soak,
            ends_at_first_failure: options.fail_fast && options.soak.is_some(),
            stops_probes_at_a_failure: options.fail_fast && options.expect.is_none(),
            deadline: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }

    pub fn first_device(&self) -> u32 {
        match self.devices {
            Some(Devices::One(number)) => number,
            _ => 0,
        }
    }

    /// The results of each device are in the order of the items.
    pub fn item_of(&self, result_index: usize) -> &Item {
        &self.items[result_index % self.items.len()]
    }

    pub fn runs_of(&self, item: &Item) -> u32 {
        let is_omitted = item.omitted == [OWN_RESULT] || item.selection.has_nothing_to_run();
        if is_omitted { 0 } else { self.repeat }
    }

    pub fn results(&self, device: u32) -> Vec<ProbeResult> {
        let pending = |item: &Item| ProbeResult {
            probe: item.name.clone(),
            device,
            args: item
                .selection
                .flags()
                .iter()
                .chain(&item.args)
                .map(|arg| arg.to_string_lossy().into())
                .collect(),
            planned: self.runs_of(item),
            cases: item.omitted.iter().map(|name| CaseResult::new(name)).collect(),
            ..ProbeResult::default()
        };
        self.items.iter().map(pending).collect()
    }

    /// `case_flags` choose the cases.
    pub fn invocation(&self, item: &Item, case_flags: Vec<OsString>, device: u32) -> Invocation {
        let program = item.selection.program.clone();
        let mut args = [case_flags, item.args.clone()].concat();
        if self.devices.is_some() {
            args.extend(["--device".into(), device.to_string().into()]);
        }
        let env = if self.has_own_arguments { Vec::new() } else { vec![limit_on_hangs()] };
        Invocation { program, args, env, deadline: self.deadline, pauses_on_failure: false }
    }
}

impl Item {
    /// The search that a soak adds after this item, if the item is [`SEARCHER`] with all its cases.
    fn search(&self, soak: Option<Duration>, expectations: &[&Expectations]) -> Option<Item> {
        let name = search_name(&self.name)?;
        let soak = soak.filter(|_| self.is_whole && self.selection.program.is_ours)?;
        let seconds = (soak.as_secs() / 10).clamp(1, LONGEST_SEARCH_SECONDS);
        let is_omitted = |file: &&Expectations| {
            [&name, &self.name, SEARCHER].iter().any(|probe| file.omits(probe, OWN_RESULT))
        };
        Some(Item {
            name: name.clone(),
            selection: self.selection.with_no_cases_chosen(),
            is_whole: true,
            has_own_arguments: false,
            args: [&["--search".into(), seconds.to_string().into()], &self.args[..]].concat(),
            omitted: Vec::from_iter(expectations.iter().any(is_omitted).then(|| OWN_RESULT.into())),
        })
    }

    fn omit(&mut self, expectations: &[&Expectations]) -> Result<()> {
        let names = [self.name.clone(), self.selection.program.name()];
        let is_omitted =
            |case: &str| expectations.iter().any(|file| names.iter().any(|name| file.omits(name, case)));
        if expectations.iter().any(|file| file.omit_rules().next().is_some()) {
            self.omitted = self.selection.keep_cases(|case| !is_omitted(case))?;
        }
        if is_omitted(OWN_RESULT) {
            self.omitted = vec![OWN_RESULT.into()];
        } else if !self.selection.program.is_ours {
            self.refuse_hidden_omissions(expectations)?;
        } else if !self.omitted.is_empty() && self.chooses_cases_by_hand() {
            let name = &self.name;
            return Err(Error::usage(format!(
                "a case of {name} is to be omitted; choose as {name}/CASE, not with --case"
            )));
        }
        Ok(())
    }

    /// Another program, such as `sudo` with a probe, cannot be told to leave a case out.
    fn refuse_hidden_omissions(&self, expectations: &[&Expectations]) -> Result<()> {
        let command = format!("{} {}", self.name, self.args.join(" ".as_ref()).display());
        let words: Vec<_> = command.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).collect();
        for file in expectations {
            if let Some(rule) =
                file.omit_rules().find(|rule| words.iter().any(|word| rule.pattern.names_probe(word)))
            {
                let problem = format!(
                    "{} cannot be omitted, since {} is not one of our probes",
                    rule.pattern.text, self.name
                );
                return Err(Error::line(&file.path, rule.line.number, problem));
            }
        }
        Ok(())
    }

    pub fn chooses_cases_by_hand(&self) -> bool {
        has_flag(&self.args, "--case")
    }

    /// Whether the user has left it to cuprobe which routes to take.
    pub fn may_take_both_routes(&self) -> bool {
        self.selection.program.is_ours && !has_flag(&self.args, "--route")
    }

    /// The cases that must each get a result, as far as they are known before the run.
    pub fn planned_cases(&self) -> &[String] {
        if self.has_own_arguments { &[] } else { self.selection.chosen_cases() }
    }

    /// It lists no cases unless the probe was asked for them.
    pub fn inventory(&self) -> Inventory<'_> {
        Inventory {
            probe: &self.name,
            cases: self.selection.all_cases().iter().map(String::as_str).collect(),
        }
    }
}

/// The name of a selection's results, which no other selection has.
fn name_among(selections: &[Selection], index: usize) -> String {
    let Selection { program, libcudart, .. } = &selections[index];
    let is_namesake =
        |other: &&Selection| other.program.name() == program.name() && other.libcudart == *libcudart;
    let earlier_runtimes = selections[..index].iter().filter(|other| other.libcudart.is_some()).count();
    match libcudart {
        _ if selections.iter().filter(is_namesake).count() > 1 => quote(&program.word),
        None => printable(&program.name()),
        Some(_) if earlier_runtimes == 0 => THROUGH_RUNTIME.into(),
        Some(_) => format!("{THROUGH_RUNTIME}.{}", earlier_runtimes + 1),
    }
}
