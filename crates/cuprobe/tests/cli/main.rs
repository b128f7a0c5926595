//! The built binary, run as a user runs it. One test program, so that it is linked once.

mod bench;
mod bisect;
mod bisect_lists;
mod bisect_one_bug;
mod bisect_state;
mod cases;
mod compare;
mod deadlines;
mod doctor;
mod expect;
mod judging;
mod real_probes;
mod run;
mod saving;
mod ssh;
mod sshd;
