//! Modes, table actions, rejects and scripts.

use std::collections::BTreeMap;

use super::{Database, on_all, on_postgres};

const IN: &str = "in: {type: read_file, path: in.csv, columns: {id: int32, name: nullable string}}";

impl Database<'_> {
    /// Writes `id,name` rows to the table `t`, and the rejects, if `options` name any, to a file.
    pub(super) fn put(&self, rows: &str, options: &str) -> crate::Ended {
        self.write(
            "in.csv",
            format!("id,name\n{}", rows.split_whitespace().map(|row| format!("{row}\n")).collect::<String>()),
        );
        let rejects = if options.contains("reject_columns") {
            "bad: {type: write_file, input: put.rejects, path: bad.csv}"
        } else {
            ""
        };
        self.run(&format!(
            "{IN}\nput: {{type: write_database, input: in, connection: db, table: t, {options}}}\n{rejects}"
        ))
    }

    pub(super) fn t(&self) -> String {
        self.sql("SELECT id, name FROM t ORDER BY id, name")
    }
}

#[test]
fn each_mode_does_what_taking_the_rows_in_turn_would() {
    on_all(|db| {
        let (mut random, mut model) = (fastrand::Rng::with_seed(11), BTreeMap::new());
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(9))");
        let modes = ["upsert", "update", "delete", "insert_new", "insert_then_update", "delete_then_insert"];
        for (turn, mode) in modes.iter().cycle().take(12).enumerate() {
            let winner = ["last", "all", "first", "all"][(turn + turn / 6) % 4];
            let rows: Vec<(u32, String)> = (0..50).map(|row| (random.u32(..60), format!("{turn}-{row}"))).collect();
            let is_used = |at: usize| match winner {
                "first" => rows[..at].iter().all(|other| other.0 != rows[at].0),
                "last" => rows[at + 1..].iter().all(|other| other.0 != rows[at].0),
                _ => true,
            };
            for (id, name) in (0..rows.len()).filter(|&at| is_used(at)).map(|at| rows[at].clone()) {
                match (*mode, model.contains_key(&id)) {
                    ("delete", _) => drop(model.remove(&id)),
                    ("update", false) | ("insert_new", true) => {}
                    _ => drop(model.insert(id, name)),
                }
            }
            let commit = if turn < 6 { "atomic" } else { "immediate" };
            let text: String = rows.iter().map(|(id, name)| format!("{id},{name} ")).collect();
            let unmatched = if *mode == "update" { ", reject_when: sql_error" } else { "" };
            db.put(&text, &format!("mode: {mode}, keys: id, if_repeated: {winner}, commit: {commit}{unmatched}"))
                .succeeded();
            let expected: Vec<String> = model.iter().map(|(id, name)| format!("{id}|{name}")).collect();
            assert_eq!(db.t(), expected.join(" "), "{mode}, {winner}, {commit}");
        }
        db.put("1,a 2,b 1,c", "mode: upsert, keys: id").failed_with("more than one row has id = \"1\"");
        db.write("in.csv", "id,name\n7,a\n007,b\n");
        db.run(
            "in: {type: read_file, path: in.csv}
             put: {type: write_database, input: in, connection: db, table: t, mode: upsert, keys: id}",
        )
        .failed_with("have the same key in the table, with id = \"7\"");
        assert_eq!(db.tables(), "t");
    });
}

