//! Combine Records.

use arrow_array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::batch::{self, Projection};
use tutti_record::{Column, ColumnSet, ColumnType, Error, Length, Result, Schema, Text, Type};

use super::{subrecords, vector_of, vectors};
use crate::sort::runs::Neighbours;
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Out, Shape, Stage, Step, Stream, only};

/// A group becomes one row, so it cannot be spilled.
const MAX_GROUP_BYTES: usize = 256 << 20;

/// Makes one row of each group, with its keys and a vector that has a subrecord for each of its rows. A group may have
/// 256 MiB. The result has no set order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CombineRecords {
    input: Input,
    /// The keys. Null equals null.
    group_by: Names,
    /// The order of a group's rows, written as a Sort's keys. Ties keep the input's order.
    #[serde(default)]
    order_by: Names,
    /// The name of the vector.
    name: Text,
    /// Puts the keys in the subrecords too, and leaves the vector as the only column.
    #[serde(default)]
    nest_keys: bool,
}

impl Stage for CombineRecords {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let (keys, order_by) = (self.group_by.keys(&input.schema)?, self.order_by.sort_keys(&input.schema)?);
        let outer: Schema = keys.iter().filter(|_| !self.nest_keys).cloned().collect();
        let fields: Schema = input.schema.iter().filter(|column| !outer.contains(column)).cloned().collect();
        if keys.is_empty() || fields.is_empty() {
            return Err(self.name.error("`group_by` must name some of the columns, and leave some for the vector"));
        }
        crate::unused(&self.name, &outer)?;
        let element = ColumnType { ty: Type::Subrecord(fields.to_vec()), nullable: false };
        let vector = Column::new(&self.name, vector_of(element, Length::Unbounded));
        let output = Shape { schema: outer.with([vector.clone()]), bytes: input.bytes, ..Shape::default() };
        let step = Combine { keys: keys.clone(), outer, fields, vector };
        let input = composer.arrange(input, Need::InOrder { partition_by: keys, order_by })?;
        composer.depends_on_nodes("it combines the neighbouring rows of each partition");
        composer.finish(step, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Combine {
    keys: Vec<Column>,
    outer: Schema,
    fields: Schema,
    vector: Column,
}

#[typetag::serde]
impl Step for Combine {
    fn describe(&self) -> String {
        format!("combine each group into {}", self.vector.name)
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.outer.with(self.fields.to_vec()).name_set()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let input = &context.inputs[0];
        Ok(Box::new(Combiner {
            neighbours: Neighbours::grouped_by(input, &self.keys)?,
            outer: Projection::new(input, &self.outer)?,
            fields: Projection::new(input, &self.fields)?,
            plan: self.clone(),
            open: Vec::new(),
            open_bytes: 0,
        }))
    }
}

struct Combiner {
    plan: Combine,
    neighbours: Neighbours,
    outer: Projection,
    fields: Projection,
    /// The rows of the last group so far.
    open: Vec<RecordBatch>,
    open_bytes: usize,
}

impl Combiner {
    /// Gives out the held rows, whose groups start at `starts`.
    fn close(&mut self, starts: &[u32], out: &mut Out) -> Result<()> {
        let Some(first) = self.open.first() else { return Ok(()) };
        let rows = arrow_select::concat::concat_batches(&first.schema(), &self.open)?;
        (self.open, self.open_bytes) = (Vec::new(), 0);
        let Combine { outer, fields, vector, .. } = &self.plan;
        let ends = starts[1..].iter().copied().chain([rows.num_rows() as u32]);
        let lengths = starts.iter().zip(ends).map(|(start, end)| (end - start) as usize);
        let values = subrecords(fields, self.fields.apply(&rows)?.columns().to_vec(), rows.num_rows())?;
        let mut columns = batch::take(&self.outer.apply(&rows)?, &starts.to_vec().into())?.columns().to_vec();
        columns.push(vectors(&vector.ty, lengths, values, None)?);
        out.rows(0, batch::new(&outer.with([vector.clone()]), columns, starts.len())?);
        Ok(())
    }
}

impl Operator for Combiner {
    fn push(&mut self, _: usize, mut rows: RecordBatch, out: &mut Out) -> Result<()> {
        let is_start = self.neighbours.starts(&rows)?;
        // The very first row ends no group.
        let starts: Vec<usize> =
            (usize::from(self.open.is_empty())..rows.num_rows()).filter(|&row| is_start[row]).collect();
        if let Some((&last, earlier)) = starts.split_last() {
            let held: usize = self.open.iter().map(RecordBatch::num_rows).sum();
            let starts: Vec<_> = [0].into_iter().chain(earlier.iter().map(|start| (held + start) as u32)).collect();
            self.open.push(rows.slice(0, last));
            self.close(&starts, out)?;
            rows = rows.slice(last, rows.num_rows() - last);
        }
        self.open_bytes += batch::size(&rows);
        self.open.push(rows);
        if self.open_bytes > MAX_GROUP_BYTES {
            let error = Error::failed(format!("a group is larger than the limit of {} MiB", MAX_GROUP_BYTES >> 20));
            return Err(error.help("add a key to `group_by`"));
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.open_bytes
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.close(&[0], out)
    }
}
