//! The fixed cases.

#![allow(clippy::unwrap_used)]

use sequence::table::cases;
use sequence::{Plan, Script};
use std::collections::BTreeSet;

#[test]
fn every_case_is_valid_has_its_own_name_and_checks_all_that_it_does() {
    let cases = cases();
    assert!((200..=300).contains(&cases.len()));
    assert_eq!(cases.iter().map(|case| &case.name).collect::<BTreeSet<_>>().len(), cases.len());
    for case in cases {
        let plan = Plan::of(&case.script.parse().unwrap(), 1);
        let plan = plan.unwrap_or_else(|refusal| panic!("{}: {refusal}", case.name));
        assert_eq!((plan.unchecked_lines, plan.early_upload), (vec![], None), "{}", case.name);
    }
}

#[test]
fn every_ordering_case_has_a_control_whose_only_flaw_is_its_race() {
    for case in cases() {
        assert_eq!(case.control.is_some(), case.name.contains("_then_"), "{}", case.name);
        if let Some(control) = case.control {
            let script: Script = control.parse().unwrap();
            assert!(Plan::of(&script, 1).err().unwrap().races_with.is_some(), "{}", case.name);
            assert!(Plan::despite_races(&script, 1).is_ok(), "{}", case.name);
        }
    }
}
