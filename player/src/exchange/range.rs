//! The range partitioner. It holds its rows back while it samples their keys, shares the sample with its peers, and
//! then deals by boundaries that every peer has worked out alike from all the samples.

use arrow_array::RecordBatch;
use tutti_record::Result;
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::spill::SpillQueue;
use tutti_stages::{Context, Operator, Out, Want, heard};

use super::partition::Scatter;

const MAX_SAMPLES: usize = 1024;
/// The start of an encoded key is as good a boundary as all of it.
const SAMPLE_BYTES: usize = 64;

/// Encoded keys, each standing for this many rows.
type Sample = (u64, Vec<Vec<u8>>);

pub struct RangePartitioner {
    encoder: KeyEncoder,
    held: SpillQueue,
    scatter: Scatter,
    producers: usize,
    consumers: usize,
    own: Sample,
    /// Rows to pass over before the next is sampled.
    skip: u64,
    samples: Vec<Sample>,
    phase: Phase,
}

enum Phase {
    Holding,
    Sharing,
    /// Consumer `c` gets the keys from boundary `c - 1` up to, but not including, boundary `c`.
    Dealing(Vec<Vec<u8>>),
    Done,
}

impl RangePartitioner {
    pub fn new(keys: &[SortKey], context: &Context) -> Result<Self> {
        Ok(Self {
            encoder: KeyEncoder::new(&context.inputs[0], keys)?,
            held: SpillQueue::new(context.budget(), context.scratch.clone()),
            scatter: Scatter::new(context),
            producers: context.partitions,
            consumers: context.outputs.len(),
            own: (1, Vec::new()),
            skip: 0,
            samples: Vec::new(),
            phase: Phase::Holding,
        })
    }

    fn sample(&mut self, batch: &RecordBatch) -> Result<()> {
        let (stride, keys) = &mut self.own;
        while self.skip < batch.num_rows() as u64 {
            let encoded = self.encoder.encode(&batch.slice(self.skip as usize, 1))?;
            keys.push(encoded.row(0).data().iter().copied().take(SAMPLE_BYTES).collect());
            if keys.len() == MAX_SAMPLES {
                keys.retain(|_| fastrand::bool());
                *stride *= 2;
            }
            // A varying step, so that a pattern in the data cannot line up with it.
            self.skip += fastrand::u64(1..2 * *stride);
        }
        self.skip -= batch.num_rows() as u64;
        Ok(())
    }

    fn boundaries(&self) -> Vec<Vec<u8>> {
        let mut keys: Vec<(&Vec<u8>, u64)> =
            self.samples.iter().flat_map(|(rows, keys)| keys.iter().map(|key| (key, *rows))).collect();
        keys.sort();
        let (total, mut passed, mut boundaries) = (keys.iter().map(|(_, rows)| rows).sum::<u64>(), 0, Vec::new());
        for (key, rows) in keys {
            while passed * self.consumers as u64 >= total * (boundaries.len() as u64 + 1) {
                boundaries.push(key.clone());
            }
            passed += rows;
        }
        boundaries
    }
}

impl Operator for RangePartitioner {
    fn wants(&self) -> Want {
        match self.phase {
            Phase::Holding | Phase::Done => Want::Any,
            Phase::Sharing => Want::Peers,
            Phase::Dealing(_) => Want::Work,
        }
    }

    fn push(&mut self, _: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        self.sample(&batch)?;
        self.held.push(batch)
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.phase = Phase::Sharing;
        (0..self.producers).try_for_each(|peer| out.tell(peer, &self.own))
    }

    fn hear(&mut self, _: usize, message: &[u8], _: &mut Out) -> Result<()> {
        self.samples.push(heard(message)?);
        if self.samples.len() == self.producers {
            self.phase = Phase::Dealing(self.boundaries());
        }
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let (Phase::Dealing(boundaries), Some(batch)) = (&self.phase, self.held.pop()?) else {
            self.phase = Phase::Done;
            return self.scatter.flush(out);
        };
        let keys = self.encoder.encode(&batch)?;
        let consumers: Vec<usize> =
            keys.iter().map(|key| boundaries.partition_point(|boundary| &boundary[..] <= key.data())).collect();
        self.scatter.deal(&batch, &consumers, out)
    }
}
