//! The least or greatest string, raw value or boolean of each group.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray};
use tutti_record::gather::offsets_and_bytes;
use tutti_record::text::as_strings;
use tutti_record::{Error, Result, Type};

use super::states::Accumulator;

pub struct ByteExtremes {
    /// The first bytes of each value, which settle most comparisons. They are inverted where the least wins, so a
    /// smaller number always loses.
    heads: Vec<u64>,
    best: Vec<Option<Box<[u8]>>>,
    bytes: usize,
    wins: Ordering,
    ty: Type,
}

impl ByteExtremes {
    pub fn new(wins: Ordering, ty: Type) -> Self {
        Self { heads: Vec::new(), best: Vec::new(), bytes: 0, wins, ty }
    }

    /// The value is the first `length` bytes of `ahead`.
    #[inline(always)]
    fn offer(&mut self, group: usize, ahead: &[u8], length: usize) {
        let padded = || std::array::from_fn(|at| ahead.get(at).copied().unwrap_or(0));
        let beyond = u64::MAX.unbounded_shr(8 * length.min(8) as u32);
        let head = u64::from_be_bytes(ahead.first_chunk().copied().unwrap_or_else(padded)) & !beyond;
        let head = if self.wins == Ordering::Less { !head } else { head };
        if head < self.heads[group] {
            return;
        }
        let (value, best) = (&ahead[..length], &mut self.best[group]);
        if head > self.heads[group] || best.as_ref().is_none_or(|best| value.cmp(best) == self.wins) {
            self.heads[group] = head;
            self.bytes += length;
            self.bytes -= best.replace(value.into()).map_or(0, |old| old.len());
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
        for (row, &group) in rows {
            self.offer(group as usize, &bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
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
        self.best.capacity() * (size_of::<Box<[u8]>>() + size_of::<u64>()) + self.bytes
    }
}
