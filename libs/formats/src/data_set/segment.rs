//! A segment: a plain Arrow IPC file, with checksums in its footer's metadata.
//!
//! No byte is interpreted before its checksum is verified. The descriptor vouches for the footer, and the footer for
//! each batch's header and each column's buffers, so a reader can check and read only the columns that it wants.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::writer::FileWriter;
use arrow_ipc::{Block, MetadataVersion};
use crc32fast::hash as crc32;
use tutti_record::{Error, Result, Schema, Type};

/// Eight hexadecimal digits for each batch's header and for each of its columns.
const CHECKSUMS: &str = "tutti.crc32";
const DIGITS: usize = 8;
/// Before a message: a marker and its length.
const PREFIX_BYTES: usize = 8;
/// After the footer: its length and `ARROW1`.
const TRAILER_BYTES: usize = 10;
/// A buffer's entry in a header: its offset and its length.
const ENTRY_BYTES: usize = 16;
const ALIGNMENT: usize = 64;

/// Turns batches into the bytes of a segment.
pub struct SegmentEncoder {
    writer: FileWriter<Vec<u8>>,
    schema: Schema,
    checksums: String,
}

impl SegmentEncoder {
    pub fn new(schema: &Schema) -> Result<Self> {
        Ok(Self {
            writer: FileWriter::try_new(Vec::new(), schema.arrow())?,
            schema: schema.clone(),
            checksums: String::new(),
        })
    }

    pub fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        let start = self.writer.get_ref().len();
        self.writer.write(batch)?;
        let message = &self.writer.get_ref()[start..];
        let (header, body) = message.split_at(PREFIX_BYTES + length_at(message, 4)?);
        let columns = Header::parse(header, &self.schema)?.columns;
        for bytes in [header].into_iter().chain(columns.into_iter().map(|column| &body[column.bytes])) {
            let _ = write!(self.checksums, "{:08x}", crc32(bytes));
        }
        Ok(())
    }

    /// Ends the file, and returns its footer's checksum.
    pub fn finish(&mut self) -> Result<u32> {
        self.writer.write_metadata(CHECKSUMS, std::mem::take(&mut self.checksums));
        self.writer.finish()?;
        let bytes = self.writer.get_ref();
        let end = bytes.len() - TRAILER_BYTES;
        Ok(crc32(&bytes[end - length_at(bytes, end)?..end]))
    }

    /// Passes on the bytes made so far.
    pub fn drain_into(&mut self, file: &mut impl io::Write) -> io::Result<()> {
        file.write_all(self.writer.get_ref()).map(|()| self.writer.get_mut().clear())
    }
}

/// Reads some columns of a segment, a batch at a time. An error says what is wrong with the file.
pub struct SegmentDecoder<R> {
    file: R,
    bytes: u64,
    schema: Schema,
    wanted: Vec<usize>,
    blocks: Vec<Block>,
    checksums: Vec<u32>,
    next: usize,
}

