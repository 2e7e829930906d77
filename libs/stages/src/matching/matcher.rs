//! The operator of a match. It builds each level's table in turn, and then takes the streamed input.
//!
//! A batch on its way through the levels is a [`Probe`]. The deepest is always continued first, so rows leave in the
//! order that they came, and a key with a million matches is emitted a batch at a time.

use arrow_array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_select::take::take;
use tutti_record::batch::{self, Projection};
use tutti_record::{Budget, Error, Result, Schema};

use super::table::{NO_MATCH, Table, describe_key, key_columns};
use super::{IfMissing, Level, Origin};
use crate::{Context, Operator, Out, Sizes, Want};

pub struct Matcher {
    levels: Vec<Level>,
    /// What reaches each level, and last what leaves.
    streamed: Vec<Schema>,
    held: Vec<Schema>,
    /// With the most rows that a batch made from each may have.
    tables: Vec<(Table, usize)>,
    arriving: Vec<RecordBatch>,
    budget: Budget,
    sizes: Sizes,
    probes: Vec<Probe>,
    /// Which of the last table's rows were matched, if the others are to be kept.
    matched: Vec<bool>,
    /// After the streamed input has ended, the next of those rows to look at.
    next_unmatched: Option<usize>,
}

struct Probe {
    level: usize,
    batch: RecordBatch,
    keys: Vec<ArrayRef>,
    ids: Vec<u32>,
    /// The next row, and how many of its matches are already out.
    resume: (usize, usize),
}

/// Pairs of rows to emit.
struct Pairs {
    /// `None` stands for every row, once.
    streamed: Option<UInt32Array>,
    held: UInt32Array,
}

impl Matcher {
    pub fn new(levels: Vec<Level>, context: &Context) -> Self {
        Self {
            streamed: [context.inputs[0].clone()].into_iter().chain(levels.iter().map(Level::schema)).collect(),
            held: context.inputs[1..].to_vec(),
            levels,
            tables: Vec::new(),
            arriving: Vec::new(),
            budget: context.budget(),
            sizes: context.sizes,
            probes: Vec::new(),
            matched: Vec::new(),
            next_unmatched: None,
        }
    }

    fn enter(&mut self, level: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        if level == self.levels.len() {
            out.rows(0, batch);
        } else if batch.num_rows() > 0 {
            let keys = key_columns(&batch, &self.streamed[level], &self.levels[level].streamed_keys)?;
            let ids = self.tables[level].0.find(&keys, batch.num_rows())?;
            self.probes.push(Probe { level, batch, keys, ids, resume: (0, 0) });
        }
        Ok(())
    }

