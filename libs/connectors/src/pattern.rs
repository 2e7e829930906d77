//! File patterns, as a shell expands them. `**` stands for any number of directories.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use tutti_record::{Error, IoContext, Result};

pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The files that match, in order of name. A wildcard matches no hidden file, and so none that a run is staging.
pub(crate) fn expand(pattern: &str) -> Result<Vec<PathBuf>> {
    let parts: Vec<&str> = Path::new(pattern).iter().filter_map(|part| part.to_str()).collect();
    let mut files = Vec::new();
    descend(PathBuf::new(), &parts, &mut files)?;
    files.sort();
    files.dedup();
    Ok(files)
}

fn descend(mut path: PathBuf, mut parts: &[&str], files: &mut Vec<PathBuf>) -> Result<()> {
    // A directory that exists is meant literally, whatever characters its name has.
    while let [part, rest @ ..] = parts
        && (!is_pattern(part) || path.join(part).is_dir())
    {
        path.push(part);
        parts = rest;
    }
    let [part, rest @ ..] = parts else {
        files.extend((path.symlink_metadata().is_ok() && !path.is_dir()).then_some(path));
        return Ok(());
    };
    let directory = Path::new(".").join(&path);
    if !directory.is_dir() {
        return Ok(());
    }
    let wildcard = Pattern::new(part)
        .map_err(|error| Error::invalid(format!("`{part}` is not a valid file pattern: {}", error.msg)))?;
    let entries = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    for entry in entries.cannot(|| format!("list {}", directory.display()))? {
        let (name, options) =
            (entry.file_name(), MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() });
        if !wildcard.matches_with(&name.to_string_lossy(), options) {
            continue;
        }
        let goes_deeper = *part == "**" && entry.file_type().is_ok_and(|kind| kind.is_dir());
        if goes_deeper || *part != "**" || rest.is_empty() {
            descend(path.join(name), if goes_deeper { parts } else { rest }, files)?;
        }
    }
    if *part == "**" { descend(path, rest, files) } else { Ok(()) }
}
