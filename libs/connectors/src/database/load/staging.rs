//! Where an atomic load's rows wait, in the database, for the run to commit.
//!
//! A load has two tables, named after the run: its rows, and a marker with one row. The marker says when the rows are
//! complete, and the transaction that publishes them changes or drops it, so that happens only once. In PostgreSQL
//! both are unlogged: a crash of the server empties both, and an empty marker means that the rows are lost.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use tutti_record::text::excerpt;
use tutti_record::{Column, Error, Result, Schema, Type, batch};

use super::publish::Publication;
use super::{Layout, Load, Mode, Refusals, TableAction, Verb};
use crate::database::{Dialect, Failure, Outcome, Session, TableName};
use crate::{Commit, Target};

/// Numbers the rows, where their order may matter.
pub(super) const ROW: &str = "tutti_row";
/// An embedded database takes one writer at a time, so rows are gathered for a short transaction of this size.
const GATHERED_BYTES: usize = 4 << 20;

/// A staging table is gone before vacuuming it could pay.
const NO_VACUUM: &str = " WITH (autovacuum_enabled = false)";
/// Past this many rows, a partition stages its rows in a PostgreSQL table of its own, which inherits from the shared one.
const SHARED_ROWS: usize = 20_000;

/// What a marker says. It stores the number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Missing = -2,
    Lost = -1,
    Loading = 0,
    /// The rows have the types of the target's columns, and whole-table statements can move them.
    LikeTarget = 1,
    /// The rows have the job's types, and are applied one by one.
    LikeInput = 2,
    Published = 3,
}

impl Load {
    fn own_table(&self, run: &str, suffix: &str) -> TableName {
        let name = format!("tutti_{run}_{}{suffix}", self.number);
        TableName::beside(self.table.as_ref(), self.connection.staging_schema.as_deref(), name)
    }

    pub(super) fn rows_table(&self, run: &str) -> TableName {
        self.own_table(run, "")
    }

    fn marker(&self, run: &str, dialect: Dialect) -> String {
        self.own_table(run, "_ok").sql(dialect)
    }

    /// With `claim`, waits for anyone else who is publishing the load, and keeps them out until the transaction ends.
    pub(super) fn state(&self, run: &str, session: &mut Session, claim: bool) -> Outcome<State> {
        let marker = self.marker(run, session.dialect);
        let read = session.attempt(|session| {
            if claim {
                session.run(format!("UPDATE {marker} SET phase = phase"))?;
            }
            session.integer(format!("SELECT phase FROM {marker}"))
        })?;
        let states = [State::Loading, State::LikeTarget, State::LikeInput, State::Published];
        match read {
            Err(failure) if failure.is_missing_table() => Ok(State::Missing),
            read => Ok(read?
                .and_then(|phase| states.into_iter().find(|state| *state as i64 == phase))
                .unwrap_or(State::Lost)),
        }
    }

    pub(super) fn mark(&self, run: &str, session: &mut Session, state: State) -> Outcome<()> {
        session.run(format!("UPDATE {} SET phase = {}", self.marker(run, session.dialect), state as i64))
    }

    pub(super) fn drop_staging(&self, run: &str, session: &mut Session) -> Outcome<()> {
        let (if_exists, with_children) = match session.dialect {
            Dialect::Postgres => ("IF EXISTS ", " CASCADE"),
            Dialect::Sqlite => ("IF EXISTS ", ""),
            _ => ("", ""),
        };
        for table in [self.rows_table(run).sql(session.dialect), self.marker(run, session.dialect)] {
            match session.run(format!("DROP TABLE {if_exists}{table}{with_children}")) {
                Err(failure) if !failure.is_missing_table() => return Err(failure),
                _ => {}
            }
        }
        Ok(())
    }

    /// Removes what a run staged, if anything.
    pub fn discard(&self, run: &str) -> Result<()> {
        if !self.is_atomic || self.connection.is_absent() {
            return Ok(());
        }
        let dropped = self.connection.open().and_then(|mut session| self.drop_staging(run, &mut session));
        dropped.map_err(Failure::for_later)
    }
}

/// One partition's way into the staging table.
pub struct Staging {
    session: Session,
    table: String,
    layout: Layout,
    /// With the row's number last, if the table has it.
    schema: Schema,
    names: Vec<String>,
    is_like_target: bool,
    /// The partition's own table, until it is made, and how many rows have gone to the shared one.
    own_table: Option<(String, usize)>,
    gathered: Option<(Vec<RecordBatch>, usize)>,
}

