//! The stage that reads delimited files.

mod reader;
mod window;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::{Catalogue, Source};
use tutti_formats::delimited::{Dialect, Header, LineEnd, Preamble, read_preamble, stated_delimiter};
use tutti_record::{Column, ColumnSet, Error, ErrorKind, Result, Rules, Schema, Text, Type};

pub use reader::{set_aside, unclosed_quote, whole_records};

use crate::dialect::{dialect, flat_columns, yes};
use crate::{Composer, Context, Input, MAIN, Operator, REJECTS, Shape, Stage, Step, Stream};

/// Reads delimited UTF-8 text. All partitions read one file at once, and the rows keep its order.
///
/// Its `rejects` output has `file`, `line`, `column`, `reason` and `raw`, the text of the record. With nothing reading
/// that output, the first bad record fails the run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// A file, a pipe, or a pattern such as `in/*.csv`, whose files are read in order of name.
    path: Text,
    /// `name: type` entries. They are found by name in the header, or by position if there is none. Left out, the
    /// header's columns are read as strings.
    columns: Option<IndexMap<Text, Text>>,
    /// Whether the first line names the columns.
    #[serde(default = "yes")]
    header: bool,
    /// Lines to pass over at the start of each file, before any header.
    #[serde(default)]
    skip_lines: u64,
    /// One character, or `tab`. By default whichever of `,`, `;`, `|` and tab the header has, and failing that a comma.
    delimiter: Option<Text>,
    /// One character, or `none`. By default a double quote.
    quote: Option<Text>,
    /// The unquoted text that means null in a nullable column. By default an empty field.
    null_text: Option<Text>,
}

/// A record may be this long, quoted line breaks included.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// What a pipe is taken to hold when sizes are compared.
pub const UNKNOWN_BYTES: u64 = 1 << 40;

impl Stage for ReadFile {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let at_path = |error: Error| error.at(self.path.place.clone());
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let declared = self.declared_columns()?;
        // A lone column may have any of those characters in its name.
        let one_odd_name =
            declared.as_ref().is_some_and(|columns| columns.len() == 1 && columns[0].name.contains([';', '|', '\t']));
        let follows_header = self.header && self.delimiter.is_none() && !one_odd_name;
        let layout = Layout { dialect, header: self.header, follows_header, skip_lines: self.skip_lines };
        let sources = match composer.catalogue().sources(&self.path) {
            Ok(sources) => sources,
            Err(error) if error.kind == ErrorKind::Invalid => return Err(at_path(error)),
            Err(error) => composer.defer(at_path(error)).map(|()| Vec::new())?,
        };
        let header = match sources.first() {
            Some(first) if self.header && first.stamp.is_some() => {
                layout.header_of(first, composer.catalogue()).map_err(at_path)?
            }
            _ => None,
        };
        let schema = match (declared, sources.first()) {
            (Some(schema), Some(first)) => {
                if let Some(Err(error)) = header.map(|header| header.positions(&schema, &layout.dialect)) {
                    return Err(at_path(error.context(&first.name).with_kind(ErrorKind::Invalid)));
                }
                schema
            }
            (Some(schema), None) => schema,
            (None, Some(first)) => self.columns_from(header, first, &layout.dialect).map_err(at_path)?,
            (None, None) => return Ok(()),
        };

        if sources.iter().any(|source| source.stamp.is_none()) {
            composer.run_sequentially("a pipe can be read only from start to end");
        }
        sources.iter().try_for_each(|source| composer.reads(source.clone())).map_err(at_path)?;
        let bytes = sources.iter().map(|source| source.stamp.map_or(UNKNOWN_BYTES, |stamp| stamp.bytes)).sum();
        let shape = |schema| Shape { schema, ordered: true, bytes, ..Shape::default() };
        let step = Read {
            pattern: self.path.text.clone(),
            sources,
            layout,
            columns: schema.clone(),
            whole_header: self.columns.is_none(),
            validate_all: composer.is_connected(REJECTS) || composer.rules() == Rules::DataStage,
        };
        composer.finish(step, Vec::new(), vec![(MAIN, shape(schema)), (REJECTS, shape(reject_schema()))]);
        Ok(())
    }
}

