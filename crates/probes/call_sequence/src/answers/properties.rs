//! `cudaDeviceProp`, whose layout a layer has to copy for each version.

use probe_core::driver::described::number_in;
use probe_core::driver::vendor::{Runtime, text_in};
use probe_core::{Attribute, Outcome, Run, Stop};

/// The structure's size in CUDA 11, 12 and 13.
const SIZES: [usize; 3] = [728, 1032, 1008];
const FILLER: u8 = 0x5a;

/// The members that programs size their launches by: the name, the bytes, the offset before CUDA 13, the offset in
/// CUDA 13, and the attribute that says the same. None tells of a feature, which a layer may rightly withhold.
#[rustfmt::skip]
const MEMBERS: [(&str, usize, usize, usize, Attribute); 16] = [
    ("sharedMemPerBlock",           8, 296, 296, Attribute::MAX_SHARED_MEMORY_PER_BLOCK),
    ("regsPerBlock",                4, 304, 304, Attribute::MAX_REGISTERS_PER_BLOCK),
    ("warpSize",                    4, 308, 308, Attribute::WARP_SIZE),
    ("maxThreadsPerBlock",          4, 320, 320, Attribute::MAX_THREADS_PER_BLOCK),
    ("maxGridSize",                 4, 336, 336, Attribute::MAX_GRID_DIM_X),
    ("major",                       4, 360, 360, Attribute::COMPUTE_CAPABILITY_MAJOR),
    ("minor",                       4, 364, 364, Attribute::COMPUTE_CAPABILITY_MINOR),
    ("multiProcessorCount",         4, 388, 384, Attribute::MULTIPROCESSOR_COUNT),
    ("pciBusID",                    4, 584, 568, Attribute::PCI_BUS_ID),
    ("l2CacheSize",                 4, 616, 596, Attribute::L2_CACHE_SIZE),
    ("maxThreadsPerMultiProcessor", 4, 624, 604, Attribute::MAX_THREADS_PER_MULTIPROCESSOR),
    ("sharedMemPerMultiprocessor",  8, 640, 624, Attribute::MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
    ("regsPerMultiprocessor",       4, 648, 632, Attribute::MAX_REGISTERS_PER_MULTIPROCESSOR),
    ("sharedMemPerBlockOptin",      8, 696, 672, Attribute::MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
    ("maxBlocksPerMultiProcessor",  4, 712, 688, Attribute::MAX_BLOCKS_PER_MULTIPROCESSOR),
    ("reservedSharedMemPerBlock",   8, 720, 696, Attribute::RESERVED_SHARED_MEMORY_PER_BLOCK),
];

pub fn agree(run: &Run, runtime: &Runtime) -> Outcome {
    let major = runtime.version()? / 1000;
    let Some(&size) = SIZES.get((major - 11) as usize) else {
        return Err(Stop::Skip(format!("we do not know the layout of the properties in CUDA {major}")));
    };
    let properties = runtime.device_properties(run.device(), FILLER)?;
    let beyond = properties[size..].iter().filter(|&&byte| byte != FILLER).count();
    run.check_value("bytes_written_past_the_end", 0, beyond)?;
    run.check_value("length_of_name", 1..=255, text_in(&properties[..256]).len())?;
    for (name, bytes, older_offset, newer_offset, attribute) in MEMBERS {
        let offset = if major < 13 { older_offset } else { newer_offset };
        let want = run.device_attribute(run.device(), attribute)? as u64;
        run.check_value(name, want, number_in(&properties[offset..][..bytes]))?;
    }
    Ok(())
}
