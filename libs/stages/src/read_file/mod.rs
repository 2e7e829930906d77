//! The stage that reads files, in any format.

mod blocks;
mod first_file;
mod open_file;
mod outputs;
mod parts;
mod transcode;
mod window;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::{Compression, Source, Unpacking};
pub use tutti_formats::cells::MAX_RECORD_BYTES;
use tutti_record::{Column, ColumnSet, Error, ErrorKind, Result, Rules, Schema, Text, Type};

pub use first_file::FirstFile;
pub use outputs::{reject_schema, set_aside};
pub use transcode::Transcoder;

pub use crate::file_format::delimited::{unclosed_quote, whole_records};
use crate::file_format::{Chosen, Decoding, Direction, Format, Options, ReadFormat, ReadRequest, compression_of};
use crate::{Composer, Context, Input, Names, Operator, REJECTS, Resource, Shape, Stage, Step, Stream, Use, unused};

/// Reads files. All partitions read at once, and the rows keep their order. Each format adds keys of its own, in the
/// sections below.
///
/// Its `rejects` output has `file`, `line`, `column`, `reason` and `raw`, the text of the record. With nothing reading
/// that output, the first bad record fails the run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    /// A file, a pipe, `s3://bucket/key`, `-` for standard input, or a pattern such as `in/*.csv`, whose files are read
    /// in order of name. A list of them is read in its own order.
    path: Names,
    /// If a file does not exist or a pattern matches nothing: `fail`, or take it as `empty`.
    #[serde(default)]
    if_missing: IfMissing,
    /// By default the one that the path's extension names, and failing that `delimited`.
    #[serde(rename = "format")]
    _format: Option<Text>,
    /// By default `gzip` for each file whose name ends in `.gz`, `zstd` for `.zst`, and otherwise `none`.
    compression: Option<Compression>,
    /// A compressed file is refused once it has unpacked to more than 100 MiB and to more than this many times its
    /// size. By default 250.
    max_expansion: Option<u64>,
    /// A column to add, with the name of each row's file.
    source_column: Option<Text>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum IfMissing {
    #[default]
    Fail,
    Empty,
}

/// What a pipe is taken to hold when sizes are compared.
pub const UNKNOWN_BYTES: u64 = 1 << 40;
/// What a compressed file is taken to unpack to, in times its size.
const USUAL_EXPANSION: u64 = 4;

impl Direction for ReadFile {
    type Format = dyn ReadFormat;
    const DONE: &'static str = "read";

    fn options_of(format: &Format) -> Option<&Options<dyn ReadFormat>> {
        format.reader.as_ref()
    }
}

impl Stage for Chosen<ReadFile> {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn uses(&self) -> Vec<Use> {
        self.shared.path.0.iter().map(|path| Use::reads(Resource::File, path)).collect()
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let ReadFile { path: Names(paths), source_column, .. } = &self.shared;
        let path = paths.first().ok_or_else(|| Error::internal("a stage lost its path"))?;
        let at_path = |error: Error| error.at(path.place.clone());
        let (mut files, is_deferred) = self.shared.files(composer)?;
        let first = files.first().map(|file| FirstFile::new(&file.source, file.unpacking, composer.catalogue()));
        let request = ReadRequest { path, rules: composer.rules(), first, composer: &*composer };
        let plan = match self.format.plan(&request).map_err(at_path) {
            Ok(None) if !is_deferred => {
                let message = format!("{path} does not exist, so its columns are unknown");
                return composer.defer(at_path(Error::failed(message).help("declare `columns`")));
            }
            Ok(None) => return Ok(()),
            Err(error) if error.kind == ErrorKind::Failed && first.is_some_and(|first| first.is_pipe()) => {
                return composer.defer(error);
            }
            Err(error) => return Err(error),
            Ok(Some(plan)) => plan,
        };
        let is_transcoded = match (&plan.decoding, first.filter(|first| !first.is_pipe() && files.len() == 1)) {
            (Decoding::Records(format), Some(only)) => only.head(4).is_ok_and(|head| format.encoding(&head).is_some()),
            _ => false,
        };
        files.iter_mut().for_each(|file| file.source.keep_taken());

