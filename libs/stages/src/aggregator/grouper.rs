//! The operator of an aggregation: a table of groups, emptied at the end of input, or whenever it is full if a later
//! step merges what it emits.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch, UInt32Array};
use tutti_record::batch::{self, Coalescer};
use tutti_record::keys::{KeyTable, canonical};
use tutti_record::{Budget, Result, Schema};

use super::Aggregate;
use super::states::{Accumulator, finish};
use crate::{Context, Operator, Out, Want};

/// A table of partial results larger than this would leave the cache, and evidently saves little.
const MAX_PARTIAL_BYTES: usize = 16 << 20;

pub struct Grouper {
    plan: Aggregate,
    key_schema: Schema,
    key_indexes: Vec<usize>,
    /// The input column of each state.
    arguments: Vec<Option<usize>>,
    output: Schema,
    budget: Budget,
    table: KeyTable,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The keys of the groups, in their order: first the full batches, then the rest.
    keys: VecDeque<RecordBatch>,
    new_keys: Coalescer,
    key_bytes: usize,
    /// While the table is being emptied, how many groups are out.
    emitted: Option<usize>,
}

impl Grouper {
    pub fn new(plan: Aggregate, context: &Context) -> Result<Self> {
        let (input, key_schema) = (&context.inputs[0], Schema::from(plan.keys.clone()));
        let argument = |(number, state): (usize, &super::State)| match state.argument() {
            _ if plan.merges => input.index_of(&Aggregate::state_name(number)).map(Some),
            argument => argument.map(|column| input.index_of(&column.name)).transpose(),
        };
        let (output, memory) = match &plan.results {
            Some(results) => (key_schema.with(results.iter().map(|result| result.column.clone())), context.memory),
            None => (plan.state_schema(), context.memory.min(MAX_PARTIAL_BYTES)),
        };
        Ok(Self {
            key_indexes: input.indexes_of(key_schema.names())?,
            arguments: plan.states.iter().enumerate().map(argument).collect::<Result<_>>()?,
            output,
            budget: Budget::new(memory),
            table: KeyTable::new(&plan.keys),
            accumulators: plan.states.iter().map(|state| state.accumulator()).collect::<Result<_>>()?,
            keys: VecDeque::new(),
            new_keys: Coalescer::new(&key_schema, context.sizes.batch_rows, context.sizes.batch_bytes),
            key_bytes: 0,
            emitted: None,
            key_schema,
            plan,
        })
    }

    /// The group of each row, making new groups as needed.
    fn groups_of(&mut self, keys: Vec<ArrayRef>, rows: usize) -> Result<Vec<u32>> {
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

    fn start_emitting(&mut self) -> Result<()> {
        self.keys.extend(self.new_keys.flush()?);
        self.emitted = Some(0);
        Ok(())
    }
}

impl Operator for Grouper {
    fn wants(&self) -> Want {
        if self.emitted.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        let keys =
            self.key_indexes.iter().zip(&self.plan.keys).map(|(&index, key)| canonical(batch.column(index), &key.ty));
        let groups = self.groups_of(keys.collect::<Result<_>>()?, batch.num_rows())?;
        let no_column: ArrayRef = Arc::new(NullArray::new(batch.num_rows()));
        for (accumulator, argument) in self.accumulators.iter_mut().zip(&self.arguments) {
            let values = argument.map_or(&no_column, |index| batch.column(index));
            if self.plan.merges { accumulator.merge(&groups, values)? } else { accumulator.add(&groups, values)? }
        }
        let states: usize = self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum();
        self.budget.release_all();
        match self.budget.reserve(self.table.allocated_bytes() + self.key_bytes + states, "the table of groups") {
            Err(_) if self.plan.results.is_none() => self.start_emitting(),
            reserved => reserved,
        }
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        // The whole stream is a group even when it has no rows.
        if self.plan.keys.is_empty() {
            self.groups_of(Vec::new(), 1)?;
        }
        self.start_emitting()
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let (Some(first), Some(keys)) = (self.emitted, self.keys.pop_front()) else {
            self.table = KeyTable::new(&self.plan.keys);
            self.accumulators = self.plan.states.iter().map(|state| state.accumulator()).collect::<Result<_>>()?;
            (self.key_bytes, self.emitted) = (0, None);
            return Ok(());
        };
        let groups = first..first + keys.num_rows();
        let states = self
            .accumulators
            .iter()
            .map(|accumulator| accumulator.states(groups.clone()))
            .collect::<Result<Vec<_>>>()?;
        let mut columns = keys.columns().to_vec();
        for result in self.plan.results.iter().flatten() {
            let counts = result.divisor.map(|divisor| &states[divisor]);
            let values = finish(&self.plan.states[result.state], &states[result.state], counts, &result.column.ty);
            columns.push(values.map_err(|error| error.context(format!("column `{}`", result.column.name)))?);
        }
        if self.plan.results.is_none() {
            columns.extend(states);
        }
        self.emitted = Some(groups.end);
        out.rows(0, batch::new(&self.output, columns, groups.len())?);
        Ok(())
    }
}
