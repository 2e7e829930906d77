//! Everything that people read. Results go to standard output; progress, logs and errors to standard error.

mod diagnostics;
pub mod page;
mod progress;
mod table;

use std::io::{ErrorKind, Write};
use std::path::Path;

use tutti_record::{IoContext, Result, secrets};

pub use diagnostics::Sources;
pub use progress::{Display, log_line, summary, table as counts};
pub use table::{columns, facts, ruled, table};

use crate::Failure;

/// Prints a result, with its secrets masked.
pub fn print(text: impl std::fmt::Display) -> Result<(), Failure> {
    Ok(print_raw(secrets::mask(&text.to_string()).as_bytes()).map(drop)?)
}

/// Says whether anyone is still reading. A reader that stops early, as `head` does, is no failure.
pub fn print_raw(bytes: &[u8]) -> Result<bool> {
    match std::io::stdout().write_all(bytes) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        printed => printed.map(|()| true).cannot(|| "write to standard output"),
    }
}

/// Writes a result to a file, and makes its directory.
pub fn save(path: &Path, text: &str) -> Result<()> {
    let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.and_then(|()| std::fs::write(path, text)).cannot(|| format!("write {}", path.display()))
}

/// `format` is that of `strftime`.
pub fn local_time(microseconds: i64, format: &str) -> String {
    let time = jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default();
    jiff::tz::TimeZone::system().to_datetime(time).strftime(format).to_string()
}

/// Unmasked, since a short secret could be part of it.
pub fn print_run_number(run: u64) -> Result<(), Failure> {
    Ok(writeln!(std::io::stdout(), "{run}").cannot(|| format!("print the number of run {run}"))?)
}

pub fn warn(message: &str) {
    say(&format!("warning: {}\n", harmless(message)));
}

pub fn note(message: &str) {
    say(&(harmless(message) + "\n"));
}

/// There is nowhere to report that standard error is closed.
fn say(text: &str) {
    let _ = std::io::stderr().write_all(secrets::mask(text).as_bytes());
}

/// Data and names with their control characters spelled out, so that they cannot command the terminal, or forge or
/// reverse a line.
pub fn harmless(text: &str) -> String {
    let is_command = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_command(c) { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
