//! The stage that writes to a database.

mod atomic;
mod immediate;
mod plan;
mod rejects;
mod repeats;

use indexmap::IndexMap;
use rejects::{RejectColumns, Rejects};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::Target;
use tutti_connectors::database::Script;
use tutti_connectors::database::load::{Load, Mode, RejectWhen, TableAction, Verb};
use tutti_record::batch::Projection;
use tutti_record::{ColumnSet, Result, Schema, Text};

use super::relay::Relay;
use super::{Named, OnError, Password, ScriptOption, Style};
use crate::matching::IfRepeated;
use crate::selection::{Chosen, Selection};
use crate::{
    Access, Composer, Context, Input, Names, Operator, Outlook, Provenance, Resource, Stage, Step, Stream, Use,
    wanted_and,
};

/// Writes rows to a [database](databases.md), or runs SQL there. Its tables change only if the whole run succeeds, and
/// then all in one transaction.
///
/// The `rejects` output has the rows that the database refuses, with its error. If nothing reads that, the first such
/// row fails the run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteDatabase {
    /// The rows. Left out, the stage only runs its table action and its SQL.
    input: Option<Input>,
    /// The name of a connection.
    connection: Text,
    /// As `name` or `schema.name`. The input's columns are found there by name, in any case.
    table: Option<Text>,
    /// What is done with each row: `insert`, `update`, `delete`, `upsert`, or one of the [others](databases.md#modes).
    mode: Option<Mode>,
    /// The columns that rows are matched by, and the primary key of a new table.
    #[serde(default)]
    keys: Names,
    /// For rows with equal `keys`, in a mode that matches them: `fail`, use the `first` or the `last`, or apply `all` in turn.
    #[serde(default)]
    if_repeated: IfRepeated,
    /// The columns to write: a list, or `table_column: input_column` entries. Left out, all of them.
    columns: Option<Selection>,
    /// For a column that the table lacks: `fail`, or `drop` it.
    #[serde(default)]
    unmatched_columns: UnmatchedColumns,
    /// Before any row: `append` to the table as it is, `truncate`, `create`, `create_if_missing` or `replace` it.
    #[serde(default)]
    table_action: TableAction,
    /// For a new table: `column: SQL type` entries, such as `id: uuid`, in place of the usual types.
    #[serde(default)]
    column_types: IndexMap<Text, Text>,
    /// Statements, a block or a call to run for each row, with its values as `:column` or `ORCHESTRATE.column`.
    sql: ScriptOption,
    /// In place of the INSERT for a row.
    insert_sql: ScriptOption,
    /// In place of the UPDATE for a row.
    update_sql: ScriptOption,
    /// In place of the DELETE for a row.
    delete_sql: ScriptOption,
    /// The columns that the `?`s of a statement stand for. Left out, all of them in order.
    #[serde(default)]
    positional: Names,
    /// In place of the table action's CREATE TABLE.
    create_sql: ScriptOption,
    /// In place of the table action's DROP TABLE.
    drop_sql: ScriptOption,
    /// In place of the table action's TRUNCATE.
    truncate_sql: ScriptOption,
    /// Runs the table action before `before_sql`, rather than after it.
    #[serde(default)]
    table_action_first: bool,
    /// Runs once before the rows are written, even if there are none.
    before_sql: ScriptOption,
    /// Runs once after the rows are written, even if there are none.
    after_sql: ScriptOption,
    /// `atomic`, or `immediate`: each partition commits its own rows as they come, and a failure leaves a part of them.
    #[serde(default)]
    commit: CommitWhen,
    /// With `immediate`: how many rows each partition commits at a time. By default all of them.
    commit_every: Option<u64>,
    /// With `immediate`: runs in each partition's session before its rows.
    before_node_sql: ScriptOption,
    /// With `immediate`: runs in each partition's session after its rows.
    after_node_sql: ScriptOption,
    /// With `immediate`, for a refused row that is not rejected: `fail`, or `warn` and save it with the run.
    #[serde(default)]
    on_row_error: OnError,
    /// Which rows are rejected: any of `sql_error`, `not_inserted`, `not_updated` and `not_deleted`. By default
    /// `sql_error`, and in a new job's `mode: update` also `not_updated`.
    reject_when: Option<Vec<RejectWhen>>,
    /// What the rejects have after the input's columns. By default `{code: reject_code, text: reject_reason}`.
    reject_columns: Option<RejectColumns>,
    /// Unless it is empty, replaces the connection's user.
    user: Option<Text>,
    /// With `immediate`, and unless it is empty, replaces the connection's password. Give it as a secret parameter.
    #[schemars(with = "Option<Text>")]
    password: Option<Password>,
    #[serde(default)]
    style: Style,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum UnmatchedColumns {
    #[default]
    Fail,
    Drop,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum CommitWhen {
    #[default]
    Atomic,
    Immediate,
}

impl WriteDatabase {
    fn named(&self) -> Named<'_> {
        Named { connection: &self.connection, style: &self.style, login: (self.user.as_ref(), self.password.as_ref()) }
    }

    fn row_scripts(&self) -> [(Verb, &'static str, &ScriptOption); 4] {
        [
            (Verb::Run, "sql", &self.sql),
            (Verb::Insert, "insert_sql", &self.insert_sql),
            (Verb::Update, "update_sql", &self.update_sql),
            (Verb::Delete, "delete_sql", &self.delete_sql),
        ]
    }
}

impl Stage for WriteDatabase {
    fn inputs(&self) -> Vec<&Input> {
        self.input.iter().collect()
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn uses(&self) -> Vec<Use> {
        let named = self.named();
        let before = [&self.before_sql, &self.drop_sql, &self.create_sql, &self.truncate_sql, &self.before_node_sql];
        let scripts = before
            .into_iter()
            .chain(self.row_scripts().map(|(_, _, script)| script))
            .chain([&self.after_node_sql, &self.after_sql]);
        self.table
            .iter()
            .map(|table| named.uses(Access::Writes, Resource::Table, table))
            .chain(named.runs(scripts))
            .collect()
    }

    fn compose(&self, mut inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        self.plan(inputs.pop(), composer)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Write {
    load: Load,
    target: Target,
    chosen: Vec<Chosen>,
    is_ordered: bool,
    rejects: Rejects,
    commit_every: Option<u64>,
    before_node: Script,
    after_node: Script,
    /// For a rehearsal: the run's loads into this database, this one among them.
    loads: Vec<Load>,
}

impl Write {
    fn is_rehearsed(&self) -> bool {
        self.load.is_atomic && !self.rejects.when.is_empty()
    }

    /// From the input's rows to the load's.
    fn projection(&self, context: &Context) -> Result<Projection> {
        let input = context.inputs.first().cloned().unwrap_or_default();
        let columns: Schema = self.chosen.iter().map(|chosen| chosen.column.clone()).collect();
        Ok(Projection::of(input.indexes_of(self.chosen.iter().map(|chosen| &chosen.from))?, &columns))
    }
}

#[typetag::serde(name = "WriteDatabase")]
impl Step for Write {
    fn describe(&self) -> String {
        let what = match self.load.mode {
            _ if self.chosen.is_empty() => "run SQL for",
            Mode::Insert | Mode::BulkLoad => "insert into",
            Mode::InsertNew => "insert new rows into",
            Mode::Update => "update",
            Mode::Delete => "delete from",
            Mode::Sql => "run SQL for each row on",
            _ => "upsert into",
        };
        let how = match self.load.is_atomic {
            true if self.is_rehearsed() => "staged, after a rehearsal that finds the rejects",
            true => "staged",
            false => "immediately",
        };
        format!("{what} {}, {how}", self.target.name)
    }

    fn provenance(&self) -> Vec<Provenance> {
        let written =
            |chosen: &Chosen| Provenance { output: None, ..Provenance::new(0, &chosen.column.name, [&chosen.from]) };
        self.chosen.iter().map(written).collect()
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let saved = self.rejects.saved.iter().flat_map(|saved| saved.names());
        wanted_and(wanted, self.chosen.iter().map(|chosen| chosen.from.as_str()).chain(saved))
    }

    fn holds_rows(&self) -> bool {
        self.is_rehearsed()
    }

    fn learn(&mut self, outlook: &Outlook) {
        if self.is_rehearsed() {
            let loads = outlook.targets.iter().filter_map(|target| target.load.as_deref());
            self.loads = loads
                .filter(|load| load.is_atomic && load.connection.server == self.load.connection.server)
                .cloned()
                .collect();
        }
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        match self.load.is_atomic {
            true => Relay::<atomic::Stager>::start(self.clone(), context),
            false => Relay::<immediate::Writer>::start(self.clone(), context),
        }
    }
}
