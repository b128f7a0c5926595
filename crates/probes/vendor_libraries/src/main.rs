//! Claim: the libraries that real programs call work here.
//!
//! They use private parts of the driver that nothing else asks for, and a layer may replace them outright. The probe
//! holds none of them: it loads what the machine has, and skips the rest.

mod folders;
mod library;
mod nvml;
mod products;
mod transforms;

use argh::FromArgs;
use folders::Folder;
use probe_core::driver::vendor::{Number, Trait};
use probe_core::harness::quoted;
use probe_core::{CommandLine, Need, TestCase};
use products::Api;
use std::process::ExitCode;

probe_core::probe!();

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// look there first: a folder of libraries, a toolkit, or a Python environment; may be repeated
    #[argh(option, arg_name = "DIR")]
    libraries: Vec<Folder>,
}

fn main() -> ExitCode {
    let cases = cases();
    let mut command = match CommandLine::<Options>::read(PROBE, &cases) {
        Ok(command) => command,
        Err(exit) => return exit,
    };
    command.hint_at_failed_cases(format!(
        "to see the driver call behind this, run: {}",
        trace_command(&command)
    ));
    command.run_cases(&cases, &|_, _| {})
}

fn cases() -> Vec<TestCase<'static>> {
    let mut cases = Vec::new();
    for (api, prefix, title) in [(Api::Cublas, "cublas", "cuBLAS"), (Api::CublasLt, "cublaslt", "cuBLASLt")] {
        // With each type, the major compute capability from which every version of both libraries has it.
        for (number, word, capability) in
            [(Number::Fp32, "fp32", 0), (Number::Fp16, "fp16", 7), (Number::Bf16, "bf16", 8)]
        {
            for (size, size_word) in [(products::SMALL, "small"), (products::LARGE, "large")] {
                let claim = format!("{title} multiplies {size_word} matrices of {word} exactly");
                let function = move |run: &_| products::plain(run, api, number, size);
                let case = TestCase::new(&format!("{prefix}_{word}_{size_word}"), &claim, function);
                cases.push(
                    case.needs(Need::Capability(capability)).in_family(prefix).catches(NO_LAUNCH, "launch"),
                );
            }
        }
        let claim = format!("{title} queues a product in the stream that it is given");
        let case =
            TestCase::new(&format!("{prefix}_in_stream"), &claim, move |run| products::in_stream(run, api));
        cases.push(
            case.in_family(prefix)
                .catches("overtake call=cuLaunchKernel,cuLaunchKernelEx queued=2", "ordering"),
        );
        let claim = format!("A product of {title} can be captured, and runs with its graph");
        let case =
            TestCase::new(&format!("{prefix}_in_graph"), &claim, move |run| products::in_graph(run, api));
        cases.push(case.in_family(prefix).catches("skip call=cuGraphLaunch", "launch"));
    }
    cases.extend([
        TestCase::new("cufft_impulse", "cuFFT turns impulses into their spectra", transforms::impulse)
            .in_family("cufft")
            .catches(NO_LAUNCH, "launch"),
        TestCase::new("cufft_round_trip", "cuFFT's inverse undoes its transform", transforms::round_trip)
            .in_family("cufft")
            .catches(NO_LAUNCH, "launch"),
        nvml::case("nvml_uuid", Trait::Uuid)
            .catches("skip call=cuDeviceGetUuid", "wrong-value name=nvml_uuid"),
        nvml::case("nvml_pci_address", Trait::PciAddress)
            .catches("skip call=cuDeviceGetAttribute from=7", "wrong-value name=nvml_pci_address"),
        nvml::case("nvml_name", Trait::Name)
            .catches("skip call=cuDeviceGetName from=2", "wrong-value name=nvml_name"),
    ]);
    cases
}

/// Every launch is lost. If only a part were, a kernel of the library's might wait for it without end.
const NO_LAUNCH: &str = if cfg!(debug_assertions) { "skip call=cuLaunchKernel,cuLaunchKernelEx" } else { "" };

/// The command that traces this run, but for its choice of cases.
fn trace_command(command: &CommandLine<Options>) -> String {
    let mut words = vec!["cuprobe".to_string(), "trace".into()];
    if let Some(path) = &command.flags.libcuda {
        words.extend(["--libcuda".into(), path.display().to_string()]);
    }
    words.push("--".into());
    words.extend(std::env::args_os().take(1).map(|word| word.to_string_lossy().into()));
    for folder in &command.options.libraries {
        words.extend(["--libraries".into(), folder.as_given.clone()]);
    }
    if command.flags.device != 0 {
        words.extend(["--device".into(), command.flags.device.to_string()]);
    }
    words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
}
