//! Sizes, alignments, kinds of memory, launch shapes and counts.

use super::{Case, Fault, aimed};
use crate::script::Memory;

/// A way to move data: its name, the memory that it reads and writes, and its step. Last come the faults for its
/// cases: that of the sizes, that of the alignments, and that of one very large move if it has such a case.
type Move = (&'static str, &'static str, &'static str, &'static str, &'static [Fault]);

#[rustfmt::skip]
const MOVES: [Move; 11] = [
    ("upload", "pageable", "device", "upload FROM to TO", &[
        aimed("truncate-upload above=262144 below=1000000", "upload"),
        aimed("overrun-upload", "unknown"),
        aimed("truncate-upload above=33554432 once=2", "upload"),
    ]),
    ("download", "device", "pageable", "download FROM to TO", &[
        aimed("lose-readback below=8", "readback"),
        aimed("truncate-readback only=unaligned above=64", "readback"),
        aimed("truncate-readback above=33554432 once=2", "readback"),
    ]),
    ("copy", "device", "device", "copy FROM to TO", &[
        aimed("truncate-copy above=262144", "copy"),
        aimed("lose-copy only=odd", "copy"),
        aimed("truncate-copy above=4194304", "copy"),
    ]),
    ("memset", "", "device", "memset TO", &[
        aimed("truncate-memset above=262144", "memset"),
        aimed("lose-memset only=unaligned", "memset"),
        aimed("truncate-memset above=33554432", "memset"),
    ]),
    ("launch", "", "device", "launch bump TO", &[
        aimed("short-launch from=3", "launch"),
        aimed("drop-launch once=4", "launch"),
        aimed("short-launch", "launch"),
    ]),
    ("async_upload", "pinned", "device", "upload FROM to TO in s", &[
        aimed("lose-upload only=async below=128", "upload"),
        aimed("truncate-upload only=async,odd above=64", "upload"),
        aimed("truncate-upload only=async above=33554432", "upload"),
    ]),
    ("async_download", "device", "pinned", "download FROM to TO in s", &[
        aimed("truncate-readback only=async above=262144", "readback"),
        aimed("lose-readback only=async,unaligned", "readback"),
        aimed("truncate-readback only=async above=33554432", "readback"),
    ]),
    ("async_copy", "device", "device", "copy FROM to TO in s", &[
        aimed("truncate-copy only=async above=262144", "copy"),
        aimed("lose-copy only=async,odd", "copy"),
    ]),
    ("async_memset", "", "device", "memset TO in s", &[
        aimed("truncate-memset only=async above=262144", "memset"),
        aimed("lose-memset only=async,odd", "memset"),
    ]),
    ("memcpy", "pageable", "device", "memcpy FROM to TO", &[
        aimed("skip call=cuMemcpy above=262144", "upload"),
        aimed("skip call=cuMemcpy only=odd", "upload"),
    ]),
    ("async_memcpy", "device", "pinned", "memcpy FROM to TO in s", &[
        aimed("skip call=cuMemcpyAsync above=262144", "readback"),
        aimed("skip call=cuMemcpyAsync only=odd", "readback"),
    ]),
];

/// The source's offset, the target's and the bytes. No two ranges of the target touch.
type Rung = (usize, usize, usize);

const K: usize = 1 << 10;
const M: usize = 1 << 20;

const SIZES: [Rung; 7] = [
    (0, 0, 4),
    (4 * K, 4 * K, 64),
    (8 * K, 8 * K, 4 * K),
    (16 * K, 16 * K, 64 * K),
    (96 * K, 96 * K, 64 * K + 4),
    (192 * K, 192 * K, 256 * K + 4 * K),
    (512 * K, 512 * K, M + 4 * K),
];

const ALIGNMENTS: [Rung; 8] = [
    (0, 1, 1),
    (1, 16, 2),
    (2, 35, 3),
    (7, 69, 17),
    (256, 256, 255),
    (4095, 1024, 1025),
    (16, 4 * K - 1, 4 * K + 2),
    (4 * K + 3, 12 * K + 2, 40 * K + 1),
];

/// Name, claim, script with `;` between its lines, and fault.
#[rustfmt::skip]
const SINGLES: [(&str, &str, &str, Fault); 16] = [
    ("wide_memsets", "Memsets of 16 and 32 bits set their range, blocking and async",
     "device d 16K; stream s; memset16 d+2 bytes=1002; memset32 d+2052 bytes=1004; \
      memset16 d+4098 bytes=1002 in s; memset32 d+8196 bytes=1004 in s",
     aimed("skip call=cuMemsetD32Async", "memset")),
    ("memcpy_directions", "cuMemcpy works out each of the four directions",
     "pageable a 8K; device b 8K; device c 8K; pageable d 8K; pageable e 8K; \
      memcpy a to b; memcpy b to c; memcpy c to d; memcpy d to e; read e",
     aimed("skip call=cuMemcpy once=4", "copy")),
    ("pageable_source_reused", "The pageable source of an async upload may be reused once the call has returned",
     "pageable h 32K; device d 32K; stream s; delay 4ms in s; upload h to d in s; write h",
     aimed("lazy-upload", "ordering")),
    ("registered_partial_page", "Memory can be registered and mapped that is no whole number of pages",
     "registered-mapped h 5000; device d 5000; download d to h",
     aimed("error call=cuMemHostRegister code=1 below=8192", "driver-error call=cuMemHostRegister")),
    ("graph_runs_once", "Each replay of a graph runs it once",
     "device d 4K; stream s; capture g in s {; launch bump d in s; }; repeat 3 {; replay g in s; }",
     aimed("double-graph once=2", "launch")),
    ("reload", "Kernels run after their module has been loaded again",
     "device d 4K; launch bump d; sync; reload; launch bump d",
     aimed("drop-launch once=2", "launch")),
    ("per_thread_streams", "A second thread has a default stream of its own, whose work runs",
     "device a 4K; device b 4K; launch bump a in per-thread; thread {; launch bump b in per-thread; }",
     aimed("drop-launch only=second-thread", "launch")),
    ("two_grids", "One kernel runs with one grid, then a larger one, then a smaller one",
     "device d 64K; launch bump d grid=16 block=256; launch bump d grid=256 block=256; launch bump d grid=3 block=256",
     aimed("cache-grid", "launch")),
    ("large_blocks", "Blocks of up to 1024 threads run whole",
     "device d 64K; launch bump d grid=8 block=512; launch bump d grid=8 block=1024; launch bump d grid=8 block=32,32",
     aimed("narrow-block", "launch")),
    ("wide_grids", "Grids of more than 65535 blocks run whole",
     "device d 1M; launch bump d grid=65536 block=4; launch bump d grid=200000 block=4",
     aimed("narrow-grid", "launch")),
    ("deep_shapes", "Grids and blocks of three dimensions run whole",
     "device d 1M; launch bump d grid=3,5,7 block=4,2,64; launch bump d grid=1,65535 block=1; launch bump d grid=1,1,65535 block=3",
     aimed("flat-launch", "launch")),
    ("many_launches", "A thousand launches run, with a wait after each",
     "device d 4K; repeat 1000 {; launch bump d; sync; }",
     aimed("drop-launch once=900", "launch")),
    ("many_queued_launches", "A thousand launches run that are queued at once",
     "device d 4K; stream s; delay 10ms in s; repeat 1000 {; launch bump d in s; }",
     aimed("drop-launch queued=900", "launch")),
    ("many_allocations", "Three hundred buffers hold their data at once",
     "repeat 300 {; device d 4K; }",
     aimed("lose-upload allocations=256", "upload")),
    ("many_streams", "Two hundred streams run their work at once",
     "repeat 200 {; stream s; delay 1us in s; }; device d 4K; launch bump d in s",
     aimed("drop-launch streams=128", "launch")),
    ("many_events", "An event can be waited for while three hundred exist",
     "device d 4K; pinned h 4K; stream s; repeat 300 {; event e; record e in s; }; \
      delay 4ms in s; download d to h in s; record e in s; sync e; read h",
     aimed("skip call=cuEventSynchronize events=256", "ordering")),
];

pub fn add_cases(cases: &mut Vec<Case>) {
    let mut add = |name, claim, script, fault| cases.push(Case { name, claim, script, control: None, fault });
    for way @ (name, from, to, _, faults) in MOVES {
        let each = format!("Each {}", name.replace('_', " "));
        add(
            format!("{name}_sizes"),
            format!("{each} of 4 bytes to 1 MiB is right"),
            ladder(way, &SIZES),
            faults[0],
        );
        add(
            format!("{name}_alignments"),
            format!("{each} at odd offsets and sizes is right"),
            ladder(way, &ALIGNMENTS),
            faults[1],
        );
        // By default a probe uses about 64 MiB of device memory at most. A copy within the device needs two
        // buffers, so each gets half.
        let mebibytes = if from == to { 32 } else { 64 };
        if let Some(&fault) = faults.get(2) {
            let rung = [(0, 0, mebibytes * M)];
            add(
                format!("{name}_{mebibytes}m"),
                format!("{each} of {mebibytes} MiB is right"),
                ladder(way, &rung),
                fault,
            );
        }
    }
    for (memory, fault) in [
        (Memory::Pageable, aimed("lose-upload only=async,interior-source", "upload")),
        (Memory::Pinned, aimed("lose-upload only=async,interior-target", "upload")),
        (Memory::Mapped, aimed("lose-readback only=async,interior-source", "readback")),
        (Memory::Registered, aimed("lose-readback only=async,interior-target", "readback")),
        (Memory::RegisteredMapped, aimed("lose-readback only=non-blocking", "readback")),
        (Memory::Managed, aimed("truncate-copy only=non-blocking", "copy")),
    ] {
        let word = memory.word();
        let (up, down) = if memory.is_host() { ("upload", "download") } else { ("copy", "copy") };
        let script = format!(
            "{word} a 64K\n{word} b 64K\ndevice d 64K\nstream s non-blocking\n{up} a+4352 to d+512 bytes=33K in s\n\
             {down} d+512 to b+8448 bytes=33K in s\nsync s\nread b\n"
        );
        let claim = format!("Async copies in a non-blocking stream work on the middle of {word} memory");
        add(format!("{}_interior", word.replace('-', "_")), claim, script, fault);
    }
    for (name, claim, script, fault) in SINGLES {
        add(name.into(), claim.into(), script.replace(';', "\n"), fault);
    }
}

fn ladder((_, from, to, step, _): Move, rungs: &[Rung]) -> String {
    let size = rungs.iter().map(|(from, to, bytes)| from.max(to) + bytes).max().unwrap_or(0);
    let mut script = format!("{to} b {size}\n");
    if !from.is_empty() {
        script += &format!("{from} a {size}\n");
    }
    if step.ends_with(" in s") {
        script += "stream s\n";
    }
    for (from, to, bytes) in rungs {
        let step = step.replace("FROM", &format!("a+{from}")).replace("TO", &format!("b+{to}"));
        script += &format!("{step} bytes={bytes}\n");
    }
    script
}
