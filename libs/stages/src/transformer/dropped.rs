//! Rows that DataStage's rules drop. They are saved with the run, in a file for each stage and partition.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use tutti_expr::transform::REJECT_REASON;
use tutti_formats::delimited::{Dialect, Encoder, TextBuffer};
use tutti_record::text::Flattener;
use tutti_record::{IoContext, Result, Schema};

use crate::{Context, Effect, Out, Topic};

const EXAMPLES: usize = 3;

pub struct DroppedRows {
    path: PathBuf,
    file: Option<File>,
    schema: Schema,
    /// The same, with nested values as text.
    flattener: Flattener,
    count: usize,
    examples: Vec<String>,
}

impl DroppedRows {
    pub fn new(stage: &str, schema: Schema, context: &Context) -> Self {
        // The hash tells apart stages whose names differ only in what a file's name cannot hold.
        let plain: String = stage.chars().take(40).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
        let hash = stage.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let name = if plain == stage { plain } else { format!("{plain}-{hash:x}") };
        let path = context.run.saved_rows.join(format!("{name}.{}.csv", context.partition));
        Self { path, file: None, flattener: Flattener::new(&schema), schema, count: 0, examples: Vec::new() }
    }

    pub fn save(&mut self, rows: &RecordBatch, out: &mut Out) -> Result<()> {
        let reasons = rows.column(self.schema.index_of(REJECT_REASON)?).as_string::<i32>().iter().flatten();
        self.examples.extend(reasons.take(EXAMPLES - self.examples.len()).map(str::to_owned));
        self.count += rows.num_rows();
        out.filtered(rows.num_rows());
        out.effects.push(Effect::Dropped { schema: self.schema.clone(), batch: rows.clone() });

        let (mut encoder, mut text) =
            (Encoder::new(Dialect::default(), self.flattener.flat.clone()), TextBuffer::default());
        encoder.encode(&self.flattener.apply(rows)?, &mut text)?;
        let header = if self.file.is_none() { encoder.header()? } else { Vec::new() };
        self.append(&[&header, text.bytes()].concat())
            .cannot(|| format!("save dropped rows in {}", self.path.display()))
    }

    fn append(&mut self, text: &[u8]) -> std::io::Result<()> {
        let create = || {
            self.path
                .parent()
                .map_or(Ok(()), |directory| DirBuilder::new().recursive(true).mode(0o700).create(directory))?;
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&self.path)
        };
        let file = self.file.take().map_or_else(create, Ok)?;
        self.file.insert(file).write_all(text)
    }

    pub fn finish(&mut self, out: &mut Out) -> Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        let rows = if self.count == 1 { "row was" } else { "rows were" };
        out.warn_of(
            Topic::RowsDropped,
            format!("{} {rows} dropped, and saved with the run: {}", self.count, self.examples.join("; ")),
        );
        file.sync_all().cannot(|| format!("save dropped rows in {}", self.path.display()))
    }
}
