//! Applies rows inside a transaction, with the effect of taking them one at a time.
//!
//! Rows go in windows, each under a savepoint. A window that fails is undone and halved, until the row at fault stands
//! alone, and one that works is doubled. Where a row takes two statements, no window holds a key twice.

use std::collections::{BTreeMap, HashSet};

use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use serde::{Deserialize, Serialize};
use tutti_record::keys::hash_rows;
use tutti_record::{Result, batch};

use super::statements::Statements;
use super::{Layout, Load, Mode, Verb};
use crate::database::{Failure, Outcome, Session, Sql};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RejectWhen {
    SqlError,
    NotInserted,
    NotUpdated,
    NotDeleted,
}

/// What became of the rows of a batch that were not simply written.
#[derive(Default)]
pub struct Refusals {
    pub rows: BTreeMap<usize, Failure>,
    /// Values that were rounded to fit.
    pub bent: usize,
}

impl Refusals {
    pub(super) fn add(&mut self, row: usize, failure: Failure) {
        self.rows.entry(row).or_insert(failure);
    }

    /// Fails with the first, and names its row.
    pub(super) fn forbid(&self) -> Outcome<()> {
        self.rows.first_key_value().map_or(Ok(()), |(&row, failure)| Err(blame(row, failure.clone())))
    }

    pub fn others(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if self.rows.is_empty() {
            return Ok(rows.clone());
        }
        let kept: BooleanArray = (0..rows.num_rows()).map(|row| Some(!self.rows.contains_key(&row))).collect();
        Ok(arrow_select::filter::filter_record_batch(rows, &kept)?)
    }
}

fn blame(row: usize, failure: Failure) -> Failure {
    Failure { error: failure.error.in_row(Some(row)), ..failure }
}

pub(super) fn no_row(past: &str) -> Failure {
    Failure::new("02000", 0, format!("no row was {past}"))
}

pub struct RowWriter {
    layout: Layout,
    mode: Mode,
    /// For each of the mode's verbs.
    statements: Vec<(Verb, Vec<Sql>)>,
    /// The table and its columns, if an insert needs no statement of its own.
    appends: Option<(String, Vec<String>)>,
    skips_repeated_keys: bool,
    /// The job's statements commit, which would end any savepoint, so each of them is a transaction of its own.
    commits_itself: bool,
    keys: Vec<usize>,
    rejects: Vec<RejectWhen>,
    /// What a row that updates nothing fails with, if that is an error and nothing takes such rows.
    unmatched: Option<Failure>,
    window: usize,
    largest_window: usize,
}

impl RowWriter {
    /// Without `SqlError` among `rejects`, the first row that the database refuses is an error.
    pub fn new(load: &Load, session: &mut Session, rejects: &[RejectWhen]) -> Outcome<Self> {
        let table = if load.generates_statements() { Some(load.describe(session)?) } else { None };
        let layout = Layout::new(load, session.dialect, table.as_deref())?;
        let generated = Statements::new(load, &layout, session.dialect);
        let statements = |&verb| {
            (verb, load.given(verb).map_or_else(|| vec![generated.for_a_row(verb)], |own| own.statements.clone()))
        };
        let mut statements: Vec<(Verb, Vec<Sql>)> = load.mode.verbs().iter().map(statements).collect();
        let commits_itself = statements.iter().flat_map(|(_, own)| own).any(Sql::controls_transaction);
        statements.iter_mut().for_each(|(_, own)| own.retain(|sql| sql.is_block || !sql.controls_transaction()));
        let appends = load.given.is_empty() && !matches!(load.mode, Mode::InsertNew | Mode::InsertThenUpdate);
        let appends =
            appends.then(|| (generated.table.clone(), layout.named().map(|(_, name)| name.to_owned()).collect()));

        let skips_repeated_keys = load.skips_repeated_keys();
        let one_by_one = commits_itself
            || statements.iter().any(|(_, own)| own.len() > 1)
            || (statements.len() > 1 && load.keys.is_empty())
            || ((skips_repeated_keys || rejects.contains(&RejectWhen::SqlError)) && !session.has_savepoints());
        let window = if one_by_one { 1 } else { usize::MAX };
        let keys = if statements.len() > 1 { layout.schema.indexes_of(&load.keys)? } else { Vec::new() };
        let unmatched = (load.must_update && rejects.is_empty()).then(|| load.unmatched(no_row("updated")));
        let (mode, rejects) =
            (load.mode, rejects.iter().copied().chain(load.must_update.then_some(RejectWhen::NotUpdated)).collect());
        Ok(Self {
            layout,
            mode,
            statements,
            appends,
            skips_repeated_keys,
            commits_itself,
            keys,
            rejects,
            unmatched,
            window,
            largest_window: window,
        })
    }