impl ReadFile {
    fn declared_columns(&self) -> Result<Option<Schema>> {
        let Some(columns) = self.columns.as_ref() else {
            let error = self.path.error("without a header, the columns must be declared").help("add `columns:`");
            return if self.header { Ok(None) } else { Err(error) };
        };
        flat_columns(columns, &self.path).map(Some)
    }

    fn columns_from(&self, header: Option<Header>, source: &Source, dialect: &Dialect) -> Result<Schema> {
        let Some(header) = header else {
            let why =
                if source.stamp.is_some() { "has no header" } else { "is a pipe, whose header cannot be read ahead" };
            return Err(
                Error::failed(format!("{} {why}, so its columns are unknown", source.name)).help("declare `columns`")
            );
        };
        if let Some(advice) = header.delimiter_advice(dialect).filter(|_| self.delimiter.is_none()) {
            let message = format!("{}: the header does not show which delimiter the file has", source.name);
            return Err(
                Error::failed(message).help(format!("{advice}; if one column is right, set `delimiter: \",\"`"))
            );
        }
        header.check_names().map_err(|error| error.context(&source.name))?;
        Ok(header.names.iter().map(|name| Column::new(name, Type::STRING)).collect())
    }
}

pub fn reject_schema() -> Schema {
    Schema::from(vec![
        Column::new("file", Type::STRING),
        Column::new("line", Type::Int64),
        Column::new("column", Type::STRING).nullable(true),
        Column::new("reason", Type::STRING),
        Column::new("raw", Type::RAW),
    ])
}

#[derive(Clone, Serialize, Deserialize)]
struct Layout {
    dialect: Dialect,
    header: bool,
    /// Whether each file's header says what its delimiter is.
    follows_header: bool,
    skip_lines: u64,
}

impl Layout {
    /// `head(n)` gives the first `n` bytes of the file, or all of a shorter one.
    fn preamble(&self, source: &Source, mut head: impl FnMut(usize) -> Result<Vec<u8>>) -> Result<Preamble> {
        let mut bytes = 16 << 10;
        while bytes <= MAX_RECORD_BYTES {
            let head = head(bytes)?;
            let stated = self.follows_header.then(|| stated_delimiter(&head, &self.dialect, self.skip_lines)).flatten();
            let (delimiter, skip_lines) = stated.unwrap_or((self.dialect.delimiter, self.skip_lines));
            let dialect = Dialect { delimiter, ..self.dialect.clone() };
            let preamble = read_preamble(&head, head.len() < bytes, &dialect, skip_lines, self.header);
            if let Some(preamble) = preamble.map_err(|error| error.context(&source.name))? {
                return Ok(preamble);
            }
            bytes *= 4;
        }
        Err(too_long(source, 1))
    }

    fn header_of(&self, source: &Source, catalogue: &dyn Catalogue) -> Result<Option<Header>> {
        Ok(self.preamble(source, |bytes| catalogue.head(source, bytes))?.header)
    }
}

fn too_long(source: &Source, line: u64) -> Error {
    Error::failed(format!(
        "{}, line {line}: the record is longer than the limit of {} MiB",
        source.name,
        MAX_RECORD_BYTES >> 20
    ))
    .help("look for a quote that is opened on this line and never closed")
}

#[derive(Clone, Serialize, Deserialize)]
struct Read {
    pattern: String,
    sources: Vec<Source>,
    layout: Layout,
    columns: Schema,
    /// The columns came from the first file's header, so no other file may have more.
    whole_header: bool,
    /// A bad value decides its row's fate, so even columns that nobody wants are converted.
    validate_all: bool,
}

#[typetag::serde]
impl Step for Read {
    fn describe(&self) -> String {
        match self.sources.len() {
            0 | 1 => format!("read {}", self.pattern),
            files => format!("read {} ({files} files)", self.pattern),
        }
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::new()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(reader::Reader::new(self.clone(), context)))
    }
}
