//! The best row of each key, found without a sort.
//!
//! A row's rank is the encoding of its `order_by` and ties; rows of equal rank cannot be told apart. Each row that is
//! its key's best at the end of its batch gets the next slot. Slots that a better row has displaced stay until they are
//! swept out, so that holding and emitting rows both run through memory in order.

use std::cmp::Ordering;
use std::collections::VecDeque;

use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use arrow_row::Rows;
use arrow_select::filter::filter_record_batch;
use serde::{Deserialize, Serialize};
use tutti_record::batch::{self, Coalescer};
use tutti_record::gather::warm;
use tutti_record::keys::{KeyEncoder, KeyTable, SortKey, canonical};
use tutti_record::{Column, ColumnSet, Result};

use crate::reducer::{Groups, Reducer};
use crate::sort::runs::Keep;
use crate::sort::{POSITION, Ties};
use crate::{Context, Operator, Out, Step, wanted_and};

/// Displaced rows are swept out when there are this many slots for each key, even if memory is plentiful.
const MAX_SLOTS_PER_KEY: usize = 4;
/// Slots are numbered in 32 bits.
const MAX_SLOTS: usize = 1 << 31;

#[derive(Serialize, Deserialize)]
pub struct KeepBestPerKey {
    pub keys: Vec<Column>,
    pub order_by: Vec<SortKey>,
    pub ties: Ties,
    pub keep: Keep,
}

#[typetag::serde]
impl Step for KeepBestPerKey {
    fn describe(&self) -> String {
        let keys: Vec<&str> = self.keys.iter().map(|key| key.name.trim_start()).collect();
        format!("best row per {}: the {} by {}", keys.join(", "), self.keep.word(), self.ties.describe(&self.order_by))
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let (keys, ranks) = (self.keys.iter().map(|key| &key.name), self.order_by.iter().map(|key| &key.column));
        wanted_and(wanted, keys.chain(ranks).map(String::as_str).chain([POSITION]))
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let schema = &context.inputs[0];
        // The keys come first so that they settle no ties, and are then left out.
        let order = self.keys.iter().map(|key| SortKey::ascending(&key.name)).chain(self.order_by.iter().cloned());
        let encoder = KeyEncoder::new(schema, &self.ties.settle(&Vec::from_iter(order), schema)[self.keys.len()..])?;
        let rows = BestRows {
            key_indexes: schema.indexes_of(self.keys.iter().map(|key| &key.name))?,
            keys: self.keys.clone(),
            wins: if self.keep == Keep::First { Ordering::Less } else { Ordering::Greater },
            table: KeyTable::new(&self.keys),
            best: Vec::new(),
            ranks: encoder.empty(),
            encoder,
            held: VecDeque::new(),
            newest: Coalescer::new(schema, context.sizes.batch_rows, context.sizes.batch_bytes),
            held_bytes: 0,
            taken: 0,
        };
        Ok(Box::new(Reducer::new(rows, schema.clone(), &self.keys, context)))
    }
}

#[derive(Clone, Copy)]
struct Best {
    /// The start of the rank, which settles most comparisons.
    prefix: [u64; 2],
    slot: u32,
}

/// The first bytes of an encoded key, as numbers that compare in the same order.
fn prefix(key: &[u8]) -> [u64; 2] {
    let padded = || std::array::from_fn(|at| key.get(at).copied().unwrap_or(0));
    let bits = u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded));
    [(bits >> 64) as u64, bits as u64]
}

struct BestRows {
    keys: Vec<Column>,
    key_indexes: Vec<usize>,
    encoder: KeyEncoder,
    wins: Ordering,
    table: KeyTable,
    /// By key.
    best: Vec<Best>,
    /// By slot.
    ranks: Rows,
    /// By slot: first the full batches, then the rest.
    held: VecDeque<RecordBatch>,
    newest: Coalescer,
    held_bytes: usize,
    /// The rows taken since the table was last emptied.
    taken: usize,
}

impl BestRows {
    fn hold(&mut self, rows: RecordBatch) -> Result<()> {
        self.held_bytes += batch::size(&rows);
        self.held.extend(self.newest.push(rows)?);
        Ok(())
    }

