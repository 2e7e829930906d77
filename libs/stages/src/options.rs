//! Forms that the options of many stages share.

use std::borrow::Cow;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
pub use tutti_expr::Parameter;
use tutti_record::keys::SortKey;
use tutti_record::{Column, ColumnType, Result, Schema, Text};

/// An expression. Unlike other text it keeps its `${name}`s, so that a parameter's value can never become code.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "$Formula")]
#[schemars(rename = "expression", inline)]
pub struct Formula(pub Text);

/// An option with a short form, a scalar or list, and a long form, a mapping.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename = "$Either")]
pub enum Either<S, L> {
    Short(S),
    Long(L),
}

impl<S: JsonSchema, L: JsonSchema> JsonSchema for Either<S, L> {
    fn schema_name() -> Cow<'static, str> {
        format!("{} or {}", S::schema_name(), L::schema_name()).into()
    }
    fn inline_schema() -> bool {
        true
    }
    fn json_schema(generator: &mut SchemaGenerator) -> schemars::Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<S>(), generator.subschema_for::<L>()] })
    }
}

/// A list of names. One name may stand without the brackets.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(with = "Either<Text, Vec<Text>>", inline)]
#[serde(transparent)]
pub struct Names(pub Vec<Text>);

impl Names {
    /// The columns that rows are grouped by.
    pub fn keys(&self, schema: &Schema) -> Result<Vec<Column>> {
        distinct(self.0.iter())?;
        self.0.iter().map(|name| schema.find_key(name).cloned()).collect()
    }

    pub fn sort_keys(&self, schema: &Schema) -> Result<Vec<SortKey>> {
        self.0.iter().map(|key| SortKey::parse(key, schema)).collect()
    }
}

/// The columns of some `name: type` entries.
pub fn typed_columns<'a>(columns: impl ExactSizeIterator<Item = (&'a Text, &'a Text)>, at: &Text) -> Result<Schema> {
    if columns.len() == 0 {
        return Err(at.error("`columns` is empty").help("add `name: type` entries, or remove the key"));
    }
    columns.map(|(name, ty)| Ok(ColumnType::declared(ty)?.named(name))).collect()
}

/// Fails at the second use of any name.
pub fn distinct<'a>(names: impl IntoIterator<Item = &'a Text>) -> Result<()> {
    let mut seen = hashbrown::HashSet::new();
    match names.into_iter().find(|name| !seen.insert(name.as_str())) {
        Some(name) => Err(name.error(format!("`{name}` is named twice"))),
        None => Ok(()),
    }
}

/// Fails if a new column's name is taken.
pub fn unused(name: &Text, schema: &Schema) -> Result<()> {
    match schema.get(name) {
        Some(_) => Err(name.error(format!("there is already a column `{name}`")).help("choose another name")),
        None => Ok(()),
    }
}

/// Where a stage gets rows: `stage`, `stage.output`, or a mapping that also says how they travel.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Either<Text, Link>")]
#[schemars(with = "Either<Text, Link>", rename = "input")]
pub struct Input(pub Link);

impl From<Either<Text, Link>> for Input {
    fn from(input: Either<Text, Link>) -> Self {
        Self(match input {
            Either::Short(from) => Link { from, partition: None, collect: None, keys: Names::default() },
            Either::Long(link) => link,
        })
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// `stage` or `stage.output`.
    pub from: Text,
    /// How rows are spread over the stage's partitions. Left out, the planner chooses.
    pub partition: Option<Partitioner>,
    /// How rows are gathered into one partition; the stage then runs on one node.
    pub collect: Option<Collector>,
    /// For `hash`, `modulus`, `range` and `sort_merge`.
    #[serde(default)]
    pub keys: Names,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Partitioner {
    RoundRobin,
    Hash,
    Modulus,
    Range,
    Entire,
    Same,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Collector {
    Any,
    RoundRobin,
    Ordered,
    SortMerge,
}
