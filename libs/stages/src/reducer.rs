//! The operator of every step that folds rows into a table with one entry for each key.
//!
//! A table that outgrows its memory is emptied into scratch files, dealt by key. All that is known of a key is then in
//! one file, so each file is folded on its own afterwards, and dealt again if it is still too large.

use arrow_array::RecordBatch;
use tutti_record::keys::canonical;
use tutti_record::spill::{Scratch, SpillPart, SpillPartitions};
use tutti_record::{Column, Result, Schema};

use crate::{Context, Operator, Out, Want};

/// A table of partial results that is larger than this leaves the cache, so it is kept only while it has taken this
/// many rows for each entry.
const CACHED_BYTES: usize = 12 << 20;
const MIN_ROWS_PER_ENTRY: usize = 2;
/// A partial table that filled without sparing a third of its rows is passed by for this many times as many.
const RESTING: usize = 16;

/// A table whose entries can be taken out as rows, and merged back in any order with the same result.
pub trait Groups {
    fn add(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Folds in entries that `take` gave.
    fn merge(&mut self, entries: &RecordBatch) -> Result<()> {
        self.add(entries)
    }

    /// An entry for each row, made while the table is empty.
    fn entries_of(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(rows)
    }

    fn count(&self) -> usize;
    fn bytes(&self) -> usize;

    /// Gives up any memory that it can do without.
    fn shrink(&mut self) -> Result<()> {
        Ok(())
    }

    /// The next batch of entries. Nothing may be added until it has given `None`, and the table is then empty.
    fn take(&mut self, out: &mut Out) -> Result<Option<RecordBatch>>;

    /// The output for some entries.
    fn finish(&self, entries: RecordBatch) -> Result<RecordBatch> {
        Ok(entries)
    }
}

pub struct Reducer<G> {
    groups: G,
    /// The columns of an entry.
    entries: Schema,
    keys: Vec<Column>,
    memory: usize,
    batch_rows: usize,
    scratch: Scratch,
    /// Whether a later step merges the output, so that a full table can just be passed on.
    is_partial: bool,
    /// Since the table was last passed on.
    rows_taken: usize,
    /// How many more rows pass the table by.
    resting: usize,
    spilled: Option<SpillPartitions>,
    /// Files yet to be folded. The last is next.
    parts: Vec<SpillPart>,
    phase: Phase,
}

enum Phase {
    Input,
    Reading(Box<SpillPart>),
    Emitting,
}

impl<G: Groups> Reducer<G> {
    pub fn new(groups: G, entries: Schema, keys: &[Column], context: &Context) -> Self {
        Self {
            groups,
            entries,
            keys: keys.to_vec(),
            memory: context.memory,
            batch_rows: context.sizes.batch_rows,
            scratch: context.scratch.clone(),
            is_partial: false,
            rows_taken: 0,
            resting: 0,
            spilled: None,
            parts: Vec::new(),
            phase: Phase::Input,
        }
    }

    /// Lets a key leave more than once, and so never spills.
    pub fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    fn is_full(&mut self) -> Result<bool> {
        // The rest is for rows on their way to disk, and for a hash table's old array while it grows.
        let mut limit = self.memory / 4 * 3;
        if self.is_partial && self.rows_taken < MIN_ROWS_PER_ENTRY * self.groups.count() {
            limit = limit.min(CACHED_BYTES);
        }
        if self.groups.bytes() > limit {
            self.groups.shrink()?;
        }
        Ok(self.groups.count() > 1 && self.groups.bytes() > limit)
    }

    fn spill(&mut self, depth: u32, out: &mut Out) -> Result<()> {
        let files = self.spilled.get_or_insert_with(|| {
            SpillPartitions::new(&self.entries, depth, self.memory / 8, self.batch_rows, &self.scratch)
        });
        while let Some(entries) = self.groups.take(out)? {
            let key = |key: &Column| canonical(entries.column(self.entries.index_of(&key.name)?), &key.ty);
            files.write(&entries, &self.keys.iter().map(key).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }

    /// Ends the input or a file. If any of it was spilled, the rest follows.
    fn end_source(&mut self, depth: u32, out: &mut Out) -> Result<()> {
        if self.spilled.is_some() {
            self.spill(depth, out)?;
        }
        let parts = self.spilled.take().map(SpillPartitions::finish).transpose()?;
        self.parts.extend(parts.into_iter().flatten().flatten());
        self.phase = Phase::Emitting;
        Ok(())
    }
}

impl<G: Groups> Operator for Reducer<G> {
    fn held_bytes(&self) -> usize {
        self.groups.bytes()
    }

    fn wants(&self) -> Want {
        if matches!(self.phase, Phase::Input) { Want::Any } else { Want::Work }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        if self.resting > 0 {
            self.resting = self.resting.saturating_sub(batch.num_rows());
            out.rows(0, self.groups.entries_of(batch)?);
            return Ok(());
        }
        self.groups.add(&batch)?;
        self.rows_taken += batch.num_rows();
        match self.is_full()? {
            true if self.is_partial => {
                let taken = std::mem::take(&mut self.rows_taken);
                self.resting = if 2 * taken < 3 * self.groups.count() { RESTING * taken } else { 0 };
                self.phase = Phase::Emitting;
            }
            true => self.spill(0, out)?,
            false => {}
        }
        Ok(())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.end_source(0, out)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Phase::Reading(part) = &mut self.phase else {
            match self.groups.take(out)? {
                Some(entries) => out.rows(0, self.groups.finish(entries)?),
                None => self.phase = self.parts.pop().map_or(Phase::Input, |part| Phase::Reading(part.into())),
            }
            return Ok(());
        };
        let depth = part.next_depth;
        let Some(entries) = part.rows.read()? else { return self.end_source(depth.unwrap_or(0), out) };
        self.groups.merge(&entries)?;
        match depth {
            Some(depth) if self.is_full()? => self.spill(depth, out),
            _ => Ok(()),
        }
    }
}
