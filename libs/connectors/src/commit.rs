//! The action that makes a staged file the target. It can be stored, and run any number of times.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, Result};

use crate::{Stamp, Target, WriteMode, data_set, path};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub target: Target,
    /// Complete and synced. Its name holds the run's token, so once it is gone this run's rows are in the target.
    pub(crate) staged: PathBuf,
    pub(crate) replaces: Option<Stamp>,
}

impl Commit {
    pub fn is_done(&self) -> bool {
        matches!(self.staged.try_exists(), Ok(false))
    }

    /// Whether someone else has written the target since the run staged its rows.
    pub fn is_overtaken(&self) -> bool {
        Stamp::at(&self.target.path) != self.replaces
    }

    /// Fails if the commit would lose rows, the run's or someone else's. Asked before the run decides to commit.
    pub fn check(&self) -> Result<()> {
        let name = &self.target.name;
        if self.is_done() {
            return Err(Error::failed(format!("the rows staged for {name} were removed during the run")));
        }
        if self.target.mode != WriteMode::Replace && self.is_overtaken() {
            return Err(
                Error::failed(format!("{name} was changed by something else during the run")).help("run the job again")
            );
        }
        Ok(())
    }

    pub fn apply(&self) -> Result<()> {
        let Target { path, segments, .. } = &self.target;
        if !self.is_done() {
            let retired = if segments.is_some() { data_set::retire(path) } else { Ok(()) };
            self.target.explain(retired.and_then(|()| fs::rename(&self.staged, path)))?;
        }
        self.sync_name()?;
        if segments.is_some() {
            data_set::sweep(path);
        }
        Ok(())
    }

    /// Gives the staged rows a visible name of their own, for when they may not replace the target.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let name = self.staged.file_name().unwrap_or_default().to_string_lossy();
        let kept = self.staged.with_file_name(name.trim_start_matches('.'));
        self.target.explain(fs::rename(&self.staged, &kept)).map(|()| kept)
    }

    /// Makes the file's name, staged or final, survive a power cut.
    pub fn sync_name(&self) -> Result<()> {
        self.target.explain(path::sync_name(&self.target.path))
    }
}
