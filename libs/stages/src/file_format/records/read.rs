//! Reading files that have a record layout.

use std::sync::Arc;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use tutti_formats::layout::{Charset, Framing, Variety};
use tutti_record::text::mark_length;
use tutti_record::{Column, ErrorKind, Result, Text, Type};

use super::options::RecordType;
use super::source::{Reading, Source};
use super::{Entries, Fate, Fixed, Purpose, Spec, with_layout};
use crate::file_format::{
    BadRecords, Decoded, Decoding, Opened, ReadFormat, ReadPlan, ReadRequest, RecordFormat, Records, Reject, Surveyed,
    Wanted,
};
use crate::{Context, REJECTS, unused};

with_layout! {
    /// Records in any layout: mainframe files, and DataStage's formats. See [Record layouts](record-layouts.md).
    pub struct ReadRecords {
        /// `name: type {properties}` entries, one for each field in turn.
        columns: Option<Entries>,
        /// For a file with several types of record: an entry for each, which other stages read as `stage.name`.
        records: Option<IndexMap<Text, RecordType>>,
        /// Whether to pass over a first record that names the columns.
        #[serde(default)]
        header: bool,
        /// Records to pass over at the start of each file, before any header.
        #[serde(default)]
        skip_lines: u64,
        /// Only this many records of each file are read.
        first: Option<u64>,
        /// A column to add, with the number of each record in its file, from 0.
        record_number_column: Option<Text>,
        /// The only column of `rejects`, with each record's bytes, in place of the usual ones.
        reject_column: Option<Text>,
        /// With `reject_column`, a column for why the record is bad.
        reason_column: Option<Text>,
    }
}

impl ReadFormat for ReadRecords {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        self.plan_as(Variety::Records, request)
    }
}

impl ReadFormat for Fixed<ReadRecords> {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        self.0.plan_as(Variety::Fixed, request)
    }
}

impl ReadRecords {
    fn plan_as(&self, variety: Variety, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let spec = Spec { records: self.records.as_ref(), ..self.spec(self.columns.as_ref()) };
        let build = |spec: Spec| spec.layout(Purpose { variety, ..Purpose::default() }, request.path, request.composer);
        let layout = match build(spec) {
            // The run has been put off for want of the data, so the columns only serve to check the stages after this.
            Err(error) if error.kind == ErrorKind::Failed && request.first.is_none() => {
                let declared = self.schema_file.as_ref().and_then(|_| build(Spec { schema_file: None, ..spec }).ok());
                let Some(layout) = declared else { return Ok(None) };
                layout
            }
            layout => layout?,
        };
        if let Some(name) =
            self.records.iter().flat_map(IndexMap::keys).find(|name| name.as_str() == REJECTS || name.contains('.'))
        {
            return Err(name.error(format!("`{name}` cannot name a type of record")));
        }
        let mut outputs = Vec::new();
        for record in &layout.records {
            self.record_number_column.iter().try_for_each(|name| unused(name, &record.columns))?;
            let number = self.record_number_column.iter().map(|name| Column::new(name, Type::UInt64));
            outputs.push((record.name.clone(), record.columns.with(number)));
        }
        let source = Source {
            utf16: Some(spec.charset()?).filter(|charset| charset.is_utf16()),
            skipped: self.skip_lines + u64::from(self.header),
            first: self.first,
            number_column: self.record_number_column.as_ref().map(|name| name.text.clone()),
            ..Source::new(layout, Fate::new(self.if_bad, request.composer), &self.reject_column, &self.reason_column)?
        };
        let (unit, rejects, validates_all) = (source.unit(), source.rejects(), source.fate.drops);
        let decoding = match source.layout.framing {
            Framing::Spanned => Decoding::Parts(Arc::new(source)),
            _ => Decoding::Records(Arc::new(source)),
        };
        Ok(Some(ReadPlan { outputs, decoding, unit, rejects, validates_all }))
    }
}

