//! Which of a database's transactions may yet commit rows.

use tutti_record::Type;

use super::{Dialect, Outcome, Session};

/// What a PostgreSQL session is called while it changes no table that a job reads.
const BYSTANDER: &str = "tutti, reading or staging";
const PREPARED: &str = "a prepared transaction";

/// The transactions that were open at one moment.
pub struct Writers(Vec<String>);

/// What the sessions of an immediate load are called.
fn name_of(run: &str, load: usize) -> String {
    format!("tutti, load {load} of run {run}")
}

impl Session {
    /// Tells other runs not to wait for this session: until its transaction ends if `for_now`, and otherwise for good.
    pub fn stand_by(&mut self, for_now: bool) -> Outcome<()> {
        if self.dialect != Dialect::Postgres {
            return Ok(());
        }
        self.run(format!("SET {}application_name = '{BYSTANDER}'", if for_now { "LOCAL " } else { "" }))
    }

    /// Lets the run's own readers tell this session from those of others.
    pub fn write_for(&mut self, run: &str, load: usize) -> Outcome<()> {
        if self.dialect != Dialect::Postgres {
            return Ok(());
        }
        self.run(format!("SET application_name = '{}'", name_of(run, load)))
    }

    /// Leaves out the sessions of the run's `harmless` loads. `None` if the database cannot say. A standby knows nothing
    /// of its primary's. Ask outside any transaction.
    pub fn writers(&mut self, run: &str, harmless: &[usize]) -> Outcome<Option<Writers>> {
        if self.dialect != Dialect::Postgres || self.integer("SELECT pg_is_in_recovery()::int")? != Some(0) {
            return Ok(None);
        }
        let mut open = self.open_transactions(
            &harmless.iter().map(|&load| format!(", '{}'", name_of(run, load))).collect::<String>(),
        )?;
        // Any of them may go on as one.
        if open.last().is_some_and(|last| last != PREPARED) {
            open.push(PREPARED.into());
        }
        Ok(Some(Writers(open)))
    }

    /// One that has written nothing counts too, since `now()` is the time at which it began. Any user may see this.
    fn open_transactions(&mut self, more_bystanders: &str) -> Outcome<Vec<String>> {
        let live = format!(
            "SELECT 'transaction ' || virtualxid || ' of process ' || pid FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE locktype = 'virtualxid' AND mode = 'ExclusiveLock' AND pid <> pg_backend_pid() AND usesysid IS NOT NULL \
             AND datname = current_database() AND application_name NOT IN ('{BYSTANDER}', 'pg_dump'{more_bystanders})"
        );
        let prepared =
            format!("SELECT '{PREPARED}'::text FROM pg_prepared_xacts WHERE database = current_database() LIMIT 1");
        let both = [self.values(live, &Type::STRING)?, self.values(prepared, &Type::STRING)?];
        Ok(both.into_iter().flatten().flatten().collect())
    }
}

impl Writers {
    /// Names one that is still open, if any is.
    pub fn any_left(&self, session: &mut Session) -> Outcome<Option<String>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let open = session.open_transactions("")?;
        Ok(self.0.iter().find(|own| open.contains(own)).cloned())
    }
}
