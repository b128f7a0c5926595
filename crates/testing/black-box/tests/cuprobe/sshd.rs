//! A real OpenSSH server on loopback, with keys and configuration of its own.
//!
//! The test listens and starts `sshd -i` for each connection. Between the two it relays the bytes,
//! so it can cut or freeze the link as a dying guest does.

use crate::kit::*;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, thread, time::Duration};

const SSHD: &str = "/usr/sbin/sshd";

fn obstacle() -> Option<String> {
    if !Path::new(SSHD).exists() {
        return Some(format!("there is no {SSHD}"));
    }
    let account = Command::new("getent")
        .args(["passwd", &nix::unistd::geteuid().as_raw().to_string()])
        .output()
        .ok()?;
    let entry = String::from_utf8_lossy(&account.stdout);
    let has_no_shell =
        entry.is_empty() || ["/nologin\n", "/false\n"].iter().any(|shell| entry.ends_with(shell));
    has_no_shell.then(|| "this account has no login shell".into())
}

/// A bench whose `ssh guest` reaches the server. Files in the bench steer the link: while `down`
/// exists connections are cut, while `frozen` exists nothing passes, and while `slow` exists 30 kB pass in a second.
/// That file grows by a byte for each byte that passes.
pub fn guest() -> Option<Bench> {
    if let Some(obstacle) = obstacle() {
        say_skipped("an ssh test", &obstacle);
        return None;
    }
    if nix::unistd::geteuid().is_root() {
        // Root's sshd insists on this folder, which its service would have made.
        fs::create_dir_all("/run/sshd").unwrap();
    }
    let bench = Bench::new();
    for key in ["host_key", "user_key"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(bench.path(key)).run().exits(0);
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (home, port) = (bench.path(""), listener.local_addr().unwrap().port());
    let at = home.display();
    bench.write(
        "sshd_config",
        format!(
            "HostKey \"{at}/host_key\"\nAuthorizedKeysFile \"{at}/user_key.pub\"\nStrictModes no
            UsePAM no\nAuthenticationMethods publickey\nPermitUserRC no
            SetEnv \"HOME={at}\" \"PATH={at}/guest-bin:/usr/bin:/bin\" \"BENCH={at}\"\n"
        ),
    );
    bench.write(".bashrc", "printf 'chatter from a login script'\n");
    bench.write("known_hosts", format!("[127.0.0.1]:{port} {}", bench.read("host_key.pub")));
    bench.write(
        "ssh_config",
        format!(
            "Host guest\nHostName 127.0.0.1\nPort {port}\nIdentityFile \"{at}/user_key\"
            IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile \"{at}/known_hosts\"
            BatchMode yes\nKexAlgorithms curve25519-sha256\nRequestTTY force\n"
        ),
    );
    // ssh takes its configuration from the account's home, whatever HOME says.
    bench.script("bin/ssh", &format!("PATH=${{PATH#*:}} exec ssh -F '{at}/ssh_config' \"$@\""));
    fs::create_dir(bench.path("guest tmp")).unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten().filter(|_| !home.join("down").exists()) {
            let home = home.clone();
            thread::spawn(move || serve(&client, home));
        }
    });
    Some(bench)
}

/// The same, with a login script that puts the guest's programs under the fault driver.
pub fn faulty_guest(fault: &str) -> Option<Bench> {
    let bench = guest()?;
    let (sim, library) = (dist("sim/libcuda.so.1"), dist("fault"));
    let variables =
        format!("CUPROBE_FAULT_LIBCUDA='{}' LD_LIBRARY_PATH='{}'", sim.display(), library.display());
    bench.write(".bashrc", format!("export CUPROBE_FAULT='{fault}' {variables}"));
    Some(bench)
}

fn serve(client: &TcpStream, home: PathBuf) {
    let (server, its_end) = UnixStream::pair().unwrap();
    let mut sshd = Command::new(SSHD)
        .args(["-i", "-f"])
        .arg(home.join("sshd_config"))
        .stdin(OwnedFd::from(its_end.try_clone().unwrap()))
        .stdout(OwnedFd::from(its_end))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    client.set_nodelay(true).unwrap();
    let relay = |from: &mut dyn Read, to: &mut dyn Write| {
        let mut buffer = [0; 1 << 13];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            while home.join("frozen").exists() {
                thread::sleep(Duration::from_millis(10));
            }
            if let Ok(mut record) = fs::File::options().append(true).open(home.join("slow")) {
                record.write_all(&vec![b'.'; count]).unwrap();
                thread::sleep(Duration::from_secs_f64(count as f64 / 30e3));
            }
            if home.join("down").exists() || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
    };
    thread::scope(|scope| {
        scope.spawn(|| relay(&mut &*client, &mut &server));
        relay(&mut &server, &mut &*client);
    });
    sshd.wait().unwrap();
}
