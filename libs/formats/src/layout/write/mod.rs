//! Batches to records.

mod cells;
mod dress;
mod flat;
mod place;
mod scatter;
mod texts;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, Int64Array, RecordBatch};
use tutti_record::{Error, Result, Schema, Type, suggest_near};

use super::field::Measure;
use super::{Count, Framing, Layout, Node, Notes};
use crate::delimited::TextBuffer;
use cells::Cells;
use dress::NULL;
use place::Placer;
use scatter::{Leaf, Owners, Scattered, position, row_of};

/// A row that the layout cannot hold.
#[derive(Debug)]
pub struct Unwritable {
    pub row: usize,
    pub column: Option<String>,
    pub reason: String,
    pub advice: String,
}

/// Where a field's values come from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Column,
    Generated,
    /// It counts the elements of this list, or has its tag.
    List(usize),
    /// It has the length of this field.
    LengthOf(usize),
    /// Another view has its bytes.
    Nowhere,
}

pub struct Encoder {
    layout: Arc<Layout>,
    input: Schema,
    /// For each of the layout's columns, the input's.
    pub sources: Vec<Option<usize>>,
    origins: Vec<Origin>,
    cells: Vec<Cells>,
    is_flat: bool,
    records: Vec<u8>,
    /// Where each record of the last batch ends, if the layout is that of a column.
    pub ends: Vec<usize>,
}

fn list_counted_by(nodes: &[Node], link: usize) -> Option<usize> {
    nodes.iter().find_map(|node| match node {
        Node::Vector { list, count: Count::Field { field, .. }, .. }
        | Node::Tagged { list, tag: Count::Field { field, .. }, .. }
            if *field == link =>
        {
            Some(*list)
        }
        Node::Vector { element, .. } => list_counted_by(element, link),
        Node::Overlay(all) | Node::Tagged { cases: all, .. } => {
            all.iter().find_map(|nodes| list_counted_by(nodes, link))
        }
        _ => None,
    })
}

impl Encoder {
    /// Writes the layout's first type of record from the columns of `input` that have its columns' names.
    pub fn new(layout: Arc<Layout>, input: &Schema) -> Result<Self> {
        let record = layout.records.first().ok_or_else(|| Error::internal("a layout has no records"))?;
        let sources =
            record.columns.names().map(|name| input.position(name).or_else(|| position(input, name))).collect();
        let cells = record.fields.iter().map(|field| Cells::new(field, &layout)).collect::<Result<_>>()?;
        let (origins, records, ends) = Default::default();
        let mut encoder = Self {
            layout: layout.clone(),
            input: input.clone(),
            sources,
            origins,
            cells,
            is_flat: false,
            records,
            ends,
        };
        let scattered = encoder.scatter(&RecordBatch::new_empty(input.arrow().clone()))?;
        let given = || record.fields.iter().zip(&scattered.leaves).filter(|(_, leaf)| leaf.is_some());
        for (index, field) in record.fields.iter().enumerate() {
            let list = || list_counted_by(&record.nodes, index).filter(|list| scattered.lists[*list].is_some());
            let measured = || record.fields.iter().position(|other| other.measure == Measure::Reference(index));
            let has_rival = |&[overlay, view]: &[usize; 2]| {
                given().any(|(other, _)| other.views.iter().any(|own| own[0] == overlay && own[1] != view))
            };
            encoder.origins.push(match scattered.leaves[index] {
                Some(_) => Origin::Column,
                None => match list().map(Origin::List).or_else(|| measured().map(Origin::LengthOf)) {
                    Some(origin) => origin,
                    None if field.is_generated => Origin::Generated,
                    None if field.views.iter().any(has_rival) => Origin::Nowhere,
                    None => {
                        let near = suggest_near(&field.name, input.names());
                        let help = format!(
                            "add it, or declare `{}: \"{{generate, default=...}}\"` under `columns`",
                            field.name
                        );
                        return Err(Error::invalid(format!("the input has no column `{}`", field.name))
                            .help(near.unwrap_or(help)));
                    }
                },
            });
        }
        let is_of_one_size = record.extent().is_some_and(|size| size.is_exact);
        encoder.is_flat = record.nodes.iter().all(|node| matches!(node, Node::Field(_) | Node::Skip(_)))
            && record.fields.iter().all(|field| !matches!(field.measure, Measure::Reference(_)))
            && (matches!(layout.framing, Framing::Delimited(_))
                || matches!(layout.framing, Framing::Fixed { .. }) && is_of_one_size);
        Ok(encoder)
    }

    /// The record that names the columns.
    pub fn header(&self) -> Result<Vec<u8>> {
        let mut header = Vec::new();
        match self.layout.framing.write(&self.layout.names, self.layout.fill, &mut header) {
            Ok(()) => Ok(header),
            Err(_) => Err(Error::invalid("the names of the columns do not fit a record").help("remove `header`")),
        }
    }

    fn scatter(&self, batch: &RecordBatch) -> Result<Scattered> {
        let record = &self.layout.records[0];
        let mut scattered = Scattered::new(record);
        for ((shape, column), source) in record.shapes.iter().zip(record.columns.iter()).zip(&self.sources) {
            let Some(source) = *source else { continue };
            scattered.add(
                shape,
                column,
                Leaf { array: batch.column(source).clone(), ty: self.input[source].ty.clone(), owners: None },
            )?;
        }
        Ok(scattered)
    }

