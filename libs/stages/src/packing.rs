//! Compress and Expand, Encode and Decode: rows packed into blocks of bytes, and back.
//!
//! A block stands alone, so blocks may be moved or reordered like any rows. Before it is compressed or encoded it is
//! `MAGIC`, a CRC-32 of the rest, and an Arrow IPC stream. The packed stream carries its old columns as vectors that
//! are always empty, so their names and types pass through any stage or Data Set that keeps columns.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, ListArray, RecordBatch, cast::AsArray, new_empty_array};
use arrow_buffer::OffsetBuffer;
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_schema::Field;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::Script;
use tutti_record::batch::{self, Coalescer};
use tutti_record::{Column, ColumnSet, Error, Length, Result, Schema, Type};

use crate::external::script;
use crate::{
    Composer, Context, Formula, Input, MAIN, Need, Operator, Out, Resource, Stage, Step, Stream, Use, Want, only,
};

const BLOCK: &str = "packed_block";
/// Blocks are stored in Data Sets, so another layout needs another version.
const MAGIC: &[u8] = b"tutti-rows-1\n";
const MAX_BLOCK_BYTES: usize = 1 << 30;

/// Packs rows into blocks compressed with gzip, to be stored in a Data Set and given to `expand`.
///
/// Each row of the output has a block in `packed_block`. How many there are depends on the number of nodes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compress {
    input: Input,
}

/// Gives back the rows that `compress` packed, with their columns and any order that they had.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expand {
    input: Input,
}

/// Like `compress`, but a command turns each block of about a megabyte into other bytes.
/// See [Shell commands](shell-commands.md).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Encode {
    input: Input,
    /// A shell command that reads standard input and writes standard output, such as `zstd`.
    command: Formula,
}

/// Gives back the rows that `encode` packed, with their columns and any order that they had.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decode {
    input: Input,
    /// The shell command that undoes the other, such as `zstd -d`.
    command: Formula,
}

macro_rules! stage {
    ($stage:ident, $compose:ident $(, $command:ident)?) => {
        impl Stage for $stage {
            fn inputs(&self) -> Vec<&Input> {
                vec![&self.input]
            }

            fn uses(&self) -> Vec<Use> {
                vec![$(Use::runs(Resource::Command, &self.$command.0))?]
            }

            fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
                let script = None $(.or(Some(script(&self.$command, composer.parameters())?)))?;
                $compose(composer.arrange(only(inputs)?, Need::Rows)?, script, composer)
            }
        }
    };
}

stage!(Compress, pack);
stage!(Expand, unpack);
stage!(Encode, pack, command);
stage!(Decode, unpack, command);

fn packed(columns: &Schema) -> Schema {
    let carried = |column: &Column| {
        Column::new(&column.name, Type::Vector { element: Box::new(column.declared()), length: Length::Max(0) })
    };
    columns.iter().map(carried).chain([Column::new(BLOCK, Type::RAW)]).collect()
}

fn pack(input: Stream, script: Option<Script>, composer: &mut dyn Composer) -> Result<()> {
    if input.schema.get(BLOCK).is_some() {
        return Err(Error::invalid(format!("the input already has a column `{BLOCK}`")).help("rename it first"));
    }
    let (columns, output) = (input.schema.clone(), input.derived(packed(&input.schema), |_| None));
    composer.finish(Pack { columns, script }, vec![input], vec![(MAIN, output)]);
    Ok(())
}

fn unpack(input: Stream, script: Option<Script>, composer: &mut dyn Composer) -> Result<()> {
    if input.schema.get(BLOCK).is_none_or(|block| block.ty != Type::RAW) {
        return Err(Error::invalid(format!("the input has no raw column `{BLOCK}`"))
            .help("it must come from `compress` or `encode`"));
    }
    let carried = |column: &Column| match &column.ty {
        Type::Vector { element, length: Length::Max(0) } => Some(element.clone().named(&column.name)),
        _ => None,
    };
    let columns: Schema = input.schema.iter().filter_map(carried).collect();
    let output = input.derived(columns.clone(), |_| None);
    composer.finish(Unpack { columns, script }, vec![input], vec![(MAIN, output)]);
    Ok(())
}

fn means(script: &Option<Script>) -> &str {
    script.as_ref().map_or("gzip", |script| &script.name)
}

#[derive(Clone, Serialize, Deserialize)]
struct Pack {
    columns: Schema,
    script: Option<Script>,
}

#[typetag::serde]
impl Step for Pack {
    fn describe(&self) -> String {
        format!("pack with {}", means(&self.script))
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.columns.name_set()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let pending = Coalescer::new(&self.columns, 64 * context.sizes.batch_rows, context.sizes.batch_bytes);
        Ok(Box::new(Packer { plan: self.clone(), output: packed(&self.columns), pending }))
    }
}

struct Packer {
    plan: Pack,
    output: Schema,
    pending: Coalescer,
}