impl Staging {
    /// Makes the tables. Every partition then `join`s with what this returns.
    pub fn create(load: &Load, run: &str, session: &mut Session) -> Outcome<bool> {
        let dialect = session.dialect;
        if !dialect.undoes_definitions() {
            refuse_definitions(load)?;
            load.create_table(session)?;
        }
        let create = format!("CREATE {}TABLE", if dialect == Dialect::Postgres { "UNLOGGED " } else { "" });
        let marker = load.marker(run, dialect);
        session.run(format!("{create} {marker} (phase INTEGER)")).map_err(|failure| {
            failure.context("cannot make a staging table").help(
                "name a schema where this user may create tables in the connection's `staging_schema`, or give up \
                 all-or-nothing with `commit: immediate`",
            )
        })?;
        session.run(format!("INSERT INTO {marker} VALUES ({})", State::Loading as i64))?;
        if load.columns.is_empty() {
            return Ok(false);
        }

        let (table, is_whole) = (load.rows_table(run).sql(dialect), load.given.is_empty() && !load.keys_repeat);
        let existing =
            load.table.as_ref().filter(|_| !load.is_reshaped).map(|name| session.table(name)).transpose()?.flatten();
        let options = if dialect == Dialect::Postgres { NO_VACUUM } else { "" };
        let numbers = format!("{} {}", dialect.quote(ROW), dialect.column_type(&Type::Int64));
        if let Some((target, columns)) = load.table.as_ref().zip(existing.as_ref()).filter(|_| is_whole) {
            let layout = Layout::new(load, dialect, Some(columns))?;
            let chosen: Vec<_> =
                layout.named().map(|(own, name)| format!("{name} AS {}", dialect.quote(own))).collect();
            let (chosen, none) = (chosen.join(", "), format!("FROM {} WHERE 0 = 1", target.sql(dialect)));
            session.run(match dialect {
                // The union keeps an IDENTITY column from being copied as one.
                Dialect::SqlServer => format!("SELECT {chosen} INTO {table} {none} UNION ALL SELECT {chosen} {none}"),
                Dialect::Db2 => format!("{create} {table} AS (SELECT {chosen} {none}) WITH NO DATA"),
                _ => format!("{create} {table}{options} AS SELECT {chosen} {none}"),
            })?;
            // A default, such as the next of a sequence, is then given to the rows in their order.
            if layout.is_partial && load.mode.verbs().contains(&Verb::Insert) {
                session.run(format!("ALTER TABLE {table} ADD {numbers}"))?;
            }
            return Ok(true);
        }
        let is_surely_ours = load.create.statements.is_empty()
            && (load.action == TableAction::Replace || (load.action.creates() && load.before.statements.is_empty()));
        let is_like_target = is_whole && is_surely_ours;
        let define = |column: &Column| match is_like_target {
            true => load.definition(column, dialect.quote(&column.name), dialect),
            false => format!("{} {}", dialect.quote(&column.name), dialect.column_type(&column.ty)),
        };
        let columns: Vec<_> = load.columns.iter().map(define).chain((!is_like_target).then_some(numbers)).collect();
        session.run(format!("{create} {table} ({}){options}", columns.join(", ")))?;
        Ok(is_like_target)
    }

    pub fn join(load: &Load, run: &str, mut session: Session, is_like_target: bool, partition: usize) -> Outcome<Self> {
        let (dialect, name) = (session.dialect, load.rows_table(run));
        session.stand_by(false)?;
        let staged = if load.columns.is_empty() { Vec::new() } else { session.table(&name)?.ok_or_else(lost)? };
        // SQLite's copy of a table does not have the types that were declared.
        let target = load.table.as_ref().filter(|_| is_like_target && dialect == Dialect::Sqlite && !load.is_reshaped);
        let target = target.map(|target| session.table(target)).transpose()?.flatten();
        let layout = Layout::new(load, dialect, Some(target.as_ref().unwrap_or(&staged)))?;
        let is_numbered = staged.iter().any(|own| own.column.name == ROW);
        let schema = layout.schema.with(is_numbered.then(|| Column::new(ROW, Type::Int64)));
        let (names, gathered) = (
            schema.names().map(|name| dialect.quote(name)).collect(),
            (dialect == Dialect::Sqlite).then(Default::default),
        );
        let own_table = (load.own_table(run, &format!("_{partition}")).sql(dialect), 0);
        let own_table = (dialect == Dialect::Postgres && is_like_target).then_some(own_table);
        Ok(Self { session, own_table, table: name.sql(dialect), layout, schema, names, is_like_target, gathered })
    }

    /// For a rehearsal, which must be over before any row is added.
    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    /// Takes rows of the load's columns, numbered from `first`. Returns how many values were bent to fit.
    pub fn add(&mut self, rows: &RecordBatch, first: i64) -> Outcome<usize> {
        let mut refusals = Refusals::default();
        let mut columns = self.layout.fit(rows, &mut refusals)?.columns().to_vec();
        refusals.forbid()?;
        if columns.len() < self.schema.len() {
            columns.push(Arc::new(Int64Array::from_iter_values((first..).take(rows.num_rows()))));
        }
        let rows = batch::new(&self.schema, columns, rows.num_rows())?;
        let Some((batches, bytes)) = &mut self.gathered else { return self.append(&rows).map(|()| refusals.bent) };
        *bytes += batch::size(&rows);
        batches.push(rows);
        if *bytes >= GATHERED_BYTES {
            self.flush()?;
        }
        Ok(refusals.bent)
    }

