//! Faults that can strike any call, and the loading and unloading of the library. Hangs stay on the host.

use crate::fault::{Effect, FAULT, Kind, SECOND, fires, log, refuse};
use crate::symbols;
use cuda_driver::abi::Code;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_DISCONNECTED: AtomicBool = AtomicBool::new(false);

/// If a fault strikes this call, gives the code to return in place of making it.
pub fn intercept(call: &str) -> Option<Code> {
    FAULT.note_call();
    if IS_DISCONNECTED.load(Relaxed) {
        return Some(Code::DEVICE_UNAVAILABLE);
    }
    if call == "cuStreamWaitEvent" && fires(Kind::IgnoreWait, Effect::Maybe) {
        return Some(Code::SUCCESS);
    }
    let fault = [&*FAULT, &*SECOND].into_iter().find(|fault| {
        fault.names(call) && !matches!(fault.kind, Kind::Missing | Kind::Overtake) && fault.is_due()
    })?;
    let kind = fault.kind;
    log(if kind == Kind::Skip { Effect::Maybe } else { Effect::Yes });
    match kind {
        Kind::Error => Some(Code(fault.code())),
        Kind::Disconnect => {
            IS_DISCONNECTED.store(true, Relaxed);
            Some(Code::DEVICE_UNAVAILABLE)
        }
        Kind::Hang => loop {
            std::thread::park();
        },
        // SAFETY: neither call takes a pointer.
        Kind::Crash => unsafe { libc::_exit(libc::raise(libc::SIGSEGV)) },
        // SAFETY: as above.
        Kind::Exit => unsafe { libc::_exit(0) },
        _ => Some(Code::SUCCESS),
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

extern "C" fn on_load() {
    if matches!(SECOND.kind, Kind::Missing | Kind::Overtake)
        || (SECOND.kind != Kind::None && SECOND.text("call").is_none())
    {
        refuse("only error, disconnect, hang, crash, exit or skip can follow a ';'");
    }
    intercept("dlopen");
    if FAULT.kind == Kind::Missing {
        hide(&Vec::from_iter(crate::all_symbols().filter(|name| FAULT.names(name))));
        log(Effect::Maybe);
    }
}

extern "C" fn on_exit() {
    crate::free_memory::leak_at_exit();
    intercept("exit");
}

pub fn hide(names: &[&str]) {
    if !symbols::hide(names) {
        refuse("cannot hide the symbol");
    }
}
