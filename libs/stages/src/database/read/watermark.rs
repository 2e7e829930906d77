//! Incremental reads.
//!
//! The state is a value below which every row has been read, and a hash of each row that was read with that value or
//! a greater one. The next run reads from that value on and passes over those rows, so a row that arrives among them
//! later is not missed. The state is a staged file, which changes after all the run's other targets.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Write};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Dialect, Holds, Sql, as_text};
use tutti_connectors::{Commit, Target};
use tutti_record::calendar::MICROSECONDS_PER_DAY;
use tutti_record::keys::hash_rows;
use tutti_record::text::{parse_value, read, write};
use tutti_record::{Column, Error, IoContext, Result, Schema, Text, Type, batch};

use super::select::{Seen, Select};
use crate::Composer;

const VERSION: u32 = 1;
/// How many different rows are remembered. Past that, only their number and the sum of their hashes are, for each value.
pub(super) const MOST_REMEMBERED: usize = 250_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Incremental {
    /// A number, date or timestamp that is never less in a new or changed row than in those before it.
    pub column: Text,
    /// The file that remembers how far the runs have read. Remove it to read everything again.
    pub state: Text,
    /// The least value to read, while there is no state.
    start: Option<Text>,
    /// How far below the greatest value a row may [still be committed](databases.md#late-rows), in seconds for a date
    /// or timestamp. Left out, the database is asked, which only PostgreSQL and SQLite can be.
    overlap: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Watermark {
    source: String,
    conditions: Vec<String>,
    pub column: Column,
    target: Target,
    start: Option<String>,
    pub overlap: Option<u32>,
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
        let can_say = |seen: &Seen| matches!(seen.dialect, Dialect::Postgres | Dialect::Sqlite);
        if self.overlap.is_none() && !select.seen.as_ref().is_none_or(can_say) {
            return Err(super::late::unknowable().at(self.column.place.clone()));
        }
        let target = composer.catalogue().state(&self.state).map_err(|error| error.at(self.state.place.clone()))?;
        if target.immediate || target.path.as_os_str().is_empty() || self.state.contains("://") {
            return Err(self.state.error("the state must be an ordinary file"));
        }
        composer.writes(target.clone(), &self.state)?;
        let (source, conditions) = (select.source(), select.conditions_not_on(&column.name));
        let start = self.start.as_ref().map(|start| start.text.clone());
        Ok(Watermark { source, conditions, column, target, start, overlap: self.overlap })
    }
}

impl Watermark {
    pub fn describe(&self) -> String {
        format!(", from the {} in {}", self.column.name, self.target.name)
    }

    fn cannot_tell(&self, rank: i128, cause: &str, remedy: &str) -> Error {
        let (name, value) = (&self.column.name, self.value(rank));
        Error::failed(format!(
            "rows with `{name}` = {value} have been read, and {cause}, so the new ones cannot be told"
        ))
        .help(format!(
            "{remedy}; or remove {}, and set `start` to that value to read them again, or above it if none is new",
            self.target.name
        ))
    }

