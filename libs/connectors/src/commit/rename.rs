//! The commit of a file: its staged copy takes its name.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, Result};

use super::{Action, Recovered, Turn};
use crate::{Stamp, Target, WriteMode, data_set, path};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Rename {
    /// Complete and synced. Its name holds the run's token, so once it is gone this run's rows are in the target.
    pub staged: PathBuf,
    pub replaces: Option<Stamp>,
    pub is_watermark: bool,
}

impl Rename {
    fn is_overtaken(&self, target: &Target) -> bool {
        Stamp::at(&target.path) != self.replaces
    }

    /// Gives the staged file a visible name of its own, for when it may not replace the target.
    fn set_aside(&self, target: &Target) -> Result<PathBuf> {
        let name = self.staged.file_name().unwrap_or_default().to_string_lossy();
        let kept = self.staged.with_file_name(name.trim_start_matches('.'));
        target.explain(fs::rename(&self.staged, &kept)).map(|()| kept)
    }
}

#[typetag::serde]
impl Action for Rename {
    fn turn(&self) -> Turn {
        if self.is_watermark { Turn::Watermark } else { Turn::Rename }
    }

    fn check(&self, target: &Target) -> Result<()> {
        let name = &target.name;
        if self.is_done(target) {
            return Err(Error::failed(format!("the rows staged for {name} were removed during the run")));
        }
        if target.mode != WriteMode::Replace && self.is_overtaken(target) {
            return Err(target.overtaken());
        }
        Ok(())
    }

    fn secure(&self, target: &Target) -> Result<()> {
        target.explain(path::sync_name(&target.path))
    }

    fn apply(&self, target: &Target) -> Result<()> {
        let Target { path, segments, .. } = target;
        if !self.is_done(target) {
            let retired = if segments.is_some() { data_set::retire(path) } else { Ok(()) };
            target.explain(retired.and_then(|()| fs::rename(&self.staged, path)))?;
        }
        self.secure(target)?;
        if segments.is_some() {
            data_set::sweep(path, &[]);
        }
        Ok(())
    }

    fn is_done(&self, _: &Target) -> bool {
        matches!(self.staged.try_exists(), Ok(false))
    }

    fn recover(&self, target: &Target) -> Result<Recovered> {
        match (self.is_done(target), self.is_overtaken(target)) {
            (true, false) => Ok(Recovered::Lost("but the rows that it staged were removed".into())),
            (false, true) => {
                let kept = self.set_aside(target)?;
                Ok(Recovered::Lost(format!("which has changed since; its rows are in {}", kept.display())))
            }
            _ => self.apply(target).map(|()| Recovered::Finished),
        }
    }
}
