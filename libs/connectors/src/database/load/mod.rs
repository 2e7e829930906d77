//! Writing to a table.
//!
//! An immediate load applies its rows with a [`RowWriter`] as they come. An atomic one puts them in a [`Staging`]
//! table, and one transaction later moves those of all a database's loads. If the job wants the rows that the
//! database will refuse, that transaction is first [`rehearse`]d and rolled back.

mod claim;
mod layout;
mod limit;
mod publish;
mod rows;
mod staging;
mod statements;
mod tables;
mod time_keys;

pub use claim::Claim;
pub use layout::Layout;
pub use publish::{Rehearsal, rehearse};
pub use rows::{Refusals, RejectWhen, RowWriter};
use serde::{Deserialize, Serialize};
pub use staging::Staging;
use tutti_record::{Error, Schema};

use super::{Connection, Described, Failure, Leniency, Naming, Outcome, Script, Session, Sql, TableName};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "database write mode")]
pub enum Mode {
    #[default]
    Insert,
    Update,
    Delete,
    Upsert,
    UpdateThenInsert,
    InsertThenUpdate,
    DeleteThenInsert,
    InsertNew,
    BulkLoad,
    Sql,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TableAction {
    #[default]
    Append,
    Create,
    CreateIfMissing,
    Replace,
    Truncate,
}

/// One thing that is done with a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verb {
    Insert,
    Update,
    Delete,
    Run,
}

impl Mode {
    pub fn verbs(self) -> &'static [Verb] {
        match self {
            Self::Insert | Self::BulkLoad | Self::InsertNew => &[Verb::Insert],
            Self::Update => &[Verb::Update],
            Self::Delete => &[Verb::Delete],
            Self::Upsert | Self::UpdateThenInsert => &[Verb::Update, Verb::Insert],
            Self::InsertThenUpdate => &[Verb::Insert, Verb::Update],
            Self::DeleteThenInsert => &[Verb::Delete, Verb::Insert],
            Self::Sql => &[Verb::Run],
        }
    }

    /// Whether a row's keys decide what it does.
    pub fn matches_keys(self) -> bool {
        !matches!(self, Self::Insert | Self::BulkLoad | Self::Sql)
    }
}

impl TableAction {
    pub fn creates(self) -> bool {
        !matches!(self, Self::Append | Self::Truncate)
    }
}

/// All that one stage does to a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub connection: Connection,
    pub stage: String,
    /// Unique among the run's loads, and rising in the job's order.
    pub number: usize,
    pub is_atomic: bool,
    pub table: Option<TableName>,
    /// Whether this load or an earlier one `reshapes` the table, so that its present columns say nothing.
    pub is_reshaped: bool,
    pub naming: Naming,
    /// Named as in the table. Empty if the stage has no input.
    pub columns: Schema,
    pub keys: Vec<String>,
    pub mode: Mode,
    /// The job's own statements, in place of those that we would write.
    pub given: Vec<(Verb, Script)>,
    /// Rows may have equal keys, and then take effect one after the other.
    pub keys_repeat: bool,
    /// A row that updates nothing is refused.
    pub must_update: bool,
    /// A row with a null key is refused. It would match nothing, and so be inserted again by every run.
    pub needs_whole_keys: bool,
    pub drops_unmatched: bool,
    pub leniency: Leniency,
    /// What fills the job's fixed-length strings.
    pub pad: char,
    pub action: TableAction,
    pub action_goes_first: bool,
    /// For a table that we create: SQL types by column.
    pub column_types: Vec<(String, String)>,
    /// A script with no statements stands for the usual one.
    pub create: Script,
    pub drop: Script,
    pub truncate: Script,
    pub before: Script,
    pub after: Script,
}

impl Load {
    fn given(&self, verb: Verb) -> Option<&Script> {
        self.given.iter().find(|(own, _)| *own == verb).map(|(_, script)| script)
    }

    /// Whether any of the statements for its rows is ours to write.
    pub fn generates_statements(&self) -> bool {
        !self.columns.is_empty() && self.mode.verbs().iter().any(|&verb| self.given(verb).is_none())
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Script> {
        let once = [&self.before, &self.create, &self.drop, &self.truncate, &self.after];
        once.into_iter().chain(self.given.iter().map(|(_, script)| script))
    }

    /// Whether it may make `table`.
    pub fn may_create(&self, table: &TableName) -> bool {
        let may_create = |sql: &Sql| !matches!(&*sql.first_word(), "INSERT" | "UPDATE" | "DELETE" | "TRUNCATE" | "SET");
        (self.action.creates() && self.writes(table.bare())) || self.before.statements.iter().any(may_create)
    }

    /// Whether it may change the columns of `table`, which exists.
    pub fn reshapes(&self, table: &TableName) -> bool {
        let reshapes = |sql: &Sql| {
            let text = sql.to_string().to_lowercase();
            let words: Vec<&str> = text.split_whitespace().collect();
            words.windows(2).any(|pair| matches!(pair, ["drop" | "alter", "table"]))
                && text.contains(&table.bare().to_lowercase())
        };
        (self.action == TableAction::Replace && self.writes(table.bare()))
            || self.before.statements.iter().any(reshapes)
    }

    /// The tables that have no rows left once its table action and its `before_sql` have run.
    pub fn emptied_tables(&self) -> Vec<TableName> {
        let own = self.table.iter().filter(|_| matches!(self.action, TableAction::Truncate | TableAction::Replace));
        own.cloned().chain(self.before.statements.iter().flat_map(Sql::emptied_tables)).collect()
    }

    /// Its own table, and those that its SQL inserts into or updates.
    pub fn written_tables(&self) -> Vec<TableName> {
        let statements = self.scripts().flat_map(|script| &script.statements);
        self.table.iter().cloned().chain(statements.flat_map(Sql::written_tables)).collect()
    }

    /// Whether its rows may go to `table`. Where its SQL does not say, as in a call, they may go to any.
    pub fn may_write(&self, table: &TableName) -> bool {
        let mut statements = self.given.iter().flat_map(|(_, script)| &script.statements);
        self.written_tables().iter().any(|own| own.may_be(table))
            || statements.any(|sql| sql.written_tables().is_empty() && sql.first_word() != "DELETE")
    }

    fn writes(&self, bare: &str) -> bool {
        self.table.as_ref().is_some_and(|table| table.resembles(bare))
    }

    /// The columns of its table, which must exist.
    fn describe(&self, session: &mut Session) -> Outcome<Vec<Described>> {
        let table = self.table.as_ref().ok_or_else(|| Error::internal("a load has no table"))?;
        Ok(session.table(table)?.ok_or_else(|| self.missing_table())?)
    }

    /// For a row that updates nothing, where nothing takes it.
    fn unmatched(&self, failure: Failure) -> Failure {
        failure.help(format!(
            "to insert such rows, use `mode: upsert`; to set them aside, add a stage with `input: {}.rejects`; or to \
             ignore them, set `reject_when: sql_error`",
            self.stage
        ))
    }

    pub fn missing_table(&self) -> Error {
        let table = self.table.as_ref().map(ToString::to_string).unwrap_or_default();
        Error::failed(format!("`{}` has no table {table}", self.connection.name))
            .help("check the name and its case, or set `table_action: create_if_missing`")
    }
}
