//! The contract between an operator and the driver that runs it.
//!
//! An operator is a synchronous state machine. The driver asks what it [`wants`](Operator::wants), and calls the
//! matching method only when the operator's outputs have room. One call should emit about one batch: an operator with
//! more to say keeps its place and asks for [`Want::Work`]. It is finished when it wants input and all have ended.
//!
//! An ordered stream is cut into blocks, dealt to its `n` partitions in turn, so the `i`th block of partition `p` is
//! block `p + i * n` of the stream. A mark follows each block, even an empty one.

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub use tutti_expr::Topic;
use tutti_record::spill::Scratch;
use tutti_record::{Budget, Error, Result, Schema};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Whichever input has something.
    Any,
    /// This input, which must not have ended, and no other.
    Input(usize),
    /// A call to `work`.
    Work,
    /// A message from another partition.
    Peers,
}

#[allow(unused_variables)]
pub trait Operator {
    fn wants(&self) -> Want {
        Want::Any
    }

    /// Takes a batch that is not empty and has exactly the columns of `Context::inputs[input]`.
    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        Err(Error::internal("rows reached an operator that has no input"))
    }

    /// The current block of `input` is complete. By default the outputs follow the blocks of the first input.
    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        if input == 0 {
            out.end_block();
        }
        Ok(())
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        Ok(())
    }

    /// A message from partition `from` of the same step. It may arrive between any two calls, whatever the operator
    /// wants, so this must be quick and emit no rows.
    fn hear(&mut self, from: usize, message: &[u8], out: &mut Out) -> Result<()> {
        Err(Error::internal("a message reached an operator that has no peers"))
    }

    /// About how much memory the rows that it keeps take now. It is asked after every call, so it must be quick.
    fn held_bytes(&self) -> usize {
        0
    }

    /// What it has written to scratch files that it formats itself. Batches that it spills are counted for it.
    fn spilled_bytes(&self) -> u64 {
        0
    }

    /// Its player has failed. Whatever it has kept back for the log is given now or never.
    fn last_words(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// For a source: where a row stands in its data, if `batch` has the very rows that it gave last.
    fn locate(&self, batch: &RecordBatch, row: usize) -> Option<Origin> {
        None
    }
}

/// Where a row came from.
pub struct Origin {
    /// Such as `orders.csv, line 7`.
    pub place: String,
    pub block: u64,
}

/// What an operator is started with.
#[derive(Clone)]
pub struct Context {
    pub partition: usize,
    pub partitions: usize,
    /// After pruning.
    pub inputs: Vec<Schema>,
    /// After pruning; `None` for an output that nothing reads. A batch may have more columns, in any order.
    pub outputs: Vec<Option<Schema>>,
    pub sizes: Sizes,
    /// The bytes that this operator may hold, if its step `holds_rows`.
    pub memory: usize,
    pub scratch: Scratch,
    pub run: RunInfo,
    /// `None` outside a player.
    pub counters: Option<std::sync::Arc<dyn crate::Counters>>,
}

impl Context {
    pub fn budget(&self) -> Budget {
        Budget::new(self.memory)
    }

    /// The columns wanted from an output; none if it is not connected.
    pub fn output(&self, port: usize) -> Schema {
        self.outputs.get(port).cloned().flatten().unwrap_or_default()
    }

    pub fn is_connected(&self, port: usize) -> bool {
        self.outputs.get(port).is_some_and(Option::is_some)
    }
}

/// The same for every operator of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInfo {
    /// Unique to this run; part of the name of everything that it stages.
    pub token: String,
    pub job: String,
    /// Microseconds since 1970-01-01 UTC.
    pub started: i64,
    /// The directory for rows that are dropped, made when there are any.
    pub saved_rows: std::path::PathBuf,
}

