//! The records of one JSON file.

use std::io::{Cursor, Read};
use std::ops::Range;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use tutti_connectors::Content;
use tutti_formats::cells::{BadRow, Rows};
use tutti_formats::json::{Decoder, Document, Path, Sample};
use tutti_record::text::{mark_length, without_mark};
use tutti_record::{Error, IoContext, Result, Type};

use crate::Severity;
use crate::file_format::{Decoded, Opened, PartFormat, Parts, RecordFormat, Records, Reject, Surveyed, Wanted};
use crate::read_file::Transcoder;

#[derive(Serialize, Deserialize)]
pub struct Json {
    /// By the name of their column.
    pub paths: Vec<(String, Path)>,
    /// The columns came from the first records, so no other may have more.
    pub strict: bool,
    pub records: Path,
    pub warning: Option<String>,
}

/// PowerShell saves JSON so.
pub fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(head).map(|(encoding, _)| encoding).filter(|&encoding| encoding != encoding_rs::UTF_8)
}

/// In UTF-8, with no byte order mark.
pub fn text_of<'a>(mut stream: Box<dyn Read + 'a>) -> Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    stream.by_ref().take(3).read_to_end(&mut head).cannot(|| "read the file")?;
    head.drain(..mark_length(&head));
    let (encoding, whole) = (utf16(&head), Cursor::new(head).chain(stream));
    Ok(match encoding {
        Some(encoding) => Box::new(Transcoder::new(whole, encoding)),
        None => Box::new(whole),
    })
}

/// Whether text that was said to have a record on each line plainly has not.
pub fn is_document(text: &[u8], paths: &[(String, Path)]) -> bool {
    match text.trim_ascii_start() {
        [b'[', ..] => paths.iter().all(|(_, path)| path.first_key().is_some()),
        [b'{', b'\r' | b'\n', ..] => true,
        _ => false,
    }
}

#[typetag::serde]
impl RecordFormat for Json {
    fn encoding(&self, head: &[u8]) -> Option<&'static Encoding> {
        utf16(head)
    }

    fn open(&self, head: &[u8], at_end: bool, wanted: &Wanted) -> Result<Option<Opened>> {
        let text = without_mark(head);
        if is_document(text, &self.paths) {
            let error = Error::failed("this is one JSON document, and not a record on each line");
            return Err(error.help("read such files in a stage of their own, with `format: json`"));
        }
        let decoder = Decoder::new(&self.paths, &wanted.columns[0], self.strict);
        Ok(Some(Opened {
            preamble: Surveyed { bytes: head.len() - text.len(), lines: 0 },
            records: Box::new(Lines { decoder, most_bytes: wanted.sizes.batch_bytes, rows: Vec::new() }),
            warning: if at_end && text.is_empty() { Some("is empty".into()) } else { self.warning.clone() },
            counts_lines: false,
        }))
    }
}

struct Lines {
    decoder: Decoder,
    most_bytes: usize,
    /// The text of each row of the last batch.
    rows: Vec<Range<usize>>,
}

impl Records for Lines {
    fn line_end(&self) -> Option<u8> {
        Some(b'\n')
    }

    fn survey(&self, text: &[u8], at_least: usize) -> Result<Option<Surveyed>> {
        let bytes = text.get(at_least - 1..).and_then(|rest| memchr::memchr(b'\n', rest)).map(|end| at_least + end);
        Ok(bytes.map(|bytes| Surveyed { bytes, lines: memchr::memchr_iter(b'\n', &text[..bytes]).count() as u64 }))
    }

    fn decode(&mut self, text: &[u8], max_rows: usize, out: &mut Decoded) -> Result<usize> {
        let mut start = 0;
        self.rows.clear();
        for end in memchr::memchr_iter(b'\n', text) {
            let line = text[start..end].trim_ascii_end();
            if !line.is_empty() {
                self.decoder.push(line);
                self.rows.push(start..start + line.len());
            }
            start = end + 1;
            if self.rows.len() >= max_rows || start >= self.most_bytes {
                break;
            }
        }
        let (batch, bad) = self.decoder.finish()?;
        for BadRow { column, fault } in bad {
            let text = std::mem::take(&mut self.rows[fault.row]);
            out.rejects.push(Reject { text, column, reason: fault.reason, advice: fault.advice });
        }
        self.rows.retain(|text| !text.is_empty());
        out.rows(batch);
        Ok(start)
    }

    fn unfinished(&mut self, _: &[u8], _: &mut Decoded) -> Result<()> {
        Err(Error::internal("a file's last line has no end"))
    }

    fn start_of(&self, row: usize) -> Option<usize> {
        self.rows.get(row).map(|text| text.start)
    }
}

#[typetag::serde]
impl PartFormat for Json {
    fn open(&self, file: &Content, wanted: &Wanted) -> Result<Box<dyn Parts>> {
        Ok(Box::new(Items {
            document: Document::new(text_of(file.stream()?)?, self.records.clone()),
            decoder: Decoder::new(&self.paths, &wanted.columns[0], self.strict),
            most: (wanted.sizes.batch_rows, wanted.sizes.batch_bytes),
            warning: self.warning.clone(),
            keys: self
                .paths
                .iter()
                .map(|(_, path)| path.first_key().map(str::to_owned))
                .collect::<Option<_>>()
                .filter(|_| !self.strict),
            wrapper: None,
        }))
    }
}

struct Items {
    document: Document<'static>,
    decoder: Decoder,
    /// The rows and bytes of a batch.
    most: (usize, usize),
    warning: Option<String>,
    /// The keys that the columns start at, until the first record has been seen.
    keys: Option<Vec<String>>,
    /// What is wrong if the first record proves to be the only one.
    wrapper: Option<Error>,
}

/// An object with none of the keys most likely holds the records, and would be read as one row of nulls.
fn as_wrapper(object: &[u8], keys: &[String]) -> Option<Error> {
    let mut sample = Sample::default();
    sample.add_record(object);
    let found = sample.columns()?;
    if found.names().any(|name| keys.iter().any(|key| key.eq_ignore_ascii_case(name))) {
        return None;
    }
    let array = found.iter().find(|column| matches!(column.ty, Type::Vector { .. }));
    let path = array.map_or("PATH", |column| column.name.as_str());
    let error = Error::failed("the document is one object, which has none of the declared columns");
    Some(error.help(format!("if the records are an array inside it, name that with `records: {path}`")))
}

impl Parts for Items {
    fn next(&mut self, _: usize, out: &mut Decoded) -> Result<bool> {
        out.messages.extend(self.warning.take().map(|warning| (Severity::Warning, format!("the file {warning}"))));
        let mut records = Vec::new();
        while records.len() < self.most.0 && self.document.feed.kept_bytes() < self.most.1 {
            let Some(record) = self.document.next_record()? else {
                self.wrapper.take().map_or(Ok(()), Err)?;
                break;
            };
            let keys = self.keys.take().filter(|_| !self.document.is_in_array());
            self.wrapper = keys.and_then(|keys| as_wrapper(self.document.feed.text(record.clone()), &keys));
            self.decoder.push(self.document.feed.text(record.clone()));
            records.push(record);
        }
        let (batch, bad) = self.decoder.finish()?;
        let rows = Rows { batch, bad: self.document.feed.locate(bad, &records) };
        Ok(out.take(Some(rows).filter(|_| !records.is_empty())))
    }
}
