//! The simulator must be as strict as a driver, or the other tests prove little.

use crate::kit::*;
use probe_core::driver::{Code, Driver, HostMemory, Kernel, Ptr, Result, Shape, Stream, Unwatched};

const PTX: &[u8] = b".visible .entry mix(";
const MIX: Kernel<(Ptr<u32>, Ptr<u32>, u32, i32)> = Kernel::new(c"mix");

fn code<T>(result: Result<T>) -> Code {
    result.err().map_or(Code::SUCCESS, |error| error.code)
}

#[test]
fn it_refuses_what_a_driver_refuses() {
    let driver = Driver::open(Some(&dist("sim/libcuda.so.1")), &Unwatched).unwrap();
    assert_eq!(code(driver.device_get(0)), Code::NOT_INITIALIZED);
    driver.init().unwrap();
    assert_eq!(code(driver.mem_alloc(64)), Code::INVALID_CONTEXT);
    let device = driver.device_get(0).unwrap();
    let first = driver.context_create(device).unwrap();
    let foreign_stream = driver.stream_create().unwrap();
    driver.context_create(device).unwrap();
    driver.context_destroy(first).unwrap();
    assert_eq!(code(driver.stream_synchronize(&foreign_stream)), Code::INVALID_HANDLE);

    let address = driver.mem_alloc(64).unwrap();
    let host = HostMemory::<u32>::pageable(16);
    driver.copy_to_host_memory(&host, address).unwrap();
    let words = host.read();
    assert!(!words.contains(&0), "fresh memory is not zero");
    assert_eq!(code(driver.copy_to_device(address + 4, &words)), Code::INVALID_VALUE);
    assert_eq!(code(driver.mem_free(address + 4)), Code::INVALID_VALUE);

    assert_eq!(code(driver.module_load(b".entry nonesuch(")), Code::INVALID_IMAGE);
    let module = driver.module_load(PTX).unwrap();
    assert_eq!(code(driver.module_function(&module, Kernel::<(u32,)>::new(c"vadd"))), Code::NOT_FOUND);
    let mix = driver.module_function(&module, MIX).unwrap();
    let launch = |shape| {
        driver.launch_function(mix, shape, Stream::DEFAULT, (Ptr::new(address), Ptr::new(address), 1, 16))
    };
    assert_eq!(code(launch(Shape { block: [1025, 1, 1], ..Shape::ONE_THREAD })), Code::INVALID_VALUE);

    driver.mem_free(address).unwrap();
    launch(Shape::covering(16)).unwrap();
    assert_eq!(code(driver.context_synchronize()), Code::ILLEGAL_ADDRESS);
    assert_eq!(code(driver.mem_alloc(64)), Code::ILLEGAL_ADDRESS, "the error is sticky");
}

#[test]
fn a_mistyped_fault_is_refused_rather_than_ignored() {
    for fault in ["drop-lunch", "drop-launch form=2", "drop-launch once=two", "hang", "hang call=cuNothing"] {
        let done = faulty("wedge_ab", fault).run();
        assert!(done.has("STATUS FAIL").stderr.starts_with("CUPROBE_FAULT: "), "{fault}");
    }
}

#[test]
fn a_random_fault_strikes_alike_only_with_a_seed() {
    let lost = |fault| {
        let done =
            faulty("wedge_ab --no-extras --sequence ABABABABABABABABABABABABABABABABABABABAB", fault).run();
        done.lines("STEP").iter().map(|line| !line.contains("bad=0/")).collect::<Vec<_>>()
    };
    assert_ne!(lost("drop-launch percent=50"), lost("drop-launch percent=50"));
    assert_eq!(lost("drop-launch percent=50 seed=3"), lost("drop-launch percent=50 seed=3"));
}
