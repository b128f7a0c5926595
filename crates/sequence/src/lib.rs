//! Sequences of driver calls as data. Nothing here makes a call, reads a file or asks the time.
//!
//! ```
//! let script: sequence::Script = "device a 4K\nlaunch bump a".parse().unwrap();
//! let plan = sequence::Plan::of(&script, 7).unwrap();
//! assert!(plan.unchecked_lines.is_empty());
//! ```
//!
//! - A [`Script`] is a list of [`Step`]s, and has a text form.
//! - The model turns it into a [`Plan`]: the calls to make, and what every byte must hold. It refuses a race.
//! - [`diagnosis`] says what went wrong when a byte holds something else.
//! - [`table`] has the fixed scripts, and [`generate()`] makes random ones, which are called programs.
//! - A [`Shrinker`] proposes smaller scripts, and [`c_program`] writes one as C.
//!
//! The model shares no code with the simulator. The generator and the shrinker ask it too, so they never make a race.
//!
//! A new step needs its text (`text/`), its meaning (`model/`), its calls to the driver and the runtime
//! (`call_sequence/src/machine/`), its C (`c/`), a feature (`feature.rs`) and a place in the generator. Add it to
//! `tests/every-step.steps`, whose lines stand for users' scripts and never change.
//!
//! Three words of our own:
//!
//! - *Work* is a step that reads or writes memory, or that delays a stream.
//! - A *job* is work that goes to the driver, which is all work but the host's own `read` and `write`.
//! - A *piece* is a range of one buffer that one step wrote from one source. The model tracks a buffer's
//!   contents as pieces, and never as bytes.

mod c;
mod data;
pub mod diagnosis;
mod feature;
mod generate;
pub mod limits;
mod model;
pub mod plan;
mod random;
mod rewrite;
mod script;
mod shrink;
pub mod table;
mod text;

pub use c::{Api, c_program};
pub use data::{Data, mix_bytes};
pub use feature::{Feature, Features};
pub use generate::{SetAside, generate};
pub use plan::Plan;
pub use random::{Random, scramble};
pub use script::{Block, Memory, Name, Op, Place, Refusal, Script, Shape, Step, Work};
pub use shrink::Shrinker;
