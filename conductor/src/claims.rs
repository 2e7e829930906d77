//! Waiting for the tables that a run must have to itself.

use std::time::{Duration, Instant};

use tutti_connectors::database::load::Claim;
use tutti_record::{Error, Result};

/// Waits for the run's turn. `pause` is told the first time why.
pub fn take(claim: &Claim, run: &str, mut pause: impl FnMut(Option<String>) -> Result<()>) -> Result<()> {
    let (started, seconds) = (Instant::now(), claim.connection.lock_seconds);
    let table = format!("{} in {}", claim.table, claim.connection.name);
    let mut note = Some(format!("waiting for another run that is giving keys to {table}"));
    while !claim.take(run)? {
        if started.elapsed() >= Duration::from_secs(seconds.into()) {
            let message = format!("after {seconds} seconds, another run is still giving keys to {table}");
            return Err(Error::failed(message).help(format!(
                "wait for it, or raise the connection's `lock_timeout`. If it crashed, the next run with its \
                 TUTTI_HOME puts that right; if that is gone, drop the table {} where that run staged its rows",
                claim.marker.bare()
            )));
        }
        pause(note.take())?;
    }
    Ok(())
}
