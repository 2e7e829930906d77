//! An immediate load empties its table as the run starts, so whatever reads that table would find nothing.

use std::cell::RefCell;
use std::collections::HashMap;

use tutti_connectors::database::load::Load;
use tutti_connectors::database::{Connection, Dialect, Mentions, Session, TableName, Whereabouts};
use tutti_record::{Result, Rules, Text};

use super::{Database, reach};
use crate::Composer;

/// Notes what a stage reads, and compares that with the loads that are known yet.
pub(super) fn note_read(database: &Database, read: Mentions, at: &Text, composer: &mut dyn Composer) -> Result<()> {
    if !database.is_defined {
        return Ok(());
    }
    let (read, rules) = ((database.connection.clone(), read), composer.rules());
    let targets = composer.targets();
    targets.iter().filter_map(|target| target.load.as_ref()).try_for_each(|load| compare(load, &read, rules, at))?;
    composer.tables_read().push(read);
    Ok(())
}

/// Compares the load that was declared last with the reads that are known yet.
pub(super) fn refuse_emptying_a_source(at: &Text, composer: &mut dyn Composer) -> Result<()> {
    let Some(load) = composer.targets().last().and_then(|target| target.load.clone()) else { return Ok(()) };
    let rules = composer.rules();
    composer.tables_read().iter().try_for_each(|read| compare(&load, read, rules, at))
}

fn compare(load: &Load, (reader, read): &(Connection, Mentions), rules: Rules, at: &Text) -> Result<()> {
    let mut emptied = load.emptied_tables();
    let Some(first) = emptied.first().filter(|_| !load.is_atomic) else { return Ok(()) };
    let places = whereabouts(reader)?.zip(whereabouts(&load.connection)?);
    let places = places.filter(|(reading, writing)| reading.database == writing.database);
    let is_plainly_shared = reader.shares_tables_with(&load.connection);
    let (is_elsewhere, is_imported) = (places.is_none() && !is_plainly_shared, rules == Rules::DataStage);
    let mut session = (!is_elsewhere || !is_imported).then(|| session_of(reader)).flatten();
    let Mentions { tables, hides_some, .. } =
        session.as_mut().map_or(Ok(read.clone()), |session| session.tables_behind(read.clone()))?;
    // A link may lead to any database. An imported job has been running as it is.
    if hides_some && !is_imported {
        let error = at.error(format!(
            "`{}` would empty {first} as the run starts, and the job may read it: from {} it reads through SQL that \
             is built at run time, compiled code or a link",
            load.stage, reader.name
        ));
        return Err(error.help("remove `commit: immediate`, or empty the table in an earlier job"));
    }
    if is_elsewhere {
        return Ok(());
    }
    // Its partitions go with it. Only this catalogue is asked for the very table, and not for all of that name.
    if let Some(mut session) = session.filter(|session| session.dialect == Dialect::Postgres) {
        emptied = session.tables_behind(Mentions { tables: emptied, ..Mentions::default() })?.tables;
    }
    let is_equal = |one: &TableName, other: &TableName| one.to_string().eq_ignore_ascii_case(&other.to_string());
    let is_same = |read: &TableName, emptied: &TableName| match &places {
        Some((reading, writing)) if is_equal(&read.within(&reading.schema), &emptied.within(&writing.schema)) => true,
        // An imported job cannot be asked to name its schemas, and has been running as it is.
        _ if is_imported => is_plainly_shared && is_equal(read, emptied),
        _ => read.may_be(emptied),
    };
    let Some(table) = emptied.iter().find(|table| tables.iter().any(|own| is_same(own, table))) else { return Ok(()) };
    let error = at.error(format!("`{}` would empty {table} before the job has read it", load.stage));
    Err(error.help("remove `commit: immediate`; or, if these are two tables, name the schema of each"))
}

/// A database that is out of reach is reported by the stage that uses it.
fn session_of(connection: &Connection) -> Option<Session> {
    reach(connection, &connection.name.as_str().into()).ok()
}

fn whereabouts(connection: &Connection) -> Result<Option<Whereabouts>> {
    thread_local! {
        /// Every read is compared with every load, and a connection takes time.
        static KNOWN: RefCell<HashMap<String, Option<Whereabouts>>> = RefCell::default();
    }
    let key = format!("{connection:?}");
    if let Some(known) = KNOWN.with_borrow(|known| known.get(&key).cloned()) {
        return Ok(known);
    }
    let Some(mut session) = session_of(connection) else { return Ok(None) };
    let found = session.whereabouts()?;
    KNOWN.with_borrow_mut(|known| known.insert(key, found.clone()));
    Ok(found)
}
