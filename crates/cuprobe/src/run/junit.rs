//! A run as JUnit XML. Whatever keeps the exit code from 0 is a failure or an error here too.

use crate::judge::Status;
use crate::report::{Outcome, ProbeResult, Report};
use crate::text::printable;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io;

pub const MARK: &str = "<testsuites name=\"cuprobe\"";

struct Case {
    name: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`; `None` for a pass.
    element: Option<&'static str>,
    message: String,
    details: Vec<String>,
}

fn case(report: &Report, result: &ProbeResult) -> Case {
    let signatures: Vec<_> = result.problems().map(|outcome| result.describe(outcome)).collect();
    let (element, message) = match result.status() {
        Some(Status::Fail) => (Some("failure"), signatures.join("; ")),
        Some(Status::Untested) => (Some("error"), signatures.join("; ")),
        _ if report.is_running(result) => (Some("error"), "was running when the run ended".into()),
        _ if !result.is_complete() => (Some("skipped"), "not run".into()),
        Some(Status::Pass) => (None, String::new()),
        _ => (Some("skipped"), "unsupported".into()),
    };
    let details = result.problems().flat_map(Outcome::details);
    let name = result.title(report.covers_several_devices());
    Case { name, seconds: result.seconds, element, message, details: details.collect() }
}

fn properties(report: &Report) -> Vec<(String, String)> {
    let system = &report.system;
    let facts = [
        ("label", &report.label),
        ("hostname", &system.hostname),
        ("kernel", &system.kernel),
        ("boot_id", &system.boot_id),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)));
    let mut properties: Vec<(String, String)> = facts.collect();
    for result in &report.results {
        let driver = result.driver.iter().flat_map(|driver| driver.fields());
        let driver = driver.map(|(name, value)| (format!("driver.{name}"), value.into()));
        let gpu = result.gpu.clone().map(|gpu| (format!("device.{}", result.device), gpu));
        for property in driver.chain(gpu) {
            if !properties.contains(&property) {
                properties.push(property);
            }
        }
    }
    properties
}

pub fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut cases: Vec<_> = report.results.iter().map(|result| case(report, result)).collect();
    let is_red = cases.iter().any(|case| matches!(case.element, Some("failure" | "error")));
    if report.exit != Some(0) && !is_red {
        let message = match (&report.stopped, report.exit) {
            (Some(why), _) => why.clone(),
            (None, Some(_)) => "nothing was tested".into(),
            (None, None) => "the run did not finish".into(),
        };
        let (name, element) = ("cuprobe run".into(), Some("error"));
        cases.push(Case { name, seconds: 0.0, element, message, details: Vec::new() });
    }
    let count = |element| cases.iter().filter(|case| case.element == Some(element)).count();
    let totals = [
        ("tests", cases.len().to_string()),
        ("failures", count("failure").to_string()),
        ("errors", count("error").to_string()),
        ("skipped", count("skipped").to_string()),
        ("time", format!("{:.3}", cases.iter().map(|case| case.seconds).sum::<f64>())),
    ];
    let totals = totals.iter().map(|(name, value)| (*name, value.as_str()));
    let suite = printable(report.label.as_deref().unwrap_or("cuprobe"));

    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suites = xml.create_element("testsuites").with_attribute(("name", "cuprobe"));
    suites.write_inner_content(|xml| {
        let element = xml.create_element("testsuite").with_attribute(("name", &*suite));
        element.with_attributes(totals).write_inner_content(|xml| {
            write_properties(xml, report)?;
            cases.iter().try_for_each(|case| write_case(xml, case))
        })?;
        Ok(())
    })?;
    let mut bytes = xml.into_inner();
    bytes.push(b'\n');
    Ok(bytes)
}

fn write_properties(xml: &mut Writer<Vec<u8>>, report: &Report) -> io::Result<()> {
    xml.create_element("properties").write_inner_content(|xml| {
        for (name, value) in properties(report) {
            let attributes = [("name", &*name), ("value", &*printable(&value))];
            xml.create_element("property").with_attributes(attributes).write_empty()?;
        }
        Ok(())
    })?;
    Ok(())
}

fn write_case(xml: &mut Writer<Vec<u8>>, case: &Case) -> io::Result<()> {
    let time = format!("{:.3}", case.seconds);
    let attributes = [("classname", "cuprobe"), ("name", &case.name), ("time", &time)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    let Some(kind) = case.element else {
        return element.write_empty().map(drop);
    };
    let details: Vec<_> = case.details.iter().map(|line| printable(line)).collect();
    element.write_inner_content(|xml| {
        xml.create_element(kind)
            .with_attribute(("message", &*printable(&case.message)))
            .write_text_content(BytesText::new(&details.join("\n")))
            .map(drop)
    })?;
    Ok(())
}
