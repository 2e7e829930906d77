//! Ways in which a run could succeed, and yet lose rows or change values.

use super::writing::FAMILY;
use super::{Database, Way, on_all, on_each, on_postgres};
use crate::Ended;

const SQLITE: &[Way] = &[Way::Sqlite, Way::SqliteByOdbc];
const OUT: &str = "out: {type: write_file, input: got, path: out.csv}";

impl Database<'_> {
    /// Writes text to one column of the table `t`.
    fn put_text(&self, column: &str, value: &str, options: &str) -> Ended {
        self.write("in.csv", format!("{column}\n\"{value}\"\n"));
        self.run(&format!(
            "in: {{type: read_file, path: in.csv, columns: {{{column}: string}}}}
             put: {{type: write_database, input: in, connection: db, table: t, {options}}}"
        ))
    }
}

#[test]
fn replacing_a_table_spares_its_children() {
    on_each(SQLITE, |db| {
        db.sql(&FAMILY.replace("parent", "t"));
        for commit in ["atomic", "immediate"] {
            db.put("1,a", &format!("table_action: replace, keys: id, commit: {commit}")).failed_with("child has rows");
        }
        assert_eq!([db.t(), db.sql("SELECT * FROM child")], ["9|old", "9|old"]);
        db.sql("DELETE FROM child");
        db.put("1,a", "table_action: replace, keys: id").succeeded();
    });
}

#[test]
fn whole_seconds_match_sqlites_own() {
    on_each(SQLITE, |db| {
        db.sql("CREATE TABLE t (at timestamp PRIMARY KEY)");
        for commit in ["atomic", "immediate"] {
            db.sql("INSERT INTO t VALUES ('2026-01-01 10:00:00')");
            for (mode, left) in [("upsert", "2026-01-01 10:00:00"), ("delete", "")] {
                db.put_text("at", "2026-01-01 10:00:00", &format!("mode: {mode}, keys: at, commit: {commit}"))
                    .succeeded();
                assert_eq!(db.sql("SELECT at FROM t"), left);
            }
        }
    });
}

#[test]
fn a_key_that_sqlite_has_in_another_spelling_is_not_missed() {
    on_each(SQLITE, |db| {
        db.sql("CREATE TABLE t (at timestamp PRIMARY KEY)");
        for (stored, commit) in [("2026-01-01T10:00:00", "atomic"), ("2026-01-01 10:00:00.000000", "immediate")] {
            db.sql(&format!("DELETE FROM t; INSERT INTO t VALUES ('{stored}')"));
            let upsert =
                || db.put_text("at", "2026-01-01 10:00:00", &format!("mode: upsert, keys: at, commit: {commit}"));
            upsert().failed_with("no row would match");
            db.sql("UPDATE t SET at = datetime(at); INSERT INTO t VALUES ('2026-01-01 10:00:00.500000')");
            upsert().succeeded();
            assert_eq!(db.sql("SELECT count(*) FROM t"), "2");
        }
    });
}

#[test]
fn a_watermark_serves_no_rows_that_its_conditions_left_out() {
    on_each(&[Way::Sqlite], |db| {
        let read = |rows: &str| format!("{rows}, incremental: {{column: v, state: mark.json}}");
        db.sql("CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1, 9), (2, 3), (1, 20)");
        assert_eq!(db.get(&read("table: t, where: id = 1 AND v BETWEEN 0 AND 10")), "1|9");
        for wider in ["table: t", "table: t, where: id = 2", "query: SELECT * FROM t WHERE id > 0"] {
            db.run(&format!("got: {{type: read_database, connection: db, {}}}\n{OUT}", read(wider)))
                .failed_with("a read with `id = 1`");
        }
        assert_eq!(db.get(&read("table: t, where: v < 30 and id=1")), "1|20");
    });
}

