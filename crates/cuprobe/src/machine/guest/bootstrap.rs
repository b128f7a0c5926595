//! Gets a copy of cuprobe running in the guest, with nothing but its `sh`.

use super::address::{Address, Way};
use super::agent::{self, Hello, Reply};
use super::link::{Link, Loss, MARK};
use crate::cli::text::quote;
use crate::error::{Error, Result};
use crate::machine::{architecture, process};
use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

const TIME_TO_TYPE_A_PASSWORD: Duration = Duration::from_secs(120);
/// In bytes a second. cuprobe is sent in pieces, each small enough to arrive within `--guest-timeout` at
/// this speed, so that a slow link is not taken for a silent guest.
const SLOWEST_LINK: f64 = 8e3;
const SMALLEST_PIECE: usize = 4096;

/// The inner error says how the guest failed to answer.
pub fn start_agent(address: &Address) -> Result<std::result::Result<(Link, Hello), String>> {
    let mut outcome = attempt(address, &[])?;
    // A RemoteCommand in the user's configuration clashes with our `sh`. It is overridden only after ssh has
    // complained, since OpenSSH before 7.6 refuses the option.
    let has_remote_command = |loss: &Loss| loss.last_words.contains("command-line and remote command");
    if address.way == Way::Ssh && outcome.as_ref().is_err_and(has_remote_command) {
        outcome = attempt(address, &["-o", "RemoteCommand=none"])?;
    }
    Ok(outcome.map_err(|loss| match address.way {
        Way::Via if loss.silence.is_none() && loss.last_words.is_empty() => {
            format!("{loss}; the command must pass its standard input on, as `docker exec` does only with -i")
        }
        _ => loss.to_string(),
    }))
}

fn attempt(address: &Address, ssh_options: &[&str]) -> Result<std::result::Result<(Link, Hello), Loss>> {
    let own_code = std::fs::read(process::own_path()?)?;
    let piece_size = ((SLOWEST_LINK * address.silence.as_secs_f64()) as usize).max(SMALLEST_PIECE);
    let mut pieces = own_code.chunks(piece_size);
    let mut link = Link::open(address.shell(ssh_options), address.secret_words())?;
    link.send(script(&address.folder, own_code.len(), piece_size).into());
    let mut patience = address.silence;
    if std::io::stdin().is_terminal() {
        patience = patience.max(TIME_TO_TYPE_A_PASSWORD);
    }
    loop {
        let message = match link.receive(patience)? {
            Ok(message) => message,
            Err(loss) => return Ok(Err(loss)),
        };
        patience = address.silence;
        let problem = if let Some(machine) = message.strip_prefix("MACHINE") {
            link.forget_chatter();
            architecture::obstacle_in_guest(machine.trim())
        } else if message == "SEND" {
            link.send(pieces.next().unwrap_or_default().into());
            None
        } else if message.starts_with(|first: char| first.is_ascii_digit()) {
            return Ok(match link.replies.open(&message) {
                Some(Reply::Hello(hello)) if hello.checksum == crc32fast::hash(&own_code) => {
                    Ok((link, *hello))
                }
                _ => Err(Loss {
                    silence: None,
                    last_words: "; cuprobe or its answer was damaged on the way".into(),
                }),
            });
        } else {
            explain(&message, &address.folder)
        };
        if let Some(problem) = problem {
            return Err(Error::CannotTest(format!("{}: {problem}{}", address.name(), link.close())));
        }
    }
}

/// The script and cuprobe's bytes share one input. The braces make sh read the whole script before `head`
/// starts to read. Each piece is sent only after SEND, since some versions of `head` read ahead.
fn script(folder: &str, size: usize, piece_size: usize) -> String {
    // The login folder is the working one, so `~/x` and `x` are the same place.
    let folder = folder.strip_prefix("~/").unwrap_or(folder);
    let template = quote(Path::new(".").join(folder).join("cuprobe.XXXXXXXX"));
    let role = agent::ROLE;
    // A terminal echoes the script, which must not pass for a message.
    let (mark_start, mark_end) = MARK.split_at(1);
    format!(
        r#"{{
        say() {{ echo "{mark_start}""{mark_end}$*"; }}
        [ -t 0 ] && {{ say TERMINAL; exit; }}
        say MACHINE "$(uname -m 2>&-)"
        dir=$(mktemp -d {template}) || {{ say UNWRITABLE; exit; }}
        trap 'rm -rf "$dir"' EXIT
        trap exit HUP INT PIPE TERM
        left={size}
        while [ "$left" -gt 0 ]; do
            piece=$((left < {piece_size} ? left : {piece_size}))
            say SEND
            head -c "$piece" >>"$dir/cuprobe" || {{ say UNWRITABLE; exit; }}
            left=$((left - piece))
        done
        chmod 700 "$dir/cuprobe" || {{ say UNWRITABLE; exit; }}
        [ -x "$dir/cuprobe" ] || {{ say NOEXEC; exit; }}
        "$dir/cuprobe" {role} "$dir"
        case $? in 2 | 126 | 127) say UNRUNNABLE ;; esac
        exit
        }}
"#
    )
}

/// `None` for a line that only looks like a message.
fn explain(message: &str, folder: &str) -> Option<String> {
    let another = "choose another folder with --remote-dir DIR";
    Some(match message {
        "TERMINAL" => {
            "the shell is on a terminal, which would damage the files; leave out -t or --pty".into()
        }
        "UNWRITABLE" => format!("cannot write to {folder}; {another}"),
        "NOEXEC" => format!("{folder} does not allow programs to run (noexec); {another}"),
        "UNRUNNABLE" => {
            format!("cuprobe needs glibc and {}; if {folder} is noexec, {another}", architecture::OURS)
        }
        _ => return None,
    })
}