        if files.iter().any(|file| file.source.stamp.is_none()) {
            composer.run_sequentially("a pipe can be read only from start to end");
        } else if matches!(&files[..], [only] if only.unpacking.is_needed()) {
            composer.run_sequentially("a compressed file can be read only from start to end");
        } else if is_transcoded {
            composer.run_sequentially("a file in another encoding can be read only from start to end");
        } else if matches!((&plan.decoding, &files[..]), (Decoding::Parts(format), [_]) if !format.splits()) {
            composer.run_sequentially("a file in this format can be read only from start to end");
        }
        files.iter().try_for_each(|file| composer.reads(file.source.clone())).map_err(at_path)?;
        let bytes = files.iter().map(File::rough_bytes).sum();
        let shape = |schema| Shape { schema, ordered: true, bytes, ..Shape::default() };
        let mut outputs = Vec::new();
        for (name, schema) in &plan.outputs {
            source_column.iter().try_for_each(|column| unused(column, schema))?;
            let added = source_column.iter().map(|column| Column::new(column, Type::STRING));
            outputs.push((name.as_str(), shape(schema.with(added))));
        }
        outputs.push((REJECTS, shape(plan.rejects)));
        let step = Read {
            pattern: paths.iter().map(Text::as_str).collect::<Vec<_>>().join(", "),
            files,
            decoding: plan.decoding,
            outputs: plan.outputs.iter().map(|(_, schema)| schema.clone()).collect(),
            unit: plan.unit.to_owned(),
            source_column: source_column.as_ref().map(|column| column.text.clone()),
            validate_all: plan.validates_all || composer.is_connected(REJECTS) || composer.rules() == Rules::DataStage,
        };
        composer.finish(step, Vec::new(), outputs);
        Ok(())
    }
}

impl ReadFile {
    /// The files, and whether some that are needed cannot be seen yet.
    fn files(&self, composer: &mut dyn Composer) -> Result<(Vec<File>, bool)> {
        let (mut files, mut is_deferred) = (Vec::new(), false);
        for path in &self.path.0 {
            match composer.catalogue().sources(path).map_err(|error| error.at(path.place.clone())) {
                Ok(sources) => files.extend(sources.into_iter().map(|source| self.file(source))),
                Err(error) if error.kind == ErrorKind::Invalid => return Err(error),
                Err(error) if self.if_missing == IfMissing::Empty && Source::is_missing(&error) => {}
                Err(error) => is_deferred = composer.defer(error).map(|()| true)?,
            }
        }
        Ok((files, is_deferred))
    }

    fn file(&self, source: Source) -> File {
        let compression = self.compression.unwrap_or_else(|| compression_of(&source.name));
        let max_expansion = self.max_expansion.unwrap_or(Unpacking::DEFAULT_EXPANSION);
        File { source, unpacking: Unpacking { compression, max_expansion } }
    }
}

/// Offers `attempt` ever more bytes of the start of a file, until it has an answer.
pub fn with_enough_head<T>(name: &str, mut attempt: impl FnMut(usize) -> Result<Option<T>>) -> Result<T> {
    let mut bytes = 16 << 10;
    while bytes <= MAX_RECORD_BYTES {
        if let Some(answer) = attempt(bytes)? {
            return Ok(answer);
        }
        bytes *= 4;
    }
    Err(too_long(&format!("{name}, line 1")))
}

fn too_long(place: &str) -> Error {
    Error::failed(format!("{place}: the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
        .help("look for a quote that is opened on this line and never closed")
}

#[derive(Clone, Serialize, Deserialize)]
struct File {
    source: Source,
    unpacking: Unpacking,
}

impl File {
    /// Its size, if any part of it can be read without the parts before.
    fn seekable_bytes(&self) -> Option<u64> {
        self.source.stamp.filter(|_| !self.unpacking.is_needed()).map(|stamp| stamp.bytes)
    }

    fn rough_bytes(&self) -> u64 {
        let unpacked = || self.source.stamp.map_or(UNKNOWN_BYTES, |stamp| stamp.bytes * USUAL_EXPANSION);
        self.seekable_bytes().unwrap_or_else(unpacked)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Read {
    pattern: String,
    files: Vec<File>,
    decoding: Decoding,
    /// The format's columns. The rejects are the output after these.
    outputs: Vec<Schema>,
    unit: String,
    source_column: Option<String>,
    /// A bad value decides its row's fate, so even columns that nobody wants are converted.
    validate_all: bool,
}

#[typetag::serde]
impl Step for Read {
    fn describe(&self) -> String {
        match self.files.len() {
            0 | 1 => format!("read {}", self.pattern),
            files => format!("read {} ({files} files)", self.pattern),
        }
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::new()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(match &self.decoding {
            Decoding::Records(format) => Box::new(blocks::BlockReader::new(self, format.clone(), context)),
            Decoding::Parts(format) => Box::new(parts::PartReader::new(self, format.clone(), context)),
        })
    }
}
