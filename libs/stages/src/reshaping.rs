//! Rows whose new columns take the place of those that they were made from.

use arrow_array::{ArrayRef, RecordBatch};
use tutti_record::batch::{self, Projection};
use tutti_record::{Column, Result, Schema, Text};

use crate::Shape;

/// The input without the columns that were `used`, and with `added`, which `names` spell.
pub fn reshaped<'a>(
    input: &Shape,
    used: &[Column],
    added: &[Column],
    names: impl IntoIterator<Item = &'a Text>,
) -> Result<Shape> {
    let kept: Schema = input.schema.iter().filter(|column| !used.contains(column)).cloned().collect();
    if let Some(name) = names.into_iter().find(|name| kept.get(name).is_some()) {
        return Err(name.error(format!("the input already has a column `{name}`")).help("choose another name"));
    }
    Ok(input.derived(kept.with(added.to_vec()), |name| kept.get(name).map(|_| name.to_owned())))
}

/// Adds columns to batches of `input`, in place of any that have their names.
pub struct Widening {
    kept: Projection,
    output: Schema,
}

impl Widening {
    pub fn new(input: &Schema, added: &Schema) -> Result<Self> {
        let kept: Schema = input.iter().filter(|column| added.get(&column.name).is_none()).cloned().collect();
        Ok(Self { kept: Projection::new(input, &kept)?, output: kept.with(added.to_vec()) })
    }

    pub fn apply(&self, rows: &RecordBatch, added: &[ArrayRef]) -> Result<RecordBatch> {
        batch::extended(&self.output, &self.kept.apply(rows)?, added.to_vec())
    }
}