/// How much is handled at once. None of these changes a result.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sizes {
    pub batch_rows: usize,
    /// A batch is also closed at about this size.
    pub batch_bytes: usize,
    /// The bytes of a file that are dealt to one partition at a time.
    pub block_bytes: usize,
}

impl Sizes {
    /// How many rows of that many bytes make a batch.
    pub fn rows_of(self, row_bytes: usize) -> usize {
        (self.batch_bytes / row_bytes.max(1)).clamp(1, self.batch_rows)
    }

    /// Larger batches for very wide rows, since each column of a batch has a cost of its own.
    pub fn for_columns(self, columns: usize) -> Self {
        Self { batch_bytes: self.batch_bytes * (columns / 1024).clamp(1, 8), ..self }
    }
}

impl Default for Sizes {
    fn default() -> Self {
        Self { batch_rows: 4096, batch_bytes: 1 << 20, block_bytes: 2 << 20 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
}

/// Something that an operator did during a call. The driver carries these out in order.
pub enum Effect {
    Rows {
        port: usize,
        batch: RecordBatch,
    },
    /// On one output, or on all.
    EndBlock {
        port: Option<usize>,
    },
    /// Ends every output.
    Close,
    Tell {
        partition: usize,
        message: Vec<u8>,
    },
    Log {
        severity: Severity,
        topic: Option<Topic>,
        message: String,
    },
    Staged(tutti_connectors::Commit),
    /// Rows that DataStage's rules drop, with their reasons. They also count as filtered.
    Dropped {
        schema: Schema,
        batch: RecordBatch,
    },
}

/// Rows that entered or left the job at an operator, or that it dropped on purpose.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub read: u64,
    pub written: u64,
    pub filtered: u64,
}

#[derive(Default)]
pub struct Out {
    pub effects: Vec<Effect>,
    pub tally: Tally,
    /// The row that made this call fail.
    pub culprit: Option<(RecordBatch, usize)>,
}

impl Out {
    pub fn rows(&mut self, port: usize, batch: RecordBatch) {
        if batch.num_rows() > 0 {
            self.effects.push(Effect::Rows { port, batch });
        }
    }

    /// Ends the current block on every output. Links that are not ordered ignore it.
    pub fn end_block(&mut self) {
        self.effects.push(Effect::EndBlock { port: None });
    }

    pub fn end_block_on(&mut self, port: usize) {
        self.effects.push(Effect::EndBlock { port: Some(port) });
    }

    /// Ends the outputs now. An operator must do so before it waits for peers with nothing more to emit, because one of
    /// them may be held up by a consumer that is waiting for this end.
    pub fn close(&mut self) {
        self.effects.push(Effect::Close);
    }

    /// Counts input rows that reach no output, by design.
    pub fn filtered(&mut self, rows: usize) {
        self.tally.filtered += rows as u64;
    }

    /// Before failing, points at the row of an input batch that is to blame, so that the error can name its line.
    pub fn blame(&mut self, batch: &RecordBatch, row: Option<usize>) {
        self.culprit = row.map(|row| (batch.clone(), row));
    }

    pub fn log(&mut self, severity: Severity, message: String) {
        self.effects.push(Effect::Log { severity, topic: None, message });
    }

    pub fn warn_of(&mut self, topic: Topic, message: String) {
        self.effects.push(Effect::Log { severity: Severity::Warning, topic: Some(topic), message });
    }

    /// Sends a small message to a partition of the same step, which may be this one.
    pub fn tell(&mut self, partition: usize, message: &impl Serialize) -> Result<()> {
        let message = bincode::serde::encode_to_vec(message, bincode::config::standard()).map_err(Error::internal)?;
        self.effects.push(Effect::Tell { partition, message });
        Ok(())
    }
}

/// Decodes what a peer passed to [`Out::tell`].
pub fn heard<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    let config = bincode::config::standard().with_limit::<{ 1 << 30 }>();
    Ok(bincode::serde::decode_from_slice(message, config).map_err(Error::internal)?.0)
}
