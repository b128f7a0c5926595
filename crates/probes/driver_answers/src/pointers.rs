//! What the driver says about an address in the middle of each kind of memory.

use probe_core::driver::PointerAttribute;
use probe_core::{Attribute, Code, HostKind, HostMemory, HostVisible, Outcome, Pair, Run, Stop, TestCase};

const BYTES: u64 = 4 * Pair::LEN as u64;
const OFFSET: u64 = 70_001;
/// The values of `CUmemorytype`.
const HOST_MEMORY: u64 = 1;
const DEVICE_MEMORY: u64 = 2;

/// An attribute, its name in a verdict, and the right answer.
type Fact = (PointerAttribute, &'static str, u64);

#[derive(Clone, Copy)]
enum Asking {
    OneByOne,
    AllAtOnce,
}

pub fn cases() -> Vec<TestCase<'static>> {
    let case = |call: &'static str, asking| {
        move |name: &str, kind| {
            let memory = name.rsplit('_').next().unwrap_or_default();
            TestCase::new(name, &format!("{call} describes {memory} memory"), move |run| match kind {
                None => device_memory(run, asking),
                Some(kind) => host_visible_memory(run, kind, asking),
            })
        }
    };
    let one_by_one = case("cuPointerGetAttribute", Asking::OneByOne);
    let all_at_once = case("cuPointerGetAttributes", Asking::AllAtOnce);
    let cases = [
        one_by_one("pointer_device", None)
            .catches("skip call=cuPointerGetAttribute once=7", "wrong-value name=range_size"),
        one_by_one("pointer_pinned", Some(HostKind::Mapped))
            .catches("skip call=cuPointerGetAttribute once=7", "wrong-value name=host_pointer"),
        one_by_one("pointer_registered", Some(HostKind::RegisteredMapped))
            .catches("skip call=cuPointerGetAttribute once=3", "wrong-value name=memory_type"),
        one_by_one("pointer_managed", Some(HostKind::Managed))
            .catches("skip call=cuPointerGetAttribute once=3", "wrong-value name=is_managed"),
        all_at_once("pointers_device", None)
            .catches("skip call=cuPointerGetAttributes", "wrong-value name=context"),
        all_at_once("pointers_pinned", Some(HostKind::Mapped))
            .catches("shadow-mapping", "wrong-value name=device_pointer"),
        all_at_once("pointers_registered", Some(HostKind::RegisteredMapped))
            .catches("shadow-mapping", "wrong-value name=device_pointer"),
        all_at_once("pointers_managed", Some(HostKind::Managed))
            .catches("skip call=cuPointerGetAttributes", "wrong-value name=context"),
        TestCase::new(
            "pointer_malloc",
            "cuPointerGetAttribute refuses memory from malloc",
            malloc_is_refused,
        )
        .catches("skip call=cuPointerGetAttribute", "wrong-error call=cuPointerGetAttribute"),
        TestCase::new(
            "pointers_malloc",
            "cuPointerGetAttributes gives zeros for memory from malloc",
            malloc_gives_zeros,
        )
        .catches("skip call=cuPointerGetAttributes", "wrong-value name=context"),
        TestCase::new("buffer_id", "A new allocation has a new number, even at an old address", buffer_id)
            .catches("skip call=cuPointerGetAttribute", "wrong-value name=id_is_reused"),
        TestCase::new(
            "address_range",
            "cuMemGetAddressRange gives an allocation's start and size",
            address_range,
        )
        .catches("skip call=cuMemGetAddressRange once=2", "wrong-value name=range_start"),
    ];
    cases.into_iter().map(|case| case.needs(Attribute::UNIFIED_ADDRESSING)).collect()
}

fn ask(run: &Run, address: u64, attributes: &[PointerAttribute], asking: Asking) -> Outcome<Vec<u64>> {
    Ok(match asking {
        Asking::AllAtOnce => run.pointer_attributes(address, attributes)?,
        Asking::OneByOne => {
            attributes.iter().map(|&one| run.pointer_attribute(address, one)).collect::<Result<_, _>>()?
        }
    })
}

fn check_facts(run: &Run, address: u64, facts: &[Fact], asking: Asking) -> Outcome {
    let attributes: Vec<_> = facts.iter().map(|fact| fact.0).collect();
    let answers = ask(run, address, &attributes, asking)?;
    for (&(_, name, right), answer) in facts.iter().zip(answers) {
        run.check_value(name, right, answer)?;
    }
    Ok(())
}

