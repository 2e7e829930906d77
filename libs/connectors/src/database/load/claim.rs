//! One run at a time for a table whose keys the run counts for itself.
//!
//! A claim is an empty table, whose one column is named after its run and the table that it claims. Unlike a lock, it is
//! the same in every database, and lasts through a crash or a lost connection until the run's rows have been committed
//! or given up.

use serde::{Deserialize, Serialize};
use tutti_record::{Error, Result};

use super::Load;
use crate::database::{Connection, Failure, Outcome, Session, TableName};

const OTHERWISE: &str = "take the keys from a `state` or a `sequence`";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub connection: Connection,
    pub table: TableName,
    pub marker: TableName,
}

impl Claim {
    pub fn of(load: &Load, table: TableName) -> Result<Self> {
        if load.connection.holds_password() {
            return Err(Error::invalid("the job's `password` would be stored while the run has the table to itself")
                .help(format!("give the password in the connection, or {OTHERWISE}")));
        }
        let name = format!("tutti_keys_{:016x}", hash(table.bare()));
        let marker = TableName::beside(Some(&table), load.connection.staging_schema.as_deref(), name);
        Ok(Self { connection: load.connection.clone(), table, marker })
    }

    /// `None` if nobody has it.
    fn is_held_by(&self, run: &str, session: &mut Session) -> Outcome<Option<bool>> {
        Ok(session
            .table(&self.marker)?
            .map(|columns| columns.iter().any(|own| own.column.name.starts_with(&prefix_of(run)))))
    }

    /// False if another run has it.
    pub fn take(&self, run: &str) -> Result<bool> {
        let mut session = self.connection.open_or_create()?;
        let schema = session.whereabouts()?.map(|place| place.schema).unwrap_or_default();
        let suffix = format!("{:08x}", hash(&self.table.within(&schema).to_string()) as u32);
        let (marker, column) = (self.marker.sql(session.dialect), prefix_of(run) + &suffix);
        let create = format!("CREATE TABLE {marker} ({} INTEGER)", session.dialect.quote(&column));
        let mut attempt = || match session.run(&create) {
            Ok(()) => Ok(true),
            Err(refusal) => self.is_held_by(run, &mut session)?.ok_or(refusal),
        };
        // Its holder may let go between the refusal and the look.
        let is_made = attempt().or_else(|_| attempt()).map_err(|failure| {
            let help = format!("name a schema where this user may create tables in `staging_schema`, or {OTHERWISE}");
            failure.context("cannot make the table that keeps other runs from the same keys").help(help).error
        })?;
        // A run with another `staging_schema` has its marker there. Each looks after making its own, so one sees the other.
        let is_rival = |other: &String| other.ends_with(&suffix) && *other != column;
        if is_made && session.columns_in_any_schema(self.marker.bare())?.iter().any(is_rival) {
            session.run(format!("DROP TABLE {marker}"))?;
            return Ok(false);
        }
        Ok(is_made)
    }

    /// Does nothing unless the run has it.
    pub fn release(&self, run: &str) -> Result<()> {
        if self.connection.is_absent() {
            return Ok(());
        }
        let released = self.connection.open().and_then(|mut session| match self.is_held_by(run, &mut session)? {
            Some(true) => session.run(format!("DROP TABLE {}", self.marker.sql(session.dialect))),
            _ => Ok(()),
        });
        released.map_err(Failure::for_later)
    }
}

fn prefix_of(run: &str) -> String {
    format!("run_{run}_")
}

fn hash(name: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(name.to_lowercase().as_bytes())
}
