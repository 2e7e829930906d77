//! Parquet, JSON, XML and Excel: beside other programs, and at their limits.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::prerequisites::skip;
use crate::sandbox::Sandbox;

fn with_peers(test: &str) {
    in_python("tests/formats/with_peers.py", test);
}

/// Runs a test of `script`, in the Python that `.ci/run` sets up or that `PYTHON` names.
pub fn in_python(script: &str, test: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let python = std::env::var_os("PYTHON").map_or(root.join("bench/.venv/bin/python"), PathBuf::from);
    if !python.exists() {
        return skip("the Python environment of .ci/run");
    }
    let mut command = Command::new(python);
    command.arg(root.join(script)).args([env!("CARGO_BIN_EXE_tutti"), test]);
    Sandbox::new().launch(command).wait().succeeded();
}

#[test]
fn peers_read_our_files() {
    with_peers("peers_read_our_files");
}

#[test]
fn many_row_groups_keep_their_order() {
    with_peers("many_row_groups_keep_their_order");
}

#[test]
fn we_read_peers_parquet() {
    with_peers("we_read_peers_parquet");
}

#[test]
fn we_read_workbooks() {
    with_peers("we_read_workbooks");
}

#[test]
fn what_is_too_long_or_too_deep_is_refused() {
    let sandbox = Sandbox::new();
    let (long, deep) = ("a".repeat(65 << 20), 100_000);
    let files = [
        (
            "long.json",
            format!("[{{\"a\": 1}},\n{{\"a\": \"{long}{long}"),
            "long.json: line 2: the record is longer than the limit of 64 MiB",
        ),
        (
            "long.jsonl",
            format!("{{\"a\": 1}}\n{{\"a\": \"{long}{long}"),
            "long.jsonl, line 2: the record is longer than the limit of 64 MiB",
        ),
        (
            "long.xml",
            format!("<rows>\n<row>\n<a>{long}"),
            "long.xml: line 2: the record is longer than the limit of 64 MiB",
        ),
        (
            "deep.jsonl",
            format!("{{\"b\": {}", "[".repeat(deep)),
            "line 1: the record nests deeper than the limit of 128 levels",
        ),
        ("deep.xml", "<a>".repeat(deep), "line 1: elements nest deeper than the limit of 128 levels"),
    ];
    for (name, content, message) in files {
        sandbox.write(name, content);
        let read = format!("{{type: read_file, path: {name}, columns: {{a: nullable string}}}}");
        sandbox
            .write("job.yaml", format!("stages: {{in: {read}, out: {{type: write_file, input: in, path: out.csv}}}}"));
        sandbox.tutti("run job.yaml").failed_with(message);
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
}
