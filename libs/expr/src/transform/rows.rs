//! The row loop: carried variables, and the stage's `loop` with its row cache.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use tutti_record::{Error, Result};

use super::Program;
use super::program::Derived;
use super::run::{Failure, Ledger};
use super::scan::Scan;
use super::variables::{Mode, Variable};
use crate::data::{Lane, MAX_COLUMN_BYTES, Value, Vector, too_long};
use crate::eval::{Cursor, Frame, RowCache};
use crate::expr::Slot;
use crate::runtime::Gravity;

/// A loop yields once its variables hold this much text.
const YIELD_BYTES: usize = 1 << 20;

pub struct RowLoop {
    cursor: Cursor,
    /// The live variables of [`Mode::Row`] and of [`Mode::Loop`], with their initial values.
    stage: Vec<(usize, Value)>,
    looped: Vec<(usize, Value)>,
    /// The values of both, for each row of the frame that is being made.
    collected: Vec<Vec<Value>>,
    scan: Option<Scan>,
    group: i64,
    /// Failures of the input frame's rows, in a stage with a `loop`.
    earlier: BTreeMap<u32, Failure>,
    /// The passes for the current row that fetched no saved row; `None` between rows.
    passes: Option<u64>,
    was_saved: bool,
    batch_rows: usize,
}

/// The rows that a loop makes.
#[derive(Default)]
struct Expansion {
    own_rows: Vec<u32>,
    iterations: Vec<i64>,
    frames: Vec<Rc<Frame>>,
    /// Where each row's input columns are: an index of `frames`, and a row.
    inputs: Vec<(usize, usize)>,
    bytes: usize,
    filtered: usize,
}

impl RowLoop {
    pub fn initial(program: &Program, variable: &Variable, cursor: &mut Cursor) -> Result<Value> {
        cursor.evaluate(&variable.initial, &program.runtime).map_err(|fault| {
            let message = format!("the initial value of `{}`: {}", variable.name, fault.message());
            Error::failed(message).at(variable.derived.place.clone())
        })
    }

