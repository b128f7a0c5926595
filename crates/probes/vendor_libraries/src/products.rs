//! Products of matrices whose result is exact in every type, however the library orders and rounds its sums.
//!
//! A holds only 1 and -1. So does a band of each column of B, and the rest of B is 0. A band is at most 255 long, so
//! every partial sum is a whole number that bf16 can hold. Its length is odd, so no result is a zero, whose sign
//! could go either way.

use crate::library::{CUBLAS, CUBLAS_LT, Library};
use probe_core::driver::Address::Device;
use probe_core::driver::vendor::{Cublas, CublasLt, Number, Product};
use probe_core::{Buffer, Outcome, Run, Stage, Stream, Wait, vectorised};

const LONGEST_BAND: usize = 255;
/// What NVIDIA advises from Hopper on, and PyTorch gives. With less, a library passes over its best kernels.
const WORKSPACE_BYTES: usize = 32 << 20;

/// As in [`Product`].
#[derive(Clone, Copy)]
pub struct Size {
    m: usize,
    n: usize,
    k: usize,
}

/// It fills no tile, so the library takes its general kernels.
pub const SMALL: Size = Size { m: 24, n: 10, k: 17 };
/// Here it takes those for tensor cores, as in a real model.
pub const LARGE: Size = Size { m: 1024, n: 768, k: 1280 };

#[derive(Clone, Copy)]
pub enum Api {
    Cublas,
    CublasLt,
}

enum Handle {
    Cublas(Cublas),
    CublasLt(CublasLt),
}

/// A library that has started, with the memory for one product.
struct Multiplier<'a> {
    run: &'a Run,
    library: Library<'a>,
    handle: Handle,
    product: Product,
    a: Buffer,
    b: Buffer,
    c: Buffer,
}

pub fn plain(run: &Run, api: Api, number: Number, size: Size) -> Outcome {
    let multiplier = Multiplier::new(run, api, number, size)?;
    multiplier.multiply_and_check(Stream::DEFAULT)?;
    multiplier.end()
}

/// A copy overwrites C in a stream that is held. A product that does not wait its turn is overwritten in turn.
pub fn in_stream(run: &Run, api: Api) -> Outcome {
    let multiplier = Multiplier::new(run, api, Number::Fp32, SMALL)?;
    let c = &multiplier.c;
    let stream = run.stream_create_non_blocking()?;
    let other_stream = run.stream_create_non_blocking()?;
    let junk = run.seeded("junk", c.count())?;
    // The first product loads the library's kernel, which may wait for a running one.
    multiplier.multiply_and_check(&stream)?;
    run.with_control(|hold, wait| {
        let result = multiplier.new_factors()?;
        hold.start(&stream)?;
        run.copy_typed(Device(c.address()), Device(junk.address()), 4 * c.count(), Some(&stream))?;
        multiplier.multiply(if wait == Wait::Kept { &stream } else { &other_stream })?;
        hold.release_soon()?;
        hold.finish()?;
        multiplier.expect(result);
        c.races_to(junk.expected());
        // The same product has just worked in a stream that was not held.
        c.judge_with(|_| Stage::Ordering);
        run.check_trial(c, wait)
    })?;
    multiplier.end()?;
    run.free(junk)?;
    run.stream_destroy(other_stream)?;
    Ok(run.stream_destroy(stream)?)
}

pub fn in_graph(run: &Run, api: Api) -> Outcome {
    let multiplier = Multiplier::new(run, api, Number::Fp32, SMALL)?;
    let stream = run.stream_create_non_blocking()?;
    // Programs warm a library up too, since it may not set itself up during a capture.
    multiplier.multiply_and_check(&stream)?;
    let result = multiplier.new_factors()?;
    let graph = run.capture(&stream, || multiplier.multiply(&stream))?;
    let exec = run.graph_instantiate(&graph)?;
    // The capture has not run the product.
    run.context_synchronize()?;
    run.check(&multiplier.c)?;

    run.graph_launch(&exec, &stream)?;
    run.stream_synchronize(&stream)?;
    multiplier.expect(result);
    run.check(&multiplier.c)?;
    run.graph_exec_destroy(exec)?;
    run.graph_destroy(graph)?;
    multiplier.end()?;
    Ok(run.stream_destroy(stream)?)
}

