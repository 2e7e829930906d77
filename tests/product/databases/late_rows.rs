//! Rows that are committed below the greatest value that an incremental read has seen.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use super::{Database, Way, on_each, on_postgres};

impl Database<'_> {
    /// A transaction that has run some statements, and stays open.
    fn open(&self, statements: &str) -> Child {
        let mut psql =
            self.server.unwrap().psql(&self.name).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(psql.stdin.as_mut().unwrap(), "BEGIN; {statements}; SELECT 1;").unwrap();
        BufReader::new(psql.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        psql
    }

    fn new_ids(&self, options: &str) -> crate::Ended {
        self.run(&format!(
            "all: {{type: read_database, connection: db, table: t, incremental: {{state: mark.json, {options}}}}}
             ids: {{type: copy, input: all, columns: id}}
             out: {{type: write_file, input: ids, path: out.csv}}"
        ))
    }

    #[track_caller]
    fn assert_new(&self, options: &str, ids: &str) {
        self.new_ids(options).succeeded();
        assert_eq!(self.rows("out.csv"), ids, "{options}");
    }

    fn mark(&self) -> serde_json::Value {
        serde_json::from_str(&self.read("mark.json")).unwrap()
    }
}

fn commit(mut psql: Child, statements: &str) {
    writeln!(psql.stdin.as_mut().unwrap(), "{statements}; COMMIT;").unwrap();
    assert!(psql.wait().unwrap().success());
}

#[test]
fn the_rows_of_an_open_transaction_are_read_once_it_commits() {
    on_postgres(|db| {
        const INSERT: &str = "INSERT INTO t DEFAULT VALUES";
        // This user may not see what the sessions of others do.
        db.sql(&format!("CREATE ROLE {} LOGIN PASSWORD '{}'", db.name, super::PASSWORD));
        db.write("connections.yaml", db.read("connections.yaml").replace("tester", &db.name));
        // The second transaction has its time before it has written anything.
        for (options, early, late, [first, second]) in
            [("column: id", INSERT, "", ["2", "1 3"]), ("column: at", "", INSERT, ["1", "2 3"])]
        {
            db.sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id serial, at timestamptz DEFAULT now()); GRANT SELECT ON t TO PUBLIC");
            let open = db.open(early);
            db.sql(INSERT);
            db.assert_new(options, first);
            commit(open, late);
            db.sql(INSERT);
            db.assert_new(options, second);
            db.assert_new(options, "");
            assert!(db.mark()["above"].is_null() && db.mark()["value"].is_string(), "{}", db.mark());
            std::fs::remove_file(db.path("mark.json")).unwrap();
        }
    });
}

#[test]
fn too_many_rows_to_remember_wait_for_open_transactions() {
    on_each(&[Way::Postgres], |db| {
        db.write("connections.yaml", db.read("connections.yaml").replace("stands_for", "lock_timeout: 1, stands_for"));
        db.sql("CREATE TABLE t AS SELECT generate_series(2, 250002) AS id");
        let open = db.open("INSERT INTO t VALUES (1)");
        db.new_ids("column: id").failed_with("is still open");
        commit(open, "");
        db.new_ids("column: id").succeeded();
        assert_eq!((db.read("out.csv").lines().count(), &db.mark()["value"]), (1 + 250_002, &"250002".into()));
    });
}

#[test]
fn an_overlap_takes_late_rows_once() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        for (ty, overlap, [greatest, late, least], mark) in [
            ("int", 5, ["20", "15", "14"], "15"),
            ("decimal(5,2)", 1, ["0.50", "-0.25", "-0.51"], "-0.50"),
            ("date", 60, ["2026-01-02", "2026-01-01", "2025-12-31"], "2026-01-01"),
            (
                "timestamp",
                60,
                ["2026-01-01 00:00:30", "2025-12-31 23:59:31", "2025-12-31 23:59:29"],
                "2025-12-31 23:59:30",
            ),
        ] {
            let options = format!("column: v, overlap: {overlap}");
            db.sql(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id int, v {ty}); INSERT INTO t VALUES (1, '{greatest}')"
            ));
            db.assert_new(&options, "1");
            db.sql(&format!("INSERT INTO t VALUES (2, '{late}'), (3, '{least}')"));
            db.assert_new(&options, "2");
            db.sql("ALTER TABLE t ADD more int");
            db.assert_new(&options, "");
            assert!(db.mark()["value"].as_str().unwrap().starts_with(mark), "{}", db.mark());
            std::fs::remove_file(db.path("mark.json")).unwrap();
        }
    });
}

#[test]
fn rows_that_are_remembered_count_once_towards_the_limit() {
    on_each(&[Way::Postgres], |db| {
        db.write("connections.yaml", db.read("connections.yaml").replace("stands_for", "lock_timeout: 1, stands_for"));
        db.sql("CREATE TABLE t AS SELECT generate_series(2, 130000) AS id");
        let open = db.open("INSERT INTO t VALUES (1)");
        db.new_ids("column: id").succeeded();
        db.assert_new("column: id", "");
        commit(open, "");
        db.assert_new("column: id", "1");
    });
}

#[test]
fn a_read_waits_for_its_own_load_only_if_that_writes_its_table() {
    on_each(&[Way::Postgres], |db| {
        db.sql("CREATE TABLE t (id int); CREATE TABLE u (id int); CREATE VIEW v AS SELECT * FROM t; INSERT INTO t VALUES (5)");
        // The read begins once the load has a transaction open.
        let begun = "BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE mode = ''RowExclusiveLock'' \
                     AND relation IN (''t''::regclass, ''u''::regclass)) LOOP PERFORM pg_sleep(0.01); END LOOP; END;";
        db.write("in.csv", "id\n1\n");
        for (target, mark) in [("u", Some("5")), ("t", None)] {
            let stages = format!(
                "new: {{type: read_database, connection: db, table: v, before_sql: '{begun}', incremental: {{column: id, state: mark.json}}}}
                 in: {{type: read_file, path: in.csv, columns: {{id: nullable int32}}}}
                 both: {{type: funnel, inputs: [in, new]}}
                 put: {{type: write_database, input: both, connection: db, table: {target}, commit: immediate}}"
            );
            db.run_with("", &stages, "--no-combine").succeeded();
            assert_eq!(db.mark()["value"].as_str(), mark);
            std::fs::remove_file(db.path("mark.json")).unwrap();
        }
    });
}

#[test]
fn the_greatest_value_is_found_as_the_rows_are_read() {
    on_postgres(|db| {
        db.sql("CREATE TABLE t (s text, d numeric(4,2)); INSERT INTO t VALUES ('9', 1.25), ('10', 2.25)");
        for (heading, name, ty, mark) in [("", "s", "int32", "10"), ("rules: datastage", "d", "decimal[4,1]", "2.")] {
            let stages = format!(
                "new: {{type: read_database, connection: db, table: t, columns: {{{name}: '{ty}'}}, incremental: {{column: {name}, state: mark.json}}}}
                 out: {{type: write_file, input: new, path: out.csv}}"
            );
            db.run_with(heading, &stages, "").succeeded();
            assert!(db.mark()["value"].as_str().unwrap().starts_with(mark), "{}", db.mark());
            std::fs::remove_file(db.path("mark.json")).unwrap();
        }
    });
}
