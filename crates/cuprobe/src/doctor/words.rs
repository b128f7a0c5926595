//! What each `{word}` in a rule stands for. Paths are quoted, since remedies put them in commands.

use super::findings::Findings;
use super::libraries::{Library, SONAME};
use super::steer;
use crate::cli::text::{printable, quote};
use probe_core::contract::set_up;

type Value = fn(&Findings) -> Option<String>;

pub const WORDS: &[(&str, Value)] = &[
    ("failure", |found| Some(found.startup.obstacle.as_ref()?.to_string())),
    ("hint", |found| Some(set_up::obstacle(found.startup.code()?)?.hint.into())),
    ("recovery", |found| {
        Some(match found.log.as_ref()?.fatal()?.asks_for_a_reboot() {
            true => "reboot the machine that the GPU is plugged into".into(),
            false => {
                "reset the GPU with `sudo nvidia-smi -r`, or else reboot the machine that it is plugged into"
                    .into()
            }
        })
    }),
    ("gpu_count", |found| Some(found.startup.gpu_count.to_string())),
    ("flag", |found| found.libcuda_flag.as_ref().map(quote)),
    ("library", |found| found.winner.as_ref().map(path)),
    ("library_version", |found| found.winner_version().map(String::from)),
    ("module_version", |found| found.system.module_version.clone()),
    ("unloadable", |found| found.unloadable().map(path)),
    ("foreign_copy", |found| found.foreign_copies.first().map(path)),
    ("better_copy", |found| found.better_copy().map(path)),
    ("better_folder", |found| Some(quote(found.better_copy()?.folder()))),
    ("use_better_copy", |found| Some(steer::commands(&found.root, &[(SONAME, found.better_copy()?)]))),
    ("visible_devices", |found| Some(format!("{:?}", found.system.variables.get("CUDA_VISIBLE_DEVICES")?))),
    ("rival_driver", |found| {
        let mut drivers = found.gpus.iter().flatten().filter_map(|gpu| gpu.driver.clone());
        drivers.find(|driver| driver != "nvidia")
    }),
    ("stray_jit", |found| {
        let describe = |name, file: &Library| Some(format!("{name} is {}", file.version.as_ref()?));
        found.wrong_jit().iter().find_map(|jit| describe(&jit.name, jit.found.as_ref()?))
    }),
    ("missing_jit", |found| {
        let missing = found.wrong_jit().into_iter().filter(|jit| jit.found.is_none());
        let names: Vec<_> = missing.map(|jit| jit.name.as_str()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }),
    ("use_own_jit", |found| {
        let own = found.wrong_jit().into_iter().map(|jit| Some((jit.name.as_str(), jit.own.as_ref()?)));
        Some(steer::commands(&found.root, &own.collect::<Option<Vec<_>>>()?))
    }),
];

fn path(library: &Library) -> String {
    quote(&library.path)
}

pub fn value(word: &str, found: &Findings) -> Option<String> {
    let (_, value) = WORDS.iter().find(|(name, _)| *name == word)?;
    value(found)
}

/// Replaces each `{word}`, on one line. Braces within a value stay as they are.
pub fn fill(text: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((word, after)) = after.split_once('}')
    {
        filled += before;
        filled += &printable(&value(word).unwrap_or("unknown".into()));
        rest = after;
    }
    filled + rest
}
