//! A queue that overflows to disk.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use arrow_array::RecordBatch;

use super::{Scratch, SpillReader, SpillWriter};
use crate::{Budget, Result, batch};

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

impl Drop for SpillQueue {
    fn drop(&mut self) {
        self.scratch
            .0
            .bytes_queued
            .fetch_sub(self.memory.iter().map(|&(_, size)| size as u64).sum(), Ordering::Relaxed);
    }
}

impl SpillQueue {
    pub fn new(budget: Budget, scratch: Scratch) -> Self {
        Self { memory: VecDeque::new(), reading: None, writing: None, on_disk: 0, budget, scratch }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let size = batch::size(&batch);
        if self.on_disk == 0 && (self.budget.try_reserve(size) || self.memory.is_empty()) {
            self.memory.push_back((batch, size));
            self.scratch.0.bytes_queued.fetch_add(size as u64, Ordering::Relaxed);
            return Ok(());
        }
        self.on_disk += 1;
        self.scratch.append(&mut self.writing, &batch)
    }

    pub fn pop(&mut self) -> Result<Option<RecordBatch>> {
        if let Some((batch, size)) = self.memory.pop_front() {
            self.budget.release(size);
            self.scratch.0.bytes_queued.fetch_sub(size as u64, Ordering::Relaxed);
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
