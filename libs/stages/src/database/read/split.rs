//! Sharing a read among partitions, such that every row goes to exactly one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_connectors::database::{Dialect, Session, Sql};
use tutti_record::calendar::MICROSECONDS_PER_DAY;
use tutti_record::text::{read, write};
use tutti_record::{Column, Result, Schema, Type};

use super::select::Seen;
use super::{Read, ReadDatabase, Select};
use crate::Context;
use crate::database::Database;
use crate::database::relay::Lead;

/// A table that is smaller is not worth a second session.
const SHARED_BYTES: u64 = 4 << 20;
const PAGE_BYTES: usize = 8192;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "read partitioning")]
pub(super) enum Partition {
    #[default]
    Auto,
    None,
    Modulus,
    Range,
    InQuery,
    RowidRange,
    RowidRoundRobin,
    RowidHash,
    TablePartitions,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Split {
    None,
    /// Runs of a PostgreSQL table's pages are the blocks of an ordered stream.
    Pages,
    Modulus(Column),
    Range(Column),
    InQuery,
}

/// What the partitions must agree on.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Shares {
    snapshot: Option<String>,
    pages: u64,
    /// Between the ranges.
    bounds: Vec<String>,
}

impl ReadDatabase {
    /// With the reason for one reader. `size` is that of a table whose pages can be read apart.
    pub(super) fn split(
        &self,
        database: &Database,
        select: &Select,
        columns: &Schema,
        size: Option<u64>,
    ) -> Result<(Split, &'static str)> {
        let column = |allows_days: bool| {
            let name = self
                .partition_column
                .as_ref()
                .ok_or_else(|| self.connection.error("this `partition` needs a `partition_column`"))?;
            let column = columns
                .iter()
                .find(|column| column.name.eq_ignore_ascii_case(name))
                .map_or_else(|| columns.find(name), Ok)?;
            let is_day = matches!(column.ty, Type::Date | Type::Timestamp { .. });
            match column.ty.exact_digits().is_some() || column.ty.is_float() || (allows_days && is_day) {
                true => Ok(column.clone()),
                false => Err(name.error(format!("`{name}` is {}, which this `partition` cannot go by", column.ty))),
            }
        };
        let split = match self.partition {
            Partition::Modulus => Split::Modulus(column(false)?),
            Partition::Range => Split::Range(column(true)?),
            Partition::InQuery => Split::InQuery,
            Partition::Auto if size.is_some_and(|bytes| bytes >= SHARED_BYTES) && select.conditions.is_empty() => {
                Split::Pages
            }
            Partition::Auto if self.table.is_some() => {
                return Ok((Split::None, "one reader is enough, or no `partition` is given"));
            }
            Partition::Auto => return Ok((Split::None, "a query has one reader unless `partition` is given")),
            Partition::None => return Ok((Split::None, "the job says so")),
            _ => {
                return Ok((Split::None, "this way of partitioning is Oracle's own, so one reader takes all the rows"));
            }
        };
        Ok(match () {
            () if self.limit.is_some() => (Split::None, "`limit` counts all the rows"),
            () if self.incremental.is_some() => (Split::None, "an incremental read has one watermark"),
            () if database.connection.is_embedded() => (Split::None, "SQLite works on one thread"),
            () => (split, ""),
        })
    }
}

pub(super) fn snapshot_note(dialect: Option<Dialect>) -> &'static str {
    match dialect {
        Some(Dialect::Postgres) => "the partitions read one snapshot",
        _ => "unless the database is PostgreSQL, the partitions share no snapshot",
    }
}

/// The size of the table's largest part, if it is PostgreSQL's and a range of its pages can be read quickly.
pub(super) fn bytes_of(select: &Select, session: &mut Session) -> Option<u64> {
    let table = select.table.as_ref().filter(|_| session.dialect == Dialect::Postgres)?.sql(Dialect::Postgres);
    let size = Sql::from("WITH t AS (SELECT to_regclass(").value(&Type::STRING, &table).text(
        ") AS id) SELECT CASE WHEN bool_and(c.relkind IN ('r', 'm', 'p')) AND bool_and(has_table_privilege(t.id, 'SELECT')) \
         AND current_setting('server_version_num')::int >= 140000 THEN max(pg_relation_size(c.oid)) END \
         FROM t, pg_class c WHERE c.oid = t.id OR c.oid IN (SELECT relid FROM pg_partition_tree(t.id))",
    );
    session.integer(size).ok()??.try_into().ok()
}

impl Read {
    /// On the first partition. Also returns the session that keeps the snapshot alive.
    pub(super) fn share(&self, seen: &Seen, session: &mut Session, partitions: usize) -> Result<Lead<Shares>> {
        let (mut shares, mut keeper) = (Shares::default(), None);
        if !matches!(self.split, Split::None) && session.dialect == Dialect::Postgres {
            let keeper = keeper.insert(self.connection.open()?);
            keeper.stand_by(false)?;
            // A snapshot from before a TRUNCATE shows an empty table. This statement locks what it names, and only
            // then takes its snapshot. It comes first in its transaction, where no driver wraps it in a savepoint.
            let locking = self.select.of("1", [], Dialect::Postgres).on_node(0, partitions).text(" LIMIT 0)");
            keeper.begin()?;
            let exported =
                match keeper.values(Sql::from("SELECT pg_export_snapshot(), (").then(&locking), &Type::STRING) {
                    // What is read may be known only to the sessions that have run `before_node_sql`.
                    Err(failure) if !failure.may_pass() => keeper
                        .rollback()
                        .and_then(|()| keeper.begin())
                        .and_then(|()| keeper.values("SELECT pg_export_snapshot()", &Type::STRING)),
                    exported => exported,
                };
            shares.snapshot = exported?.pop().flatten();
        }
        match &self.split {
            Split::Pages => shares.pages = bytes_of(&self.select, session).unwrap_or(0) / PAGE_BYTES as u64,
            Split::Range(column) => {
                shares.bounds = bounds(&self.select, &seen.name(&column.name)?, &column.ty, session, partitions)?
            }
            _ => {}
        }
        Ok((shares, keeper))
    }
}

