//! The baseline for benchmarks: what the driver alone costs. It makes a probe's calls, and checks nothing.
//!
//! - `floor` initialises, makes a context and exits.
//! - `floor release` also releases the context, as a probe does.
//! - `floor calls N` makes the calls of `wedge_recover N`.
//! - `floor reads N` also copies each result out once, as a probe does.
//! - `floor copies GIB` copies that much up and down through pinned memory, and prints the seconds.
//! - `floor queries N` and `floor launches N` make that many of one call, and print the seconds.
//! - `floor sequences N` makes the calls of the first N programs of `call_sequence --search --seed 1`, with
//!   no model, data or checks, and prints the seconds.

use call_sequence::{ByDriver, Execution, Gpu};
use probe_core::driver::{Context, Device, Driver, HostMemory, Ptr, Result, Shape, Stream, Unwatched};
use sequence::plan::ActionKind;
use sequence::{Plan, SetAside, generate};
use std::process::ExitCode;
use std::time::{Duration, Instant};

include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = Driver::open(None, &Unwatched).and_then(|driver| {
        let count = arguments.get(1).and_then(|text| text.parse().ok());
        let work = run(Box::leak(Box::new(driver)), arguments.first().map(String::as_str), count);
        work.map_err(|error| format!("{} gave {}", error.call, error.code.0))
    });
    outcome.unwrap_or_else(|message| {
        eprintln!("floor: {message}");
        ExitCode::FAILURE
    })
}

fn run(driver: &'static Driver, mode: Option<&str>, count: Option<usize>) -> Result<ExitCode> {
    driver.init()?;
    let device = driver.device_get(0)?;
    let context = driver.primary_context_retain(device)?;
    driver.context_set_current(&context)?;
    match (mode, count) {
        (None, _) => {}
        (Some("release"), _) => driver.primary_context_release(device)?,
        (Some("calls"), Some(iterations)) => calls(driver, iterations, |_| ())?,
        (Some("reads"), Some(iterations)) => calls(driver, iterations, read)?,
        (Some("copies"), Some(gibibytes)) => copies(driver, gibibytes << 30)?,
        (Some("queries"), Some(count)) => repeat(driver, count, &|| driver.context_current().map(drop))?,
        (Some("launches"), Some(count)) => launches(driver, count)?,
        (Some("sequences"), Some(programs)) => return sequences(driver, device, context, programs),
        _ => {
            eprintln!(
                "usage: floor [release | calls N | reads N | copies GIB | queries N | launches N | sequences N]"
            );
            return Ok(2.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn read(result: &HostMemory<u32>) {
    std::hint::black_box(result.read());
}

fn calls(driver: &Driver, iterations: usize, use_result: fn(&HostMemory<u32>)) -> Result<()> {
    const N: usize = 1 << 15;
    let ptx = PROGRAMS[0].images.last().expect("the PTX comes last");
    let vadd = driver.module_function(&driver.module_load(ptx.bytes())?, VADD)?;
    let (a, b, c) = (driver.mem_alloc(4 * N)?, driver.mem_alloc(4 * N)?, driver.mem_alloc(4 * N)?);
    let (host_a, host_b, result) = (vec![1f32; N], vec![2f32; N], HostMemory::pageable(N));
    for _ in 0..iterations {
        driver.copy_to_device(a, &host_a)?;
        driver.copy_to_device(b, &host_b)?;
        let (start, end) = (driver.event_create()?, driver.event_create()?);
        driver.event_record(&start, Stream::DEFAULT)?;
        let parameters = (Ptr::new(a), Ptr::new(b), Ptr::new(c), N as i32);
        driver.launch_function(vadd, Shape::covering(N), Stream::DEFAULT, parameters)?;
        driver.event_record(&end, Stream::DEFAULT)?;
        driver.context_synchronize()?;
        driver.event_elapsed_ms(&start, &end)?;
        driver.event_destroy(start)?;
        driver.event_destroy(end)?;
        driver.copy_to_host_memory(&result, c)?;
        use_result(&result);
    }
    Ok(())
}

/// The waits between batches are not timed. They keep the queue from filling, which would time the GPU.
fn repeat(driver: &Driver, count: usize, call: &dyn Fn() -> Result<()>) -> Result<()> {
    const BATCH: usize = 250;
    let mut time = Duration::ZERO;
    for done in (0..count).step_by(BATCH) {
        let start = Instant::now();
        (0..BATCH.min(count - done)).try_for_each(|_| call())?;
        time += start.elapsed();
        driver.context_synchronize()?;
    }
    println!("{}", time.as_secs_f64());
    Ok(())
}

fn launches(driver: &Driver, count: usize) -> Result<()> {
    let ptx = PROGRAMS[0].images.last().expect("the PTX comes last");
    let vadd = driver.module_function(&driver.module_load(ptx.bytes())?, VADD)?;
    let memory = driver.mem_alloc(4)?;
    repeat(driver, count, &|| {
        let parameters = (Ptr::new(memory), Ptr::new(memory), Ptr::new(memory), 1);
        driver.launch_function(vadd, Shape::covering(1), Stream::DEFAULT, parameters)
    })
}

fn copies(driver: &Driver, bytes: usize) -> Result<()> {
    const CHUNK: usize = 64 << 20;
    let (first, host) = (driver.mem_alloc(bytes)?, driver.pinned_alloc::<u32>(CHUNK / 4)?);
    let seconds = |copy: &dyn Fn(u64) -> Result<()>| {
        let start = Instant::now();
        for address in (first..first + bytes as u64).step_by(CHUNK) {
            copy(address)?;
        }
        driver.context_synchronize().map(|()| start.elapsed().as_secs_f64())
    };
    let up = seconds(&|address| driver.copy_to_device_async(address, &host, Stream::DEFAULT))?;
    let down = seconds(&|address| driver.copy_to_host_async(&host, address, Stream::DEFAULT))?;
    println!("{up} {down}");
    Ok(())
}

fn sequences(driver: &'static Driver, device: Device, context: Context, programs: usize) -> Result<ExitCode> {
    let image = call_sequence::ptx();
    let module = (driver.module_load(image)?, image);
    let back_end = ByDriver::new(driver, device, context, module, probe_core::Route::Direct)?;
    let mut gpu = Gpu::new(driver, Box::new(back_end), Duration::from_secs(60));
    let mut time = Duration::ZERO;
    for number in 0..programs as u64 {
        let mut plan =
            Plan::of(&generate(1, number, &SetAside::default()), 0).expect("generated programs are valid");
        plan.actions.retain(|action| !matches!(action.kind, ActionKind::Write { .. } | ActionKind::Check(_)));
        let start = Instant::now();
        if Execution::new(&mut gpu, &plan).run().is_err() {
            eprintln!("floor: a call failed in program {number}");
            return Ok(ExitCode::FAILURE);
        }
        time += start.elapsed();
    }
    println!("{}", time.as_secs_f64());
    Ok(ExitCode::SUCCESS)
}
