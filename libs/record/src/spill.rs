//! Rows on scratch disks.
//!
//! A scratch file is owner-only and has no name, so the kernel reclaims it however its process ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;

use crate::{Budget, Error, IoContext, Result, batch};

/// A node's scratch directories, used in turn. Clones share one count of spilled bytes.
#[derive(Clone)]
pub struct Scratch(Arc<Disks>);

struct Disks {
    directories: Vec<PathBuf>,
    files_made: AtomicUsize,
    bytes_spilled: AtomicU64,
}

impl Scratch {
    /// With no directories, the system's temporary directory is used.
    pub fn new(mut directories: Vec<PathBuf>) -> Self {
        if directories.is_empty() {
            directories.push(std::env::temp_dir());
        }
        Self(Arc::new(Disks { directories, files_made: 0.into(), bytes_spilled: 0.into() }))
    }

    pub fn bytes_spilled(&self) -> u64 {
        self.0.bytes_spilled.load(Ordering::Relaxed)
    }

    pub fn create(&self, schema: &SchemaRef) -> Result<SpillWriter> {
        let turn = self.0.files_made.fetch_add(1, Ordering::Relaxed);
        let directory = self.0.directories[turn % self.0.directories.len()].clone();
        let file = std::fs::create_dir_all(&directory).and_then(|()| tempfile::tempfile_in(&directory));
        let file = file.cannot(|| format!("spill to {}", directory.display()))?;
        Ok(SpillWriter { writer: StreamWriter::try_new_buffered(file, schema)?, directory, scratch: self.clone() })
    }
}

pub struct SpillWriter {
    writer: StreamWriter<BufWriter<File>>,
    directory: PathBuf,
    scratch: Scratch,
}

impl SpillWriter {
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.scratch.0.bytes_spilled.fetch_add(batch::size(batch) as u64, Ordering::Relaxed);
        self.writer.write(batch).map_err(|error| self.explain(error))
    }

    pub fn finish(mut self) -> Result<SpillReader> {
        self.writer.finish().map_err(|error| self.explain(error))?;
        let reopen = || "read back a scratch file";
        let mut file = self.writer.into_inner()?.into_inner().cannot(reopen)?;
        file.rewind().cannot(reopen)?;
        Ok(SpillReader(StreamReader::try_new_buffered(file, None)?))
    }

    fn explain(&self, error: arrow_schema::ArrowError) -> Error {
        Error::from(error)
            .context(format!("cannot spill to {}", self.directory.display()))
            .help("free some space there, name another scratch disk in the node configuration, or raise `--memory`")
    }
}

pub struct SpillReader(StreamReader<BufReader<File>>);

impl SpillReader {
    pub fn read(&mut self) -> Result<Option<RecordBatch>> {
        self.0.next().transpose().map_err(|error| Error::from(error).context("cannot read back a scratch file"))
    }
}

/// A first-in, first-out queue of batches that keeps what its budget allows in memory and the rest on disk.
///
/// The oldest batches are in `memory`, then those in `reading`, then those in `writing`.
pub struct SpillQueue {
    memory: VecDeque<(RecordBatch, usize)>,
    reading: Option<SpillReader>,
    writing: Option<SpillWriter>,
    on_disk: usize,
    budget: Budget,
    scratch: Scratch,
}

impl SpillQueue {
    pub fn new(budget: Budget, scratch: Scratch) -> Self {
        Self { memory: VecDeque::new(), reading: None, writing: None, on_disk: 0, budget, scratch }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let size = batch::size(&batch);
        if self.on_disk == 0 && (self.budget.try_reserve(size) || self.memory.is_empty()) {
            self.memory.push_back((batch, size));
            return Ok(());
        }
        let writer = match self.writing.take() {
            Some(writer) => writer,
            None => self.scratch.create(batch.schema_ref())?,
        };
        self.on_disk += 1;
        self.writing.insert(writer).write(&batch)
    }

    pub fn pop(&mut self) -> Result<Option<RecordBatch>> {
        if let Some((batch, size)) = self.memory.pop_front() {
            self.budget.release(size);
            return Ok(Some(batch));
        }
        loop {
            if let Some(batch) = self.reading.as_mut().map(SpillReader::read).transpose()?.flatten() {
                self.on_disk -= 1;
                return Ok(Some(batch));
            }
            self.reading = self.writing.take().map(SpillWriter::finish).transpose()?;
            if self.reading.is_none() {
                return Ok(None);
            }
        }
    }
}
