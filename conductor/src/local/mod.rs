//! Runs with no daemon. Each has a process of its own, and they share only the history and the journal.
//!
//! A run's process holds a lock from before the run can be seen until after its end is recorded. So a run that has not
//! ended, and whose lock is free, has lost its process, and whoever notices ends it.

mod recorder;

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tutti_project::is_ours;
use tutti_record::{Error, IoContext, Result};
use tutti_score::SourceFile;

pub use recorder::{Begun, Recorder, Recording};

use crate::abandoned::{self, Fate};
use crate::history::History;
use crate::operations::{Errand, Host, Start};
use crate::{Journal, Report};

/// The directory of the user's own history.
pub(crate) fn state() -> Result<PathBuf> {
    let home = tutti_project::home();
    let mut made = DirBuilder::new().recursive(true).mode(0o700).create(home.join("live"));
    // Whoever can write here can make this user rerun anything.
    if made.is_ok() && !is_ours(&home.join("live")) {
        made = Err(std::io::Error::other("it belongs to another user"));
    }
    let made = made.cannot(|| format!("keep the history of runs in {}", home.display()));
    made.map(|()| home).map_err(|error| error.help("set TUTTI_HOME to a directory that you own"))
}

pub fn user() -> String {
    let named = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok().filter(|own| !own.is_empty()));
    let id = rustix::process::geteuid().as_raw().to_string();
    let listed = || {
        let accounts = fs::read_to_string("/etc/passwd").ok()?;
        let own = accounts.lines().find(|line| line.split(':').nth(2) == Some(&id))?;
        own.split(':').next().map(str::to_owned)
    };
    named.or_else(listed).unwrap_or_else(|| format!("user {id}"))
}

fn lock_of(state: &Path, run: u64) -> PathBuf {
    state.join("live").join(run.to_string())
}

fn is_alive(state: &Path, run: u64) -> bool {
    match File::open(lock_of(state, run)) {
        Ok(lock) => lock.try_lock_shared().is_err(),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

/// Ends the runs whose process has died. One that had decided to commit ends when its commit is finished, which is
/// tried here if it `commits`.
fn settle(history: &mut History, state: &Path, only: Option<u64>, commits: bool) -> Result<()> {
    let mut dead = match only {
        Some(run) => Vec::from_iter(history.find(run)?),
        None => history.unfinished()?,
    };
    dead.retain(|run| !run.status.is_final() && !is_alive(state, run.id));
    if dead.is_empty() {
        return Ok(());
    }
    let (journal, cause) =
        (Journal::open()?, Error::failed("the process that conducted the run died before its commit"));
    if commits {
        journal.recover(None)?;
    }
    for run in dead {
        if !journal.has_decision_of(run.id)? {
            abandoned::end(history, run.id, Fate::Undecided(&cause))?;
        }
        let _ = fs::remove_file(lock_of(state, run.id));
    }
    Ok(())
}

pub(crate) struct ThisHost;

impl Host for ThisHost {
    fn settle(&self, history: &mut History, state: &Path, run: Option<u64>) -> Result<()> {
        settle(history, state, run, true)
    }

    fn start(&self, start: Start, user: &str, _: Option<Vec<SourceFile>>) -> Result<u64> {
        Errand::Run { start, user: user.to_owned() }.send()
    }

    /// The run's own process looks for the request, so no signal can reach one that has taken over its id.
    fn stop(&self, history: &mut History, run: u64, reason: String) -> Result<bool> {
        history.ask_to_stop(run, &reason)
    }

    fn live(&self, _: u64) -> Option<Report> {
        None
    }

    fn is_shared(&self) -> bool {
        false
    }
}
