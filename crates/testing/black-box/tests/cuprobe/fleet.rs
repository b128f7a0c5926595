//! The Ansible playbook, against guests on loopback.

use super::sshd::faulty_guest;
use crate::kit::*;
use std::process::Command;

/// A guest with a server, keys and a login script of its own, whose driver has this fault.
fn guest_with(fault: &str) -> Option<Bench> {
    let bench = faulty_guest(fault)?;
    // Ansible's own modules would need these.
    for tool in ["python", "python3", "sftp", "scp"] {
        bench.script(&format!("guest-bin/{tool}"), r#"touch "$BENCH/needed more"; exit 127"#);
    }
    Some(bench)
}

fn inventory_line(name: &str, guest: &Bench) -> String {
    let config = guest.read("ssh_config");
    let port = config.lines().find_map(|line| line.strip_prefix("Port ")).unwrap();
    let (key, known_hosts) = (guest.path("user_key"), guest.path("known_hosts"));
    format!(
        "{name} ansible_host=127.0.0.1 ansible_port={port} ansible_ssh_private_key_file='{}' \
         ansible_ssh_common_args='-F none -o IdentityAgent=none -o UserKnownHostsFile={}'\n",
        key.display(),
        known_hosts.display()
    )
}

fn play(bench: &Bench, more: &[&str]) -> Done {
    let settings =
        serde_json::json!({ "cuprobe": dist("cuprobe"), "cuprobe_args": "wedge_ab 'launch_abi/grid_*'" });
    let mut ansible = bench.command_of("ansible-playbook");
    ansible.env("LC_ALL", "C.UTF-8").env("ANSIBLE_HOME", bench.path("ansible"));
    ansible.env("ANSIBLE_REMOTE_TMP", bench.path("ansible")).arg(root().join("ansible/fleet.yml"));
    ansible.args(["-i", "inventory", "-f", "10", "-e", &settings.to_string()]).args(more).run()
}

fn has_ansible() -> bool {
    let is_there = Command::new("which").arg("ansible-playbook").output().unwrap().status.success();
    if !is_there {
        say_skipped("the playbook's test", "there is no ansible-playbook");
    }
    is_there
}

#[test]
fn an_inventory_without_guests_is_no_pass() {
    if has_ansible() {
        for flags in [&[][..], &["--limit=gpu1"]] {
            play(&Bench::new(), flags).exits(4).says("The inventory has no guests");
        }
    }
}

#[test]
fn the_older_names_of_the_ssh_settings_lead_to_the_guest() {
    if !has_ansible() {
        return;
    }
    let bench = Bench::new();
    bench.script("bin/ssh", r#"echo "$@" >ssh-arguments; exit 255"#);
    bench.write("inventory", "gpu ansible_ssh_host=127.0.0.1 ansible_ssh_port=2201 ansible_ssh_user=me\n");
    play(&bench, &[]).exits(2).says("Not OK: gpu");
    assert_eq!(bench.read("ssh-arguments"), "-T -o BatchMode=yes -p 2201 -l me -- 127.0.0.1 sh\n");
}

#[test]
fn an_inventory_that_asks_for_root_in_its_guests_gets_no_root_on_this_side() {
    if !has_ansible() {
        return;
    }
    let bench = Bench::new();
    let settings = "ansible_become=true\nansible_become_exe=/bin/false\nansible_become_user=nobody";
    bench.write("inventory", format!("gpu cuprobe_via=false\n[all:vars]\n{settings}\n"));
    play(&bench, &[]).exits(2).says("Not OK: gpu");
}

#[test]
fn ten_guests_of_which_one_is_faulty_and_one_is_down() {
    if !has_ansible() {
        return;
    }
    // The faulty one comes first, where it must not become the standard for the others.
    let guests = (0..10).map(|number| guest_with(if number == 0 { "flat-launch" } else { "none" }));
    let Some(guests) = guests.collect::<Option<Vec<_>>>() else { return };
    guests[7].write("down", "");
    let bench = Bench::new();
    let lines =
        guests.iter().enumerate().map(|(number, guest)| inventory_line(&format!("gpu{number}"), guest));
    bench.write("inventory", lines.collect::<String>());
    bench.write("cuprobe-results/gone.json", "from a guest that has left the inventory");

    play(&bench, &[])
        .exits(2)
        .says("Not OK: gpu0")
        .says("gpu0 : ok=5 changed=1 unreachable=0 failed=1 ")
        .says("gpu1 : ok=1 changed=0 unreachable=0 failed=0 ")
        .says("gpu7 : ok=1 changed=0 unreachable=0 failed=1 ")
        .says("COMPARE regressed=1 different=0 fixed=0 missing=1 ");
    let comparison = bench.read("cuprobe-results/compare.txt");
    assert!(comparison.contains("launch_abi/grid_3d: OK -> FAIL wrong-data stage=launch"), "{comparison}");
    let about_the_one_that_is_down: Vec<_> =
        comparison.lines().filter(|line| line.contains("gpu7")).collect();
    assert!(
        matches!(about_the_one_that_is_down[..], [line] if line.starts_with("Not reached: gpu7: ")),
        "{comparison}"
    );
    assert_eq!(bench.json("cuprobe-results/gpu9.json")["exit"], 0);
    assert!(guests.iter().all(|guest| !guest.path("needed more").exists()));

    play(&bench, &["--limit=gpu1,gpu2"]).exits(0).says("COMPARE regressed=0 ");
    play(&bench, &["--limit=gpu1"]).exits(0);
    play(&bench, &["--limit=gpu1", r#"-e={"cuprobe_args":"--no-such-flag"}"#]).exits(2).says("no-such-flag");
}
