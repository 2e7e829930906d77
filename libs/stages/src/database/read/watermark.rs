//! Incremental reads.
//!
//! The state is the greatest value read so far, and a hash of each row that had it. The next run reads from that
//! value on and passes over those rows, so a row that arrives later with the same value is not missed. The state is a
//! staged file, which changes after all the run's other targets.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};

use arrow_array::{BooleanArray, RecordBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Dialect, Holds, Sql, as_text};
use tutti_connectors::{Commit, Target};
use tutti_record::keys::hash_rows;
use tutti_record::text::{parse_value, read};
use tutti_record::{Column, Error, IoContext, Result, Schema, Text, Type, batch};

use super::select::{Seen, Select};
use crate::Composer;

const VERSION: u32 = 1;
/// How many different rows with the greatest value are remembered. Past that, only their number is.
const MOST_TIES: usize = 250_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Incremental {
    /// A number, date or timestamp that is never less in a new or changed row than in those before it.
    pub column: Text,
    /// The file that remembers how far the runs have read. Remove it to read everything again.
    pub state: Text,
    /// The least value to read, while there is no state.
    start: Option<Text>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Watermark {
    source: String,
    conditions: Vec<String>,
    column: Column,
    target: Target,
    start: Option<String>,
}

impl Incremental {
    pub fn plan(&self, select: &Select, columns: &Schema, composer: &mut dyn Composer) -> Result<Watermark> {
        let column = columns.find(&self.column)?.clone();
        if column.ty.exact_digits().is_none() && !matches!(column.ty, Type::Date | Type::Timestamp { .. }) {
            let error = self.column.error(format!("`{}` is {}, which cannot be a watermark", column.name, column.ty));
            return Err(error.help("declare it as an integer, decimal, date or timestamp"));
        }
        if let Some(nested) = columns.iter().find(|column| column.ty.is_nested()) {
            return Err(self.column.error(format!("an incremental read must take `{}` as a string", nested.name)));
        }
        if let Some(start) = &self.start {
            parse_value(start, &column.ty).map_err(|error| error.at(start.place.clone()))?;
        }
        let target = composer.catalogue().state(&self.state).map_err(|error| error.at(self.state.place.clone()))?;
        if target.immediate || target.path.as_os_str().is_empty() || self.state.contains("://") {
            return Err(self.state.error("the state must be an ordinary file"));
        }
        composer.writes(target.clone(), &self.state)?;
        let (source, conditions) = (select.source(), select.conditions_not_on(&column.name));
        Ok(Watermark { source, conditions, column, target, start: self.start.as_ref().map(|start| start.text.clone()) })
    }
}

impl Watermark {
    pub fn describe(&self) -> String {
        format!(", from the {} in {}", self.column.name, self.target.name)
    }

    fn cannot_tell(&self, old: &State, value: &[u8]) -> Error {
        let (name, value) = (&self.column.name, String::from_utf8_lossy(value));
        let (cause, remedy) = match old.hashed.is_empty() {
            true => (format!("those were over {MOST_TIES}"), "use a `column` with finer values"),
            false => ("the columns have changed".into(), "run once with the earlier columns"),
        };
        Error::failed(format!(
            "more rows have `{name}` = {value} than were read, and {cause}, so the new ones cannot be told"
        ))
        .help(format!("{remedy}; or remove {}, and set `start` to read all of them again", self.target.name))
    }

    /// A number that orders the values.
    fn rank(&self, text: &[u8]) -> Result<i128> {
        let ty = &self.column.ty;
        let rank = match ty.exact_digits() {
            Some((_, scale)) => read::exact(text, scale),
            None => read::timestamp(text, true).map(Into::into),
        };
        rank.map_err(|why| Error::failed(format!("{}: {}", self.target.name, why.describe(text, ty))))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    version: u32,
    column: String,
    value: Option<String>,
    source: Option<String>,
    /// Under other conditions, rows below the value would never be read.
    conditions: Vec<String>,
    /// The columns that the hashes are of, with their types. Empty if there were too many rows to remember.
    hashed: String,
    /// The names of those columns.
    #[serde(default)]
    names: Vec<String>,
    /// How many of the rows with `value` had each hash. With no `hashed`, only their sum counts.
    rows: BTreeMap<u64, u64>,
}

impl State {
    /// Of the rows with `value`.
    fn count(&self) -> u64 {
        self.rows.values().fold(0, |sum, count| sum.saturating_add(*count))
    }
}

pub(super) struct Tracker {
    plan: Watermark,
    position: usize,
    /// Each with the rank of its value.
    old: (State, Option<i128>),
    new: (State, Option<i128>),
    ties: Ties,
}

/// How the rows with the old value that were read are told from new ones.
enum Ties {
    Hash,
    /// The job has more columns now. These are the ones that it had.
    HashOf(Vec<usize>),
    /// They were too many, or a column has gone or changed its type, so all that is known is their number.
    Count(u64),
}

fn listed<'a>(columns: impl Iterator<Item = &'a Column>) -> String {
    columns.map(|column| format!("{} {}", column.name, column.ty)).collect::<Vec<_>>().join(", ")
}

impl Tracker {
    pub fn new(plan: Watermark, columns: &Schema) -> Result<Self> {
        let name = &plan.target.name;
        let fresh = State {
            version: VERSION,
            column: plan.column.name.clone(),
            value: plan.start.clone(),
            source: Some(plan.source.clone()),
            conditions: plan.conditions.clone(),
            hashed: listed(columns.iter()),
            names: columns.names().map(str::to_owned).collect(),
            rows: BTreeMap::new(),
        };
        let old = match std::fs::read(&plan.target.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Some(fresh.clone()),
            bytes => {
                let stored = serde_json::from_slice::<serde_json::Value>(&bytes.cannot(|| format!("read {name}"))?)
                    .unwrap_or_default();
                if let Some(later) = stored["version"].as_u64().filter(|&version| version > VERSION.into()) {
                    return Err(Error::other_format(later, VERSION).context(name));
                }
                serde_json::from_value(stored).ok()
            }
        };
        let old = old.filter(|old: &State| old.version == VERSION && old.column == fresh.column).ok_or_else(|| {
            Error::failed(format!("{name} is not the state of an incremental read of `{}`", fresh.column))
                .help("name another file, or remove this one to read everything again")
        })?;
        if let Some(other) = old.source.as_ref().filter(|other| **other != plan.source) {
            let error = Error::failed(format!("{name} is the state of a read of {other}, and not of {}", plan.source));
            return Err(error.help("name another file; or, if these are the same rows, change `source` in this one"));
        }
        if let Some(lifted) = old.conditions.iter().find(|condition| !plan.conditions.contains(condition)) {
            let error =
                Error::failed(format!("{name} is the state of a read with `{lifted}`, so other rows were not read"));
            return Err(error.help("name another file; or, if no older row is wanted, edit `conditions` in this one"));
        }
        let rank = old.value.as_ref().map(|value| plan.rank(value.as_bytes())).transpose()?;
        let position = columns.index_of(&fresh.column)?;
        let ties = match columns.indexes_of(&old.names) {
            _ if old.hashed == fresh.hashed => Ties::Hash,
            Ok(kept) if !kept.is_empty() && listed(kept.iter().map(|&at| &columns[at])) == old.hashed => {
                Ties::HashOf(kept)
            }
            _ => Ties::Count(old.count()),
        };
        let new = State {
            value: old.value.clone(),
            rows: if matches!(ties, Ties::Hash) { old.rows.clone() } else { BTreeMap::new() },
            ..fresh
        };
        Ok(Self { plan, position, old: (old, rank), new: (new, rank), ties })
    }

    /// A condition that every new row meets. Nulls come too, so that they are not lost in silence.
    pub fn condition(&self, seen: &Seen) -> Result<Option<Sql>> {
        let (Column { name, ty, .. }, Some(value)) = (&self.plan.column, &self.old.0.value) else { return Ok(None) };
        let (theirs, name) = (seen.column(name)?, seen.name(name)?);
        let (from, is_text) = (Sql::from(format!("{name} >= ")), matches!(theirs.column.ty, Type::String(_)));
        let from = match (seen.dialect, ty) {
            // SQLite compares whatever it was given: text in any spelling of a time, or numbers as text.
            (Dialect::Sqlite, Type::Date | Type::Timestamp { .. }) => {
                from.value(&Type::STRING, value.get(..4).unwrap_or_default()).text(" || '-'")
            }
            (Dialect::Sqlite, _) if !theirs.column.ty.is_integer() => return Ok(None),
            _ if is_text && matches!(theirs.holds, Holds::TheSame | Holds::Characters(_)) => return Ok(None),
            _ => from.value(ty, value),
        };
        Ok(Some(if theirs.column.nullable {
            Sql::from(format!("({name} IS NULL OR ")).then(&from).text(")")
        } else {
            from
        }))
    }

    pub fn only_new(&mut self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (values, hashes) =
            (as_text(rows.column(self.position), &self.plan.column.ty)?, hash_rows(rows.columns(), rows.num_rows())?);
        let mut is_new = Vec::with_capacity(hashes.len());
        let old_hashes = match &self.ties {
            Ties::HashOf(kept) => hash_rows(&batch::columns(rows, kept), rows.num_rows())?,
            _ => hashes.clone(),
        };
        for ((value, hash), old_hash) in values.iter().zip(hashes).zip(old_hashes) {
            let value = value.ok_or_else(|| {
                Error::failed(format!(
                    "a row's `{}` is null, so no run could tell whether it is new",
                    self.plan.column.name
                ))
                .help("give such rows a value, or leave them out with `where`")
            })?;
            let rank = Some(self.plan.rank(value)?);
            let take_one = |left: &mut u64| left.checked_sub(1).map(|fewer| *left = fewer).is_some();
            let was_read = match &mut self.ties {
                _ if rank != self.old.1 => rank < self.old.1,
                Ties::Hash | Ties::HashOf(_) => self.old.0.rows.get_mut(&old_hash).is_some_and(take_one),
                Ties::Count(left) => {
                    take_one(left).then_some(true).ok_or_else(|| self.plan.cannot_tell(&self.old.0, value))?
                }
            };
            let is_remembered = was_read && matches!(self.ties, Ties::Hash);
            if rank > self.new.1 {
                (self.new.0.value, self.new.1) = (Some(String::from_utf8_lossy(value).into_owned()), rank);
                self.new.0.rows.clear();
            }
            if rank == self.new.1 && !is_remembered {
                let hash = if self.new.0.rows.len() > MOST_TIES { 0 } else { hash };
                *self.new.0.rows.entry(hash).or_default() += 1;
            }
            is_new.push(!was_read);
        }
        Ok(arrow_select::filter::filter_record_batch(rows, &BooleanArray::from(is_new))?)
    }

    pub fn stage(mut self, run: &str) -> Result<Commit> {
        if self.new.0.rows.len() > MOST_TIES {
            (self.new.0.hashed, self.new.0.rows) = (String::new(), [(0, self.new.0.count())].into());
        }
        let ((mut file, commit), text) =
            (self.plan.target.stage(run)?, serde_json::to_string(&self.new.0).map_err(Error::internal)?);
        self.plan.target.explain(writeln!(file, "{text}").and_then(|()| file.sync_all()))?;
        Ok(commit.into_watermark())
    }
}
