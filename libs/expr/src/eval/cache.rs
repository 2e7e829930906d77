//! The rows that `SaveInputRecord()` keeps.
//!
//! The oldest are in `head`, then those in `older`, which spills, and then those of the current batch, in `recent`.

use std::collections::VecDeque;
use std::rc::Rc;

use arrow_array::{RecordBatch, UInt32Array};
use tutti_record::spill::SpillQueue;
use tutti_record::{Result, batch};

use super::Frame;
use crate::runtime::Fault;

#[derive(Default)]
pub struct RowCache {
    /// For each input column, its place in the batches.
    columns: Vec<Option<usize>>,
    /// A batch from `older`, and its next row.
    head: (Rc<Frame>, usize),
    older: Option<SpillQueue>,
    recent: VecDeque<u32>,
    current: Option<RecordBatch>,
    count: usize,
    /// Since the cache was last empty.
    fetched: i64,
}

impl RowCache {
    pub fn new(columns: Vec<Option<usize>>, queue: SpillQueue) -> Self {
        Self { columns, older: Some(queue), ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Rows will now be saved from `next`.
    pub fn turn_to(&mut self, next: &RecordBatch) -> Result<()> {
        if let (Some(last), Some(older)) = (self.current.replace(next.clone()), &mut self.older)
            && !self.recent.is_empty()
        {
            older.push(batch::take(&last, &UInt32Array::from_iter_values(self.recent.drain(..)))?)?;
        }
        Ok(())
    }

    /// Returns how many rows the cache holds.
    pub fn save(&mut self, row: usize) -> Result<i64, Fault> {
        if self.fetched > 0 {
            let left = self.count;
            return Err(Fault::fatal(format!("SaveInputRecord() was called with {left} saved rows still to fetch")));
        }
        self.recent.push_back(row as u32);
        self.count += 1;
        Ok(self.count as i64)
    }

    /// The oldest row and its number. `frame` is that of the current batch.
    pub fn fetch(&mut self, frame: &Rc<Frame>) -> Result<((Rc<Frame>, usize), i64), Fault> {
        if self.count > self.recent.len()
            && self.head.1 == self.head.0.rows
            && let Some(batch) = self.older.as_mut().map(SpillQueue::pop).transpose()?.flatten()
        {
            self.head = (Rc::new(Frame::of_batch(&batch, &self.columns)), 0);
        }
        let row = if self.head.1 < self.head.0.rows {
            self.head.1 += 1;
            (self.head.0.clone(), self.head.1 - 1)
        } else {
            let empty = || Fault::fatal("GetSavedInputRecord() was called more often than SaveInputRecord()");
            (frame.clone(), self.recent.pop_front().ok_or_else(empty)? as usize)
        };
        let number = self.fetched + 1;
        self.count -= 1;
        self.fetched = if self.count == 0 { 0 } else { number };
        Ok((row, number))
    }

    /// Returns how many rows were thrown away.
    pub fn clear(&mut self) -> Result<usize> {
        if self.count > 0 {
            while self.older.as_mut().map(SpillQueue::pop).transpose()?.flatten().is_some() {}
            (self.head, self.recent, self.fetched) = Default::default();
        }
        Ok(std::mem::take(&mut self.count))
    }
}
