//! The tests pass with only Rust and a C compiler. One that needs more, and lacks it, says so and is skipped.

use std::io::Write;
use std::process::Command;

/// Says that the test is skipped, which in CI is a failure.
pub fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "{what} is not installed");
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    // Unlike `eprintln!`, this is shown for a test that passes.
    let _ = writeln!(std::io::stderr(), "skipped {test}: {what} is not installed");
}

pub fn has(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        skip(program);
    }
    found
}
