//! `cuprobe doctor` where no libcuda loads, or the wrong one does. Each remedy is applied, and must work.

use super::doctor_chroot::*;
use super::doctor_machine::{blames, load_module, unload_module};
use crate::kit::*;
use std::fs;

const COMPAT: &str = "/usr/local/cuda-13.0/compat";
const WSL: &str = "/usr/lib/wsl/lib";

fn wsl() -> Option<Chroot> {
    let guest = Chroot::new()?;
    unload_module(&guest.bench);
    guest.bench.write("root/proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2\n");
    guest.bench.write("root/dev/dxg", "");
    Some(guest)
}

/// Installs a driver, and changes one byte in the ELF header of each library that has a link.
fn foreign_driver(guest: &Chroot, folder: &str, at: usize, value: u8) {
    guest.driver(folder, NEWER);
    guest.ldconfig(&[folder]);
    for name in ["libcuda", JIT[0].0, JIT[1].0] {
        let path = guest.path(&format!("{folder}/{name}.so.{NEWER}"));
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] = value;
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn two_drivers_in_one_folder() {
    for (module, surplus) in [(MODULE, NEWER), (NEWER, MODULE)] {
        let Some(guest) = Chroot::new() else { return };
        let folder = &guest.default_folder;
        load_module(&guest.bench, "x86_64", module);
        guest.driver(folder, module);
        guest.driver(folder, surplus);
        let ran = guest.cures("");
        blames(&ran, &[&format!("link leads to {surplus}, and the kernel module is {module}")])
            .exits(125)
            .says(&format!("surplus package, which owns {folder}/libcuda.so.{surplus}"))
            .omits("LD_LIBRARY_PATH");
        // The JIT's links still lead to the surplus driver.
        let ran = guest.doctor("");
        guest.follow("", ran.says("PTX may crash")).exits(0).omits("WARNING");
    }
}

#[test]
fn only_removing_the_surplus_package_outlasts_ldconfig() {
    let Some(guest) = Chroot::with_driver() else { return };
    let folder = &guest.default_folder;
    guest.driver(folder, NEWER);
    guest.cures("export mismatch=804").says("surplus package").omits("compatibility");
    guest.doctor("ldconfig").exits(125);
    for name in ["libcuda", JIT[0].0, JIT[1].0] {
        guest.remove(&format!("{folder}/{name}.so.{NEWER}"));
    }
    guest.doctor("ldconfig").exits(0).omits("WARNING");
}

#[test]
fn an_upgrade_that_awaits_a_reboot() {
    let Some(guest) = Chroot::new() else { return };
    guest.driver(&guest.default_folder, NEWER);
    // CUDA never came as far as making this node, so its absence is no second cause.
    guest.remove("/dev/nvidia-uvm");
    for profile in ["export mismatch=803", "export mismatch=804"] {
        blames(&guest.doctor(profile), &["differ"]).exits(125).says("next: reboot").omits("compat");
    }
    guest.bench.write("root/.dockerenv", "");
    guest.doctor("export mismatch=804").says("reboot the host").omits("compat");
    guest.bench.write("root/dev/nvidia-uvm", "");
    load_module(&guest.bench, "x86_64", NEWER);
    guest.doctor("chmod 666 /dev/nvidia-uvm; export mismatch=804").exits(0);
}

#[test]
fn a_compatibility_library_that_shadows_the_drivers() {
    let Some(guest) = Chroot::new() else { return };
    guest.driver("/cached", MODULE);
    guest.driver(COMPAT, NEWER);
    guest.ldconfig(&["/cached"]);
    (guest.cures(&format!("export mismatch=804 LD_LIBRARY_PATH='/my libs:{COMPAT}/:{COMPAT}'")).exits(125))
        .says(&format!("compat/libcuda.so.{NEWER} ({NEWER}), shadows the driver's ({MODULE})"))
        .says("`export LD_LIBRARY_PATH='/my libs'`")
        .says(&format!("/cached/libcuda.so.{MODULE} is loaded"));

    guest.ldconfig(&[COMPAT, "/cached"]);
    guest.cures("export mismatch=804").says("remove the cuda-compat package");
    fs::remove_dir_all(guest.path(COMPAT)).unwrap();
    guest.doctor("ldconfig").exits(0).omits("WARNING");
}

#[test]
fn another_drivers_library_that_comes_first() {
    let Some(guest) = Chroot::with_driver() else { return };
    guest.driver("/opt/other", NEWER);
    // That folder stays on the path, since it may hold more.
    (guest.cures("export LD_LIBRARY_PATH=/opt/other"))
        .says(&format!("LD_LIBRARY_PATH={}:/opt/other`", guest.default_folder));
    blames(&guest.cures("export LD_PRELOAD=/opt/other/libcuda.so.1"), &["LD_PRELOAD forces"]);

    let right = format!("--libcuda {}/libcuda.so.{MODULE}", guest.default_folder);
    guest
        .sh("/bin/cuprobe doctor --libcuda /opt/other/libcuda.so.1")
        .exits(125)
        .says(&format!("give `{right}`"));
    guest.sh(&format!("/bin/cuprobe doctor {right}")).exits(0);
}

#[test]
fn a_stub_wherever_it_is_linked() {
    for stub in ["stub", "old-stub"] {
        let Some(guest) = Chroot::with_driver() else { return };
        let stubs = "/usr/local/cuda/lib64/stubs";
        guest.libcuda(&format!("{stubs}/libcuda.so"), stub);
        guest.link("libcuda.so", &format!("{stubs}/libcuda.so.1"));
        blames(&guest.cures(&format!("export LD_LIBRARY_PATH={stubs}")), &["stub was loaded"]).exits(125);
        guest.link(&format!("{stubs}/libcuda.so"), &format!("{}/libcuda.so.1", guest.default_folder));
        blames(&guest.cures(""), &["stub was loaded"]);
    }
}

#[test]
fn wsls_library_off_the_search_path() {
    let Some(guest) = wsl() else { return };
    blames(&guest.doctor(""), &["no libcuda.so.1 loads"]).says("driver in Windows");
    guest.libcuda(&format!("{WSL}/libcuda.so.1"), "wsl");
    (guest.cures("").exits(125).says("guest WSL").says("/dev/dxg: opens"))
        .says("/usr/lib/wsl/lib, where the loader does not find it")
        .omits("modprobe");
    guest.ldconfig(&[WSL]);
    guest.doctor("").exits(0).omits("WARNING");
}

#[test]
fn a_linux_driver_inside_wsl() {
    let Some(guest) = wsl() else { return };
    guest.libcuda(&format!("{WSL}/libcuda.so.1"), "wsl");
    guest.driver("/opt/linux", MODULE);
    guest.ldconfig(&["/opt/linux", WSL]);
    blames(&guest.cures(""), &["the wrong library wins"]).exits(125).says("uninstall the Linux driver");
    fs::remove_dir_all(guest.path("/opt/linux")).unwrap();
    guest.doctor("ldconfig").exits(0);
}

#[test]
fn docker_on_wsl() {
    let Some(guest) = wsl() else { return };
    guest.bench.write("root/.dockerenv", "");
    guest.libcuda(&format!("{}/libcuda.so.1", guest.default_folder), "wsl");
    guest.doctor("").exits(0).says("Docker container on WSL").omits("WARNING").omits("not found");
    guest.driver(COMPAT, NEWER);
    blames(&guest.cures(&format!("export LD_LIBRARY_PATH={COMPAT}")), &["the wrong library wins"]);
}

#[test]
fn the_cache_is_read_in_the_loaders_order() {
    let Some(guest) = Chroot::new() else { return };
    guest.driver("/host", MODULE);
    guest.driver(COMPAT, NEWER);
    // One of the two orders differs from that of the cache's strings.
    for (folders, version) in [([COMPAT, "/host"], NEWER), (["/host", COMPAT], MODULE)] {
        guest.ldconfig(&folders);
        (guest.doctor("export mismatch=0").exits(0).omits("WARNING"))
            .says(&format!("libcuda {}/libcuda.so.{version}", folders[0]))
            .says(&format!("shadows {}/", folders[1]))
            .says(&format!("jit {}/libnvidia-ptxjitcompiler.so.{version}", folders[0]));
    }
    // The format of glibc before 2.32.
    guest.ldconfig(&[COMPAT, "/host"]);
    guest.doctor("ldconfig -c compat; export mismatch=0").exits(0).says("shadows /host/").omits("WARNING");

    guest.ldconfig(&["/host"]);
    let cache = fs::read(guest.path("/etc/ld.so.cache")).unwrap();
    guest.bench.write("root/etc/ld.so.cache", &cache[..60]);
    guest.doctor("export LD_LIBRARY_PATH=/host").exits(0).omits("WARNING");
}

#[test]
fn libraries_of_another_architecture_do_not_count() {
    let Some(guest) = Chroot::with_driver() else { return };
    // The machine becomes SPARC, and the class 32-bit. The second folder stays in the cache.
    foreign_driver(&guest, "/foreign", 18, 43);
    foreign_driver(&guest, "/lib32", 4, 1);
    guest.doctor("export LD_LIBRARY_PATH=/foreign").exits(0).omits(NEWER).omits("WARNING");

    guest.remove(&format!("{}/libcuda.so.{MODULE}", guest.default_folder));
    blames(&guest.doctor(""), &["is for another architecture"]).exits(125);
}

#[test]
fn a_library_without_its_link() {
    let Some(guest) = Chroot::with_driver() else { return };
    let link = format!("{}/libcuda.so.1", guest.default_folder);
    guest.remove(&link);
    blames(&guest.cures(""), &["no libcuda.so.1 link"]).exits(125).omits("LD_LIBRARY_PATH");
    guest.link("libcuda.so.550.67", &link);
    blames(&guest.cures(""), &["no libcuda.so.1 link"]);

    // Off the search path too, it needs both remedies.
    guest.remove(&format!("{}/libcuda.so.{MODULE}", guest.default_folder));
    guest.libcuda(&format!("/usr/local/nvidia/lib64/libcuda.so.{MODULE}"), MODULE);
    blames(&guest.cures(""), &["no libcuda.so.1 link"]);
}

#[test]
fn a_file_that_is_present_and_does_not_load() {
    let Some(guest) = Chroot::with_driver() else { return };
    guest.bench.write("root/opt/empty/libcuda.so.1", "");
    guest.empty_library("/opt/hollow/libcuda.so.1", "libcuda.so.1");
    for folder in ["/opt/empty", "/opt/hollow"] {
        let ran = guest.cures(&format!("export LD_LIBRARY_PATH={folder}"));
        blames(&ran, &[&format!("{folder}/libcuda.so.1 is present but does not load")]).exits(125);
    }

    let link = format!("{}/libcuda.so.1", guest.default_folder);
    guest.remove(&link);
    guest.bench.write(&format!("root{link}"), "a placeholder");
    blames(&guest.cures(""), &["is present but does not load"]);
    assert_eq!(guest.bench.read(&format!("root{link}~")), "a placeholder");

    let library = format!("{}/libcuda.so.{MODULE}", guest.default_folder);
    guest.bench.write(&format!("root{library}"), "");
    blames(&guest.doctor(""), &["is present but does not load: "]).says("file too short").says("replace it");
    guest.libcuda(&library, MODULE);
    guest.doctor("").exits(0);
}

#[test]
fn a_library_that_lacks_another() {
    let Some(guest) = Chroot::new() else { return };
    guest.empty_library("/opt/rpc/librpc.so.3", "librpc.so.3");
    let needed = guest.path("/opt/rpc/librpc.so.3").display().to_string();
    let library = guest.path(&format!("{}/libcuda.so.1", guest.default_folder));
    compile_library(&library, &["setup_faults.c", "-Wl,--no-as-needed", &needed]);
    blames(&guest.doctor(""), &["a library that it needs is missing: librpc.so.3"]).says("add its folder");
    guest.doctor("export LD_LIBRARY_PATH=/opt/rpc").exits(0);
}

#[test]
fn a_jit_library_without_its_link() {
    let Some(guest) = Chroot::with_driver() else { return };
    guest.remove(&format!("{}/libnvidia-nvvm.so.4", guest.default_folder));
    let ran = guest.doctor("");
    guest.follow("", ran.says("WARNING libnvidia-nvvm.so.4 not found")).exits(0).omits("WARNING");
}

#[test]
fn a_folder_with_an_awkward_name_is_quoted_in_the_remedy() {
    let Some(guest) = Chroot::new() else { return };
    guest.libcuda(&format!("/it's {{a}} $dir/libcuda.so.{MODULE}"), MODULE);
    guest.cures(r#"export LD_LIBRARY_PATH="/it's {a} \$dir""#);
}
