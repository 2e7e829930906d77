//! Reading XML.

use std::io::{Cursor, Read};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::Content;
use tutti_formats::xml::{Layout, Path, Reader};
use tutti_record::{Error, IoContext, Result, Rules, Schema, Text};

use crate::Severity;
use crate::file_format::paths::{LocatedColumns, located};
use crate::file_format::{Decoded, Decoding, PartFormat, Parts, ReadFormat, ReadPlan, ReadRequest, Wanted};
use crate::read_file::Transcoder;

/// How much of the first file is looked at to learn the columns.
const SAMPLE_BYTES: u64 = 4 << 20;

/// An XML document, in which each repeating element is a row. One partition reads each file. See
/// [Formats](formats.md#xml).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadXml {
    /// The repeating element: `order` at any depth, or `/orders/order`. By default each child of the root.
    record: Option<Text>,
    /// `name: type` entries, or `name: {type: T, path: customer/@id}`. A path may lead up, as `../@date`, or start at
    /// the root. Left out, the first records' attributes and elements are read as strings.
    columns: Option<LocatedColumns>,
    /// `prefix: URI` entries, for the prefixes in paths. A name with no prefix matches in any namespace.
    #[serde(default)]
    namespaces: IndexMap<Text, Text>,
    /// By default what the byte order mark or the declaration says, and failing those UTF-8.
    encoding: Option<Text>,
    /// Accepts a document that has content, but no `record`. By default that is taken for a mistake in the path.
    #[serde(default)]
    may_lack_records: bool,
}

impl ReadFormat for ReadXml {
    fn plan(&self, request: &ReadRequest) -> Result<Option<ReadPlan>> {
        let mut layout = Layout {
            strict: self.columns.is_none(),
            may_lack_records: self.may_lack_records || request.rules == Rules::DataStage,
            ..layout_of(self.record.as_ref(), &self.namespaces)?
        };
        if let Some(label) = &self.encoding {
            encoding_named(label.as_bytes()).map_err(|error| Error::invalid(&error.message).at(label.place.clone()))?;
        }
        let encoding = self.encoding.as_ref().map(|label| label.text.clone());
        let columns = match (&self.columns, request.first) {
            (Some(columns), _) => declare(&mut layout, columns, &self.namespaces, request.path)?,
            (None, None) => return Ok(None),
            (None, Some(first)) => {
                let sample = |text| Reader::new(text, &layout, &Schema::default()).sample(SAMPLE_BYTES);
                let columns = text_of(first.stream()?, &encoding)
                    .and_then(sample)
                    .map_err(|error| error.context(first.name()))?;
                if columns.is_empty() {
                    return Err(Error::failed(format!(
                        "{} has no record with a value, so its columns are unknown",
                        first.name()
                    ))
                    .help("declare `columns`"));
                }
                let path = |name: &str| Ok((name.to_owned(), Path::of_column(name, &resolver(&self.namespaces))?));
                layout.paths = columns.names().map(path).collect::<Result<_>>()?;
                columns
            }
        };
        Ok(Some(ReadPlan::new(columns, Decoding::Parts(Arc::new(XmlFiles { layout, encoding })))))
    }
}

fn resolver(namespaces: &IndexMap<Text, Text>) -> impl Fn(&str) -> Option<String> {
    |prefix| namespaces.iter().find(|(own, _)| own.as_str() == prefix).map(|(_, uri)| uri.text.clone())
}

/// With no columns yet.
pub fn layout_of(record: Option<&Text>, namespaces: &IndexMap<Text, Text>) -> Result<Layout> {
    let text = record.cloned().unwrap_or("/*/*".into());
    let record = Path::of_record(&text, &resolver(namespaces)).map_err(|error| error.at(text.place.clone()))?;
    Ok(Layout { record, paths: Vec::new(), strict: false, may_lack_records: false })
}

/// Adds the columns' paths to the layout.
pub fn declare(
    layout: &mut Layout,
    columns: &LocatedColumns,
    namespaces: &IndexMap<Text, Text>,
    at: &Text,
) -> Result<Schema> {
    let (namespaces, (columns, paths)) = (resolver(namespaces), located(columns, at)?);
    for (name, text) in paths {
        let path = text.map_or_else(|| Path::of_column(name, &namespaces), |text| Path::parse(text, &namespaces));
        let at = text.unwrap_or(name);
        let path = path.map_err(|error| error.at(at.place.clone()))?;
        if path.reaches_other(&layout.record) {
            return Err(at.error("a path cannot lead to another record").help("make their parent the `record`"));
        }
        layout.paths.push((name.text.clone(), path));
    }
    Ok(columns)
}

fn encoding_named(label: &[u8]) -> Result<&'static Encoding> {
    tutti_formats::encoding_named(&String::from_utf8_lossy(label)).ok_or_else(|| {
        Error::failed(format!("the encoding `{}` is not known", label.escape_ascii()))
            .help("set `encoding` to one such as `windows-1252`")
    })
}

/// In UTF-8, by the rules of XML's appendix F.
pub fn text_of<'a>(mut stream: Box<dyn Read + 'a>, named: &Option<String>) -> Result<Box<dyn Read + 'a>> {
    let mut head = Vec::new();
    stream.by_ref().take(256).read_to_end(&mut head).cannot(|| "read the file")?;
    let declaration =
        head.trim_ascii_start().strip_prefix(b"<?xml").and_then(|rest| rest.split(|&byte| byte == b'>').next());
    let declared = declaration
        .and_then(|text| text[memchr::memmem::find(text, b"encoding")?..].split(|byte| b"\"'".contains(byte)).nth(1));
    let encoding = match (Encoding::for_bom(&head), named, &head[..]) {
        (Some((marked, _)), ..) => marked,
        (_, Some(label), _) => encoding_named(label.as_bytes())?,
        (_, _, [b'<', 0, ..]) => UTF_16LE,
        (_, _, [0, b'<', ..]) => UTF_16BE,
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        _ => declared.map_or(Ok(UTF_8), encoding_named)?.output_encoding(),
    };
    let whole = Cursor::new(head).chain(stream);
    Ok(if encoding == UTF_8 { Box::new(whole) } else { Box::new(Transcoder::new(whole, encoding)) })
}

#[derive(Serialize, Deserialize)]
struct XmlFiles {
    layout: Layout,
    encoding: Option<String>,
}

#[typetag::serde]
impl PartFormat for XmlFiles {
    fn open(&self, file: &Content, wanted: &Wanted) -> Result<Box<dyn Parts>> {
        let reader = Reader::new(text_of(file.stream()?, &self.encoding)?, &self.layout, &wanted.columns[0]);
        Ok(Box::new(Elements {
            name: file.name().to_owned(),
            reader,
            most: (wanted.sizes.batch_rows, wanted.sizes.batch_bytes),
        }))
    }
}

struct Elements {
    name: String,
    reader: Reader<'static>,
    /// The rows and bytes of a batch.
    most: (usize, usize),
}

impl Parts for Elements {
    fn next(&mut self, _: usize, out: &mut Decoded) -> Result<bool> {
        let more = out.take(self.reader.read(self.most.0, self.most.1)?);
        let warnings = if more { Vec::new() } else { self.reader.warnings() };
        out.messages
            .extend(warnings.into_iter().map(|warning| (Severity::Warning, format!("{}: {warning}", self.name))));
        Ok(more)
    }
}
