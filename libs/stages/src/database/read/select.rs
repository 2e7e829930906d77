//! The SELECT for a table or a query, which a read and a sparse lookup share.

use std::collections::BTreeSet;

use arrow_array::{RecordBatch, new_null_array};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Described, Dialect, Matching, Mentions, Reading, Session, Sql, TableName};
use tutti_record::{Error, Result, Schema, Text, batch};

use crate::Composer;
use crate::database::{Database, Statements, columns_of, note_read};

#[derive(Clone, Serialize, Deserialize)]
pub struct Select {
    pub table: Option<TableName>,
    /// Empty for a table.
    pub query: Sql,
    pub conditions: Vec<Sql>,
    /// What the database has said of its columns, and where the declared ones are among them.
    pub seen: Option<Seen>,
    /// The columns that the query may take values from.
    row: Schema,
    connection: String,
    at: Text,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub dialect: Dialect,
    columns: IndexMap<String, Described>,
}

impl Seen {
    pub fn column(&self, declared: &str) -> Result<&Described> {
        self.columns.get(declared).ok_or_else(|| Error::internal(format!("column `{declared}` was not described")))
    }

    /// The SQL for a declared column.
    pub fn name(&self, declared: &str) -> Result<String> {
        Ok(self.dialect.quote(&self.column(declared)?.column.name))
    }
}

impl Select {
    pub(in crate::database) fn new(
        database: &Database,
        table: Option<&Text>,
        (query, file): (Option<&Statements>, Option<&Text>),
        row: Option<(&Schema, &[Text])>,
        composer: &mut dyn Composer,
    ) -> Result<Self> {
        let at = match (table, query.map(|query| &query.0).or(file)) {
            (Some(at), None) | (None, Some(at)) => at.clone(),
            (Some(at), Some(_)) => return Err(at.error("give `table` or `query`, not both")),
            (None, None) => {
                return Err(database
                    .named
                    .connection
                    .error("there is nothing to read")
                    .help("add `table:` or `query:`"));
            }
        };
        let query = Database::text(query, file, composer)?.map(|text| database.statement(&text, row)).transpose()?;
        let select = Self {
            table: table.map(|table| database.table(table)).transpose()?,
            query: query.unwrap_or_default(),
            conditions: Vec::new(),
            seen: None,
            row: row
                .map(|(schema, _)| schema.iter().map(|column| column.clone().nullable(true)).collect())
                .unwrap_or_default(),
            connection: database.connection.name.clone(),
            at: Text { text: String::new(), place: at.place },
        };
        note_read(database, Mentions { tables: select.tables(), ..select.query.mentions() }, &select.at, composer)?;
        Ok(select)
    }

    pub fn tables(&self) -> Vec<TableName> {
        self.table.iter().cloned().chain(self.query.tables()).collect()
    }

    /// Where the rows come from, in words that stay the same when columns or conditions change.
    pub fn source(&self) -> String {
        let names: BTreeSet<String> = self.tables().iter().map(ToString::to_string).collect();
        format!("{} in {}", Vec::from_iter(names).join(", "), self.connection)
    }

    /// What limits the rows, but for bounds on `column`.
    pub fn conditions_not_on(&self, column: &str) -> Vec<String> {
        let all = Sql::default().then(&self.query).text(" WHERE ").list(self.conditions.iter().cloned(), " AND ");
        all.conditions_not_on(column)
            .into_iter()
            .map(|condition| tutti_record::secrets::mask(&condition).into())
            .collect()
    }

    /// The columns that are read, checked against the database if it can be. `None` if they cannot be known yet.
    pub fn settle(
        &mut self,
        session: Option<&mut Session>,
        declared: Option<&IndexMap<Text, Text>>,
        (matching, pass_through): (Matching, bool),
        composer: &mut dyn Composer,
    ) -> Result<Option<Schema>> {
        let session = session.filter(|_| self.table.is_some() || self.query != Sql::default());
        let found = match session.map(|session| Ok((self.describe(session)?, session.dialect))).transpose() {
            Ok(found) => found,
            Err(error) => composer.defer(error).map(|()| None)?,
        };
        let mut columns = columns_of(declared, found.as_ref().map(|(found, _)| &found[..]), &self.at)?;
        if let Some((columns, (found, dialect))) = columns.as_mut().zip(found) {
            if pass_through {
                let taken = self.positions(columns, matching, &found)?;
                let others = found
                    .iter()
                    .enumerate()
                    .filter(|(at, own)| !taken.contains(at) && columns.get(&own.column.name).is_none());
                *columns = columns.with(others.map(|(_, own)| own.column.clone()));
            }
            self.note(columns, matching, &found, dialect)?;
        }
        Ok(columns)
    }

