//! The driver runs, and hides or refuses the GPU.

use crate::doctor::child::{LACKS_THE_CALL, Step::Device};
use crate::doctor::codes::{INVALID_DEVICE, MPS, NO_DEVICE, NOT_LICENSED, UNAVAILABLE};
use crate::doctor::findings::Findings;
use crate::doctor::guest::Guest::Container;
use crate::doctor::rule::{Rule, Sign::*, Topic};
use crate::doctor::startup::Obstacle;

pub const GET_A_LICENCE: &str = "see the License Status in `nvidia-smi -q`; nvidia-gridd must run in the \
    virtual machine, with a token in /etc/nvidia/ClientConfigToken unless the cloud provides the licence; \
    `journalctl -u nvidia-gridd` says why it got none";

pub const HIDDEN: Topic = Topic {
    evidence: &[Holds(misses_the_gpu)],
    rules: &[
        Rule {
            evidence: &[Holds(variable_hides_all)],
            cause: "CUDA_VISIBLE_DEVICES={visible_devices} hides every GPU",
            remedy: "run `unset CUDA_VISIBLE_DEVICES`",
        },
        Rule {
            evidence: &[
                FailedIn(&[Device]),
                Holds(|found| found.startup.gpu_count > 0),
                Known("visible_devices"),
            ],
            cause: "CUDA_VISIBLE_DEVICES={visible_devices} may hide the GPU, and it numbers the others from \
                    0",
            remedy: "run `unset CUDA_VISIBLE_DEVICES`, or give --device a number below {gpu_count}",
        },
        Rule {
            evidence: &[FailureSays("no such device"), Holds(|found| found.startup.gpu_count > 0)],
            cause: "there is no device with that number",
            remedy: "give --device a number below {gpu_count}",
        },
    ],
};

pub const REFUSED: Topic = Topic {
    evidence: &[],
    rules: &[
        Rule {
            evidence: &[Holds(|found| found.startup.is_by_runtime_route)],
            cause: "CUDA starts by the exported calls of {library}, and not by those that programs look up: {failure}",
            remedy: "mend what cuGetProcAddress gives in the layer that provides this library",
        },
        // MPS puts the GPU in exclusive mode, so neither ending its server nor changing the mode would be right.
        Rule {
            evidence: &[Holds(is_refused_under_mps), In(&[Container])],
            cause: "the GPU is shared through MPS, whose server may have no room for this client (suspected)",
            remedy: "have the GPU shared among fewer clients (in Kubernetes, fewer replicas in the device plugin's MPS \
                     settings), and read the MPS daemon's log, which is outside this container",
        },
        Rule {
            evidence: &[Holds(is_refused_under_mps)],
            cause: "the GPU is shared through MPS, whose server may have no room for this client (suspected)",
            remedy: "end some of its clients, check that the daemon listens in CUDA_MPS_PIPE_DIRECTORY, and read its log",
        },
        Rule {
            evidence: &[Code(MPS), In(&[Container])],
            cause: "the MPS server does not take this client",
            remedy: "the daemon runs outside this container: read its log there, check that the container shares its \
                     CUDA_MPS_PIPE_DIRECTORY and /dev/shm, and that it has room for another client",
        },
        Rule {
            evidence: &[Holds(|found| found.startup.is_barred_by_compute_mode)],
            cause: "the GPU reports an exclusive or prohibited compute mode",
            remedy: "end the process that nvidia-smi shows on it, choose another with --device, \
                     or run `sudo nvidia-smi -c DEFAULT`",
        },
        Rule { evidence: &[Code(&[NOT_LICENSED])], cause: "the vGPU has no licence", remedy: GET_A_LICENCE },
        Rule { evidence: &[Code(MPS)], cause: "the MPS server does not take this client", remedy: "{hint}" },
        Rule {
            evidence: &[FailureSays(LACKS_THE_CALL)],
            cause: "{library} lacks a call that every CUDA program makes",
            remedy: "add the call to the layer that provides this library, or use a driver's library",
        },
    ],
};

fn is_refused_under_mps(found: &Findings) -> bool {
    let is_refused = found.startup.code() == Some(UNAVAILABLE) || found.startup.is_barred_by_compute_mode;
    is_refused && found.system.variables.contains_key("CUDA_MPS_PIPE_DIRECTORY")
}

pub fn misses_the_gpu(found: &Findings) -> bool {
    // Older drivers give INVALID_DEVICE for a GPU that is busy.
    !found.startup.is_barred_by_compute_mode
        && matches!(
            found.startup.obstacle,
            Some(Obstacle::NoSuchDevice { .. } | Obstacle::Failed { code: NO_DEVICE | INVALID_DEVICE, .. })
        )
}

/// CUDA reads the list up to its first entry that names no GPU.
fn variable_hides_all(found: &Findings) -> bool {
    let value = found.system.variables.get("CUDA_VISIBLE_DEVICES");
    value.is_some_and(|value| value.is_empty() || value.starts_with('-'))
}
