//! Turning the picture of a call's arguments into memory.

use super::machine::{Machine, pageable};
use crate::files::UNCHANGED;
use probe_core::contract::set_up;
use probe_core::driver::described::{HostBytes, Signal};
use probe_core::driver::description::{Handle, Kind, Life};
use probe_core::driver::memory_file_with_path;
use probe_core::{Outcome, Stop};
use recording::replay::placement::Placement;
use recording::replay::{Call, Data, Mark, Piece};
use std::fs::File;
use std::io::Write;

/// A tensor map needs this much.
const ALIGNMENT: usize = 64;

pub struct Layout<'a> {
    call: &'a Call,
    pub memory: HostBytes,
    end: usize,
    /// The marks for what the call writes, each with its place in `memory`.
    pub outputs: Vec<(usize, &'a Mark)>,
    files: Vec<File>,
}

/// With a margin, since a layer may write a little more than the program's driver did.
fn own_room(piece: &Piece) -> usize {
    (piece.bytes.len() + 8).next_multiple_of(ALIGNMENT)
}

fn room_for(piece: &Piece) -> usize {
    let children =
        piece.marks.iter().map(|(_, mark)| if let Mark::Points(child) = mark { room_for(child) } else { 0 });
    own_room(piece) + children.sum::<usize>()
}

/// Code may be loaded only when it is first used, and the linker keeps its options.
pub fn may_be_kept(call: &Call) -> bool {
    call.symbol.form.arguments.iter().any(|field| {
        field.life == Life::Made
            && matches!(field.kind, Kind::Handle(Handle::Module | Handle::Library | Handle::Link))
    })
}

/// It is never freed, and ends with a zero.
fn lasting(bytes: &[u8]) -> Outcome<u64> {
    let memory = pageable(bytes.len() + 1, 0)?;
    memory.write(0, bytes);
    Ok(memory.address())
}

impl Machine<'_> {
    pub(super) fn lay_out<'c>(&mut self, call: &'c Call) -> Outcome<Layout<'c>> {
        let bytes = room_for(&call.arguments);
        let spare = self.room_for_arguments.take_if(|room| room.bytes >= bytes && !may_be_kept(call));
        let memory = spare.map_or_else(|| pageable(bytes.next_power_of_two(), 0), Ok)?;
        let mut layout = Layout { call, memory, end: 0, outputs: Vec::new(), files: Vec::new() };
        self.place(&call.arguments, &mut layout)?;
        if let Some(hint) = self.placement.as_mut().and_then(|placement| placement.hint_for(call)) {
            layout.memory.write(8 * Placement::ARGUMENT, &hint.to_le_bytes());
        }
        Ok(layout)
    }

    /// Gives the piece's address.
    fn place<'c>(&mut self, piece: &'c Piece, layout: &mut Layout<'c>) -> Outcome<u64> {
        let start = layout.end;
        layout.end += own_room(piece);
        layout.memory.write(start, &piece.bytes);
        for (offset, mark) in &piece.marks {
            let at = start + *offset as usize;
            let word = match mark {
                Mark::Refers(to) => self.value_of(*to),
                Mark::Points(child) => self.place(child, layout)?,
                Mark::Image(data) => self.image(data)?,
                Mark::File(data) => self.file(data, layout)?,
                Mark::Callback(index) => Signal::callback(*index),
                Mark::Signal(object) => {
                    let signal = Signal::lowered();
                    self.signals.insert(
                        *object,
                        (signal, layout.call.handle(Handle::Stream).and_then(|own| own.reference())),
                    );
                    signal.address()
                }
                Mark::Device => {
                    layout.memory.write(at, &self.cold.flags.device.to_le_bytes());
                    continue;
                }
                Mark::Token(token) => {
                    layout.memory.write(at, &self.tokens[token]);
                    continue;
                }
                output => {
                    layout.outputs.push((at, output));
                    continue;
                }
            };
            layout.memory.write(at, &word.to_le_bytes());
        }
        Ok(layout.memory.address() + start as u64)
    }

    fn image(&mut self, data: &Data) -> Outcome<u64> {
        if let Some((_, address)) = self.images.iter().find(|(known, _)| known == data) {
            return Ok(*address);
        }
        let address = lasting(&self.reader.bytes(data).expect(UNCHANGED))?;
        self.images.push((data.clone(), address));
        Ok(address)
    }

    /// Gives the address of its name.
    fn file(&mut self, data: &Data, layout: &mut Layout) -> Outcome<u64> {
        let content = self.reader.bytes(data).expect(UNCHANGED);
        let made = memory_file_with_path()
            .and_then(|(mut file, path)| file.write_all(&content).map(|()| (file, path)));
        let (file, path) = made.map_err(|error| {
            Stop::no_driver(
                set_up::UNFIT,
                format!("the program loads code from a file, which needs /proc here: {error}"),
                None,
            )
        })?;
        layout.files.push(file);
        lasting(path.as_bytes())
    }
}
