//! Rows on disk, divided by key.

use arrow_array::{ArrayRef, RecordBatch};

use super::{Scratch, SpillReader, SpillWriter};
use crate::batch::{self, Coalescer};
use crate::keys::hash_rows;
use crate::{Result, Schema};

/// Rows dealt to scratch files by the hash of their keys. Equal keys share a file, and keep their order in it.
///
/// Two sets of one depth deal equal keys to parts of the same number. A part that is still too large is dealt again at
/// the next depth, which looks at other bits of the hash.
pub struct SpillPartitions {
    parts: Vec<OpenPart>,
    depth: u32,
    scratch: Scratch,
}

struct OpenPart {
    pending: Coalescer,
    writer: Option<SpillWriter>,
    first_hash: Option<u64>,
    /// The bits in which some row's hash differs from the first.
    differing: u64,
}

/// One file of [`SpillPartitions`]. It is never empty.
pub struct SpillPart {
    pub rows: SpillReader,
    /// The depth at which to deal these rows again; `None` if they all have one hash, so that it would not help.
    pub next_depth: Option<u32>,
}

impl SpillPartitions {
    const BITS: u32 = 5;
    pub const FAN_OUT: usize = 1 << Self::BITS;

    /// The first depth is 0. Rows that wait to be written take about `memory` bytes, and a batch read back has fewer
    /// than twice `batch_rows`, unless a larger one was written.
    pub fn new(schema: &Schema, depth: u32, memory: usize, batch_rows: usize, scratch: &Scratch) -> Self {
        let bytes = (memory / Self::FAN_OUT).clamp(8 << 10, 256 << 10);
        let part = |_| OpenPart {
            pending: Coalescer::new(schema, batch_rows, bytes),
            writer: None,
            first_hash: None,
            differing: 0,
        };
        Self { parts: (0..Self::FAN_OUT).map(part).collect(), depth, scratch: scratch.clone() }
    }

    /// `keys` are the batch's key columns, made `canonical`.
    pub fn write(&mut self, batch: &RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let share = 2 * batch.num_rows() / Self::FAN_OUT;
        let mut rows: [Vec<u32>; Self::FAN_OUT] = std::array::from_fn(|_| Vec::with_capacity(share));
        // From the low bits up, since the high ones chose this node.
        for (row, hash) in (0_u32..).zip(hash_rows(keys, batch.num_rows())?) {
            let number = (hash >> (Self::BITS * self.depth)) as usize % Self::FAN_OUT;
            let part = &mut self.parts[number];
            part.differing |= hash ^ *part.first_hash.get_or_insert(hash);
            rows[number].push(row);
        }
        for (part, rows) in self.parts.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
            let full = part.pending.push(batch::take(batch, &rows.into())?)?;
            part.write(full, &self.scratch)?;
        }
        Ok(())
    }

    /// All `FAN_OUT` parts by number, with `None` for one that got no rows.
    pub fn finish(self) -> Result<Vec<Option<SpillPart>>> {
        let finish = |mut part: OpenPart| {
            let rest = part.pending.flush()?;
            part.write(rest, &self.scratch)?;
            let next_depth = (part.differing != 0).then(|| part.differing.trailing_zeros() / Self::BITS);
            part.writer.map(|writer| Ok(SpillPart { rows: writer.finish()?, next_depth })).transpose()
        };
        self.parts.into_iter().map(finish).collect()
    }
}

impl OpenPart {
    fn write(&mut self, batch: Option<RecordBatch>, scratch: &Scratch) -> Result<()> {
        batch.map_or(Ok(()), |batch| scratch.append(&mut self.writer, &batch))
    }
}
