//! `cuprobe bisect`: finds the first bad or first fixed version, even if the failure is flaky.

mod answer;
mod bug;
mod command;
mod commits;
mod history;
mod hook;
mod journal;
mod labels;
mod options;
mod order;
mod placeholder;
mod run;
mod search;
mod session;
mod survey;
mod tally;
mod testbed;
mod verify;

use crate::cli::interruption;
use crate::error::{Error, Exit, Result};
use crate::files::secrets;
use command::Command;
use journal::Identity;
pub use options::Options;
use session::Session;
use std::ffi::OsString;
use testbed::Testbed;

pub fn main(options: &Options, words: &[OsString]) -> Result<Exit> {
    options.check(words)?;
    let address = options.address()?;
    let begun = Identity::of_begun_search(&options.state);
    let identity = Identity {
        versions: versions(options, begun.as_ref())?,
        command: journal::command_as_stored(words),
        bad: options.bad.clone(),
        switch: options.switch.clone(),
        manual: options.manual,
        ssh: options.ssh.clone(),
        via: options.via.as_deref().map(secrets::via_as_stored),
        commits: options.commits.clone(),
    };
    let command = Command::new(words, options, &identity)?;
    let testbed = Testbed::new(address.as_ref(), options);
    let session = Session::open(options, command, testbed)?;
    interruption::catch()?;
    session.search()
}

fn versions(options: &Options, begun: Option<&Identity>) -> Result<Vec<String>> {
    match (&options.versions, &options.commits, begun) {
        // A resumed search is not refused for a list that looks misordered or pasted.
        (Some(path), None, _) => labels::read(path, options.as_listed || begun.is_some()),
        // The hook may have moved HEAD, so a resumed search takes its commits from the state file.
        (None, Some(_), Some(begun)) if begun.commits == options.commits => Ok(begun.versions.clone()),
        (None, Some(range), _) => commits::list(range),
        _ => Err(Error::usage("give either --versions FILE or --commits OLD..NEW")),
    }
}