#[test]
fn text_that_postgresql_would_change_is_refused() {
    on_postgres(|db| {
        db.sql("CREATE TABLE t (at timestamptz, v varchar(3), clock time(0), round numeric(5,-2), cash money, s text)");
        for (column, value, why) in [
            ("at", "03/04/2026 10:00", "starts with its year"),
            ("at", "now", "starts with its year"),
            ("at", "2026-04-03 10:00:00.1234567+02", "would be rounded"),
            ("v", "abc  ", "column `v`"),
            ("clock", "10:00:00.6", "column `clock`"),
            ("round", "1250", "would be rounded"),
            ("cash", "1.005", "would be rounded"),
            ("s", "a\0b", "cannot write t"),
        ] {
            db.put_text(column, value, "").failed_with(why);
        }
        for (column, value) in [("at", "2026-04-03T10:00:00.123456Z"), ("round", "1200.0"), ("cash", "1.250")] {
            db.put_text(column, value, "").succeeded();
        }
        assert_eq!(
            db.sql("SELECT count(*), max(at), max(round), max(cash)::numeric FROM t"),
            "3|2026-04-03 10:00:00.123456+00|1200|1.25"
        );
    });
}

#[test]
fn text_that_sqlite_would_make_a_number_is_refused() {
    on_each(SQLITE, |db| {
        db.sql("CREATE TABLE t (z STRING)");
        for value in ["007", "1.50", "1e3"] {
            db.put_text("z", value, "").failed_with("would be changed");
        }
        for value in ["7", "0x7"] {
            db.put_text("z", value, "").succeeded();
        }
        assert_eq!(db.sql("SELECT z FROM t"), "7 0x7");
    });
}

#[test]
fn odd_days_and_money_are_read_exactly_or_not_at_all() {
    on_postgres(|db| {
        for value in ["date '0044-03-15 BC'", "date 'infinity'", "timestamptz '-infinity'"] {
            db.run(&format!("got: {{type: read_database, connection: db, query: SELECT {value} AS d}}\n{OUT}"))
                .failed_with("column `d`");
        }
        let cash = db.get("query: \"SELECT '92233720368547758.07'::money AS m\"");
        assert_eq!(cash.replace(['"', '$', '|'], ""), "92233720368547758.07");
    });
}

#[test]
fn a_table_is_not_emptied_before_it_is_read() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        db.sql("CREATE TABLE t (id int, name text); CREATE TABLE u (t int); INSERT INTO t VALUES (1, 'a')");
        let copy = |source: &str, action: &str| {
            db.run(&format!(
                "got: {{type: read_database, connection: db, {source}}}
                 put: {{type: write_database, input: got, connection: db, table: t, commit: immediate, table_action: {action}}}"
            ))
        };
        assert!(copy("table: t", "truncate").stderr.contains("would empty t before"));
        let schema = if db.server.is_some() { "public" } else { "main" };
        assert!(
            copy(&format!("query: 'SELECT id FROM u, {schema}.\"t\" x'"), "replace")
                .stderr
                .contains("would empty t before")
        );
        db.sql("CREATE VIEW near AS SELECT * FROM t; CREATE VIEW far AS SELECT * FROM near");
        assert!(copy("table: far", "truncate").stderr.contains("would empty t before"));
        for emptying in ["DELETE FROM t", "truncate t", "'DROP TABLE IF EXISTS u, t'"] {
            assert!(
                copy("table: t", &format!("append, before_sql: {emptying}")).stderr.contains("would empty t before")
            );
        }
        assert_eq!(db.t(), "1|a");
        copy("table: t, where: id = 2", "append, before_sql: DELETE FROM t WHERE id = 3").succeeded();
        copy("query: 'SELECT 1 AS id, t FROM u ORDER BY 1, t', columns: {id: int32}", "truncate").succeeded();
    });
}

#[test]
fn a_watermark_outlives_new_columns_and_serves_one_source() {
    on_each(&[Way::Sqlite], |db| {
        let since = "incremental: {column: v, state: mark.json}";
        let fails = |options: &str, why| {
            db.run(&format!("got: {{type: read_database, connection: db, {options}, {since}}}\n{OUT}")).failed_with(why)
        };
        db.sql("CREATE TABLE t (id int, v int); CREATE TABLE u (id int, v int); INSERT INTO t VALUES (1, 9)");
        assert_eq!(db.get(&format!("table: t, {since}")), "1|9");
        db.sql("ALTER TABLE t ADD more int DEFAULT 0; INSERT INTO t VALUES (2, 9, 5)");
        assert_eq!(db.get(&format!("table: t, {since}")), "2|9|5");
        assert_eq!(db.get(&format!("table: t, {since}")), "");
        fails("table: u", "is the state of a read of t in db");
        db.sql("INSERT INTO t VALUES (3, 9, 5)");
        fails("table: t, columns: {id: int64, v: int64}", "the columns have changed");
        db.sql("DELETE FROM t WHERE id = 1");
        fails("table: t, columns: {id: int64, v: int64}", "the columns have changed");
    });
}