impl<R: Read + Seek> SegmentDecoder<R> {
    /// `wanted` has positions in `schema`.
    pub fn new(mut file: R, bytes: u64, footer_crc32: u32, schema: &Schema, wanted: Vec<usize>) -> Result<Self> {
        let no_footer = || Error::failed("its footer fails its checksum");
        let (end, mut trailer) = (bytes.checked_sub(TRAILER_BYTES as u64).ok_or_else(no_footer)?, [0; TRAILER_BYTES]);
        read_at(&mut file, end, &mut trailer)?;
        let length = length_at(&trailer, 0)?;
        let start = end.checked_sub(length as u64).ok_or_else(no_footer)?;
        let mut footer = vec![0; length];
        read_at(&mut file, start, &mut footer)?;
        if crc32(&footer) != footer_crc32 {
            return Err(no_footer());
        }

        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| malformed())?;
        let stored = arrow_ipc::convert::try_fb_to_schema(footer.schema().ok_or_else(malformed)?);
        if stored.map_err(|_| malformed())?.fields() != schema.arrow().fields() {
            return Err(Error::failed("its columns are not those that the descriptor lists"));
        }
        let blocks: Vec<Block> = footer.recordBatches().iter().flatten().copied().collect();
        let digits = footer.custom_metadata().iter().flatten().find(|entry| entry.key() == Some(CHECKSUMS));
        let digits = digits.and_then(|entry| entry.value()).unwrap_or_default().as_bytes().chunks(DIGITS);
        let checksums: Vec<u32> =
            digits.filter_map(|digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()).collect();
        if checksums.len() != blocks.len() * (schema.len() + 1) {
            return Err(malformed());
        }
        Ok(Self { file, bytes, schema: schema.clone(), wanted, blocks, checksums, next: 0 })
    }

    pub fn read(&mut self) -> Result<Option<RecordBatch>> {
        let Some(block) = self.blocks.get(self.next) else { return Ok(None) };
        let checksums = &self.checksums[self.next * (self.schema.len() + 1)..];
        self.next += 1;
        let within_file =
            |value: i64| u64::try_from(value).ok().filter(|&value| value <= self.bytes).ok_or_else(malformed);
        let (start, header_bytes) = (within_file(block.offset())?, within_file(block.metaDataLength().into())?);
        let mut header = vec![0; header_bytes as usize];
        read_at(&mut self.file, start, &mut header)?;
        if crc32(&header) != checksums[0] {
            return Err(Error::failed(format!("the header of batch {} fails its checksum", self.next)));
        }

        // The wanted columns are read side by side, and the header is changed to say so.
        let Header { columns, entries_at } = Header::parse(&header, &self.schema)?;
        within_file(columns.iter().map(|column| column.bytes.end as i64).max().unwrap_or(0))?;
        let room = |column: usize| columns[column].bytes.len().next_multiple_of(ALIGNMENT);
        let (mut body, mut filled) =
            (MutableBuffer::from_len_zeroed(self.wanted.iter().map(|&column| room(column)).sum()), 0);
        for &column in &self.wanted {
            let Extent { entries, bytes } = &columns[column];
            let place = &mut body[filled..filled + bytes.len()];
            read_at(&mut self.file, start + header_bytes + bytes.start as u64, place)?;
            if crc32(place) != checksums[column + 1] {
                let name = &self.schema[column].name;
                return Err(Error::failed(format!("column `{name}` of batch {} fails its checksum", self.next)));
            }
            for entry in header[entries_at..].chunks_exact_mut(ENTRY_BYTES).take(entries.end).skip(entries.start) {
                let offset = entry.first_chunk_mut().ok_or_else(malformed)?;
                *offset = i64::from_le_bytes(*offset).wrapping_add(filled as i64 - bytes.start as i64).to_le_bytes();
            }
            filled += room(column);
        }
        let (body, schema) = (Buffer::from(body), self.schema.arrow().clone());
        let (batch, wanted) = (batch_of(&header)?, Some(&self.wanted[..]));
        let read =
            arrow_ipc::reader::read_record_batch(&body, batch, schema, &HashMap::new(), wanted, &MetadataVersion::V5);
        read.map(Some).map_err(Error::failed)
    }
}

/// Where a batch's columns are.
struct Header {
    columns: Vec<Extent>,
    /// Where in the header the buffers' entries start.
    entries_at: usize,
}

struct Extent {
    entries: Range<usize>,
    /// In the batch's body.
    bytes: Range<usize>,
}

impl Header {
    fn parse(header: &[u8], schema: &Schema) -> Result<Self> {
        let buffers = batch_of(header)?.buffers().ok_or_else(malformed)?;
        let (mut columns, mut first) = (Vec::new(), 0);
        for column in schema.iter() {
            let entries = first..first + buffer_count(&column.ty);
            if entries.end > buffers.len() {
                return Err(malformed());
            }
            let (head, last) = (buffers.get(entries.start), buffers.get(entries.end - 1));
            let [start, end] = [head.offset(), last.offset().saturating_add(last.length())].map(usize::try_from);
            first = entries.end;
            columns.push(Extent { entries, bytes: start.map_err(|_| malformed())?..end.map_err(|_| malformed())? });
        }
        Ok(Self { columns, entries_at: buffers.bytes().as_ptr().addr() - header.as_ptr().addr() })
    }
}

