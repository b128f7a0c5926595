//! A run as JUnit XML. Whatever keeps the exit code from 0 is a failure or an error here too.

use crate::cli::text::{distinct, printable};
use crate::report::{CaseResult, Outcome, Outcomes, ProbeResult, Report, Unexpected};
use crate::result::{OWN_RESULT, Status, full_name};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use std::io;

pub const MARK: &str = "<testsuites name=\"cuprobe\"";

struct TestCase {
    name: String,
    /// `cuprobe` for a probe, and `cuprobe.PROBE` for each of its cases.
    class: String,
    seconds: f64,
    /// `failure`, `error` or `skipped`; `None` for a pass.
    element: Option<&'static str>,
    message: String,
    details: Vec<String>,
}

impl TestCase {
    fn new(name: String, class: String, outcomes: &Outcomes) -> Self {
        let reason = outcomes.iter().flat_map(|outcome| outcome.diagnosis.first()).next().cloned();
        let signatures = outcomes.describe_problems().join("; ");
        let (element, message) = match outcomes.status() {
            Status::Fail => (Some("failure"), signatures),
            Status::Untested => (Some("error"), signatures),
            Status::Pass => (None, String::new()),
            Status::Skip => (Some("skipped"), "unsupported".into()),
            Status::NotRun => (Some("skipped"), "not run".into()),
        };
        let details = match outcomes.status() {
            Status::Skip => Vec::from_iter(reason),
            _ => outcomes.problems().flat_map(Outcome::details).collect(),
        };
        Self { name, class, seconds: 0.0, element, message, details }
    }

    fn of_probe(report: &Report, result: &ProbeResult) -> Self {
        let mut test = Self::new(report.title(result, OWN_RESULT), "cuprobe".into(), &result.outcomes);
        test.seconds = result.seconds;
        if report.is_running(result) && !result.status().is_problem() {
            test.mark("error", "was running when the run ended".into());
        } else if result.is_omitted() {
            test.mark("skipped", "omitted".into());
        } else if !result.is_complete() && !result.status().is_problem() {
            test.mark("skipped", "not run".into());
        }
        test.apply_expectations(report, result, &result.cases);
        test
    }

    fn of_case(report: &Report, result: &ProbeResult, case: &CaseResult) -> Self {
        let mut test =
            Self::new(report.title(result, &case.name), format!("cuprobe.{}", result.probe), &case.outcomes);
        if case.is_omitted() {
            test.mark("skipped", "omitted".into());
        }
        test.apply_expectations(report, result, std::slice::from_ref(case));
        test
    }

    /// With an expectations file, only the unexpected is red, as in the exit code.
    fn apply_expectations(&mut self, report: &Report, result: &ProbeResult, cases: &[CaseResult]) {
        if report.expect.is_none() {
            return;
        }
        let mut surprises = Vec::new();
        for case in cases {
            if let Some(Unexpected { name, what }) = report.unexpected(result, case) {
                let words = [vec![format!("{name}: {what}")], case.outcomes.describe_problems()];
                surprises.push(words.concat().join(": "));
            }
        }
        let mut problems = cases.iter().filter(|case| case.outcomes.status().is_problem());
        if !surprises.is_empty() {
            self.mark("failure", surprises.join("; "));
        } else if self.element == Some("failure")
            && problems.all(|case| report.is_known_failure(result, case))
        {
            self.mark("skipped", format!("known failure: {}", self.message));
        }
    }

    fn mark(&mut self, element: &'static str, message: String) {
        self.element = Some(element);
        self.message = message;
    }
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
        properties.extend(driver.chain(gpu));
    }
    distinct(properties.into_iter())
}

pub fn render(report: &Report) -> io::Result<Vec<u8>> {
    let mut cases = Vec::new();
    for result in &report.results {
        cases.push(TestCase::of_probe(report, result));
        cases.extend(result.named_cases().map(|case| TestCase::of_case(report, result, case)));
    }
    // A probe or a case that is gone has no result of its own to be marked.
    for Unexpected { name, what } in report.expect.iter().flat_map(|expect| &expect.unexpected) {
        if !report.cases().any(|(result, case)| full_name(&result.probe, &case.name) == *name) {
            let mut gone = TestCase::new(name.clone(), "cuprobe".into(), &Outcomes::default());
            gone.mark("failure", what.clone());
            cases.push(gone);
        }
    }
    let is_red = cases.iter().any(|case| matches!(case.element, Some("failure" | "error")));
    if report.exit != Some(0) && !is_red {
        let message = match (&report.stopped, report.exit) {
            (Some(why), _) => why.clone(),
            (None, Some(_)) => "nothing was tested".into(),
            (None, None) => "the run did not finish".into(),
        };
        let mut whole = TestCase::new("cuprobe run".into(), "cuprobe".into(), &Outcomes::default());
        whole.mark("error", message);
        cases.push(whole);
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

fn write_case(xml: &mut Writer<Vec<u8>>, case: &TestCase) -> io::Result<()> {
    let time = format!("{:.3}", case.seconds);
    let attributes = [("classname", &*case.class), ("name", &case.name), ("time", &time)];
    let element = xml.create_element("testcase").with_attributes(attributes);
    let Some(kind) = case.element else {
        return element.write_empty().map(drop);
    };
    // Some viewers show only the text, and others only the message.
    let details: Vec<_> =
        [&case.message].into_iter().chain(&case.details).map(|line| printable(line)).collect();
    element.write_inner_content(|xml| {
        xml.create_element(kind)
            .with_attribute(("message", &*printable(&case.message)))
            .write_text_content(BytesText::new(&details.join("\n")))
            .map(drop)
    })?;
    Ok(())
}
