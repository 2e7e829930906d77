//! Dealing one partition's rows to the partitions of the next step.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{RecordBatch, UInt32Array};
use tutti_record::batch::{self, Coalescer};
use tutti_record::keys::{canonical, hash_rows, partition_of};
use tutti_record::{Error, Result, Type};
use tutti_score::Partition;
use tutti_stages::{Context, Operator, Out};

use super::range::RangePartitioner;

pub fn partitioner(partition: &Partition, context: &Context) -> Result<Box<dyn Operator>> {
    let (schema, consumers) = (&context.inputs[0], context.outputs.len());
    let choose: Choose = match partition {
        Partition::Blocks => {
            let (block, producers) = (context.partition, context.partitions);
            return Ok(Box::new(BlockDealer { block, producers, consumers }));
        }
        Partition::Range(keys) => return Ok(Box::new(RangePartitioner::new(keys, context)?)),
        Partition::RoundRobin => {
            let mut turns = (0..consumers).cycle().skip(context.partition % consumers);
            Box::new(move |batch| Ok(turns.by_ref().take(batch.num_rows()).collect()))
        }
        Partition::Random => {
            Box::new(move |batch| Ok((0..batch.num_rows()).map(|_| fastrand::usize(..consumers)).collect()))
        }
        Partition::Hash(keys) => {
            let (indexes, keys) = (schema.indexes_of(keys.iter().map(|key| &key.name))?, keys.clone());
            Box::new(move |batch| {
                let columns = indexes.iter().zip(&keys).map(|(&index, key)| canonical(batch.column(index), &key.ty));
                let hashes = hash_rows(&columns.collect::<Result<Vec<_>>>()?, batch.num_rows())?;
                Ok(hashes.into_iter().map(|hash| partition_of(hash, consumers)).collect())
            })
        }
        Partition::Modulus(key) => {
            let index = schema.index_of(&key.name)?;
            Box::new(move |batch| {
                let keys = canonical(batch.column(index), &Type::Decimal { precision: 20, scale: 0 })?;
                let keys = keys.as_primitive::<Decimal128Type>().iter();
                Ok(keys.map(|key| key.unwrap_or(0).rem_euclid(consumers as i128) as usize).collect())
            })
        }
        Partition::Same | Partition::Entire => return Err(Error::internal("this link needs no partitioner")),
    };
    Ok(Box::new(RowDealer { choose, scatter: Scatter::new(context) }))
}

/// Gives the consumer of each row.
type Choose = Box<dyn FnMut(&RecordBatch) -> Result<Vec<usize>>>;

/// Splits batches among the consumers, and joins each one's pieces into batches of the usual size.
pub(super) struct Scatter(Vec<Coalescer>);

impl Scatter {
    pub fn new(context: &Context) -> Self {
        let (sizes, consumers) = (context.sizes, context.outputs.len());
        let bytes = (4 * sizes.batch_bytes / consumers).min(sizes.batch_bytes);
        Self((0..consumers).map(|_| Coalescer::new(&context.inputs[0], sizes.batch_rows, bytes)).collect())
    }

    pub fn deal(&mut self, batch: &RecordBatch, consumers: &[usize], out: &mut Out) -> Result<()> {
        let mut rows = vec![Vec::with_capacity(2 * consumers.len() / self.0.len()); self.0.len()];
        (0..).zip(consumers).for_each(|(row, &consumer)| rows[consumer].push(row));
        for (consumer, rows) in rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let piece = if rows.len() == consumers.len() {
                batch.clone()
            } else {
                batch::take(batch, &UInt32Array::from(rows))?
            };
            if let Some(full) = self.0[consumer].push(piece)? {
                out.rows(consumer, full);
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, out: &mut Out) -> Result<()> {
        for (consumer, coalescer) in self.0.iter_mut().enumerate() {
            if let Some(rest) = coalescer.flush()? {
                out.rows(consumer, rest);
            }
        }
        Ok(())
    }
}

struct RowDealer {
    choose: Choose,
    scatter: Scatter,
}

impl Operator for RowDealer {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        self.scatter.deal(&batch, &(self.choose)(&batch)?, out)
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.scatter.flush(out)
    }
}

/// Sends block `b` to consumer `b % consumers`. A lone producer is free to make each batch a block.
struct BlockDealer {
    block: usize,
    producers: usize,
    consumers: usize,
}

impl BlockDealer {
    fn next_block(&mut self, out: &mut Out) {
        out.end_block_on(self.block % self.consumers);
        self.block += self.producers;
    }
}

impl Operator for BlockDealer {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        out.rows(self.block % self.consumers, batch);
        if self.producers == 1 {
            self.next_block(out);
        }
        Ok(())
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        if self.producers > 1 {
            self.next_block(out);
        }
        Ok(())
    }
}
