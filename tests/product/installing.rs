//! The release archive, and a first project.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pulldown_cmark::{Event, Parser, Tag};

use crate::sandbox::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a script with `tutti` on its path.
fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", &format!("PATH=${{TUTTI%/*}}:$PATH\n{script}")]);
    bash.env("ROOT", ROOT).env("TUTTI", env!("CARGO_BIN_EXE_tutti"));
    sandbox.launch(bash).wait().succeeded().stdout
}

#[test]
fn the_archive_runs_its_examples_from_another_directory() {
    let sandbox = Sandbox::new();
    // A debug build would take long to compress.
    sandbox.write("binary", "#!/bin/sh\nexec \"$TUTTI\" \"$@\"\n");
    std::fs::set_permissions(sandbox.path("binary"), PermissionsExt::from_mode(0o755)).unwrap();
    let script = r#""$ROOT/deploy/release.sh" dist binary
        (cd dist && sha256sum --check ./*.sha256)
        mkdir elsewhere && tar -xf dist/*.tar.gz && mv tutti-*-linux unpacked && cd elsewhere
        ../unpacked/tutti run ../unpacked/examples/late_orders/job.yaml"#;
    shell(&sandbox, script);
    assert!(sandbox.read("elsewhere/out/late.csv").ends_with("1006,CORNER BAKERY,9.9990\n"));
    for file in ["LICENSE", "README.md", "docs/tutorial.md", "docs/console.png", "deploy/systemd/tutti.sysusers"] {
        assert!(sandbox.path("unpacked").join(file).is_file(), "{file} is not in the archive");
    }
    let notices = sandbox.read("unpacked/NOTICES.txt");
    assert!(
        ["\narrow-array v", "Apache Software Foundation", "Meta Platforms"].iter().all(|own| notices.contains(own))
    );
    for page in sandbox.files().iter().filter(|file| file.ends_with(".md")) {
        for event in Parser::new(&sandbox.read(page)) {
            let Event::Start(Tag::Link { dest_url, .. }) = event else { continue };
            let file = sandbox.path(page).parent().unwrap().join(dest_url.split('#').next().unwrap());
            assert!(dest_url.contains("://") || file.exists(), "{page} links to {dest_url}");
        }
    }
    assert!(sandbox.read("unpacked/README.md").contains("(docs/tutorial.md)"));
}

/// Otherwise `cargo install --git` must be told which.
#[test]
fn one_package_has_a_binary() {
    let mut cargo = Command::new(env!("CARGO"));
    let listing = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(ROOT).output();
    let listing: serde_json::Value = serde_json::from_slice(&listing.unwrap().stdout).unwrap();
    let targets = listing["packages"].as_array().unwrap().iter().flat_map(|own| own["targets"].as_array().unwrap());
    let binaries: Vec<_> = targets.filter(|target| target["kind"][0] == "bin").map(|target| &target["name"]).collect();
    assert_eq!(binaries, ["tutti"]);
}

#[test]
fn a_new_project_does_what_it_says_to_type_next() {
    let sandbox = Sandbox::new();
    let printed = shell(&sandbox, r#"tutti new "work/Ann's shop""#);
    let (first, commands) = printed.split_once('\n').unwrap();
    assert_eq!(first, "Made the project `Ann_s_shop`. Next:");
    assert!(shell(&sandbox, commands).starts_with("./tests/totals.test.yaml: passed"));
    let read = |file: &str| sandbox.read(&format!("work/Ann's shop/{file}"));
    assert_eq!(read("out/totals.csv"), "customer,orders,spent\n2,1,1200.50\n1,2,890.00\n3,2,179.99\n9,1,15.75\n");

    let job = read("jobs/totals.yaml");
    let schema = job.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    assert!(read(&format!("jobs/{schema}")) == sandbox.tutti("reference schema").stdout);
}

#[test]
fn a_new_project_replaces_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("tests/totals/report.csv", "mine");
    for (directory, problem) in
        [(".", "./tests/totals/report.csv already exists"), ("tests/totals/report.csv", "Not a directory")]
    {
        let ended = sandbox.tutti(&format!("new {directory}"));
        assert!(ended.status == Some(2) && ended.stderr.contains(problem), "{}", ended.stderr);
        assert_eq!(sandbox.files(), ["tests/totals/report.csv"]);
    }
    sandbox.write("repository/.gitignore", "mine");
    sandbox.tutti("new repository").succeeded();
    assert_eq!(sandbox.read("repository/.gitignore"), "mine");
}
