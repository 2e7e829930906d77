//! A file to read, as it stood when the run was planned.

use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tutti_formats::Ranges;
use tutti_record::{Error, IoContext, Reason, Result};

use crate::content::FileRanges;
use crate::object::{self, ObjectRanges};

/// Enough of a file's metadata to notice that it was changed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub bytes: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self { bytes: metadata.len(), inode: metadata.ino(), modified: (metadata.mtime(), metadata.mtime_nsec()) }
    }

    pub(crate) fn of_size(bytes: u64) -> Self {
        Self { bytes, inode: 0, modified: (0, 0) }
    }

    pub(crate) fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|metadata| Self::of(&metadata))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// As the job names it.
    pub name: String,
    pub path: PathBuf,
    /// `None` for a pipe or device, which can be read only once, from start to end.
    pub stamp: Option<Stamp>,
    /// The version of an object.
    #[serde(default)]
    pub e_tag: Option<String>,
    /// What planning has read of a pipe, and its reader must be given.
    #[serde(default)]
    pub taken: Vec<u8>,
}

impl Source {
    pub fn is_object(&self) -> bool {
        object::is_object(&self.name)
    }

    /// These bytes will soon be read, so a distant store may start to send them.
    pub fn expect(&self, bytes: Range<u64>) {
        if let Some(Ok(ranges)) = self.is_object().then(|| ObjectRanges::new(self)) {
            ranges.expect(bytes);
        }
    }

    pub fn open(&self) -> Result<File> {
        if self.is_object() {
            return Err(Error::invalid(format!("only `read_file` can read an object such as {}", self.name)));
        }
        let file = crate::path::inherited(&self.path)
            .unwrap_or_else(|| File::open(&self.path))
            .cannot(|| format!("read {}", self.name));
        self.check_unchanged()?;
        file
    }

    /// Whether a catalogue's error says only that there is no such file, rather than that it could not look.
    pub fn is_missing(error: &Error) -> bool {
        error.reason == Some(Reason::NoFile)
    }

    /// For a source that is not a pipe.
    pub(crate) fn ranges(&self) -> Result<Arc<dyn Ranges + Send + Sync>> {
        if self.is_object() {
            return Ok(Arc::new(ObjectRanges::new(self)?));
        }
        Ok(Arc::new(FileRanges { file: self.open()?, size: self.stamp.map_or(0, |stamp| stamp.bytes) }))
    }

    /// Up to `bytes` from `offset`, as they are stored.
    pub fn range(&self, offset: u64, bytes: usize) -> Result<Vec<u8>> {
        let Some(stamp) = self.stamp else { return crate::pipe::look_at(self, offset..offset + bytes as u64) };
        let mut range = vec![0; stamp.bytes.saturating_sub(offset).min(bytes as u64) as usize];
        self.ranges()?.read_at(offset, &mut range).cannot(|| format!("read {}", self.name))?;
        Ok(range)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let how = match (self.stamp, Stamp::at(&self.path)) {
            (None, _) => return Ok(()),
            // Each request for its bytes has named its version.
            _ if self.is_object() => return Ok(()),
            (then, now) if then == now => return Ok(()),
            (_, None) => "it was removed".to_owned(),
            (Some(then), Some(now)) if then.inode != now.inode => "it was replaced".to_owned(),
            (Some(then), Some(now)) if then.bytes == now.bytes => "it was written to".to_owned(),
            (Some(then), Some(now)) => format!("it went from {} to {} bytes", then.bytes, now.bytes),
        };
        Err(Error::failed(format!("{} changed during the run: {how}", self.name))
            .help("run the job again once the file is complete"))
    }
}
