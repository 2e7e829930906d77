//! What `tutti preview` and `tutti debug` put on a link. No job file can name it.
//!
//! A probe shows rows to the command over a local socket, one connection for each [`Sighting`], and waits for the
//! [`Order`] in reply. At a breakpoint every earlier row has been passed on and the row that is shown has not, so the
//! stages that follow see that row next, and alone.

use std::collections::VecDeque;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use serde::{Deserialize, Serialize};
use tutti_expr::transform::{Derivation, Output, Program, Source, Spec, Transform, Wanted};
use tutti_expr::{Environment, Run};
use tutti_record::spill::{Scratch, SpillQueue};
use tutti_record::text::format_value;
use tutti_record::{Budget, Column, ColumnSet, Error, ErrorKind, IoContext, Result, Schema, Text, Type, batch};

use crate::{Composer, Context, Input, MAIN, Need, Operator, Out, Stage, Step, Stream, Want, only};

/// A row's place in its batch, while the condition is tested.
const PLACE: &str = " place";

pub struct Probe {
    pub input: Input,
    /// Without one, the probe only takes every column of its rows, as the target that it stands for would.
    pub watch: Option<Watch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Watch {
    pub socket: PathBuf,
    /// Comes back in each sighting.
    pub number: usize,
    /// What may stand before a column in the condition.
    pub link: String,
    pub condition: Option<Text>,
    /// For a preview, which ends the run after that many rows. Otherwise it is a breakpoint.
    pub rows: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Sighting {
    pub number: usize,
    pub partition: usize,
    pub partitions: usize,
    pub columns: Schema,
    /// Each with its number in the partition, from 1.
    pub rows: Vec<(u64, Vec<Option<String>>)>,
    /// A preview has shown all that it will.
    pub is_last: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    Continue,
    /// Stop that many rows on, if the condition does not hold sooner.
    Step(u64),
    /// Never stop again.
    Delete,
    Quit,
}

impl Stage for Probe {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let (input, is_preview) = (only(inputs)?, self.watch.as_ref().is_some_and(|watch| watch.rows.is_some()));
        if is_preview || !composer.stays_in_place(&input) {
            composer.run_sequentially("it is looked at");
        }
        let need = if is_preview && input.has_order() { Need::IN_SEQUENCE } else { Need::Rows };
        let input = composer.arrange(input, need)?;
        let (environment, shape) = (crate::transformer::environment(composer), input.shape.clone());
        let step = Probing { watch: self.watch.clone(), schema: shape.schema.clone(), environment };
        step.test(Run::default())?;
        composer.finish(step, vec![input], vec![(MAIN, shape)]);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Probing {
    watch: Option<Watch>,
    schema: Schema,
    environment: Environment,
}

/// Finds the rows that meet a condition. One for which it cannot be evaluated does not.
struct Test {
    transform: Transform,
    input: Schema,
}

impl Probing {
    fn test(&self, run: Run) -> Result<Option<Test>> {
        let Some(Watch { condition: Some(condition), link, .. }) = &self.watch else { return Ok(None) };
        let compile = |input: &Schema, columns| {
            let outputs =
                vec![Output { condition: Some(Source::Expression(condition.clone())), columns, ..Output::default() }];
            let spec = Spec { input: input.clone(), links: vec![link.clone()], outputs, ..Spec::default() };
            Program::compile(spec, self.environment.clone(), run.clone())
        };
        // A mistake is told in terms of the link's own columns.
        compile(&self.schema, Vec::new())?;
        let input = self.schema.with([Column::new(PLACE, Type::Int64)]);
        let program = compile(&input, vec![Derivation::copy(PLACE.into())])?;
        let place: ColumnSet = [PLACE.to_owned()].into_iter().collect();
        let (takes_keys, wanted) =
            (program.takes_keys(), Wanted { outputs: vec![Some(place.clone())], rejects: Some(place) });
        let transform =
            Transform::new(program, &input, wanted, 1, SpillQueue::new(Budget::new(0), Scratch::new(Vec::new())))?;
        if takes_keys || transform.looks_ahead() || transform.is_stateful() {
            return Err(condition.error("a condition here can look only at the row, and at `RowNumber()`"));
        }
        Ok(Some(Test { transform, input }))
    }
}

impl Test {
    fn places(&mut self, rows: &RecordBatch) -> Result<VecDeque<usize>> {
        let places: ArrayRef = Arc::new(Int64Array::from_iter_values(0..rows.num_rows() as i64));
        let produced = self.transform.push(&batch::extended(&self.input, rows, [places])?, None)?;
        let places = produced.batches.iter().flat_map(|(_, met)| met.column(0).as_primitive::<Int64Type>().values());
        Ok(places.map(|&place| place as usize).collect())
    }
}

#[typetag::serde]
impl Step for Probing {
    fn describe(&self) -> String {
        "look at the rows".into()
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.schema.name_set()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (partition, partitions, run) = (context.partition, context.partitions, &context.run);
        let run = Run { job: run.job.clone(), started: run.started, partition, partitions, ..Run::default() };
        Ok(Box::new(Prober {
            watch: self.watch.clone(),
            test: self.test(run)?,
            context: context.clone(),
            held: None,
            passed: 0,
            step_to: None,
        }))
    }
}

struct Prober {
    /// `None` once it only passes rows on.
    watch: Option<Watch>,
    test: Option<Test>,
    context: Context,
    /// The rows that are still to pass, and which of them meet the condition.
    held: Option<(RecordBatch, VecDeque<u64>)>,
    /// Rows are numbered from 0, so this is also the next one's number.
    passed: u64,
    step_to: Option<u64>,
}

impl Prober {
    /// `rows` begin with the next to pass.
    fn show(&self, watch: &Watch, rows: &RecordBatch, numbers: &[u64], is_last: bool) -> Result<Order> {
        let Context { partition, partitions, ref inputs, .. } = self.context;

        let shown = || inputs[0].iter().zip(rows.columns()).filter(|(column, _)| !column.is_hidden());
        let row = |&number: &u64| {
            let cells =
                shown().map(|(column, values)| format_value(values, &column.ty, (number - self.passed) as usize));
            Ok((number + 1, cells.collect::<Result<_>>()?))
        };
        let (columns, rows) =
            (shown().map(|(column, _)| column.clone()).collect(), numbers.iter().map(row).collect::<Result<_>>()?);
        let sighting = Sighting { number: watch.number, partition, partitions, columns, rows, is_last };
        let ask = || -> std::io::Result<Order> {
            let mut socket = UnixStream::connect(&watch.socket)?;
            socket.write_all(&serde_json::to_vec(&sighting)?)?;
            socket.shutdown(std::net::Shutdown::Write)?;
            Ok(serde_json::from_reader(socket)?)
        };
        ask().cannot(|| "reach the command that looks at the rows")
    }

    fn preview(&mut self, rows: &RecordBatch, mut met: Vec<u64>, has_ended: bool) -> Result<()> {
        let Some((watch, wanted)) = self.watch.as_ref().and_then(|watch| Some((watch, watch.rows?))) else {
            return Ok(());
        };
        met.truncate(wanted);
        let is_last = has_ended || met.len() == wanted;
        if is_last || !met.is_empty() {
            self.show(watch, rows, &met, is_last)?;
        }
        self.watch.iter_mut().for_each(|watch| watch.rows = Some(wanted - met.len()));
        self.passed += rows.num_rows() as u64;
        if is_last { Err(Error::new(ErrorKind::Interrupted, "the preview has its rows")) } else { Ok(()) }
    }
}

impl Operator for Prober {
    fn wants(&self) -> Want {
        if self.held.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let Some(watch) = &self.watch else {
            out.rows(0, rows);
            return Ok(());
        };
        let places =
            self.test.as_mut().map_or_else(|| Ok((0..rows.num_rows()).collect()), |test| test.places(&rows))?;
        let met = places.into_iter().map(|place| self.passed + place as u64);
        if watch.rows.is_some() {
            let met = met.collect();
            return self.preview(&rows, met, false);
        }
        self.held = Some((rows, met.collect()));
        Ok(())
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.preview(&RecordBatch::new_empty(self.context.inputs[0].arrow().clone()), Vec::new(), true)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some((rows, mut met)) = self.held.take() else { return Ok(()) };
        let stop = met.front().copied().into_iter().chain(self.step_to).min();
        let count = match (&self.watch, stop) {
            (Some(watch), Some(stop)) if stop == self.passed => {
                let order = self.show(watch, &rows, &[stop], false)?;
                if matches!(order, Order::Quit) {
                    return Err(Error::new(ErrorKind::Interrupted, "the run was ended at a breakpoint"));
                }
                self.step_to =
                    if let Order::Step(rows) = order { Some(stop.saturating_add(rows.max(1))) } else { None };
                self.watch.take_if(|_| matches!(order, Order::Delete));
                met.pop_front_if(|next| *next == stop);
                1
            }
            (Some(_), Some(stop)) => (stop - self.passed).min(rows.num_rows() as u64) as usize,
            _ => rows.num_rows(),
        };
        self.passed += count as u64;
        let (passing, rest) = batch::split(rows, count);
        self.held = rest.map(|rest| (rest, met));
        out.rows(0, passing);
        Ok(())
    }
}
