//! The least or greatest string, raw value or boolean of each group.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray};
use smallvec::SmallVec;
use tutti_record::gather::{offsets_and_bytes, prefetch};
use tutti_record::text::as_strings;
use tutti_record::{Error, Result, Type};

use super::states::{AHEAD, Accumulator, fetch};

type Value = SmallVec<[u8; 16]>;

pub struct ByteExtremes {
    /// The first bytes of each value, which settle most comparisons. They are inverted where the least wins, so a
    /// smaller number always loses.
    heads: Vec<u64>,
    best: Vec<Option<Value>>,
    /// Of the values that do not fit in place.
    bytes: usize,
    wins: Ordering,
    ty: Type,
}

impl ByteExtremes {
    pub fn new(wins: Ordering, ty: Type) -> Self {
        Self { heads: Vec::new(), best: Vec::new(), bytes: 0, wins, ty }
    }

    /// Of the first `length` bytes of `ahead`.
    #[inline(always)]
    fn head(&self, ahead: &[u8], length: usize) -> u64 {
        let padded = || std::array::from_fn(|at| ahead.get(at).copied().unwrap_or(0));
        let beyond = u64::MAX.unbounded_shr(8 * length.min(8) as u32);
        let head = u64::from_be_bytes(ahead.first_chunk().copied().unwrap_or_else(padded)) & !beyond;
        if self.wins == Ordering::Less { !head } else { head }
    }

    #[inline(always)]
    fn offer(&mut self, group: usize, ahead: &[u8], length: usize) {
        let (head, own) = (self.head(ahead, length), self.heads[group]);
        let (value, best) = (&ahead[..length], &mut self.best[group]);
        if head > own || (head == own && best.as_ref().is_none_or(|best| value.cmp(best) == self.wins)) {
            let outside = |value: &Value| if value.spilled() { value.len() } else { 0 };
            let value = Value::from_slice(value);
            self.heads[group] = head;
            self.bytes += outside(&value);
            self.bytes -= best.replace(value).as_ref().map_or(0, outside);
        }
    }
}

impl Accumulator for ByteExtremes {
    fn grow(&mut self, groups: usize) {
        self.heads.resize(groups, 0);
        self.best.resize(groups, None);
    }

    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let (values, nulls) = (&arguments[0], arguments[0].nulls());
        let rows = groups.iter().enumerate().filter(|&(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(row)));
        if let Some(truths) = values.as_boolean_opt() {
            rows.for_each(|(row, &group)| self.offer(group as usize, &[truths.value(row).into()], 1));
            return Ok(());
        }
        let (offsets, bytes) = offsets_and_bytes(values);
        let value = |row: usize| (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
        fetch(&self.heads, groups);
        // Most values lose by their heads, so only the groups of the others are fetched whole.
        let (mut hopeful, mut count) = (vec![0; groups.len()], 0);
        for (row, &group) in rows {
            let (ahead, length) = value(row);
            hopeful[count] = row;
            count += usize::from(self.head(ahead, length) >= self.heads[group as usize]);
        }
        for (at, &row) in hopeful[..count].iter().enumerate() {
            prefetch(hopeful.get(at + AHEAD).and_then(|&row| self.best.get(groups[row] as usize)));
            let (ahead, length) = value(row);
            self.offer(groups[row] as usize, ahead, length);
        }
        Ok(())
    }

    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        let values = self.best[groups].iter().map(Option::as_deref);
        Ok(match self.ty {
            Type::Bool => Arc::new(values.map(|value| value.map(|value| value == [1])).collect::<BooleanArray>()),
            Type::String(_) => {
                Arc::new(as_strings(&values.collect()).ok_or_else(|| Error::internal("a string is not UTF-8"))?)
            }
            _ => Arc::new(values.collect::<BinaryArray>()),
        })
    }

    fn bytes(&self) -> usize {
        self.best.capacity() * (size_of::<Option<Value>>() + size_of::<u64>()) + self.bytes
    }
}
