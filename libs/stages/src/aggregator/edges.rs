//! `First` and `Last`, as the least or greatest of some byte strings.
//!
//! Each is the encoded place of a row, then its encoded value, then the length of the value. No encoded place is the
//! start of another, so the value only settles ties.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_row::{RowConverter, SortField};
use serde::{Deserialize, Serialize};
use tutti_record::keys::{KeyEncoder, SortKey};
use tutti_record::{Column, Result, Schema, Type, batch};

use super::states::{Accumulator, State};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    of: Column,
    order_by: Vec<SortKey>,
    /// The columns of `order_by`.
    places: Schema,
    last: bool,
}

impl Edge {
    pub fn new(of: Column, order_by: &[SortKey], last: bool, input: &Schema) -> Self {
        let places = input.keep(&order_by.iter().map(|key| key.column.clone()).collect());
        Self { of, order_by: order_by.to_vec(), places, last }
    }

    pub fn arguments(&self) -> Vec<Column> {
        std::iter::once(&self.of).chain(self.places.iter()).cloned().collect()
    }

    pub fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Edges {
            extremes: State::Extreme { of: Column::new("", Type::RAW), greatest: self.last }.accumulator()?,
            encoder: KeyEncoder::new(&self.places, &self.order_by)?,
            places: self.places.clone(),
            converter: converter(&self.of.ty)?,
        }))
    }
}

fn converter(ty: &Type) -> Result<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(ty.arrow())])?)
}

struct Edges {
    extremes: Box<dyn Accumulator>,
    encoder: KeyEncoder,
    places: Schema,
    converter: RowConverter,
}

impl Accumulator for Edges {
    fn grow(&mut self, groups: usize) {
        self.extremes.grow(groups);
    }
    fn add(&mut self, groups: &[u32], arguments: &[ArrayRef]) -> Result<()> {
        let (value, places) = arguments.split_at(1);
        let places = self.encoder.encode(&batch::new(&self.places, places.to_vec(), groups.len())?)?;
        let (mut states, mut state) = (BinaryBuilder::new(), Vec::new());
        for (row, (place, encoded)) in places.iter().zip(&self.converter.convert_columns(value)?).enumerate() {
            state.clear();
            let length = (encoded.data().len() as u32).to_le_bytes();
            [place.data(), encoded.data(), &length].into_iter().for_each(|part| state.extend_from_slice(part));
            states.append_option(value[0].is_valid(row).then_some(&state));
        }
        self.merge(groups, &(Arc::new(states.finish()) as ArrayRef))
    }
    fn merge(&mut self, groups: &[u32], states: &ArrayRef) -> Result<()> {
        self.extremes.merge(groups, states)
    }
    fn states(&self, groups: Range<usize>) -> Result<ArrayRef> {
        self.extremes.states(groups)
    }
    fn bytes(&self) -> usize {
        self.extremes.bytes()
    }
}

/// The values in some states.
pub fn values(states: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    fn encoded_value(state: &[u8]) -> Option<&[u8]> {
        let (rest, length) = state.split_last_chunk()?;
        rest.get(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..)
    }
    let converter = converter(ty)?;
    let (null, parser) = (converter.convert_columns(&[new_null_array(&ty.arrow(), 1)])?, converter.parser());
    let values = states.as_binary::<i32>().iter().map(|state| state.and_then(encoded_value));
    Ok(converter
        .convert_rows(values.map(|value| value.map_or(null.row(0), |value| parser.parse(value))))?
        .swap_remove(0))
}
