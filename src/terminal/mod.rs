//! Everything that people read. Results go to standard output; progress, logs and errors to standard error.

mod diagnostics;
mod progress;

use std::io::{ErrorKind, Write};

use tutti_record::{IoContext, secrets};

pub use diagnostics::Sources;
pub use progress::{Display, log_line, summary, table as counts};

use crate::Failure;

/// Prints a result. A reader that stops early, as `head` does, is no failure.
pub fn print(text: impl std::fmt::Display) -> Result<(), Failure> {
    match std::io::stdout().write_all(secrets::mask(&text.to_string()).as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => Ok(printed.cannot(|| "write to standard output")?),
    }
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

/// Rows with their cells aligned on the left.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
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
