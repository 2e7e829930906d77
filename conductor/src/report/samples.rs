//! A few of the rows that each stage rejected. They are data, so they are kept apart from the report, in a file that
//! only its owner can read and that expires.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tutti_proto::{MAX_REJECTED_ROWS, Rejected};
use tutti_record::secrets;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Clone, Serialize, Deserialize)]
pub struct RejectedSample {
    pub stage: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

fn directory() -> PathBuf {
    tutti_project::home().join("rejected")
}

/// `run` is the token in the report. A run that is going on has those that it has met so far.
pub fn rejected_samples(run: &str) -> Vec<RejectedSample> {
    let path = directory().join(run);
    let is_kept = run.bytes().all(|byte| byte.is_ascii_alphanumeric()) && !crate::state::is_older(&path, KEPT_FOR);
    let text = is_kept.then(|| fs::read(path).ok()).flatten();
    text.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
}

pub(crate) fn expire_samples() {
    let files = directory().read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|path| crate::state::is_older(path, KEPT_FOR)).for_each(|path| drop(fs::remove_file(path)));
}

#[derive(Default)]
pub(super) struct Samples(Vec<RejectedSample>);

impl Samples {
    /// A run does not fail for want of its samples.
    pub fn keep(&mut self, run: &str, stage: &str, rejected: Rejected) {
        let stage = secrets::mask(stage).into_owned();
        let is_alike = |sample: &RejectedSample| sample.stage == stage && sample.columns == rejected.columns;
        let at = self.0.iter().position(is_alike).unwrap_or_else(|| {
            self.0.push(RejectedSample { stage, columns: rejected.columns, rows: Vec::new() });
            self.0.len() - 1
        });
        let rows = &mut self.0[at].rows;
        let room = MAX_REJECTED_ROWS - rows.len();
        for row in rejected.rows.into_iter().take(room) {
            // The conductor knows secrets that its players do not.
            let masked = row.cells.into_iter().map(|cell| Some(secrets::mask(&cell.text?).into_owned()));
            rows.push(masked.collect());
        }
        if room > 0 {
            let _ = self.store(run);
        }
    }

    fn store(&self, run: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory())?;
        let mut file = tempfile::NamedTempFile::new_in(directory())?;
        io::Write::write_all(&mut file, &serde_json::to_vec(&self.0)?)?;
        file.persist(directory().join(run)).map(drop).map_err(|failure| failure.error)
    }
}
