//! Sorting rows where they lie, in the order that [`KeyEncoder`] spells out.
//!
//! A key is a series of lanes, and a lane gives each row a series of digits: integers that compare as the row should.
//! A pass packs the next digits, less their least values, into one word above each row's place and sorts the words.
//! Only rows that still tie get another pass, so later keys are seldom read at all.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SortOptions};

use super::{KeyEncoder, Values};
use crate::Result;
use crate::gather::Pick;

/// So few rows are sorted by comparing them.
const FEW_ROWS: usize = 12;
/// A string's digit holds this many bytes, above three bits for how many are left.
const DIGIT_BYTES: usize = 5;
const SIGN: u64 = 1 << 63;

/// The keys of one batch.
pub struct Sortable {
    lanes: Vec<Lane>,
    /// The memory that it does not share with the batch.
    pub own_bytes: usize,
}

struct Lane {
    values: Digits,
    /// The bits to invert, for a sign or a descending order.
    flip: u64,
}

enum Digits {
    /// 1 for a value and 0 for a null.
    Presence(Option<NullBuffer>),
    Halves(ScalarBuffer<u32>),
    Words(ScalarBuffer<u64>),
    Bytes {
        offsets: ScalarBuffer<i32>,
        bytes: Buffer,
        nulls: Option<NullBuffer>,
    },
}

impl KeyEncoder {
    pub fn sortable(&self, batch: &RecordBatch) -> Result<Sortable> {
        let mut keys = Sortable { lanes: Vec::new(), own_bytes: 0 };
        for key in &self.columns {
            let original = batch.column(key.index);
            let column = key.collation.apply(original);
            if !std::sync::Arc::ptr_eq(&column, original) {
                keys.own_bytes += column.get_buffer_memory_size();
            }
            keys.add(&column, key.nullable, key.options)?;
        }
        Ok(keys)
    }
}

impl Sortable {
    fn add(&mut self, column: &ArrayRef, nullable: bool, options: SortOptions) -> Result<()> {
        let ty = column.data_type();
        if ty.is_nested() {
            let converter = RowConverter::new(vec![SortField::new_with_options(ty.clone(), options)])?;
            let encoded = converter.convert_columns(std::slice::from_ref(column))?.try_into_binary()?;
            self.own_bytes += encoded.get_buffer_memory_size();
            return self.add(&(std::sync::Arc::new(encoded) as _), false, SortOptions::default());
        }
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        if nullable {
            self.lanes.push(Lane { values: Digits::Presence(nulls.clone()), flip: u64::from(!options.nulls_first) });
        }
        let (rows, reverse) = (column.len(), if options.descending { u64::MAX } else { 0 });
        let mut copied = |word: &dyn Fn(usize) -> u64| {
            self.own_bytes += 8 * rows;
            // What lies under a null must not break its tie with another.
            let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            Digits::Words((0..rows).map(|row| if is_null(row) { 0 } else { word(row) }).collect())
        };
        let data = column.to_data();
        let sign = if *ty == DataType::UInt64 { 0 } else { SIGN };
        let lanes = match (ty, ty.primitive_width()) {
            (DataType::Int32 | DataType::Date32, _) if nulls.is_none() => {
                vec![(Digits::Halves(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), rows)), 1 << 31)]
            }
            (_, Some(8)) if nulls.is_none() && !ty.is_floating() => {
                vec![(Digits::Words(ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), rows)), sign)]
            }
            (DataType::Utf8 | DataType::Binary, _) => {
                let offsets =
                    column.as_string_opt::<i32>().map_or_else(|| column.as_binary().offsets(), |s| s.offsets());
                vec![(Digits::Bytes { offsets: offsets.inner().clone(), bytes: data.buffers()[1].clone(), nulls }, 0)]
            }
            _ => match Values::of(column)? {
                Values::Words(bits) if ty.is_floating() => {
                    vec![(copied(&|row| bits[row] as u64 ^ ((bits[row] >> 63) as u64 >> 1)), SIGN)]
                }
                Values::Words(words) => {
                    let sign = if matches!(ty, DataType::Int32 | DataType::Date32) { 1 << 31 } else { sign };
                    let mask = if sign == 1 << 31 { u32::MAX.into() } else { u64::MAX };
                    vec![(copied(&|row| words[row] as u64 & mask), sign)]
                }
                Values::Wide(wide) => {
                    vec![(copied(&|row| (wide[row] >> 64) as u64), SIGN), (copied(&|row| wide[row] as u64), 0)]
                }
                Values::Bytes { .. } => Vec::new(),
            },
        };
        self.lanes.extend(lanes.into_iter().map(|(values, sign)| Lane { values, flip: sign ^ reverse }));
        Ok(())
    }

    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        self.compare_from(0, row, other, other_row)
    }

    #[inline]
    fn compare_from(&self, lane: usize, row: usize, other: &Self, other_row: usize) -> Ordering {
        let mut orderings = self.lanes[lane..].iter().zip(&other.lanes[lane..]).map(|(ours, theirs)| {
            if !matches!(ours.values, Digits::Bytes { .. }) {
                return ours.digit(row, 0).0.cmp(&theirs.digit(other_row, 0).0);
            }
            let ((ours, flip), theirs) = ((ours.text(row), ours.flip), theirs.text(other_row));
            let ordering = ours.0[..ours.1].cmp(&theirs.0[..theirs.1]);
            if flip == 0 { ordering } else { ordering.reverse() }
        });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    }
}

