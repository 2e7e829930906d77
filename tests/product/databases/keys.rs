//! Keys that count on from those in a table, when runs overlap.

use std::io::Write;

use super::{Database, Way, on_each};
use crate::sandbox::{Running, eventually};

const IN: &str = "in: {type: read_file, path: /dev/stdin, columns: {name: string}}";
const AFTER: &str = "type: surrogate_key, input: in, column: id, after: {connection: db, query: SELECT MAX(id) FROM t}";
const DIMENSION: &str = "old: {type: read_database, connection: db, table: t}
    keyed: {type: slowly_changing_dimension, input: in, dimension: old, keys: name, surrogate_key: id}
    put: {type: write_database, input: keyed.changes, connection: db, table: t, mode: upsert, keys: id}";

impl Database<'_> {
    /// Starts a run that has a row, but not the end of its input.
    fn keying(&self, name: &str) -> Running {
        let mut run = self.start("run job.yaml --nodes 1");
        write!(run.child.stdin.as_mut().unwrap(), "name\n{name}\n").unwrap();
        run
    }
}

fn finish(mut run: Running) -> crate::Ended {
    drop(run.child.stdin.take());
    run.wait()
}

#[test]
fn runs_that_count_their_keys_take_turns() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        let put = "put: {type: write_database, input: keyed, connection: db, table: t}";
        for stages in [format!("{IN}\nkeyed: {{{AFTER}}}\n{put}"), format!("{IN}\n{DIMENSION}")] {
            db.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint, name text); INSERT INTO t VALUES (1, 'a')");
            db.job("", &stages);
            let first = db.keying("b");
            eventually("the first run", || db.tables().contains("_ok").then_some(()));
            let second = db.keying("c");
            eventually("the second run", || {
                let said = std::fs::read_to_string(&second.printed[1]).unwrap();
                (said.contains("waiting for another run") || db.tables().matches("_ok").count() == 2).then_some(())
            });
            [first, second].into_iter().for_each(|run| drop(finish(run).succeeded()));
            assert_eq!([db.t(), db.tables()], ["1|a 2|b 3|c", "t"]);
        }
    });
}

#[test]
fn a_claim_lasts_until_its_run_is_undone() {
    on_each(&[Way::PostgresByOdbc], |db| {
        db.write("connections.yaml", db.read("connections.yaml").replace("stands_for", "lock_timeout: 1, stands_for"));
        db.sql("CREATE TABLE t (id bigint, name text)");
        db.job("", &format!("{IN}\n{DIMENSION}"));
        let mut first = db.keying("a");
        eventually("the first run", || db.tables().contains("_ok").then_some(()));
        finish(db.keying("b")).failed_with("another run is still giving keys to t in db");
        assert!(db.tables().contains("tutti_keys_"));
        first.child.kill().unwrap();
        first.wait();
        finish(db.keying("c")).succeeded();
        assert_eq!([db.t(), db.tables()], ["1|c", "t"]);
    });
}

#[test]
fn two_stages_do_not_count_the_same_keys() {
    on_each(&[Way::Sqlite], |db| {
        db.sql("CREATE TABLE t (id bigint, name text)");
        db.write("in.csv", "name\na\n");
        let ended = db.run(&format!(
            "in: {{type: read_file, path: in.csv}}\none: {{{AFTER}}}\ntwo: {{{AFTER}}}
             both: {{type: funnel, inputs: [one, two]}}
             put: {{type: write_database, input: both, connection: db, table: t}}"
        ));
        assert!(ended.stderr.contains("t in db would get keys twice"), "{}", ended.stderr);
        assert!(db.tutti("check job.yaml").stderr.contains("t in db would get keys twice"));
        assert_eq!(db.t(), "");
    });
}

#[test]
fn two_dimensions_may_share_a_log_of_their_changes() {
    on_each(&[Way::Sqlite], |db| {
        ["t", "u", "log"]
            .into_iter()
            .for_each(|name| drop(db.sql(&format!("CREATE TABLE {name} (id bigint, name text)"))));
        db.write("in.csv", "name\na\n");
        let run = |other: &str| {
            let second = DIMENSION.replace("old", "older").replace("keyed", "also").replace("put: {", "put_too: {");
            db.run(&format!(
                "in: {{type: read_file, path: in.csv}}\n{DIMENSION}\n{}
                 both: {{type: funnel, inputs: [keyed.changes, also.changes]}}
                 log: {{type: write_database, input: both, connection: db, table: log}}",
                second.replace("table: t", &format!("table: {other}"))
            ))
        };
        assert!(run("t").stderr.contains("t in db would get keys twice"));
        run("u").succeeded();
        assert_eq!([db.t(), db.sql("SELECT * FROM u"), db.sql("SELECT * FROM log")], ["1|a", "1|a", "1|a 1|a"]);
    });
}

#[test]
fn a_table_is_claimed_however_it_is_written() {
    on_each(&[Way::Postgres], |db| {
        let own = db.read("connections.yaml").replace("stands_for: oracle", "lock_timeout: 1");
        let aside = own.replace("db:", "aside:").replace("lock_timeout", "staging_schema: aside, lock_timeout");
        db.write("connections.yaml", format!("{own}\n{aside}"));
        db.sql(
            "CREATE TABLE t (id bigint, name text); CREATE TABLE log (LIKE t); CREATE SCHEMA aside;
             CREATE TABLE aside.t (LIKE t); CREATE PROCEDURE add(bigint) LANGUAGE sql AS 'INSERT INTO t VALUES ($1)'",
        );
        let start = |counted: &str, put: &str| {
            db.job(
                "",
                &format!(
                    "{IN}\nkeyed: {{{}}}\nput: {{type: write_database, input: keyed, {put}}}
                     log: {{type: write_database, input: keyed, connection: db, table: log}}",
                    AFTER.replace("FROM t", &format!("FROM {counted}"))
                ),
            );
            db.keying("a")
        };
        let first = start("t", "connection: db, table: t");
        eventually("the first run", || db.tables().contains("_ok").then_some(()));
        for put in [
            "connection: db, sql: 'INSERT INTO public.T VALUES (:id, :name)'",
            "connection: db, sql: 'CALL add(:id)'",
            "connection: aside, table: t",
        ] {
            finish(start("t", put)).failed_with("another run is still giving keys to");
        }
        // Neither the log nor a namesake is claimed.
        finish(start("aside.t", "connection: db, table: aside.t")).succeeded();
        finish(first).succeeded();
        assert_eq!([db.t(), db.sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'tutti%'")], ["1|a", "0"]);
    });
}
