//! One segment file, in Arrow or as text.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use tutti_connectors::data_set::segment_path;
use tutti_connectors::hosts::SegmentFile;
use tutti_formats::data_set::{Descriptor, Segment, SegmentDecoder, SegmentEncoder};
use tutti_formats::delimited::{Encoder, TextBuffer};
use tutti_record::{Error, IoContext, Result, Schema, batch};

use crate::feed::Feed;

const TEXT_CHUNK_BYTES: usize = 256 << 10;

pub struct SegmentWriter {
    path: PathBuf,
    file: File,
    format: Encoding,
}

enum Encoding {
    Arrow(Box<SegmentEncoder>),
    Text(Encoder, TextBuffer, crc32fast::Hasher),
}

impl SegmentWriter {
    pub fn new(path: PathBuf, file: io::Result<File>, descriptor: &Descriptor) -> Result<Self> {
        let (file, schema) = (explain(&path, file)?, descriptor.schema()?);
        let format = match &descriptor.text {
            None => Encoding::Arrow(Box::new(SegmentEncoder::new(&schema)?)),
            Some(text) => Encoding::Text(Encoder::new(text.dialect(), schema), Default::default(), Default::default()),
        };
        Ok(Self { path, file, format })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = match &mut self.format {
            Encoding::Arrow(encoder) => encoder.encode(batch).map(|()| encoder.drain_into(&mut self.file))?,
            Encoding::Text(encoder, text, checksum) => {
                text.clear();
                encoder.encode(batch, text)?;
                checksum.update(text.bytes());
                self.file.write_all(text.bytes())
            }
        };
        explain(&self.path, written)
    }

    /// Syncs the file, and returns its length and checksum.
    pub fn finish(mut self) -> Result<(u64, u32)> {
        let checksum = match self.format {
            Encoding::Arrow(mut encoder) => {
                let checksum = encoder.finish()?;
                explain(&self.path, encoder.drain_into(&mut self.file)).map(|()| checksum)?
            }
            Encoding::Text(_, _, checksum) => checksum.finalize(),
        };
        Ok((explain(&self.path, self.file.sync_all().and_then(|()| self.file.stream_position()))?, checksum))
    }
}

fn explain<T>(path: &Path, result: io::Result<T>) -> Result<T> {
    result.cannot(|| format!("write the segment {}", path.display()))
}

/// What it takes to read a set's segments.
pub struct Opener<'a> {
    pub name: &'a str,
    pub path: &'a Path,
    pub descriptor: &'a Descriptor,
    pub wanted: &'a Schema,
}

pub struct SegmentReader {
    /// Starts every message.
    label: String,
    format: Decoding,
    /// Decoded and not yet taken.
    rest: Option<RecordBatch>,
    /// Of the rows that the descriptor promises.
    left: u64,
}

enum Decoding {
    Arrow(SegmentDecoder<Box<dyn Stored>>),
    Text(Box<dyn Stored>, Box<Feed>),
}

trait Stored: Read + Seek {}
impl<T: Read + Seek> Stored for T {}

impl Opener<'_> {
    pub fn open(&self, segment: &Segment, remote: Option<SegmentFile>) -> Result<SegmentReader> {
        let path = segment_path(self.path, segment);
        let label = format!("{}: the segment {}", self.name, path.display());
        let opened = remote
            .map_or_else(|| File::open(&path).map(|file| Box::new(file) as Box<dyn Stored>), |file| Ok(Box::new(file)));
        let mut file = opened.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::failed(format!("{label} is missing")).help(MENDING),
            _ => Error::failed(format!("{label} cannot be read: {cause}")),
        })?;
        let schema = self.descriptor.schema()?;
        let bytes = file.seek(io::SeekFrom::End(0)).and_then(|bytes| file.rewind().map(|()| bytes));
        let format = match (bytes.unwrap_or_default(), &self.descriptor.text) {
            (bytes, _) if bytes != segment.bytes => {
                Err(Error::failed(format!("it has {bytes} bytes, not {}", segment.bytes)))
            }
            (bytes, None) => {
                let wanted = schema.indexes_of(self.wanted.names())?;
                SegmentDecoder::new(file, bytes, segment.crc32, &schema, wanted).map(Decoding::Arrow)
            }
            (_, Some(text)) => match checksum(&mut file) {
                Ok(checksum) if checksum == segment.crc32 => {
                    Ok(Decoding::Text(file, Box::new(Feed::exact(text.dialect(), &schema, self.wanted))))
                }
                Ok(_) => Err(Error::failed("it fails its checksum")),
                Err(cause) => Err(Error::failed(cause)),
            },
        };
        Ok(SegmentReader {
            format: format.map_err(|error| damaged(&label, &error))?,
            label,
            rest: None,
            left: segment.rows(),
        })
    }
}

const MENDING: &str = "restore the file, or run the job that writes the Data Set again";

fn damaged(label: &str, cause: &Error) -> Error {
    Error::failed(format!("{label} is damaged: {}", cause.message)).help(MENDING)
}

/// Text has one checksum, so it is read twice: no row may leave a damaged file.
fn checksum(file: &mut impl Stored) -> io::Result<u32> {
    let (mut hasher, mut chunk) = (crc32fast::Hasher::new(), vec![0; TEXT_CHUNK_BYTES]);
    loop {
        match file.read(&mut chunk)? {
            0 => return file.rewind().map(|()| hasher.finalize()),
            count => hasher.update(&chunk[..count]),
        }
    }
}

impl SegmentReader {
    /// The next rows, from one to `most` of them; `None` at the end.
    pub fn read(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        self.take(most).map_err(|error| damaged(&self.label, &error))
    }

    fn take(&mut self, most: usize) -> Result<Option<RecordBatch>> {
        let batch = if self.rest.is_some() { self.rest.take() } else { self.format.decode()? };
        let (rows, miscounted) =
            (batch.as_ref().map_or(0, RecordBatch::num_rows), "its rows are not as many as the descriptor says");
        if rows as u64 > self.left || (rows == 0 && self.left > 0) {
            return Err(Error::failed(miscounted));
        }
        let Some(batch) = batch.filter(|_| rows > 0) else { return Ok(None) };
        let (taken, rest) = batch::split(batch, most);
        (self.left, self.rest) = (self.left - taken.num_rows() as u64, rest);
        if self.left == 0 && self.format.decode()?.is_some() {
            return Err(Error::failed(miscounted));
        }
        Ok(Some(taken))
    }
}

impl Decoding {
    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        let (file, feed) = match self {
            Self::Arrow(decoder) => return decoder.read(),
            Self::Text(file, feed) => (file, feed),
        };
        loop {
            let has_ended = feed.has_ended();
            match feed.decode(crate::Sizes::default().batch_rows)? {
                Some(records) => return records.all_good().map(Some),
                None if has_ended => return Ok(None),
                None => feed.fill_from(file, TEXT_CHUNK_BYTES).map_err(Error::failed)?,
            }
        }
    }
}