    pub fn new(program: &Program, live: &HashSet<Slot>, batch_rows: usize, cache: RowCache) -> Result<Self> {
        let mut cursor = Cursor { registers: vec![None; program.variables.len()], cache, ..Cursor::default() };
        let mut initials = |mode: Mode| -> Result<Vec<_>> {
            let all = program.variables.iter().enumerate();
            let chosen =
                all.filter(|(index, variable)| variable.mode == mode && live.contains(&Slot::Variable(*index)));
            chosen.map(|(index, variable)| Ok((index, Self::initial(program, variable, &mut cursor)?))).collect()
        };
        let (stage, looped) = (initials(Mode::Row)?, initials(Mode::Loop)?);
        let (collected, earlier) = (vec![Vec::new(); stage.len() + looped.len()], BTreeMap::new());
        Ok(Self {
            scan: Scan::plan(program, &stage),
            cursor,
            stage,
            looped,
            collected,
            group: -1,
            earlier,
            passes: None,
            was_saved: false,
            batch_rows,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.cursor.row < self.cursor.frame.rows
    }

    /// Tells the variables what `OutputRowNumber()` is.
    pub fn set_output_row(&mut self, number: i64) {
        self.cursor.output_row = number;
    }

    #[inline]
    fn enter_group(&mut self, group: i64) {
        if std::mem::replace(&mut self.group, group) != group {
            reset(&mut self.cursor, &self.stage);
        }
    }

    #[inline]
    fn collect(&mut self) {
        for ((index, _), values) in self.stage.iter().chain(&self.looped).zip(&mut self.collected) {
            values.push(self.cursor.registers[*index].clone().unwrap_or_default());
        }
    }

    fn set_collected(&mut self, program: &Program, frame: &mut Frame) -> Result<()> {
        for ((index, _), values) in self.stage.iter().chain(&self.looped).zip(&mut self.collected) {
            let derived = &program.variables[*index].derived;
            let vector = Vector::from_values(values, &derived.expr.ty);
            frame.set(
                Slot::Variable(*index),
                vector.map_err(|error| error.context(&derived.label).at(derived.place.clone()))?,
            );
            values.clear();
        }
        Ok(())
    }

    /// Adds the carried variables to the frame of a stage that has no `loop`.
    pub fn carry(&mut self, program: &Program, frame: Frame, ledger: &mut Ledger) -> Result<Frame> {
        if self.stage.is_empty() {
            return Ok(frame);
        }
        let (groups, mut bytes) = (frame.get(Slot::Group)?.clone(), 0);
        let scan = self.scan.as_ref().filter(|_| ledger.failures.is_empty());
        if let Some(frame) = scan.and_then(|scan| scan.run(program, &frame, &mut self.cursor.registers, self.group)) {
            self.group = groups.ints()[frame.rows - 1];
            return Ok(frame);
        }
        let has_text =
            self.stage.iter().any(|(index, _)| Lane::of(&program.variables[*index].derived.expr.ty) == Lane::Bytes);
        self.cursor.frame = Rc::new(frame);
        for (row, &group) in groups.ints().iter().enumerate() {
            self.enter_group(group);
            self.cursor.row = row;
            let stop = ledger.failures.get(&(row as u32)).map_or(usize::MAX, |failure| failure.order);
            assign(program, &mut self.cursor, &self.stage, stop, row as u32, ledger)?;
            self.collect();
            if has_text {
                bytes += self.text_bytes();
                if bytes > MAX_COLUMN_BYTES {
                    return Err(too_long().context("the carried variables"));
                }
            }
        }
        let mut frame = Rc::unwrap_or_clone(std::mem::take(&mut self.cursor.frame));
        self.set_collected(program, &mut frame)?;
        Ok(frame)
    }

    fn text_bytes(&self) -> usize {
        self.cursor.registers.iter().flatten().map(|value| value.bytes().len()).sum()
    }

    /// Gives the `loop` the frame of `batch` to work through.
    pub fn begin(&mut self, frame: Frame, failures: BTreeMap<u32, Failure>, batch: &RecordBatch) -> Result<()> {
        (self.cursor.frame, self.cursor.row, self.cursor.current) = (Rc::new(frame), 0, None);
        self.earlier = failures;
        self.cursor.cache.turn_to(batch)
    }

    /// The next rows of the `loop`, and how many input rows made none.
    pub fn expand(&mut self, program: &Program, ledger: &mut Ledger) -> Result<(Frame, usize)> {
        let condition = program.loop_condition.as_ref().ok_or_else(|| Error::internal("there is no loop"))?;
        let mut made = Expansion::default();
        while self.is_busy() && made.own_rows.len() < self.batch_rows && made.bytes < YIELD_BYTES {
            let goes_on = match self.passes {
                None => self.start_row(program, &mut made, ledger)?,
                Some(passes) => self.pass(program, condition, passes, &mut made, ledger)?,
            };
            if !goes_on {
                (self.cursor.row, self.cursor.current, self.passes) = (self.cursor.row + 1, None, None);
            }
        }
        if made.own_rows.is_empty() {
            return Ok((Frame::default(), made.filtered));
        }
        let column = |index: usize| -> Result<Option<ArrayRef>> {
            let arrays: Option<Vec<&dyn Array>> =
                made.frames.iter().map(|frame| frame.arrays[index].as_deref()).collect();
            Ok(arrays.map(|arrays| arrow_select::interleave::interleave(&arrays, &made.inputs)).transpose()?)
        };
        let arrays = (0..self.cursor.frame.arrays.len()).map(column).collect::<Result<_>>()?;
        let mut frame = self.cursor.frame.gather(&made.own_rows, arrays)?;
        frame.set(Slot::Iteration, made.iterations.into());
        self.set_collected(program, &mut frame)?;
        Ok((frame, made.filtered))
    }

    /// Evaluates the stage's variables. A row that fails in them makes one row, which is rejected.
    fn start_row(&mut self, program: &Program, made: &mut Expansion, ledger: &mut Ledger) -> Result<bool> {
        let (row, made_row) = (self.cursor.row, made.own_rows.len() as u32);
        let group = self.cursor.frame.get(Slot::Group)?.ints()[row];
        if group != self.group {
            made.filtered += self.abandon_cache(program)?;
        }
        self.enter_group(group);
        let (earlier, saved) = (self.earlier.remove(&(row as u32)), self.cursor.cache.count());
        let stop = earlier.as_ref().map_or(usize::MAX, |failure| failure.order);
        ledger.failures.extend(earlier.map(|failure| (made_row, failure)));
        assign(program, &mut self.cursor, &self.stage, stop, made_row, ledger)?;
        reset(&mut self.cursor, &self.looped);
        (self.cursor.iteration, self.passes, self.was_saved) = (1, Some(0), self.cursor.cache.count() > saved);
        match ledger.failures.get(&made_row) {
            Some(failure) if self.cursor.cache.count() > 0 && !program.runtime.table().drops_failed_rows => {
                Err(failure
                    .error()
                    .help("rows are saved, so rejecting this one could spoil its group; reject it in an earlier stage"))
            }
            Some(_) => {
                self.add_row(made);
                Ok(false)
            }
            None => Ok(true),
        }
    }

    /// Whether the loop goes on for this input row.
    fn pass(
        &mut self,
        program: &Program,
        condition: &Derived,
        passes: u64,
        made: &mut Expansion,
        ledger: &mut Ledger,
    ) -> Result<bool> {
        let (made_row, saved) = (made.own_rows.len() as u32, self.cursor.cache.count());
        let holds = self.cursor.evaluate(&condition.expr, &program.runtime);
        ledger.charge(program, condition);
        match holds {
            Ok(holds) if holds.is_true() => {
                assign(program, &mut self.cursor, &self.looped, usize::MAX, made_row, ledger)?
            }
            Ok(_) => {
                made.filtered += usize::from(self.cursor.iteration == 1 && !self.was_saved);
                return Ok(false);
            }
            Err(fault) => ledger.fail(made_row, 0, fault, condition),
        }
        let fetched = self.cursor.cache.count() < saved;
        let limit = program.spec.looping.as_ref().map_or(0, |looping| looping.max_iterations);
        if !fetched && passes >= limit {
            return Err(Error::failed(format!("the loop made more than {limit} passes for one row"))
                .help("if it does end, raise its `max_iterations`")
                .at(condition.place.clone()));
        }
        self.add_row(made);
        self.passes = Some(passes + u64::from(!fetched));
        self.cursor.iteration += 1;
        Ok(fetched || !ledger.failures.contains_key(&made_row))
    }

    fn add_row(&mut self, made: &mut Expansion) {
        let (frame, row) =
            self.cursor.current.as_ref().map_or((&self.cursor.frame, self.cursor.row), |(f, row)| (f, *row));
        if !made.frames.last().is_some_and(|last| Rc::ptr_eq(last, frame)) {
            made.frames.push(frame.clone());
        }
        made.inputs.push((made.frames.len() - 1, row));
        made.own_rows.push(self.cursor.row as u32);
        made.iterations.push(self.cursor.iteration);
        made.bytes += self.text_bytes();
        self.collect();
    }

    /// Ends a stream, and counts the saved rows that it never fetched.
    pub fn abandon_cache(&mut self, program: &Program) -> Result<usize> {
        let left = self.cursor.cache.clear()?;
        let problem = || format!("{left} of the rows that SaveInputRecord() saved were never fetched");
        match left {
            0 => {}
            _ if program.runtime.table().drops_failed_rows => program.runtime.warn(problem()),
            _ => {
                return Err(
                    Error::failed(problem()).help("loop once for each saved row; `where` can then leave some out")
                );
            }
        }
        Ok(left)
    }
}

fn reset(cursor: &mut Cursor, variables: &[(usize, Value)]) {
    variables.iter().for_each(|(index, initial)| cursor.registers[*index] = Some(initial.clone()));
}

/// Evaluates the variables before `stop`, until one fails; that is recorded for `row`.
#[inline]
fn assign(
    program: &Program,
    cursor: &mut Cursor,
    variables: &[(usize, Value)],
    stop: usize,
    row: u32,
    ledger: &mut Ledger,
) -> Result<()> {
    for &(index, _) in variables.iter().take_while(|(index, _)| *index < stop) {
        let derived = &program.variables[index].derived;
        let outcome = cursor.evaluate(&derived.expr, &program.runtime);
        ledger.charge(program, derived);
        match outcome {
            Ok(value) => cursor.registers[index] = Some(value),
            Err(fault) if fault.gravity() == Gravity::Fatal => {
                return Err(Error::failed(fault.message()).context(&derived.label).at(derived.place.clone()));
            }
            Err(fault) => {
                ledger.fail(row, index, fault, derived);
                break;
            }
        }
    }
    Ok(())
}