impl Split {
    pub fn describe(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Pages => ", in runs of pages".into(),
            Self::Modulus(column) => format!(", by the modulus of {}", column.name),
            Self::Range(column) => format!(", in ranges of {}", column.name),
            Self::InQuery => ", as the query shares it out".into(),
        }
    }

    /// The conditions of each statement that this partition runs.
    pub fn conditions(
        &self,
        shares: Shares,
        seen: &Seen,
        session: &mut Session,
        context: &Context,
    ) -> Result<Vec<Vec<Sql>>> {
        let (partition, partitions) = (context.partition, context.partitions);
        if let Some(snapshot) = shares.snapshot {
            session.begin()?;
            let snapshot = snapshot.replace('\'', "''");
            session.run(format!(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'"
            ))?;
        } else if session.dialect == Dialect::Postgres {
            // The locks that preparing a query takes then last until it has run.
            session.begin()?;
        }
        session.stand_by(true)?;
        Ok(match self {
            Self::Pages => {
                let length = (context.sizes.block_bytes / PAGE_BYTES).max(1) as u64;
                let blocks = shares.pages.div_ceil(length).max(1);
                let block = |block: u64| {
                    let end = (block + 1 < blocks).then(|| format!("ctid < '({},0)'", (block + 1) * length));
                    [format!("ctid >= '({},0)'", block * length)].into_iter().chain(end).map(Sql::from).collect()
                };
                (partition as u64..blocks).step_by(partitions).map(block).collect()
            }
            Self::Modulus(column) if partitions > 1 => {
                let name = seen.name(&column.name)?;
                // PostgreSQL has no MOD for floats.
                let is_cast = seen.dialect == Dialect::Postgres && seen.column(&column.name)?.column.ty.is_float();
                let dividend = if is_cast { format!("CAST({name} AS numeric)") } else { name.clone() };
                let remainder = format!("ABS({})", seen.dialect.remainder(&dividend, partitions));
                // The first partition also takes what is not a whole number.
                let others = (1..partitions).map(|other| other.to_string()).collect::<Vec<_>>().join(", ");
                let first = format!("({name} IS NULL OR {remainder} NOT IN ({others}))");
                vec![vec![Sql::from(if partition == 0 { first } else { format!("{remainder} = {partition}") })]]
            }
            Self::Range(column) if !shares.bounds.is_empty() => {
                let (name, is_day) =
                    (seen.name(&column.name)?, matches!(column.ty, Type::Date | Type::Timestamp { .. }));
                let compare = |relation: &str, bound: &String| match Sql::from(format!("{name} {relation} ")) {
                    sql if is_day => sql.value(&Type::Date, bound),
                    sql => sql.text(bound),
                };
                let below = shares.bounds.get(partition).map(|bound| compare("<", bound));
                vec![match partition.checked_sub(1) {
                    Some(before) => {
                        shares.bounds.get(before).map(|bound| compare(">=", bound)).into_iter().chain(below).collect()
                    }
                    None => Vec::from_iter(
                        below.map(|below| Sql::from(format!("({name} IS NULL OR ")).then(&below).text(")")),
                    ),
                }]
            }
            Self::Range(_) if partition > 0 => Vec::new(),
            _ => vec![Vec::new()],
        })
    }
}

/// Whole numbers or days, evenly spaced. None if the column has no values.
fn bounds(select: &Select, name: &str, ty: &Type, session: &mut Session, partitions: usize) -> Result<Vec<String>> {
    let is_day = matches!(ty, Type::Date | Type::Timestamp { .. });
    let mut end = |function: &str| -> Result<Option<f64>> {
        // The first and last ranges are open, so they take the days that we cannot hold, such as infinity.
        let ordinary = (is_day && session.dialect == Dialect::Postgres)
            .then(|| Sql::from(format!("{name} BETWEEN '0001-01-01' AND '9999-12-31'")));
        let query = select.of(&format!("{function}({name})"), ordinary, session.dialect);
        let text = session
            .values(query, &if is_day { Type::Timestamp { microseconds: true } } else { Type::Float64 })?
            .pop()
            .flatten();
        let day = |text: &str| {
            read::timestamp(text.as_bytes(), true).ok().map(|time| time.div_euclid(MICROSECONDS_PER_DAY) as f64)
        };
        Ok(text.and_then(|text| if is_day { day(&text) } else { text.parse().ok() }).filter(|end| end.is_finite()))
    };
    let Some((least, greatest)) = end("MIN")?.zip(end("MAX")?) else { return Ok(Vec::new()) };
    let bound = |number: usize| {
        let (at, slot) = ((least + (greatest - least) * number as f64 / partitions as f64).ceil(), &mut [0; 64]);
        let length = if is_day { write::date(slot, at as i32) } else { write::integer(slot, at as i64) };
        String::from_utf8_lossy(&slot[..length]).into_owned()
    };
    Ok((1..partitions).map(bound).collect())
}
