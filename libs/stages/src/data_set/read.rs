//! The stage that reads a Data Set.
//!
//! It has as many partitions as the set, however many nodes there are. Each gives the blocks that it was given, so the
//! stream is what it was, and the planner takes it from there like any other.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::{DataSet, Hosts, StoredSet};
use tutti_formats::data_set::{Descriptor, Order, Segment};
use tutti_record::{ColumnSet, ColumnType, Result, Schema, Text, batch};

use super::segment::{Opener, SegmentReader};
use super::shape_of;
use crate::sort::Merger;
use crate::{
    Composer, Context, Effect, Input, MAIN, Operator, Out, Resource, Shape, Sizes, Stage, Step, Stream, Use, Want,
};

/// Reads a Data Set, File Set or Lookup File Set, on any number of nodes. The rows have the order, sorting and
/// partitioning that they were written with, so the planner does not repeat that work.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadDataSet {
    /// The descriptor.
    path: Text,
    /// `name: type` entries, which the set must have. They let `check` go on before the set exists. Left out, all of
    /// its columns.
    columns: Option<IndexMap<Text, Text>>,
    /// Converts a column that is stored with another type than `columns` declares, as a Modify does.
    #[serde(default)]
    convert: bool,
    /// Gives the set's other columns too.
    #[serde(default)]
    pass_through: bool,
}

impl Stage for ReadDataSet {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::reads(Resource::DataSet, &self.path)]
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let at_path = |error: tutti_record::Error| error.at(self.path.place.clone());
        let set = composer.catalogue().data_set(&self.path).map_err(at_path)?;
        if set.is_none() {
            composer.defer(at_path(DataSet::missing(&self.path)))?;
        }
        let stored = set.as_ref().map(|set| shape_of(&set.descriptor)).transpose()?;
        let declared = self.declared(stored.as_ref().map(|shape| &shape.schema))?;
        let differs = |stored: &Shape, declared: &Schema| {
            self.pass_through
                || declared.iter().any(|column| self.convert && stored.schema.get(&column.name) != Some(column))
        };
        let adapted =
            declared.clone().filter(|declared| stored.as_ref().is_some_and(|stored| differs(stored, declared)));
        let shape = match (stored, declared.filter(|_| adapted.is_none())) {
            (None, None) => return Ok(()),
            (None, Some(schema)) => Shape { schema, ordered: true, ..Shape::default() },
            (Some(shape), None) => shape,
            (Some(shape), Some(schema)) => shape.derived(schema.clone(), |name| schema.get(name).map(|_| name.into())),
        };
        let mut step = ReadSet {
            name: self.path.text.clone(),
            path: PathBuf::new(),
            descriptor: Descriptor::new(&shape.schema, None)?,
            shown: None,
        };
        if let Some(set) = set {
            (step.path, step.descriptor) = (set.path.clone(), set.descriptor.clone());
            composer.reads_set(&set).map_err(at_path)?;
        }
        if let Some(declared) = adapted {
            let stored = composer.add(Box::new(step), Vec::new(), vec![shape]).swap_remove(0);
            return crate::mapping::adapt(stored, &declared, self.pass_through, composer);
        }
        let known = remembered(&shape);
        composer.finish(step, Vec::new(), vec![(MAIN, shape)]);
        known.into_iter().for_each(|known| composer.because(format!("stored {known}")));
        Ok(())
    }
}

/// A stream's partitioning and sorting, in a few words.
pub fn remembered(shape: &Shape) -> Option<String> {
    let partitioned = shape.partitioned_by.as_ref().map(|keyed| {
        let keys: Vec<&str> = keyed.keys.iter().map(|key| key.name.as_str()).collect();
        format!("by {} on {}", format!("{:?}", keyed.method).to_lowercase(), keys.join(", "))
    });
    let keys: Vec<String> = shape.sorted_by.iter().map(ToString::to_string).collect();
    let sorted = (!keys.is_empty()).then(|| format!("sorted by {}", keys.join(", ")));
    partitioned.into_iter().chain(sorted).reduce(|first, second| format!("{first}, {second}"))
}

