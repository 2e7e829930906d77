//! A directory for files that stand for a job's own. Only its owner can enter it, and it goes when it is dropped.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tutti_record::{Error, IoContext, Result};
use tutti_score::Plan;

pub struct Workspace(tempfile::TempDir);

impl Workspace {
    pub fn new() -> Result<Self> {
        let made = tempfile::Builder::new().prefix("tutti-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
        made.map(Self).cannot(|| "make a temporary directory")
    }

    /// The last guard of a run that is to change nothing.
    pub fn refuse_other_targets(&self, plan: &Plan) -> Result<()> {
        let own = self.path().canonicalize().cannot(|| "find the temporary directory")?;
        let real = plan.targets.iter().find(|planned| !planned.target.path.starts_with(&own));
        real.map_or(Ok(()), |real| Err(Error::internal(format!("the run would write {}", real.target.name))))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