#[test]
fn a_failure_undoes_the_table_action_and_the_scripts() {
    on_all(|db| {
        db.put("1,a", "table_action: append").failed_with("has no table t");
        db.put("1,a", "table_action: create, keys: id").succeeded();
        db.put("1,a", "table_action: create").failed_with("already exists");
        db.sql("CREATE TABLE log (what varchar(20))");
        let scripts = "before_sql: \"INSERT INTO log SELECT 'a;' || count(*) FROM t; INSERT INTO log VALUES ('b');\", \
                       after_sql: \"INSERT INTO log SELECT 'c' || count(*) FROM t\"";
        for action in ["truncate", "replace", "create_if_missing"] {
            db.put("2,b 2,c", &format!("table_action: {action}, keys: id, {scripts}")).failed_with("cannot write t");
            db.put("2,b x,c", &format!("table_action: {action}, keys: id, {scripts}")).failed_with("line 3");
        }
        db.put("2,b", "after_sql: DELETE FROM nowhere").failed_with("`after_sql` failed at `DELETE FROM nowhere`");
        assert_eq!([db.t(), db.sql("SELECT * FROM log"), db.tables()], ["1|a", "", "log t"]);
        db.put("", &format!("table_action: truncate, {scripts}")).succeeded();
        assert_eq!([db.t(), db.sql("SELECT * FROM log ORDER BY 1")], ["", "a;1 b c0"]);
        db.put("5,e", "before_sql: 'DROP TABLE t; CREATE TABLE t (name text, id bigint, more int)'").succeeded();
        db.run("only: {type: write_database, connection: db, before_sql: UPDATE t SET id = id + 1}").succeeded();
        assert_eq!(db.t(), "6|e");
    });
}

pub(super) const FAMILY: &str = "CREATE TABLE parent (id int PRIMARY KEY, name text); \
                      CREATE TABLE child (id int REFERENCES parent ON DELETE CASCADE, name text CHECK (name <> 'no')); \
                      INSERT INTO parent VALUES (9, 'old'); INSERT INTO child VALUES (9, 'old')";

#[test]
fn linked_tables_are_filled_in_the_order_of_their_keys() {
    on_all(|db| {
        db.sql(FAMILY);
        db.write("parents.csv", "id,name\n1,a\n2,b\n2,again\n");
        db.write("in.csv", "id,name\n1,x\n9,orphan\n2,no\n2,y\n");
        let children = "put: {type: write_database, input: in, connection: db, table: child, table_action: truncate}";
        let parents = "parents: {type: read_file, path: parents.csv}
                       first: {type: write_database, input: parents, connection: db, table: parent, table_action: truncate}
                       errors: {type: write_database, input: first.rejects, connection: db, table: errors, table_action: replace}";
        db.run(parents).failed_with("cannot empty parent, since child has rows");
        db.run(&format!("{IN}\n{children}\n{parents}")).failed_with("cannot write child");
        assert_eq!(db.sql("SELECT * FROM parent UNION ALL SELECT * FROM child"), "9|old 9|old");
        let ended = db
            .run(&format!("{IN}\n{children}\n{parents}\nbad: {{type: write_file, input: put.rejects, path: bad.csv}}"))
            .succeeded();
        assert_eq!(
            db.sql("SELECT * FROM parent UNION ALL SELECT * FROM child ORDER BY 2"),
            "1|a 2|b 1|x 2|y",
            "{}",
            ended.stderr
        );
        assert_eq!(db.sql("SELECT id, name FROM errors"), "2|again");
        let bad = db.read("bad.csv").to_lowercase();
        let lines: Vec<&str> = bad.lines().collect();
        assert!(
            lines[1].starts_with("9,orphan,23") && lines[1].contains("foreign key") && lines[2].starts_with("2,no,23"),
            "{bad}"
        );
        assert_eq!((lines.len(), db.tables()), (3, "child errors parent".into()));
    });
}

#[test]
fn refused_rows_are_rejected_with_the_reason_and_the_others_are_written() {
    on_all(|db| {
        db.sql("CREATE TABLE t (id int PRIMARY KEY CHECK (id % 97 <> 0), name text NOT NULL)");
        let rows: String = (1..300).map(|id| format!("{id},{} ", if id == 50 { "" } else { "n" })).collect();
        for commit in ["atomic", "immediate"] {
            db.put(
                &format!("{rows} 7,twice"),
                &format!("table_action: truncate, commit: {commit}, reject_columns: {{}}"),
            )
            .succeeded();
            assert_eq!([db.rows("bad.csv"), db.sql("SELECT count(*) FROM t")], ["50| 97|n 194|n 291|n 7|twice", "295"]);
            let options = format!(
                "mode: update, keys: id, commit: {commit}, reject_when: not_updated, reject_columns: {{text: why}}"
            );
            db.put("1,new 97,none", &options).succeeded();
            assert_eq!(
                [db.rows("bad.csv"), db.sql("SELECT name FROM t WHERE id = 1")],
                ["97|none|no row was updated", "new"]
            );
        }
        db.put("1000,a 1,b 2,c", "max_rejects: 1, reject_columns: {}").failed_with("`max_rejects` is 1");
        assert_eq!([db.rows("bad.csv"), db.sql("SELECT count(*) FROM t")], ["1|b 2|c", "295"]);
    });
}

