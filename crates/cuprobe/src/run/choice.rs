//! Turns the options of `run` into programs, and their arguments.

use super::options::Options;
use crate::cli::select::{Selection, flag_for_each};
use crate::error::{Error, Result};
use crate::machine::program::{KNOWN, LIBRARY_TESTER, Program, SEARCHER, has_flag};
use std::{ffi::OsString, time::Duration};

/// Gives the known probes that were looked for and are not there, too.
pub fn choose(
    options: &Options,
    command: &[OsString],
    replaced_runtimes: &[&str],
) -> Result<(Vec<Selection>, Vec<&'static str>)> {
    let libcudart = options.libcudart.as_deref();
    if libcudart.is_some() && (options.libcuda.is_some() || options.route.is_some()) {
        return Err(Error::usage(
            "--libcuda and --route do not go with --libcudart: a runtime finds its own driver",
        ));
    }
    let mut absent = Vec::new();
    let mut selections = Vec::new();
    match (command.first(), options.probes.as_slice(), libcudart) {
        (Some(word), [], None) => selections.push(Selection::of_command(word)?),
        (Some(word), [], Some(name)) => {
            selections.push(Selection::through_runtime(&word.to_string_lossy(), name)?)
        }
        (Some(_), ..) => return Err(Error::usage("give probes or `-- COMMAND`, not both")),
        (None, [], Some(name)) => selections.push(Selection::through_runtime(SEARCHER, name)?),
        (None, [], None) => {
            for &name in KNOWN {
                match Program::named(name) {
                    Ok(program) => selections.push(Selection::whole(program)),
                    Err(_) => absent.push(name),
                }
            }
            for name in replaced_runtimes.iter().filter(|_| !absent.contains(&SEARCHER)) {
                selections.push(Selection::through_runtime(SEARCHER, name)?);
            }
        }
        (None, words, _) => selections = select(words, libcudart)?,
    }
    if !options.libraries.is_empty()
        && !selections.iter().any(|selection| takes_libraries(&selection.program))
    {
        return Err(Error::usage(format!("--libraries is for {LIBRARY_TESTER}, which is not in this run")));
    }
    Ok((selections, absent))
}

/// Whether the user has left it to cuprobe which programs and which library to test.
pub fn is_a_default_run(options: &Options, command: &[OsString]) -> bool {
    command.is_empty()
        && options.probes.is_empty()
        && options.libcuda.is_none()
        && options.libcudart.is_none()
}

fn takes_libraries(program: &Program) -> bool {
    program.is_ours && program.name() == LIBRARY_TESTER
}

/// One selection for each program, however many words choose from it.
fn select(words: &[String], libcudart: Option<&str>) -> Result<Vec<Selection>> {
    let mut selections: Vec<Selection> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        if words[..index].contains(word) {
            return Err(Error::usage(format!("{word} is named twice; use --repeat")));
        }
        let chosen = match libcudart {
            Some(name) => vec![Selection::through_runtime(word, name)?],
            None => Selection::of_word(word)?,
        };
        for new in chosen {
            match selections.iter_mut().find(|earlier| earlier.program.word == new.program.word) {
                Some(earlier) => earlier.add(new),
                None => selections.push(new),
            }
        }
    }
    Ok(selections)
}

/// Without the flags that choose the cases and the device.
pub fn arguments(
    selection: &Selection,
    options: &Options,
    timeout: Option<Duration>,
    command: &[OsString],
) -> Result<Vec<OsString>> {
    let program = &selection.program;
    let mut args = command.get(1..).unwrap_or_default().to_vec();
    // Against expectations, a probe must get past its known failures.
    if (options.fail_fast && options.expect.is_none()) || (command.is_empty() && program.must_fail_fast()) {
        program.pass_fail_fast(&mut args);
    }
    let flags = [
        ("--seed", options.seed.map(|seed| format!("{seed:#010x}"))),
        ("--libcuda", options.libcuda.clone()),
        ("--libcudart", selection.libcudart.clone()),
        ("--image", options.image.clone()),
        // A runtime finds its own way into the driver.
        ("--route", options.route.clone().filter(|_| selection.libcudart.is_none())),
        // Only checked here. `invocation` adds it, with the number of each device.
        ("--device", options.device.map(|_| String::new())),
    ];
    for (flag, value) in flags {
        let Some(value) = value else { continue };
        if !program.is_ours {
            // Dropping the flag would test something other than what was asked for.
            let name = program.name();
            return Err(Error::usage(format!(
                "{flag} is for this project's probes, and {name} is another program; \
                 give it its own arguments after `--`"
            )));
        } else if has_flag(&args, flag) {
            return Err(Error::usage(format!("{flag} is given on both sides of `--`")));
        } else if flag != "--device" {
            args.extend([flag.into(), value.into()]);
        }
    }
    if takes_libraries(program) {
        args.extend(flag_for_each("--libraries", &options.libraries));
    }
    program.pass_timeout(&mut args, timeout);
    Ok(args)
}
