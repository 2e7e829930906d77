//! Merges sorted streams of batches. Of equal rows, the one from the lower-numbered stream comes first.
//!
//! It looks some way ahead in each stream. The least of those last rows is a limit below which no other row can
//! come, so the rows up to it are sorted together, which is quicker than a heap.

use arrow_array::RecordBatch;
use tutti_record::gather::Pick;
use tutti_record::keys::{KeyEncoder, SortKey, Sortable, sort};
use tutti_record::{Result, Schema, batch};

use crate::Want;

/// About so many rows are sorted at once, unless that would be too few from each stream to pay for looking at it.
const ROWS_AHEAD: usize = 64 << 10;
const MIN_ROWS_AHEAD_EACH: usize = 256;

pub struct Merger {
    schema: Schema,
    encoder: KeyEncoder,
    heads: Vec<Head>,
    /// Merged rows that have not left yet. They are numbered among the streams that have not ended.
    merged: std::vec::IntoIter<Pick>,
}

enum Head {
    Empty,
    Rows(Rows),
    Ended,
}

struct Rows {
    batch: RecordBatch,
    keys: Sortable,
    next: usize,
}

impl Merger {
    pub fn new(schema: &Schema, keys: &[SortKey], streams: usize) -> Result<Self> {
        let (heads, merged) = ((0..streams).map(|_| Head::Empty).collect(), Default::default());
        Ok(Self { schema: schema.clone(), encoder: KeyEncoder::new(schema, keys)?, heads, merged })
    }

    /// A stream that must be fed before anything more can be merged.
    fn hungry(&self) -> Option<usize> {
        self.heads.iter().position(|head| matches!(head, Head::Empty))
    }

    /// Gives a hungry stream its next batch, which is not empty, or `None` at its end.
    pub fn feed(&mut self, stream: usize, batch: Option<RecordBatch>) -> Result<()> {
        self.heads[stream] = match batch {
            Some(batch) => Head::Rows(Rows { keys: self.encoder.sortable(&batch)?, batch, next: 0 }),
            None => Head::Ended,
        };
        Ok(())
    }

    /// Lets a stream that has ended begin again.
    pub fn reopen(&mut self, stream: usize) {
        self.heads[stream] = Head::Empty;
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
        let open = self.heads.iter_mut().filter_map(|head| if let Head::Rows(rows) = head { Some(rows) } else { None });
        let mut open: Vec<&mut Rows> = open.collect();
        let merged = if let [only] = &mut open[..] {
            let (first, count) = (only.next, max_rows.min(only.batch.num_rows() - only.next));
            only.next += count;
            only.batch.slice(first, count)
        } else {
            if self.merged.len() == 0 {
                self.merged = next_rows(&mut open).into_iter();
            }
            let picks: Vec<Pick> = self.merged.by_ref().take(max_rows).collect();
            batch::interleave(&self.schema, &open.iter().map(|rows| &rows.batch).collect::<Vec<_>>(), &picks)?
        };
        for head in self.heads.iter_mut().filter(|_| self.merged.len() == 0) {
            if matches!(head, Head::Rows(rows) if rows.next == rows.batch.num_rows()) {
                *head = Head::Empty;
            }
        }
        Ok(merged)
    }

    /// The next rows of streams that `read` gives on demand, or `None` after the last.
    pub fn pull(
        &mut self,
        max_rows: usize,
        mut read: impl FnMut(usize) -> Result<Option<RecordBatch>>,
    ) -> Result<Option<RecordBatch>> {
        for stream in 0..self.heads.len() {
            if matches!(self.heads[stream], Head::Empty) {
                self.feed(stream, read(stream)?)?;
            }
        }
        (!self.is_finished()).then(|| self.merge(max_rows)).transpose()
    }
}

/// Takes at least one row from the streams, and returns the rows in order.
fn next_rows(open: &mut [&mut Rows]) -> Vec<Pick> {
    let ahead = (ROWS_AHEAD / open.len().max(1)).max(MIN_ROWS_AHEAD_EACH);
    let end_of = |rows: &Rows| (rows.next + ahead).min(rows.batch.num_rows());
    let lasts = open.iter().enumerate().map(|(stream, rows)| (stream, &rows.keys, end_of(rows) - 1));
    let Some((limiting, limit, last)) = lasts.min_by(|a, b| a.1.compare(a.2, b.1, b.2)) else { return Vec::new() };
    let ends = open.iter().enumerate().map(|(stream, rows)| {
        first_not(rows.next..end_of(rows), |row| {
            rows.keys.compare(row, limit, last).then(stream.cmp(&limiting)).is_le()
        })
    });
    let mut picks = Vec::with_capacity(ROWS_AHEAD);
    for ((stream, end), rows) in (0..).zip(ends.collect::<Vec<_>>()).zip(open.iter_mut()) {
        picks.extend((std::mem::replace(&mut rows.next, end)..end).map(|row| (stream, row as u32)));
    }
    sort(&open.iter().map(|rows| &rows.keys).collect::<Vec<_>>(), &mut picks);
    picks
}

/// The first of the rows for which `holds` does not, given that it holds for all before that one and none after.
pub(super) fn first_not(mut rows: std::ops::Range<usize>, mut holds: impl FnMut(usize) -> bool) -> usize {
    // Often it is the very first.
    let mut middle = rows.start;
    while !rows.is_empty() {
        rows = if holds(middle) { middle + 1..rows.end } else { rows.start..middle };
        middle = rows.start.midpoint(rows.end);
    }
    rows.start
}
