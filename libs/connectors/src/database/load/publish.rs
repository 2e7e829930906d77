//! The one transaction that gives a database all the rows that a run has staged in it, and its rehearsal.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tutti_record::text::excerpt;
use tutti_record::{Error, Result, Schema, Type};

use super::rows::no_row;
use super::staging::{ROW, State, lost};
use super::statements::Statements;
use super::tables::{Manner, prepare};
use super::{Layout, Load, Mode, RowWriter, Verb};
use crate::database::{Dialect, Failure, Outcome, Reading, Session, Sql, TableName};
use crate::{Action, Recovered, Target, Turn};

/// How many staged rows are read back at a time, when they are applied one by one.
const PAGE_ROWS: i64 = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Publication {
    pub run: String,
    /// In the job's order. There is at least one, and all have the same server.
    pub loads: Vec<Load>,
}

fn is_ready(state: &State) -> bool {
    matches!(state, State::LikeTarget | State::LikeInput)
}

fn are_published(states: &[State]) -> bool {
    states.iter().all(|state| matches!(state, State::Missing | State::Published))
}

impl Publication {
    fn open(&self) -> Outcome<Session> {
        self.loads.first().ok_or_else(|| Error::internal("a commit has no load"))?.connection.open()
    }

    fn states(&self, session: &mut Session, claim: bool) -> Outcome<Vec<State>> {
        self.loads.iter().map(|load| load.state(&self.run, session, claim)).collect()
    }

    /// Does everything but commit.
    fn transact(&self) -> Outcome<Session> {
        let mut session = self.open()?;
        session.begin()?;
        let states = self.states(&mut session, true)?;
        if are_published(&states) {
            return Ok(session);
        }
        if !states.iter().all(is_ready) {
            return Err(lost().into());
        }
        let ordered =
            prepare(&mut session, &self.loads.iter().collect::<Vec<_>>(), Manner::InTransaction, &mut Vec::new())?;
        // Tables that refer to each other can then be filled, if their keys are deferrable.
        let defers = session.dialect == Dialect::Postgres && self.loads.len() > 1;
        if defers {
            session.run("SET CONSTRAINTS ALL DEFERRED")?;
        }
        move_rows(&mut session, &ordered, &self.run)?;
        if defers {
            session.run("SET CONSTRAINTS ALL IMMEDIATE")?;
        }
        for load in &self.loads {
            load.after.run(&mut session).map_err(|failure| failure.in_stage(&load.stage))?;
            match session.dialect.undoes_definitions() {
                true => load.drop_staging(&self.run, &mut session)?,
                false => load.mark(&self.run, &mut session, State::Published)?,
            }
        }
        Ok(session)
    }
}

#[typetag::serde]
impl Action for Publication {
    fn turn(&self) -> Turn {
        Turn::Transaction
    }

    fn with(&self, other: &dyn Action) -> Option<Arc<dyn Action>> {
        let other: &Self = (other as &dyn Any).downcast_ref()?;
        let mut loads = [&self.loads[..], &other.loads].concat();
        loads.sort_by_key(|load| load.number);
        let is_one_server = loads.windows(2).all(|pair| pair[0].connection.server == pair[1].connection.server);
        is_one_server.then(|| Arc::new(Self { run: self.run.clone(), loads }) as _)
    }

    fn check(&self, _: &Target) -> Result<()> {
        if self.states(&mut self.open()?, false)?.iter().all(is_ready) { Ok(()) } else { Err(lost()) }
    }

    fn apply(&self, _: &Target) -> Result<()> {
        self.transact()?.commit().map_err(|failure| match failure.is_connection_lost() {
            true => failure.context("the database did not say whether it committed").for_later(),
            false => failure.context("the database refused to commit").error,
        })
    }

    fn is_done(&self, _: &Target) -> bool {
        self.open().and_then(|mut session| self.states(&mut session, false)).is_ok_and(|states| are_published(&states))
    }

    fn recover(&self, _: &Target) -> Result<Recovered> {
        match self.transact().and_then(|mut session| session.commit()) {
            Ok(()) => Ok(Recovered::Finished),
            Err(failure) if failure.may_pass() => Err(failure.for_later()),
            Err(failure) => Ok(Recovered::RolledBack(format!("and changed nothing: {}", failure.error.message))),
        }
    }
}

fn move_rows(session: &mut Session, loads: &[&Load], run: &str) -> Outcome<()> {
    let (mut work, mut early) = (Vec::new(), Vec::new());
    let is_alone = |table: &TableName| loads.iter().filter(|load| load.writes(table.bare())).count() == 1;
    for &load in loads.iter().filter(|load| !load.columns.is_empty()) {
        match load.mode.verbs() {
            _ if load.state(run, session, false)? != State::LikeTarget => work.push((load, None)),
            // The old rows of a table go before those of the table that they refer to.
            [Verb::Delete, Verb::Insert] if load.table.as_ref().is_some_and(is_alone) => {
                early.insert(0, (load, Some(Verb::Delete)));
                work.push((load, Some(Verb::Insert)));
            }
            verbs => work.extend(verbs.iter().map(|&verb| (load, Some(verb)))),
        }
    }
    for (load, verb) in early.into_iter().chain(work) {
        let moved = match verb {
            Some(verb) => move_all(session, load, verb, run),
            None => move_one_by_one(session, load, run),
        };
        moved.map_err(|failure| load.explain(failure))?;
    }
    Ok(())
}

