//! Finding the files that a command is to work on.

use std::path::{Path, PathBuf};

use tutti_datastage::Export;
use tutti_record::{Error, ErrorKind, IoContext, Result};
use tutti_score::SourceFile;
use tutti_score::sequence::Sequence;

/// The files among `paths`, and those under its directories that are `wanted`, in order of name. Hidden entries and
/// links to directories are passed over. A directory must hold some; `what` names them.
pub fn find(paths: &[PathBuf], what: &str, wanted: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if path.is_dir() {
            search(path, wanted, &mut files).map_err(|error| error.with_kind(ErrorKind::Invalid))?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            return Err(Error::invalid(format!("{} holds no {what}", path.display())));
        }
    }
    Ok(files)
}

fn search(directory: &Path, wanted: &dyn Fn(&Path) -> bool, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = directory.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.cannot(|| format!("list {}", directory.display()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for path in entries.iter().map(std::fs::DirEntry::path) {
        if path.is_dir() && !path.is_symlink() {
            search(&path, wanted, files)?;
        } else if path.is_file() && wanted(&path) {
            files.push(path);
        }
    }
    Ok(())
}

/// What a job or container is called if it does not say.
pub fn stem(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// In a directory, a job is a sequence, or a YAML file with `stages` that is not a container, a test or a list of connections.
fn is_job(path: &Path) -> bool {
    let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
    let is_other = |line: &str| ["container:", "then:"].iter().any(|key| line.starts_with(key));
    let has_stages = |text: &str| text.contains("stages") && !text.lines().any(is_other);
    is_yaml
        && path.is_file()
        && !path.ends_with("connections.yaml")
        && SourceFile::read(path)
            .ok()
            .is_none_or(|source| has_stages(&source.text) || Sequence::recognises(&source.text))
}

pub fn holds_jobs(path: &Path) -> bool {
    is_job(path) || Export::recognises(path)
}

/// The files that are named, and the job files and exports in the directories.
pub fn find_jobs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    find(paths, "job files or exports", &holds_jobs)
}
