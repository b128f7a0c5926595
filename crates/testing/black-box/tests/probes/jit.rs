//! PTX is compiled by the JIT of the library under test, or is not tested.

use crate::kit::*;
use std::os::unix::fs::symlink;
use std::path::Path;

const COMPILER: &str = "libnvidia-ptxjitcompiler.so";

fn install_compiler(folder: &Path, version: &str, with_link: bool) {
    let source = file_with(format!("int branch = {};\n", &version[..3]));
    let args = ["-xc", source.path().to_str().unwrap(), &format!("-Wl,-soname,{COMPILER}.1")];
    compile_library(&folder.join(format!("{COMPILER}.{version}")), &args);
    if with_link {
        symlink(format!("{COMPILER}.{version}"), folder.join(format!("{COMPILER}.1"))).unwrap();
    }
}

/// R595's libcuda in new/, over a system that has R580's JIT.
fn machine() -> tempfile::TempDir {
    let machine = tempfile::tempdir().unwrap();
    install_compiler(&machine.path().join("system"), "580.178.04", true);
    std::fs::create_dir(machine.path().join("new")).unwrap();
    std::fs::copy(tricks(), machine.path().join("new/libcuda.so.595.45.04")).unwrap();
    symlink("libcuda.so.595.45.04", machine.path().join("new/libcuda.so.1")).unwrap();
    machine
}

fn on(machine: &Path, line: &str, library_path: &str) -> Done {
    let mut command = probe(&format!("{line} --route direct"));
    command.current_dir(machine).env("TRICK", "jit").env("LD_LIBRARY_PATH", library_path).run()
}

#[test]
fn the_jit_beside_the_named_library_is_used() {
    for with_link in [true, false] {
        let machine = machine();
        install_compiler(&machine.path().join("new"), "595.45.04", with_link);
        symlink("new/libcuda.so.1", machine.path().join("elsewhere.so")).unwrap();
        for file in ["new/libcuda.so.1", "elsewhere.so"] {
            on(machine.path(), &format!("wedge_ab --image ptx --libcuda {file}"), "system")
                .verdict("pass")
                .has("IMAGE ptx");
        }
    }
}

#[test]
fn of_two_in_one_folder_the_one_of_its_own_version_is_used() {
    let machine = machine();
    install_compiler(&machine.path().join("new"), "570.86.15", true);
    install_compiler(&machine.path().join("new"), "595.45.04", false);
    on(machine.path(), "wedge_ab --image ptx --libcuda new/libcuda.so.1", "system").verdict("pass");
}

#[test]
fn a_jit_of_another_version_cannot_test_and_blames_no_driver() {
    let machine = machine();
    for (flag, library_path) in [("--libcuda new/libcuda.so.1", "system"), ("", "new:system")] {
        let run = |line| on(machine.path(), &format!("{line} {flag}"), library_path);
        run("wedge_ab --image ptx")
            .verdict("no-driver reason=version-mismatch")
            .has("HINT libcuda is 595.45.04, but its JIT would be 580.178.04 ");
        run("wedge_ab").verdict("pass");
        run("module_load").verdict("pass").has("CASE ptx SKIP libcuda is 595.45.04, but");
    }
    on(machine.path(), "wedge_ab --image ptx", "new").verdict("no-driver reason=no-image");
}

#[test]
fn a_refused_cubin_gives_way_to_the_ptx() {
    for code in [200, 209, 300] {
        let run = |line| faulty(line, &format!("error call=cuLibraryLoadData once=1 code={code}")).run();
        run("wedge_ab")
            .verdict("pass")
            .has(&format!("NOTE the driver refused the cubin with code {code},"))
            .has("IMAGE ptx:");
        run("streams_events_probe").verdict("pass").has("IMAGE ptx:.* module=hold_alone");
        run("module_load")
            .verdict("pass")
            .has("CASE cubin SKIP this driver refuses our cubins")
            .has("CASE globals OK");
        run("wedge_ab --image cubin").lacks("IMAGE ptx").has("STATUS FAIL");
    }
    // A driver that takes neither, or that has just taken a cubin, has no such excuse.
    for schedule in ["", "once=2"] {
        faulty("victory_atomics", &format!("error call=cuLibraryLoadData code=200 {schedule}"))
            .run()
            .verdict("driver-error call=cuLibraryLoadData code=200");
    }
}