    /// Asks the database about the columns, unless that was done when the job was planned.
    pub fn see(&mut self, session: &mut Session, columns: &Schema, matching: Matching) -> Result<Seen> {
        match &self.seen {
            Some(seen) => Ok(seen.clone()),
            None => self.describe(session).and_then(|found| self.note(columns, matching, &found, session.dialect)),
        }
    }

    fn positions(&self, columns: &Schema, matching: Matching, found: &[Described]) -> Result<Vec<usize>> {
        let matching = if self.table.is_some() { Matching::Name } else { matching };
        Reading { matching, ..Reading::of(columns.clone()) }
            .positions(found)
            .map_err(|error| error.at(self.at.place.clone()))
    }

    fn note(&mut self, columns: &Schema, matching: Matching, found: &[Described], dialect: Dialect) -> Result<Seen> {
        let positions = self.positions(columns, matching, found)?;
        let columns = columns.names().zip(positions).map(|(name, at)| (name.to_owned(), found[at].clone())).collect();
        Ok(self.seen.insert(Seen { dialect, columns }).clone())
    }

    fn describe(&self, session: &mut Session) -> Result<Vec<Described>> {
        let described = match &self.table {
            Some(table) => session.table(table).map_err(Error::from).and_then(|found| {
                found.ok_or_else(|| {
                    Error::failed(format!("`{}` has no table {table}", self.connection))
                        .help("check the name and its case")
                })
            }),
            None => {
                let nulls: RecordBatch =
                    batch::new(&self.row, self.row.iter().map(|own| new_null_array(&own.ty.arrow(), 1)).collect(), 1)?;
                let described = session.describe(&self.query.on_node(0, 1), Some((&self.row, &nulls)));
                described.map_err(|failure| failure.context("the database refused the query").error)
            }
        };
        described.map_err(|error| error.at(self.at.place.clone()))
    }

    /// `SELECT what FROM ...`, with the conditions and `more` of them.
    pub fn of(&self, what: &str, more: impl IntoIterator<Item = Sql>, dialect: Dialect) -> Sql {
        let from = match &self.table {
            Some(table) => Sql::from(table.sql(dialect)),
            None => Sql::from("(").then(&self.query).text(") q"),
        };
        let conditions: Vec<Sql> = self.conditions.iter().cloned().chain(more).collect();
        let sql = Sql::from(format!("SELECT {what} FROM ")).then(&from);
        if conditions.is_empty() { sql } else { sql.text(" WHERE ").list(conditions, " AND ") }
    }

    /// The statement for the rows. A query runs as it was written, unless something must be added to it.
    pub fn rows(&self, names: &[String], more: Vec<Sql>, limit: Option<u64>, dialect: Dialect) -> Sql {
        let what = match &self.table {
            None if more.is_empty() && self.conditions.is_empty() && limit.is_none() => return self.query.clone(),
            None => "*".into(),
            Some(_) if names.is_empty() => "1".into(),
            Some(_) => names.join(", "),
        };
        let (top, end) = limit.map(|limit| dialect.limit(limit)).unwrap_or_default();
        self.of(&(top + &what), more, dialect).text(end)
    }

    /// How the rows of `rows` are to be taken.
    pub fn reading(&self, columns: &Schema, wanted: &Schema, matching: Matching) -> Reading {
        match self.table {
            Some(_) => Reading::of(wanted.clone()),
            None => Reading { declared: columns.clone(), matching, ..Reading::of(wanted.clone()) },
        }
    }

    /// On one line, for the score.
    pub fn shown(&self, wanted: &Schema, limit: Option<u64>) -> String {
        let dialect = self.seen.as_ref().map_or(Dialect::Standard, |seen| seen.dialect);
        let name =
            |name| self.seen.as_ref().and_then(|seen| seen.name(name).ok()).unwrap_or_else(|| dialect.quote(name));
        let sql = self.rows(&wanted.names().map(name).collect::<Vec<_>>(), Vec::new(), limit, dialect);
        tutti_record::secrets::mask(&sql.to_string()).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
