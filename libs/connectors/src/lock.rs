//! One run at a time for each target.
//!
//! The lock is an `flock` on a hidden file beside the target, so it ends with its process. The holder removes the
//! file before it lets go; whoever then wins the old file sees that it has lost its name, and tries again.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tutti_record::{Error, Result};

use crate::{Target, path};

/// The directories that locks have made. One can hold several targets, so it goes with whichever lock ends last.
static MADE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Lock {
    path: PathBuf,
    file: File,
    target: PathBuf,
}

impl Lock {
    /// Locks the target at once or fails. `holder` is what another run is told, and names one run: a lock with the
    /// same holder is an earlier attempt's, on a host that hangs, and is broken.
    pub fn take(target: &Target, holder: &str) -> Result<Self> {
        let path = path::beside(&target.path, "tutti-lock");
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
        loop {
            let mut file = target.explain(open_with_directories(&path, &options))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(error)) => return target.explain(Err(error)),
                Err(TryLockError::WouldBlock) => {
                    let other = holder_of(&file);
                    if other != holder {
                        return Err(busy(target, &other));
                    }
                    target.explain(fs::remove_file(&path))?;
                    continue;
                }
            }
            if target.explain(file.metadata())?.nlink() > 0 {
                // The name of the holder is a courtesy, and a full disk will be reported soon enough.
                let _ = file.set_len(0).and_then(|()| file.write_all(holder.as_bytes()));
                return Ok(Self { path, file, target: target.path.clone() });
            }
        }
    }

    /// Removes the file of a lock whose holder was killed.
    pub(crate) fn clear_stale(target: &Target) {
        let path = path::beside(&target.path, "tutti-lock");
        if let Ok(file) = OpenOptions::new().write(true).open(&path)
            && file.try_lock().is_ok()
        {
            drop(Self { path, file, target: target.path.clone() });
        }
    }
}

fn open_with_directories(path: &Path, options: &OpenOptions) -> io::Result<File> {
    let mut made = held(&MADE);
    let mut attempt = || {
        made.extend(path.ancestors().skip(1).take_while(|directory| !directory.exists()).map(Path::to_owned));
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        options.open(path)
    };
    // Another run that fails just now may remove the directory while it is still empty.
    attempt().or_else(|error| if error.kind() == io::ErrorKind::NotFound { attempt() } else { Err(error) })
}

/// Removes the directories that were made for `path`, if nothing was written there.
fn remove_empty_directories(path: &Path) {
    let mut made = held(&MADE);
    for directory in path.ancestors().skip(1) {
        if !made.contains(directory) || fs::remove_dir(directory).is_err() {
            return;
        }
        made.remove(directory);
    }
}

fn holder_of(lock: &File) -> String {
    let mut holder = String::new();
    let _ = lock.take(2000).read_to_string(&mut holder);
    holder
}

fn busy(target: &Target, holder: &str) -> Error {
    let holder = if holder.is_empty() { String::new() } else { format!(": {holder}") };
    Error::failed(format!("{} is being written by another run{holder}", target.name))
        .help("wait for that run to end, or write somewhere else")
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file left behind is harmless: the next run takes it over.
        if self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            let _ = fs::remove_file(&self.path);
        }
        if self.target.exists() {
            let mut made = held(&MADE);
            made.retain(|directory| !self.path.starts_with(directory));
        } else {
            remove_empty_directories(&self.path);
        }
    }
}

/// Nothing here panics while it holds a mutex.
pub(crate) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a lock that others hold only briefly.
pub(crate) fn patiently(try_lock: impl Fn() -> Result<(), TryLockError>) -> io::Result<()> {
    const PATIENCE: Duration = Duration::from_secs(60);
    let started = Instant::now();
    loop {
        match try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(1))
            }
            Err(TryLockError::WouldBlock) => {
                return Err(io::Error::other("another process has kept it locked for a minute"));
            }
            locked => return Ok(locked?),
        }
    }
}

/// Opens and locks the file that has the name `path`, which others may be replacing.
pub(crate) fn current(
    path: &Path,
    options: &OpenOptions,
    try_lock: fn(&File) -> Result<(), TryLockError>,
) -> io::Result<File> {
    loop {
        let file = options.open(path)?;
        patiently(|| try_lock(&file))?;
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            return Ok(file);
        }
    }
}
