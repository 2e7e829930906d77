//! Surrogate keys that come from a database.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Connection, Dialect, Session, Sql, TableName};
use tutti_record::{Error, Result, Text, Type};

use super::{Database, Named, Statements, Style};
use crate::{Access, Composer, Resource, Use};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeySequence {
    /// The name of a connection.
    connection: Text,
    /// The sequence, as `name` or `schema.name`.
    name: Text,
    #[serde(default)]
    style: Style,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyQuery {
    /// The name of a connection.
    connection: Text,
    /// Gives the greatest key that is in use, or null if there is none.
    query: Statements,
    #[serde(default)]
    style: Style,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sequence {
    connection: Connection,
    name: TableName,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StartQuery {
    connection: Connection,
    query: Sql,
}

impl KeySequence {
    fn named(&self) -> Named<'_> {
        Named { connection: &self.connection, style: &self.style, login: (None, None) }
    }

    pub fn uses(&self) -> Use {
        self.named().uses(Access::Writes, Resource::Sequence, &self.name)
    }

    pub fn plan(&self, composer: &mut dyn Composer) -> Result<Sequence> {
        let database = Database::new(self.named(), composer)?;
        if database.connection.is_embedded() {
            return Err(self.name.error("SQLite has no sequences").help("use a `state` file, or a query in `after`"));
        }
        database.limit_partitions(composer);
        Ok(Sequence { name: database.table(&self.name)?, connection: database.connection })
    }
}

impl KeyQuery {
    fn named(&self) -> Named<'_> {
        Named { connection: &self.connection, style: &self.style, login: (None, None) }
    }

    pub fn uses(&self) -> Use {
        self.named().uses(Access::Runs, Resource::Sql, &self.query.0)
    }

    pub fn plan(&self, composer: &mut dyn Composer) -> Result<StartQuery> {
        let database = Database::new(self.named(), composer)?;
        Ok(StartQuery { query: database.statement(&self.query.0, None)?, connection: database.connection })
    }
}

impl StartQuery {
    pub fn describe(&self) -> String {
        format!("`{}` in {}", self.query, self.connection.name)
    }

    pub fn tables(&self) -> Vec<TableName> {
        self.query.tables()
    }

    /// The least key that is free.
    pub fn first_key(&self) -> Result<u64> {
        let values = self.connection.open()?.values(self.query.clone(), &Type::Int64);
        let values = values.map_err(|failure| failure.context("the query in `after` failed"))?;
        let greatest = values.iter().flatten().filter_map(|value| value.parse::<i64>().ok()).max();
        Ok(greatest.unwrap_or(0).max(0) as u64 + 1)
    }
}

impl Sequence {
    pub fn describe(&self) -> String {
        format!("the sequence {} in {}", self.name, self.connection.name)
    }

    /// With `create`, makes the sequence start there unless it exists.
    pub fn open(&self, create: Option<u64>) -> Result<Session> {
        let mut session = self.connection.open()?;
        let Some(start) = create else { return Ok(session) };
        let name = self.name.sql(session.dialect);
        let ty = if matches!(session.dialect, Dialect::Db2 | Dialect::SqlServer) { " AS BIGINT" } else { "" };
        if let Err(failure) = session.run(format!("CREATE SEQUENCE {name}{ty} START WITH {start}")) {
            // Databases differ in how they say that it exists, or that another partition has just made it.
            let exists = matches!(&*failure.state, "42P07" | "23505") || self.take(&mut session, 1).is_ok();
            if !exists {
                return Err(failure.context(format!("cannot make {}", self.describe())).into());
            }
        }
        Ok(session)
    }

    pub fn take(&self, session: &mut Session, count: usize) -> Result<Vec<i64>> {
        let (name, mut keys) = (self.name.sql(session.dialect), Vec::with_capacity(count));
        while keys.len() < count {
            let (query, before) = (session.dialect.next_values(&name, count - keys.len()), keys.len());
            let values = session
                .values(query, &Type::Int64)
                .map_err(|failure| failure.context(format!("cannot use {}", self.describe())))?;
            keys.extend(values.iter().flatten().filter_map(|value| value.parse::<i64>().ok()));
            if keys.len() == before {
                return Err(Error::failed(format!("{} gave no key", self.describe())));
            }
        }
        Ok(keys)
    }
}
