//! The directory of what Tutti keeps for a user.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tutti_record::inputs;

pub fn is_ours(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
}

/// `TUTTI_HOME`, or else a place in the user's state directory.
pub fn home() -> PathBuf {
    let variable = |name| inputs::setting(name).map(PathBuf::from);
    let state = variable("XDG_STATE_HOME")
        .or_else(|| Some(variable("HOME").filter(|home| is_ours(home))?.join(".local/state")));
    let home = variable("TUTTI_HOME").or(state.map(|state| state.join("tutti")));
    let home =
        home.unwrap_or_else(|| std::env::temp_dir().join(format!("tutti-{}", rustix::process::geteuid().as_raw())));
    std::path::absolute(&home).unwrap_or(home)
}

/// What is remembered of the files of each project.
pub fn job_indexes() -> PathBuf {
    home().join("indexes")
}
