//! The stage that reads a table or a query.

mod late;
mod pushdown;
mod reader;
mod select;
mod split;
mod watermark;

use indexmap::IndexMap;
use schemars::JsonSchema;
pub(super) use select::Select;
use serde::{Deserialize, Serialize};
use split::{Partition, Split};
use tutti_connectors::Target;
use tutti_connectors::database::load::Load;
use tutti_connectors::database::{Connection, Leniency, Matching, Script, Sql, TableName};
use tutti_record::{ColumnSet, Result, Schema, Text};
use watermark::{Incremental, Watermark};

use super::relay::Relay;
use super::{Database, Named, Password, ScriptOption, Statements, Style, note_read};
use crate::read_file::UNKNOWN_BYTES;
use crate::{Access, Composer, Context, Input, MAIN, Operator, Outlook, Resource, Shape, Stage, Step, Stream, Use};

/// Reads a table or a query from a [database](databases.md).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadDatabase {
    /// The name of a connection.
    connection: Text,
    /// A table or view, as `name` or `schema.name`. Only the columns and rows that the job uses are fetched.
    table: Option<Text>,
    /// A query, in place of `table`. Its rows keep their order.
    query: Option<Statements>,
    /// A file that holds the query.
    query_file: Option<Text>,
    /// With `table`: a condition in SQL.
    #[serde(rename = "where")]
    condition: Option<Statements>,
    /// `name: type` entries. Left out, the database is asked.
    columns: Option<IndexMap<Text, Text>>,
    /// How `columns` are found among those of a query: by `name`, in any case; by `position`; or `name_or_position`.
    #[serde(default)]
    match_columns: Matching,
    /// Lets the other columns of the table or query follow those in `columns`.
    #[serde(default)]
    pass_through: bool,
    /// The most rows to read.
    limit: Option<u64>,
    /// How the partitions share the reading. `auto` shares a large PostgreSQL table, and otherwise is `none`, one
    /// reader. `modulus` and `range` go by `partition_column`. With `in_query`, each runs the query with its own
    /// `[[node-number]]` and `[[node-count]]`. Oracle's methods get one reader.
    #[serde(default)]
    partition: Partition,
    /// A column of numbers, or for `range` also of dates or timestamps.
    partition_column: Option<Text>,
    /// Reads only the rows that no earlier, successful run has read.
    incremental: Option<Incremental>,
    /// Runs once, and commits, before any row is read.
    before_sql: ScriptOption,
    /// Runs once, and commits, when every row has been read.
    after_sql: ScriptOption,
    /// Runs in each partition's session before it reads.
    before_node_sql: ScriptOption,
    /// Runs in each partition's session after it has read.
    after_node_sql: ScriptOption,
    /// Unless it is empty, replaces the connection's user.
    user: Option<Text>,
    /// Unless it is empty, replaces the connection's password. Give it as a secret parameter.
    #[schemars(with = "Option<Text>")]
    password: Option<Password>,
    #[serde(default)]
    style: Style,
}

impl ReadDatabase {
    fn named(&self) -> Named<'_> {
        Named { connection: &self.connection, style: &self.style, login: (self.user.as_ref(), self.password.as_ref()) }
    }

    fn scripts(&self) -> [(&str, &ScriptOption); 4] {
        [
            ("before_sql", &self.before_sql),
            ("after_sql", &self.after_sql),
            ("before_node_sql", &self.before_node_sql),
            ("after_node_sql", &self.after_node_sql),
        ]
    }
}

impl Stage for ReadDatabase {
    fn inputs(&self) -> Vec<&Input> {
        Vec::new()
    }

    fn gives_rows_once(&self) -> bool {
        self.incremental.is_some()
    }

    fn uses(&self) -> Vec<Use> {
        let named = self.named();
        let table = self.table.iter().map(|table| named.uses(Access::Reads, Resource::Table, table));
        let state = self.incremental.iter().map(|incremental| Use::writes(Resource::File, &incremental.state));
        let query = named.runs_either(self.query.as_ref(), self.query_file.as_ref());
        table.chain(query).chain(named.runs(self.scripts().map(|(_, script)| script))).chain(state).collect()
    }

