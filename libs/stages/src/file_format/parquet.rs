//! Parquet files.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{BinaryArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::Content;
use tutti_formats::parquet::{Assembler, Codec, Footer, PieceEncoder, Reader};
use tutti_record::{Column, ColumnSet, Error, ErrorKind, Result, Schema, Text, Type, batch};

use super::*;
use crate::{Context, Need, Operator, Out, Shape, Step, typed_columns};

/// Apache Parquet. The partitions share out its row groups. See [Formats](formats.md#parquet).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadParquet {
    /// `name: type` entries, found by name. A value that does not fit its type exactly is a bad record. Left out, the
    /// columns are those of the first file.
    columns: Option<IndexMap<Text, Text>>,
}

impl ReadFormat for ReadParquet {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let declared = self.columns.as_ref().map(|columns| typed_columns(columns.iter(), request.path)).transpose()?;
        let is_declared = declared.is_some();
        let columns = match (declared, request.first.filter(|first| !is_declared || !first.is_pipe())) {
            (None, None) => return Ok(None),
            (Some(columns), None) => columns,
            (declared, Some(first)) => {
                let in_file = |error: Error| error.context(first.name());
                let footer = Footer::read(&*first.ranges()?).map_err(in_file)?;
                let columns = declared.map_or_else(|| footer.schema(), Ok).map_err(in_file)?;
                Reader::check(&footer, &columns).map_err(|error| in_file(error).with_kind(ErrorKind::Invalid))?;
                columns
            }
        };
        let format = ParquetFiles { first_columns: (!is_declared).then(|| columns.clone()) };
        Ok(Some(ReadPlan { unit: "row", ..ReadPlan::new(columns, Decoding::Parts(Arc::new(format))) }))
    }
}

#[derive(Serialize, Deserialize)]
struct ParquetFiles {
    /// If the columns came from the first file, no other may have more.
    first_columns: Option<Schema>,
}

#[typetag::serde]
impl PartFormat for ParquetFiles {
    fn splits(&self) -> bool {
        true
    }

    fn open(&self, file: &Content, wanted: &Wanted) -> Result<Box<dyn Parts>> {
        let ranges = file.ranges()?;
        let footer = Footer::read(&*ranges)?;
        if let Some(first) = &self.first_columns {
            footer.check_within(first)?;
        }
        Ok(Box::new(RowGroups {
            reader: Reader::new(ranges, footer, &wanted.columns[0])?,
            rows: wanted.sizes.batch_rows,
        }))
    }
}

struct RowGroups {
    reader: Reader,
    rows: usize,
}

impl Parts for RowGroups {
    fn count(&self) -> usize {
        self.reader.groups()
    }

    fn next(&mut self, part: usize, out: &mut Decoded) -> Result<bool> {
        Ok(out.take(self.reader.read(part, self.rows)?))
    }
}

/// Apache Parquet. All partitions encode pages, and one gathers them into row groups. See
/// [Formats](formats.md#parquet).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteParquet {
    /// How pages are compressed. By default `zstd`.
    #[serde(default)]
    compression: Codec,
}

impl WriteFormat for WriteParquet {
    fn plan(&self, request: &mut WriteRequest) -> Result<WritePlan> {
        let composer = &mut *request.composer;
        if request.input.schema.is_empty() {
            return Err(request.path.error("a Parquet file needs at least one column"));
        } else if !request.input.ordered && !request.input.sorted_by.is_empty() {
            composer.run_sequentially("sorted groups are merged");
        }
        let rows = composer.arrange(request.input.clone(), Need::Rows)?;
        let pages = ParquetPages { columns: rows.schema.clone(), codec: self.compression };
        let pieces = Shape { schema: piece_schema(), ordered: rows.ordered, ..Shape::default() };
        request.input = composer.chain(pages.clone(), rows, pieces);
        Ok(WritePlan { sequential: Some("pages are gathered into row groups"), ..WritePlan::new(pages) })
    }
}

fn piece_schema() -> Schema {
    vec![Column::new("pages", Type::RAW)].into()
}

#[derive(Clone, Serialize, Deserialize)]
struct ParquetPages {
    columns: Schema,
    codec: Codec,
}

#[typetag::serde]
impl Step for ParquetPages {
    fn describe(&self) -> String {
        "encode Parquet pages".into()
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        self.columns.name_set()
    }

    fn start(&self, _: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(PageMaker(PieceEncoder::new(&self.columns, self.codec)?)))
    }
}

struct PageMaker(PieceEncoder);

fn send(piece: Option<Vec<u8>>, out: &mut Out) -> Result<()> {
    let Some(piece) = piece else { return Ok(()) };
    i32::try_from(piece.len()).map_err(|_| Error::failed("the pages of one batch exceed 2 GiB"))?;
    let pages = BinaryArray::try_new(OffsetBuffer::from_lengths([piece.len()]), piece.into(), None)?;
    out.rows(0, batch::new(&piece_schema(), vec![Arc::new(pages)], 1)?);
    Ok(())
}

impl Operator for PageMaker {
    fn push(&mut self, _: usize, batch: RecordBatch, out: &mut Out) -> Result<()> {
        send(self.0.push(batch)?, out)
    }

    fn end_block(&mut self, input: usize, out: &mut Out) -> Result<()> {
        self.end_input(input, out).map(|()| out.end_block())
    }

    fn end_input(&mut self, _: usize, out: &mut Out) -> Result<()> {
        send(self.0.flush()?, out)
    }
}

#[typetag::serde]
impl Encoding for ParquetPages {
    fn encoder(&self, context: &Context) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(Assembler::new(&self.columns, self.codec, context.memory)?))
    }

    fn frame(&self) -> Result<Box<dyn Frame>> {
        Ok(Box::new(Bare))
    }

    fn holds_rows(&self) -> bool {
        true
    }
}

impl Encoder for Assembler {
    fn encode(&mut self, batch: &RecordBatch, file: &mut TextBuffer, _: &mut Out) -> Result<usize> {
        let pieces = batch.column(0).as_binary::<i32>().iter().flatten();
        pieces.map(|piece| self.push(piece, &mut |bytes| file.push(bytes))).sum()
    }

    fn finish(&mut self, file: &mut TextBuffer, _: &mut Out) -> Result<()> {
        self.close(&mut |bytes| file.push(bytes))
    }
}
