//! The stages that make and take apart vectors and subrecords.

mod combine;
mod promote;
mod subrecords;
mod vectors;

use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StructArray, UInt32Array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tutti_record::{Column, ColumnSet, ColumnType, Error, Length, Result, Schema, Text, Type};

pub use combine::CombineRecords;
pub use promote::PromoteSubrecord;
pub use subrecords::{MakeSubrecord, SplitSubrecord};
pub use vectors::{MakeVector, SplitVector};

use crate::reshaping::{Widening, reshaped};
use crate::{Composer, Context, MAIN, Operator, Out, Shape, Step, Stream, wanted_and};

fn vector_of(element: ColumnType, length: Length) -> Type {
    Type::Vector { element: Box::new(element), length }
}

/// `lengths` has that of each row's vector, whose elements follow each other in `values`.
fn vectors(
    ty: &Type,
    lengths: impl IntoIterator<Item = usize>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let DataType::List(element) = ty.arrow() else { return Err(Error::internal("a vector lost its type")) };
    Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::from_lengths(lengths), values, nulls)?))
}

fn subrecords(fields: &[Column], values: Vec<ArrayRef>, count: usize) -> Result<ArrayRef> {
    Ok(Arc::new(StructArray::try_new_with_length(fields.iter().map(Column::arrow).collect(), values, None, count)?))
}

/// Where a row's elements are in the vectors' values. A null vector has none.
fn span(vectors: &ListArray, row: usize) -> std::ops::Range<u32> {
    let offsets = vectors.value_offsets();
    if vectors.is_valid(row) { offsets[row] as u32..offsets[row + 1] as u32 } else { 0..0 }
}

/// The fields of the subrecords at `places`. Those of a null subrecord are null.
fn fields_at(subrecords: &StructArray, places: impl Iterator<Item = u32>) -> Result<Vec<ArrayRef>> {
    let places: UInt32Array = places.map(|place| subrecords.is_valid(place as usize).then_some(place)).collect();
    subrecords.columns().iter().map(|field| Ok(arrow_select::take::take(field, &places, None)?)).collect()
}

/// The input without the columns that were `used`, and with `added`. A name that is taken is blamed on `at`.
fn replacing(input: &Shape, used: &[Column], added: &[Column], at: &Text) -> Result<Shape> {
    let names: Vec<_> = added.iter().map(|new| Text { text: new.name.clone(), place: at.place.clone() }).collect();
    reshaped(input, used, added, &names)
}

#[derive(Clone, Serialize, Deserialize)]
enum Change {
    MakeVector(crate::pivot::List),
    SplitVector,
    MakeSubrecord,
    SplitSubrecord,
}

/// Replaces some columns of each row by others.
#[derive(Clone, Serialize, Deserialize)]
struct Reshape {
    change: Change,
    used: Schema,
    added: Schema,
}

impl Reshape {
    fn compose(self, input: Stream, at: &Text, composer: &mut dyn Composer) -> Result<()> {
        let output = replacing(&input, &self.used, &self.added, at)?;
        composer.finish(self, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

#[typetag::serde]
impl Step for Reshape {
    fn describe(&self) -> String {
        match self.change {
            Change::MakeVector(_) | Change::MakeSubrecord => format!("make {}", self.added[0].name),
            Change::SplitVector | Change::SplitSubrecord => format!("split {}", self.used[0].name),
        }
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, self.used.names())
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let input = context.inputs[0].clone();
        Ok(Box::new(Reshaper { main: Widening::new(&input, &self.added)?, input, plan: self.clone() }))
    }
}

struct Reshaper {
    plan: Reshape,
    input: Schema,
    main: Widening,
}

impl Operator for Reshaper {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let Reshape { change, used, added } = &self.plan;
        let sources = tutti_record::batch::columns(&rows, &self.input.indexes_of(used.names())?);
        let made = match change {
            Change::MakeVector(list) => vec![vectors::make(list, &rows, &self.input, &added[0].ty)?],
            Change::SplitVector => vectors::split(&sources[0], &used[0].name, added.len())?,
            Change::MakeSubrecord => vec![subrecords::make(sources, &added[0].ty, rows.num_rows())?],
            Change::SplitSubrecord => subrecords::split(&sources[0], added)?,
        };
        out.rows(0, self.main.apply(&rows, &made)?);
        Ok(())
    }
}
