//! The held side of a match: its rows, and which of them have each key.

use arrow_array::{Array, ArrayRef};
use tutti_record::keys::KeyTable;
use tutti_record::spill::Extent;
use tutti_record::{Error, Result, Schema};

use super::held::HeldRows;
use super::keys::describe_key;
use super::ranges::{self, RangeIndex};
use super::{HELD, IfRepeated, Match};

pub const NO_MATCH: u32 = KeyTable::MISSING;

pub struct Table {
    pub rows: HeldRows,
    keys: KeyTable,
    /// Key `k` has the rows `by_key[starts[k]..starts[k + 1]]`. Empty while every key is its own row's number.
    starts: Vec<u32>,
    by_key: Vec<u32>,
    pub ranges: Option<RangeIndex>,
}

impl Table {
    /// How many tables it takes to hold that much, if each may use `memory` while it is built.
    pub fn count_for(plan: &Match, extent: Extent, memory: usize) -> usize {
        /// A slot in a hash table that is growing, and the row's place in the lists by key.
        const BYTES_PER_ROW: usize = 56;
        // A range lookup joins the rows into one batch, which has 32-bit offsets.
        let rows = if plan.bounds.is_empty() { HeldRows::peak_bytes(extent) } else { 2 * extent.bytes };
        let peak = rows + BYTES_PER_ROW * extent.rows;
        peak.div_ceil(memory.max(1)).max(extent.bytes.max(extent.rows).div_ceil(i32::MAX as usize))
    }

    pub fn build(plan: &Match, schema: &Schema, mut rows: HeldRows) -> Result<Self> {
        const SLICE: usize = 8192;
        rows.finish(schema, !plan.bounds.is_empty())?;
        let (mut keys, mut ids) = (KeyTable::new(&plan.keys.sides[HELD]), Vec::with_capacity(rows.extent.rows));
        if matches!(&plan.keys.sides[HELD][..], [key] if key.ty.is_integer()) {
            rows.batches.iter().try_for_each(|chunk| keys.expect(&plan.keys.read(HELD, chunk, schema)?))?;
        }
        for chunk in &rows.batches {
            for start in (0..chunk.num_rows()).step_by(SLICE) {
                let (slice, first) = (chunk.slice(start, SLICE.min(chunk.num_rows() - start)), ids.len());
                let columns = plan.keys.read(HELD, &slice, schema)?;
                ids.extend(keys.insert(&columns, slice.num_rows())?);
                forget_nulls(&mut ids[first..], strict_keys(plan, &columns));
            }
        }
        let limits = ranges::read(&plan.bounds, HELD, &rows.batches[0], schema)?;
        forget_nulls(&mut ids, &limits);

        let mut table = Self { rows, keys, starts: Vec::new(), by_key: Vec::new(), ranges: None };
        if !limits.is_empty() || !ids.iter().copied().eq(0..ids.len() as u32) {
            table.group(&ids, plan, schema)?;
        }
        if !limits.is_empty() {
            table.ranges = Some(RangeIndex::new(plan, limits, &table.starts, &mut table.by_key)?);
        }
        Ok(table)
    }

    fn group(&mut self, ids: &[u32], plan: &Match, schema: &Schema) -> Result<()> {
        let must_be_unique = plan.if_repeated == IfRepeated::Fail && plan.bounds.is_empty();
        let matchable = || ids.iter().map(|&id| id as usize).enumerate().filter(|&(_, id)| id != NO_MATCH as usize);
        self.starts = vec![0; self.keys.len() + 1];
        for (row, id) in matchable() {
            self.starts[id] += 1;
            if must_be_unique && self.starts[id] > 1 {
                return Err(plan.repeated(HELD, &self.describe(row as u32, plan, schema)?));
            }
        }
        let mut total = 0;
        self.starts.iter_mut().for_each(|count| *count = (total += *count, total).1);
        self.by_key = vec![0; total as usize];
        // Filling each key's rows from the back turns its end into its start.
        for (row, id) in matchable().rev() {
            self.starts[id] -= 1;
            self.by_key[self.starts[id] as usize] = row as u32;
        }
        Ok(())
    }

    pub fn describe(&self, row: u32, plan: &Match, schema: &Schema) -> Result<String> {
        describe_key(&plan.keys.sides[HELD], &self.rows.take(schema, &vec![row].into())?, 0)
    }

    /// For each row of some key columns, the number of its key, or `NO_MATCH`.
    pub fn find(&self, plan: &Match, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut ids = self.keys.find(columns, rows)?;
        forget_nulls(&mut ids, strict_keys(plan, columns));
        Ok(ids)
    }

    /// Whether every key's number is that of its only row.
    pub fn is_direct(&self) -> bool {
        self.starts.is_empty()
    }

    /// In their own order, unless there are ranges.
    #[inline]
    pub fn rows_of<'a>(&'a self, id: &'a u32) -> &'a [u32] {
        match *id as usize {
            _ if *id == NO_MATCH => &[],
            _ if self.is_direct() => std::slice::from_ref(id),
            key => &self.by_key[self.starts[key] as usize..self.starts[key + 1] as usize],
        }
    }
}

impl Match {
    pub(super) fn repeated(&self, side: usize, key: &str) -> Error {
        Error::failed(format!("`{}` has more than one row with {key}", self.names[side]))
            .help(&self.repeat_advice[side])
    }
}

/// The key columns in which a null matches nothing.
fn strict_keys<'a>(plan: &'a Match, columns: &'a [ArrayRef]) -> impl Iterator<Item = &'a ArrayRef> {
    columns.iter().zip(&plan.keys.sides[HELD]).filter(|(_, key)| !key.nullable).map(|(column, _)| column)
}

pub fn forget_nulls<'a>(ids: &mut [u32], columns: impl IntoIterator<Item = &'a ArrayRef>) {
    for nulls in columns.into_iter().filter_map(|column| column.nulls()) {
        (!nulls.inner()).set_indices().for_each(|row| ids[row] = NO_MATCH);
    }
}
