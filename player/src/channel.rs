//! The way from one operator's output to another's input, within a player or between two.

use std::collections::VecDeque;

use arrow_array::RecordBatch;
use tutti_record::spill::SpillQueue;
use tutti_record::{Result, Schema};

use crate::flight::{Inbound, Outbound};

/// How many items a queue holds before its producer must wait.
const CAPACITY: usize = 2;

pub enum Item {
    /// Never empty.
    Rows(RecordBatch),
    EndBlock,
    End,
}

pub struct Channel {
    pub schema: Schema,
    /// At most one of these is set: that end is in another player.
    pub inbound: Option<Inbound>,
    pub outbound: Option<Outbound>,
    /// The tasks at the ends that are in this player.
    pub producer: Option<usize>,
    pub consumer: Option<usize>,
    queue: VecDeque<Item>,
    overflow: Option<Overflow>,
}

/// What was taken in while the consumer refused it. It is older than anything in the queue.
struct Overflow {
    /// The end of a block is an empty batch here.
    batches: SpillQueue,
    count: usize,
    /// The end has arrived, and waits in the queue.
    closed: bool,
}

impl Channel {
    pub fn new(schema: &Schema, overflow: Option<SpillQueue>) -> Self {
        let overflow = overflow.map(|batches| Overflow { batches, count: 0, closed: false });
        Self {
            schema: schema.clone(),
            inbound: None,
            outbound: None,
            producer: None,
            consumer: None,
            queue: VecDeque::new(),
            overflow,
        }
    }

    pub fn has_room(&self) -> bool {
        self.outbound.as_ref().map_or(self.queue.len() < CAPACITY, Outbound::has_room)
    }

    /// Always succeeds: a producer looks for room before it starts a call, not during one.
    pub fn send(&mut self, item: Item) -> Result<()> {
        match &mut self.outbound {
            Some(outbound) => outbound.send(item),
            None => {
                self.queue.push_back(item);
                Ok(())
            }
        }
    }

    pub fn receive(&mut self) -> Result<Option<Item>> {
        if let Some(overflow) = self.overflow.as_mut().filter(|overflow| overflow.count > 0) {
            overflow.count -= 1;
            return Ok(overflow
                .batches
                .pop()?
                .map(|batch| if batch.num_rows() == 0 { Item::EndBlock } else { Item::Rows(batch) }));
        }
        self.newest()
    }

    fn newest(&mut self) -> Result<Option<Item>> {
        match (self.queue.pop_front(), &mut self.inbound) {
            (None, Some(inbound)) => inbound.receive(),
            (item, _) => Ok(item),
        }
    }

    /// Makes room by setting one item aside, if this channel is buffered. Says whether it did.
    pub fn absorb(&mut self) -> Result<bool> {
        if self.overflow.as_ref().is_none_or(|overflow| overflow.closed) {
            return Ok(false);
        }
        let (Some(item), Some(overflow)) = (self.newest()?, &mut self.overflow) else { return Ok(false) };
        match item {
            Item::Rows(batch) => overflow.batches.push(batch)?,
            Item::EndBlock => overflow.batches.push(RecordBatch::new_empty(self.schema.arrow().clone()))?,
            Item::End => {
                overflow.closed = true;
                self.queue.push_front(Item::End);
                return Ok(false);
            }
        }
        overflow.count += 1;
        Ok(true)
    }
}
