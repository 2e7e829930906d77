//! What is profiled: a column, or values that are made from columns.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use serde::{Deserialize, Serialize};
use tutti_record::gather::offsets_and_bytes;
use tutti_record::text::{Cells, format_column, format_value};
use tutti_record::{Column, Error, Result, Schema, Text, Type};

use super::Profile;
use super::patterns::symbol_of;

/// Stands between the parts of a key.
pub const SEPARATOR: u8 = 0x1F;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubjectKind {
    Column,
    Key,
    Words,
    Mask,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub kind: SubjectKind,
    /// With the type of its values.
    pub column: Column,
    pub sources: Vec<Source>,
    mask: String,
}

/// A column, or a field within it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub column: String,
    fields: Vec<usize>,
    ty: Type,
}

pub fn all(options: &Profile, schema: &Schema) -> Result<Vec<Subject>> {
    crate::distinct(&options.columns.0)?;
    let mut described: Vec<&Column> = options.columns.0.iter().map(|name| schema.find(name)).collect::<Result<_>>()?;
    if described.is_empty() {
        described.extend(schema.iter());
    }
    let source = |column: &Column| Source { column: column.name.clone(), fields: Vec::new(), ty: column.ty.clone() };
    let made = |kind, columns: &[Column], mask: &str| Subject {
        kind,
        column: Column::new(&columns.iter().map(|own| own.name.as_str()).collect::<Vec<_>>().join(", "), Type::STRING),
        sources: columns.iter().map(source).collect(),
        mask: mask.to_ascii_uppercase(),
    };
    let mut others = Vec::new();
    for key in options.keys.iter().filter(|key| !key.0.is_empty()) {
        others.push(made(SubjectKind::Key, &key.keys(schema)?, ""));
        // Whether a key holds depends on how its parts are spelled.
        let parts = key.0.iter().filter_map(|name| schema.get(name));
        described.extend(parts.filter(|part| !described.contains(part)).collect::<Vec<_>>());
    }
    others.extend(options.words.keys(schema)?.into_iter().map(|column| made(SubjectKind::Words, &[column], "")));
    for (name, mask) in &options.masks {
        check_mask(mask)?;
        others.push(made(SubjectKind::Mask, std::slice::from_ref(schema.find_key(name)?), mask));
    }
    let mut subjects = Vec::new();
    described.into_iter().for_each(|column| add_leaves(column.clone(), source(column), &mut subjects));
    subjects.extend(others);
    Ok(subjects)
}

fn check_mask(mask: &Text) -> Result<()> {
    match mask.chars().find(|letter| !"CTXctx".contains(*letter)) {
        Some(letter) => Err(mask.error(format!("a mask cannot have `{letter}`")).help("use `C`, `T` and `X`")),
        None => Ok(()),
    }
}

fn add_leaves(column: Column, source: Source, subjects: &mut Vec<Subject>) {
    let Type::Subrecord(fields) = &column.ty else {
        return subjects.push(Subject {
            kind: SubjectKind::Column,
            column,
            sources: vec![source],
            mask: String::new(),
        });
    };
    for (position, field) in fields.iter().enumerate() {
        let fields = [&source.fields[..], &[position]].concat();
        let leaf =
            field.renamed(&format!("{}.{}", column.name, field.name)).nullable(column.nullable || field.nullable);
        add_leaves(leaf, Source { column: source.column.clone(), fields, ty: field.ty.clone() }, subjects);
    }
}

/// Values as text. Value `i` is `bytes[offsets[i]..offsets[i + 1]]`.
pub struct Texts<'a> {
    pub offsets: &'a [i32],
    pub bytes: &'a [u8],
    pub nulls: Option<NullBuffer>,
}

impl Texts<'_> {
    fn get(&self, row: usize) -> Option<&[u8]> {
        let is_valid = self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then(|| &self.bytes[self.offsets[row] as usize..self.offsets[row + 1] as usize])
    }
}

/// Holds the text that `Texts` borrows.
#[derive(Default)]
pub struct Speller {
    cells: Cells,
    array: Option<ArrayRef>,
}

impl Speller {
    fn borrow(&mut self, array: ArrayRef, nulls: Option<NullBuffer>) -> Texts<'_> {
        let array = self.array.insert(array);
        let (offsets, bytes) = offsets_and_bytes(array);
        Texts { offsets, bytes, nulls }
    }

    fn column(&mut self, source: &Source, batch: &RecordBatch) -> Result<Texts<'_>> {
        let mut array = batch.column_by_name(&source.column).ok_or_else(|| Error::internal("a column was pruned"))?;
        let mut nulls = array.logical_nulls();
        for &field in &source.fields {
            array = array.as_struct().column(field);
            nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
        }
        let array: ArrayRef = match &source.ty {
            Type::String(_) | Type::Raw(_) => return Ok(self.borrow(array.clone(), nulls)),
            ty if ty.is_nested() => {
                let mut texts = BinaryBuilder::new();
                for row in 0..array.len() {
                    texts.append_option(format_value(array, ty, row)?);
                }
                return Ok(self.borrow(Arc::new(texts.finish()), nulls));
            }
            // Negative zero is equal to zero, so it must not be spelled otherwise.
            Type::Float32 => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|it| it + 0.0)),
            Type::Float64 => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|it| it + 0.0)),
            _ => array.clone(),
        };
        format_column(&array, &source.ty, &mut self.cells)?;
        Ok(Texts { offsets: self.cells.offsets(), bytes: self.cells.bytes(), nulls })
    }

    pub fn spell(&mut self, subject: &Subject, batch: &RecordBatch) -> Result<Texts<'_>> {
        if subject.kind == SubjectKind::Column {
            return self.column(&subject.sources[0], batch);
        }
        let mut spellers: Vec<Self> = subject.sources.iter().map(|_| Self::default()).collect();
        let parts = spellers.iter_mut().zip(&subject.sources).map(|(speller, source)| speller.column(source, batch));
        let (parts, mut made, mut value) = (parts.collect::<Result<Vec<_>>>()?, BinaryBuilder::new(), Vec::new());
        for row in 0..batch.num_rows() {
            let text = || parts[0].get(row).map(String::from_utf8_lossy);
            match subject.kind {
                SubjectKind::Words => {
                    text().unwrap_or_default().split_whitespace().for_each(|word| made.append_value(word));
                }
                SubjectKind::Mask => made.append_option(text().map(|text| masked(&text, &subject.mask))),
                _ => {
                    value.clear();
                    let whole = parts.iter().try_for_each(|part| {
                        value.extend_from_slice(part.get(row).filter(|text| !text.trim_ascii().is_empty())?);
                        value.push(SEPARATOR);
                        Some(())
                    });
                    made.append_option(whole.map(|()| &value[..value.len() - 1]));
                }
            }
        }
        let made = made.finish();
        let nulls = made.logical_nulls();
        Ok(self.borrow(Arc::new(made), nulls))
    }
}

/// Characters past the end of the mask are left out.
fn masked(text: &str, mask: &str) -> String {
    let shown = |(character, letter): (char, char)| match letter {
        'C' => Some(character),
        'T' => Some(symbol_of(character)),
        _ => None,
    };
    text.chars().zip(mask.chars()).filter_map(shown).collect()
}
