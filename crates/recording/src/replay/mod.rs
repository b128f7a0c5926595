//! A recording: a program's calls with their data, so that they can be made again without the program.
//!
//! The recorder writes [`Step`]s as they happen. `cuprobe record` [arranges](arrange) them, and `trace_replay`
//! [proves](proof) the result by replaying it. In a guest it replays the proven file, and can [cut it down](mod@slice).

pub mod addresses;
pub mod arrange;
pub mod c;
mod closing;
mod data;
pub mod file;
mod flow;
pub mod image;
pub mod notes;
mod objects;
pub mod order;
pub mod placement;
pub mod pools;
pub mod proof;
mod running;
pub mod slice;
mod spans;
mod step;
mod values;

pub use data::{CHUNK_BYTES, Data, digest};
pub use objects::{Allocation, Objects};
pub use spans::{Span, differences};
pub use step::{
    Call, Check, Effect, Lookup, Mark, Marks, Memory, Object, POISON, Piece, Reference, Step, Symbol,
};
pub use values::Value;
