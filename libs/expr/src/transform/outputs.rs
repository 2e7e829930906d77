//! Routing a frame's rows to the outputs, and deriving their columns.
//!
//! A row that fails goes to no output. Under DataStage's rules, outputs before the one that failed keep it.

use std::cell::OnceCell;
use std::rc::Rc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::{FilterBuilder, FilterPredicate};
use tutti_record::{Error, Result, Schema, batch, secrets};

use super::program::Derived;
use super::run::{Failure, Ledger, Produced, Wanted};
use super::{Program, REJECT_REASON};
use crate::data::Vector;
use crate::eval::{Cursor, Frame, on_arrays, split};
use crate::expr::{Op, Slot};
use crate::runtime::{Bent, Gravity};

pub struct Outputs {
    ports: Vec<Port>,
    rejects: Option<Schema>,
}

struct Port {
    /// `None` if nothing is connected.
    schema: Option<Schema>,
    columns: Vec<Planned>,
    condition_counts: bool,
    /// Whether anything reads its row numbers.
    is_numbered: bool,
    counter: Counter,
    total: u64,
}

/// A column that is evaluated.
struct Planned {
    derived: Derived,
    is_wanted: bool,
    how: How,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    /// The input's array serves as it is.
    Copied(usize),
    Derived,
    /// Needs the output row number, so it waits until the failed rows are known.
    Numbered,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    group: i64,
    count: i64,
}

impl Counter {
    fn next(&mut self, group: i64) -> i64 {
        *self = Self { group, count: if self.group == group { self.count + 1 } else { 1 } };
        self.count
    }
}

/// The rows that an output takes, and its values for them.
struct Chosen {
    rows: Vec<u32>,
    values: Vec<Option<Values>>,
}

#[derive(Clone)]
enum Values {
    Chosen(Vector),
    /// For every row of the frame.
    All(ArrayRef),
}

impl Chosen {
    /// Leaves out the rows that failed at or before `order`.
    fn drop_failed(&mut self, ledger: &Ledger, order: usize) -> Result<()> {
        let failed = ledger.failures.iter().filter(|(_, failure)| failure.order <= order);
        let places: Vec<usize> = failed.filter_map(|(row, _)| self.rows.binary_search(row).ok()).collect();
        if !places.is_empty() {
            let mut keep = vec![1; self.rows.len()];
            places.into_iter().for_each(|place| keep[place] = 0);
            let kept = split(0..keep.len() as u32, &keep, 1);
            for values in self.values.iter_mut().flatten() {
                if let Values::Chosen(vector) = values {
                    *vector = vector.gather(&kept)?;
                }
            }
            self.rows = kept.iter().map(|&place| self.rows[place as usize]).collect();
        }
        Ok(())
    }

    fn within(&self, frame: &Frame) -> Option<&[u32]> {
        (self.rows.len() < frame.rows).then_some(&self.rows)
    }
}

impl Outputs {
    pub fn new(program: &Program, wanted: &Wanted) -> Self {
        let port = |(index, output): (usize, &super::program::CheckedOutput)| {
            let schema = wanted.outputs[index].as_ref().map(|names| program.schema(index).keep(names));
            let evaluated = output.columns.iter().filter(|column| program.is_evaluated(index, column, wanted));
            let columns = evaluated.map(|(column, derived)| Planned {
                is_wanted: schema.as_ref().is_some_and(|schema| schema.get(&column.name).is_some()),
                how: match derived.expr.op {
                    Op::Slot(Slot::Input(at)) if program.spec.input[at].ty.arrow() == column.ty.arrow() => {
                        How::Copied(at)
                    }
                    _ if derived.expr.uses(Slot::OutputRowNumber) => How::Numbered,
                    _ => How::Derived,
                },
                derived: derived.clone(),
            });
            let condition_counts = output.condition.as_ref().is_some_and(|each| each.expr.uses(Slot::OutputRowNumber));
            let columns: Vec<_> = columns.collect();
            let is_numbered = condition_counts
                || columns.iter().any(|column| column.how == How::Numbered)
                || (index == 0 && program.variables_count_output());
            Port { columns, schema, condition_counts, is_numbered, counter: Counter::default(), total: 0 }
        };
        let rejects = wanted.rejects.as_ref().map(|names| program.reject_schema().keep(names));
        Self { ports: program.outputs.iter().enumerate().map(port).collect(), rejects }
    }

    /// The number that the first output's next row will have, if it is of this group.
    pub fn next_number(&self, group: i64) -> i64 {
        self.ports.first().map(|port| port.counter).unwrap_or_default().next(group)
    }