#[test]
fn a_document_that_wraps_its_records_is_no_row_of_nulls() {
    let db = Database::new(Way::Sqlite, None).unwrap();
    let read = |text: &str, options: &str| {
        db.write("in.json", text);
        db.run(&format!("got: {{type: read_file, path: in.json, columns: {{a: nullable int32}}, {options}}}\n{OUT}"))
    };
    let wrapped = r#"{"data":[{"a":1},{"a":2}]}"#;
    read(wrapped, "").failed_with("`records: data`");
    read(wrapped, "records: data").succeeded();
    assert_eq!(db.rows("out.csv"), "1 2");
    for text in [r#"{"A":1}"#, r#"[{"b":1}]"#, r#"{"b":1} {"a":1}"#] {
        read(text, "").succeeded();
    }
}

#[test]
fn a_row_may_come_before_its_parent() {
    on_all(|db| {
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name int REFERENCES t)");
        db.put("1,2 7,8 2,3 3,", "reject_columns: {}").succeeded();
        assert_eq!([db.t(), db.rows("bad.csv")], ["1|2 2|3 3|NULL", "7|8"]);
    });
}

#[test]
fn floats_and_endless_days_share_out_the_rows() {
    on_postgres(|db| {
        db.sql(
            "CREATE TABLE t (id int, f float8, d date); INSERT INTO t VALUES (1, 1, '-infinity'), (2, 2.5, '2020-01-01'), \
             (3, 'NaN', '2021-01-01'), (4, 2, 'infinity')",
        );
        for how in ["modulus, partition_column: f", "range, partition_column: d"] {
            db.run(&format!(
                "all: {{type: read_database, connection: db, table: t, partition: {how}}}
                 ids: {{type: copy, input: all, columns: id}}\ngot: {{type: sort, input: ids, keys: id}}\n{OUT}"
            ))
            .succeeded();
            assert_eq!(db.rows("out.csv"), "1 2 3 4");
        }
    });
}

#[test]
fn a_test_for_null_is_not_pushed_to_text_that_is_read_as_a_number() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        db.sql("CREATE TABLE t (id int, n text); INSERT INTO t VALUES (1, ''), (2, NULL), (3, '3')");
        db.run(&format!(
            "all: {{type: read_database, connection: db, table: t, columns: {{id: int32, n: nullable int32}}}}
             got: {{type: filter, input: all, where: n is null}}\n{OUT}"
        ))
        .failed_with("column `n`: the value is empty");
    });
}

fn emptying_t(db: &Database, heading: &str, source: &str) -> Ended {
    let stages = format!(
        "got: {{type: read_database, {source}}}
         put: {{type: write_database, input: got, connection: db, table: t, commit: immediate, table_action: truncate}}"
    );
    db.run_with(heading, &stages, "")
}

#[test]
fn a_table_is_not_emptied_before_another_connection_has_read_it() {
    on_all(|db| {
        db.sql("CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a')");
        let own = db.read("connections.yaml");
        let twin = own.replace("db:", "twin:").replace(", stands_for: oracle", "").replace("127.0.0.1", "localhost");
        db.write("connections.yaml", format!("{own}\n{}", twin.replace("=SQLite3;", "=SQLite3;Timeout=999;")));
        let schema = if db.is_postgres() { "public" } else { "main" };
        for (heading, table) in [("", "t".into()), ("rules: datastage", format!("{schema}.t"))] {
            let ended = emptying_t(db, heading, &format!("connection: twin, table: {table}"));
            assert!(ended.stderr.contains("would empty t before"), "{}", ended.stderr);
        }
        assert_eq!(db.t(), "1|a");
    });
}

