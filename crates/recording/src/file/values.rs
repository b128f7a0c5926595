//! The arguments or the answers of one call.
//!
//! Each value goes by its offset in its structure, or among the call's slots, and says its own type. The ABI fixes
//! those offsets, so a trace stays readable when the description changes its names or its roles.

use super::LONGEST_TEXT;
use super::record::{Damage, In, Out};
use crate::{Datum, Value};
use cuda_driver::description::{Field, Kind, Source};

const NUMBER: u64 = 0;
const BYTES: u64 = 1;
const NULL: u64 = 2;
const OPEN: u64 = 3;
const CLOSE: u64 = 4;
const TYPE_BITS: u32 = 3;

/// Once a record is this long, further values are left out.
const FULL: usize = 1000;
/// With room for the last value, and for what surrounds the content.
pub const LONGEST_RECORD: usize = FULL + LONGEST_TEXT + 32;

/// A field is given by its offset.
pub struct ValueWriter<'a, 'b>(pub(super) &'a mut Out<'b>);

impl ValueWriter<'_, '_> {
    /// Says whether there was room.
    #[inline]
    fn start(&mut self, offset: u16, value_type: u64) -> bool {
        let has_room = self.0.length < FULL;
        if has_room {
            self.0.number(u64::from(offset) << TYPE_BITS | value_type);
        }
        has_room
    }

    #[inline]
    pub fn number(&mut self, offset: u16, number: u64) {
        if self.start(offset, NUMBER) {
            self.0.number(number);
        }
    }

    pub fn bytes(&mut self, offset: u16, bytes: &[u8]) {
        if self.start(offset, BYTES) {
            self.0.string(bytes, LONGEST_TEXT);
        }
    }

    pub fn null(&mut self, offset: u16) {
        self.start(offset, NULL);
    }

    /// The values up to [`close`](Self::close) are members of this field. `selector` chooses among a union's parts.
    pub fn open(&mut self, offset: u16, selector: i32) {
        if self.start(offset, OPEN) {
            self.0.number((selector as u32).into());
        }
    }

    pub fn close(&mut self) {
        self.start(0, CLOSE);
    }
}

/// Reads to the end of the record. The members of a structure take its place.
pub fn read(content: &mut In, mut fields: &'static [Field]) -> Result<Vec<Value>, Damage> {
    let mut values = Vec::new();
    let mut outer = Vec::new();
    let mut inherited = Source::Program;
    while !content.is_empty() {
        let key = content.number()?;
        let offset = key >> TYPE_BITS;
        let field = fields.iter().find(|field| u64::from(field.offset) == offset);
        let source = field.filter(|_| inherited == Source::Program).map_or(inherited, |field| field.source);
        let datum = match key % (1 << TYPE_BITS) {
            NUMBER => Datum::Number(content.number()?),
            BYTES => Datum::Bytes(content.bytes()?.into()),
            NULL => Datum::Null,
            OPEN => {
                let selector = content.small_number()? as i32;
                outer.push((fields, inherited));
                inherited = source;
                fields = match field.map(|field| field.kind) {
                    Some(Kind::Structure(structure, _)) => structure.fields(selector),
                    _ => &[],
                };
                continue;
            }
            CLOSE => {
                (fields, inherited) = outer.pop().ok_or(Damage)?;
                continue;
            }
            _ => return Err(Damage),
        };
        values.push(Value { field, offset, source, datum });
    }
    Ok(values)
}
