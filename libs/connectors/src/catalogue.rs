//! The planner's one window on the world.

use std::fs;
use std::io::{ErrorKind, IsTerminal, Seek};
use std::path::Path;

use tutti_record::{Error, IoContext, Reason, Result};

use crate::advice::{advice_for_missing, check_directories, relative_paths};
use crate::{KeyState, Source, Stamp, StoredSet, Target, WriteMode, object, path};

/// A question about a file that the planner needs answered, wherever the file is.
#[typetag::serde]
pub trait Inquiry {
    /// Runs on a host that sees the file.
    fn answer(&self, source: &Source) -> Result<Vec<u8>>;
}

/// The files may be on other hosts, so a stage that is being planned looks at them in no other way.
pub trait Catalogue {
    /// The files that a path or pattern names, sorted by name. It is an error if there are none.
    fn sources(&self, pattern: &str) -> Result<Vec<Source>>;
    /// Up to `bytes` from the start of a file.
    fn head(&self, source: &Source, bytes: usize) -> Result<Vec<u8>> {
        self.range(source, 0, bytes)
    }
    /// Fewer bytes only at the end of the file.
    fn range(&self, source: &Source, offset: u64, bytes: usize) -> Result<Vec<u8>>;
    fn inquire(&self, source: &Source, inquiry: &dyn Inquiry) -> Result<Vec<u8>>;
    fn target(&self, path: &str, mode: WriteMode) -> Result<Target>;
    /// A target that the run also reads to learn where earlier runs stopped. It is looked for before one is made.
    fn state(&self, path: &str) -> Result<Target> {
        self.target(path, WriteMode::Replace)
    }
    /// `None` if there is no such file.
    fn data_set(&self, path: &str) -> Result<Option<StoredSet>>;
    /// A key state, and whether it exists.
    fn key_state(&self, path: &str) -> Result<(KeyState, bool)>;
}

/// This host's files. Relative paths start at the current directory.
pub struct LocalCatalogue;

impl Catalogue for LocalCatalogue {
    fn sources(&self, pattern: &str) -> Result<Vec<Source>> {
        object::check_scheme(pattern)?;
        if object::is_object(pattern) {
            return object::sources(pattern);
        }
        if pattern == "-" {
            return Ok(vec![Source { name: "standard input".into(), ..source("/dev/stdin")? }]);
        }
        if !crate::pattern::is_pattern(pattern) || Path::new(pattern).exists() {
            return Ok(vec![source(pattern)?]);
        }
        let named = |path: std::path::PathBuf| match path.to_str() {
            Some(name) => source(name),
            None => Err(Error::failed(format!("the name of {} is not UTF-8", path.display())).help("rename the file")),
        };
        let sources = crate::pattern::expand(pattern)?.into_iter().map(named).collect::<Result<Vec<_>>>()?;
        if sources.is_empty() {
            let error = Error::failed(format!("no file matches {pattern}")).because(Reason::NoFile);
            return Err(error.help(relative_paths()));
        }
        Ok(sources)
    }

    fn range(&self, source: &Source, offset: u64, bytes: usize) -> Result<Vec<u8>> {
        source.range(offset, bytes)
    }

    fn inquire(&self, source: &Source, inquiry: &dyn Inquiry) -> Result<Vec<u8>> {
        inquiry.answer(source)
    }

    fn target(&self, path: &str, mode: WriteMode) -> Result<Target> {
        object::check_scheme(path)?;
        if object::is_object(path) {
            // Offline, nothing can be said against it.
            return crate::offline::may_reach(path)
                .map_or(Ok(Target::elsewhere(path)), |()| object::target(path, mode));
        }
        if path == "-" {
            return Target::at("/dev/stdout", mode).map(|target| Target { name: "standard output".into(), ..target });
        }
        check_directories(path)?;
        Target::at(path, mode)
    }

    fn data_set(&self, _: &str) -> Result<Option<StoredSet>> {
        Err(Error::internal("a Data Set was opened with nothing to keep it on disk"))
    }

    fn key_state(&self, path: &str) -> Result<(KeyState, bool)> {
        let state = KeyState::at(path)?;
        state.next_key().map(|next| (state, next.is_some()))
    }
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
    // Files under /proc claim to be empty, so such a file is read until it ends.
    let mut seekable = metadata.is_file() && (metadata.len() > 0 || !path.starts_with("/proc"));
    if let Some(mut inherited) = path::inherited(&path).transpose().cannot(|| format!("read {name}"))? {
        if inherited.is_terminal() {
            return Err(Error::failed(format!("{name} is the terminal")).help("redirect a file or a pipe to it"));
        }
        seekable &= inherited.stream_position().is_ok_and(|position| position == 0);
    }
    Ok(Source {
        name: name.to_owned(),
        path,
        stamp: seekable.then(|| Stamp::of(&metadata)),
        e_tag: None,
        taken: Vec::new(),
    })
}

pub(crate) fn missing(name: &str) -> Error {
    Error::failed(format!("{name} does not exist")).because(Reason::NoFile).help(advice_for_missing(name))
}
