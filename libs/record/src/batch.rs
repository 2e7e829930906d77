//! Small helpers over Arrow batches. They all cope with batches that have rows but no columns.

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};

use crate::gather::{self, Pick};
use crate::{Result, Schema};

pub fn new(schema: &Schema, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.arrow().clone(), columns, &options)?)
}

/// The columns of `batch`, and then those that are `added`.
pub fn extended(
    schema: &Schema,
    batch: &RecordBatch,
    added: impl IntoIterator<Item = ArrayRef>,
) -> Result<RecordBatch> {
    new(schema, batch.columns().iter().cloned().chain(added).collect(), batch.num_rows())
}

/// The first `most` rows, and the rest if there are any. A batch that fits stays whole, so that its source can still
/// name the line of a row.
pub fn split(batch: RecordBatch, most: usize) -> (RecordBatch, Option<RecordBatch>) {
    match batch.num_rows().saturating_sub(most) {
        0 => (batch, None),
        rest => (batch.slice(0, most), Some(batch.slice(most, rest))),
    }
}

/// Takes up to `most` of the rows that are waiting.
pub fn take_front(waiting: &mut Option<RecordBatch>, most: usize) -> Option<RecordBatch> {
    let (front, rest) = split(waiting.take()?, most);
    *waiting = rest;
    Some(front)
}

pub fn columns(batch: &RecordBatch, indexes: &[usize]) -> Vec<ArrayRef> {
    indexes.iter().map(|&index| batch.column(index).clone()).collect()
}

/// Turns batches of one schema into batches of some of its columns, without copying.
#[derive(Clone)]
pub struct Projection {
    indexes: Vec<usize>,
    schema: Schema,
}

impl Projection {
    /// Takes the columns of `to` from `from`, by name.
    pub fn new(from: &Schema, to: &Schema) -> Result<Self> {
        Ok(Self::of(from.indexes_of(to.names())?, to))
    }

    /// Takes the columns at `indexes` and gives them the names in `to`.
    pub fn of(indexes: Vec<usize>, to: &Schema) -> Self {
        Self { indexes, schema: to.clone() }
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        new(&self.schema, columns(batch, &self.indexes), batch.num_rows())
    }
}

pub fn take(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| gather::take(column, rows));
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns.collect::<Result<_, _>>()?, &options)?)
}

/// The bytes that the rows occupy. Arrays that are slices of one allocation each count only their share.
pub fn size(batch: &RecordBatch) -> usize {
    const ARRAY_OVERHEAD: usize = 128;
    let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(array.get_array_memory_size());
    batch.columns().iter().map(|array| size(array) + ARRAY_OVERHEAD).sum::<usize>() + ARRAY_OVERHEAD
}

/// Gathers rows from batches of one schema.
pub fn interleave(schema: &Schema, batches: &[&RecordBatch], picks: &[Pick]) -> Result<RecordBatch> {
    let column = |index| {
        let arrays: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
        gather::interleave(&arrays, picks)
    };
    new(schema, (0..schema.len()).map(column).collect::<Result<_, _>>()?, picks.len())
}

/// Joins small batches into ones of about a given size.
pub struct Coalescer {
    schema: Schema,
    pending: Vec<RecordBatch>,
    /// Rows and bytes.
    held: (usize, usize),
    limits: (usize, usize),
}

impl Coalescer {
    pub fn new(schema: &Schema, rows: usize, bytes: usize) -> Self {
        Self { schema: schema.clone(), pending: Vec::new(), held: (0, 0), limits: (rows, bytes) }
    }

    /// Returns a batch once either limit is reached.
    pub fn push(&mut self, batch: RecordBatch) -> Result<Option<RecordBatch>> {
        self.held = (self.held.0 + batch.num_rows(), self.held.1 + size(&batch));
        self.pending.push(batch);
        if self.held.0 >= self.limits.0 || self.held.1 >= self.limits.1 { self.flush() } else { Ok(None) }
    }

    /// Returns whatever rows are held.
    pub fn flush(&mut self) -> Result<Option<RecordBatch>> {
        let (pending, (rows, _)) = (std::mem::take(&mut self.pending), std::mem::take(&mut self.held));
        Ok(if rows == 0 { None } else { Some(arrow_select::concat::concat_batches(self.schema.arrow(), &pending)?) })
    }
}
