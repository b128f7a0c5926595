//! Making a call whose arguments the caller has laid out itself, as from a recording.
//!
//! A recording is a program: nothing here can tell whether its addresses are right.

use super::{Form, call_with, number_in, registers};
use crate::abi::base_name;
use crate::description::Call;
use crate::{Code, Driver, HostMemory, Result, Values, trace};
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};

// SAFETY: an entry point may be called from any thread.
unsafe impl Send for Form {}

/// [`HostMemory`] of any length, at any address.
pub struct HostBytes {
    memory: HostMemory<u32>,
    lead: usize,
    /// Its size.
    pub bytes: usize,
}

impl HostBytes {
    /// Pageable memory that starts `lead` bytes into a page. `None` if the host has too little.
    pub fn pageable(bytes: usize, lead: usize) -> Option<HostBytes> {
        Some(HostBytes { memory: HostMemory::in_own_pages_if_any((lead + bytes).div_ceil(4))?, lead, bytes })
    }

    /// Takes so many addresses out of use, if the system allows it, so that what is mapped later lies elsewhere.
    pub fn skip_addresses(bytes: usize) {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping replaces nothing.
        unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, kind, -1, 0) };
    }

    /// What a call has allocated, and the caller will not touch once it is freed.
    pub fn given_by(call: &'static str, address: u64, bytes: usize) -> Result<HostBytes> {
        Ok(HostBytes {
            memory: HostMemory::given_by(call, address as *mut u32, bytes.div_ceil(4))?,
            lead: 0,
            bytes,
        })
    }

    /// Where the CPU finds it.
    pub fn address(&self) -> u64 {
        self.memory.address() + self.lead as u64
    }

    /// Copies that many bytes out.
    pub fn read(&self, offset: usize, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.memory.read_bytes(self.lead + offset, &mut bytes);
        bytes
    }

    /// Replaces the bytes from `offset` on.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.memory.write_bytes(self.lead + offset, bytes);
    }

    /// Sets the first `count` bytes.
    pub fn fill(&self, count: usize, byte: u8) {
        let page = [byte; 4096];
        for offset in (0..count).step_by(page.len()) {
            self.write(offset, &page[..page.len().min(count - offset)]);
        }
    }

    /// See [`HostMemory::retire`]. For pageable memory alone.
    pub fn retire(self) {
        self.memory.retire();
    }
}

/// What a callback raises. It is never freed, since the driver may call back at any time.
#[derive(Clone, Copy)]
pub struct Signal(&'static AtomicBool);

extern "C" fn raise_first(signal: &AtomicBool) {
    signal.store(true, Ordering::Release);
}

extern "C" fn raise_third(_stream: u64, _code: i32, signal: &AtomicBool) {
    raise_first(signal);
}

extern "C" fn do_nothing() -> usize {
    0
}

impl Signal {
    /// One that is not raised.
    pub fn lowered() -> Signal {
        Signal(Box::leak(Box::default()))
    }

    /// A callback that raises the signal which is its argument of this index, or else does nothing.
    pub fn callback(index: Option<u8>) -> u64 {
        match index {
            Some(0) => raise_first as *const () as u64,
            Some(2) => raise_third as *const () as u64,
            _ => do_nothing as *const () as u64,
        }
    }

    /// That argument.
    pub fn address(self) -> u64 {
        self.0.as_ptr() as u64
    }

    /// Whether its callback has run.
    pub fn is_raised(self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Driver {
    /// The exported `symbol`, which is that of the call or of its twin. Makes no call.
    pub fn exported_form(&self, call: &'static Call, symbol: &'static str) -> Option<Form> {
        Some(Form { call, symbol, entry: self.symbol(symbol) }).filter(|form| !form.entry.is_null())
    }

    /// The same from a look-up with this version and these flags.
    #[doc(alias = "cuGetProcAddress")]
    pub fn looked_up_form(
        &self,
        call: &'static Call,
        symbol: &'static str,
        version: i32,
        flags: u64,
    ) -> Result<Option<Form>> {
        let name = CString::new(base_name(symbol)).expect("a call's name has no zero byte");
        let mut entry = std::ptr::null_mut();
        let place = &raw mut entry;
        // SAFETY: the name is a C string; the driver writes one pointer and one integer.
        let result = unsafe {
            self.older_or_newer(
                || self.cuGetProcAddress_v2(name.as_ptr(), place, version, flags, &mut 0),
                || self.cuGetProcAddress(name.as_ptr(), place, version, flags),
            )
        };
        result.map(|()| Some(Form { call, symbol, entry }).filter(|form| !form.entry.is_null()))
    }

    /// Makes one call, whose slots lie at the start of `arguments`.
    pub fn make_laid_out(&self, form: Form, arguments: &HostBytes) -> Code {
        // SAFETY: the caller has laid them out as the program had.
        let values = unsafe { Values::new(form.call.arguments, arguments.address() as *const u8) };
        let slot = |offset: u16| number_in(&arguments.read(offset.into(), 8));
        let registers = registers(form.call, 0, &|field| slot(field.offset));
        let watcher = self.watcher();
        let show =
            |text: fn(Values) -> String| if watcher.wants_arguments() { text(values) } else { String::new() };
        watcher.enter(form.symbol, &show(trace::inputs));
        // SAFETY: as above.
        let code = unsafe { call_with(form, registers) };
        let answers = if code == Code::SUCCESS { show(trace::answers) } else { String::new() };
        _ = self.leave_by_name(form.symbol, code, &answers);
        code
    }

    /// Asks about the stream that has this handle, which starts work that a layer has held back.
    #[doc(alias = "cuStreamQuery")]
    pub fn flush_stream(&self, handle: u64) {
        // SAFETY: the driver checks the handle.
        _ = unsafe { self.cuStreamQuery(handle as _) };
    }

    /// A blocking download to the start of `to`.
    #[doc(alias = "cuMemcpyDtoH")]
    pub fn copy_to_host_bytes(&self, to: &HostBytes, from: u64, count: usize) -> Result<()> {
        self.copy_to_host_range(&to.memory, to.lead..to.lead + count, from)
    }
}