    /// Takes rows of the load's columns. An error that one of them caused has its number.
    pub fn write(&mut self, session: &mut Session, rows: &RecordBatch) -> Outcome<Refusals> {
        let (mut refusals, tolerates) = (Refusals::default(), self.rejects.contains(&RejectWhen::SqlError));
        let fitted = self.layout.fit(rows, &mut refusals)?;
        if !tolerates {
            refusals.forbid()?;
        }
        let numbers: Vec<usize> = (0..rows.num_rows()).filter(|row| !refusals.rows.contains_key(row)).collect();
        let rows = refusals.others(&fitted)?;
        let hashes = if self.keys.is_empty() {
            Vec::new()
        } else {
            hash_rows(&batch::columns(&rows, &self.keys), rows.num_rows())?
        };

        if self.commits_itself {
            session.commit()?;
        }
        let mut done = 0;
        while done < rows.num_rows() {
            let (most, mut seen) = (self.window.min(rows.num_rows() - done), HashSet::new());
            let count = hashes.iter().skip(done).take(most).position(|hash| !seen.insert(hash)).unwrap_or(most);
            match session.attempt(|session| self.apply(session, &rows.slice(done, count)))? {
                Ok(idle) => {
                    if let Some(((row, _), failure)) = idle.first().zip(self.unmatched.as_ref()) {
                        return Err(blame(numbers[done + row], failure.clone()));
                    }
                    idle.into_iter().for_each(|(row, failure)| refusals.add(numbers[done + row], failure));
                    self.window = self.window.max(2 * count).min(self.largest_window);
                }
                Err(failure) if !failure.is_the_rows_fault() || (count > 1 && !session.has_savepoints()) => {
                    return Err(failure);
                }
                Err(_) if count > 1 => {
                    self.window = count / 2;
                    continue;
                }
                Err(failure) if tolerates => refusals.add(numbers[done], failure),
                Err(failure) => return Err(blame(numbers[done], failure)),
            }
            done += count;
        }
        Ok(refusals)
    }

    /// Returns the rows that are rejected for having had no effect.
    fn apply(&self, session: &mut Session, window: &RecordBatch) -> Outcome<Vec<(usize, Failure)>> {
        let (mut left, mut rejected) = ((0..window.num_rows() as u32).collect::<Vec<_>>(), Vec::new());
        for (number, (verb, statements)) in self.statements.iter().enumerate() {
            let (condition, past) = match verb {
                Verb::Insert => (Some(RejectWhen::NotInserted), "inserted"),
                Verb::Update => (Some(RejectWhen::NotUpdated), "updated"),
                Verb::Delete => (Some(RejectWhen::NotDeleted), "deleted"),
                Verb::Run => (None, ""),
            };
            let rejects_idle = condition.is_some_and(|condition| self.rejects.contains(&condition));
            let only_idle_go_on = number + 1 < self.statements.len() && self.mode != Mode::DeleteThenInsert;
            let rows = if left.len() == window.num_rows() {
                window.clone()
            } else {
                batch::take(window, &UInt32Array::from(left.clone()))?
            };
            let mut touched = self.run(session, *verb, statements, &rows, rejects_idle || only_idle_go_on)?.into_iter();
            left.retain(|&row| match touched.next() {
                Some(0) if rejects_idle => {
                    rejected.push((row as usize, no_row(past)));
                    false
                }
                count => !only_idle_go_on || count == Some(0),
            });
            if left.is_empty() {
                break;
            }
        }
        Ok(rejected)
    }

    /// If `counted`, returns how many of the table's rows each of `rows` touched.
    fn run(
        &self,
        session: &mut Session,
        verb: Verb,
        statements: &[Sql],
        rows: &RecordBatch,
        counted: bool,
    ) -> Outcome<Vec<u64>> {
        let rows = (&self.layout.schema, rows);
        if let (Verb::Insert, Some((table, names))) = (verb, &self.appends) {
            return session.append(table, names, rows).map(|()| Vec::new());
        }
        let run_all = |session: &mut Session| {
            let mut totals = vec![0; if counted { rows.1.num_rows() } else { 0 }];
            for statement in statements {
                let counts = session.execute_for(statement, rows, counted)?;
                totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
            }
            Ok(totals)
        };
        if verb != Verb::Insert || !self.skips_repeated_keys || rows.1.num_rows() > 1 {
            return run_all(session);
        }
        match session.attempt(run_all)? {
            Err(failure) if failure.is_repeated_key() => Ok(vec![0]),
            outcome => outcome,
        }
    }
}