impl Lane {
    /// The row's bytes and all that follow them, and how many are its own.
    #[inline(always)]
    fn text(&self, row: usize) -> (&[u8], usize) {
        match &self.values {
            Digits::Bytes { offsets, bytes, nulls } if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) => {
                (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize)
            }
            _ => (&[], 0),
        }
    }

    /// And whether the row has another.
    #[inline(always)]
    fn digit(&self, row: usize, depth: usize) -> (u64, bool) {
        let (digit, has_more) = match &self.values {
            Digits::Words(words) => (words[row], false),
            Digits::Halves(halves) => (halves[row].into(), false),
            Digits::Presence(nulls) => (nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).into(), false),
            Digits::Bytes { .. } => {
                let (ahead, length) = self.text(row);
                let start = (DIGIT_BYTES * depth).min(length);
                let (ahead, left) = (&ahead[start..], (length - start).min(DIGIT_BYTES + 1));
                let padded = || std::array::from_fn(|at| ahead.get(at).copied().unwrap_or(0));
                let word = u64::from_be_bytes(ahead.first_chunk().copied().unwrap_or_else(padded));
                let own = word & !(u64::MAX >> (8 * left.min(DIGIT_BYTES)));
                (own >> (61 - 8 * DIGIT_BYTES) | left as u64, left > DIGIT_BYTES)
            }
        };
        (digit ^ self.flip, has_more)
    }
}

/// The next digit to look at: its lane, and its place there.
type Cursor = (usize, usize);

/// Sorts rows of some batches. Equal rows keep their order.
pub fn sort(batches: &[&Sortable], picks: &mut [Pick]) {
    let lanes = batches.first().map_or(0, |batch| batch.lanes.len());
    let mut passes = Passes { batches, lanes, digits: Vec::new(), words: Vec::new(), before: Vec::new() };
    let mut tied: Vec<(Range<usize>, Cursor)> = vec![(0..picks.len(), (0, 0))];
    while let Some((range, cursor)) = tied.pop() {
        let start = range.start;
        passes.sort(&mut picks[range], cursor, |run, cursor| tied.push((start + run.start..start + run.end, cursor)));
    }
}

struct Passes<'a> {
    batches: &'a [&'a Sortable],
    lanes: usize,
    digits: Vec<u64>,
    words: Vec<u64>,
    before: Vec<Pick>,
}

