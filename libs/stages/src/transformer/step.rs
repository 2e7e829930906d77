//! The step that runs expressions, for the Transformer, Modify and Filter stages.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};
use tutti_expr::transform::{
    Condition, Derivation, Output, Produced, Program, REJECT_REASON, Source, Spec, Transform, Wanted,
};
use tutti_expr::{Environment, Run};
use tutti_record::spill::SpillQueue;
use tutti_record::{ColumnSet, Error, Result, Schema, Text, batch};

use super::dropped::DroppedRows;
use crate::counters::CounterSupply;
use crate::key_supply::{KeyPlan, KeySupply};
use crate::{Composer, Context, Effect, Operator, Out, REJECTS, Severity, Shape, Step, Stream, Want};

pub fn environment(composer: &dyn Composer) -> Environment {
    Environment {
        rules: composer.rules(),
        parameters: composer.parameters().to_vec(),
        functions: composer.functions().to_vec(),
    }
}

/// Its ports are the outputs of `spec`, and then the rejects.
#[derive(Serialize, Deserialize)]
pub struct Transforming {
    description: String,
    stage: String,
    spec: Spec,
    environment: Environment,
    caches_rows: bool,
    keys: Option<KeyPlan>,
}

impl Transforming {
    /// Adds the step on an arranged input, and publishes its outputs.
    pub fn add(kind: &str, spec: Spec, input: Stream, composer: &mut dyn Composer) -> Result<()> {
        Self::add_with_keys(kind, spec, None, input, composer)
    }

    pub(super) fn add_with_keys(
        kind: &str,
        spec: Spec,
        keys: Option<KeyPlan>,
        input: Stream,
        composer: &mut dyn Composer,
    ) -> Result<()> {
        let environment = environment(composer);
        let program = Program::compile(spec.clone(), environment.clone(), Run::default())?;
        if program.takes_keys() && keys.is_none() {
            return Err(Error::invalid("`NextSurrogateKey()` has nowhere to take keys from")
                .help("give a transformer `keys: {state: FILE}`"));
        }
        let names: Vec<String> = spec.outputs.iter().map(|output| output.name.text.clone()).collect();
        let shape = |index| input.derived(program.schema(index), |name| program.copy_of(index, name));
        let mut outputs: Vec<_> = names.iter().enumerate().map(|(index, name)| (name.as_str(), shape(index))).collect();
        let kept = |name: &str| (name != REJECT_REASON && !program.uses_row_cache()).then(|| name.to_owned());
        outputs.push((REJECTS, input.derived(program.reject_schema(), kept)));
        let description = match &program.row_wise()[..] {
            [] => kind.to_owned(),
            names => format!("{kind}; from row to row: {}", names.join(", ")),
        };
        let (stage, caches_rows) = (composer.stage_name().to_owned(), program.uses_row_cache());
        composer.finish(Self { description, stage, spec, environment, caches_rows, keys }, vec![input], outputs);
        Ok(())
    }

    /// Adds columns to an arranged input, for another stage's own use. Each is a name and an expression.
    pub fn derive(
        description: &str,
        columns: Vec<(Text, Text)>,
        input: Stream,
        composer: &mut dyn Composer,
    ) -> Result<Stream> {
        let derived =
            columns.into_iter().map(|(name, expression)| Derivation::new(name, Source::Expression(expression)));
        Self::derive_where(description, derived.collect(), None, input, composer)
    }

    /// Like `derive`, for any derivations, and keeps only the rows that meet `condition`.
    pub fn derive_where(
        description: &str,
        derived: Vec<Derivation>,
        condition: Option<Source>,
        input: Stream,
        composer: &mut dyn Composer,
    ) -> Result<Stream> {
        let first = derived.iter().flat_map(|column| &column.from).chain(&condition).find_map(|source| match source {
            Source::Expression(text) => Some(text.clone()),
            _ => None,
        });
        let columns = input.schema.names().map(|name| Derivation::copy(name.into())).chain(derived).collect();
        let output = Output { name: Text::default(), condition, otherwise: false, columns, abort_after: None };
        let (spec, environment) =
            (Spec { input: input.schema.clone(), outputs: vec![output], ..Spec::default() }, environment(composer));
        let program = Program::compile(spec.clone(), environment.clone(), Run::default())?;
        if program.observes_order() {
            return Err(first
                .unwrap_or_default()
                .error("an expression here cannot look at the order of rows")
                .help("derive it in a transformer"));
        }
        let outputs = vec![input.derived(program.schema(0), |name| program.copy_of(0, name)), Shape::default()];
        let (description, stage) = (description.to_owned(), composer.stage_name().to_owned());
        let step = Self { description, stage, spec, environment, caches_rows: false, keys: None };
        Ok(composer.add(Box::new(step), vec![input], outputs).swap_remove(0))
    }

    fn wanted(&self, port: impl Fn(usize) -> Option<ColumnSet>) -> Wanted {
        let count = self.spec.outputs.len();
        let whole_rows = || self.spec.input.names().chain([REJECT_REASON]).map(str::to_owned).collect();
        let dropped = self.environment.rules.table().drops_failed_rows.then(whole_rows);
        Wanted { outputs: (0..count).map(&port).collect(), rejects: port(count).or(dropped) }
    }

    fn compile(&self, run: Run) -> Result<Program> {
        Program::compile(self.spec.clone(), self.environment.clone(), run)
    }
}

#[typetag::serde]
impl Step for Transforming {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn counts_keys(&self) -> Option<crate::Counting> {
        self.keys.as_ref()?.counting()
    }

