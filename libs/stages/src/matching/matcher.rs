//! The operator of a match. It takes the held input, and then the streamed one.
//!
//! A partition that has spilled emits nothing until its input ends. Where blocks must stay in step, one that had not
//! spilled would wait for it and starve it of input. So there the partitions vote, and all spill if any does.

use arrow_array::RecordBatch;
use tutti_record::spill::{Extent, Scratch};
use tutti_record::{Result, Schema};

use super::prober::Prober;
use super::spilled::Spilled;
use super::table::Table;
use super::{HELD, Match};
use crate::{Context, Operator, Out, Sizes, Want, heard};

pub struct Matcher {
    setup: Setup,
    state: State,
    held_ended: bool,
    voters: usize,
    votes: Vec<bool>,
}

#[derive(Clone)]
pub struct Setup {
    pub plan: Match,
    pub inputs: [Schema; 2],
    pub sizes: Sizes,
    pub memory: usize,
    pub scratch: Scratch,
}

enum State {
    Holding(Vec<RecordBatch>, Extent),
    /// With whether the stream has ended.
    InMemory(Box<Prober>, bool),
    Spilled(Box<Spilled>),
    Finished,
}

impl Matcher {
    pub fn new(plan: Match, context: &Context) -> Self {
        let voters = if plan.keeps_order && context.partitions > 1 { context.partitions } else { 0 };
        let (inputs, scratch) = ([0, 1].map(|side| context.inputs[side].clone()), context.scratch.clone());
        let setup = Setup { plan, inputs, sizes: context.sizes, memory: context.memory, scratch };
        let state = State::Holding(Vec::new(), Extent::default());
        Self { setup, state, held_ended: false, voters, votes: Vec::new() }
    }

    fn spill(&mut self, batches: Vec<RecordBatch>) -> Result<()> {
        let mut spilled = Spilled::new(self.setup.clone())?;
        batches.into_iter().try_for_each(|batch| spilled.push(HELD, batch))?;
        self.state = State::Spilled(Box::new(spilled));
        Ok(())
    }
}

impl Operator for Matcher {
    fn wants(&self) -> Want {
        match &self.state {
            _ if !self.held_ended => Want::Input(HELD),
            _ if self.votes.len() < self.voters => Want::Peers,
            State::Holding(..) => Want::Work,
            State::InMemory(prober, ended) if prober.is_busy() || *ended => Want::Work,
            State::Spilled(spilled) if spilled.has_all_rows() => Want::Work,
            _ => Want::Any,
        }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        match &mut self.state {
            State::Holding(batches, extent) => {
                extent.add(&batch);
                batches.push(batch);
                if Table::count_for(*extent, self.setup.memory) > 1 {
                    let batches = std::mem::take(batches);
                    self.spill(batches)?;
                }
                Ok(())
            }
            State::InMemory(prober, _) => prober.push(batch),
            State::Spilled(spilled) => spilled.push(input, batch),
            State::Finished => Ok(()),
        }
    }

    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        match &mut self.state {
            _ if input == HELD => {}
            State::Spilled(spilled) => spilled.end_block(),
            _ => out.end_block(),
        }
        Ok(())
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        match &mut self.state {
            State::Spilled(spilled) if input != HELD => spilled.end_stream()?,
            State::InMemory(prober, ended) => {
                prober.end_stream();
                *ended = true;
            }
            state => {
                self.held_ended = true;
                let has_spilled = matches!(state, State::Spilled(_));
                (0..self.voters).try_for_each(|partition| out.tell(partition, &has_spilled))?;
            }
        }
        Ok(())
    }

    fn hear(&mut self, _: usize, message: &[u8], _: &mut Out) -> Result<()> {
        self.votes.push(heard(message)?);
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        match &mut self.state {
            State::Holding(batches, _) => {
                let (batches, setup) = (std::mem::take(batches), &self.setup);
                if self.votes.contains(&true) {
                    return self.spill(batches);
                }
                let mut prober = Prober::new(setup.plan.clone(), setup.inputs.clone(), setup.sizes)?;
                prober.hold(batches)?;
                self.state = State::InMemory(Box::new(prober), false);
            }
            State::InMemory(prober, _) if prober.is_busy() => prober.work(out)?,
            State::InMemory(prober, _) => {
                prober.report(out);
                self.state = State::Finished;
            }
            State::Spilled(spilled) => {
                if !spilled.work(out)? {
                    self.state = State::Finished;
                }
            }
            State::Finished => {}
        }
        Ok(())
    }
}