    /// Appends the rows that the layout can hold, and returns the others, in order.
    pub fn encode(&mut self, batch: &RecordBatch, out: &mut TextBuffer, notes: &mut Notes) -> Result<Vec<Unwritable>> {
        let (mut rest, mut rows, mut unwritable) = (batch.clone(), Vec::from_iter(0..batch.num_rows()), Vec::new());
        self.ends.clear();
        let padded = if let Framing::Fixed { length, .. } = self.layout.framing { length } else { 0 };
        let size =
            self.layout.records[0].extent().filter(|size| size.is_exact).map_or(padded, |size| size.end.max(padded));
        if size.saturating_mul(rows.len()) > 1 << 30 {
            return Err(Error::failed(format!(
                "{} records of {size} bytes exceed the limit of 1 GiB for a batch",
                rows.len()
            )));
        }
        while !rows.is_empty() {
            let mut noted = Notes::default();
            let faults = self.attempt(&rest, out, &mut noted)?;
            if faults.is_empty() {
                notes.absorb(noted);
                break;
            }
            let good: Vec<bool> = (0..rows.len()).map(|row| !faults.contains_key(&row)).collect();
            unwritable.extend(faults.into_values().map(|fault| Unwritable { row: rows[fault.row], ..fault }));
            rows = rows.into_iter().zip(&good).filter_map(|(row, good)| good.then_some(row)).collect();
            rest = arrow_select::filter::filter_record_batch(&rest, &BooleanArray::from(good))?;
        }
        unwritable.sort_by_key(|fault| fault.row);
        Ok(unwritable)
    }

    /// Appends all the rows, or none and returns some that cannot be held.
    fn attempt(
        &mut self,
        batch: &RecordBatch,
        out: &mut TextBuffer,
        notes: &mut Notes,
    ) -> Result<BTreeMap<usize, Unwritable>> {
        let (layout, rows, mut faults) = (&*self.layout, batch.num_rows(), BTreeMap::new());
        let (fields, mut scattered) = (&layout.records[0].fields, self.scatter(batch)?);
        let mut fail = |row: usize, column: &str, reason: String, advice: &str| {
            faults.entry(row).or_insert_with(|| Unwritable {
                row,
                column: Some(column.to_owned()),
                reason,
                advice: advice.into(),
            });
        };
        scattered
            .holes
            .iter()
            .for_each(|(row, name)| fail(*row, name, format!("null {}", NULL.0), "replace the nulls"));
        // A link comes before the field whose length it has.
        let (links, others): (Vec<_>, Vec<_>) =
            (0..fields.len()).partition(|&index| matches!(self.origins[index], Origin::LengthOf(_)));
        for index in others.into_iter().chain(links.into_iter().rev()) {
            let field = &fields[index];
            let counts = |counts: Int64Array, owners: Owners| Leaf { array: Arc::new(counts), ty: Type::Int64, owners };
            match self.origins[index] {
                Origin::Generated => self.cells[index].generate(field, layout, rows),
                Origin::List(list) => {
                    let list = scattered.lists[list].clone();
                    scattered.leaves[index] =
                        list.map(|(all, owners)| counts(all.into_iter().map(|count| count as i64).collect(), owners));
                }
                Origin::LengthOf(other) => {
                    let (cells, null) = (&self.cells[other], fields[other].nulls.length);
                    let length = |value: usize| match (null, &cells.nulls) {
                        (Some([length, _]), Some(nulls)) if nulls.is_null(value) => length as i64,
                        _ => cells.texts().get(value).len() as i64,
                    };
                    let owners = scattered.leaves[other].as_ref().and_then(|leaf| leaf.owners.clone());
                    scattered.leaves[index] = Some(counts((0..cells.texts().len()).map(length).collect(), owners));
                }
                Origin::Column | Origin::Nowhere => {}
            }
            let (Some(Leaf { array, ty, owners }), cells) = (&scattered.leaves[index], &mut self.cells[index]) else {
                continue;
            };
            for (value, reason, advice) in cells.write(field, layout, array, ty, notes)? {
                fail(row_of(owners, value), &field.name, reason, advice);
            }
            if self.is_flat && array.null_count() > 0 && !cells.holds_null(field) {
                (0..rows)
                    .filter(|&row| array.is_null(row))
                    .for_each(|row| fail(row, &field.name, format!("null {}", NULL.0), NULL.1));
            }
        }
        if self.is_flat && faults.is_empty() {
            flat::write(layout, &self.cells, rows, out);
        } else if faults.is_empty() {
            let have_cells: Vec<bool> = self.origins.iter().map(|origin| *origin != Origin::Nowhere).collect();
            let mut placer = Placer::new(layout, &self.cells, &have_cells, &scattered);
            self.records.clear();
            for row in 0..rows {
                let framed = placer.record(row).and_then(|record| {
                    layout.framing.write(record, layout.fill, &mut self.records).map_err(|most| {
                        let reason = format!("the record has {} bytes, and may have only {most}", record.len());
                        Box::new(Unwritable { row, column: None, reason, advice: "allow longer records".into() })
                    })
                });
                faults.extend(framed.err().map(|fault| (row, *fault)));
                self.ends.push(self.records.len());
            }
            if faults.is_empty() { out.push(&self.records) } else { self.ends.clear() }
        }
        Ok(faults)
    }
}
