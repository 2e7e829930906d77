//! Merges sorted streams of batches. Of equal rows, the one from the lower-numbered stream comes first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow_array::RecordBatch;
use arrow_row::Rows;
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::{Result, Schema, batch};

use crate::Want;

pub struct Merger {
    schema: Schema,
    encoder: KeyEncoder,
    heads: Vec<Head>,
}

enum Head {
    Empty,
    Rows { batch: RecordBatch, keys: Rows, next: usize },
    Ended,
}

impl Merger {
    pub fn new(schema: &Schema, keys: &[SortKey], streams: usize) -> Result<Self> {
        let heads = (0..streams).map(|_| Head::Empty).collect();
        Ok(Self { schema: schema.clone(), encoder: KeyEncoder::new(schema, keys)?, heads })
    }

    /// A stream that must be fed before anything more can be merged.
    pub fn hungry(&self) -> Option<usize> {
        self.heads.iter().position(|head| matches!(head, Head::Empty))
    }

    /// Gives a hungry stream its next batch, which is not empty, or `None` at its end.
    pub fn feed(&mut self, stream: usize, batch: Option<RecordBatch>) -> Result<()> {
        self.heads[stream] = match batch {
            Some(batch) => Head::Rows { keys: self.encoder.encode(&batch)?, batch, next: 0 },
            None => Head::Ended,
        };
        Ok(())
    }

    /// What an operator wants whose inputs are the streams.
    pub fn wants(&self) -> Want {
        match self.hungry() {
            Some(stream) => Want::Input(stream),
            None if self.is_finished() => Want::Any,
            None => Want::Work,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.heads.iter().all(|head| matches!(head, Head::Ended))
    }

    /// Merges up to `max_rows`, stopping early when a stream's batch runs out. No stream may be hungry.
    pub fn merge(&mut self, max_rows: usize) -> Result<RecordBatch> {
        let (mut batches, mut all_keys, mut cursors) = (Vec::new(), Vec::new(), Vec::new());
        for head in &mut self.heads {
            if let Head::Rows { batch, keys, next } = head {
                batches.push(&*batch);
                all_keys.push(&*keys);
                cursors.push(next);
            }
        }
        let entry = |stream: usize, row: usize| Reverse((all_keys[stream].row(row), stream));
        let mut heap: BinaryHeap<_> = cursors.iter().enumerate().map(|(stream, next)| entry(stream, **next)).collect();
        let mut picks = Vec::new();
        while let Some(mut least) = heap.peek_mut().filter(|_| picks.len() < max_rows) {
            let stream = least.0.1;
            picks.push((stream, *cursors[stream]));
            *cursors[stream] += 1;
            if *cursors[stream] == batches[stream].num_rows() {
                PeekMut::pop(least);
                break;
            }
            *least = entry(stream, *cursors[stream]);
        }
        let merged = batch::interleave(&self.schema, &batches, &picks)?;
        for head in &mut self.heads {
            if matches!(head, Head::Rows { batch, next, .. } if *next == batch.num_rows()) {
                *head = Head::Empty;
            }
        }
        Ok(merged)
    }
}
