//! The built binary, run as a user runs it. One test program, so that it is linked once.

mod bench;
mod bisect;
mod bisect_state;
mod compare;
mod doctor;
mod judging;
mod real_probes;
mod run;
mod ssh;
mod sshd;
