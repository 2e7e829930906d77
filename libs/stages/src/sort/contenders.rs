//! Sparing a sort the rows that cannot be among its first few, or by the opposite keys its last.
//!
//! A row is dropped only if its partition has already passed on as many rows of its group as are wanted, each with a lesser
//! key. So the first rows of the sort are the same, however ties are settled.

use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tutti_record::keys::{KeyEncoder, KeyTable, SortKey, canonical};
use tutti_record::{Column, ColumnSet, Result};

use crate::routing::router;
use crate::{Composer, Context, Need, Operator, Step, Stream, wanted_and};

/// The keys of one group are held outside the budget, so they must be few and short.
const MOST_ROWS: u64 = 10_000;
const HELD_BYTES: usize = 1 << 20;
/// Groups that come after this much is held are not narrowed. The commonest will have come by then.
const GROUPS_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    Last,
}

/// Narrows a stream of which only so many `rows` are wanted, at one end of each group's order by `keys`.
pub fn narrow(
    input: Stream,
    groups: &[Column],
    keys: &[SortKey],
    end: End,
    rows: Option<u64>,
    composer: &mut dyn Composer,
) -> Result<Stream> {
    let is_in_order = input.sorted_by.get(groups.len()..).unwrap_or_default().starts_with(keys);
    let helps = !is_in_order && !composer.per_partition() && composer.stays_in_place(&input);
    let Some(rows) = rows.filter(|rows| helps && (1..=MOST_ROWS).contains(rows)) else { return Ok(input) };
    let turn = end == End::Last;
    let turned =
        |key: &SortKey| SortKey { descending: key.descending ^ turn, nulls_last: key.nulls_last ^ turn, ..key.clone() };
    let keys = keys.iter().map(turned).collect();
    let input = composer.arrange(input, Need::Rows)?;
    let shape = input.shape.clone();
    let narrowed = composer.chain(KeepContenders { groups: groups.to_vec(), keys, rows: rows as usize }, input, shape);
    composer.because("the others need not be sorted".into());
    Ok(narrowed)
}

#[derive(Serialize, Deserialize)]
struct KeepContenders {
    groups: Vec<Column>,
    keys: Vec<SortKey>,
    rows: usize,
}

#[typetag::serde]
impl Step for KeepContenders {
    fn describe(&self) -> String {
        format!("keep the rows that may be among the {} wanted", self.rows)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.groups.iter().map(|key| &key.name).chain(self.keys.iter().map(|key| &key.column)))
    }

    fn holds_rows(&self) -> bool {
        !self.groups.is_empty()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (encoder, groups) = (KeyEncoder::new(&context.inputs[0], &self.keys)?, self.groups.clone());
        let indexes = context.inputs[0].indexes_of(groups.iter().map(|key| &key.name))?;
        let limit = if groups.is_empty() { usize::MAX } else { (context.memory / 2).min(GROUPS_BYTES) };
        let (mut table, mut leaders) = (KeyTable::new(&groups), Leaders { wanted: self.rows, ..Leaders::default() });
        Ok(router(context, move |rows| {
            let columns = indexes.iter().zip(&groups).map(|(&index, key)| canonical(rows.column(index), &key.ty));
            let (columns, count) = (columns.collect::<Result<Vec<_>>>()?, rows.num_rows());
            let has_room = table.allocated_bytes() + leaders.bytes < limit;
            let numbers = if has_room { table.insert(&columns, count)? } else { table.find(&columns, count)? };
            leaders.least.resize(table.len(), BinaryHeap::new());
            let keys = encoder.encode(rows)?;
            let ports = keys.iter().zip(numbers).map(|(key, group)| leaders.admit(group, key.data(), has_room));
            Ok(ports.map(|contends| contends.then_some(0)).collect())
        }))
    }
}

type Key = SmallVec<[u8; 16]>;

#[derive(Default)]
struct Leaders {
    wanted: usize,
    /// By group.
    least: Vec<BinaryHeap<Key>>,
    bytes: usize,
}

impl Leaders {
    /// Whether a row may be among those wanted.
    #[inline]
    fn admit(&mut self, group: u32, key: &[u8], has_room: bool) -> bool {
        let Some(least) = self.least.get_mut(group as usize) else { return true };
        // Keys that differ in their first bytes are in the order of those.
        let key = &key[..key.len().min(HELD_BYTES / self.wanted)];
        if least.len() < self.wanted {
            if has_room {
                // A heap starts with room for four, and then doubles.
                self.bytes += key.len() + size_of::<Key>() * if least.is_empty() { 5 } else { 2 };
                least.push(Key::from_slice(key));
            }
        } else if let Some(mut greatest) = least.peek_mut() {
            if key >= &greatest[..] {
                return key == &greatest[..];
            }
            if has_room || key.len() <= greatest.capacity() {
                self.bytes += key.len().saturating_sub(greatest.len());
                *greatest = Key::from_slice(key);
            }
        }
        true
    }
}
