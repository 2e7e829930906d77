//! The durable record of runs that have staged something.
//!
//! Each run has one file, which it keeps locked. The first line, written before anything is staged, lists its targets.
//! A second line, synced before any target changes, is the decision to commit. The file goes when the run has cleaned
//! up, so one that can be locked was left by a crash: a whole second line means finish it, and anything less, undo it.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tutti_connectors::{Commit, Lock, Target, WriteMode};
use tutti_record::{Error, IoContext, Result};
use tutti_stages::RunInfo;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Intent {
    format: u32,
    run: String,
    job: String,
    targets: Vec<Target>,
}

pub struct Journal {
    directory: PathBuf,
}

/// A file with this extension names a target that holds rows which a run appended but never reported as committed.
const APPENDED: &str = "appended";

fn is_ours(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
}

/// `TUTTI_HOME`, or else a place in the user's state directory.
pub(crate) fn home() -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state = variable("XDG_STATE_HOME")
        .or_else(|| Some(variable("HOME").filter(|home| is_ours(home))?.join(".local/state")));
    let home = variable("TUTTI_HOME").or(state.map(|state| state.join("tutti")));
    home.unwrap_or_else(|| std::env::temp_dir().join(format!("tutti-{}", rustix::process::geteuid().as_raw())))
}

impl Journal {
    pub fn open() -> Result<Self> {
        let directory = home().join("pending");
        let journal = Self { directory };
        journal.explain(DirBuilder::new().recursive(true).mode(0o700).create(&journal.directory))?;
        // Whoever can write here can make this user's next run rename files.
        if !is_ours(&journal.directory) {
            journal.explain(Err(io::Error::other("it belongs to another user")))?;
        }
        Ok(journal)
    }

    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        let explained = result.cannot(|| format!("keep the record of runs in {}", self.directory.display()));
        explained.map_err(|error| error.help("set TUTTI_HOME to a directory that you own"))
    }

    /// Keeps others from taking a record for abandoned between its creation and its lock, or while it is recovered.
    fn exclusively(&self) -> Result<File> {
        let (directory, deadline) =
            (self.explain(File::open(&self.directory))?, Instant::now() + Duration::from_secs(30));
        loop {
            match directory.try_lock() {
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                locked => return self.explain(locked.map_err(Into::into)).map(|()| directory),
            }
        }
    }

    pub(crate) fn begin(&self, run: &RunInfo, targets: Vec<Target>) -> Result<Entry> {
        let (_others_wait, path) = (self.exclusively()?, self.directory.join(format!("{}.jsonl", run.token)));
        let file = self.explain(OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path))?;
        let entry = Entry {
            path,
            file,
            intent: Intent { format: FORMAT, run: run.token.clone(), job: run.job.clone(), targets },
        };
        self.explain(entry.file.lock().and_then(|()| entry.append(&entry.intent)))?;
        Ok(entry)
    }

    /// Finishes or undoes the runs that crashed. One that cannot be dealt with now is left for the next time.
    /// Returns a note of each thing that it did.
    pub fn recover(&self) -> Result<Vec<String>> {
        let (_others_wait, mut notes) = (self.exclusively()?, Vec::new());
        for path in self.files("jsonl")? {
            if let Err(error) = recover_one(&path, &mut notes) {
                notes.push(format!("an earlier run, recorded in {}, is still unfinished: {error}", path.display()));
            }
        }
        Ok(notes)
    }

    fn files(&self, extension: &str) -> Result<Vec<PathBuf>> {
        let paths = self.explain(fs::read_dir(&self.directory))?.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|own| own == extension)).collect())
    }

    /// Whoever reruns a job that crashed does not know that its append went through after all, and is told so once.
    pub(crate) fn refuse_second_append(&self, targets: &[Target]) -> Result<()> {
        let mut repeated = Vec::new();
        for marker in self.files(APPENDED)? {
            let path = fs::read(&marker).unwrap_or_default();
            if let Some(target) = targets.iter().find(|target| target.path.as_os_str().as_encoded_bytes() == path) {
                self.explain(fs::remove_file(marker))?;
                repeated.extend((target.mode == WriteMode::Append).then_some(target.name.as_str()));
            }
        }
        if repeated.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the rows of an earlier run, which did not finish, were appended to {} after all",
            repeated.join(", ")
        ))
        .help("if this run was to repeat that one, there is nothing left to do; if it has new rows, start it again"))
    }
}