impl Passes<'_> {
    /// Sorts by the next digits, and passes on each long run of rows that they leave tied.
    fn sort(&mut self, picks: &mut [Pick], mut cursor: Cursor, mut still_tied: impl FnMut(Range<usize>, Cursor)) {
        if picks.len() <= FEW_ROWS {
            return self.sort_few(picks, cursor);
        }
        let place_bits = bits(picks.len() as u64 - 1);
        self.pack(picks, &mut cursor, place_bits);
        (0..).zip(&mut self.words).for_each(|(place, word)| *word = *word << place_bits | place);
        // This sort, unlike the unstable one, merges the runs that are in order already.
        self.words.sort();
        picks.clone_into(&mut self.before);
        for (pick, word) in picks.iter_mut().zip(&self.words) {
            *pick = self.before[(word & ((1 << place_bits) - 1)) as usize];
        }
        if cursor.0 == self.lanes {
            return;
        }
        let mut start = 0;
        for run in self.words.chunk_by(|a, b| (a ^ b) >> place_bits == 0) {
            match run.len() {
                1 => {}
                ..=FEW_ROWS => self.sort_few(&mut picks[start..start + run.len()], cursor),
                _ => still_tied(start..start + run.len(), cursor),
            }
            start += run.len();
        }
    }

    fn sort_few(&self, picks: &mut [Pick], (lane, _): Cursor) {
        let keys = |pick: &Pick| self.batches[pick.0 as usize];
        picks.sort_by(|a, b| keys(a).compare_from(lane, a.1 as usize, keys(b), b.1 as usize));
    }

    /// Fills `words` with as many digits as are worth having, and moves the cursor past those that fit whole.
    fn pack(&mut self, picks: &[Pick], cursor: &mut Cursor, place_bits: u32) {
        self.words.clear();
        self.words.resize(picks.len(), 0);
        let mut room = u64::BITS - place_bits;
        // With many more keys than rows, few will tie.
        let enough = room.saturating_sub(place_bits + 12);
        while cursor.0 < self.lanes && room > enough {
            let (mut least, mut greatest, mut has_more) = (u64::MAX, 0, false);
            let (lane, depth) = *cursor;
            self.digits.clear();
            self.digits.extend(picks.iter().map(|&(batch, row)| {
                let (digit, more) = self.batches[batch as usize].lanes[lane].digit(row as usize, depth);
                (least, greatest, has_more) = (least.min(digit), greatest.max(digit), has_more | more);
                digit
            }));
            let needed = bits(greatest - least);
            let taken = needed.min(room);
            for (word, digit) in self.words.iter_mut().zip(&self.digits) {
                *word = *word << taken | (digit - least) >> (needed - taken);
            }
            room -= taken;
            if taken == needed {
                *cursor = match has_more {
                    true if needed == 0 => (lane, self.first_unshared_digit(picks, lane, depth + 1)),
                    true => (lane, depth + 1),
                    false => (lane + 1, 0),
                };
            }
        }
    }

    /// Finds in one pass where strings that agree before `depth`, as paths and addresses often do, stop agreeing.
    fn first_unshared_digit(&self, picks: &[Pick], lane: usize, depth: usize) -> usize {
        let rest = |&(batch, row): &Pick| {
            let (ahead, length) = self.batches[batch as usize].lanes[lane].text(row as usize);
            &ahead[DIGIT_BYTES * depth..length]
        };
        let mut shared = rest(&picks[0]);
        for other in picks.iter().map(rest) {
            if !other.starts_with(shared) {
                shared = &shared[..shared.iter().zip(other).take_while(|(a, b)| a == b).count()];
            }
            if shared.len() <= DIGIT_BYTES {
                return depth;
            }
        }
        // A digit also says whether a byte follows it.
        depth + (shared.len() - 1) / DIGIT_BYTES
    }
}

fn bits(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}