impl<'a> Multiplier<'a> {
    fn new(run: &'a Run, api: Api, number: Number, Size { m, n, k }: Size) -> Outcome<Multiplier<'a>> {
        let library = match api {
            Api::Cublas => CUBLAS.load(run)?,
            Api::CublasLt => CUBLAS_LT.load(run)?,
        };
        let handle = library.judge(match api {
            Api::Cublas => Cublas::create(library.file).map(Handle::Cublas),
            Api::CublasLt => CublasLt::create(library.file).map(Handle::CublasLt),
        })?;
        let in_a_word = if number == Number::Fp32 { 1 } else { 2 };
        let a = run.alloc("a", m * k / in_a_word)?;
        let b = run.alloc("b", k * n / in_a_word)?;
        let c = run.seeded("c", m * n / in_a_word)?;
        let workspace = (run.mem_alloc(WORKSPACE_BYTES)?, WORKSPACE_BYTES);
        let product =
            Product { number, m, n, k, matrices: [a.address(), b.address(), c.address()], workspace };
        Ok(Multiplier { run, library, handle, product, a, b, c })
    }

    /// Uploads a fresh A and B, and gives the words of their product.
    fn new_factors(&self) -> Outcome<Vec<u32>> {
        let Product { number, m, n, k, .. } = self.product;
        let band = k.min(LONGEST_BAND);
        let a = self.signs(m * k);
        let bands = self.signs(band * n);
        let mut b = vec![0; k * n];
        let mut c = vec![0; m * n];
        for column in 0..n {
            // The band moves down from the first column to the last, so that all of A counts.
            let top = column * (k - band) / (n - 1);
            let signs = &bands[column * band..][..band];
            b[column * k + top..][..band].copy_from_slice(signs);
            add_columns(&mut c[column * m..][..m], &a[top * m..], signs);
        }
        self.run.upload_each(&[(&self.a, &encode(&a, number)), (&self.b, &encode(&b, number))])?;
        // An upload from pageable memory may still be running, and a non-blocking stream does not wait for it.
        self.run.context_synchronize()?;
        Ok(encode(&c, number))
    }

    fn signs(&self, count: usize) -> Vec<i16> {
        self.run.fresh(count).iter().map(|word| if word.count_ones() % 2 == 0 { 1 } else { -1 }).collect()
    }

    #[track_caller]
    fn multiply(&self, stream: &Stream) -> Outcome {
        self.library.judge(match &self.handle {
            Handle::Cublas(cublas) => cublas.multiply(&self.product, stream),
            Handle::CublasLt(cublas_lt) => cublas_lt.multiply(&self.product, stream),
        })
    }

    fn expect(&self, result: Vec<u32>) {
        self.c.expect_owned(result, Stage::Launch, &[&self.a, &self.b]);
    }

    fn multiply_and_check(&self, stream: &Stream) -> Outcome {
        let result = self.new_factors()?;
        self.multiply(stream)?;
        self.run.context_synchronize()?;
        self.expect(result);
        self.run.check(&self.c)
    }

    fn end(self) -> Outcome {
        self.library.judge(match self.handle {
            Handle::Cublas(cublas) => cublas.destroy(),
            Handle::CublasLt(cublas_lt) => cublas_lt.destroy(),
        })?;
        for buffer in [self.a, self.b, self.c] {
            self.run.free(buffer)?;
        }
        Ok(self.run.mem_free(self.product.workspace.0)?)
    }
}

/// Adds to `sum` one of `columns` for each sign.
fn add_columns(sum: &mut [i16], columns: &[i16], signs: &[i16]) {
    vectorised(|| {
        for (column, sign) in columns.chunks(sum.len()).zip(signs) {
            for (total, value) in sum.iter_mut().zip(column) {
                *total += sign * value;
            }
        }
    });
}

/// For whole numbers of at most eight bits, which each type holds exactly.
fn encode(values: &[i16], number: Number) -> Vec<u32> {
    let fp32 = |value: i16| f32::from(value).to_bits();
    let bf16 = |value: i16| fp32(value) >> 16;
    // fp16 has 13 fewer bits of fraction, and its exponent's bias is 15 in place of 127.
    let fp16 = |value: i16| match value {
        0 => 0,
        _ => u32::from(value < 0) << 15 | ((fp32(value.abs()) >> 13) - ((127 - 15) << 10)),
    };
    match number {
        Number::Fp32 => values.iter().map(|&value| fp32(value)).collect(),
        Number::Fp16 => values.chunks(2).map(|pair| fp16(pair[0]) | fp16(pair[1]) << 16).collect(),
        Number::Bf16 => values.chunks(2).map(|pair| bf16(pair[0]) | bf16(pair[1]) << 16).collect(),
    }
}