fn owner(run: &Run) -> Vec<Fact> {
    vec![
        (PointerAttribute::CONTEXT, "context", run.primary_context().address()),
        (PointerAttribute::DEVICE_ORDINAL, "device", run.flags().device as u64),
    ]
}

fn range(start: u64) -> [Fact; 2] {
    [
        (PointerAttribute::RANGE_START_ADDR, "range_start", start),
        (PointerAttribute::RANGE_SIZE, "range_size", BYTES),
    ]
}

fn device_memory(run: &Run, asking: Asking) -> Outcome {
    let start = run.mem_alloc(BYTES as usize)?;
    let mut facts = owner(run);
    facts.push((PointerAttribute::MEMORY_TYPE, "memory_type", DEVICE_MEMORY));
    facts.push((PointerAttribute::IS_MANAGED, "is_managed", 0));
    facts.push((PointerAttribute::DEVICE_POINTER, "device_pointer", start + OFFSET));
    facts.extend(range(start));
    check_facts(run, start + OFFSET, &facts, asking)?;
    Ok(run.mem_free(start)?)
}

fn host_visible_memory(run: &Run, kind: HostKind, asking: Asking) -> Outcome {
    let memory = HostVisible::new(run, kind)?;
    let start = memory.host.address();
    if kind == HostKind::Mapped && ask(run, start, &[PointerAttribute::IS_MANAGED], asking)? == [1] {
        memory.free(run)?;
        return Err(Stop::Skip("pinned memory is managed memory here, as in confidential mode".into()));
    }
    let start_on_device = memory.device_address().expect("kernels reach each of these kinds");
    let mut facts = owner(run);
    // The reference gives managed memory no type.
    if kind != HostKind::Managed {
        facts.push((PointerAttribute::MEMORY_TYPE, "memory_type", HOST_MEMORY));
    }
    facts.push((PointerAttribute::IS_MANAGED, "is_managed", (kind == HostKind::Managed).into()));
    facts.push((PointerAttribute::DEVICE_POINTER, "device_pointer", start_on_device + OFFSET));
    facts.push((PointerAttribute::HOST_POINTER, "host_pointer", start + OFFSET));
    // NVIDIA's reference does not say which range is meant where memory has two addresses.
    if start_on_device == start {
        facts.extend(range(start));
    }
    check_facts(run, start + OFFSET, &facts, asking)?;
    memory.free(run)
}

fn address_from_malloc() -> u64 {
    HostMemory::<u32>::pageable(Pair::LEN).address() + OFFSET
}

fn malloc_is_refused(run: &Run) -> Outcome {
    run.check_fails(
        Code::INVALID_VALUE,
        run.pointer_attribute(address_from_malloc(), PointerAttribute::MEMORY_TYPE),
    )
}

/// The two pointer attributes are not checked. NVIDIA's reference says that they are zero, but some real
/// drivers are reported to echo the address.
fn malloc_gives_zeros(run: &Run) -> Outcome {
    let facts = [
        (PointerAttribute::CONTEXT, "context", 0),
        (PointerAttribute::MEMORY_TYPE, "memory_type", 0),
        (PointerAttribute::IS_MANAGED, "is_managed", 0),
    ];
    check_facts(run, address_from_malloc(), &facts, Asking::AllAtOnce)
}

/// MPI libraries cache registrations, and tell by the buffer id that an address has been reused.
fn buffer_id(run: &Run) -> Outcome {
    let mut earlier = Vec::new();
    for _ in 0..3 {
        let start = run.mem_alloc(BYTES as usize)?;
        let id = run.pointer_attribute(start, PointerAttribute::BUFFER_ID)?;
        run.check_value(
            "buffer_id",
            id,
            run.pointer_attribute(start + OFFSET, PointerAttribute::BUFFER_ID)?,
        )?;
        run.check_value("id_is_reused", false, earlier.contains(&id))?;
        earlier.push(id);
        run.mem_free(start)?;
    }
    Ok(())
}

/// The driver packs small allocations side by side, and each must keep its own range.
fn address_range(run: &Run) -> Outcome {
    let starts = [run.mem_alloc(BYTES as usize)?, run.mem_alloc(BYTES as usize)?];
    for start in starts {
        let (found_start, bytes) = run.address_range(start + OFFSET)?;
        run.check_value("range_start", start, found_start)?;
        run.check_value("range_size", BYTES, bytes as u64)?;
    }
    for start in starts {
        run.mem_free(start)?;
    }
    Ok(())
}
