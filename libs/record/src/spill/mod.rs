//! Rows on scratch disks.
//!
//! A scratch file is owner-only and has no name, so the kernel reclaims it however its process ends.

mod partitions;
mod queue;

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;

use crate::batch;
use crate::{Error, IoContext, Result};

pub use partitions::{SpillPart, SpillPartitions};
pub use queue::SpillQueue;

/// A node's scratch directories, used in turn. Clones share their counts of bytes.
#[derive(Clone)]
pub struct Scratch(Arc<Disks>);

struct Disks {
    directories: Vec<PathBuf>,
    files_made: AtomicUsize,
    bytes_spilled: AtomicU64,
    bytes_queued: AtomicU64,
}

impl Scratch {
    /// With no directories, the system's temporary directory is used.
    pub fn new(mut directories: Vec<PathBuf>) -> Self {
        if directories.is_empty() {
            directories.push(std::env::temp_dir());
        }
        Self(Arc::new(Disks { directories, files_made: 0.into(), bytes_spilled: 0.into(), bytes_queued: 0.into() }))
    }

    pub fn bytes_spilled(&self) -> u64 {
        self.0.bytes_spilled.load(Ordering::Relaxed)
    }

    /// What the queues that would spill here hold in memory.
    pub fn bytes_queued(&self) -> u64 {
        self.0.bytes_queued.load(Ordering::Relaxed)
    }

    /// A new scratch file, and its directory.
    pub fn file(&self) -> Result<(File, PathBuf)> {
        let turn = self.0.files_made.fetch_add(1, Ordering::Relaxed);
        let directory = self.0.directories[turn % self.0.directories.len()].clone();
        let file = std::fs::create_dir_all(&directory).and_then(|()| tempfile::tempfile_in(&directory));
        Ok((file.cannot(|| format!("spill to {}", directory.display()))?, directory))
    }

    pub fn create(&self, schema: &SchemaRef) -> Result<SpillWriter> {
        let (file, directory) = self.file()?;
        let writer = StreamWriter::try_new_buffered(file, schema)?;
        Ok(SpillWriter { writer, directory, scratch: self.clone(), extent: Extent::default() })
    }

    /// Writes to the file that is `open`, which is made for its first batch.
    pub fn append(&self, open: &mut Option<SpillWriter>, batch: &RecordBatch) -> Result<()> {
        let writer = open.take().map_or_else(|| self.create(batch.schema_ref()), Ok)?;
        open.insert(writer).write(batch)
    }
}

/// How much there is of some rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub batches: usize,
    pub rows: usize,
    pub bytes: usize,
}

impl Extent {
    /// Counts one more batch, and returns its bytes.
    pub fn add(&mut self, batch: &RecordBatch) -> usize {
        let bytes = batch::size(batch);
        *self = Self { batches: self.batches + 1, rows: self.rows + batch.num_rows(), bytes: self.bytes + bytes };
        bytes
    }
}

pub struct SpillWriter {
    writer: StreamWriter<BufWriter<File>>,
    directory: PathBuf,
    scratch: Scratch,
    extent: Extent,
}

impl SpillWriter {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.scratch.0.bytes_spilled.fetch_add(self.extent.add(batch) as u64, Ordering::Relaxed);
        self.writer.write(batch).map_err(|error| self.explain(error))
    }

    pub fn finish(mut self) -> Result<SpillReader> {
        self.writer.finish().map_err(|error| self.explain(error))?;
        let file =
            self.writer.into_inner()?.into_inner().cannot(|| format!("spill to {}", self.directory.display()))?;
        SpillReader::open(&file, self.extent)
    }

    fn explain(&self, error: arrow_schema::ArrowError) -> Error {
        Error::from(error)
            .context(format!("cannot spill to {}", self.directory.display()))
            .help("free some space there, name another scratch disk in the node configuration, or raise `--memory`")
    }
}

pub struct SpillReader(StreamReader<BufReader<File>>, Extent);

impl SpillReader {
    fn open(file: &File, extent: Extent) -> Result<Self> {
        let rewound = file.try_clone().and_then(|mut file| file.rewind().map(|()| file));
        Ok(Self(StreamReader::try_new_buffered(rewound.cannot(|| "read back a scratch file")?, None)?, extent))
    }

    /// Of the whole file.
    pub fn extent(&self) -> Extent {
        self.1
    }

    /// Goes back to the first batch.
    pub fn rewind(&mut self) -> Result<()> {
        *self = Self::open(self.0.get_ref().get_ref(), self.1)?;
        Ok(())
    }

    pub fn read(&mut self) -> Result<Option<RecordBatch>> {
        self.0.next().transpose().map_err(|error| Error::from(error).context("cannot read back a scratch file"))
    }
}