    pub fn produce(&mut self, program: &Program, frame: &Rc<Frame>, ledger: &mut Ledger) -> Result<Produced> {
        let order = |index: usize| program.variables.len() + index;
        let undone_by = |index| if program.runtime.table().drops_failed_rows { order(index) } else { usize::MAX };
        let mut all: Vec<Chosen> = Vec::new();
        for (index, port) in self.ports.iter().enumerate() {
            let mut chosen = Chosen { rows: (0..frame.rows as u32).collect(), values: vec![None; port.columns.len()] };
            if program.spec.outputs[index].otherwise {
                chosen.rows = split(chosen.rows.into_iter(), &reached(frame, all.iter()), 0);
            }
            chosen.drop_failed(ledger, usize::MAX)?;
            if let Some(condition) = program.outputs[index].condition.as_ref().filter(|_| !chosen.rows.is_empty()) {
                chosen.rows = port.select(program, condition, order(index), frame, &chosen, ledger)?;
                chosen.drop_failed(ledger, usize::MAX)?;
            }
            port.derive(How::Derived, program, order(index), frame, &mut chosen, ledger)?;
            all.push(chosen);
        }
        for (index, (port, chosen)) in self.ports.iter_mut().zip(&mut all).enumerate() {
            if port.is_numbered {
                chosen.drop_failed(ledger, undone_by(index))?;
                let (mut numbered, mut numbers) = (Frame::clone(frame), vec![0; frame.rows]);
                let groups = frame.get(Slot::Group)?;
                for &row in &chosen.rows {
                    numbers[row as usize] = port.counter.next(groups.unscaled(row as usize) as i64);
                }
                numbered.set(Slot::OutputRowNumber, numbers.into());
                port.derive(How::Numbered, program, order(index), &numbered, chosen, ledger)?;
            }
        }
        for (index, chosen) in all.iter_mut().enumerate() {
            chosen.drop_failed(ledger, undone_by(index))?;
        }
        let mut produced = Produced { filtered: self.count_filtered(frame, &all, ledger), ..Produced::default() };
        self.dispose_of_failures(program, frame, ledger, &mut produced)?;
        for (index, (port, chosen)) in self.ports.iter_mut().zip(all).enumerate() {
            let output = &program.spec.outputs[index];
            port.total += chosen.rows.len() as u64;
            if let Some(limit) = output.abort_after.filter(|limit| port.total >= *limit) {
                let name =
                    if output.name.is_empty() { "the output".into() } else { format!("output `{}`", output.name) };
                let message = format!("{name} reached its limit, `abort_after: {limit}`");
                return Err(Error::failed(message).at(output.name.place.clone()));
            }
            produced.batches.extend(port.batch(frame, chosen)?.map(|batch| (index, batch)));
        }
        Ok(produced)
    }

    /// The rows that neither failed nor reached an output that is connected.
    fn count_filtered(&self, frame: &Frame, all: &[Chosen], ledger: &Ledger) -> usize {
        let connected = all.iter().zip(&self.ports).filter(|(_, port)| port.schema.is_some()).map(|(chosen, _)| chosen);
        if all.len() == 1 {
            return frame.rows - ledger.failures.len() - connected.map(|chosen| chosen.rows.len()).sum::<usize>();
        }
        let mut reached = reached(frame, connected);
        ledger.failures.keys().for_each(|&row| reached[row as usize] = 1);
        reached.iter().filter(|reached| **reached == 0).count()
    }

    fn dispose_of_failures(
        &self,
        program: &Program,
        frame: &Frame,
        ledger: &mut Ledger,
        produced: &mut Produced,
    ) -> Result<()> {
        let failures = std::mem::take(&mut ledger.failures);
        let has_a_way_out = self.rejects.is_some() || program.runtime.table().drops_failed_rows;
        // A loop's frame has a row for each pass, not for each input row.
        let error = |row: u32, failure: &Failure| {
            failure.error().in_row(program.spec.looping.is_none().then_some(row as usize))
        };
        match failures.iter().find(|(_, failure)| !has_a_way_out || failure.fault.gravity() == Gravity::Fatal) {
            Some((&row, failure)) if failure.fault.gravity() == Gravity::Fatal => return Err(error(row, failure)),
            Some((&row, failure)) => {
                let stage = &program.runtime.run.stage;
                let stage = if stage.is_empty() { "STAGE" } else { stage };
                return Err(error(row, failure)
                    .help(format!("to keep such rows and go on, read `{stage}.rejects` with another stage")));
            }
            None if failures.is_empty() => return Ok(()),
            None => {}
        }
        let Some(schema) = &self.rejects else {
            produced.filtered += failures.len();
            for failure in failures.values() {
                ledger.count(
                    &failure.label,
                    Bent { how: "dropped", count: 1, examples: vec![failure.fault.message().into()] },
                );
            }
            return Ok(());
        };
        let rows = UInt32Array::from_iter_values(failures.keys().copied());
        let column = |name: &str| -> Result<ArrayRef> {
            Ok(match name {
                REJECT_REASON => secrets::reasons(failures.values().map(|each| each.reason())),
                _ => arrow_select::take::take(input(frame, program.spec.input.index_of(name)?)?, &rows, None)?,
            })
        };
        produced.rejects = Some(batch::new(schema, schema.names().map(column).collect::<Result<_>>()?, rows.len())?);
        Ok(())
    }
}

