//! A file to write, and the hidden file beside it that holds a run's rows until they are committed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tutti_record::{Error, IoContext, Result};

use crate::data_set::{self, Placement};
use crate::hosts::Host;
use crate::{Commit, Stamp, path};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    #[default]
    Replace,
    Append,
    Create,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// As the job names it.
    pub name: String,
    /// With symbolic links followed.
    pub path: PathBuf,
    pub mode: WriteMode,
    /// A pipe, device or inherited descriptor: rows reach it at once and cannot be taken back.
    pub immediate: bool,
    /// If the file is a Data Set's descriptor, where each partition puts its segment.
    #[serde(default)]
    pub segments: Option<Vec<Placement>>,
    /// The host that locks and commits it.
    #[serde(default)]
    pub host: Host,
    /// As the run was planned.
    #[serde(default)]
    pub exists: bool,
    /// If it is a table, all that the run does to it. Its `path` is then empty.
    #[serde(default)]
    pub load: Option<std::sync::Arc<crate::database::load::Load>>,
}

impl Target {
    pub(crate) fn at(name: &str, mode: WriteMode) -> Result<Self> {
        if crate::object::is_object(name) {
            return Err(Error::invalid(format!("only `write_file` can write an object such as {name}")));
        }
        if name.is_empty() || name.ends_with('/') || Path::new(name).is_dir() {
            return Err(Error::invalid(format!("cannot write `{name}`: that is a directory")).help("add a file name"));
        }
        let path = path::resolve(Path::new(name)).cannot(|| format!("write {name}"))?;
        let immediate = path::is_descriptor(&path) || fs::metadata(&path).is_ok_and(|metadata| !metadata.is_file());
        Ok(Self { exists: path.exists(), path, mode, immediate, ..Self::elsewhere(name) })
    }

    /// An immediate target that is not a file, such as a command. Any number of stages may have one.
    pub fn elsewhere(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            path: PathBuf::new(),
            mode: WriteMode::Append,
            immediate: true,
            segments: None,
            host: None,
            exists: false,
            load: None,
        }
    }

    /// Whether it is a Data Set with segments on other hosts than its descriptor.
    pub fn is_spread(&self) -> bool {
        self.segments.iter().flatten().any(|placement| placement.is_spread)
    }

    /// Whether it is in an object store. Its `path` is then its address, and it has no lock.
    pub fn is_object(&self) -> bool {
        crate::object::is_object(&self.name)
    }

    pub fn staged_path(&self, run: &str) -> PathBuf {
        path::staged(&self.path, run)
    }

    /// Says what went wrong with this target.
    pub fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.cannot(|| format!("write {}", self.name))
    }

    pub fn already_exists(&self) -> Error {
        Error::failed(format!("{} already exists", self.name))
            .help("remove it, or use `mode: replace` or `mode: append`")
    }

    pub(crate) fn overtaken(&self) -> Error {
        Error::failed(format!("{} was changed by something else during the run", self.name)).help("run the job again")
    }

    pub fn open_immediate(&self) -> Result<File> {
        self.explain(path::inherited(&self.path).unwrap_or_else(|| OpenOptions::new().append(true).open(&self.path)))
    }

    /// Makes the run's staged file, with the target's mode and owner, and its rows too for an append.
    pub fn stage(&self, run: &str) -> Result<(File, Commit)> {
        if self.is_object() {
            return Err(Error::invalid(format!("only `write_file` can write an object such as {}", self.name)));
        }
        let existing = match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(self.explain(metadata)?),
        };
        if existing.is_some() {
            if self.mode == WriteMode::Create {
                return Err(self.already_exists());
            }
            // A rename would succeed even where the file's mode forbids writing it.
            self.explain(rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK).map_err(Into::into))?;
        }
        let staged = self.staged_path(run);
        let first_mode = if existing.is_some() { 0o600 } else { 0o666 };
        let mut file =
            self.explain(OpenOptions::new().read(true).write(true).create_new(true).mode(first_mode).open(&staged))?;
        if let Some(existing) = &existing {
            self.explain(copy_access(&self.path, existing, &file))?;
            if self.mode == WriteMode::Append && self.segments.is_none() {
                self.explain(File::open(&self.path).and_then(|mut old| io::copy(&mut old, &mut file)))?;
            }
        }
        Ok((file, Commit::rename(self.clone(), staged, existing.as_ref().map(Stamp::of))))
    }

    /// Removes what a run staged, if anything.
    pub fn discard(&self, run: &str) -> Result<()> {
        if let Some(load) = &self.load {
            return load.discard(run);
        }
        if self.is_object() {
            crate::object::discard(self, run);
            return Ok(());
        }
        data_set::discard(self, run)?;
        let staged = self.staged_path(run);
        match fs::remove_file(&staged) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
            removed => removed.cannot(|| format!("remove {}", staged.display())),
        }
    }
}

/// Gives `file` the owner, group, access list and mode of the file at `old`, as far as this user may.
pub(crate) fn copy_access(old: &Path, metadata: &fs::Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{PermissionsExt, fchown};
    const ACCESS_LIST: &str = "system.posix_acl_access";
    let group_kept = fchown(file, Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(file, None, Some(metadata.gid())))
        .is_ok();
    let mut list = vec![0; 1 << 16];
    match rustix::fs::getxattr(old, ACCESS_LIST, &mut list[..]) {
        Ok(length) => rustix::fs::fsetxattr(file, ACCESS_LIST, &list[..length], rustix::fs::XattrFlags::empty())?,
        // The new file may have inherited a list from its directory.
        Err(_) => drop(rustix::fs::fremovexattr(file, ACCESS_LIST)),
    }
    // Another group must not gain what the old group had.
    let mode = metadata.mode() & 0o7777;
    let mode = if group_kept { mode } else { mode & !0o070 | (mode & 0o007) << 3 };
    file.set_permissions(fs::Permissions::from_mode(mode))
}
