//! Writes down each row's place in an ordered stream, before a repartition would lose it.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Type, batch};

use crate::{Context, Operator, Out, Step, all_wanted};

/// No header or job can spell this name: both trim or refuse the leading blank.
pub const POSITION: &str = " position";

/// A position is its block's number above this many bits of row number. Only their order means anything.
const ROW_BITS: u32 = 36;

#[derive(Serialize, Deserialize)]
pub struct NumberRows;

impl NumberRows {
    pub fn output(input: &Schema) -> Schema {
        input.with([Column::new(POSITION, Type::UInt64)])
    }
}

#[typetag::serde]
impl Step for NumberRows {
    fn describe(&self) -> String {
        "note source positions".into()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        all_wanted(wanted)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (block, partitions) = (context.partition as u64, context.partitions as u64);
        Ok(Box::new(Numberer { schema: Self::output(&context.inputs[0]), block, partitions, row: 0 }))
    }
}

struct Numberer {
    schema: Schema,
    block: u64,
    partitions: u64,
    row: u64,
}

impl Operator for Numberer {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let (first, count) = ((self.block << ROW_BITS) + self.row, rows.num_rows());
        self.row += count as u64;
        if self.row >> ROW_BITS > 0 || self.block >> (u64::BITS - ROW_BITS) > 0 {
            return Err(Error::failed("the stream is too long for its order to be kept across a repartition"));
        }
        let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values((0..count as u64).map(|row| first + row)));
        out.rows(0, batch::extended(&self.schema, &rows, [positions])?);
        Ok(())
    }

    fn end_block(&mut self, _: usize, _: &mut Out) -> Result<()> {
        (self.block, self.row) = (self.block + self.partitions, 0);
        Ok(())
    }
}
