//! The options for reading JSON, and the columns that they give.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use tutti_formats::json::{Document, Path, Sample};
use tutti_record::text::without_mark;
use tutti_record::{Error, Result, Schema, Text, suggest_near};

use super::records::{Json, is_document, utf16};
use crate::file_format::paths::{LocatedColumns, located};
use crate::file_format::{Decoding, ReadFormat, ReadPlan, ReadRequest};
use crate::read_file::FirstFile;

/// How much of the first file is looked at to learn the columns, and to check declared ones.
const SAMPLE_BYTES: [usize; 2] = [4 << 20, 64 << 10];

/// One JSON object to a line, which all partitions read at once; or a document with an array of them, which one reads.
/// The first file shows which. See [Formats](formats.md#json).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadJson<const LINES: bool> {
    /// `name: type` entries, or `name: {type: T, path: address.city}`. Left out, the columns and their types come from
    /// the first records.
    columns: Option<LocatedColumns>,
    /// The path to the array of records in a document, such as `data.items`.
    records: Option<Text>,
}

fn parse_path(text: &Text) -> Result<Path> {
    Path::parse(text).map_err(|error| error.at(text.place.clone()))
}

impl<const LINES: bool> ReadFormat for ReadJson<LINES> {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let declared = self.columns.as_ref().map(|columns| located(columns, request.path)).transpose()?;
        let mut format =
            Json { paths: Vec::new(), strict: declared.is_none(), records: Path::default(), warning: None };
        format.records = self.records.as_ref().map_or(Ok(Path::default()), parse_path)?;
        for (name, path) in declared.iter().flat_map(|(_, paths)| paths) {
            format.paths.push((name.text.clone(), path.map_or(Ok(Path::key(name)), parse_path)?));
        }
        let (mut by_lines, mut sample) = (LINES && self.records.is_none(), Sample::default());
        match request.first.filter(|first| format.strict || !first.is_pipe()) {
            None if format.strict => return Ok(None),
            None => {}
            Some(first) => {
                let bytes = SAMPLE_BYTES[usize::from(!format.strict)];
                let head = first.text_head(bytes, utf16(&first.head(2)?))?;
                let text = without_mark(&head[..]);
                let mut lines =
                    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
                let has_lines = matches!(lines.next(), Some([b'{', .., b'}'])) && lines.next().is_some();
                by_lines = self.records.is_none() && (has_lines || LINES && !is_document(text, &format.paths));
                if by_lines {
                    text.split(|&byte| byte == b'\n').for_each(|line| sample.add_record(line));
                }
                if !by_lines || (format.strict && sample.columns().is_none()) {
                    let sampled = sample_document(first, &format, bytes, text, &mut sample);
                    sampled.or_else(
                        |error| if sample.columns().is_some() || !format.strict { Ok(()) } else { Err(error) },
                    )?;
                }
            }
        }
        let columns = match (declared, sample.columns()) {
            (Some((columns, _)), found) => {
                format.warning = found.and_then(|found| misspelled(&format.paths, &found));
                columns
            }
            (None, Some(columns)) => {
                format.paths = columns.names().map(|name| (name.to_owned(), Path::key(name))).collect();
                columns
            }
            (None, None) => {
                let name = request.first.map_or("", |first| first.name());
                return Err(Error::failed(format!("{name} starts with no JSON object, so its columns are unknown"))
                    .help("declare `columns`"));
            }
        };
        let decoding = if by_lines { Decoding::Records(Arc::new(format)) } else { Decoding::Parts(Arc::new(format)) };
        Ok(Some(ReadPlan::new(columns, decoding)))
    }
}

/// Reads on beyond `head` only if the columns depend on it.
fn sample_document(first: FirstFile, format: &Json, bytes: usize, head: &[u8], sample: &mut Sample) -> Result<()> {
    let source = if format.strict { super::records::text_of(first.stream()?)? } else { Box::new(head) };
    let (mut document, mut sampled) = (Document::new(source, format.records.clone()), 0);
    while sampled < bytes
        && let Some(record) = document.next_record().map_err(|error| error.context(first.name()))?
    {
        sampled += (record.end - record.start) as usize;
        sample.add_record(document.feed.text(record));
        document.feed.release();
    }
    Ok(())
}

/// A nullable column with a misspelled name would be all nulls, and no error would say so.
fn misspelled(paths: &[(String, Path)], found: &Schema) -> Option<String> {
    let wanted: Vec<&str> = paths.iter().filter_map(|(_, path)| path.first_key()).collect();
    let is_among = |name: &str, names: &[&str]| names.iter().any(|own| own.eq_ignore_ascii_case(name));
    let found: Vec<&str> = found.names().collect();
    let unread: Vec<&str> = found.iter().copied().filter(|name| !is_among(name, &wanted)).collect();
    wanted.iter().filter(|name| !is_among(name, &found)).find_map(|name| {
        let near = suggest_near(name, &unread)?;
        let advice = if name.contains('.') { format!("for a nested value, write `path: {name}`") } else { near };
        Some(format!("starts with records that have no key `{name}`; {advice}"))
    })
}
