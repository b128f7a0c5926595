//! The calls that make, fill, read and free buffers.

use super::buffer::Buffer;
use super::landing;
use super::ledger::ledger;
use crate::check::{Generated, POISON, Stage};
use crate::driver::{HostMemory, Result, Stream, Word};
use crate::lab::names;
use crate::lab::run::Run;
use std::panic::Location;
use std::rc::Rc;

impl Run {
    /// Allocates `len` elements. A DIAG line calls the buffer `name`.
    pub fn alloc<T: Word>(&self, name: &str, len: usize) -> Result<Buffer<T>> {
        Ok(self.view(name, self.mem_alloc(len.saturating_mul(size_of::<T>()))?, len))
    }

    /// A buffer over memory that was obtained some other way. Makes no call.
    pub fn view<T: Word>(&self, name: &str, address: u64, len: usize) -> Buffer<T> {
        landing::prepare(len);
        let buffer = Buffer::new(names::keep(name), address, len);
        let mut records = self.records.borrow_mut();
        records.retain(|record| record.strong_count() > 0);
        records.push(Rc::downgrade(&buffer.record));
        buffer
    }

    /// Frees a buffer that was allocated.
    pub fn free<T: Word>(&self, buffer: Buffer<T>) -> Result<()> {
        self.mem_free(buffer.retire())
    }

    /// Frees a buffer from a pool, in the order of the stream.
    pub fn free_async<T: Word>(&self, buffer: Buffer<T>, stream: &Stream) -> Result<()> {
        self.mem_free_async(buffer.retire(), stream)
    }

    /// Expects `values`, and makes one blocking upload of them.
    #[track_caller]
    pub fn upload<T: Word>(&self, to: &Buffer<T>, values: &[T]) -> Result<()> {
        self.upload_each(&[(to, values)])
    }

    /// [`Run::upload`] for each, with no work on the host between the calls.
    #[track_caller]
    pub fn upload_each<T: Word>(&self, uploads: &[(&Buffer<T>, &[T])]) -> Result<()> {
        for (to, values) in uploads {
            to.expect(values, Stage::Upload, &[]);
        }
        for (to, values) in uploads {
            self.copy_to_device(to.address(), values)?;
        }
        Ok(())
    }

    /// [`Run::upload`] with no work on the host at all.
    #[track_caller]
    pub fn upload_generated(&self, to: &Buffer<f32>, from: Generated) -> Result<()> {
        to.expect_formula(from.contents, Stage::Upload, &[]);
        self.copy_to_device(to.address(), from.values)
    }

    /// One blocking download, into poison. Gives what had arrived when the call returned, which no
    /// late write of the driver's can change.
    #[track_caller]
    pub fn download<T: Word>(&self, from: &Buffer<T>) -> Result<Vec<T>> {
        let values = landing::download(self, from.address(), from.count(), self.flags().extras)?;
        ledger().note_work("a download", Location::caller());
        Ok(values)
    }

    /// Poisons `to`, then queues the copy. Poisoning takes time, in which earlier work may finish and hide a
    /// race. So unless the stream is held, poison `to` before queueing that work, and use
    /// [`copy_to_host_async`](crate::driver::Driver::copy_to_host_async).
    #[track_caller]
    pub fn download_async<T: Word>(
        &self,
        to: &HostMemory<T>,
        from: &Buffer<T>,
        stream: &Stream,
    ) -> Result<()> {
        assert_eq!(to.count(), from.count());
        to.fill(T::from_word(POISON));
        self.copy_to_host_async(to, from.address(), stream)
    }

    /// Expects zeros, and makes one memset of every byte.
    #[track_caller]
    pub fn zero(&self, buffer: &Buffer) -> Result<()> {
        buffer.expect_words(vec![0; buffer.count()], Stage::Memset, &[]);
        self.memset_8(buffer.address(), 0, buffer.count() * 4)
    }
}