impl Packer {
    fn emit(&self, rows: Option<RecordBatch>, out: &mut Out) -> Result<()> {
        let Some(rows) = rows else { return Ok(()) };
        let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        writer.write(&rows)?;
        let stream = writer.into_inner()?;
        let plain = [MAGIC, &crc32fast::hash(&stream).to_le_bytes(), &stream].concat();
        if plain.len() > MAX_BLOCK_BYTES {
            return Err(Error::failed(format!("one batch of rows is over the limit of {} MiB", MAX_BLOCK_BYTES >> 20)));
        }
        let block = match &self.plan.script {
            Some(script) => script.transform(&plain, MAX_BLOCK_BYTES)?,
            None => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                gzip.write_all(&plain).and_then(|()| gzip.finish()).map_err(Error::internal)?
            }
        };
        if block.is_empty() {
            return Err(Error::failed(format!("{} printed nothing", means(&self.plan.script))));
        }
        let empty_vector = |column: &Column| {
            let element = Arc::new(Field::new_list_field(column.ty.arrow(), column.nullable));
            let values = new_empty_array(element.data_type());
            Ok(Arc::new(ListArray::try_new(element, OffsetBuffer::new_zeroed(1), values, None)?) as ArrayRef)
        };
        let mut columns = self.plan.columns.iter().map(empty_vector).collect::<Result<Vec<_>>>()?;
        columns.push(Arc::new(BinaryArray::from_iter_values([block])));
        out.rows(0, batch::new(&self.output, columns, 1)?);
        Ok(())
    }

    fn flush(&mut self, out: &mut Out) -> Result<()> {
        self.pending.flush().and_then(|rest| self.emit(rest, out))
    }
}

impl Operator for Packer {
    fn push(&mut self, _: usize, rows: RecordBatch, out: &mut Out) -> Result<()> {
        self.pending.push(rows).and_then(|full| self.emit(full, out))
    }

    fn end_block(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.flush(out).map(|()| out.end_block())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        self.flush(out)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Unpack {
    columns: Schema,
    script: Option<Script>,
}

#[typetag::serde]
impl Step for Unpack {
    fn describe(&self) -> String {
        format!("unpack with {}", means(&self.script))
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        [BLOCK.to_owned()].into()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Unpacker { plan: self.clone(), blocks: None, rows: None, batch_rows: context.sizes.batch_rows }))
    }
}

impl Unpack {
    fn rows_of(&self, block: &[u8]) -> Result<RecordBatch> {
        let damaged =
            || Error::failed(format!("a block is damaged, or {} does not undo its packing", means(&self.script)));
        let mut plain = Vec::new();
        match &self.script {
            Some(script) => plain = script.transform(block, MAX_BLOCK_BYTES)?,
            None => {
                let mut gzip = flate2::read::GzDecoder::new(block).take(MAX_BLOCK_BYTES as u64);
                gzip.read_to_end(&mut plain).map_err(|_| damaged())?;
            }
        }
        let parts = plain.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (_, stream) =
            parts.filter(|(sum, stream)| **sum == crc32fast::hash(stream).to_le_bytes()).ok_or_else(damaged)?;
        let rows = StreamReader::try_new(stream, None)?.next().ok_or_else(damaged)??;
        let fields = rows.schema_ref().fields().iter().zip(rows.columns());
        let by_name: HashMap<_, _> = fields.map(|(field, values)| (field.name(), (field, values))).collect();
        let column = |column: &Column| match by_name.get(&column.name) {
            Some(&(field, values)) if **field == column.arrow() => Ok(values.clone()),
            _ => Err(Error::failed(format!("a block has no column `{}` of type {}", column.name, column.declared()))
                .help("leave the columns of packed rows as they are")),
        };
        batch::new(&self.columns, self.columns.iter().map(column).collect::<Result<_>>()?, rows.num_rows())
    }
}

struct Unpacker {
    plan: Unpack,
    /// What is left of the last batch of blocks, and of the last block.
    blocks: Option<RecordBatch>,
    rows: Option<RecordBatch>,
    batch_rows: usize,
}

impl Operator for Unpacker {
    fn wants(&self) -> Want {
        if self.blocks.is_some() || self.rows.is_some() { Want::Work } else { Want::Any }
    }

    fn push(&mut self, _: usize, blocks: RecordBatch, _: &mut Out) -> Result<()> {
        self.blocks = Some(blocks);
        Ok(())
    }

    fn work(&mut self, out: &mut Out) -> Result<()> {
        if let Some(rows) = batch::take_front(&mut self.rows, self.batch_rows) {
            out.rows(0, rows);
        } else if let Some(block) = batch::take_front(&mut self.blocks, 1) {
            self.rows = Some(self.plan.rows_of(block.column(0).as_binary::<i32>().value(0))?);
        }
        Ok(())
    }
}