    fn next_pairs(&self, probe: &mut Probe, out: &mut Out) -> Result<Pairs> {
        let (level, (table, max_rows)) = (&self.levels[probe.level], &self.tables[probe.level]);
        if table.is_direct()
            && probe.ids.len() <= 2 * max_rows
            && probe.resume == (0, 0)
            && !probe.ids.contains(&NO_MATCH)
        {
            return Ok(Pairs { streamed: None, held: std::mem::take(&mut probe.ids).into() });
        }
        let (mut streamed, mut held, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        let (mut row, mut done) = probe.resume;
        while row < probe.ids.len() && held.len() < *max_rows {
            let matches = match table.rows_of(&probe.ids[row]) {
                [] if level.if_missing == IfMissing::Continue => &[NO_MATCH],
                matches => &matches[done..],
            };
            if matches.is_empty() {
                missing.push(row as u32);
            }
            let count = matches.len().min(max_rows - held.len());
            held.extend_from_slice(&matches[..count]);
            streamed.resize(held.len(), row as u32);
            (row, done) = if count == matches.len() { (row + 1, 0) } else { (row, done + count) };
        }
        probe.resume = (row, done);
        self.set_aside(probe, missing, out)?;

        let nulls = held.contains(&NO_MATCH).then(|| held.iter().map(|&row| row != NO_MATCH).collect::<NullBuffer>());
        let is_whole = streamed.iter().copied().eq(0..probe.ids.len() as u32);
        Ok(Pairs { streamed: (!is_whole).then(|| streamed.into()), held: UInt32Array::new(held.into(), nulls) })
    }

    fn set_aside(&self, probe: &Probe, missing: Vec<u32>, out: &mut Out) -> Result<()> {
        let level = &self.levels[probe.level];
        match (missing.first(), level.if_missing) {
            (None, _) => {}
            (Some(&row), IfMissing::Fail) => {
                let key = describe_key(&probe.keys, &level.streamed_keys, row as usize)?;
                return Err(Error::failed(format!("`{}` has no row for {key}", level.held_name))
                    .help("say what to do with such rows: `if_missing: reject`, `continue` or `drop`"));
            }
            (_, IfMissing::Reject) => {
                let sources =
                    self.streamed[probe.level].indexes_of(level.rejected.iter().map(|chosen| &chosen.from))?;
                let schema = level.rejected.iter().map(|chosen| chosen.column.clone()).collect();
                out.rows(1, batch::take(&Projection::of(sources, &schema).apply(&probe.batch)?, &missing.into())?);
            }
            (_, IfMissing::Drop | IfMissing::Continue) => out.filtered(missing.len()),
        }
        Ok(())
    }

    /// The output of a level. Without a probe, the pairs are held rows on their own.
    fn assemble(&self, level: usize, probe: Option<&Probe>, pairs: &Pairs) -> Result<RecordBatch> {
        let (plan, table, rows) = (&self.levels[level], &self.tables[level].0, pairs.held.len());
        let streamed =
            |array: &ArrayRef| pairs.streamed.as_ref().map_or(Ok(array.clone()), |rows| take(array, rows, None));
        let held = |name: &str| -> Result<ArrayRef> {
            Ok(take(table.rows.column(table.schema.index_of(name)?), &pairs.held, None)?)
        };
        let mut columns = Vec::with_capacity(plan.outputs.len());
        for (column, origin) in &plan.outputs {
            columns.push(match (origin, probe) {
                (Origin::Held(name), _) => held(name)?,
                (Origin::Streamed(name), Some(probe)) => {
                    streamed(probe.batch.column(self.streamed[level].index_of(name)?))?
                }
                (Origin::Streamed(_), None) => new_null_array(&column.ty.arrow(), rows),
                (&Origin::Key(key), Some(probe)) => streamed(&probe.keys[key])?,
                (&Origin::Key(key), None) => {
                    tutti_record::keys::canonical(&held(&plan.held_keys[key].name)?, &column.ty)?
                }
            });
        }
        batch::new(&self.streamed[level + 1], columns, rows)
    }

    fn emit_unmatched(&mut self, start: usize, out: &mut Out) -> Result<()> {
        let level = self.levels.len() - 1;
        let end = self.matched.len().min(start + self.tables[level].1);
        let held = UInt32Array::from_iter_values((start..end).filter(|&row| !self.matched[row]).map(|row| row as u32));
        self.next_unmatched = (end < self.matched.len()).then_some(end);
        out.rows(0, self.assemble(level, None, &Pairs { streamed: None, held })?);
        Ok(())
    }
}

impl Operator for Matcher {
    fn wants(&self) -> Want {
        if self.tables.len() < self.levels.len() {
            Want::Input(self.tables.len() + 1)
        } else if !self.probes.is_empty() || self.next_unmatched.is_some() {
            Want::Work
        } else {
            Want::Any
        }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        if input == 0 {
            return self.enter(0, batch, out);
        }
        // Twice, because the batches are joined into one before they are let go.
        self.budget.reserve(2 * batch::size(&batch), &format!("the rows of `{}`", self.levels[input - 1].held_name))?;
        self.arriving.push(batch);
        Ok(())
    }

    fn end_input(&mut self, input: usize, _: &mut Out) -> Result<()> {
        let Some(level) = input.checked_sub(1) else {
            self.next_unmatched = (!self.matched.is_empty()).then_some(0);
            return Ok(());
        };
        let table =
            Table::build(&self.levels[level], &self.held[level], std::mem::take(&mut self.arriving), &mut self.budget)?;
        if self.levels[level].keeps_unmatched_held {
            self.matched = vec![false; table.rows.num_rows()];
        }
        let max_rows = (self.sizes.batch_bytes / table.average_row_bytes()).clamp(1, self.sizes.batch_rows);
        self.tables.push((table, max_rows));
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(mut probe) = self.probes.pop() else {
            return self.next_unmatched.map_or(Ok(()), |start| self.emit_unmatched(start, out));
        };
        let (level, pairs) = (probe.level, self.next_pairs(&mut probe, out)?);
        if self.levels[level].keeps_unmatched_held {
            pairs.held.iter().flatten().for_each(|row| self.matched[row as usize] = true);
        }
        let batch = self.assemble(level, Some(&probe), &pairs)?;
        if probe.resume.0 < probe.ids.len() {
            self.probes.push(probe);
        }
        self.enter(level + 1, batch, out)
    }
}