#[test]
fn a_table_is_not_emptied_before_a_function_or_a_partition_has_read_it() {
    on_postgres(|db| {
        db.sql(
            "CREATE TABLE t (id int, name text) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
             INSERT INTO t VALUES (1, 'a'); CREATE SCHEMA old; CREATE TABLE old.u AS SELECT 2 AS id, 'b' AS name;
             CREATE FUNCTION near() RETURNS SETOF t LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT * FROM t; END';
             CREATE FUNCTION old.far() RETURNS bigint LANGUAGE sql RETURN (SELECT count(*) FROM near())",
        );
        for source in [
            "query: SELECT * FROM near()",
            "query: SELECT old.far() AS id",
            "table: part",
            "table: old.u, where: id NOT IN (SELECT id FROM t)",
        ] {
            let ended = emptying_t(db, "", &format!("connection: db, {source}"));
            assert!(ended.stderr.contains("before the job has read it"), "{source}: {}", ended.stderr);
        }
        assert_eq!(db.t(), "1|a");
        emptying_t(db, "", "connection: db, query: SELECT abs(id) AS id FROM old.u").succeeded();
        assert_eq!(db.t(), "2|NULL");
    });
}

#[test]
fn no_table_is_emptied_before_a_read_that_may_hide_it() {
    on_each(&[Way::Postgres], |db| {
        db.sql(
            "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a');
             CREATE FUNCTION any_of(text) RETURNS SETOF t LANGUAGE plpgsql
               AS $$BEGIN RETURN QUERY EXECUTE 'SELECT * FROM ' || $1; END$$;
             CREATE VIEW near AS SELECT * FROM any_of('t');
             CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE far (id int) SERVER s;
             CREATE FUNCTION compiled() RETURNS int LANGUAGE internal AS 'pg_backend_pid'",
        );
        for source in ["table: near", "table: far", "query: SELECT compiled() AS id", "query: SELECT id FROM t2@link"] {
            let ended =
                emptying_t(db, "", &format!("connection: db, {source}, columns: {{id: int32}}, before_sql: SELECT 1"));
            assert!(ended.stderr.contains("the job may read it"), "{source}: {}", ended.stderr);
        }
        db.run(
            "got: {type: read_database, connection: db, table: near}
             put: {type: write_database, input: got, connection: db, table: t, table_action: truncate}",
        )
        .succeeded();
        assert_eq!(db.t(), "1|a");
    });
}

#[test]
fn a_late_row_among_too_many_ties_is_not_passed_over() {
    on_each(&[Way::Sqlite], |db| {
        let since = "table: t, incremental: {column: v, state: mark.json}";
        let run = || {
            db.run(&format!(
                "all: {{type: read_database, connection: db, {since}}}
                 got: {{type: aggregator, input: all, columns: {{n: Count()}}}}\n{OUT}"
            ))
        };
        db.sql(
            "CREATE TABLE t (id int, v int); INSERT INTO t \
             WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 250005) SELECT id, 1 FROM n",
        );
        run().succeeded();
        assert_eq!(db.rows("out.csv"), "250005");
        db.sql("INSERT INTO t VALUES (0, 1)");
        run().failed_with("the new ones cannot be told");
        db.sql("UPDATE t SET v = 2 WHERE id = 0");
        // As many rows as before, but one of them is new.
        db.sql("UPDATE t SET id = -7 WHERE id = 7");
        run().failed_with("the new ones cannot be told");
        db.sql("UPDATE t SET id = 7 WHERE id = -7");
        assert_eq!(db.get(since), "0|2");
    });
}

#[test]
fn a_preview_lets_no_function_change_a_table() {
    on_postgres(|db| {
        db.sql(
            "CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a');
             CREATE FUNCTION take() RETURNS SETOF t LANGUAGE sql AS 'DELETE FROM t RETURNING *'",
        );
        db.job("", &format!("got: {{type: read_database, connection: db, query: SELECT * FROM take()}}\n{OUT}"));
        let ended = db.tutti("preview job.yaml got");
        assert!(ended.stderr.contains("read-only"), "{}", ended.stderr);
        assert_eq!(db.t(), "1|a");
    });
}