fn recover_one(path: &Path, notes: &mut Vec<String>) -> Result<()> {
    let is_abandoned =
        |file: &File| file.try_lock().is_ok() && file.metadata().is_ok_and(|metadata| metadata.nlink() > 0);
    let Some(file) = File::open(path).ok().filter(is_abandoned) else { return Ok(()) };
    let text = fs::read(path).cannot(|| "read it")?;
    let mut lines = text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let Some(first) = lines.next() else { return fs::remove_file(path).cannot(|| "remove it") };
    let intent = serde_json::from_slice(first).ok().filter(|intent: &Intent| intent.format == FORMAT);
    let intent = intent.ok_or_else(|| Error::failed("this version of Tutti cannot read its record"))?;
    let commits: Vec<Commit> = lines.next().and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default();

    let job = &intent.job;
    for (number, target) in
        intent.targets.iter().filter(|target| target.path.parent().is_some_and(Path::is_dir)).enumerate()
    {
        let (lock, commit) =
            (Lock::take(target, "the recovery of a run"), commits.iter().find(|commit| commit.target == *target));
        let (Some(commit), name) = (commit, target.path.display()) else { continue };
        let _lock = lock?;
        if commit.is_done() && !commit.is_overtaken() {
            notes.push(format!(
                "an earlier run of `{job}` was to write {name}, but the rows that it staged were removed"
            ));
            continue;
        }
        if !commit.is_done() && commit.is_overtaken() {
            let kept = commit.set_aside()?;
            notes.push(format!(
                "an earlier run of `{job}` was to write {name}, which has changed since; its rows are in {}",
                kept.display()
            ));
            continue;
        }
        commit.apply()?;
        notes.push(format!("finished the commit of {name}, which an earlier run of `{job}` had begun"));
        if target.mode == WriteMode::Append {
            let marker = File::create(path.with_extension(format!("{number}.{APPENDED}")));
            let marked = marker.and_then(|mut file| {
                file.write_all(target.path.as_os_str().as_encoded_bytes()).and_then(|()| file.sync_all())
            });
            marked.cannot(|| "record its append")?;
        }
    }
    Entry { path: path.to_owned(), file, intent }.close()
}

/// One run's record.
pub(crate) struct Entry {
    path: PathBuf,
    file: File,
    intent: Intent,
}

impl Entry {
    fn append(&self, line: &(impl Serialize + ?Sized)) -> io::Result<()> {
        let mut line = serde_json::to_vec(line)?;
        line.push(b'\n');
        (&self.file).write_all(&line)
    }

    /// Removes whatever is still staged, and then the record.
    fn close(self) -> Result<()> {
        self.intent.targets.iter().try_for_each(|target| target.discard(&self.intent.run))?;
        fs::remove_file(&self.path).cannot(|| format!("remove {}", self.path.display()))
    }

    /// Undoes the run. If that fails too, the next run tries again, and `cause` is still the thing to report.
    pub fn abandon_after(self, cause: Error) -> Error {
        let _ = self.close();
        cause
    }

    /// Records the decision and carries it out, adding each target to `changed` as it does.
    pub fn commit(self, commits: &[Commit], changed: &mut Vec<Target>) -> Result<()> {
        let decide = || {
            commits.iter().try_for_each(Commit::sync_name)?;
            let directory = self.path.parent().unwrap_or(&self.path);
            let recorded = self
                .append(commits)
                .and_then(|()| self.file.sync_data())
                .and_then(|()| File::open(directory)?.sync_all());
            recorded.cannot(|| format!("record the decision to commit in {}", self.path.display()))
        };
        let apply = |commit: &Commit| {
            let applied = commit.apply();
            changed.extend(commit.is_done().then(|| commit.target.clone()));
            applied
        };
        let Err(error) =
            (if commits.is_empty() { Ok(()) } else { decide() }).and_then(|()| commits.iter().try_for_each(apply))
        else {
            // The targets are right whether or not the record can be removed.
            let _ = self.close();
            return Ok(());
        };
        if changed.is_empty()
            && self
                .file
                .set_len(0)
                .and_then(|()| self.append(&self.intent))
                .and_then(|()| self.file.sync_data())
                .is_ok()
        {
            return Err(self.abandon_after(error));
        }
        let names = |done: bool| {
            let targets =
                commits.iter().filter(|commit| commit.is_done() == done).map(|commit| commit.target.name.as_str());
            Some(targets.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty()).unwrap_or("none".into())
        };
        Err(Error::failed(format!(
            "the commit stopped halfway: {error}. Changed: {}. Not yet changed: {}",
            names(true),
            names(false)
        ))
        .help("remove the cause; the next `tutti run`, of any job, finishes the commit"))
    }
}
