//! The Funnel stage.

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{SortKey, shared_type, widened};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, batch};

use crate::sort::Merger;
use crate::{
    Composer, Context, Input, MAIN, Names, Need, Operator, Out, Shape, Stage, Step, Stream, Want, heard, wanted_and,
};

/// Makes one stream of several that have the same columns. They are paired by name, and a column whose types differ
/// gets one that holds them all.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Funnel {
    /// The stages to read.
    inputs: Vec<Input>,
    /// `continuous` takes rows as they come, in no set order. `sequence` gives all of the first input, then all of the
    /// second, and so on. `sorted` gives one order by `keys`, sorting if the inputs are not sorted yet.
    #[serde(default)]
    mode: Mode,
    /// For `sorted`, as in a sort. Of equal rows, those of an earlier input come first, if every input has an order.
    #[serde(default)]
    keys: Names,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Continuous,
    Sequence,
    Sorted,
}

impl Stage for Funnel {
    fn inputs(&self) -> Vec<&Input> {
        self.inputs.iter().collect()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let schema = self.schema(&inputs)?;
        let (keys, per_partition) = (self.keys.sort_keys(&schema)?, composer.per_partition());
        if keys.is_empty() == (self.mode == Mode::Sorted) {
            return Err(Error::invalid("`keys` goes with `mode: sorted`, and with nothing else"));
        }
        let has_order = |stream: &Stream| stream.ordered && !composer.is_partitioned_by_hand(stream);
        let ordered: Vec<bool> = inputs.iter().map(has_order).collect();
        let all_sorted = inputs.iter().all(|stream| stream.ordered && stream.sorted_by.starts_with(&keys));
        let gather = match self.mode {
            Mode::Sorted if per_partition || all_sorted => Gather::ByKey(keys.clone()),
            Mode::Sorted if ordered.contains(&false) => Gather::AsTheyCome,
            Mode::Continuous => Gather::AsTheyCome,
            Mode::Sequence | Mode::Sorted => Gather::InTurn { in_blocks: !per_partition },
        };
        let mut arranged = Vec::new();
        for (stream, ordered) in inputs.into_iter().zip(ordered) {
            let need = match gather {
                Gather::ByKey(_) => Need::InOrder { partition_by: Vec::new(), order_by: keys.clone() },
                Gather::InTurn { in_blocks: true } if !ordered => Need::Sorted(Vec::new()),
                _ => Need::Rows,
            };
            arranged.push(composer.arrange(stream, need)?);
        }
        let mut output = gather.add(schema, arranged, composer);
        if output.sorted_by != keys {
            output = composer.arrange(output, Need::Sorted(keys))?;
        }
        composer.publish(MAIN, output);
        Ok(())
    }
}

impl Funnel {
    fn schema(&self, inputs: &[Stream]) -> Result<Schema> {
        let mut columns = inputs.first().ok_or_else(|| Error::invalid("`inputs` is empty"))?.schema.to_vec();
        for (input, stream) in self.inputs.iter().zip(inputs).skip(1) {
            let (first, name) = (&self.inputs[0].0.from, &input.0.from);
            let advice = "give the inputs the same columns, with a copy or a transformer";
            if let Some(extra) = stream.schema.names().find(|name| inputs[0].schema.get(name).is_none()) {
                return Err(name.error(format!("`{name}` has a column `{extra}`, but `{first}` has not")).help(advice));
            }
            for Column { name: column, ty, nullable } in &mut columns {
                let other = stream.schema.get(column).ok_or_else(|| {
                    name.error(format!("`{first}` has a column `{column}`, but `{name}` has not")).help(advice)
                })?;
                *ty = shared_type(ty, &other.ty).ok_or_else(|| {
                    name.error(format!("`{column}` is {} in `{name}`, but {ty} before it", other.ty)).help(advice)
                })?;
                *nullable |= other.nullable;
            }
        }
        Ok(columns.into())
    }
}

/// Makes one stream, in no order, of some outputs of a stage's own steps. They all have the same columns.
pub fn as_they_come(streams: Vec<Stream>, composer: &mut dyn Composer) -> Stream {
    let schema = streams.first().map(|stream| stream.schema.clone()).unwrap_or_default();
    Gather::AsTheyCome.add(schema, streams, composer)
}

#[derive(Serialize, Deserialize)]
enum Gather {
    AsTheyCome,
    /// With `in_blocks` the whole of one input precedes the next, and not only within each partition.
    InTurn {
        in_blocks: bool,
    },
    ByKey(Vec<SortKey>),
}

