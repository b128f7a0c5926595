//! Carrying out a recording's steps, in their order and each in its own thread.

mod calling;
mod fitness;
mod layout;
mod machine;

pub use calling::Complaint;
pub use machine::Machine;

use crate::files::{Recording, UNCHANGED};
use crate::mismatch::Mismatch;
use probe_core::suite::ColdStart;
use probe_core::{Outcome, Stop, say};
use recording::replay::{Call, Check, Step};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;

/// Decides what a replay does besides the recorded steps, and what becomes of a difference.
pub trait Onlooker: Send {
    fn before(&mut self, _: &mut Machine, _: &Step) -> Outcome {
        Ok(())
    }

    fn after(&mut self, _: &mut Machine, _: &Step) -> Outcome {
        Ok(())
    }

    fn wrong_data(&mut self, machine: &mut Machine, check: &Check, mismatch: Mismatch) -> Outcome;

    /// The replay can go on after this.
    fn wrong_query(&mut self, _: &mut Machine, _: &Call, _: Complaint) -> Outcome {
        Ok(())
    }
}

/// What an onlooker gives to end a replay early, with no failure.
pub fn enough() -> Stop {
    Stop::Skip(String::new())
}

/// Only the thread that holds this does anything.
struct Baton<'a> {
    machine: Machine<'a>,
    onlooker: &'a mut dyn Onlooker,
    next: Option<Step>,
    /// By their numbers. Each starts when it is first needed.
    threads: Vec<Option<Sender<Box<Baton<'a>>>>>,
    /// Set when the replay is over.
    outcome: Option<Outcome>,
}

impl Baton<'_> {
    fn take_step(&mut self, step: &Step) -> Outcome {
        let (machine, onlooker) = (&mut self.machine, &mut *self.onlooker);
        machine.cold.leave_position(machine.place);
        onlooker.before(machine, step)?;
        match step {
            Step::Call(call) => {
                let result = machine.call(call);
                if result.is_err() {
                    say!("FAILED_STEP {}", machine.objects.describe(call));
                }
                if let Some(complaint) = result? {
                    onlooker.wrong_query(machine, call, complaint)?;
                }
            }
            Step::Check(check) => {
                if let Some(mismatch) = machine.compare(check) {
                    onlooker.wrong_data(machine, check, mismatch)?;
                }
            }
            other => machine.host_step(other)?,
        }
        machine.advance(step);
        onlooker.after(machine, step)?;
        machine.place += 1;
        Ok(())
    }

    /// Takes steps until one is for another thread, and gives that thread. The first thread ends the replay.
    fn run_in(&mut self, thread: u32) -> u32 {
        while self.outcome.is_none() {
            let Some(step) = self.next.take().or_else(|| self.machine.reader.next_step().expect(UNCHANGED))
            else {
                self.outcome = Some(Ok(()));
                break;
            };
            if let Some(other) = step.call().map(|call| call.thread).filter(|&other| other != thread) {
                self.next = Some(step);
                return other;
            }
            self.outcome = self.take_step(&step).err().map(Err);
        }
        0
    }
}

fn serve<'a: 'scope, 'scope>(
    scope: &'scope Scope<'scope, '_>,
    thread: u32,
    inbox: Receiver<Box<Baton<'a>>>,
) -> Outcome {
    while let Ok(mut baton) = inbox.recv() {
        let next = baton.run_in(thread);
        if thread == 0
            && let Some(outcome) = baton.outcome.take()
        {
            return outcome;
        }
        let sender = baton.threads[next as usize].get_or_insert_with(|| {
            let (sender, inbox) = channel();
            scope.spawn(move || serve(scope, next, inbox));
            sender
        });
        _ = sender.clone().send(baton);
    }
    Ok(())
}

pub fn play(cold: &ColdStart, recording: &Recording, onlooker: &mut dyn Onlooker) -> Outcome {
    let machine = Machine::new(cold, recording.reader());
    let (sender, inbox) = channel();
    let mut threads = vec![Some(sender.clone())];
    threads.resize(recording.index.totals.threads.max(1) as usize, None);
    _ = sender.send(Box::new(Baton { machine, onlooker, next: None, threads, outcome: None }));
    match std::thread::scope(|scope| serve(scope, 0, inbox)) {
        Err(Stop::Skip(_)) => Ok(()),
        outcome => outcome,
    }
}
