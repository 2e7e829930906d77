//! The tests that need a Compose cluster. They take minutes, so they run only when asked for.

use std::process::Command;

fn run(script: &str, arguments: &str) {
    let mut command = Command::new(format!("{}/{script}", env!("CARGO_MANIFEST_DIR")));
    command.args(arguments.split_whitespace()).env("TUTTI_BINARY", env!("CARGO_BIN_EXE_tutti"));
    assert!(command.status().unwrap().success());
}

#[test]
#[ignore = "skipped: it needs Docker; see tests/cluster/README.md"]
fn the_demo_gives_the_rows_of_one_machine() {
    run("deploy/demo.sh", "--test");
}

#[test]
#[ignore = "skipped: it needs Docker and root; see tests/cluster/README.md"]
fn files_are_used_on_the_hosts_that_have_them() {
    run("tests/cluster/run", "files");
}

#[test]
#[ignore = "skipped: it needs Docker, root and the packages of bench/requirements.txt; see tests/cluster/README.md"]
fn the_yardstick_rows_go_from_host_to_host() {
    run("tests/cluster/run", "yardstick");
}

#[test]
#[ignore = "skipped: it needs Docker, root and nftables; see tests/cluster/README.md"]
fn faults_lose_nothing() {
    run("tests/faults.sh", "--faults 15 --seed 1 --clusters 1");
}
