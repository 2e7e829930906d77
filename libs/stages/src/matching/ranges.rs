//! Matching by inequalities as well as by keys.
//!
//! Each key's rows are sorted by one bound, so that a bisection finds those that meet it. A search walks back through
//! them, and from a row that fails an upper limit skips to the nearest with a higher one. So ranges that do not overlap
//! cost one bisection, also beside a few that span them all.

use std::cmp::Ordering;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::SortOptions;
use serde::{Deserialize, Serialize};
use tutti_record::keys::canonical;
use tutti_record::{Column, Result, Schema, Text};

use super::keys::comparable;
use super::{IfRepeated, Match};

/// An inequality between a streamed column and a held one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bound {
    /// With their common type.
    pub columns: [Column; 2],
    held_is_lower: bool,
    inclusive: bool,
}

impl Bound {
    /// Reads `a <= b`, with any of `<`, `<=`, `>` and `>=`. The streamed column is on the left, unless it can only be
    /// the other one.
    pub fn parse(text: &Text, schemas: [&Schema; 2], at: &Text) -> Result<Self> {
        let sign = text.find(['<', '>']).ok_or_else(|| {
            text.error(format!("`{text}` is not a comparison")).help("write it like `day >= valid_from`")
        })?;
        let (is_greater, inclusive) = (text[sign..].starts_with('>'), text[sign + 1..].starts_with('='));
        let name = |start: usize, end: usize| {
            let start = end - text[start..end].trim_start().len();
            text.part(start..start + text[start..end].trim_end().len())
        };
        let (left, right) = (name(0, sign), name(sign + 1 + usize::from(inclusive), text.len()));
        let fits = |ours: &Text, theirs: &Text| schemas[0].get(ours).is_some() && schemas[1].get(theirs).is_some();
        let is_reversed = !fits(&left, &right) && fits(&right, &left);
        let columns = comparable(if is_reversed { [&right, &left] } else { [&left, &right] }, schemas, at)?;
        Ok(Self { columns, held_is_lower: is_greater != is_reversed, inclusive })
    }
}

/// One side's column of each bound.
pub fn read(bounds: &[Bound], side: usize, rows: &RecordBatch, schema: &Schema) -> Result<Vec<ArrayRef>> {
    let columns = bounds.iter().map(|bound| &bound.columns[side]);
    columns.map(|column| canonical(rows.column(schema.index_of(&column.name)?), &column.ty)).collect()
}

pub struct RangeIndex {
    limits: Vec<ArrayRef>,
    /// The bound that each key's rows are sorted by. Those that meet it come first.
    sorted_by: usize,
    /// An upper bound, and for each row how many of its key's rows there are up to the last before it with a higher limit.
    upper: Option<(usize, Vec<u32>)>,
    /// If only the first or last match is wanted: for each row, that one among it and those before it.
    chosen: Vec<u32>,
}

/// For each bound, whether a streamed row and a held row meet it.
pub struct Tests(Vec<(DynComparator, Ordering, bool)>);

impl Tests {
    fn passes(&self, bound: usize, streamed: usize, held: u32) -> bool {
        let (compare, wanted, inclusive) = &self.0[bound];
        let order = compare(streamed, held as usize);
        order == *wanted || (*inclusive && order.is_eq())
    }
}

impl RangeIndex {
    /// Sorts the rows of each key, which are `by_key[starts[k]..starts[k + 1]]`.
    pub fn new(plan: &Match, limits: Vec<ArrayRef>, starts: &[u32], by_key: &mut [u32]) -> Result<Self> {
        let [lower, upper] =
            [true, false].map(|lower| plan.bounds.iter().position(|bound| bound.held_is_lower == lower));
        let comparator = |bound: usize, descending| {
            make_comparator(&limits[bound], &limits[bound], SortOptions { descending, ..SortOptions::default() })
        };
        let (sorted_by, upper) = (lower.unwrap_or(0), lower.and(upper));
        let (order, rows) = (comparator(sorted_by, lower.is_none())?, limits[0].len());
        let groups = || starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        groups().for_each(|group| by_key[group].sort_unstable_by(|&a, &b| order(a as usize, b as usize)));

        let mut skips = Vec::new();
        if let Some(compare) = upper.map(|bound| comparator(bound, false)).transpose()? {
            skips.resize(rows, 0);
            for group in groups().map(|group| &by_key[group]) {
                for (mut end, &row) in group.iter().enumerate() {
                    while let Some(&before) = group[..end].last()
                        && compare(before as usize, row as usize).is_le()
                    {
                        end = skips[before as usize] as usize;
                    }
                    skips[row as usize] = end as u32;
                }
            }
        }
        let mut chosen = Vec::new();
        if let IfRepeated::First | IfRepeated::Last = plan.if_repeated {
            let choose = if plan.if_repeated == IfRepeated::First { u32::min } else { u32::max };
            chosen.extend(0..rows as u32);
            for pair in groups().flat_map(|group| by_key[group].windows(2)) {
                chosen[pair[1] as usize] = choose(chosen[pair[0] as usize], pair[1]);
            }
        }
        Ok(Self { limits, sorted_by, upper: upper.map(|bound| (bound, skips)), chosen })
    }

    pub fn tests(&self, bounds: &[Bound], streamed: &[ArrayRef]) -> Result<Tests> {
        let test = |((bound, ours), theirs): ((&Bound, &ArrayRef), &ArrayRef)| {
            let wanted = if bound.held_is_lower { Ordering::Greater } else { Ordering::Less };
            Ok((make_comparator(ours, theirs, SortOptions::default())?, wanted, bound.inclusive))
        };
        Ok(Tests(bounds.iter().zip(streamed).zip(&self.limits).map(test).collect::<Result<_>>()?))
    }

    /// Those of one key's `rows` that a streamed row matches, in their own order. Some that `if_repeated` would not
    /// choose may be left out.
    pub fn search<'a>(&self, rows: &[u32], tests: &Tests, streamed: usize, found: &'a mut Vec<u32>) -> &'a [u32] {
        let passes = |bound: usize, row: u32| tests.passes(bound, streamed, row);
        let matches = |&row: &u32| (0..self.limits.len()).all(|bound| passes(bound, row));
        let mut end = rows.partition_point(|&row| passes(self.sorted_by, row));
        found.clear();
        while let Some(&row) = rows[..end].last() {
            if let Some(chosen) = self.chosen.get(row as usize).copied().filter(matches) {
                found.push(chosen);
                break;
            }
            end = match &self.upper {
                Some((bound, skips)) if !passes(*bound, row) => skips[row as usize] as usize,
                _ => {
                    found.extend(Some(row).filter(matches));
                    end - 1
                }
            };
        }
        found.sort_unstable();
        found
    }
}
