//! The lines about the run and the guest that a bug report needs.

use super::process::{kernel_release, utc_now};
use super::stdio::print_line;
use crate::contract::Head;

pub(super) fn print() {
    let mut command = Head::Command.to_string();
    for word in std::env::args_os() {
        command += " ";
        command += &quoted(&word.to_string_lossy());
    }
    // Scripts for the originals count the lines that have these words. A shell drops the empty quotes.
    print_line(&command.replace("BAD", "B''AD").replace("bad=", "b''ad=").replace("NOWRITE", "N''OWRITE"));
    let (time, architecture) = (utc_now(), std::env::consts::ARCH);
    print_line(&format!("{} time={time} arch={architecture} kernel={}", Head::System, kernel_release()));
}

/// One word for a shell. A control character becomes a space, since it could start a line of its own.
pub fn quoted(word: &str) -> String {
    if !word.is_empty()
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./=:,+%".contains(&byte))
    {
        return word.into();
    }
    format!("'{}'", word.replace(char::is_control, " ").replace("'", r"'\''"))
}
