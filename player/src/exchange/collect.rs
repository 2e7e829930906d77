//! Making one stream of what several partitions send.

use arrow_array::RecordBatch;
use tutti_record::{Result, Schema, batch};
use tutti_score::{Collect, Partition, Route};
use tutti_stages::sort::Merger;
use tutti_stages::{Context, Operator, Out, PassOn, Want, lockstep};

pub fn collector(route: &Route, context: &Context) -> Result<Box<dyn Operator>> {
    let (schema, producers, batch_rows) = (&context.inputs[0], context.inputs.len(), context.sizes.batch_rows);
    let ended = vec![false; producers];
    Ok(match &route.collect {
        Collect::Any => Box::new(PassOn),
        Collect::Blocks if route.partition == Partition::Entire => Box::new(ByBlock { turn: 0, consumers: 1, ended }),
        Collect::Blocks => {
            Box::new(ByBlock { turn: context.partition % producers, consumers: context.partitions, ended })
        }
        Collect::Ordered => Box::new(ByPartition { turn: 0, producers }),
        Collect::RoundRobin => by_row(schema.clone(), producers),
        Collect::SortMerge(keys) => Box::new(ByKey { merger: Merger::new(schema, keys, producers)?, batch_rows }),
        Collect::Ranges(keys, ties) => {
            let merger = Merger::new(schema, &ties.settle(keys, schema), producers)?;
            Box::new(ByRange { block: ByKey { merger, batch_rows }, ended })
        }
    })
}

/// Takes the blocks that are this consumer's from the producers that hold them. With `entire`, every block is.
struct ByBlock {
    turn: usize,
    consumers: usize,
    ended: Vec<bool>,
}

impl ByBlock {
    /// A producer that has ended has only empty blocks left, and they keep their turns.
    fn next_block(&mut self, out: &mut Out) {
        for _ in 0..self.ended.len() {
            out.end_block();
            self.turn = (self.turn + self.consumers) % self.ended.len();
            if !self.ended[self.turn] {
                return;
            }
        }
    }
}

impl Operator for ByBlock {
    fn wants(&self) -> Want {
        if self.ended[self.turn] { Want::Any } else { Want::Input(self.turn) }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        PassOn.push(input, batch, out)
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.next_block(out);
        Ok(())
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        self.ended[input] = true;
        if input == self.turn {
            self.next_block(out);
        }
        Ok(())
    }
}

struct ByPartition {
    turn: usize,
    producers: usize,
}

impl Operator for ByPartition {
    fn wants(&self) -> Want {
        if self.turn < self.producers { Want::Input(self.turn) } else { Want::Any }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        PassOn.push(input, batch, out)
    }

    fn end_input(&mut self, _: usize, _: &mut Out) -> Result<()> {
        self.turn += 1;
        Ok(())
    }
}

/// One row from each producer in turn, passing over those that have ended.
fn by_row(schema: Schema, producers: usize) -> Box<dyn Operator> {
    lockstep(producers, move |rows, fronts| {
        let batches: Vec<&RecordBatch> = fronts.iter().flatten().collect();
        let picks: Vec<_> =
            (0..rows as u32).flat_map(|row| (0..batches.len() as u32).map(move |batch| (batch, row))).collect();
        batch::interleave(&schema, &batches, &picks)
    })
}

struct ByKey {
    merger: Merger,
    batch_rows: usize,
}

impl Operator for ByKey {
    fn wants(&self) -> Want {
        self.merger.wants()
    }

    fn push(&mut self, input: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        self.merger.feed(input, Some(batch))
    }

    fn end_input(&mut self, input: usize, _: &mut Out) -> Result<()> {
        self.merger.feed(input, None)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        out.rows(0, self.merger.merge(self.batch_rows)?);
        Ok(())
    }
}

/// Merges the producers' pieces of each block. A producer that has ended has only empty pieces left.
struct ByRange {
    block: ByKey,
    ended: Vec<bool>,
}

impl ByRange {
    fn end_piece(&mut self, input: usize, out: &mut Out) -> Result<()> {
        let merger = &mut self.block.merger;
        merger.feed(input, None)?;
        if merger.is_finished() {
            out.end_block();
            (0..self.ended.len())
                .filter(|&producer| !self.ended[producer])
                .for_each(|producer| merger.reopen(producer));
        }
        Ok(())
    }
}

impl Operator for ByRange {
    fn wants(&self) -> Want {
        self.block.wants()
    }

    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        self.block.push(input, batch, out)
    }

    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        self.end_piece(input, out)
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        self.ended[input] = true;
        self.end_piece(input, out)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        self.block.work(out)
    }
}
