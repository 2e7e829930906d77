//! What a host does with its own files for a run.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Result};

use super::identity::{self, Identity, Spot};
use super::unnameable;
use crate::data_set::{self, DataSet};
use crate::lock::held;
use crate::{Catalogue, Commit, LocalCatalogue, Lock, Recovered, Source, Target, WriteMode, path, pattern};

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Sources(String),
    /// The sources, each with its identity; or else, if it is certain that there are none, the error that says so.
    Identify(String),
    Digests(Vec<Source>),
    Range {
        source: Source,
        offset: u64,
        bytes: usize,
    },
    SegmentRange {
        path: PathBuf,
        offset: u64,
        bytes: usize,
    },
    /// An [`Inquiry`](crate::Inquiry) as JSON.
    Inquire(Source, String),
    CheckUnchanged(Vec<Source>),
    Spot(String),
    Target(String, WriteMode),
    KeyState(String),
    Lock(Target, String),
    Unlock(PathBuf),
    Exists(PathBuf),
    Commit(Box<Commit>, Action),
    Discard(Target, String),
    /// Keeps the current version of a Data Set until `Unpin`.
    Pin(String),
    Unpin(PathBuf),
    Sizes(Vec<PathBuf>),
    RemoveSegments(Vec<PathBuf>),
    /// With the segments that other hosts have removed.
    Sweep(PathBuf, Vec<PathBuf>),
    Truncate(String, String),
    Delete(String, String),
    Orphans {
        directories: Vec<PathBuf>,
        disks: Vec<PathBuf>,
    },
    Claimed(Vec<data_set::Stray>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Action {
    Check,
    SyncName,
    Apply,
    IsDone,
    Recover(Vec<Recovered>),
}

/// One run's locks and pins on a host. They end with it.
#[derive(Default)]
pub struct Session {
    locks: Mutex<HashMap<PathBuf, Lock>>,
    pins: Mutex<Vec<DataSet>>,
}

/// The last byte of a reply.
const ANSWERED: u8 = 1;
const FAILED: u8 = 0;

pub(super) fn unpack(mut reply: Vec<u8>) -> Result<Vec<u8>> {
    match reply.pop() {
        Some(ANSWERED) => Ok(reply),
        _ => Err(serde_json::from_slice(&reply).unwrap_or_else(Error::internal)),
    }
}

fn json(value: impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&value).map_err(unnameable)
}

impl Session {
    /// Answers what a [`Transport`](super::Transport) has brought. It may block for long.
    pub fn handle(&self, request: &[u8]) -> Vec<u8> {
        let request = serde_json::from_slice::<(Option<PathBuf>, Request)>(request).map_err(Error::internal);
        let (mut reply, verdict) = match request.and_then(|(from, request)| self.answer(from.as_deref(), request)) {
            Ok(answer) => (answer, ANSWERED),
            Err(error) => (json(error).unwrap_or_default(), FAILED),
        };
        reply.push(verdict);
        reply
    }

