//! `[iters] [sleep_s] [--quiet]`, read by hand because argh allows only one optional positional.

use argh::{EarlyExit, FromArgs};

const HELP: &str = "Usage: wedge_recover [iters] [sleep_s]
  iters             how many sums to check (default 40)
  sleep_s           seconds to stay idle before each retry (default 20)
  --quiet           print no line for a sum that is right at the first attempt";

pub struct Options {
    pub iterations: u32,
    pub sleep_s: u32,
    pub quiet: bool,
}

impl FromArgs for Options {
    fn from_args(_command: &[&str], arguments: &[&str]) -> Result<Options, EarlyExit> {
        if arguments == ["--help"] {
            return Err(EarlyExit { output: HELP.into(), status: Ok(()) });
        }
        let quiet = arguments.contains(&"--quiet");
        let numbers: Vec<&str> = arguments.iter().copied().filter(|&text| text != "--quiet").collect();
        if let Some(unknown) = numbers.iter().find(|text| text.starts_with("--")).or(numbers.get(2)) {
            return Err(format!("Unrecognized argument: {unknown}").into());
        }
        let number = |position: usize, name, least: i32, default| match numbers.get(position) {
            None => Ok(default),
            Some(text) => match text.parse() {
                Ok(number) if least <= number => Ok(i32::cast_unsigned(number)),
                _ => {
                    Err(format!("{name}: expected a whole number from {least} to {}, got '{text}'", i32::MAX))
                }
            },
        };
        Ok(Options { iterations: number(0, "iters", 1, 40)?, sleep_s: number(1, "sleep_s", 0, 20)?, quiet })
    }
}
