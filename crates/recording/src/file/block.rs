//! Reading the calls of one block.

use super::record::{self, Damage, ENTER, LEAVE, LIBRARY, Record, SYMBOL, THREAD};
use super::values;
use crate::{Call, Return, Symbol, Thread};
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Default)]
pub struct BlockReader {
    block: Vec<u8>,
    offset: usize,
    time: u64,
    thread: Thread,
    /// How many calls the thread had made before the next one.
    calls_before: u64,
    symbols: BTreeMap<u32, Rc<Symbol>>,
    libraries: BTreeMap<u32, Rc<str>>,
}

/// When a block was begun, from its first bytes. `None` if it was never written to.
pub fn first_time(start: &[u8]) -> Result<Option<u64>, Damage> {
    match record::read(start, 0)? {
        Some(Record { tag: THREAD, mut content, .. }) => content.number().map(Some),
        Some(_) => Err(Damage),
        None => Ok(None),
    }
}

impl BlockReader {
    pub fn new(block: Vec<u8>) -> Self {
        Self { block, ..Self::default() }
    }

    /// The next call, and how many its thread had made before it. Nothing after a [`Damage`] can be read.
    pub fn next_call(&mut self) -> Result<Option<(Call, u64)>, Damage> {
        while let Some(Record { tag, mut content, end }) = record::read(&self.block, self.offset)? {
            self.offset = end;
            match tag {
                THREAD => {
                    self.time = content.number()?;
                    self.thread = Thread {
                        number: content.small_number()?,
                        process: content.small_number()?,
                        pid: content.small_number()?,
                        tid: content.small_number()?,
                    };
                    self.calls_before = content.number()?;
                }
                SYMBOL => {
                    _ = self.symbols.insert(content.small_number()?, Symbol::new(content.text()?).into())
                }
                LIBRARY => _ = self.libraries.insert(content.small_number()?, content.text()?.into()),
                ENTER => {
                    self.time = self.time.checked_add(content.number()?).ok_or(Damage)?;
                    let symbol = self.symbols.get(&content.small_number()?).ok_or(Damage)?.clone();
                    let library = self.libraries.get(&content.small_number()?).ok_or(Damage)?.clone();
                    let fields = symbol.description.map_or(&[][..], |call| call.arguments);
                    let arguments = values::read(&mut content, fields)?;
                    let start = self.time;
                    let returned = self.read_return(fields)?;
                    let calls_before = self.calls_before;
                    self.calls_before = calls_before.checked_add(1).ok_or(Damage)?;
                    let call =
                        Call { thread: self.thread, start, symbol, library, arguments, returned, gap: 0 };
                    return Ok(Some((call, calls_before)));
                }
                _ => return Err(Damage),
            }
        }
        Ok(None)
    }

    fn read_return(
        &mut self,
        fields: &'static [cuda_driver::description::Field],
    ) -> Result<Option<Return>, Damage> {
        let Some(Record { tag: LEAVE, mut content, end }) = record::read(&self.block, self.offset)? else {
            return Ok(None);
        };
        self.offset = end;
        let nanos = content.number()?;
        self.time = self.time.checked_add(nanos).ok_or(Damage)?;
        Ok(Some(Return {
            nanos,
            code: content.small_number()? as i32,
            added_wait: content.number()?.checked_sub(1).map(|code| code as i32),
            answers: values::read(&mut content, fields)?,
        }))
    }
}