    /// Relative names start at `directory`, or else at the current one.
    pub(super) fn answer(&self, directory: Option<&Path>, request: Request) -> Result<Vec<u8>> {
        let full = |name| in_directory(directory, name);
        match request {
            Request::Sources(pattern) => json(sources(directory, &pattern)?),
            Request::Identify(pattern) => json(identify(directory, &pattern)?),
            Request::Digests(sources) => {
                let digest =
                    |source: &Source| identity::digest(source.open()?).cannot(|| format!("read {}", source.name));
                json(sources.iter().map(digest).collect::<Result<Vec<_>>>()?)
            }
            Request::Range { source, offset, bytes } => LocalCatalogue.range(&source, offset, bytes),
            Request::SegmentRange { path, offset, bytes } => {
                let sources = LocalCatalogue.sources(&path.to_string_lossy())?;
                sources.first().map_or(Ok(Vec::new()), |source| LocalCatalogue.range(source, offset, bytes))
            }
            Request::Inquire(source, inquiry) => {
                let inquiry: Box<dyn crate::Inquiry> = serde_json::from_str(&inquiry).map_err(Error::internal)?;
                inquiry.answer(&source)
            }
            Request::CheckUnchanged(sources) => json(sources.iter().try_for_each(Source::check_unchanged)?),
            Request::Spot(name) => {
                json(path::resolve(Path::new(&*full(&name)?)).and_then(Spot::at).cannot(|| format!("use {name}"))?)
            }
            Request::Target(name, mode) => {
                json(Target { name: name.clone(), ..LocalCatalogue.target(&full(&name)?, mode)? })
            }
            Request::KeyState(name) => {
                let (mut state, exists) = LocalCatalogue.key_state(&full(&name)?)?;
                state.name = name.clone();
                json((state, exists))
            }
            // A database does its own locking.
            Request::Lock(target, _) if target.load.is_some() => json(()),
            Request::Discard(target, run) if target.load.is_some() => json(target.discard(&run)?),
            Request::Lock(target, holder) => {
                let mut locks = held(&self.locks);
                if !locks.contains_key(&target.path) {
                    let lock = Lock::take(&target, &holder)?;
                    // Another run may have committed since this one was planned, and its rows would be lost.
                    for planned in held(&self.pins).iter().filter(|set| set.path == target.path) {
                        let now = DataSet::at(&target)?.map(|now| json(&now.descriptor)).transpose()?;
                        if now != Some(json(&planned.descriptor)?) {
                            return Err(target.overtaken());
                        }
                    }
                    locks.insert(target.path.clone(), lock);
                }
                json(())
            }
            Request::Unlock(path) => {
                held(&self.locks).remove(&path);
                json(())
            }
            Request::Exists(path) => json(path.exists()),
            Request::Commit(commit, action) => match action {
                Action::Check => json(commit.check()?),
                Action::SyncName => json(commit.sync_name()?),
                Action::Apply => json(commit.apply()?),
                Action::IsDone => json(commit.is_done()),
                Action::Recover(earlier) => json(commit.recover(&earlier)?),
            },
            Request::Discard(target, run) => {
                target.discard(&run)?;
                held(&self.locks).remove(&target.path);
                Lock::clear_stale(&target);
                json(())
            }
            Request::Pin(name) => {
                let set = DataSet::open(&full(&name)?)?;
                let reply = json(set.as_ref().map(|set| (&set.path, &set.descriptor)));
                held(&self.pins).extend(set);
                reply
            }
            Request::Unpin(path) => {
                held(&self.pins).retain(|set| set.path != path);
                json(())
            }
            Request::Sizes(paths) => {
                json(paths.iter().map(|path| path.metadata().ok().map(|file| file.len())).collect::<Vec<_>>())
            }
            Request::RemoveSegments(paths) => json(data_set::remove_segments(&paths)?),
            Request::Sweep(descriptor, gone) => json(data_set::sweep(&descriptor, &gone)),
            Request::Truncate(name, run) => json(DataSet::truncate(&full(&name)?, &run)?),
            Request::Delete(name, run) => json(DataSet::delete(&full(&name)?, &run)?),
            Request::Orphans { mut directories, disks } => {
                directories.extend(disks.into_iter().filter(|disk| disk.exists()));
                json(data_set::find_orphans(&directories)?)
            }
            Request::Claimed(strays) => {
                json(strays.iter().map(data_set::Stray::is_claimed).collect::<Result<Vec<_>>>()?)
            }
        }
    }
}

/// Whether a name means something other than a file that is the same for every process of a host.
pub(super) fn is_stream(name: &str) -> bool {
    name == "-" || ["/dev/std", "/dev/fd/", "/dev/tty", "/proc/self/"].iter().any(|start| name.starts_with(start))
}

/// Whether a name means the same on every host.
pub(super) fn is_everywhere(name: &str) -> bool {
    name == "/dev/null" || name.split_once("://").is_some_and(|(scheme, _)| !scheme.contains('/'))
}

fn in_directory<'a>(directory: Option<&Path>, name: &'a str) -> Result<Cow<'a, str>> {
    let is_relative = !name.is_empty() && Path::new(name).is_relative() && !is_stream(name) && !is_everywhere(name);
    match directory.filter(|_| is_relative) {
        None => Ok(name.into()),
        Some(directory) if directory.is_dir() => Ok(directory.join(name).to_string_lossy().into_owned().into()),
        Some(directory) => {
            Err(Error::failed(format!("{name} is relative to {}, and there is no such directory", directory.display()))
                .help("use an absolute path, or name a directory that the hosts have with `--directory`"))
        }
    }
}

/// They are named as the job names them.
fn sources(directory: Option<&Path>, pattern: &str) -> Result<Vec<Source>> {
    let full = in_directory(directory, pattern)?;
    let Some(directory) = directory.filter(|_| full != pattern) else { return LocalCatalogue.sources(pattern) };
    let mut sources = LocalCatalogue.sources(&full)?;
    for source in &mut sources {
        // The name must be the one that this host's own shell would give, since hosts compare them.
        if source.name == full {
            pattern.clone_into(&mut source.name);
        } else if let Ok(name) = Path::new(&source.name).strip_prefix(directory) {
            let dot = if pattern.starts_with("./") { "./" } else { "" };
            source.name = format!("{dot}{}", name.display());
        }
    }
    Ok(sources)
}

fn identify(directory: Option<&Path>, name: &str) -> Result<Result<Vec<(Source, Identity)>>> {
    let is_absent = |full: Cow<str>| match Path::new(&*full).try_exists() {
        Ok(false) if pattern::is_pattern(&full) => pattern::expand(&full).is_ok_and(|files| files.is_empty()),
        exists => matches!(exists, Ok(false)),
    };
    let with_identity = |source: Source| {
        let identity = Identity::of(&source.path).cannot(|| format!("read {}", source.name))?;
        Ok((source, identity))
    };
    match sources(directory, name) {
        Ok(sources) => sources.into_iter().map(with_identity).collect::<Result<_>>().map(Ok),
        Err(error) if in_directory(directory, name).map_or(true, is_absent) => Ok(Err(error)),
        Err(error) => Err(error),
    }
}
