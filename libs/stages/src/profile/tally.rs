//! The first step: counts values while they repeat, and deals them to piles by their hash.

use std::ops::Range;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_record::{ColumnSet, Result};

use super::Survey;
use super::counts::{Counts, Hasher, pack};
use super::parcels::{self, NULLS, PILES};
use super::subject::{Speller, Subject, Texts};
use crate::{Context, Operator, Out, Step, Want};

/// A subject's table, and its piles, hold at least and at most about this many bytes.
const BYTES: Range<usize> = 16 << 10..1 << 20;
/// A table that fills without halving its values is passed by for this many times as many.
const RESTING: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct TallyValues(pub Survey);

#[typetag::serde]
impl Step for TallyValues {
    fn describe(&self) -> String {
        "tally each column's values".into()
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.0.subjects.iter().flat_map(|subject| &subject.sources).map(|source| source.column.clone()).collect()
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let hasher = Hasher::of_run(&context.run.token);
        let tally = |subject: &Subject| {
            Ok(Tally {
                subject: subject.clone(),
                columns: context.inputs[0].indexes_of(subject.sources.iter().map(|source| &source.column))?,
                counts: Counts::new(hasher),
                piles: Piles { hasher, packed: Vec::new(), bytes: 0 },
                nulls: 0,
                taken: 0,
                resting: 0,
            })
        };
        Ok(Box::new(Tallier {
            tallies: self.0.subjects.iter().map(tally).collect::<Result<_>>()?,
            speller: Speller::default(),
            limit: (context.memory / 6 / self.0.subjects.len().max(1)).clamp(BYTES.start, BYTES.end),
            has_ended: false,
        }))
    }
}

struct Tallier {
    tallies: Vec<Tally>,
    speller: Speller,
    limit: usize,
    has_ended: bool,
}

struct Tally {
    subject: Subject,
    /// Those of the input that it is spelled from. A batch finds a name by searching all of its own.
    columns: Vec<usize>,
    counts: Counts,
    piles: Piles,
    nulls: u64,
    /// The values that the table has taken since it was empty.
    taken: usize,
    /// How many more values go straight to the piles.
    resting: usize,
}

struct Piles {
    hasher: Hasher,
    /// Empty until it is needed.
    packed: Vec<Vec<u8>>,
    bytes: usize,
}

impl Piles {
    fn opened(&mut self) -> &mut [Vec<u8>] {
        self.packed.resize_with(PILES + 1, Vec::new);
        &mut self.packed
    }

    fn send(&mut self, subject: usize, out: &mut Out) -> Result<()> {
        let filled = self.packed.iter().enumerate().filter(|(_, packed)| !packed.is_empty());
        out.rows(0, parcels::wrap(filled.map(|(pile, packed)| ((subject, pile), &packed[..])))?);
        let usual = 4 * self.bytes.min(BYTES.end) / PILES;
        for packed in &mut self.packed {
            packed.clear();
            packed.shrink_to(usual);
        }
        self.bytes = 0;
        Ok(())
    }
}

#[inline(always)]
fn pile_of(hash: u64) -> usize {
    (hash >> (u64::BITS - PILES.ilog2())) as usize
}

#[inline(always)]
fn each_value(texts: &Texts, mut visit: impl FnMut(Range<usize>)) {
    let nulls = texts.nulls.as_ref().filter(|nulls| nulls.null_count() > 0);
    for (row, ends) in texts.offsets.windows(2).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            visit(ends[0] as usize..ends[1] as usize);
        }
    }
}

impl Tally {
    fn add(&mut self, texts: &Texts, limit: usize) {
        let (hasher, data, rows) = (self.piles.hasher, texts.bytes, texts.offsets.len() - 1);
        self.nulls += texts.nulls.as_ref().map_or(0, |nulls| nulls.null_count() as u64);
        if self.resting > 0 {
            self.resting = self.resting.saturating_sub(rows);
            self.piles.bytes += (texts.offsets[rows] - texts.offsets[0]) as usize + 2 * rows;
            let piles = self.piles.opened();
            return each_value(texts, |value| {
                pack(&mut piles[pile_of(hasher.hash(hasher.key(data, value.clone())))], data, value, 1);
            });
        }
        each_value(texts, |value| {
            let key = hasher.key(data, value.clone());
            self.counts.add(key, hasher.hash(key), &data[value], 1);
        });
        self.taken += rows;
        if self.counts.bytes() > limit {
            self.resting = if self.taken < 2 * self.counts.len() { RESTING * self.taken } else { 0 };
            self.empty_table();
        }
    }

    fn empty_table(&mut self) {
        let (hasher, mut bytes, piles) = (self.piles.hasher, 0, self.piles.opened());
        self.counts.drain(|key, data, value, count| {
            bytes += value.len() + 2;
            pack(&mut piles[pile_of(hasher.hash(key))], data, value, count);
        });
        self.piles.bytes += bytes;
        self.taken = 0;
    }
}

impl Operator for Tallier {
    fn wants(&self) -> Want {
        if self.has_ended && !self.tallies.is_empty() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        for (number, tally) in self.tallies.iter_mut().enumerate() {
            let own = batch.project(&tally.columns)?;
            let texts = self.speller.spell(&tally.subject, &own)?;
            tally.add(&texts, self.limit);
            if tally.piles.bytes > self.limit {
                tally.piles.send(number, out)?;
            }
        }
        Ok(())
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.has_ended = true;
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(mut tally) = self.tallies.pop() else { return Ok(()) };
        tally.empty_table();
        if tally.nulls > 0 {
            pack(&mut tally.piles.opened()[NULLS], &[], 0..0, tally.nulls);
        }
        tally.piles.send(self.tallies.len(), out)
    }
}