    fn compose(&self, _: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let database = Database::new(self.named(), composer)?;
        let [before, after, before_node, after_node] =
            self.scripts().map(|(name, script)| database.script(name, script, None, composer));
        let (before, after, before_node, after_node) = (before?, after?, before_node?, after_node?);
        let mut select = Select::new(
            &database,
            self.table.as_ref(),
            (self.query.as_ref(), self.query_file.as_ref()),
            None,
            composer,
        )?;
        if let Some(Statements(condition)) = &self.condition {
            if self.table.is_none() {
                return Err(condition.error("`where` goes with `table`").help("put the condition in the query"));
            }
            let sql = database.statement(condition, None)?;
            note_read(&database, sql.mentions(), condition, composer)?;
            select.conditions.push(Sql::from("(").then(&sql).text(")"));
        }
        if let Some(Incremental { column, .. }) = self.incremental.as_ref().filter(|_| self.limit.is_some()) {
            return Err(column.error("with `limit`, an incremental read would pass over the rows that were left out"));
        }

        // The SQL that comes first may make what is read.
        let is_prepared = !before.statements.is_empty() || !before_node.statements.is_empty();
        let mut session = if is_prepared && self.columns.is_some() && !self.pass_through {
            None
        } else {
            database.reach(composer)?
        };
        let Some(columns) = select.settle(
            session.as_mut(),
            self.columns.as_ref(),
            (self.match_columns, self.pass_through),
            composer,
        )?
        else {
            return Ok(());
        };
        let watermark =
            self.incremental.as_ref().map(|incremental| incremental.plan(&select, &columns, composer)).transpose()?;
        let size =
            session.as_mut().filter(|_| select.seen.is_some()).and_then(|session| split::bytes_of(&select, session));
        let (split, note) = self.split(&database, &select, &columns, size)?;
        match split {
            Split::None => composer.run_sequentially(note),
            _ => database.limit_partitions(composer),
        }
        if [&before, &after, &before_node, &after_node].iter().any(|script| !script.statements.is_empty()) {
            composer
                .writes(Target::elsewhere(&format!("the database {}", database.connection.name)), &self.connection)?;
        }

        let ordered = matches!(split, Split::None | Split::Pages);
        let shape =
            Shape { schema: columns.clone(), ordered, bytes: size.unwrap_or(UNKNOWN_BYTES), ..Shape::default() };
        let is_split = !matches!(split, Split::None) && composer.partitions() > 1;
        let (wanted, matching, leniency, limit) =
            (columns.clone(), self.match_columns, database.leniency(), self.limit);
        let connection = database.connection.clone();
        let step = Read {
            connection,
            select,
            columns,
            wanted,
            matching,
            leniency,
            limit,
            split,
            watermark,
            loads: Vec::new(),
            before,
            after,
            before_node,
            after_node,
        };
        composer.finish(step, Vec::new(), vec![(MAIN, shape)]);
        if is_split {
            composer.because(split::snapshot_note(session.map(|session| session.dialect)).into());
        }
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Read {
    connection: Connection,
    select: Select,
    columns: Schema,
    wanted: Schema,
    matching: Matching,
    leniency: Leniency,
    limit: Option<u64>,
    split: Split,
    watermark: Option<Watermark>,
    /// With a watermark: the run's immediate loads, whose transactions may be open when the read begins.
    loads: Vec<Load>,
    before: Script,
    after: Script,
    before_node: Script,
    after_node: Script,
}

#[typetag::serde(name = "ReadDatabase")]
impl Step for Read {
    fn describe(&self) -> String {
        let shown = self.select.shown(&self.wanted, self.limit);
        let since = self.watermark.as_ref().map(Watermark::describe).unwrap_or_default();
        format!("read {}{}{since}: {shown}", self.connection.name, self.split.describe())
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::new()
    }

    fn holds_rows(&self) -> bool {
        self.connection.is_embedded()
    }

    fn tables(&self) -> Vec<TableName> {
        self.select.tables()
    }

    fn can_filter(&self) -> bool {
        self.select.table.is_some() && self.limit.is_none() && self.watermark.is_none()
    }

    fn learn(&mut self, outlook: &Outlook) {
        // An incremental read knows its rows again by all their values.
        if self.watermark.is_none() {
            self.wanted = self.columns.keep(&crate::all_wanted(outlook.wanted));
        } else {
            let loads = outlook.targets.iter().filter_map(|target| target.load.as_deref());
            self.loads = loads.filter(|load| !load.is_atomic).cloned().collect();
        }
        let pushed = outlook.kept.as_ref().and_then(|kept| pushdown::as_sql(kept, self));
        self.select.conditions.extend(pushed);
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Relay::<reader::Reader>::start(self.clone(), context)
    }
}