#[test]
fn an_incremental_read_does_not_lose_its_rows_to_a_part_of_them() {
    let db = Database::new(Way::Sqlite, None).unwrap();
    db.sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2), (3)");
    let run = |part: &str, more: &str| {
        db.run(&format!(
            "all: {{type: read_database, connection: db, table: t, incremental: {{column: id, state: mark.json}}}}
             made: {{type: transformer, input: all, add: {{n: id + 1}}}}
             bad: {{type: write_file, input: made.rejects, path: bad.csv}}
             got: {{input: made, {part}}}\n{OUT}\n{more}"
        ))
    };
    for part in ["type: head, rows: 1", "type: tail", "type: sample, percent: 50", "type: sample, every: 2"] {
        for ended in [run(part, ""), db.tutti("check job.yaml")] {
            assert!(ended.status == Some(2) && ended.stderr.contains("would be lost"), "{part}: {}", ended.stderr);
        }
        assert!(!db.path("mark.json").exists());
    }
    for (part, more, rows) in [
        ("type: head, rows: all", "", 3),
        ("type: head, rows: 1, partition_by: id", "", 3),
        ("type: head, rows: 1", "kept: {type: write_file, input: made, path: all.csv}", 1),
    ] {
        run(part, more).succeeded();
        assert_eq!(db.read("out.csv").lines().count(), 1 + rows);
        std::fs::remove_file(db.path("mark.json")).unwrap();
    }
}

#[test]
fn a_row_that_updates_nothing_is_refused() {
    on_all(|db| {
        db.sql("CREATE TABLE t (id int, name text); INSERT INTO t VALUES (1, 'a')");
        let own = "update_sql: 'UPDATE t SET name = :name WHERE id = :id'";
        for (turn, how) in ["commit: atomic", "if_repeated: all", own, "commit: immediate"].into_iter().enumerate() {
            let (options, before) = (format!("mode: update, keys: id, {how}"), db.t());
            db.put("2,lost", &options).failed_with("no row was updated");
            assert_eq!(db.t(), before);
            db.put(&format!("1,n{turn} 2,lost"), &format!("{options}, reject_columns: {{code: code}}")).succeeded();
            assert_eq!([db.t(), db.rows("bad.csv")], [format!("1|n{turn}"), "2|lost|02000".into()]);
        }
        let ended = db.put("2,lost", "mode: update, keys: id, commit: immediate, on_row_error: warn").succeeded();
        assert!(ended.stderr.contains("no row was updated"), "{}", ended.stderr);
        db.write("job.yaml", format!("rules: datastage\n{}", db.read("job.yaml").replace(", on_row_error: warn", "")));
        assert!(!db.tutti("run job.yaml").succeeded().stderr.contains("no row was updated"));
    });
}

#[test]
fn a_null_key_is_not_inserted_by_every_run() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        db.sql("CREATE TABLE t (id int, name text)");
        for how in ["upsert", "upsert, commit: immediate", "insert_new", "delete_then_insert"] {
            let options = format!("keys: name, mode: {how}");
            db.put("2,", &options).failed_with("the key `name` is null");
            db.put("1,a 2,", &format!("{options}, reject_columns: {{code: code}}")).succeeded();
            assert_eq!([db.t(), db.rows("bad.csv")], ["1|a", "2||22004"]);
        }
        db.write("job.yaml", format!("rules: datastage\n{}", db.read("job.yaml")));
        db.tutti("run job.yaml").succeeded();
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id"), "1 2");
    });
}

#[test]
fn a_column_or_table_named_like_a_call_hides_nothing() {
    on_each(&[Way::Sqlite, Way::Postgres], |db| {
        db.sql(
            "CREATE TABLE t (id int, name text); CREATE TABLE call (call int, exec text); INSERT INTO call VALUES (1, 'a');
             CREATE VIEW calls AS SELECT call AS id, exec AS name FROM call WHERE exec <> 'b'",
        );
        for source in ["table: calls", "query: 'SELECT c.call AS id, exec AS name FROM call c ORDER BY call'"] {
            emptying_t(db, "", &format!("connection: db, {source}")).succeeded();
            assert_eq!(db.t(), "1|a");
        }
    });
}
