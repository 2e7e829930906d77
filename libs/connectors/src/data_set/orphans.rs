//! Finding segments that no descriptor lists.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tutti_formats::data_set::Descriptor;
use tutti_record::{IoContext, Result};

use super::{retired, segments};
use crate::path;

/// The segments under `directories` that are listed neither by the descriptor that they were written for nor by any
/// descriptor under `directories`, and that no run is writing.
pub fn find_orphans(directories: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut found, mut descriptors) = (BTreeSet::new(), BTreeSet::new());
    let mut unsearched = Vec::new();
    for directory in directories {
        unsearched.push(fs::canonicalize(directory).cannot(|| format!("search {}", directory.display()))?);
    }
    while let Some(directory) = unsearched.pop() {
        let entries = fs::read_dir(&directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.cannot(|| format!("search {}", directory.display()))? {
            let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
            if kind.is_dir() {
                unsearched.push(path);
            } else if kind.is_file() && segments::run_of(&path).is_some() {
                found.insert(path);
            } else if kind.is_file() && is_descriptor(&path) {
                descriptors.insert(path);
            }
        }
    }

    // A run's descriptor goes from staged to current to retired, so it is looked for in that order.
    found.retain(|segment| {
        let Some((owner, run)) = segments::owner_of(segment).zip(segments::run_of(segment)) else { return true };
        !path::staged(&owner, run).exists()
    });
    descriptors.extend(found.iter().filter_map(|segment| segments::owner_of(segment)));
    let mut listed = HashSet::new();
    for descriptor in descriptors {
        let mut add = |version: &Path| {
            let segments = if is_other_file(version) { Ok(HashSet::new()) } else { retired::listed(version) };
            segments
                .map(|segments| listed.extend(segments.into_iter().filter_map(|path| path.canonicalize().ok())))
                .cannot(|| format!("read {}", version.display()))
        };
        add(&descriptor)?;
        retired::list(&descriptor).unwrap_or_default().iter().try_for_each(|version| add(version))?;
    }
    Ok(found.into_iter().filter(|segment| !listed.contains(segment) && segment.exists()).collect())
}

fn head(path: &Path) -> Option<Vec<u8>> {
    let mut head = Vec::new();
    path.is_file().then(|| File::open(path).ok())??.take(256).read_to_end(&mut head).ok().map(|_| head)
}

fn is_descriptor(path: &Path) -> bool {
    head(path).is_some_and(|head| Descriptor::is_start_of_one(&head))
}

/// A file that cannot be read may still be a descriptor.
fn is_other_file(path: &Path) -> bool {
    head(path).is_some_and(|head| !Descriptor::is_start_of_one(&head))
}
