//! A verdict is the same bytes on the wire, on the screen and in a file.

use probe_core::contract::{Exit, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn every_documented_verdict_is_known_and_has_its_status_and_exit_code() {
    for (text, status, exit) in [
        ("pass", "OK", Exit::Ok),
        ("unsupported", "SKIP", Exit::CannotTest),
        ("wrong-data stage=readback pattern=bit-flips", "FAIL", Exit::Fail),
        ("wrong-value name=free", "FAIL", Exit::Fail),
        ("wrong-error call=cuMemFree_v2 expected=1 code=0", "FAIL", Exit::Fail),
        ("driver-error call=cuInit code=-7", "FAIL", Exit::Fail),
        ("hang call=exit", "FAIL", Exit::Fail),
        ("crash call=none signal=SIGSEGV", "FAIL", Exit::Fail),
        ("no-driver reason=stub", "FAIL", Exit::CannotTest),
        ("internal-error", "FAIL", Exit::CannotTest),
    ] {
        let verdict = Verdict::from(text);
        assert!(!matches!(verdict, Verdict::Other(_)), "{text}");
        assert_eq!((verdict.to_string().as_str(), verdict.status(), verdict.exit()), (text, status, exit));
    }
}

#[test]
fn what_a_newer_probe_prints_is_kept_and_is_never_a_pass() {
    for (text, exit) in [
        ("wrong-data stage=texture pattern=junk", Exit::Fail),
        ("hang call=exit syscall=ioctl", Exit::Fail),
        ("pass with=doubts", Exit::Fail),
        ("no-driver reason=stub since=1", Exit::CannotTest),
    ] {
        assert_eq!((Verdict::from(text), Verdict::from(text).exit()), (Verdict::Other(text.into()), exit));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_prints_as_it_was_read(text in "(pass|hang|crash|driver-error|no-driver|\\PC{0,4})( {1,2}(call|code|signal|reason|x)=[+0-9a-z-]{0,3}){0,3} ?") {
        prop_assert_eq!(Verdict::from(text.as_str()).to_string(), text);
    }
}