#[test]
fn values_and_parameters_never_become_sql() {
    on_all(|db| {
        let (evil, odd) = ("x');DROP/**/TABLE\"t\";--", "a\"b;c");
        db.sql("CREATE TABLE t (id int, name text)");
        db.write("in.csv", "id,name\n1,o'k?\n");
        let stages = format!(
            "{IN}
             own: {{type: write_database, input: in, connection: db, sql: \"INSERT INTO t VALUES (:id, ORCHESTRATE.NAME); \
                   INSERT INTO t VALUES (${{n}} + 1, ${{evil}}) -- ${{no}}\", after_sql: \"INSERT INTO t VALUES (9, '<''${{evil}}>$${{x}}')\"}}
             new: {{type: write_database, input: in, connection: db, table: '${{odd}}', table_action: create, columns: {{'sel\"ect': id}}}}"
        );
        db.run_with(
            "parameters: {n: {type: int32, default: 2}, evil: a, odd: b}",
            &stages,
            &format!("-p evil={evil} -p odd={odd}"),
        )
        .succeeded();
        assert_eq!(db.t(), format!("1|o'k? 3|{evil} 9|<'{evil}>${{x}}"));
        assert_eq!(db.sql("SELECT \"sel\"\"ect\" FROM \"a\"\"b;c\""), "1");
    });
}

#[test]
fn procedures_and_blocks_run_for_each_row() {
    on_postgres(|db| {
        db.sql("CREATE TABLE t (id int, name text); CREATE PROCEDURE add(n int, s text) LANGUAGE sql AS 'INSERT INTO t VALUES (n, s)'");
        db.put("1,a 2,", "sql: 'CALL add(?, ?)'").succeeded();
        let block = "DECLARE n int := :id * 10; BEGIN IF n > 35 THEN RAISE EXCEPTION ''too big''; END IF; CALL add(n, :name); END;";
        for commit in ["atomic", "immediate"] {
            db.put("3,c 4,d", &format!("sql: '{block}', commit: {commit}, reject_columns: {{code: code}}")).succeeded();
            assert_eq!(db.rows("bad.csv"), "4|d|P0001");
        }
        assert_eq!(db.t(), "1|a 2|NULL 30|c 30|c");
    });
}

#[test]
fn defaults_are_given_in_the_order_of_the_rows() {
    on_postgres(|db| {
        db.sql("CREATE TABLE t (serial int GENERATED ALWAYS AS IDENTITY, id int, name text)");
        db.write("in.csv", format!("id,name\n{}", (1..=500).map(|id| format!("{id},a\n")).collect::<String>()));
        db.run_with(
            "",
            &format!("{IN}\nput: {{type: write_database, input: in, connection: db, table: t}}"),
            "--block-bytes 200",
        )
        .succeeded();
        assert_eq!(db.sql("SELECT count(*) FROM t WHERE serial = id"), "500");
    });
}

#[test]
fn a_large_load_is_staged_by_each_partition_and_published_whole() {
    super::on_each(&[super::Way::Postgres], |db| {
        db.sql("CREATE TABLE t (serial serial, id int PRIMARY KEY, name text)");
        db.write("in.csv", format!("id,name\n{}", (1..=90_000).map(|id| format!("{id},a\n")).collect::<String>()));
        let load = |options: &str| {
            let stages = format!("{IN}\nput: {{type: write_database, input: in, connection: db, table: t, {options}}}");
            db.run_with("", &stages, "--block-bytes 20000")
        };
        load("mode: insert").succeeded();
        load("mode: insert").failed_with("duplicate key");
        db.sql("UPDATE t SET name = 'b'");
        load("mode: upsert, keys: id").succeeded();
        assert_eq!([db.sql("SELECT count(*) FROM t WHERE serial = id AND name = 'a'"), db.tables()], ["90000", "t"]);
    });
}
