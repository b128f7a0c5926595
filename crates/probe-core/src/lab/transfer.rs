//! The calls that make, fill, read and free buffers.

use super::{Buffer, Outcome, Run};
use crate::check::{POISON, Stage};
use crate::driver::{HostMemory, Result, Stream, Word};

impl Run {
    pub fn alloc<T: Word>(&self, name: &'static str, len: usize) -> Result<Buffer<T>> {
        Ok(self.view(name, self.mem_alloc(len * size_of::<T>())?, len))
    }

    pub fn free<T: Word>(&self, buffer: Buffer<T>) -> Result<()> {
        self.mem_free(buffer.retire())
    }

    pub fn free_async<T: Word>(&self, buffer: Buffer<T>, stream: &Stream) -> Result<()> {
        self.mem_free_async(buffer.retire(), stream)
    }

    pub fn upload<T: Word>(&self, to: &Buffer<T>, values: &[T]) -> Result<()> {
        to.expect(values, Stage::Upload, &[]);
        self.copy_to_device(to.address(), values)
    }

    /// Expects what `from` holds now.
    pub fn upload_async<T: Word>(&self, to: &Buffer<T>, from: &HostMemory<T>, stream: &Stream) -> Result<()> {
        to.expect_owned(from.read(), Stage::Upload, &[]);
        self.copy_to_device_async(to.address(), from, stream)
    }

    /// Reads the buffer into poisoned memory.
    pub fn download<T: Word>(&self, from: &Buffer<T>) -> Result<Vec<T>> {
        let mut values = vec![T::from_word(POISON); from.count()];
        self.copy_to_host(&mut values, from.address()).map(|()| values)
    }

    /// Poisons `to`, then queues the copy.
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

    /// A memset of every byte.
    pub fn zero(&self, buffer: &Buffer) -> Result<()> {
        buffer.expect(&vec![0; buffer.count()], Stage::Memset, &[]);
        self.memset_8(buffer.address(), 0, buffer.count() * 4)
    }

    /// Uploads fresh words and checks them by a readback.
    #[track_caller]
    pub fn reseed(&self, buffer: &Buffer) -> Outcome {
        self.upload(buffer, &self.fresh(buffer.count()))?;
        self.check(buffer)
    }

    /// Allocates, then [`Run::reseed`]s: a buffer whose contents are known and cannot be met by chance.
    #[track_caller]
    pub fn seeded(&self, name: &'static str, len: usize) -> Outcome<Buffer> {
        let buffer = self.alloc(name, len)?;
        self.reseed(&buffer)?;
        Ok(buffer)
    }
}
