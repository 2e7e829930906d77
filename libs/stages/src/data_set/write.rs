//! The stages that write Data Sets.

use schemars::JsonSchema;
use serde::Deserialize;
use tutti_connectors::{StoredSet, WriteMode};
use tutti_formats::data_set::{Descriptor, TextLayout};
use tutti_formats::delimited::LineEnd;
use tutti_record::{Column, Error, Result, Text};

use super::writer::WriteSet;
use super::{remember, shape_of};
use crate::dialect::{check_flat, dialect};
use crate::{Composer, Input, KeyedMethod, Names, Need, Resource, Stage, Stream, Use, only};

/// Stores rows of any type for later jobs, with their order and partitioning. See [Data Sets](data-sets.md).
///
/// The set changes only if the whole run succeeds, and then all at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteDataSet {
    input: Input,
    /// The descriptor, by custom `NAME.ds`. The rows go to the nodes' disks, or else to `NAME.ds.segments`.
    path: Text,
    /// What to do if the set exists: `replace` it, `append` to it, or fail because the job must `create` it.
    #[serde(default)]
    mode: WriteMode,
    /// Uses the disks of this pool. By default, those of the default pool.
    disk_pool: Option<Text>,
}

/// Writes a Data Set whose segments are delimited text with no header, one file for each partition.
/// `read_data_set` reads it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFileSet {
    input: Input,
    /// The descriptor, by custom `NAME.fs`.
    path: Text,
    /// What to do if the set exists: `replace` it, `append` to it, or fail because the job must `create` it.
    #[serde(default)]
    mode: WriteMode,
    /// Uses the disks of this pool. By default, those of the default pool.
    disk_pool: Option<Text>,
    /// One character, or `tab`. By default a comma.
    delimiter: Option<Text>,
    /// One character. By default a double quote.
    quote: Option<Text>,
    /// What null is written as. By default an empty field.
    null_text: Option<Text>,
}

/// Writes a Data Set that is partitioned and sorted by some keys, and checked for repeats, to be the reference of
/// Lookups and Joins in later jobs. `read_data_set` reads it. It always replaces the set.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteLookupFileSet {
    input: Input,
    /// The descriptor, by custom `NAME.fs`.
    path: Text,
    /// The columns that rows will be looked up by.
    keys: Names,
    /// Whether rows may share a key; they keep their order. Otherwise a repeat fails the run, unless it has a null.
    #[serde(default)]
    allow_duplicates: bool,
    /// Uses the disks of this pool. By default, those of the default pool.
    disk_pool: Option<Text>,
}

impl Stage for WriteDataSet {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::writes(Resource::DataSet, &self.path)]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        Storing::new(&self.path, self.mode, &self.disk_pool).compose(only(inputs)?, composer)
    }
}

impl Stage for WriteFileSet {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::writes(Resource::DataSet, &self.path)]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let (input, dialect) = (only(inputs)?, dialect(&self.delimiter, &self.quote, &self.null_text, LineEnd::Lf)?);
        check_flat(&input.schema, &self.path)?;
        if let Some(quote) = self.quote.as_ref().filter(|_| dialect.quote.is_none()) {
            return Err(quote.error("a File Set needs a quote, or some values would read back as null"));
        }
        if input.schema.is_empty() {
            return Err(self.path.error("a File Set needs at least one column"));
        }
        let text = Some(TextLayout::of(&dialect));
        Storing { text, ..Storing::new(&self.path, self.mode, &self.disk_pool) }.compose(input, composer)
    }
}

impl Stage for WriteLookupFileSet {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn uses(&self) -> Vec<Use> {
        vec![Use::writes(Resource::DataSet, &self.path)]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let partition_by = self.keys.keys(&input.schema)?;
        if partition_by.is_empty() {
            return Err(Error::invalid("`keys` is empty").help("name the columns that rows will be looked up by"));
        }
        let unique = partition_by.iter().filter(|_| !self.allow_duplicates).cloned().collect();
        let need = Need::InOrder { partition_by, order_by: Vec::new() };
        Storing { need, unique, ..Storing::new(&self.path, WriteMode::Replace, &self.disk_pool) }
            .compose(input, composer)
    }
}

struct Storing<'a> {
    path: &'a Text,
    mode: WriteMode,
    disk_pool: Option<&'a Text>,
    text: Option<TextLayout>,
    need: Need,
    unique: Vec<Column>,
}

impl<'a> Storing<'a> {
    fn new(path: &'a Text, mode: WriteMode, disk_pool: &'a Option<Text>) -> Self {
        Self { path, mode, disk_pool: disk_pool.as_ref(), text: None, need: Need::Rows, unique: Vec::new() }
    }

    fn compose(mut self, input: Stream, composer: &mut dyn Composer) -> Result<()> {
        let path = self.path;
        let at_path = |error: Error| error.at(path.place.clone());
        let mut target = composer.catalogue().target(path, self.mode).map_err(at_path)?;
        let existing = composer.catalogue().data_set(path);
        let existing = existing.map_err(|error| at_path(error.help("remove the file, or write somewhere else")))?;
        if target.immediate {
            return Err(path.error("a Data Set cannot be a pipe or device"));
        }

        let mut layout = Descriptor::new(&input.schema, self.text.take()).map_err(at_path)?;
        let existing = existing.filter(|_| self.mode == WriteMode::Append);
        if let Some(existing) = &existing {
            let accepted = existing.descriptor.accepts(&layout).and_then(|()| existing.check_segments());
            accepted.map_err(|error| at_path(error.context(format!("cannot append to {path}"))))?;
            layout.columns.clone_from(&existing.descriptor.columns);
            self.follow(existing, &input, composer)?;
        }
        let input = composer.arrange(input, self.need)?;
        remember(&input, &mut layout)?;
        target.segments = Some(composer.placements(&target, existing.as_ref(), self.disk_pool).map_err(at_path)?);
        composer.writes(target.clone(), path)?;
        let step = WriteSet { target, layout, unique: self.unique };
        if step.target.is_spread() {
            return super::spread::compose(step, input, composer);
        }
        composer.finish(step, vec![input], Vec::new());
        Ok(())
    }

    /// Rows that are hashed as the set is go to its partitions, however many nodes there are now.
    fn follow(&mut self, existing: &StoredSet, input: &Stream, composer: &mut dyn Composer) -> Result<()> {
        let stored = shape_of(&existing.descriptor)?.partitioned_by;
        let Some(keyed) = stored.filter(|keyed| keyed.method == KeyedMethod::Hash) else { return Ok(()) };
        if input.partitioned_by.as_ref() == Some(&keyed) && !input.ordered && !composer.is_partitioned_by_hand(input) {
            composer.run_in_partitions(existing.descriptor.partitions());
            // The planner keeps sorted groups whole and sorted by itself.
            if !input.is_sorted_in_groups() {
                self.need = Need::Grouped(keyed.keys);
            }
        }
        Ok(())
    }
}
