//! Reading the calls of one block.

use super::record::{self, AGAIN, Damage, ENTER, In, LEAVE, LIBRARY, RETURNED, Record, SYMBOL, THREAD};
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
    /// For each symbol, what a short record repeats.
    latest: BTreeMap<u32, Latest>,
}

struct Latest {
    library: Rc<str>,
    /// The offsets of the records.
    enter: usize,
    leave: Option<usize>,
}

/// The content of a call's record, after its time.
fn content_at(block: &[u8], offset: usize) -> Result<In<'_>, Damage> {
    let mut content = record::read(block, offset)?.ok_or(Damage)?.content;
    content.number()?;
    Ok(content)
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
        loop {
            if let Some((mark, step)) = record::read_short(&self.block, self.offset)? {
                self.offset += 8;
                let symbol = mark & !(AGAIN | RETURNED);
                return self.read_call(symbol.into(), step.into(), mark & RETURNED != 0).map(Some);
            }
            let Some(Record { tag, mut content, end }) = record::read(&self.block, self.offset)? else {
                return Ok(None);
            };
            let offset = std::mem::replace(&mut self.offset, end);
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
                    let (step, symbol) = (content.number()?, content.small_number()?);
                    let library = self.libraries.get(&content.small_number()?).ok_or(Damage)?.clone();
                    self.latest.insert(symbol, Latest { library, enter: offset, leave: None });
                    return self.read_call(symbol, step, false).map(Some);
                }
                _ => return Err(Damage),
            }
        }
    }

    /// Reads the symbol's latest call as beginning `step` nanoseconds from now, and its return if it has one.
    fn read_call(&mut self, id: u32, step: u64, returns_as_before: bool) -> Result<(Call, u64), Damage> {
        let symbol = self.symbols.get(&id).ok_or(Damage)?.clone();
        let fields = symbol.description.map_or(&[][..], |call| call.arguments);
        let start = self.time.checked_add(step).ok_or(Damage)?;
        let nanos = if returns_as_before { None } else { self.pass_return(id)? };
        self.time = start.checked_add(nanos.unwrap_or(0)).ok_or(Damage)?;

        let latest = self.latest.get(&id).ok_or(Damage)?;
        let mut content = content_at(&self.block, latest.enter)?;
        let _symbol_and_library = (content.number()?, content.number()?);
        let arguments = values::read(&mut content, fields)?;
        let mut returned = None;
        if returns_as_before || nanos.is_some() {
            let mut content = content_at(&self.block, latest.leave.ok_or(Damage)?)?;
            returned = Some(Return {
                nanos,
                code: content.small_number()? as i32,
                added_wait: content.number()?.checked_sub(1).map(|code| code as i32),
                answers: values::read(&mut content, fields)?,
            });
        }
        let calls_before = self.calls_before;
        self.calls_before = calls_before.checked_add(1).ok_or(Damage)?;
        let library = latest.library.clone();
        Ok((Call { thread: self.thread, start, symbol, library, arguments, returned, gap: 0 }, calls_before))
    }

    /// If a return comes next, moves past it and gives the time that its call took.
    fn pass_return(&mut self, id: u32) -> Result<Option<u64>, Damage> {
        if record::read_short(&self.block, self.offset)?.is_some() {
            return Ok(None);
        }
        let Some(Record { tag: LEAVE, mut content, end }) = record::read(&self.block, self.offset)? else {
            return Ok(None);
        };
        self.latest.get_mut(&id).ok_or(Damage)?.leave = Some(std::mem::replace(&mut self.offset, end));
        content.number().map(Some)
    }
}
