//! Buffers, moving their contents, and comparing what comes back.

mod buffer;
mod compare;
mod landing;
pub(crate) mod ledger;
mod model_verdicts;
mod transfer;
mod values;

pub use buffer::Buffer;
pub use compare::Comparison;
pub use values::Allowed;