    fn provenance(&self) -> Vec<crate::Provenance> {
        self.compile(Run::default()).map(|program| super::provenance::of(&self.spec, &program)).unwrap_or_default()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let wanted = self.wanted(|port| wanted.get(port).cloned().flatten());
        self.compile(Run::default()).map_or_else(|_| self.spec.input.name_set(), |program| program.reads(&wanted))
    }

    fn holds_rows(&self) -> bool {
        self.caches_rows
    }

    fn keeps_only(&self, connected: &[bool]) -> Option<Condition> {
        Condition::of(&self.spec, &self.environment, connected)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let mut program = self.compile(Run {
            job: context.run.job.clone(),
            stage: self.stage.clone(),
            token: context.run.token.clone(),
            started: context.run.started,
            partition: context.partition,
            partitions: context.partitions,
        })?;
        let keys = self.keys.as_ref().map(KeyPlan::open).transpose()?.map(|keys| Rc::new(RefCell::new(keys)));
        if let Some(keys) = keys.clone() {
            program.give_keys(move || keys.borrow_mut().take_unforeseen());
        }
        let counters = context.counters.clone().map(|source| Rc::new(RefCell::new(CounterSupply::new(source))));
        if let Some(counters) = counters.clone() {
            program.give_counters(move |name| counters.borrow_mut().take(name));
        }
        let wanted = self.wanted(|port| context.outputs.get(port)?.as_ref().map(Schema::name_set));
        let drops = wanted.rejects.is_some() && !context.is_connected(self.spec.outputs.len());
        let dropped = drops.then(|| DroppedRows::new(&self.stage, program.reject_schema(), context));
        let queue = SpillQueue::new(context.budget(), context.scratch.clone());
        let transform = Transform::new(program, &context.inputs[0], wanted, context.sizes.batch_rows, queue)?;
        Ok(Box::new(Running {
            looks_ahead: transform.looks_ahead(),
            row_by_row: transform.is_stateful(),
            rejects: self.spec.outputs.len(),
            waiting: VecDeque::new(),
            ended: false,
            dropped,
            keys,
            counters,
            transform,
        }))
    }
}

enum Waiting {
    Rows(RecordBatch),
    EndBlock,
    End,
}

/// Input waits, with its block marks, while a loop is busy or until the row after it has come.
struct Running {
    transform: Transform,
    looks_ahead: bool,
    row_by_row: bool,
    rejects: usize,
    waiting: VecDeque<Waiting>,
    ended: bool,
    /// Where failed rows go if nothing reads the rejects and the rules let the run go on.
    dropped: Option<DroppedRows>,
    keys: Option<Rc<RefCell<KeySupply>>>,
    counters: Option<Rc<RefCell<CounterSupply>>>,
}

impl Running {
    fn next_rows(&self, skip: usize) -> Option<&RecordBatch> {
        self.waiting.iter().skip(skip).find_map(|each| if let Waiting::Rows(batch) = each { Some(batch) } else { None })
    }

    fn can_work(&self) -> bool {
        match self.waiting.front() {
            _ if self.transform.is_busy() => true,
            Some(Waiting::Rows(_)) => !self.looks_ahead || self.ended || self.next_rows(1).is_some(),
            other => other.is_some(),
        }
    }

    fn accept(&mut self, waiting: Waiting, out: &mut Out) -> Result<()> {
        self.waiting.push_back(waiting);
        if self.can_work() { self.work(out) } else { Ok(()) }
    }

    fn emit(&mut self, produced: Produced, out: &mut Out) -> Result<()> {
        produced.batches.into_iter().for_each(|(port, batch)| out.rows(port, batch));
        match (produced.rejects, &mut self.dropped) {
            (Some(rows), Some(dropped)) => dropped.save(&rows, out)?,
            (Some(rows), None) => out.rows(self.rejects, rows),
            (None, _) => {}
        }
        out.filtered(produced.filtered);
        for message in produced.messages {
            let severity = if message.is_warning { Severity::Warning } else { Severity::Info };
            out.effects.push(Effect::Log { severity, topic: message.topic, message: message.text });
        }
        Ok(())
    }
}

impl Operator for Running {
    fn wants(&self) -> Want {
        if self.can_work() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        self.accept(Waiting::Rows(batch), out)
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.accept(Waiting::EndBlock, out)
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.ended = true;
        self.accept(Waiting::End, out)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let next = if self.transform.is_busy() { None } else { self.waiting.pop_front() };
        let produced = match next {
            None => self.transform.resume()?,
            Some(Waiting::Rows(batch)) => {
                let (batch, rest) = batch::split(batch, if self.row_by_row { 1 } else { usize::MAX });
                rest.into_iter().for_each(|rest| self.waiting.push_front(Waiting::Rows(rest)));
                let next = self.next_rows(0).cloned();
                self.transform.push(&batch, next.as_ref()).inspect_err(|error| out.blame(&batch, error.row))?
            }
            Some(Waiting::EndBlock) => {
                out.end_block();
                return Ok(());
            }
            Some(Waiting::End) => {
                let produced = self.transform.finish()?;
                self.emit(produced, out)?;
                self.keys.iter().try_for_each(|keys| keys.borrow_mut().close())?;
                self.counters.iter().for_each(|counters| counters.borrow_mut().close());
                return self.dropped.as_mut().map_or(Ok(()), |dropped| dropped.finish(out));
            }
        };
        self.emit(produced, out)
    }
}
