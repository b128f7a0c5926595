//! `CUPROBE_FAULT`: a [kind](Kind) of fault, then `name=value` words that say where and when it strikes.
//!
//! With no word it strikes at every opportunity. Each of these narrows that:
//!
//! - `from=N`, `once=N`: from, or only at, the Nth. Each process counts its own.
//! - `after_ms=T`, `for_ms=T`: in a span of time, measured from the first opportunity.
//! - `idle_ms=T`: after that long without a call.
//! - `percent=P`, `seed=S`: at random; the same in every process only with a seed.
//! - `kernel=NAME`: in launches of that kernel only.
//! - `above=N`, `below=N`: in calls on more, or fewer, bytes.
//! - `only=A,B`: in calls of which all these hold: `async`; in the `null` or a `non-blocking` stream; from a
//!   `second-thread`; of an `odd` size; at an `unaligned` address; with an `interior-source` or
//!   `interior-target`.
//! - `queued=N`: once that much work has been queued since the host last waited.
//! - `allocations=N`, `streams=N`, `events=N`: while that many exist.

use crate::circumstances::{Circumstance, current, past};
use probe_core::data::scramble;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use strum::{Display, VariantNames};

pub use crate::kind::Kind;

/// Whether a fault changed what the program receives.
#[derive(Clone, Copy, PartialEq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    Yes,
    No,
    /// That depends on timing, or on what the program does next.
    Maybe,
}

pub struct Fault {
    pub kind: Kind,
    words: BTreeMap<String, String>,
    only: Vec<Circumstance>,
    /// For `percent=`.
    seed: u32,
    opportunities: AtomicU32,
    first_opportunity: OnceLock<Instant>,
    /// The time between the two latest calls, and when the latest came.
    gap: Mutex<(Duration, Instant)>,
}

const TEXTS: [&str; 5] = ["call", "kernel", "find", "put", "only"];
const NUMBERS: [&str; 17] = [
    "attribute",
    "version",
    "from",
    "once",
    "after_ms",
    "for_ms",
    "idle_ms",
    "percent",
    "seed",
    "code",
    "delay_ms",
    "above",
    "below",
    "queued",
    "allocations",
    "streams",
    "events",
];

pub static FAULT: LazyLock<Fault> = LazyLock::new(|| parse(&setting(0)));
/// What follows a `;`: a fault in a named call, for testing which of two failures sets the verdict.
pub static SECOND: LazyLock<Fault> = LazyLock::new(|| parse(&setting(1)));

fn setting(part: usize) -> String {
    std::env::var("CUPROBE_FAULT").unwrap_or_default().splitn(2, ';').nth(part).unwrap_or_default().into()
}

fn parse(text: &str) -> Fault {
    let mut words = text.split_whitespace();
    let kind = words.next().unwrap_or("none");
    let kind = kind
        .parse()
        .unwrap_or_else(|_| refuse(&format!("'{kind}' is not one of {}", Kind::VARIANTS.join(", "))));
    let read = |word: &str| match word.split_once('=') {
        Some((name, value))
            if TEXTS.contains(&name)
                || (NUMBERS.contains(&name) && value.parse::<u32>().is_ok())
                || (name == "code" && value.parse::<i32>().is_ok()) =>
        {
            (name.into(), value.into())
        }
        _ => {
            refuse(&format!("cannot understand '{word}'; texts are {TEXTS:?}, whole numbers are {NUMBERS:?}"))
        }
    };
    let gap = Mutex::new((Duration::ZERO, Instant::now()));
    let words: BTreeMap<String, String> = words.map(read).collect();
    let given_seed = words.get("seed").and_then(|seed| seed.parse().ok());
    let circumstance = |name: &str| {
        name.parse().unwrap_or_else(|_| {
            refuse(&format!("'{name}' is not one of {}", Circumstance::VARIANTS.join(", ")))
        })
    };
    let only = words.get("only").map(|names| names.split(',').map(circumstance).collect());
    let fault = Fault {
        kind,
        words,
        only: only.unwrap_or_default(),
        seed: given_seed.unwrap_or_else(|| RandomState::new().hash_one(std::process::id()) as u32),
        opportunities: 0.into(),
        first_opportunity: OnceLock::new(),
        gap,
    };
    fault.check_calls();
    fault
}