/// 1 for each row of the frame that any of the outputs took.
fn reached<'a>(frame: &Frame, outputs: impl Iterator<Item = &'a Chosen>) -> Vec<i64> {
    let mut reached = vec![0; frame.rows];
    outputs.flat_map(|chosen| &chosen.rows).for_each(|&row| reached[row as usize] = 1);
    reached
}

fn input(frame: &Frame, column: usize) -> Result<&ArrayRef> {
    frame.arrays[column].as_ref().ok_or_else(|| Error::internal("a column was pruned but is needed"))
}

impl Port {
    /// Those of the candidates for which the condition holds.
    fn select(
        &self,
        program: &Program,
        condition: &Derived,
        order: usize,
        frame: &Rc<Frame>,
        candidates: &Chosen,
        ledger: &mut Ledger,
    ) -> Result<Vec<u32>> {
        if !self.condition_counts {
            let truths = ledger.evaluate(program, condition, order, frame, candidates.within(frame))?.truth();
            return Ok(split(candidates.rows.iter().copied(), &truths, 1));
        }
        let (mut cursor, mut counter) = (Cursor { frame: frame.clone(), ..Cursor::default() }, self.counter);
        let (groups, mut rows) = (frame.get(Slot::Group)?, Vec::new());
        for &row in &candidates.rows {
            let mut if_taken = counter;
            (cursor.row, cursor.output_row) = (row as usize, if_taken.next(groups.unscaled(row as usize) as i64));
            cursor.iteration = frame.get(Slot::Iteration).map_or(0, |passes| passes.unscaled(row as usize) as i64);
            match cursor.evaluate(&condition.expr, &program.runtime) {
                Ok(holds) if holds.is_true() => {
                    counter = if_taken;
                    rows.push(row);
                }
                Ok(_) => {}
                Err(fault) => ledger.fail(row, order, fault, condition),
            }
        }
        ledger.charge(program, condition);
        Ok(rows)
    }

    fn derive(
        &self,
        how: How,
        program: &Program,
        order: usize,
        frame: &Frame,
        chosen: &mut Chosen,
        ledger: &mut Ledger,
    ) -> Result<()> {
        for (at, column) in self.columns.iter().enumerate() {
            if column.how == how && !chosen.rows.is_empty() {
                let (expr, takes_most) = (&column.derived.expr, 2 * chosen.rows.len() > frame.rows);
                let values = match takes_most.then(|| on_arrays(expr, frame)).flatten() {
                    Some(all) => Values::All(all),
                    None => {
                        Values::Chosen(ledger.evaluate(program, &column.derived, order, frame, chosen.within(frame))?)
                    }
                };
                chosen.values[at] = column.is_wanted.then_some(values);
            }
        }
        Ok(())
    }

    fn batch(&self, frame: &Frame, chosen: Chosen) -> Result<Option<RecordBatch>> {
        let Some(schema) = self.schema.as_ref().filter(|_| !chosen.rows.is_empty()) else { return Ok(None) };
        let (rows, predicate) = (chosen.rows.len(), OnceCell::new());
        let chosen_of = |all: &ArrayRef| match rows == frame.rows {
            true => Ok(all.clone()),
            false => Ok(predicate.get_or_init(|| predicate_of(&chosen.rows, frame.rows)).filter(all)?),
        };
        let array = |(column, values): (&Planned, &Option<Values>)| match (column.how, values) {
            (How::Copied(at), _) => chosen_of(input(frame, at)?),
            (_, Some(Values::All(all))) => chosen_of(all),
            (_, Some(Values::Chosen(vector))) => vector.to_arrow(&column.derived.expr.ty, rows),
            (_, None) => Err(Error::internal("a column was not derived")),
        };
        let arrays = self.columns.iter().zip(&chosen.values).filter(|(column, _)| column.is_wanted).map(array);
        batch::new(schema, arrays.collect::<Result<_>>()?, rows).map(Some)
    }
}

fn predicate_of(rows: &[u32], of: usize) -> FilterPredicate {
    let (mut words, mut word, mut current) = (vec![0_u64; of.div_ceil(64)], 0, 0);
    for &row in rows {
        let index = row as usize / 64;
        word = if index == current { word } else { 0 } | 1 << (row % 64);
        (words[index], current) = (word, index);
    }
    FilterBuilder::new(&BooleanArray::new(BooleanBuffer::new(words.into(), 0, of), None)).optimize().build()
}
