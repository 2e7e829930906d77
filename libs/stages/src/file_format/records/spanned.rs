//! Files whose records span blocks. No block need start with a record, so one partition reads each file.

use std::io::{BufReader, Read};

use tutti_connectors::Content;
use tutti_formats::cells::{MAX_RECORD_BYTES, too_long};
use tutti_formats::layout::Segments;
use tutti_record::{Error, IoContext, Result};

use super::source::{Reading, Source};
use crate::Context;
use crate::file_format::{BadRecords, Decoded, PartFormat, Parts, Wanted};

#[typetag::serde(name = "SpannedRecords")]
impl PartFormat for Source {
    fn open(&self, file: &Content, wanted: &Wanted) -> Result<Box<dyn Parts>> {
        let (bytes, reading) = (BufReader::with_capacity(256 << 10, file.stream()?), Reading::new(self, wanted));
        let (segments, block) = Default::default();
        Ok(Box::new(Spanned { bytes, reading, segments, block, line: 1, sizes: wanted.sizes }))
    }

    fn bad_records(&self, context: &Context, port: usize) -> Option<Box<dyn BadRecords>> {
        Some(self.set_aside(context, port))
    }
}

struct Spanned {
    bytes: BufReader<Box<dyn Read + Send>>,
    reading: Reading,
    segments: Segments,
    block: Vec<u8>,
    /// The number of the first record in `segments`.
    line: u64,
    sizes: crate::Sizes,
}

impl Spanned {
    /// Says whether there was one.
    fn read_block(&mut self) -> Result<bool> {
        let cut = || Error::failed("the file ends before this record does").help("check that the file is whole");
        let mut fill = |block: &mut Vec<u8>, length: usize| {
            let missing = (length - block.len()) as u64;
            self.bytes.by_ref().take(missing).read_to_end(block).cannot(|| "read on").map(|_| block.len() == length)
        };
        self.block.clear();
        fill(&mut self.block, 4)?;
        let Some(word) = self.block.first_chunk() else {
            return if self.block.is_empty() && self.segments.open_bytes().is_none() { Ok(false) } else { Err(cut()) };
        };
        let length = Segments::block_length(word)?;
        if length + self.segments.open_bytes().unwrap_or(0) > MAX_RECORD_BYTES {
            return Err(Error::failed(too_long("the record")));
        }
        if fill(&mut self.block, length)? { self.segments.push_block(&self.block).map(|()| true) } else { Err(cut()) }
    }
}

impl Parts for Spanned {
    fn next(&mut self, _: usize, out: &mut Decoded) -> Result<bool> {
        let mut has_more = true;
        let is_full = |Segments { text, records, .. }: &Segments, sizes: crate::Sizes| {
            records.len() >= sizes.batch_rows || !records.is_empty() && text.len() >= sizes.batch_bytes
        };
        while has_more && !is_full(&self.segments, self.sizes) {
            let read = self.read_block();
            has_more = read
                .map_err(|error| error.context(format!("record {}", self.line + self.segments.records.len() as u64)))?;
        }
        let Segments { text, records, .. } = &self.segments;
        let used = self.reading.decode(Some(self.line), out, |decoder, wanted, notes| {
            decoder.decode_records(text, records, wanted, notes)
        })?;
        if !out.rejects.is_empty() {
            out.raw.clone_from(text);
        }
        self.line += records.len() as u64;
        self.segments.forget_records();
        Ok(has_more && used.is_some())
    }
}