    /// Drops the displaced rows, and returns whether each slot was still in use.
    fn drop_displaced(&mut self) -> Result<Vec<bool>> {
        let mut in_use = vec![false; self.ranks.num_rows()];
        self.best.iter().for_each(|best| in_use[best.slot as usize] = true);
        self.held.extend(self.newest.flush()?);
        self.held_bytes = 0;
        let mut first = 0;
        for rows in std::mem::take(&mut self.held) {
            let kept = BooleanArray::from(in_use[first..first + rows.num_rows()].to_vec());
            first += rows.num_rows();
            self.hold(filter_record_batch(&rows, &kept)?)?;
        }
        Ok(in_use)
    }

    fn sweep(&mut self) -> Result<()> {
        let (in_use, mut ranks) = (self.drop_displaced()?, self.encoder.empty());
        let mut new_slots = Vec::with_capacity(in_use.len());
        for (rank, in_use) in self.ranks.iter().zip(in_use) {
            new_slots.push(ranks.num_rows() as u32);
            if in_use {
                ranks.push(rank);
            }
        }
        self.best.iter_mut().for_each(|best| best.slot = new_slots[best.slot as usize]);
        self.ranks = ranks;
        Ok(())
    }
}

impl Groups for BestRows {
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let keys = self.key_indexes.iter().zip(&self.keys).map(|(&index, key)| canonical(rows.column(index), &key.ty));
        let groups = self.table.insert(&keys.collect::<Result<Vec<_>>>()?, rows.num_rows())?;
        let (ranks, first) = (self.encoder.encode(rows)?, self.ranks.num_rows() as u32);
        // Until the batch is done, the slots from `first` on stand for its rows.
        let rank_in = |slot: u32| match slot.checked_sub(first) {
            Some(row) => ranks.row(row as usize),
            None => self.ranks.row(slot as usize),
        };
        warm(
            groups
                .iter()
                .map(|&group| self.best.get(group as usize).map_or(0, |best| best.slot as u8 ^ best.prefix[0] as u8)),
        );
        let mut winners = Vec::new();
        for ((row, &group), rank) in (0..).zip(&groups).zip(&ranks) {
            let own = Best { prefix: prefix(rank.data()), slot: first + row };
            match self.best.get_mut(group as usize) {
                None => self.best.push(own),
                Some(best) if own.prefix.cmp(&best.prefix).then_with(|| rank.cmp(&rank_in(best.slot))) == self.wins => {
                    *best = own;
                }
                Some(_) => continue,
            }
            winners.push(row);
        }
        winners.retain(|&row| self.best[groups[row as usize] as usize].slot == first + row);
        for (slot, &row) in (first..).zip(&winners) {
            self.best[groups[row as usize] as usize].slot = slot;
            self.ranks.push(ranks.row(row as usize));
        }
        self.taken += rows.num_rows();
        if !winners.is_empty() {
            self.hold(batch::take(rows, &UInt32Array::from(winners))?)?;
        }
        let crowded = (MAX_SLOTS_PER_KEY * self.best.len()).min(MAX_SLOTS.max(self.best.len() + MAX_SLOTS / 8));
        if self.ranks.num_rows() > crowded { self.sweep() } else { Ok(()) }
    }

    fn count(&self) -> usize {
        self.best.len()
    }

    fn bytes(&self) -> usize {
        self.table.allocated_bytes() + self.best.capacity() * size_of::<Best>() + self.ranks.size() + self.held_bytes
    }

    fn shrink(&mut self) -> Result<()> {
        if 2 * self.ranks.num_rows() > 3 * self.best.len() { self.sweep() } else { Ok(()) }
    }

    fn take(&mut self, out: &mut Out) -> Result<Option<RecordBatch>> {
        if !self.best.is_empty() {
            out.filtered(std::mem::take(&mut self.taken) - self.best.len());
            self.drop_displaced()?;
            self.held.extend(self.newest.flush()?);
            (self.table, self.best) = (KeyTable::new(&self.keys), Vec::new());
            (self.ranks, self.held_bytes) = (self.encoder.empty(), 0);
        }
        Ok(self.held.pop_front())
    }
}