impl Gather {
    fn add(self, schema: Schema, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Stream {
        let (ordered, sorted_by) = match &self {
            Self::AsTheyCome => (false, Vec::new()),
            Self::InTurn { in_blocks } => (*in_blocks, Vec::new()),
            Self::ByKey(keys) => (!composer.per_partition(), keys.clone()),
        };
        let bytes = inputs.iter().fold(0, |sum, input| input.bytes.saturating_add(sum));
        let shape = Shape { schema: schema.clone(), ordered, sorted_by, bytes, ..Shape::default() };
        composer.add(Box::new(Funnelling { gather: self, schema }), inputs, vec![shape]).swap_remove(0)
    }
}

#[derive(Serialize, Deserialize)]
struct Funnelling {
    gather: Gather,
    schema: Schema,
}

#[typetag::serde]
impl Step for Funnelling {
    fn describe(&self) -> String {
        match &self.gather {
            Gather::AsTheyCome => "funnel rows as they come".into(),
            Gather::InTurn { .. } => "funnel each input in turn".into(),
            Gather::ByKey(keys) => {
                format!("merge by {}", Vec::from_iter(keys.iter().map(SortKey::to_string)).join(", "))
            }
        }
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let keys = if let Gather::ByKey(keys) = &self.gather { &keys[..] } else { &[] };
        wanted_and(wanted, keys.iter().map(|key| &key.column))
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let output = self.schema.keep(&self.reads(0, &[Some(context.output(0).name_set())]));
        let (inputs, sources) = (context.inputs.len(), context.inputs.iter());
        let sources = sources.map(|input| input.indexes_of(output.names())).collect::<Result<_>>()?;
        let align = Align { output, sources };
        Ok(match &self.gather {
            Gather::AsTheyCome => Box::new(align),
            &Gather::InTurn { in_blocks } => {
                let peers = if in_blocks { context.partitions } else { 0 };
                Box::new(InTurn { align, peers, progress: vec![Progress::default(); inputs], ..InTurn::default() })
            }
            Gather::ByKey(keys) => {
                let (merger, batch_rows) = (Merger::new(&align.output, keys, inputs)?, context.sizes.batch_rows);
                Box::new(ByKey { align, merger, batch_rows })
            }
        })
    }
}

/// Gives each input's rows the output's columns.
#[derive(Default)]
struct Align {
    output: Schema,
    sources: Vec<Vec<usize>>,
}

impl Align {
    fn apply(&self, input: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.sources[input].iter().zip(self.output.iter());
        let columns = columns.map(|(&index, column)| widened(rows.column(index), &column.ty));
        batch::new(&self.output, columns.collect::<Result<_>>()?, rows.num_rows())
    }
}

impl Operator for Align {
    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        out.rows(0, self.apply(input, &batch)?);
        Ok(())
    }
}

/// After each input, the partitions add empty blocks until all have had as many, so the next input starts at the first.
/// One that ends early adds them as the others go on, since whoever reads the blocks in order is waiting for them.
#[derive(Default)]
struct InTurn {
    align: Align,
    peers: usize,
    turn: usize,
    has_ended: bool,
    /// Of the current input.
    blocks: u64,
    /// By input.
    progress: Vec<Progress>,
}

#[derive(Clone, Default)]
struct Progress {
    /// The partitions that have had all of the input.
    ended: Vec<usize>,
    most_blocks: u64,
}

impl InTurn {
    /// Tells a partition that has ended about the block that is open here.
    fn promise(&self, partition: usize, out: &mut Out) -> Result<()> {
        out.tell(partition, &(self.turn, self.blocks + 1, false))
    }
}

impl Operator for InTurn {
    fn wants(&self) -> Want {
        match self.progress.get(self.turn) {
            None => Want::Any,
            Some(_) if !self.has_ended => Want::Input(self.turn),
            Some(all) if all.most_blocks <= self.blocks && all.ended.len() < self.peers => Want::Peers,
            Some(_) => Want::Work,
        }
    }

    fn push(&mut self, input: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        self.align.push(input, batch, out)
    }

    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        self.blocks += 1;
        out.end_block();
        self.progress[input].ended.iter().try_for_each(|&partition| self.promise(partition, out))
    }

    fn end_input(&mut self, input: usize, out: &mut Out) -> Result<()> {
        (self.blocks, self.has_ended) = (self.blocks + 1, true);
        out.end_block();
        (0..self.peers).try_for_each(|partition| out.tell(partition, &(input, self.blocks, true)))
    }

    fn hear(&mut self, from: usize, message: &[u8], out: &mut Out) -> Result<()> {
        let (input, blocks, ended): (usize, u64, bool) = heard(message)?;
        let all = self.progress.get_mut(input).ok_or_else(|| Error::internal("a funnel heard of an input it lacks"))?;
        all.most_blocks = all.most_blocks.max(blocks);
        all.ended.extend(ended.then_some(from));
        if ended && input == self.turn && !self.has_ended { self.promise(from, out) } else { Ok(()) }
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        if self.blocks < self.progress[self.turn].most_blocks {
            self.blocks += 1;
            out.end_block();
        } else {
            (self.turn, self.has_ended, self.blocks) = (self.turn + 1, false, 0);
        }
        Ok(())
    }
}

struct ByKey {
    align: Align,
    merger: Merger,
    batch_rows: usize,
}

impl Operator for ByKey {
    fn wants(&self) -> Want {
        self.merger.wants()
    }

    fn push(&mut self, input: usize, batch: RecordBatch, _: &mut Out) -> Result<()> {
        self.merger.feed(input, Some(self.align.apply(input, &batch)?))
    }

    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        Ok(())
    }

    fn end_input(&mut self, input: usize, _: &mut Out) -> Result<()> {
        self.merger.feed(input, None)
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        out.rows(0, self.merger.merge(self.batch_rows)?);
        Ok(())
    }
}
