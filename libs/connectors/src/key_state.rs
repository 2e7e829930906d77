//! The file that remembers which surrogate keys have been handed out.
//!
//! A key is on disk as taken before anyone gets it, so a crash can leave a gap but never a repeat. Each change is made
//! under an `flock` on the file, and replaces the file whole; whoever wins the old file sees that, and tries again.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Result};

use crate::{lock, path, target};

const HEADING: &str = "tutti key state";
const VERSION: u32 = 1;
/// Keys are positive and fit an `int64`, which every database has.
const LAST_KEY: u64 = i64::MAX as u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyState {
    /// As the job names it.
    pub name: String,
    path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
struct Counter {
    /// The least key that nobody has.
    next: u64,
    /// Keys below this are known to be in use, so giving keys back never lowers `next` past it.
    floor: u64,
}

impl Counter {
    fn text(self) -> String {
        let body = format!("{HEADING} {VERSION}\nnext {}\nfloor {}\n", self.next, self.floor);
        format!("{body}crc32 {:08x}\n", crc32fast::hash(body.as_bytes()))
    }

    /// `name` is the file's.
    fn parse(name: &str, text: &str) -> Result<Self> {
        let fault = |fault: &str| {
            Error::failed(format!("{name} {fault}"))
                .help("to start again safely, remove it and run a stage with `create: true` and the keys `in_use`")
        };
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<u64>().ok());
        let version = value(HEADING).ok_or_else(|| fault("is not a key state"))?;
        if version > VERSION.into() {
            return Err(Error::other_format(version, VERSION).context(name));
        }
        let counter = value("next").zip(value("floor")).map(|(next, floor)| Self { next, floor });
        counter.filter(|counter| counter.text() == text).ok_or_else(|| fault("is damaged"))
    }
}

impl KeyState {
    /// Names a state, which need not exist.
    pub fn at(name: &str) -> Result<Self> {
        let path = path::resolve(Path::new(name)).cannot(|| format!("use the key state {name}"))?;
        Ok(Self { name: name.to_owned(), path })
    }

    /// The key that would be handed out next; `None` if the state does not exist.
    pub fn next_key(&self) -> Result<Option<u64>> {
        match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => Ok(Some(self.read(&self.explain(file)?)?.next)),
        }
    }

    /// The error for a state that must exist and does not.
    pub fn missing(&self) -> Error {
        Error::failed(format!("the key state {} does not exist", self.name))
            .help("starting afresh could repeat keys that are in use; if no such keys exist, set `create: true`")
    }

    /// Makes the state, starting at 1, unless it exists.
    pub fn create(&self) -> Result<()> {
        self.create_from(1)
    }

    /// Makes the state, starting at `first`, unless it exists.
    pub fn create_from(&self, first: u64) -> Result<()> {
        if self.path.exists() {
            return Ok(());
        }
        let directory = self.path.parent().unwrap_or(&self.path);
        // There is no file to lock yet, so those who would make one take turns at its directory.
        let _turn = self.explain(fs::create_dir_all(directory).and_then(|()| {
            let directory = File::open(directory)?;
            lock::patiently(|| directory.try_lock()).map(|()| directory)
        }))?;
        if self.explain(self.path.try_exists())? {
            return Ok(());
        }
        self.explain(self.write(Counter { next: first, floor: first }, None))
    }

    /// Takes `count` consecutive keys that nobody else has or will get; fewer, but some, if the keys are running out.
    pub fn reserve(&self, count: u64) -> Result<Range<u64>> {
        let end = |next: u64| next.saturating_add(count).min(LAST_KEY + 1);
        let before = self.change(|counter| Counter { next: end(counter.next), ..counter })?;
        if before.next > LAST_KEY {
            return Err(Error::failed(format!("the key state {} has no keys left below 2^63", self.name)));
        }
        Ok(before.next..end(before.next))
    }

    /// Returns the unused end of a reservation. It becomes a gap if someone has reserved keys since.
    pub fn give_back(&self, unused: Range<u64>) -> Result<()> {
        let lowered = |counter: Counter| Counter { next: unused.start.max(counter.floor), ..counter };
        self.change(|counter| if counter.next == unused.end { lowered(counter) } else { counter }).map(drop)
    }

    /// Makes sure that no later reservation holds a key below `key`.
    pub fn raise_to(&self, key: u64) -> Result<()> {
        let key = key.min(LAST_KEY + 1);
        self.change(|counter| Counter { next: counter.next.max(key), floor: counter.floor.max(key) }).map(drop)
    }

    /// Returns the counter as it was.
    fn change(&self, change: impl FnOnce(Counter) -> Counter) -> Result<Counter> {
        let file = match lock::current(&self.path, OpenOptions::new().read(true).write(true), File::try_lock) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(self.missing()),
            file => self.explain(file)?,
        };
        let before = self.read(&file)?;
        let after = change(before);
        if after != before {
            self.explain(self.write(after, Some(&file)))?;
        }
        Ok(before)
    }

    fn read(&self, file: &File) -> Result<Counter> {
        let mut bytes = Vec::new();
        self.explain(file.take(4096).read_to_end(&mut bytes))?;
        Counter::parse(&self.name, &String::from_utf8_lossy(&bytes))
    }

    fn write(&self, counter: Counter, old: Option<&File>) -> io::Result<()> {
        let next = path::beside(&self.path, "tutti-next");
        // A crash may have left one.
        let _ = fs::remove_file(&next);
        let mut file = File::create_new(&next)?;
        // Nobody may build on the new file until its name is durable.
        file.try_lock()?;
        old.map_or(Ok(()), |old| target::copy_access(&self.path, &old.metadata()?, &file))?;
        file.write_all(counter.text().as_bytes())?;
        file.sync_all()?;
        fs::rename(&next, &self.path)?;
        path::sync_name(&self.path)
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.cannot(|| format!("use the key state {}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state_in(directory: &tempfile::TempDir) -> KeyState {
        KeyState::at(directory.path().join("keys").to_str().unwrap()).unwrap()
    }

    #[test]
    fn concurrent_users_never_share_a_key() {
        let directory = tempfile::tempdir().unwrap();
        let state = state_in(&directory);
        let take = || {
            state.create().unwrap();
            let half = |_| {
                let keys = state.reserve(6).unwrap();
                state.give_back(keys.start + 3..keys.end).unwrap();
                keys.take(3)
            };
            (0..10).flat_map(half).collect::<Vec<_>>()
        };
        let keys: std::collections::HashSet<u64> = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(take)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(keys.len(), 4 * 10 * 3);
    }

    #[test]
    fn giving_back_does_not_undo_a_raise() {
        let directory = tempfile::tempdir().unwrap();
        let state = state_in(&directory);
        state.create().unwrap();
        assert_eq!(state.reserve(100).unwrap(), 1..101);
        state.raise_to(50).unwrap();
        state.give_back(3..101).unwrap();
        assert_eq!(state.reserve(1).unwrap(), 50..51);
        state.raise_to(LAST_KEY).unwrap();
        assert_eq!(state.reserve(9).unwrap(), LAST_KEY..LAST_KEY + 1);
        assert!(state.reserve(1).is_err());
    }

    #[test]
    fn any_changed_byte_is_noticed() {
        let text = Counter { next: 1234, floor: 7 }.text();
        for at in 0..text.len() {
            let mut bytes = text.clone().into_bytes();
            bytes[at] ^= 1;
            assert!(Counter::parse("keys", &String::from_utf8_lossy(&bytes)).is_err());
            assert!(Counter::parse("keys", &text[..at]).is_err());
        }
    }
}