impl Load {
    /// Says which table a failure to write rows was in, and what can be done about such rows.
    pub fn explain(&self, failure: Failure) -> Failure {
        let rejects =
            format!("to set such rows aside and load the others, add a stage with `input: {}.rejects`", self.stage);
        let failure = match (failure.is_repeated_key(), self.mode) {
            (true, Mode::Insert | Mode::BulkLoad) => {
                failure.help(format!("to change rows that exist, use `mode: upsert`; {rejects}"))
            }
            _ if failure.is_the_rows_fault() && failure.error.help.is_none() => failure.help(rejects),
            _ => failure,
        };
        let table = self.table.as_ref().map_or("the rows".into(), ToString::to_string);
        failure.context(format!("cannot write {table}")).in_stage(&self.stage)
    }
}

fn move_all(session: &mut Session, load: &Load, verb: Verb, run: &str) -> Outcome<()> {
    let (dialect, staging) = (session.dialect, load.rows_table(run));
    let layout = Layout::new(load, dialect, Some(&load.describe(session)?))?;
    let is_numbered = session.table(&staging)?.ok_or_else(lost)?.iter().any(|own| own.column.name == ROW);
    let order = if is_numbered { format!(" ORDER BY s.{}", dialect.quote(ROW)) } else { String::new() };
    let (statements, staging) = (Statements::new(load, &layout, dialect), staging.sql(dialect));
    if let Some(key) = load.keys.first().filter(|_| load.must_update)
        && let Some(value) = session.values(statements.any_unmatched(&staging, key), &Type::STRING)?.pop()
    {
        let value = value.map_or("null".into(), |value| excerpt(value.as_bytes()));
        return Err(load.unmatched(no_row("updated").context(format!("for the row with {key} = {value}"))));
    }
    statements.for_all_rows(verb, &staging, &order).map_or(Ok(()), |sql| session.run(sql))
}

fn move_one_by_one(session: &mut Session, load: &Load, run: &str) -> Outcome<()> {
    let (dialect, mut writer) = (session.dialect, RowWriter::new(load, session, &[])?);
    let (staging, row) = (load.rows_table(run).sql(dialect), dialect.quote(ROW));
    let names: Vec<_> = load.columns.names().map(|name| dialect.quote(name)).collect();
    let reading = Reading::of(load.columns.iter().map(|column| column.clone().nullable(true)).collect::<Schema>());
    let mut next = 0;
    while let Some(first) = session.integer(format!("SELECT MIN({row}) FROM {staging} WHERE {row} >= {next}"))? {
        next = first.saturating_add(PAGE_ROWS);
        let page = format!(
            "SELECT {} FROM {staging} WHERE {row} >= {first} AND {row} < {next} ORDER BY {row}",
            names.join(", ")
        );
        let (batches, _) = session.all_rows(&Sql::from(page), None, &reading)?;
        batches.iter().try_for_each(|rows| writer.write(session, rows).map(drop))?;
    }
    Ok(())
}

pub enum Rehearsal {
    /// The session is in a transaction that looks as the real one will when this load's turn comes. Roll it back.
    Begun,
    /// The loads with these numbers go first, and are not staged yet.
    Waits(Vec<usize>),
}

/// `loads` are those of the run in this database, in the job's order. `waited` is what the last call waited for.
pub fn rehearse(session: &mut Session, loads: &[&Load], own: &Load, run: &str, waited: &[usize]) -> Outcome<Rehearsal> {
    let unready = |session: &mut Session, loads: &mut dyn Iterator<Item = &Load>| {
        let states =
            loads.map(|load| Ok((load.number, load.state(run, session, false)?))).collect::<Outcome<Vec<_>>>()?;
        Outcome::Ok(
            states.into_iter().filter(|(_, state)| !is_ready(state)).map(|(number, _)| number).collect::<Vec<_>>(),
        )
    };
    let mut waits = unready(session, &mut loads.iter().copied().filter(|load| waited.contains(&load.number)))?;
    if waits.is_empty() {
        session.begin()?;
        // Through ODBC, SQLite locks at the first write. A transaction that has read by then deadlocks with a writer.
        if session.dialect == Dialect::Sqlite {
            own.state(run, session, true)?;
        }
        let mut earlier = prepare(session, loads, Manner::OnTrial, &mut Vec::new())?;
        earlier.truncate(earlier.iter().position(|load| load.number == own.number).unwrap_or(0));
        waits = unready(session, &mut earlier.iter().copied())?;
        if waits.is_empty() {
            return move_rows(session, &earlier, run).map(|()| Rehearsal::Begun);
        }
        session.rollback()?;
    }
    Ok(Rehearsal::Waits(waits))
}
