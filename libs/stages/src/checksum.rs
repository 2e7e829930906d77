//! The Checksum stage.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, StringBuilder};
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray};
use md5::{Digest, Md5};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_expr::transform::{Derivation, Source};
use tutti_record::gather::as_raw;
use tutti_record::{Column, ColumnSet, Error, Length, Result, Schema, Text, Type, batch};

use crate::transformer::Transforming;
use crate::{Composer, Context, Input, MAIN, Names, Need, Operator, Out, Shape, Stage, Step, Stream, only, wanted_and};

/// Adds the MD5 digest of some columns, in hexadecimal. What is hashed is the text of each value followed by `|`, with
/// the columns in order of name. So that different rows have different text, a null is `\N`, and a `\` goes before each
/// `|` or `\` in a value.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Checksum {
    input: Input,
    /// The columns to hash. Left out, all of them.
    columns: Option<Names>,
    /// Columns to leave out of the hash.
    #[serde(default)]
    except: Names,
    /// The name of the new column. By default `checksum`.
    name: Option<Text>,
    /// Adds a column of this name too, with the text that was hashed.
    text_column: Option<Text>,
    /// Escapes nothing and takes a null to be empty, as DataStage does. Different rows can then have one checksum.
    #[serde(default)]
    unescaped: bool,
}

impl Stage for Checksum {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let mut input = composer.arrange(only(inputs)?, Need::Rows)?;
        let (schema, name) = (input.schema.clone(), self.name.clone().unwrap_or("checksum".into()));
        let new_names = || std::iter::once(&name).chain(&self.text_column);
        crate::distinct(new_names()).and_then(|()| new_names().try_for_each(|name| crate::unused(name, &schema)))?;

        let (mut parts, mut spelled, mut text_type) = (Vec::new(), Vec::new(), Type::STRING);
        for column in self.hashed(&schema)? {
            match column.ty {
                Type::String(_) => parts.push(column.name),
                Type::Raw(_) => {
                    text_type = Type::RAW;
                    parts.push(column.name);
                }
                _ => {
                    let (part, from) = (format!("{} (text)", column.name), Source::Column(column.name.as_str().into()));
                    spelled.push(Derivation { ty: Some(Type::STRING), ..Derivation::new(part.as_str().into(), from) });
                    parts.push(part);
                }
            }
        }
        if !spelled.is_empty() {
            input = Transforming::derive_where("write the values as text", spelled, None, input, composer)?;
        }
        let text = self.text_column.as_ref().map(|name| Column::new(name, text_type));
        let added = std::iter::once(Column::new(&name, Type::String(Length::Max(32)))).chain(text).collect();
        let step = HashColumns { parts, added, escapes: !self.unescaped };
        let output = Shape { schema: schema.with(step.added.clone()), ..input.shape.clone() };
        composer.finish(step, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

impl Checksum {
    fn hashed(&self, schema: &Schema) -> Result<Vec<Column>> {
        self.except.0.iter().try_for_each(|name| schema.find(name).map(drop))?;
        let mut names = self.columns.clone().map_or_else(|| schema.names().map(Text::from).collect(), |names| names.0);
        crate::distinct(&names)?;
        names.retain(|name| !self.except.0.contains(name));
        names.sort_by(|a, b| a.as_str().cmp(b));
        if names.is_empty() {
            return Err(Error::invalid("no columns are left to hash"));
        }
        let column = |name: &Text| match schema.find(name)? {
            column if column.ty.is_nested() => Err(name
                .error(format!("`{name}` is a {}, which has no text", column.ty))
                .help("list it under `except`")),
            column => Ok(column.clone()),
        };
        names.iter().map(column).collect()
    }
}

#[derive(Serialize, Deserialize)]
struct HashColumns {
    /// Strings or raw values.
    parts: Vec<String>,
    /// The digest, and perhaps the text.
    added: Vec<Column>,
    escapes: bool,
}

#[typetag::serde]
impl Step for HashColumns {
    fn describe(&self) -> String {
        format!("checksum of {} columns", self.parts.len())
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, &self.parts)
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (input, text_type) = (&context.inputs[0], self.added.get(1).map(|column| column.ty.clone()));
        let (parts, output) = (input.indexes_of(&self.parts)?, input.with(self.added.clone()));
        Ok(Box::new(Hasher { parts, output, text_type, escapes: self.escapes }))
    }
}

struct Hasher {
    parts: Vec<usize>,
    output: Schema,
    text_type: Option<Type>,
    escapes: bool,
}

impl Hasher {
    fn spell(&self, value: Option<&[u8]>, text: &mut Vec<u8>) {
        match value {
            _ if !self.escapes => text.extend_from_slice(value.unwrap_or_default()),
            None => text.extend_from_slice(b"\\N"),
            Some(value) => {
                let mut done = 0;
                for special in memchr::memchr2_iter(b'|', b'\\', value) {
                    text.extend_from_slice(&value[done..special]);
                    text.push(b'\\');
                    done = special;
                }
                text.extend_from_slice(&value[done..]);
            }
        }
        text.push(b'|');
    }
}

impl Operator for Hasher {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        let parts: Vec<BinaryArray> = self.parts.iter().map(|&index| as_raw(rows.column(index))).collect();
        let (mut digests, mut texts, mut text) = (StringBuilder::new(), BinaryBuilder::new(), Vec::new());
        for row in 0..rows.num_rows() {
            text.clear();
            parts.iter().for_each(|part| self.spell(part.is_valid(row).then(|| part.value(row)), &mut text));
            digests.append_value(format!("{:032x}", u128::from_be_bytes(Md5::digest(&text).into())));
            if self.text_type.is_some() {
                texts.append_value(&text);
            }
        }
        let mut columns: Vec<ArrayRef> = vec![Arc::new(digests.finish())];
        match self.text_type {
            Some(Type::Raw(_)) => columns.push(Arc::new(texts.finish())),
            Some(_) => columns.push(Arc::new(StringArray::try_from_binary(texts.finish())?)),
            None => {}
        }
        out.rows(0, batch::extended(&self.output, &rows, columns)?);
        Ok(())
    }
}