pub fn refuse(problem: &str) -> ! {
    eprintln!("CUPROBE_FAULT: {problem}");
    // SAFETY: takes no pointer. Exit handlers are skipped, because ours would ask for the fault again.
    unsafe { libc::_exit(2) }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Fault {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.words.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    /// The result that an `error` gives. Old stubs answer -1.
    pub fn code(&self) -> i32 {
        self.text("code").and_then(|code| code.parse::<i64>().ok()).unwrap_or(999) as i32
    }

    pub fn milliseconds(&self, name: &str) -> Option<Duration> {
        self.number(name).map(|count| Duration::from_millis(count.into()))
    }

    /// Whether `call=` lists this call, with or without an ending such as `_v2`. An ending of `_v1` means the bare name alone.
    pub fn names(&self, call: &str) -> bool {
        self.text("call").is_some_and(|calls| calls.split(',').any(|name| same_call(name, call)))
    }

    /// Whether it takes this symbol out of the library.
    pub fn hides(&self, symbol: &str) -> bool {
        self.kind == Kind::Missing && self.names(symbol)
    }

    fn check_calls(&self) {
        let known = || crate::all_symbols().chain(["dlopen", "exit"]);
        let needs_call = [
            Kind::Error,
            Kind::Disconnect,
            Kind::Hang,
            Kind::Crash,
            Kind::Exit,
            Kind::Missing,
            Kind::Skip,
            Kind::Overtake,
        ]
        .contains(&self.kind);
        match self.text("call") {
            None if needs_call => refuse(&format!("{} needs call=NAME", self.kind)),
            Some(_) if !needs_call => refuse(&format!("{} takes no call=", self.kind)),
            Some(calls) if !calls.split(',').all(|name| known().any(|call| same_call(name, call))) => {
                refuse(&format!("unknown call in '{calls}'"))
            }
            _ => {}
        }
    }

    pub fn note_call(&self) {
        let mut gap = lock(&self.gap);
        *gap = (gap.1.elapsed(), Instant::now());
    }

    /// Whether the current call meets the conditions on counts, sizes and `only=`. Only such calls are counted
    /// for `from=` and `once=`.
    fn fits_the_call(&self) -> bool {
        let counts = {
            let past = past();
            [
                ("queued", past.queued),
                ("allocations", past.allocations.len()),
                ("streams", past.streams.len()),
                ("events", past.events),
            ]
        };
        counts.into_iter().all(|(name, count)| self.number(name).is_none_or(|least| count >= least as usize))
            && self
                .number("above")
                .is_none_or(|limit| current().size.is_some_and(|bytes| bytes > limit.into()))
            && self
                .number("below")
                .is_none_or(|limit| current().size.is_some_and(|bytes| bytes < limit.into()))
            && self.only.iter().all(|circumstance| circumstance.holds())
    }

    /// Counts one opportunity, and says whether the fault strikes at it.
    pub fn is_due(&self) -> bool {
        if !self.fits_the_call() {
            return false;
        }
        let count = self.opportunities.fetch_add(1, Relaxed) + 1;
        let age = self.first_opportunity.get_or_init(Instant::now).elapsed();
        let start = self.milliseconds("after_ms").unwrap_or_default();
        let dice = scramble(scramble(self.seed).wrapping_add(count)) % 100;
        self.number("from").is_none_or(|first| count >= first)
            && self.number("once").is_none_or(|only| count == only)
            && age >= start
            && self.milliseconds("for_ms").is_none_or(|span| age < start + span)
            && self.milliseconds("idle_ms").is_none_or(|idle| lock(&self.gap).0 >= idle)
            && self.number("percent").is_none_or(|percent| dice < percent)
    }
}

fn same_call(name: &str, call: &str) -> bool {
    name == call || cuda_driver::abi::base_name(call) == name || name.strip_suffix("_v1") == Some(call)
}

/// The fault's kind, if it is one of `kinds` and strikes now. The caller then logs its effect.
pub fn strikes(kinds: &[Kind]) -> Option<Kind> {
    (kinds.contains(&FAULT.kind) && FAULT.is_due()).then_some(FAULT.kind)
}

/// Whether `kind` strikes now, with that effect.
pub fn fires(kind: Kind, effect: Effect) -> bool {
    let is_struck = strikes(&[kind]).is_some();
    if is_struck {
        log(effect);
    }
    is_struck
}

pub fn log_change(changed: bool) {
    log(if changed { Effect::Yes } else { Effect::No });
}

/// Tells standard error, once for each effect, that the fault has fired.
pub fn log(effect: Effect) {
    static LOGGED: Mutex<Vec<Effect>> = Mutex::new(Vec::new());
    let mut logged = lock(&LOGGED);
    if !logged.contains(&effect) {
        logged.push(effect);
        // One write, so that two processes cannot interleave.
        _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("FAULT {} effect={effect}\n", FAULT.kind).as_bytes(),
        );
    }
}
