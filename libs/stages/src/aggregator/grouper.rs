//! The step of an aggregation, and its table of groups.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch, UInt32Array};
use serde::{Deserialize, Serialize};
use tutti_record::batch::{self, Coalescer};
use tutti_record::keys::{KeyTable, canonical};
use tutti_record::{Column, ColumnSet, Result, Schema};

use super::outcome::Outcome;
use super::states::{Accumulator, State};
use crate::reducer::{Groups, Reducer};
use crate::{Context, Operator, Out, Provenance, Step};

#[derive(Clone, Serialize, Deserialize)]
pub struct Aggregate {
    pub keys: Vec<Column>,
    pub states: Vec<State>,
    pub takes: Takes,
    pub gives: Gives,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Takes {
    Rows,
    States,
    /// The states of each distinct value in each group.
    StatesByValue,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Gives {
    /// Any number for each group.
    PartialStates,
    States,
    Results(Vec<Outcome>),
}

impl Aggregate {
    fn state_column(&self, number: usize) -> Column {
        Column::new(&format!(" state {number}"), self.states[number].ty()).nullable(true)
    }

    fn state_schema(&self) -> Schema {
        self.keys.iter().cloned().chain((0..self.states.len()).map(|number| self.state_column(number))).collect()
    }

    pub fn output(&self) -> Schema {
        match &self.gives {
            Gives::Results(results) => {
                self.keys.iter().chain(results.iter().map(|result| &result.column)).cloned().collect()
            }
            _ => self.state_schema(),
        }
    }

    fn accumulators(&self) -> Result<Vec<Box<dyn Accumulator>>> {
        self.states.iter().map(State::accumulator).collect()
    }

    fn is_merged(&self, state: &State) -> bool {
        self.takes == Takes::States || (self.takes == Takes::StatesByValue && !matches!(state, State::Distinct(_)))
    }

    /// The input columns that feed a state.
    fn sources(&self, number: usize) -> Vec<Column> {
        let state = &self.states[number];
        if self.is_merged(state) { vec![self.state_column(number)] } else { state.arguments() }
    }
}

#[typetag::serde]
impl Step for Aggregate {
    fn describe(&self) -> String {
        let keys: Vec<&str> = self.keys.iter().map(|key| key.name.trim_start()).collect();
        let verb = if matches!(self.gives, Gives::PartialStates) { "partly aggregate" } else { "aggregate" };
        if keys.is_empty() { format!("{verb} all rows") } else { format!("{verb} by {}", keys.join(", ")) }
    }

    fn provenance(&self) -> Vec<Provenance> {
        let made = |column: &Column, states: Vec<usize>| {
            let sources = states.into_iter().flat_map(|state| self.sources(state));
            Provenance::new(0, &column.name, sources.map(|source| source.name))
        };
        let mut all: Vec<_> = self.keys.iter().map(|key| Provenance::new(0, &key.name, [&key.name])).collect();
        match &self.gives {
            Gives::Results(results) => {
                all.extend(results.iter().map(|own| made(&own.column, own.states()).by(&own.text)))
            }
            _ => all.extend((0..self.states.len()).map(|state| made(&self.state_column(state), vec![state]))),
        }
        all
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        let sources = (0..self.states.len()).flat_map(|number| self.sources(number));
        self.keys.iter().cloned().chain(sources).map(|column| column.name).collect()
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let reducer = Reducer::new(Grouper::new(self.clone(), context)?, self.state_schema(), &self.keys, context);
        Ok(Box::new(if matches!(self.gives, Gives::PartialStates) { reducer.partial() } else { reducer }))
    }
}

struct Grouper {
    plan: Aggregate,
    key_schema: Schema,
    state_schema: Schema,
    output: Schema,
    key_indexes: Vec<usize>,
    /// The input columns of each state.
    sources: Vec<Vec<usize>>,
    table: KeyTable,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The keys of the groups, in their order: first the full batches, then the rest.
    keys: VecDeque<RecordBatch>,
    new_keys: Coalescer,
    key_bytes: usize,
    /// While the table is being emptied, how many groups are out.
    taken: usize,
}

impl Grouper {
    fn new(plan: Aggregate, context: &Context) -> Result<Self> {
        let (input, key_schema) = (&context.inputs[0], Schema::from(plan.keys.clone()));
        let sources = |number| input.indexes_of(plan.sources(number).iter().map(|column| &column.name));
        let mut grouper = Self {
            key_indexes: input.indexes_of(key_schema.names())?,
            sources: (0..plan.states.len()).map(sources).collect::<Result<_>>()?,
            state_schema: plan.state_schema(),
            output: plan.output(),
            table: KeyTable::new(&plan.keys),
            accumulators: plan.accumulators()?,
            keys: VecDeque::new(),
            new_keys: Coalescer::new(&key_schema, context.sizes.batch_rows, context.sizes.batch_bytes),
            key_bytes: 0,
            taken: 0,
            key_schema,
            plan,
        };
        // The whole stream is a group even when it has no rows.
        if grouper.plan.keys.is_empty() {
            grouper.groups_of(&[], 1)?;
        }
        Ok(grouper)
    }

    fn canonical(&self, keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        keys.iter().zip(&self.plan.keys).map(|(values, key)| canonical(values, &key.ty)).collect()
    }

    /// The group of each row, making new groups as needed.
    fn groups_of(&mut self, keys: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let keys = self.canonical(keys)?;
        let (mut next, groups) = (self.table.len() as u32, self.table.insert(&keys, rows)?);
        if self.table.len() as u32 > next {
            let firsts = (0..).zip(&groups).filter(|&(_, &group)| group == next && (next += 1, true).1);
            let firsts = UInt32Array::from(firsts.map(|(row, _)| row).collect::<Vec<u32>>());
            let new_keys = batch::take(&batch::new(&self.key_schema, keys, rows)?, &firsts)?;
            self.key_bytes += batch::size(&new_keys);
            self.keys.extend(self.new_keys.push(new_keys)?);
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow(self.table.len()));
        }
        Ok(groups)
    }

    fn accumulate(&mut self, groups: &[u32], rows: &RecordBatch) -> Result<()> {
        let no_column: [ArrayRef; 1] = [Arc::new(NullArray::new(rows.num_rows()))];
        for ((accumulator, sources), state) in self.accumulators.iter_mut().zip(&self.sources).zip(&self.plan.states) {
            match &batch::columns(rows, sources)[..] {
                [] => accumulator.add(groups, &no_column)?,
                [states] if self.plan.is_merged(state) => accumulator.merge(groups, states)?,
                arguments => accumulator.add(groups, arguments)?,
            }
        }
        Ok(())
    }

    fn entries(&self, keys: &[ArrayRef], groups: Range<usize>) -> Result<RecordBatch> {
        let states = self.accumulators.iter().map(|accumulator| accumulator.states(groups.clone()));
        let columns = keys.iter().cloned().map(Ok).chain(states).collect::<Result<_>>()?;
        batch::new(&self.state_schema, columns, groups.len())
    }
}

impl Groups for Grouper {
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let groups = self.groups_of(&batch::columns(rows, &self.key_indexes), rows.num_rows())?;
        self.accumulate(&groups, rows)
    }

