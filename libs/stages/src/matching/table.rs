//! The held side of a match: its rows, and which of them have each key.

use arrow_array::{ArrayRef, RecordBatch};
use tutti_record::keys::{KeyTable, canonical};
use tutti_record::text::{excerpt, format_value};
use tutti_record::{Budget, Column, Error, Result, Schema, batch};

use super::{IfRepeated, Level};

pub const NO_MATCH: u32 = KeyTable::MISSING;

/// Key columns in their common types.
pub fn key_columns(batch: &RecordBatch, schema: &Schema, keys: &[Column]) -> Result<Vec<ArrayRef>> {
    keys.iter().map(|key| canonical(batch.column(schema.index_of(&key.name)?), &key.ty)).collect()
}

/// `a = 1, b = "x"`, for a message.
pub fn describe_key(columns: &[ArrayRef], keys: &[Column], row: usize) -> Result<String> {
    let part = |(column, key): (&ArrayRef, &Column)| {
        let value = format_value(column, &key.ty, row)?.map_or("null".into(), |value| excerpt(value.as_bytes()));
        Ok(format!("{} = {value}", key.name))
    };
    Ok(columns.iter().zip(keys).map(part).collect::<Result<Vec<_>>>()?.join(", "))
}

/// A null key matches nothing.
fn forget_nulls(ids: &mut [u32], columns: &[ArrayRef]) {
    for nulls in columns.iter().filter_map(|column| column.nulls()) {
        (!nulls.inner()).set_indices().for_each(|row| ids[row] = NO_MATCH);
    }
}

pub struct Table {
    pub schema: Schema,
    pub rows: RecordBatch,
    keys: KeyTable,
    /// Key `k` has the rows `by_key[starts[k]..starts[k + 1]]`. Empty while every key is its own row's number.
    starts: Vec<u32>,
    by_key: Vec<u32>,
}

impl Table {
    pub fn build(level: &Level, schema: &Schema, batches: Vec<RecordBatch>, budget: &mut Budget) -> Result<Self> {
        let what = format!("the table of `{}`", level.held_name);
        let rows = arrow_select::concat::concat_batches(schema.arrow(), &batches).map_err(|cause| {
            Error::failed(format!("{what} is too large: {cause}")).help("use a join, on more nodes")
        })?;
        budget.release(batches.into_iter().map(|batch| batch::size(&batch)).sum());

        let (columns, mut keys) = (key_columns(&rows, schema, &level.held_keys)?, KeyTable::new(&level.held_keys));
        let mut ids = Vec::with_capacity(rows.num_rows());
        const SLICE: usize = 8192;
        for start in (0..rows.num_rows()).step_by(SLICE) {
            let (count, before) = (SLICE.min(rows.num_rows() - start), keys.allocated_bytes());
            ids.extend(
                keys.insert(&columns.iter().map(|column| column.slice(start, count)).collect::<Vec<_>>(), count)?,
            );
            budget.reserve(keys.allocated_bytes() - before + 3 * count * size_of::<u32>(), &what)?;
        }
        forget_nulls(&mut ids, &columns);

        let mut table = Self { schema: schema.clone(), rows, keys, starts: Vec::new(), by_key: Vec::new() };
        if !ids.iter().copied().eq(0..ids.len() as u32) {
            table.group(&mut ids, level, &columns)?;
        }
        Ok(table)
    }

    fn group(&mut self, ids: &mut [u32], level: &Level, columns: &[ArrayRef]) -> Result<()> {
        let mut counts = vec![0; self.keys.len()];
        for step in 0..ids.len() {
            let row = if level.if_repeated == IfRepeated::Last { ids.len() - 1 - step } else { step };
            match (counts.get_mut(ids[row] as usize), level.if_repeated) {
                (None, _) => {}
                (Some(count @ 0), _) | (Some(count), IfRepeated::All) => *count += 1,
                (Some(_), IfRepeated::First | IfRepeated::Last) => ids[row] = NO_MATCH,
                (Some(_), IfRepeated::Fail) => {
                    let key = describe_key(columns, &level.held_keys, row)?;
                    return Err(Error::failed(format!("`{}` has more than one row with {key}", level.held_name))
                        .help("say which to use with `if_repeated: first`, `last` or `all`"));
                }
            }
        }
        let mut total = 0;
        self.starts = counts.iter().chain(&[0]).map(|count| (total += count, total).1).collect();
        self.by_key = vec![0; total as usize];
        // Filling each key's rows from the back turns its end into its start.
        for (row, &id) in ids.iter().enumerate().rev().filter(|&(_, &id)| id != NO_MATCH) {
            self.starts[id as usize] -= 1;
            self.by_key[self.starts[id as usize] as usize] = row as u32;
        }
        Ok(())
    }

    /// For each row of some key columns, the number of its key, or `NO_MATCH`.
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut ids = self.keys.find(columns, rows)?;
        forget_nulls(&mut ids, columns);
        Ok(ids)
    }

    /// Whether every key's number is that of its only row.
    pub fn is_direct(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn rows_of<'a>(&'a self, id: &'a u32) -> &'a [u32] {
        match *id as usize {
            _ if *id == NO_MATCH => &[],
            _ if self.is_direct() => std::slice::from_ref(id),
            key => &self.by_key[self.starts[key] as usize..self.starts[key + 1] as usize],
        }
    }

    pub fn average_row_bytes(&self) -> usize {
        batch::size(&self.rows) / self.rows.num_rows().max(1) + 1
    }
}
