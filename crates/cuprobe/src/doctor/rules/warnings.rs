//! What does not keep CUDA from starting, but will hurt later.

use crate::doctor::nvml::Finding;
use crate::doctor::rule::{Rule, Sign::*, Topic};

const STRAY: &str = "{stray_jit} and libcuda is {library_version}, so loading PTX may crash";
const MISSING: &str = "{missing_jit} not found, so loading PTX may fail with 221";
const USE_OWN: &str = "run `{use_own_jit}`; cubins work without that";
const INSTALL: &str =
    "put the JIT libraries of libcuda's own version on the search path; cubins work without them";

pub const JIT: Topic = Topic {
    evidence: &[],
    rules: &[
        Rule { evidence: &[Known("stray_jit"), Known("use_own_jit")], cause: STRAY, remedy: USE_OWN },
        Rule { evidence: &[Known("stray_jit")], cause: STRAY, remedy: INSTALL },
        Rule { evidence: &[Known("missing_jit"), Known("use_own_jit")], cause: MISSING, remedy: USE_OWN },
        Rule { evidence: &[Known("missing_jit")], cause: MISSING, remedy: INSTALL },
    ],
};

pub const XID: Topic = Topic {
    evidence: &[],
    rules: &[
        Rule {
            evidence: &[FatalXid],
            cause: "the kernel log has Xid errors, and one is fatal",
            remedy: "unless that has been done since, {recovery}; NVIDIA's Xid catalogue has the number",
        },
        Rule {
            evidence: &[Logged("Xid")],
            cause: "the kernel log has Xid errors",
            remedy: "look the number up in NVIDIA's Xid catalogue; 13, 31 and 43 are usually a program's own \
                     fault",
        },
    ],
};

pub const NVML: Topic = Topic {
    evidence: &[],
    rules: &[
        Rule {
            evidence: &[Holds(|found| matches!(found.nvml, Some(Finding::Differs(_))))],
            cause: "NVML and CUDA disagree about a GPU, so a program that asks both may not find it",
            remedy: "see that libnvidia-ml.so.1 and libcuda.so.1 come from the same driver, or the same layer",
        },
        Rule {
            evidence: &[Holds(|found| matches!(found.nvml, Some(Finding::Fails(_))))],
            cause: "CUDA starts and NVML does not work, and most frameworks ask both",
            remedy: "put the libnvidia-ml.so.1 of the loaded kernel module, or of your layer, first on the search path",
        },
    ],
};