    fn entries_of(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let count = rows.num_rows();
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.grow(count));
        self.accumulate(&Vec::from_iter(0..count as u32), &rows)?;
        let entries = self.entries(&self.canonical(&batch::columns(&rows, &self.key_indexes))?, 0..count);
        self.accumulators = self.plan.accumulators()?;
        entries
    }

    fn merge(&mut self, entries: &RecordBatch) -> Result<()> {
        let (keys, states) = entries.columns().split_at(self.plan.keys.len());
        let groups = self.groups_of(keys, entries.num_rows())?;
        self.accumulators
            .iter_mut()
            .zip(states)
            .try_for_each(|(accumulator, states)| accumulator.merge(&groups, states))
    }

    fn count(&self) -> usize {
        self.table.len()
    }

    fn bytes(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum();
        self.table.allocated_bytes() + self.key_bytes + states
    }

    fn take(&mut self, _: &mut Out) -> Result<Option<RecordBatch>> {
        self.keys.extend(self.new_keys.flush()?);
        let Some(keys) = self.keys.pop_front() else {
            self.table = KeyTable::new(&self.plan.keys);
            self.accumulators = self.plan.accumulators()?;
            (self.key_bytes, self.taken) = (0, 0);
            return Ok(None);
        };
        let groups = self.taken..self.taken + keys.num_rows();
        self.taken = groups.end;
        self.entries(keys.columns(), groups).map(Some)
    }

    fn finish(&self, entries: RecordBatch) -> Result<RecordBatch> {
        let Gives::Results(results) = &self.plan.gives else { return Ok(entries) };
        let (keys, states) = entries.columns().split_at(self.plan.keys.len());
        let values = |result: &Outcome| {
            result.values(states).map_err(|error| error.context(format!("column `{}`", result.column.name)))
        };
        let columns = keys.iter().cloned().map(Ok).chain(results.iter().map(values)).collect::<Result<_>>()?;
        batch::new(&self.output, columns, entries.num_rows())
    }
}
