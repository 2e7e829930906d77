//! The stages that run a shell command, and give it rows as delimited text, or take rows from it, or both.

mod running;
mod script;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_connectors::Target;
use tutti_formats::delimited::LineEnd;
use tutti_formats::layout::Variety;
use tutti_record::{Result, Schema, Text};

pub use script::script;

use crate::dialect::{check_flat, dialect, flat_columns};
use crate::file_format::records::{self, BadRows, Entries, Fate, Purpose, Source, with_layout};
use crate::read_file::{UNKNOWN_BYTES, reject_schema};
use crate::{Composer, Formula, Input, MAIN, Need, REJECTS, Resource, Shape, Stage, Stream, Use, only};
use running::{LaidOut, RunCommand};

with_layout! {
    /// Reads the delimited text that a command prints, or records in a [layout](record-layouts.md).
    /// See [Shell commands](shell-commands.md). Its `rejects` are `read_file`'s.
    pub struct ExternalSource {
        /// A shell command. It runs once, or with `per_partition` once for each partition.
        command: Formula,
        /// `name: type` entries. They are found by name in the header, or by position if there is none.
        columns: Option<Entries>,
        /// Whether the first line names the columns. By default it does, unless there is a layout.
        header: Option<bool>,
        /// One character, or `tab`. By default a comma.
        delimiter: Option<Text>,
        /// One character, or `none`. By default a double quote.
        quote: Option<Text>,
        /// The unquoted text that means null. By default an empty field.
        null_text: Option<Text>,
        /// With a layout, the only column of `rejects`, with each record's bytes, in place of the usual ones.
        reject_column: Option<Text>,
        /// With `reject_column`, a column for why the record is bad.
        reason_column: Option<Text>,
    }
}

with_layout! {
    /// Gives rows to a command as delimited text, or in a [layout](record-layouts.md).
    /// See [Shell commands](shell-commands.md).
    ///
    /// The command gets its rows as they come, so a failed run cannot be undone there. It must read them all.
    pub struct ExternalTarget {
        input: Input,
        /// A shell command. It runs once, or with `per_partition` once for each partition.
        command: Formula,
        /// Whether the first line names the columns. By default it does, unless there is a layout.
        header: Option<bool>,
        /// One character, or `tab`. By default a comma.
        delimiter: Option<Text>,
        /// One character, or `none`. By default a double quote.
        quote: Option<Text>,
        /// What null is written as. By default an empty field.
        null_text: Option<Text>,
        /// With a layout, `name: type {properties}` entries. By default the input's columns.
        columns: Option<Entries>,
    }
}

/// Passes rows through a command as delimited text. See [Shell commands](shell-commands.md). Its `rejects` are
/// `read_file`'s.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExternalFilter {
    input: Input,
    /// A shell command. It runs once, or with `per_partition` once for each partition.
    command: Formula,
    /// `name: type` entries for what the command prints. By default the input's columns.
    columns: Option<IndexMap<Text, Text>>,
    /// Whether the first line, in and out, names the columns.
    #[serde(default)]
    header: bool,
    /// One character, or `tab`. By default a comma.
    delimiter: Option<Text>,
    /// One character, or `none`. By default a double quote.
    quote: Option<Text>,
    /// The unquoted text that means null. By default an empty field.
    null_text: Option<Text>,
}

impl Stage for ExternalSource {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::runs(Resource::Command, &self.command.0)]
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let (script, spec, at) =
            (script(&self.command, composer.parameters())?, self.spec(self.columns.as_ref()), &self.command.0);
        let mut source = None;
        if spec.replaces([&self.delimiter, &self.quote, &self.null_text])? || self.reject_column.is_some() {
            let Some(layout) = spec.layout_if_seen(Purpose::default(), at, composer)? else { return Ok(()) };
            let plain =
                Source::new(layout, Fate::new(self.if_bad, composer), &self.reject_column, &self.reason_column)?;
            source = Some(plain.printed(spec, self.header == Some(true), at)?);
        }
        let printed = match &source {
            Some(source) => source.layout.records[0].columns.clone(),
            None => flat_columns(self.columns.as_ref().ok_or_else(|| at.error("the key `columns` is missing"))?, at)?,
        };
        run_once(composer);
        let mut outputs = outputs(&printed, UNKNOWN_BYTES, composer);
        outputs[1].1.schema = source.as_ref().map_or_else(reject_schema, Source::rejects);
        let (header, layout) = (self.header != Some(false), source.map(LaidOut::Printed));
        composer.finish(
            RunCommand { script, dialect, header, given: None, printed: Some(printed), layout },
            Vec::new(),
            outputs,
        );
        Ok(())
    }
}

impl Stage for ExternalTarget {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::runs(Resource::Command, &self.command.0)]
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let script = script(&self.command, composer.parameters())?;
        composer.writes(Target::elsewhere(&script.name), &self.command.0)?;
        run_once(composer);
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let (spec, at, mut layout, mut outputs) = (self.spec(self.columns.as_ref()), &self.command.0, None, Vec::new());
        if spec.replaces([&self.delimiter, &self.quote, &self.null_text])? || self.columns.is_some() {
            let target =
                records::Target::plan(spec, Variety::Records, &input.schema, self.header == Some(true), at, composer)?;
            layout = Some(LaidOut::Given(target));
            outputs.push((REJECTS, Shape { schema: BadRows::schema(&input.schema), ..Shape::default() }));
        } else {
            check_flat(&input.schema, at)?;
        }
        let (header, given) = (self.header != Some(false), Some(input.schema.clone()));
        composer.finish(RunCommand { script, dialect, header, given, printed: None, layout }, vec![input], outputs);
        Ok(())
    }
}

impl Stage for ExternalFilter {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::runs(Resource::Command, &self.command.0)]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let dialect = dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?;
        let script = script(&self.command, composer.parameters())?;
        // What a command prints may depend on the order of its lines.
        let input =
            composer.arrange(only(inputs)?, Need::InOrder { partition_by: Vec::new(), order_by: Vec::new() })?;
        check_flat(&input.schema, &self.command.0)?;
        let declared = self.columns.as_ref().map(|columns| flat_columns(columns, &self.command.0));
        let printed = declared.unwrap_or(Ok(input.schema.clone()))?;
        let (outputs, given) = (outputs(&printed, input.bytes, composer), Some(input.schema.clone()));
        composer.finish(
            RunCommand { script, dialect, header: self.header, given, printed: Some(printed), layout: None },
            vec![input],
            outputs,
        );
        Ok(())
    }
}

fn run_once(composer: &mut dyn Composer) {
    if !composer.per_partition() {
        composer.run_sequentially("the command runs once");
    }
    composer.depends_on_nodes("the command runs once for each partition");
}

fn outputs(printed: &Schema, bytes: u64, composer: &dyn Composer) -> Vec<(&'static str, Shape)> {
    let shape = |schema| Shape { schema, ordered: !composer.per_partition(), bytes, ..Shape::default() };
    vec![(MAIN, shape(printed.clone())), (REJECTS, shape(reject_schema()))]
}
