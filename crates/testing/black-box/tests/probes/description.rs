//! The description of the driver API, against the toolkit's headers and NVIDIA's libraries.

use crate::kit::*;
use cuda_driver::abi::base_name;
use cuda_driver::description::{CALLS, Field, Kind, Shape, Structure};
use cuda_driver::{Code, DefaultStream, Driver, Unwatched};
use regex_lite::Regex;
use std::collections::{BTreeMap, BTreeSet};

const HEADERS: &str = ".toolchain/nvidia/cu13/include";
const FACTS: &str = "crates/cuda-driver/facts.txt";

/// With the superseded forms, which the headers show only to the driver's own build.
fn compile_with_the_headers(flag: &str, source: &str) -> String {
    let file = file_with(format!("#include <cstddef>\n#include <cudaTypedefs.h>\n{source}"));
    let flags = format!("{flag} -std=c++17 -D__CUDA_API_VERSION_INTERNAL -I {HEADERS}");
    shell(&root(), &format!("g++ {flags} -x c++ '{}'", file.path().display())).stdout
}

fn bytes_in_place(field: &Field) -> u16 {
    match field.shape {
        Shape::Value => field.bytes,
        Shape::Array(count) => field.bytes * count,
        _ => 8,
    }
}

#[test]
fn the_facts_are_what_the_headers_give() {
    let fresh = shell(&root(), &format!("PYTHONPATH=.toolchain scripts/read-headers.py {HEADERS}")).stdout;
    assert!(fresh == std::fs::read_to_string(root().join(FACTS)).unwrap(), "run `make facts`");
}

#[test]
fn every_symbol_in_the_header_is_there_and_few_calls_are_opaque() {
    let header = compile_with_the_headers("-E", "");
    let prototype = Regex::new(r"CUresult\s+(cu\w+)\s*\(").unwrap();
    let theirs: BTreeSet<_> =
        prototype.captures_iter(&header).map(|found| found.extract::<1>().1[0]).collect();
    let twins = CALLS.iter().filter_map(|call| Some(call.per_thread?.0));
    let ours: BTreeSet<_> = CALLS.iter().map(|call| call.symbol).chain(twins).collect();
    assert_eq!(Vec::from_iter(theirs.symmetric_difference(&ours)), [&""; 0]);

    let described = CALLS.iter().filter(|call| call.opaque.is_none());
    assert!(BTreeSet::from_iter(described.map(|call| base_name(call.symbol))).len() >= 380);
    assert!(CALLS.iter().all(|call| call.opaque != Some("")), "an opaque call has a reason");
}

#[test]
fn every_form_has_the_version_and_the_parameter_sizes_of_its_prototype() {
    let mut source = String::from(
        "#include <type_traits>
        template <size_t...> struct Sizes {};
        template <class... P> Sizes<sizeof(P)...> sizes(CUresult (*)(P...));\n",
    );
    for call in CALLS {
        let sizes: Vec<_> = call.arguments.iter().map(|field| bytes_in_place(field).to_string()).collect();
        let twin = call.per_thread.map(|(symbol, version)| (symbol, version, &symbol[call.symbol.len()..]));
        for (symbol, version, ending) in [(call.symbol, call.version, "")].into_iter().chain(twin) {
            source += &format!(
                "static_assert(std::is_same_v<decltype(&{symbol}), PFN_{}_v{version}{ending}>);
                static_assert(std::is_same_v<decltype(sizes({symbol})), Sizes<{}>>);\n",
                base_name(symbol),
                sizes.join(",")
            );
        }
    }
    compile_with_the_headers("-fsyntax-only", &source);
}

/// Every structure that these fields lead to, with its size.
fn gather(fields: &'static [Field], found: &mut BTreeMap<&str, (&'static Structure, u16)>) {
    for field in fields {
        if let Kind::Structure(structure, _) = field.kind {
            found.insert(structure.name, (structure, field.bytes));
            structure.parts.iter().for_each(|part| gather(part.fields, found));
        }
    }
}