#[typetag::serde(name = "RecordLayout")]
impl RecordFormat for Source {
    fn encoding(&self, head: &[u8]) -> Option<&'static Encoding> {
        let marked = Encoding::for_bom(head)
            .filter(|(_, bytes)| *bytes == 2 && (self.layout.strips_mark || self.utf16.is_some()));
        match (marked, self.utf16) {
            (Some((encoding, _)), _) | (_, Some(Charset::Other(encoding))) => Some(encoding),
            _ => None,
        }
    }

    fn open(&self, head: &[u8], at_end: bool, wanted: &Wanted) -> Result<Option<Opened>> {
        if !self.layout.check_start(head, at_end)? {
            return Ok(None);
        }
        let mut preamble = Surveyed { bytes: if self.layout.strips_mark { mark_length(head) } else { 0 }, lines: 0 };
        while preamble.lines < self.skipped && (preamble.bytes < head.len() || !at_end) {
            let rest = Surveyed { bytes: head.len() - preamble.bytes, lines: 1 };
            match self.layout.survey(&head[preamble.bytes..], 1)?.or(at_end.then_some(rest)) {
                // A block is read whole, and the records to pass over are left out then.
                Some(next) if preamble.lines + next.lines > self.skipped => break,
                Some(next) => {
                    preamble = Surveyed { bytes: preamble.bytes + next.bytes, lines: preamble.lines + next.lines }
                }
                None => return Ok(None),
            }
        }
        let reading = Reading::new(self, wanted);
        let counts_lines =
            reading.line_end().is_none() || self.is_printed || self.first.is_some() || self.number_column.is_some();
        Ok(Some(Opened { preamble, records: Box::new(Blocks { reading, counts_lines }), warning: None, counts_lines }))
    }

    fn bad_records(&self, context: &Context, port: usize) -> Option<Box<dyn BadRecords>> {
        Some(self.set_aside(context, port))
    }
}

struct Blocks {
    reading: Reading,
    counts_lines: bool,
}

impl Records for Blocks {
    fn line_end(&self) -> Option<u8> {
        self.reading.line_end()
    }

    /// Decoding will meet the same fault, and can say which record has it.
    fn survey(&self, text: &[u8], at_least: usize) -> Result<Option<Surveyed>> {
        Ok(self.reading.source.layout.survey(text, at_least).unwrap_or(Some(Surveyed { bytes: text.len(), lines: 0 })))
    }

    fn decode(&mut self, text: &[u8], max_rows: usize, out: &mut Decoded) -> Result<usize> {
        let line = self.counts_lines.then_some(out.first_line);
        let decoded =
            self.reading.decode(line, out, |decoder, wanted, notes| decoder.decode(text, max_rows, wanted, notes))?;
        Ok(decoded.unwrap_or(text.len()))
    }

    fn unfinished(&mut self, text: &[u8], out: &mut Decoded) -> Result<()> {
        let reason = match &self.reading.source.layout.framing {
            Framing::Fixed { length, .. } if text.len() == *length => None,
            Framing::Delimited(_) | Framing::Implicit => None,
            _ if matches!(text, b"\n" | b"\r\n" | b"\x1A") => return Ok(()),
            Framing::Fixed { length, .. } => {
                Some(format!("the file ends after {} of this record's {length} bytes", text.len()))
            }
            _ => Some("the file ends before this record does".into()),
        };
        let Some(reason) = reason else { return self.decode(text, 1, out).map(drop) };
        let advice = "check that the file is whole, and that it has this layout and record format".into();
        self.reading.reject(out.first_line, Reject { text: 0..text.len(), column: None, reason, advice }, out);
        Ok(())
    }

    fn start_of(&self, row: usize) -> Option<usize> {
        self.reading.decoder.start_of(row).filter(|_| self.reading.source.layout.framing != Framing::Blocked)
    }
}
