//! How far a watermark may rise, given that a row can be committed after others with greater values.
//!
//! A transaction that begins now gives no value below the greatest that is committed now. So that value is safe once
//! the transactions that are open now have ended. Until then the watermark stays, and the rows above it are remembered.

use std::time::{Duration, Instant};

use tutti_connectors::database::{Dialect, Mentions, Reading, Session, Sql, Writers};
use tutti_record::{Error, Result, Type};

use super::Read;
use super::select::Seen;
use super::watermark::{MOST_REMEMBERED, Tracker};

/// Most transactions are over by then.
const MOMENT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(20);

pub(super) fn unknowable() -> Error {
    Error::invalid("this database does not say which transactions are open, so rows that they commit could be missed")
        .help(
            "add `overlap:` to `incremental`: how far below the greatest value a row may still be committed, in seconds \
             for a time. It is 0 if nothing writes during the read",
        )
}

/// Comes before the read takes its snapshot. `since` is the condition of the rows that it will fetch.
pub(super) fn allow_for(
    tracker: &mut Tracker,
    plan: &Read,
    (seen, since): (&Seen, Option<&Sql>),
    run: &str,
    session: &mut Session,
) -> Result<()> {
    // SQLite has one writer at a time, so its rows are committed in the order that they are written.
    if tracker.plan.overlap.is_some() || session.dialect == Dialect::Sqlite {
        return Ok(());
    }
    let column = tracker.plan.column.clone();
    let of_rows = |what: &str| plan.select.of(what, since.cloned(), seen.dialect).on_node(0, 1);
    // The greatest text need not be the greatest value, so all of that is fetched.
    let (name, is_text) = (seen.name(&column.name)?, matches!(seen.column(&column.name)?.column.ty, Type::String(_)));
    let query = of_rows(&if is_text { name } else { format!("MAX({name})") });
    let (reading, mut greatest) =
        (Reading { leniency: plan.leniency, ..Reading::of(vec![column.nullable(true)].into()) }, None);
    let asked = session.query(&query, None, &reading, &mut |rows| {
        greatest = greatest.max(tracker.plan.greatest(rows.column(0))?);
        Ok(())
    });
    asked.map_err(|failure| failure.context(plan.what()))?;
    let harmless = harmless_loads(plan, session)?;
    let writers = session.writers(run, &harmless)?.ok_or_else(unknowable)?;
    if wait_for(&writers, MOMENT, session)?.is_some() {
        let rows = session.integer(of_rows("COUNT(*)"))?.unwrap_or(0) as usize;
        if rows <= MOST_REMEMBERED {
            tracker.rise_only_to(None);
            return Ok(());
        }
        let seconds = plan.connection.lock_seconds;
        if let Some(open) = wait_for(&writers, Duration::from_secs(seconds.into()), session)? {
            return Err(Error::failed(format!(
                "after {seconds} seconds {open} is still open, and may commit rows among more than can be remembered"
            ))
            .help("let it end, or raise the connection's `lock_timeout`; or set `overlap`, if you know how late a row can be"));
        }
    }
    tracker.rise_only_to(greatest);
    Ok(())
}

/// The run's immediate loads that write nothing which is read here. They may not commit until the read has ended.
fn harmless_loads(plan: &Read, session: &mut Session) -> Result<Vec<usize>> {
    if plan.loads.is_empty() {
        return Ok(Vec::new());
    }
    let read = session.tables_behind(Mentions { tables: plan.select.tables(), ..plan.select.query.mentions() })?;
    let loads =
        plan.loads.iter().filter(|load| !read.hides_some && !read.tables.iter().any(|table| load.may_write(table)));
    Ok(loads.map(|load| load.number).collect())
}

/// Names one that outlasts the wait.
fn wait_for(writers: &Writers, patience: Duration, session: &mut Session) -> Result<Option<String>> {
    let started = Instant::now();
    loop {
        match writers.any_left(session)? {
            Some(_) if started.elapsed() < patience => std::thread::sleep(PAUSE.max(started.elapsed() / 20)),
            left => return Ok(left),
        }
    }
}