#[test]
fn every_structure_has_the_size_and_the_offsets_that_the_compiler_gives_it() {
    let mut structures = BTreeMap::new();
    CALLS.iter().for_each(|call| gather(call.arguments, &mut structures));
    let mut source = String::new();
    // Only the header's names for the members are taken from the facts.
    for line in std::fs::read_to_string(root().join(FACTS)).unwrap().lines() {
        let ["layout", name, _, ref members @ ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let Some((structure, bytes)) = structures.get(name) else { continue };
        let (owner, inner) = name.split_once('.').unwrap_or((name, ""));
        let path = |member: &str| {
            let steps = inner.split('.').chain(member.split(':').next().unwrap().split('.'));
            steps.filter(|step| !["", "union"].contains(step)).collect::<Vec<_>>().join(".")
        };
        if inner.is_empty() {
            source += &format!("static_assert(sizeof({owner}) == {bytes});\n");
        }
        let fields = structure.parts.iter().flat_map(|part| part.fields);
        // C has no name for an anonymous union, but its own members are checked in turn.
        for (field, member) in fields.zip(members).filter(|(_, member)| !member.contains("union:")) {
            let (first, own) = (path(members[0]), path(member));
            source += &format!(
                "static_assert(offsetof({owner}, {own}) - offsetof({owner}, {first}) == {});
                static_assert(sizeof((({owner} *)0)->{own}) == {});\n",
                field.offset,
                bytes_in_place(field)
            );
        }
    }
    assert!(source.lines().count() > 1000);
    compile_with_the_headers("-fsyntax-only", &source);
}

#[test]
fn every_error_code_has_the_name_that_the_header_gives_it() {
    let header = compile_with_the_headers("-E", "");
    let member = Regex::new(r"(CUDA_ERROR_\w+)\s*= (\d+)").unwrap();
    let members: Vec<_> = member.captures_iter(&header).map(|found| found.extract().1).collect();
    assert!(members.len() > 90);
    for [name, number] in members {
        assert_eq!(Code(number.parse().unwrap()).name().as_deref(), Some(name));
    }
}

#[test]
#[ignore = "run by `make test-libraries`"]
fn nvidias_libraries_export_each_form_and_give_it_from_its_version_on() {
    let found = shell(&root(), "find .toolchain/libraries -type f -name 'libcuda.so.*'");
    let mut wrong = Vec::new();
    for file in found.has(".*libcuda").stdout.lines() {
        let driver = Driver::open(Some(&root().join(file)), &Unwatched).unwrap();
        let api = driver.api_version().unwrap();
        for call in CALLS {
            let legacy = (call.symbol, call.version, DefaultStream::Legacy);
            let twin = call.per_thread.map(|(symbol, version)| (symbol, version, DefaultStream::PerThread));
            for (symbol, version, stream) in [legacy].into_iter().chain(twin).filter(|form| form.1 <= api) {
                let given_at = |version| driver.look_up(base_name(symbol), version, stream).unwrap().entry;
                let exported = driver.symbol(symbol);
                // The header dates this one from 12.9, but it came with 13.0.
                let is_late = symbol == "cuGreenCtxGetId" && api < 13000;
                if !is_late
                    && (exported.is_null()
                        || given_at(version) != exported
                        || given_at(version - 10) == exported)
                {
                    wrong.push(format!("{file}: {symbol}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_probe_holds_the_roles_of_the_calls_that_it_makes_and_no_others() {
    let holds = |probe: &str, text: &str| {
        String::from_utf8_lossy(&std::fs::read(dist(probe)).unwrap()).contains(text)
    };
    for (maker, text) in [("virtual_memory", "RELEASE_THRESHOLD"), ("graph_replay", "failed_node")] {
        assert!(holds(maker, text) && !holds("wedge_ab", text), "{text}");
    }
    let holders: Vec<_> = all_probes().into_iter().filter(|probe| holds(probe, "cuTexRefCreate")).collect();
    assert_eq!(holders, ["api_sweep"]);
}