    fn append(&mut self, rows: &RecordBatch) -> Outcome<()> {
        if let Some((own, _)) = self.own_table.take_if(|(_, shared)| *shared >= SHARED_ROWS) {
            self.session.commit()?;
            self.session.run(format!("CREATE UNLOGGED TABLE {own} () INHERITS ({}){NO_VACUUM}", self.table))?;
            self.session.begin()?;
            self.session.run(format!("TRUNCATE {own}"))?;
            self.session.driver.fill_privately();
            self.table = own;
        }
        self.own_table.iter_mut().for_each(|(_, shared)| *shared += rows.num_rows());
        self.session.begin()?;
        self.session.append(&self.table, &self.names, (&self.schema, rows))
    }

    /// Returns once the database has every row so far.
    pub fn flush(&mut self) -> Outcome<()> {
        let (batches, _) = self.gathered.as_mut().map(std::mem::take).unwrap_or_default();
        batches.iter().try_for_each(|rows| self.append(rows))?;
        self.session.commit()
    }

    /// Once every partition has flushed: marks the rows complete, and returns the commit that publishes them.
    pub fn complete(&mut self, target: &Target, load: &Load, run: &str) -> Outcome<Commit> {
        let (table, session) = (load.rows_table(run).sql(self.session.dialect), &mut self.session);
        if !load.columns.is_empty() && !self.is_like_target {
            let (index, row) = (session.dialect.quote(load.own_table(run, "_ix").bare()), session.dialect.quote(ROW));
            session.run(format!("CREATE INDEX {index} ON {table} ({row})"))?;
        } else if self.is_like_target && load.mode.matches_keys() && session.dialect == Dialect::Postgres {
            let keys: Vec<_> = load.keys.iter().map(|key| session.dialect.quote(key)).collect();
            session.run(format!("ANALYZE {table} ({})", keys.join(", ")))?;
        }
        if self.is_like_target && load.mode.matches_keys() && load.mode != Mode::Delete {
            refuse_equal_keys(load, &table, session)?;
        }
        load.mark(run, session, if self.is_like_target { State::LikeTarget } else { State::LikeInput })?;
        Ok(Commit::new(target.clone(), Publication { run: run.to_owned(), loads: vec![load.clone()] }))
    }
}

/// The stage has seen that no key repeats, but strings that differ may be equal here: `7` and `007` in a number column.
fn refuse_equal_keys(load: &Load, table: &str, session: &mut Session) -> Outcome<()> {
    if !load.columns.iter().any(|column| load.keys.contains(&column.name) && matches!(column.ty, Type::String(_))) {
        return Ok(());
    }
    let keys: Vec<String> = load.keys.iter().map(|key| session.dialect.quote(key)).collect();
    let (listed, known, (top, end)) = (keys.join(", "), keys.join(" IS NOT NULL AND "), session.dialect.limit(1));
    let repeated = format!(
        "SELECT {top}{listed} FROM {table} WHERE {known} IS NOT NULL GROUP BY {listed} HAVING COUNT(*) > 1{end}"
    );
    let Some(value) = session.values(repeated, &Type::STRING)?.pop().flatten() else { return Ok(()) };
    let key = format!("{} = {}", load.keys[0], excerpt(value.as_bytes()));
    Err(Error::failed(format!("rows whose keys are spelled differently have the same key in the table, with {key}"))
        .help("declare the keys with the table's types, or spell them alike in a transformer")
        .into())
}

pub(super) fn lost() -> Error {
    Error::failed("the rows that were staged in the database are gone")
        .help("a restart of the server loses them. The tables are as they were; run the job again")
}

fn refuse_definitions(load: &Load) -> Result<()> {
    let definitions = ["CREATE", "DROP", "ALTER", "TRUNCATE", "RENAME", "GRANT", "REVOKE", "ANALYZE"];
    let scripts = load.scripts().filter(|script| !std::ptr::eq(*script, &load.create));
    let what = match scripts.flat_map(|script| &script.statements).find(|sql| definitions.contains(&&*sql.first_word()))
    {
        Some(sql) => format!("`{}`", sql.excerpt()),
        None if load.action == TableAction::Replace => "`table_action: replace`".into(),
        None => return Ok(()),
    };
    Err(Error::failed(format!("this database commits at {what}, so the load could not be all or nothing"))
        .help("use `table_action: truncate` or DELETE, or give up all-or-nothing with `commit: immediate`"))
}
