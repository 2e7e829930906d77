//! Many processes writing one file, in whole pages.
//!
//! The [`Sequencer`] hands each piece of text an [`Extent`]: the page where the text starts, and the bytes of earlier
//! text that share that page. The writer then stores only the pages that it completes, and its last bytes go with the
//! next extent. No page has two writers, so large files can bypass the page cache, which costs more than the disk.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};

use serde::{Deserialize, Serialize};

pub const PAGE: usize = 4096;
/// Small files stay in the page cache, where their next reader finds them.
const CACHED_BYTES: u64 = 8 << 20;
/// A direct write waits for the disk, which a small one does not repay.
const MIN_DIRECT_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    offset: u64,
    #[serde(with = "serde_bytes")]
    prefix: Vec<u8>,
}

pub struct Sequencer {
    file: File,
    next: Extent,
}

impl Sequencer {
    /// Continues after what `file` holds.
    pub fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut prefix = vec![0; (length % PAGE as u64) as usize];
        let offset = length - prefix.len() as u64;
        file.read_exact_at(&mut prefix, offset)?;
        Ok(Self { file, next: Extent { offset, prefix } })
    }

    /// Makes room for `length` bytes. `ending` is the last `PAGE` of them, or all if there are fewer.
    pub fn place(&mut self, length: usize, ending: &[u8]) -> Extent {
        let extent = self.next.clone();
        let total = extent.prefix.len() + length;
        self.next.offset += (total - total % PAGE) as u64;
        self.next.prefix.extend_from_slice(ending);
        self.next.prefix.drain(..self.next.prefix.len().saturating_sub(total % PAGE));
        extent
    }

    /// Stores the last, partial page and `tail`, and syncs the file. Every writer must have finished.
    pub fn finish(&self, tail: &[u8]) -> io::Result<()> {
        self.file.write_all_at(&[&self.next.prefix, tail].concat(), self.next.offset)?;
        self.file.sync_all()
    }
}

/// Writes extents on a thread of its own, so that the disk works while the next rows are formatted.
pub struct StagedWriter {
    full: Option<SyncSender<Pages>>,
    emptied: Receiver<Vec<u8>>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

struct Pages {
    buffer: Vec<u8>,
    /// The page-aligned part of `buffer` to write.
    bytes: std::ops::Range<usize>,
    offset: u64,
}

impl StagedWriter {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (cached, path) = (OpenOptions::new().write(true).open(path)?, path.to_owned());
        let (full, to_write) = mpsc::sync_channel(2);
        let (recycle, emptied) = mpsc::channel();
        let thread =
            thread::Builder::new().name("disk".into()).spawn(move || store(&cached, path, to_write, recycle))?;
        Ok(Self { full: Some(full), emptied, thread: Some(thread) })
    }

    pub fn write(&mut self, extent: &Extent, text: &[u8]) -> io::Result<()> {
        let length = (extent.prefix.len() + text.len()) / PAGE * PAGE;
        if length == 0 {
            return Ok(());
        }
        let mut buffer = self.emptied.try_recv().unwrap_or_default();
        buffer.clear();
        buffer.reserve(length + PAGE);
        buffer.resize(buffer.as_ptr().align_offset(PAGE), 0);
        let start = buffer.len();
        buffer.extend_from_slice(&extent.prefix);
        buffer.extend_from_slice(&text[..length - extent.prefix.len()]);
        let pages = Pages { buffer, bytes: start..start + length, offset: extent.offset };
        match self.full.as_ref().map(|full| full.send(pages)) {
            Some(Ok(())) => Ok(()),
            _ => self.finish().and(Err(ErrorKind::BrokenPipe.into())),
        }
    }

    /// Waits until everything is written.
    pub fn finish(&mut self) -> io::Result<()> {
        self.full = None;
        self.thread
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|_| Err(io::Error::other("the disk thread stopped"))))
    }
}

fn store(cached: &File, path: PathBuf, to_write: Receiver<Pages>, recycle: mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let mut direct = open_direct(&path);
    for Pages { buffer, bytes, offset } in to_write {
        let (is_direct, bytes) = (offset >= CACHED_BYTES && bytes.len() >= MIN_DIRECT_BYTES, &buffer[bytes]);
        match direct.as_ref().filter(|_| is_direct).map(|direct| direct.write_all_at(bytes, offset)) {
            // This is how a file system says that it cannot write directly at this alignment.
            Some(Err(error)) if error.kind() == ErrorKind::InvalidInput => {
                direct = None;
                cached.write_all_at(bytes, offset)?;
            }
            Some(written) => written?,
            None => cached.write_all_at(bytes, offset)?,
        }
        let _ = recycle.send(buffer);
    }
    Ok(())
}

fn open_direct(path: &Path) -> Option<File> {
    // With larger memory pages, two writers could share one.
    let fits = rustix::param::page_size() == PAGE;
    fits.then(|| OpenOptions::new().write(true).custom_flags(rustix::fs::OFlags::DIRECT.bits() as i32).open(path).ok())?
}
