//! The kinds of fault. In `CUPROBE_FAULT`, `DropLaunch` is written `drop-launch`.

use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// No fault.
    None,

    // Any described call, which `call=NAME,...` names; so may `dlopen` and `exit` be. A name covers its `_v2` and later
    // forms too, unless it is written with `_v1`. All but `missing` may follow another fault after a `;`.
    /// It gives `code=N`.
    Error,
    /// It gives 46, and so does every later call in its process.
    Disconnect,
    /// It never returns. The hang stays on the host.
    Hang,
    /// It kills the process with a signal.
    Crash,
    /// It ends the process.
    Exit,
    /// The library lacks it.
    Missing,
    /// It returns success and does nothing.
    Skip,

    // The faults from here on strike only the calls that have a method in `cuda-driver`.
    /// The work of `call=NAME` does not wait for its stream.
    Overtake,

    // Launches. `late-launch` and the two for parameters need a driver for CUDA 12.4 or later.
    /// The launch is lost. A cooperative one never is.
    DropLaunch,
    /// Likewise, but only of a kernel that ran before.
    DropReusedLaunch,
    /// Half of the grid runs.
    ShortLaunch,
    /// One layer of the grid runs.
    FlatLaunch,
    /// A kernel keeps its first grid.
    CacheGrid,
    /// The grid's width is cut to 16 bits.
    NarrowGrid,
    /// A block's width is cut to 256.
    NarrowBlock,
    /// It runs after the next one.
    SwapLaunches,
    /// It runs `delay_ms=T` later.
    LateLaunch,
    /// It runs in another stream.
    StrayLaunch,
    /// Parameters above 256 bytes arrive as zeros.
    EmptyParameters,
    /// Parameters below 4 bytes arrive as zeros.
    NarrowParameters,
    /// `cuLaunchKernelEx` loses its attributes.
    DropAttributes,
    /// `cuLaunchKernelEx` answers 801 to `attribute=N`.
    RefuseAttribute,

    // Copies and memsets. `lose` does none of it, `truncate` half, `misplace` swaps the halves, and `corrupt` flips a bit.
    LoseUpload,
    TruncateUpload,
    MisplaceUpload,
    CorruptUpload,
    /// The source is read when the copy is queued.
    EagerUpload,
    /// A pageable source is read only when the copy runs.
    LazyUpload,
    /// The size is rounded up.
    OverrunUpload,
    /// An upload changes the host's buffer, then sends it.
    ScribbleSource,
    LoseReadback,
    TruncateReadback,
    MisplaceReadback,
    CorruptReadback,
    /// It gives what this range gave last time.
    StaleReadback,
    /// It gives zeros.
    ZeroReadback,
    /// A blocking readback returns `delay_ms=T` before its data arrives.
    LateReadback,
    /// An async download is made at the next sync of anything.
    HastyReadback,
    LoseMemset,
    TruncateMemset,
    LoseCopy,
    TruncateCopy,

    // Ordering.
    /// A wait for an event is lost.
    IgnoreWait,
    /// A wait for eight bytes compares four.
    NarrowWait,
    /// The default stream's order is lost.
    UnblockStreams,
    /// The per-thread stream is a non-blocking one.
    UnblockPerThread,
    /// A callback does not wait for its stream.
    EarlyCallback,
    /// A stream does not wait for its callback to end.
    DetachCallback,
    /// Every callback gets the latest argument.
    ShareArgument,
    /// A capture runs its work.
    EagerCapture,
    /// A context sync runs the last graph again.
    ReplayGraph,
    /// A graph runs twice.
    DoubleGraph,
    /// A sync gives up after `delay_ms=T`, by default 300, and reports success.
    ImpatientWait,
    /// An async copy returns only when it is done. That alone is no error.
    BlockingCopies,

    // Memory.
    /// An upload from a reused pinned address sends the freed buffer.
    DeadPinned,
    /// A mapped pointer, a mapped block or an IPC handle leads to other memory.
    ShadowMapping,
    /// `read()` into pinned memory stops halfway. The library must be in `LD_PRELOAD` too.
    ShortRead,
    /// Likewise for `write()`.
    ShortWrite,
    /// A large allocation's halves are one.
    AliasMemory,
    /// A copy's offset is cut to 32 bits.
    WrapOffset,
    /// A block that is released while mapped, or a live buffer of a trimmed pool, is handed out again.
    RecycleMemory,
    /// Pinned memory is watched by page faults, which fails `read()`, `write()` and threads that never called
    /// the driver.
    GuardPages,
    /// What a child process holds at its exit is missing from its parent's free memory.
    LeakAtExit,
    /// `cuMemSetAccess` fails if the latest block is for GPUDirect RDMA.
    RefuseRdma,

    // Contexts.
    /// All threads are told of one current context.
    ShareContext,
    /// One release undoes two retains.
    ForgetRetains,
    /// The primary context is always said to be active.
    AlwaysActive,

    // Modules.
    /// An instruction is translated wrongly, or dropped: `find=TEXT put=TEXT`. It needs a real GPU.
    RewritePtx,
    /// Kernels are cached by name.
    ConfuseKernels,
    /// An unloaded module comes back.
    KeepModule,
    /// The runtime's wrapper round a fatbin is refused.
    RefuseWrapper,

    // Entry points.
    /// `cuGetProcAddress` gives a launch that does nothing.
    HollowEntry,
    /// `cuGetProcAddress` answers for `version=N`, whichever was asked for.
    FixVersion,
    /// `cuGetProcAddress` ignores its flags.
    IgnorePerThread,
    /// A limit on memory shows in the exported `cuDeviceTotalMem`, and not in the looked-up one.
    HalfHooked,
    /// Likewise for a reserve, in `cuMemGetInfo`.
    HalfReserved,
}
