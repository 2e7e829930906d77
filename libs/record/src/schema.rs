//! Named, typed columns. Operators find columns by name, so the planner may prune or reorder them freely.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{Field, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Text, Type};

pub type ColumnSet = BTreeSet<String>;

/// A type as a job declares it: `nullable date`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ColumnType {
    pub ty: Type,
    pub nullable: bool,
}

impl ColumnType {
    pub fn named(self, name: &str) -> Column {
        Column { name: name.to_owned(), ty: self.ty, nullable: self.nullable }
    }

    /// Parses a declaration in a job file; an error points at it.
    pub fn declared(text: &Text) -> Result<Self> {
        Self::parse(text, 0).map_err(|error| error.at(text.place.clone()))
    }

    pub(crate) fn parse(text: &str, depth: usize) -> Result<Self> {
        let bare = text.trim().strip_prefix("nullable ");
        Ok(Self { ty: Type::parse(bare.unwrap_or(text), depth)?, nullable: bare.is_some() })
    }
}

impl FromStr for ColumnType {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, 0)
    }
}

impl Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.nullable { "nullable " } else { "" }, self.ty)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
}

impl Column {
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.to_owned(), ty, nullable: false }
    }

    pub fn nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    pub fn renamed(&self, name: &str) -> Self {
        self.declared().named(name)
    }

    pub fn declared(&self) -> ColumnType {
        ColumnType { ty: self.ty.clone(), nullable: self.nullable }
    }

    /// Whether it is the planner's own. No job or header can spell a name that starts with a blank.
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with(' ')
    }

    pub fn arrow(&self) -> Field {
        Field::new(&self.name, self.ty.arrow(), self.nullable)
    }
}

/// Columns with distinct names. Cloning is cheap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Column>", into = "Vec<Column>")]
pub struct Schema(Arc<Layout>);

#[derive(Debug, PartialEq)]
struct Layout {
    columns: Vec<Column>,
    positions: hashbrown::HashMap<String, usize>,
    arrow: SchemaRef,
}

impl Schema {
    pub fn arrow(&self) -> &SchemaRef {
        &self.0.arrow
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.positions.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.position(name).map(|index| &self[index])
    }

    /// The column that a job names; an error points at the name and suggests another.
    pub fn find(&self, name: &Text) -> Result<&Column> {
        self.get(name).ok_or_else(|| Error::unknown("column", name, self.names()).at(name.place.clone()))
    }

    /// Like `find`, for a column that rows are sorted, grouped or matched by.
    pub fn find_key(&self, name: &Text) -> Result<&Column> {
        match self.find(name)? {
            column if column.ty.is_nested() => {
                Err(name.error(format!("`{name}` is a {}, which cannot be a key", column.ty)))
            }
            column => Ok(column),
        }
    }

    /// The position of a column that the planner has promised.
    pub fn index_of(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| Error::internal(format!("column `{name}` was pruned but is needed")))
    }

    pub fn indexes_of<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Result<Vec<usize>> {
        names.into_iter().map(|name| self.index_of(name.as_ref())).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|column| column.name.as_str())
    }

    pub fn name_set(&self) -> ColumnSet {
        self.names().map(str::to_owned).collect()
    }

    /// The columns that are in `wanted`, in this schema's order.
    pub fn keep(&self, wanted: &ColumnSet) -> Self {
        self.iter().filter(|column| wanted.contains(&column.name)).cloned().collect()
    }

    pub fn with(&self, more: impl IntoIterator<Item = Column>) -> Self {
        self.iter().cloned().chain(more).collect()
    }
}

impl Default for Schema {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for Schema {
    type Target = [Column];
    fn deref(&self) -> &[Column] {
        &self.0.columns
    }
}

impl From<Vec<Column>> for Schema {
    fn from(columns: Vec<Column>) -> Self {
        let arrow = Arc::new(arrow_schema::Schema::new(columns.iter().map(Column::arrow).collect::<Vec<_>>()));
        let positions = columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        Self(Arc::new(Layout { columns, positions, arrow }))
    }
}

impl From<Schema> for Vec<Column> {
    fn from(schema: Schema) -> Self {
        schema.to_vec()
    }
}

impl FromIterator<Column> for Schema {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Vec::from_iter(columns).into()
    }
}