/// As Arrow's columnar format lays the type out.
fn buffer_count(ty: &Type) -> usize {
    let of_all =
        |columns: &[tutti_record::Column]| columns.iter().map(|column| buffer_count(&column.ty)).sum::<usize>();
    match ty {
        Type::String(_) | Type::Raw(_) => 3,
        Type::Vector { element, .. } => 2 + buffer_count(&element.ty),
        Type::Subrecord(fields) => 1 + of_all(fields),
        Type::Tagged(cases) => 2 + of_all(cases),
        _ => 2,
    }
}

fn batch_of(header: &[u8]) -> Result<arrow_ipc::RecordBatch<'_>> {
    let message = header.get(PREFIX_BYTES..).and_then(|message| arrow_ipc::root_as_message(message).ok());
    message.and_then(|message| message.header_as_record_batch()).ok_or_else(malformed)
}

fn length_at(bytes: &[u8], at: usize) -> Result<usize> {
    Ok(u32::from_le_bytes(*bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(malformed)?) as usize)
}

fn read_at(file: &mut (impl Read + Seek), offset: u64, bytes: &mut [u8]) -> Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes)).map_err(Error::failed)
}

fn malformed() -> Error {
    Error::failed("it is not laid out as a segment")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Int32Type;
    use arrow_array::{ArrayRef, Int32Array, ListArray, StringArray, StructArray, UnionArray};
    use arrow_schema::DataType;
    use tutti_record::{ColumnType, batch};

    use super::*;

    fn nested() -> (Schema, RecordBatch) {
        let types = ["tagged[n int32, s string]", "nullable vector[nullable int32]", "subrecord[s string]", "string"];
        let schema: Schema = types.iter().map(|ty| ty.parse::<ColumnType>().unwrap().named(&ty[..3])).collect();
        let (DataType::Union(cases, _), DataType::Struct(fields)) = (schema[0].ty.arrow(), schema[2].ty.arrow()) else {
            unreachable!()
        };
        let strings: ArrayRef = Arc::new(StringArray::from(vec!["a", "", "ccc"]));
        let children = vec![Arc::new(Int32Array::from(vec![7])), strings.clone()];
        let columns: Vec<ArrayRef> = vec![
            Arc::new(UnionArray::try_new(cases, vec![1, 0, 1].into(), Some(vec![0, 0, 2].into()), children).unwrap()),
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
                Some(vec![Some(1)]),
                None,
                Some(vec![None, Some(2)]),
            ])),
            Arc::new(StructArray::new(fields, vec![strings.clone()], None)),
            strings,
        ];
        (schema.clone(), batch::new(&schema, columns, 3).unwrap())
    }

    fn encoded(schema: &Schema, batches: &[RecordBatch]) -> (Vec<u8>, u32) {
        let (mut encoder, mut bytes) = (SegmentEncoder::new(schema).unwrap(), Vec::new());
        batches.iter().for_each(|batch| encoder.encode(batch).unwrap());
        let checksum = encoder.finish().unwrap();
        encoder.drain_into(&mut bytes).unwrap();
        (bytes, checksum)
    }

    fn decoded(bytes: &[u8], checksum: u32, schema: &Schema, wanted: &[usize]) -> Result<Vec<RecordBatch>> {
        let mut decoder =
            SegmentDecoder::new(io::Cursor::new(bytes), bytes.len() as u64, checksum, schema, wanted.into())?;
        std::iter::from_fn(|| decoder.read().transpose()).collect()
    }

    #[test]
    fn every_choice_of_nested_columns_reads_back() {
        let (schema, whole) = nested();
        let batches = [whole.slice(1, 2), whole];
        let (bytes, checksum) = encoded(&schema, &batches);
        for choice in 0..16 {
            let wanted: Vec<usize> = (0..4).rev().filter(|column| choice >> column & 1 == 1).collect();
            let expected = batches.each_ref().map(|batch| batch.project(&wanted).unwrap());
            assert_eq!(decoded(&bytes, checksum, &schema, &wanted).unwrap(), expected);
        }
    }

    #[test]
    fn no_damaged_byte_changes_the_rows_unnoticed() {
        let (schema, whole) = nested();
        let (bytes, checksum) = encoded(&schema, std::slice::from_ref(&whole));
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x10;
            if let Ok(batches) = decoded(&damaged, checksum, &schema, &[0, 1, 2, 3]) {
                assert_eq!(batches, std::slice::from_ref(&whole), "byte {at}");
            }
        }
    }
}
