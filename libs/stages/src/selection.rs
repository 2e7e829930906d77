//! Choosing and renaming columns, as many stages let a job do.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Result, Schema, Text};

use crate::{Either, Names, distinct};

/// Columns chosen from an input: a list, or `new_name: old_name` entries.
pub type Selection = Either<Names, IndexMap<Text, Text>>;

/// A column of an output, and the input column that it is a copy of.
#[derive(Clone, Serialize, Deserialize)]
pub struct Chosen {
    pub column: Column,
    pub from: String,
}

/// Resolves a selection; without one, every column is chosen.
pub fn choose(selection: Option<&Selection>, schema: &Schema) -> Result<Vec<Chosen>> {
    let pick = |to: &Text, from: &Text| Ok(Chosen { column: schema.find(from)?.renamed(to), from: from.text.clone() });
    match selection {
        None => Ok(schema.iter().map(|column| Chosen { column: column.clone(), from: column.name.clone() }).collect()),
        Some(Either::Short(Names(names))) => {
            distinct(names).and_then(|()| names.iter().map(|name| pick(name, name)).collect())
        }
        Some(Either::Long(renames)) => renames.iter().map(|(to, from)| pick(to, from)).collect(),
    }
}

/// Those of `chosen` that are wanted downstream.
pub fn still_wanted<'a>(chosen: &'a [Chosen], wanted: &'a ColumnSet) -> impl Iterator<Item = &'a Chosen> {
    chosen.iter().filter(|chosen| wanted.contains(&chosen.column.name))
}
