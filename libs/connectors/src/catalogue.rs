//! The planner's one window on the world.

use std::fs;
use std::io::{ErrorKind, Read};
use std::path::Path;

use tutti_record::{Error, IoContext, Result, suggest};

use crate::{KeyState, Source, Stamp, Target, WriteMode, path};

pub trait Catalogue {
    /// The files that a path or pattern names, sorted by name. It is an error if there are none.
    fn sources(&self, pattern: &str) -> Result<Vec<Source>>;
    /// Up to `bytes` from the start of a file.
    fn head(&self, source: &Source, bytes: usize) -> Result<Vec<u8>>;
    fn target(&self, path: &str, mode: WriteMode) -> Result<Target>;
    /// A key state, and whether it exists.
    fn key_state(&self, path: &str) -> Result<(KeyState, bool)>;
}

/// This host's files. Relative paths start at the current directory.
pub struct LocalCatalogue;

impl Catalogue for LocalCatalogue {
    fn sources(&self, pattern: &str) -> Result<Vec<Source>> {
        if !pattern.contains(['*', '?', '[']) || Path::new(pattern).exists() {
            return Ok(vec![source(pattern)?]);
        }
        // Hidden files are left out, among them the ones that runs are staging.
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(&escape_directories(pattern), options)
            .map_err(|error| Error::invalid(format!("{pattern} is not a valid file pattern: {}", error.msg)))?;
        let mut sources = Vec::new();
        for path in matches {
            let path = path.map_err(std::io::Error::from).cannot(|| format!("list {pattern}"))?;
            if !path.is_dir() {
                sources.push(source(&path.to_string_lossy())?);
            }
        }
        if sources.is_empty() {
            return Err(Error::failed(format!("no file matches {pattern}")).help(relative_paths()));
        }
        Ok(sources)
    }

    fn head(&self, source: &Source, bytes: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        source.open()?.take(bytes as u64).read_to_end(&mut head).cannot(|| format!("read {}", source.name))?;
        Ok(head)
    }

    fn target(&self, path: &str, mode: WriteMode) -> Result<Target> {
        Target::at(path, mode)
    }

    fn key_state(&self, path: &str) -> Result<(KeyState, bool)> {
        let state = KeyState::at(path)?;
        state.next_key().map(|next| (state, next.is_some()))
    }
}

/// A directory that exists is meant literally, whatever characters its name has.
fn escape_directories(pattern: &str) -> String {
    let existing = Path::new(pattern).ancestors().find(|directory| directory.is_dir()).and_then(Path::to_str);
    let (literal, rest) = pattern.split_at(existing.map_or(0, str::len));
    glob::Pattern::escape(literal) + rest
}

fn source(name: &str) -> Result<Source> {
    let metadata = match fs::metadata(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(missing(name)),
        metadata => metadata.cannot(|| format!("read {name}"))?,
    };
    if metadata.is_dir() {
        let pattern = Path::new(name).join("*.csv");
        let help = format!("name a file, or a pattern such as {}", pattern.display());
        return Err(Error::failed(format!("{name} is a directory")).help(help));
    }
    let path = path::resolve(Path::new(name)).cannot(|| format!("read {name}"))?;
    // Files under /proc claim to be empty, so a file of no length is read until it ends.
    let seekable = metadata.is_file() && (metadata.len() > 0 || !path.starts_with("/proc"));
    Ok(Source { name: name.to_owned(), path, stamp: seekable.then(|| Stamp::of(&metadata)) })
}

fn missing(name: &str) -> Error {
    let path = Path::new(name);
    let neighbours = fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten().take(1000);
    let neighbours = neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let near = suggest(&path.file_name().unwrap_or_default().to_string_lossy(), neighbours);
    let help = near.filter(|help| help.ends_with('?')).unwrap_or_else(relative_paths);
    Error::failed(format!("{name} does not exist")).help(help)
}

fn relative_paths() -> String {
    format!(
        "a relative path starts at the current directory, {}",
        std::env::current_dir().unwrap_or_default().display()
    )
}
