//! Which data a case gets from the run's seed. It is the same whether the case runs alone or with others.

use crate::check::data;

/// The cases of release 0.1.1, whose data follows from their place in these lists. They keep that data,
/// so that a seed from an old report still replays. Never add to this.
const RELEASED: [(&str, &str); 8] = [
    ("context_churn", "churn threads two_contexts ipc"),
    ("context_hold", "first_launch device pool vmm pinned registered mapped managed"),
    (
        "device_memory",
        "sweep past_4g odd_copies memset_8 memset_16 memset_32 device_copy copy_2d after_free vmm_remap \
         vmm_in_thread pool",
    ),
    ("graph_replay", "replay update_parameters fork join copy_node"),
    (
        "host_memory",
        "pinned registered mapped registered_mapped managed address_reuse round_trip file_io_pinned \
         file_io_registered file_io_mapped file_io_managed",
    ),
    (
        "launch_abi",
        "mixed_widths parameters_320 parameters_4096 grid_3d shared_static shared_dynamic warp_shuffle \
         vector_loads atomic_return compare_and_swap",
    ),
    ("module_load", "cubin globals reload same_name entry_points entry_points_in_thread ptx"),
    (
        "stream_order",
        "same_stream default_after_blocking blocking_after_default event_wait stream_sync event_sync \
         context_sync stream_query event_query default_event host_callbacks",
    ),
];

#[derive(Clone, Copy)]
pub(crate) enum CaseData {
    ByName,
    ByPosition(usize),
}

/// The arguments of [`data::words`] for the next fresh data.
#[derive(Clone, Copy)]
pub(super) struct DataSource {
    pub seed: u64,
    pub serial: u32,
}

impl CaseData {
    pub(super) fn of(probe: &str, case: &str) -> CaseData {
        let cases = RELEASED.iter().find(|(name, _)| *name == probe).map_or("", |(_, cases)| cases);
        cases.split(' ').position(|name| name == case).map_or(CaseData::ByName, CaseData::ByPosition)
    }

    pub(super) fn source(self, seed: u64, case: &str, is_before_pause: bool) -> DataSource {
        let half = u32::from(!is_before_pause);
        match self {
            CaseData::ByName => DataSource { seed: data::seed_for(seed, case), serial: half << 30 },
            CaseData::ByPosition(position) => DataSource { seed, serial: (2 * position as u32 + half) << 20 },
        }
    }
}
