//! Matching by inequalities as well as by keys.
//!
//! Each key's rows are sorted by one lower limit, and each knows the highest upper limit so far. A search bisects by the
//! first and walks back until the second says that nothing earlier can match, so ranges that do not overlap cost one
//! bisection.

use std::cmp::Ordering;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_schema::SortOptions;
use serde::{Deserialize, Serialize};
use tutti_record::keys::canonical;
use tutti_record::{Column, Result, Schema, Text};

use super::keys::comparable;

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
    /// The bound that each key's rows are sorted by.
    lower: Option<usize>,
    /// A bound, and for each row the one with the highest such limit among it and those before it.
    upper: Option<(usize, Vec<u32>)>,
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
    pub fn new(bounds: &[Bound], limits: Vec<ArrayRef>, starts: &[u32], by_key: &mut [u32]) -> Result<Self> {
        let [lower, upper] = [true, false].map(|lower| bounds.iter().position(|bound| bound.held_is_lower == lower));
        let comparator = |bound: usize| make_comparator(&limits[bound], &limits[bound], SortOptions::default());
        let groups = || starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        if let Some(compare) = lower.map(comparator).transpose()? {
            groups().for_each(|group| by_key[group].sort_unstable_by(|&a, &b| compare(a as usize, b as usize)));
        }
        let mut highest = Vec::new();
        if let Some(compare) = upper.map(comparator).transpose()? {
            highest.extend(0..limits[0].len() as u32);
            for pair in groups().flat_map(|group| by_key[group].windows(2)) {
                let (so_far, row) = (highest[pair[0] as usize], pair[1] as usize);
                if compare(so_far as usize, row).is_gt() {
                    highest[row] = so_far;
                }
            }
        }
        Ok(Self { limits, lower, upper: upper.map(|bound| (bound, highest)) })
    }

    pub fn tests(&self, bounds: &[Bound], streamed: &[ArrayRef]) -> Result<Tests> {
        let test = |((bound, ours), theirs): ((&Bound, &ArrayRef), &ArrayRef)| {
            let wanted = if bound.held_is_lower { Ordering::Greater } else { Ordering::Less };
            Ok((make_comparator(ours, theirs, SortOptions::default())?, wanted, bound.inclusive))
        };
        Ok(Tests(bounds.iter().zip(streamed).zip(&self.limits).map(test).collect::<Result<_>>()?))
    }

    /// Those of one key's `rows` that a streamed row matches, in their own order.
    pub fn search<'a>(&self, rows: &[u32], tests: &Tests, streamed: usize, found: &'a mut Vec<u32>) -> &'a [u32] {
        let passes = |bound: usize, row: u32| tests.passes(bound, streamed, row);
        let end = self.lower.map_or(rows.len(), |bound| rows.partition_point(|&row| passes(bound, row)));
        let may_match =
            |&row: &u32| self.upper.as_ref().is_none_or(|(bound, highest)| passes(*bound, highest[row as usize]));
        let candidates = rows[..end].iter().rev().copied().take_while(may_match);
        found.clear();
        found.extend(candidates.filter(|&row| (0..self.limits.len()).all(|bound| passes(bound, row))));
        found.sort_unstable();
        found
    }
}
