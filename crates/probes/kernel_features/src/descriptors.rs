//! Textures and tensor maps. Both hide an address where a layer cannot see it in a launch.

use crate::{FETCH_LINEAR, FETCH_TILES, FETCH_TRANSPOSED, SHAPE};
use probe_core::data::mix;
use probe_core::driver::described::Given::{Constant, List, Null, Number};
use probe_core::driver::described::{Answer, Setting};
use probe_core::driver::description::{
    Call, cuArrayCreate_v2, cuArrayDestroy, cuMemcpy2D_v2, cuTensorMapEncodeTiled, cuTexObjectCreate,
    cuTexObjectDestroy,
};
use probe_core::driver::{Kernel, Ptr};
use probe_core::{Outcome, Pair, Run, Stream};

/// A buffer of a [`Pair`] is a square with this many words on each side.
const SIDE: usize = 256;
const WORDS: [Setting; 2] = [("format", Constant("UNSIGNED_INT32")), ("channels", Number(1))];

/// Makes the call, and gives one output. A kernel must never get one that the driver has not written.
fn output_of(run: &Run, call: &'static Call, settings: &[Setting], key: &str) -> Outcome<Answer> {
    let answers = run.call_described(call, settings)?;
    let answer = answers.find(key).expect("the call has such an output");
    run.check_value("is_written", true, answer.is_written())?;
    Ok(answer.clone())
}

/// Element `index` of the output comes from element `source(index)` of the input.
fn check_texture(
    run: &Run,
    pair: &Pair,
    resource: &[Setting],
    kernel: Kernel<(u64, Ptr<u32>, u32)>,
    source: fn(usize) -> usize,
) -> Outcome {
    let sampling = [("sampling_flags", Constant("READ_AS_INTEGER")), ("view", Null)];
    let texture = output_of(run, &cuTexObjectCreate, &[resource, &sampling].concat(), "texture")?.number();
    let (input, key) = (pair.input.expected(), run.key());
    run.launch(kernel, SHAPE, Stream::DEFAULT, (texture, pair.output.ptr(), key))?;
    run.check_output(&pair.output, &[&pair.input], &|index| mix(input[source(index)], key))?;
    run.call_described(&cuTexObjectDestroy, &[("texture", Number(texture))])?;
    Ok(())
}

pub fn linear_texture(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let memory = [
        ("type", Constant("LINEAR")),
        ("address", Number(pair.input.address())),
        ("bytes", Number(4 * Pair::LEN as u64)),
    ];
    check_texture(run, &pair, &[&memory[..], &WORDS].concat(), FETCH_LINEAR, |index| index)?;
    pair.free(run)
}

pub fn array_texture(run: &Run) -> Outcome {
    let pair = Pair::new(run)?;
    let side = SIDE as u64;
    let shape = [[("width", Number(side)), ("height", Number(side))], WORDS].concat();
    let array = Number(output_of(run, &cuArrayCreate_v2, &shape, "array")?.number());
    let copy = [
        ("from_type", Constant("DEVICE")),
        ("from", Number(pair.input.address())),
        ("from_pitch", Number(4 * side)),
        ("to_type", Constant("ARRAY")),
        ("to_array", array.clone()),
        ("width_bytes", Number(4 * side)),
        ("height", Number(side)),
    ];
    run.call_described(&cuMemcpy2D_v2, &copy)?;
    let resource = [("type", Constant("ARRAY")), ("array", array.clone())];
    check_texture(run, &pair, &resource, FETCH_TRANSPOSED, |index| index % SIDE * SIDE + index / SIDE)?;
    run.call_described(&cuArrayDestroy, &[("array", array)])?;
    pair.free(run)
}

pub fn tensor_map(run: &Run) -> Outcome {
    const TILE: usize = 16;
    let pair = Pair::new(run)?;
    let square = |side: usize| List(vec![Number(side as u64); 2]);
    let tiles = [
        ("type", Constant("UINT32")),
        ("rank", Number(2)),
        ("address", Number(pair.input.address())),
        ("sizes", square(SIDE)),
        ("strides", Number(4 * SIDE as u64)),
        ("tile", square(TILE)),
        ("steps", square(1)),
    ];
    let encoding = output_of(run, &cuTensorMapEncodeTiled, &tiles, "encoding")?.bytes;
    let map = std::array::from_fn(|index| u64::from_ne_bytes(encoding.as_chunks().0[index]));
    let (input, key) = (pair.input.expected(), run.key());
    run.launch(FETCH_TILES, SHAPE, Stream::DEFAULT, (map, pair.output.ptr(), key))?;
    run.check_output(&pair.output, &[&pair.input], &|index| {
        let (tile, within) = (index / (TILE * TILE), index % (TILE * TILE));
        let row = tile / (SIDE / TILE) * TILE + within / TILE;
        let column = tile % (SIDE / TILE) * TILE + within % TILE;
        mix(input[row * SIDE + column], key)
    })?;
    pair.free(run)
}
