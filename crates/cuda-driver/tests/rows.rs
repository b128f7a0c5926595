//! What the build script says of a wrong row.
#![allow(dead_code)]

#[path = "../build/describe.rs"]
mod describe;
#[path = "../build/facts.rs"]
mod facts;
#[path = "../build/field.rs"]
mod field;
#[path = "../build/rows.rs"]
mod rows;

#[test]
fn a_row_that_does_not_fit_the_header_is_refused_with_its_fault() {
    let facts = facts::Facts::read(include_str!("../facts.txt"));
    for (right, wrong, complaint) in [
        ("cuEventRecord(event, stream)", "cuEventRecord(stream, event)", "the kind `stream` does not fit"),
        ("cuEventRecord(event, stream)", "cuEventRecord(event)", "must have 2 names"),
        ("cuDeviceGetCount(out count", "cuDeviceGetCount(count", "must be out, inout or a list"),
        ("cuInit(flags)", "cuInit(out flags)", "cannot write to it"),
        ("cuMemFree(address: on_device)", "cuMemFree(address)", "does not fit"),
        ("on_device(bytes), bytes) makes", "on_device(size), bytes) makes", "nothing is called `size`"),
        ("cuEventQuery(event) polls", "cuEventQuery(event) pols", "no effect"),
        ("out free of moment", "out free of time", "not of `time`"),
        ("cuStreamGetId(stream, out id of moment)", "", "cuStreamGetId has no row"),
        ("CUoffset3D(x, y, z)", "CUoffset3D(x, y)", "too few names"),
    ] {
        let rows = rows::Rows::read(&rows::text().expect("the rows can be read").replace(right, wrong));
        let refusal = std::panic::catch_unwind(|| describe::all(&facts, &rows)).expect_err(wrong);
        let message: &String = refusal.downcast_ref().expect("it has a message");
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn every_form_and_twin_is_found_by_its_symbol() {
    use cuda_driver::description::{CALLS, find, forms_of};
    for call in CALLS {
        for symbol in [call.symbol].into_iter().chain(call.per_thread.map(|(twin, _)| twin)) {
            assert_eq!(find(symbol).map(|found| found.symbol), Some(call.symbol));
        }
        assert!(forms_of(cuda_driver::abi::base_name(call.symbol)).is_sorted_by_key(|form| form.version));
    }
    assert!(find("cuMemAlloc_v9").is_none() && forms_of("cuMemAllo").is_empty());
}

/// The recorder has a fixed place for them.
#[test]
fn every_calls_arguments_fit_into_sixteen_slots() {
    use cuda_driver::description::{CALLS, Shape};
    for call in CALLS {
        let Some(last) = call.arguments.last() else { continue };
        let bytes = if matches!(last.shape, Shape::Value) { last.bytes } else { 8 };
        assert!(last.offset + bytes <= 16 * 8, "{}", call.symbol);
    }
}