    fn too_many(&self, rank: i128) -> Error {
        let cause = format!("have changed since, but over {MOST_REMEMBERED} could not be remembered");
        self.cannot_tell(rank, &cause, "use a `column` with finer values, or a smaller `overlap`")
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

    /// The reverse.
    fn value(&self, rank: i128) -> String {
        let (ty, slot) = (&self.column.ty, &mut [0; 64]);
        let length = match (ty, ty.exact_digits()) {
            (_, Some((_, scale))) => write::decimal(slot, rank, scale),
            (Type::Timestamp { microseconds }, _) => write::timestamp(slot, rank as i64, *microseconds),
            _ => write::date(slot, (rank as i64).div_euclid(MICROSECONDS_PER_DAY) as i32),
        };
        String::from_utf8_lossy(&slot[..length]).into_owned()
    }

    /// The greatest rank among some values.
    pub fn greatest(&self, values: &ArrayRef) -> Result<Option<i128>> {
        let values = as_text(values, &self.column.ty)?;
        values.iter().flatten().try_fold(None, |greatest, value| Ok(greatest.max(Some(self.rank(value)?))))
    }

    /// The overlap, as a difference of ranks.
    fn lag(&self) -> i128 {
        let (ty, overlap) = (&self.column.ty, u64::from(self.overlap.unwrap_or(0)));
        match ty.exact_digits() {
            Some((_, scale)) => 10_i128.saturating_pow(scale.into()).saturating_mul(overlap.into()),
            None if *ty == Type::Date => (overlap * 1_000_000).next_multiple_of(MICROSECONDS_PER_DAY as u64).into(),
            None => (overlap * 1_000_000).into(),
        }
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
    /// The columns that the hashes are of, with their types.
    hashed: String,
    /// The names of those columns.
    #[serde(default)]
    names: Vec<String>,
    /// Whether there were too many rows to remember. Each value then has one hash, which is the sum of its rows'.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    are_summed: bool,
    /// How many of the rows with `value` had each hash.
    rows: BTreeMap<u64, u64>,
    /// The same for each greater value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    above: BTreeMap<String, BTreeMap<u64, u64>>,
}

/// The rows with each rank and hash. Where they are not told apart, the hash is 0.
type Rows = BTreeMap<(i128, u64), Tally>;

/// How many rows there are, and the wrapping sum of their hashes.
#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    count: u64,
    sum: u64,
}

impl Tally {
    fn add(&mut self, Self { count, sum }: Self) {
        (self.count, self.sum) = (self.count.saturating_add(count), self.sum.wrapping_add(sum));
    }
}

pub(super) struct Tracker {
    pub plan: Watermark,
    position: usize,
    /// The rank of the old value, and the rows that were read from there on and have not come again.
    old: (Option<i128>, Rows),
    were_summed: bool,
    /// The ranks at which rows were passed over on trust, until their sum can be checked.
    trusted: BTreeSet<i128>,
    ties: Ties,
    /// It has the old value until the read ends.
    state: State,
    new: (Option<i128>, Rows),
    /// The greatest rank that the new value may have.
    ceiling: Option<i128>,
    lag: i128,
    /// The greatest ranks of rows that were only counted, and of those that were not even that.
    counted: Option<i128>,
    forgotten: Option<i128>,
}

/// How the rows that were read before are told from new ones.
enum Ties {
    Hash,
    /// The job has more columns now. These are the ones that it had.
    HashOf(Vec<usize>),
    /// A column has gone or changed its type, so they cannot be.
    Unknown,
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
            are_summed: false,
            rows: BTreeMap::new(),
            above: BTreeMap::new(),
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
            _ => Ties::Unknown,
        };
        let mut rows = Rows::new();
        for (value, hashes) in old.value.iter().zip([&old.rows]).chain(&old.above) {
            let rank = plan.rank(value.as_bytes())?;
            for (&hash, &count) in hashes {
                let key = if old.are_summed || matches!(ties, Ties::Unknown) { 0 } else { hash };
                let sum = if old.are_summed { hash } else { hash.wrapping_mul(count) };
                rows.entry((rank, key)).or_default().add(Tally { count, sum });
            }
        }
        Ok(Self {
            new: (rank, if matches!(ties, Ties::Hash) && !old.are_summed { rows.clone() } else { Rows::new() }),
            old: (rank, rows),
            were_summed: old.are_summed,
            trusted: BTreeSet::new(),
            state: State { value: old.value, ..fresh },
            ceiling: Some(i128::MAX),
            lag: plan.lag(),
            counted: None,
            forgotten: None,
            plan,
            position,
            ties,
        })
    }

    /// With no rank, the watermark stays where it is.
    pub fn rise_only_to(&mut self, rank: Option<i128>) {
        self.ceiling = rank;
    }

    /// A condition that every new row meets. Nulls come too, so that they are not lost in silence.
    pub fn condition(&self, seen: &Seen) -> Result<Option<Sql>> {
        let (Column { name, ty, .. }, Some(value)) = (&self.plan.column, &self.state.value) else { return Ok(None) };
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
            let rank = self.plan.rank(value)?;
            let was_read = Some(rank) < self.old.0 || self.recognise(rank, old_hash)?;
            self.rise(rank);
            if Some(rank) >= self.new.0 && !(was_read && matches!(self.ties, Ties::Hash) && !self.were_summed) {
                self.remember(rank, hash);
            }
            is_new.push(!was_read);
        }
        Ok(arrow_select::filter::filter_record_batch(rows, &BooleanArray::from(is_new))?)
    }

    fn recognise(&mut self, rank: i128, hash: u64) -> Result<bool> {
        let is_unknown = matches!(self.ties, Ties::Unknown);
        match self.old.1.get_mut(&(rank, if self.were_summed || is_unknown { 0 } else { hash })) {
            Some(_) if is_unknown => {
                Err(self.plan.cannot_tell(rank, "the columns have changed", "go on reading the earlier columns"))
            }
            Some(Tally { count: 0, .. }) if self.were_summed => Err(self.plan.too_many(rank)),
            None | Some(Tally { count: 0, .. }) => Ok(false),
            Some(left) => {
                (left.count, left.sum) = (left.count - 1, left.sum.wrapping_sub(hash));
                self.trusted.extend(self.were_summed.then_some(rank));
                Ok(true)
            }
        }
    }

    fn rise(&mut self, seen: i128) {
        let (floor, rows) = &mut self.new;
        *floor = Some(seen.saturating_sub(self.lag)).min(self.ceiling).max(*floor);
        while rows.first_key_value().is_some_and(|((rank, _), _)| Some(*rank) < *floor) {
            rows.pop_first();
        }
    }

    /// What does not fit may yet fall below the watermark, so it is only noted.
    fn remember(&mut self, rank: i128, hash: u64) {
        let rows = &mut self.new.1;
        let is_full = rows.len() >= MOST_REMEMBERED;
        self.counted = self.counted.max(is_full.then_some(rank));
        rows.entry((rank, if is_full { 0 } else { hash })).or_default().add(Tally { count: 1, sum: hash });
        if rows.len() > 2 * MOST_REMEMBERED {
            self.forgotten = self.forgotten.max(rows.pop_first().map(|((rank, _), _)| rank));
        }
    }

    pub fn stage(self, run: &str) -> Result<Commit> {
        let differs = |rank: &&i128| self.old.1.get(&(**rank, 0)) != Some(&Tally::default());
        if let Some(&rank) = self.trusted.iter().find(differs) {
            return Err(self.plan.too_many(rank));
        }
        let Self { plan, mut state, new: (floor, rows), .. } = self;
        let matters = |rank: Option<i128>| rank.is_some() && rank >= floor;
        if matters(self.forgotten) {
            let name = &plan.column.name;
            return Err(Error::failed(format!(
                "late rows may come among more values of `{name}` than can be remembered"
            ))
            .help("set `overlap`, or make it smaller"));
        }
        // An overlap may reach below the least value of the type, which for a time is its first day.
        let first_day = plan.rank(b"0001-01-01").ok();
        let value = floor.filter(|_| floor >= first_day).map(|floor| plan.value(floor));
        state.value = value.filter(|value| parse_value(value, &plan.column.ty).is_ok()).or(state.value);
        let own = state.value.as_ref().map(|value| plan.rank(value.as_bytes())).transpose()?;
        state.are_summed = matters(self.counted);
        let mut kept = Rows::new();
        for ((rank, hash), tally) in rows {
            kept.entry((rank, if state.are_summed { 0 } else { hash })).or_default().add(tally);
        }
        for ((rank, hash), Tally { count, sum }) in kept {
            let hashes =
                if Some(rank) == own { &mut state.rows } else { state.above.entry(plan.value(rank)).or_default() };
            hashes.insert(if state.are_summed { sum } else { hash }, count);
        }
        let ((mut file, commit), text) =
            (plan.target.stage(run)?, serde_json::to_string(&state).map_err(Error::internal)?);
        plan.target.explain(writeln!(file, "{text}").and_then(|()| file.sync_all()))?;
        Ok(commit.into_watermark())
    }
}