impl ReadDataSet {
    fn declared(&self, stored: Option<&Schema>) -> Result<Option<Schema>> {
        let column = |(name, ty): (&Text, &Text)| {
            let column = ColumnType::declared(ty)?.named(name);
            match stored.map(|stored| stored.find(name)).transpose()? {
                Some(stored) if !self.convert && (stored.ty != column.ty || (stored.nullable && !column.nullable)) => {
                    Err(ty
                        .error(format!("in {}, `{name}` is {}", self.path, stored.declared()))
                        .help("declare that type, and convert it in a Transformer"))
                }
                _ => Ok(column),
            }
        };
        self.columns.as_ref().map(|columns| columns.iter().map(column).collect()).transpose()
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct ReadSet {
    name: String,
    path: PathBuf,
    descriptor: Descriptor,
    /// Lets a command that shows the rows fetch them from other hosts.
    #[serde(skip)]
    shown: Option<(Hosts, Arc<StoredSet>)>,
}

impl ReadSet {
    fn open(&self, segment: &Segment, wanted: &Schema) -> Result<SegmentReader> {
        let remote = self.shown.as_ref().map(|(hosts, set)| set.fetch(hosts, segment)).transpose()?.flatten();
        Opener { name: &self.name, path: &self.path, descriptor: &self.descriptor, wanted }.open(segment, remote)
    }

    fn reader(&self, partition: usize, output: Schema, batch_rows: usize) -> Result<Box<dyn Operator>> {
        let Descriptor { writes, sorted_by, ordered, .. } = &self.descriptor;
        if writes.len() < 2 || sorted_by.is_empty() || *ordered {
            let (plan, blocks) = (self.clone(), VecDeque::new());
            return Ok(Box::new(InTurn { plan, partition, output, batch_rows, next_write: 0, segment: None, blocks }));
        }
        let keys: Vec<_> = sorted_by.iter().map(Order::key).collect();
        let needed = output.name_set().into_iter().chain(keys.iter().map(|key| key.column.clone())).collect();
        let merged = self.descriptor.schema()?.keep(&needed);
        let segments = writes.iter().filter_map(|write| write.segments.get(partition));
        let segments = segments.map(|segment| self.open(segment, &merged)).collect::<Result<Vec<_>>>()?;
        let (merger, projection) =
            (Merger::new(&merged, &keys, segments.len())?, batch::Projection::new(&merged, &output)?);
        Ok(Box::new(Merging { segments, merger, projection, batch_rows }))
    }
}

#[typetag::serde]
impl Step for ReadSet {
    fn describe(&self) -> String {
        format!("read {}", self.name)
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::new()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let stored = self.descriptor.schema()?;
        let output = stored.names().filter_map(|name| context.output(0).get(name).cloned()).collect();
        self.reader(context.partition, output, context.sizes.batch_rows)
    }
}

/// One partition's segments, write after write.
struct InTurn {
    plan: ReadSet,
    partition: usize,
    output: Schema,
    batch_rows: usize,
    next_write: usize,
    segment: Option<SegmentReader>,
    /// The rows left in each block of the current write.
    blocks: VecDeque<u64>,
}

impl Operator for InTurn {
    fn wants(&self) -> Want {
        if self.blocks.is_empty() && self.next_write == self.plan.descriptor.writes.len() {
            Want::Any
        } else {
            Want::Work
        }
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let Some(left) = self.blocks.front_mut() else {
            let segments = &self.plan.descriptor.writes[self.next_write].segments;
            let own = segments.get(self.partition);
            self.segment = own.map(|segment| self.plan.open(segment, &self.output)).transpose()?;
            self.blocks.extend(own.iter().flat_map(|segment| &segment.blocks));
            // Every partition ends a write after as many blocks, so that the next write starts at the first.
            self.blocks.resize(segments.iter().map(|segment| segment.blocks.len()).max().unwrap_or(0), 0);
            self.next_write += 1;
            return Ok(());
        };
        let most = (*left).min(self.batch_rows as u64) as usize;
        match self.segment.as_mut().filter(|_| most > 0).map(|segment| segment.read(most)).transpose()?.flatten() {
            Some(rows) => {
                *left -= rows.num_rows() as u64;
                out.tally.read += rows.num_rows() as u64;
                out.rows(0, batch::new(&self.output, rows.columns().to_vec(), rows.num_rows())?);
            }
            None => {
                self.blocks.pop_front();
                out.end_block();
            }
        }
        Ok(())
    }
}

/// One partition's sorted segments, as one sorted stream. Of equal rows, the earlier write's come first.
struct Merging {
    segments: Vec<SegmentReader>,
    merger: Merger,
    projection: batch::Projection,
    batch_rows: usize,
}

impl Operator for Merging {
    fn wants(&self) -> Want {
        if self.merger.is_finished() { Want::Any } else { Want::Work }
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        let read = |segment: usize| self.segments[segment].read(self.batch_rows);
        let Some(rows) = self.merger.pull(self.batch_rows, read)? else { return Ok(()) };
        out.tally.read += rows.num_rows() as u64;
        out.rows(0, self.projection.apply(&rows)?);
        Ok(())
    }
}

/// Shows `visit` the rows of a set in its order, or else partition by partition, until it returns false.
/// `columns` are some of the set's, in its order.
pub fn visit_rows(
    hosts: &Hosts,
    set: &Arc<StoredSet>,
    partitions: std::ops::Range<usize>,
    columns: &Schema,
    mut visit: impl FnMut(RecordBatch) -> Result<bool>,
) -> Result<()> {
    let plan = ReadSet {
        name: set.name.clone(),
        path: set.path.clone(),
        descriptor: set.descriptor.clone(),
        shown: Some((hosts.clone(), set.clone())),
    };
    let reader = |partition| plan.reader(partition, columns.clone(), Sizes::default().batch_rows);
    let mut readers = partitions.map(reader).collect::<Result<VecDeque<_>>>()?;
    while let Some(reader) = readers.front_mut() {
        if reader.wants() != Want::Work {
            readers.pop_front();
            continue;
        }
        let mut out = Out::default();
        reader.work(&mut out)?;
        for effect in out.effects {
            if let Effect::Rows { batch, .. } = effect {
                if !visit(batch)? {
                    return Ok(());
                }
            } else if set.descriptor.ordered {
                readers.rotate_left(1);
            }
        }
    }
    Ok(())
}
