//! What the driver says about an address in the middle of each kind of memory.

use probe_core::driver::PointerAttribute::{self, *};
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
    let kinds = [
        ("device", None),
        ("pinned", Some(HostKind::Mapped)),
        ("registered", Some(HostKind::RegisteredMapped)),
        ("managed", Some(HostKind::Managed)),
    ];
    let mut cases = Vec::new();
    for (word, call, asking) in [
        ("pointer", "cuPointerGetAttribute", Asking::OneByOne),
        ("pointers", "cuPointerGetAttributes", Asking::AllAtOnce),
    ] {
        for (name, kind) in kinds {
            let claim = format!("{call} describes {name} memory");
            cases.push(TestCase::new(&format!("{word}_{name}"), &claim, move |run| match kind {
                None => device_memory(run, asking),
                Some(kind) => host_visible_memory(run, kind, asking),
            }));
        }
    }
    cases.extend([
        TestCase::new(
            "pointer_malloc",
            "cuPointerGetAttribute refuses memory from malloc",
            malloc_is_refused,
        ),
        TestCase::new(
            "pointers_malloc",
            "cuPointerGetAttributes gives zeros for memory from malloc",
            malloc_gives_zeros,
        ),
        TestCase::new("buffer_id", "A new allocation has a new number, even at an old address", buffer_id),
        TestCase::new(
            "address_range",
            "cuMemGetAddressRange gives an allocation's start and size",
            address_range,
        ),
    ]);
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
        (Context, "context", run.primary_context().address()),
        (DeviceOrdinal, "device", run.flags().device as u64),
    ]
}

fn range(start: u64) -> [Fact; 2] {
    [(RangeStart, "range_start", start), (RangeSize, "range_size", BYTES)]
}

fn device_memory(run: &Run, asking: Asking) -> Outcome {
    let start = run.mem_alloc(BYTES as usize)?;
    let mut facts = owner(run);
    facts.push((MemoryType, "memory_type", DEVICE_MEMORY));
    facts.push((IsManaged, "is_managed", 0));
    facts.push((DevicePointer, "device_pointer", start + OFFSET));
    facts.extend(range(start));
    check_facts(run, start + OFFSET, &facts, asking)?;
    Ok(run.mem_free(start)?)
}

fn host_visible_memory(run: &Run, kind: HostKind, asking: Asking) -> Outcome {
    let memory = HostVisible::new(run, kind)?;
    let start = memory.host.address();
    if kind == HostKind::Mapped && ask(run, start, &[IsManaged], asking)? == [1] {
        memory.free(run)?;
        return Err(Stop::Skip("pinned memory is managed memory here, as in confidential mode".into()));
    }
    let start_on_device = memory.device_address().expect("kernels reach each of these kinds");
    let mut facts = owner(run);
    // The reference gives managed memory no type.
    if kind != HostKind::Managed {
        facts.push((MemoryType, "memory_type", HOST_MEMORY));
    }
    facts.push((IsManaged, "is_managed", (kind == HostKind::Managed).into()));
    facts.push((DevicePointer, "device_pointer", start_on_device + OFFSET));
    facts.push((HostPointer, "host_pointer", start + OFFSET));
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
    run.check_fails(Code::INVALID_VALUE, run.pointer_attribute(address_from_malloc(), MemoryType))
}

/// The two pointer attributes are not checked. NVIDIA's reference says that they are zero, but some real
/// drivers are reported to echo the address.
fn malloc_gives_zeros(run: &Run) -> Outcome {
    let facts = [(Context, "context", 0), (MemoryType, "memory_type", 0), (IsManaged, "is_managed", 0)];
    check_facts(run, address_from_malloc(), &facts, Asking::AllAtOnce)
}

/// MPI libraries cache registrations, and tell by the buffer id that an address has been reused.
fn buffer_id(run: &Run) -> Outcome {
    let mut earlier = Vec::new();
    for _ in 0..3 {
        let start = run.mem_alloc(BYTES as usize)?;
        let id = run.pointer_attribute(start, BufferId)?;
        run.check_value("buffer_id", id, run.pointer_attribute(start + OFFSET, BufferId)?)?;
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
