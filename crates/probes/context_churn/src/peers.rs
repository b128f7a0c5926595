//! Memory that goes from one context to another, on one GPU or between two.

use probe_core::driver::Context;
use probe_core::{Code, Outcome, Pair, Run, Stage, Stop, say};

#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    Blocking,
    InAStream,
}

fn check_copy(run: &Run, from: &Context, to: &Context, copying: Copying) -> Outcome {
    run.context_set_current(from)?;
    let source = run.seeded("source", Pair::LEN)?;
    // The control goes through the host. If that works, both sides do, and only the peer copy is left to blame.
    let through_the_host = run.download(&source)?;
    run.compare(&source, &through_the_host).stop_if_wrong()?;
    run.context_set_current(to)?;
    let target = run.alloc("target", Pair::LEN)?;
    run.upload(&target, &through_the_host)?;
    run.check(&target)?;

    run.context_set_current(from)?;
    run.reseed(&source)?;
    target.expect(&source.expected(), Stage::Copy, &[&source]);
    let stream = if copying == Copying::InAStream { Some(run.stream_create()?) } else { None };
    run.copy_peer((target.address(), to), (source.address(), from), 4 * Pair::LEN, stream.as_ref())?;
    // Neither form waits for the copy.
    run.context_synchronize()?;
    run.context_set_current(to)?;
    run.context_synchronize()?;
    run.check(&target)?;

    run.free(target)?;
    run.context_set_current(from)?;
    if let Some(stream) = stream {
        run.stream_destroy(stream)?;
    }
    Ok(run.free(source)?)
}

fn copy_each_way(run: &Run, one: &Context, other: &Context, copying: Copying) -> Outcome {
    check_copy(run, one, other, copying)?;
    check_copy(run, other, one, copying)
}

pub fn two_contexts(run: &Run, copying: Copying) -> Outcome {
    run.in_second_context(|_, second| copy_each_way(run, &run.primary_context(), second, copying))
}

/// Why another GPU cannot take part, if it cannot. That is no fault of the GPU under test.
type Obstacle = Option<String>;

/// Runs `work` with the primary context of another GPU.
fn with_neighbour(
    run: &Run,
    ordinal: i32,
    work: &dyn Fn(&Context) -> Outcome<Obstacle>,
) -> Outcome<Obstacle> {
    let device = run.device_get(ordinal)?;
    let context = match run.primary_context_retain(device) {
        Ok(context) => context,
        Err(error) => return Ok(Some(format!("gives this process no context, with code {}", error.code.0))),
    };
    run.context_set_current(&context)?;
    // A case has one buffer at a time there.
    let obstacle = match run.mem_alloc(4 * Pair::LEN) {
        Err(error) if error.code == Code::OUT_OF_MEMORY => Some("has no memory left".into()),
        trial => {
            run.mem_free(trial?)?;
            work(&context)?
        }
    };
    run.use_primary_context()?;
    run.primary_context_release(device)?;
    Ok(obstacle)
}

/// Passes only if every one of these GPUs could take part.
fn with_each(run: &Run, ordinals: &[i32], work: &dyn Fn(&Context) -> Outcome<Obstacle>) -> Outcome {
    let mut obstacles = Vec::new();
    for &ordinal in ordinals {
        let outcome = with_neighbour(run, ordinal, work);
        if let Some(obstacle) = outcome.inspect_err(|_| say!("NOTE that was with GPU {ordinal}"))? {
            obstacles.push(format!("GPU {ordinal} {obstacle}"));
        }
    }
    if obstacles.is_empty() { Ok(()) } else { Err(Stop::Skip(obstacles.join("; "))) }
}

fn other_gpus(run: &Run) -> Outcome<Vec<i32>> {
    let others: Vec<_> = (0..run.device_count()?).filter(|&ordinal| ordinal != run.flags().device).collect();
    if others.is_empty() { Err(Stop::Skip("it needs a second GPU".into())) } else { Ok(others) }
}

pub fn copy_between_gpus(run: &Run) -> Outcome {
    with_each(run, &other_gpus(run)?, &|other| {
        copy_each_way(run, &run.primary_context(), other, Copying::Blocking)?;
        copy_each_way(run, &run.primary_context(), other, Copying::InAStream)?;
        Ok(None)
    })
}

fn read_from_peer(run: &Run, peer: &Context) -> Outcome<Obstacle> {
    run.context_set_current(peer)?;
    let input = run.seeded("peer_input", Pair::LEN)?;
    run.use_primary_context()?;
    let obstacle = match run.enable_peer_access(peer) {
        // The limit is for the whole system, so other programs use it up too.
        Err(error) if error.code == Code::TOO_MANY_PEERS => Some("takes no more peer connections".into()),
        enabled => {
            enabled?;
            let output = run.seeded("output", Pair::LEN)?;
            run.mix_and_check(&input, &output)?;
            run.disable_peer_access(peer)?;
            run.free(output)?;
            None
        }
    };
    run.context_set_current(peer)?;
    run.free(input)?;
    Ok(obstacle)
}

/// The kernel runs on the GPU under test, since the image was chosen for that.
pub fn access_between_gpus(run: &Run) -> Outcome {
    let mut reachable = Vec::new();
    for ordinal in other_gpus(run)? {
        if run.can_access_peer(run.device(), run.device_get(ordinal)?)? {
            reachable.push(ordinal);
        }
    }
    if reachable.is_empty() {
        return Err(Stop::Skip("the device does not advertise access to another GPU".into()));
    }
    with_each(run, &reachable, &|peer| read_from_peer(run, peer))
}
