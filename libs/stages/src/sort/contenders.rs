//! Sparing a sort the rows that cannot be among its first few, or by the opposite keys its last.
//!
//! A row is dropped only if its partition has already passed on as many rows as are wanted, each with a lesser key. So
//! the first rows of the sort are the same, however ties are settled.

use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::{ColumnSet, Result};

use crate::routing::router;
use crate::{Composer, Context, Need, Operator, Step, Stream, wanted_and};

/// The keys are held outside the budget, so they must be few and short.
const MOST_ROWS: u64 = 10_000;
const HELD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    Last,
}

/// Narrows a stream of which only so many `rows` are wanted, at one end of its order by `keys`.
pub fn narrow(
    input: Stream,
    keys: &[SortKey],
    end: End,
    rows: Option<u64>,
    composer: &mut dyn Composer,
) -> Result<Stream> {
    let helps = !input.sorted_by.starts_with(keys) && !composer.per_partition() && composer.stays_in_place(&input);
    let Some(rows) = rows.filter(|rows| helps && (1..=MOST_ROWS).contains(rows)) else { return Ok(input) };
    let turn = end == End::Last;
    let turned =
        |key: &SortKey| SortKey { descending: key.descending ^ turn, nulls_last: key.nulls_last ^ turn, ..key.clone() };
    let keys = keys.iter().map(turned).collect();
    let input = composer.arrange(input, Need::Rows)?;
    let shape = input.shape.clone();
    let narrowed = composer.chain(KeepContenders { keys, rows: rows as usize }, input, shape);
    composer.because("the others need not be sorted".into());
    Ok(narrowed)
}

#[derive(Serialize, Deserialize)]
struct KeepContenders {
    keys: Vec<SortKey>,
    rows: usize,
}

#[typetag::serde]
impl Step for KeepContenders {
    fn describe(&self) -> String {
        format!("keep the rows that may be among the {} wanted", self.rows)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.keys.iter().map(|key| &key.column))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (encoder, wanted) = (KeyEncoder::new(&context.inputs[0], &self.keys)?, self.rows);
        let mut least = BinaryHeap::<Vec<u8>>::new();
        let mut contends = move |key: &[u8]| {
            // Keys that differ in their first bytes are in the order of those.
            let key = &key[..key.len().min(HELD_BYTES / wanted)];
            if least.len() < wanted {
                least.push(key.to_vec());
            } else if let Some(mut greatest) = least.peek_mut() {
                if key >= &greatest[..] {
                    return key == &greatest[..];
                }
                key.clone_into(&mut greatest);
            }
            true
        };
        Ok(router(context, move |rows| {
            Ok(encoder.encode(rows)?.iter().map(|key| contends(key.data()).then_some(0)).collect())
        }))
    }
}
