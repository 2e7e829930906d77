//! Where Tutti keeps what outlives a run.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tutti_project::{home, job_indexes};

pub(crate) fn is_older(path: &Path, than: Duration) -> bool {
    let modified = fs::symlink_metadata(path).and_then(|own| own.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > than))
}

/// Each run that drops rows has a directory here.
pub fn saved_rows() -> PathBuf {
    home().join("dropped")
}

/// Removes the rows that were saved with runs long past. What cannot be removed now is tried again next time.
pub fn expire_saved_rows() {
    const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
    crate::report::expire_samples();
    let indexes = job_indexes().read_dir().into_iter().flatten().flatten().map(|index| index.path());
    indexes.filter(|index| is_older(index, KEPT_FOR)).for_each(|index| drop(fs::remove_file(index)));
    for run in saved_rows().read_dir().into_iter().flatten().flatten() {
        if is_older(&run.path(), KEPT_FOR) {
            let _ = fs::remove_dir_all(run.path());
        }
    }
}
