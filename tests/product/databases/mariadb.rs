//! A database whose definitions commit, whose UPDATE counts only changes, and whose savepoints do not nest by name.

use std::process::{Command, Stdio};

use super::server::free_port;
use super::types::VALUES;
use super::{Database, has_odbc_driver};
use crate::prerequisites::skip;
use crate::sandbox::{Sandbox, eventually};

const SERVER: &str = "/usr/sbin/mariadbd";

#[test]
fn mariadb_takes_every_type_and_mode() {
    if !std::fs::exists(SERVER).unwrap() || !has_odbc_driver("MariaDB Unicode") {
        return skip("MariaDB");
    }
    let (home, port, mut server) = (Sandbox::new(), free_port(), Command::new(SERVER));
    server.args(["--no-defaults", "--skip-grant-tables", "--user=root", "--bind-address=127.0.0.1", "--socket=socket"]);
    server.args(["--character-set-server=utf8mb4", "--innodb-log-file-size=4M", &format!("--port={port}")]);
    server.arg(format!("--datadir={}", home.path("").display()));
    let _server = home.launch(server);
    let ask = |statements: &str| {
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "-BN", "-h127.0.0.1", &format!("-P{port}"), "-e", statements]);
        let output = client.stderr(Stdio::null()).output().unwrap();
        output
            .status
            .success()
            .then(|| String::from_utf8(output.stdout).unwrap().trim().replace('\t', "|").replace('\n', " "))
    };
    eventually("MariaDB to start", || ask("CREATE DATABASE d"));
    let sql = |statements: &str| ask(&format!("USE d; {statements}")).unwrap();
    let db = Database { sandbox: Sandbox::new(), server: None, name: String::new() };
    let string = format!("Driver=MariaDB Unicode;Server=127.0.0.1;Port={port};Database=d");
    db.write("connections.yaml", format!("db: {{driver: odbc, connection_string: '{string}'}}"));

    // It has no infinity or NaN.
    let types = || VALUES.iter().filter(|(_, values)| !values.contains(&"NaN")).enumerate();
    let columns: String = types().map(|(at, (ty, _))| format!(", c{at}: 'nullable {ty}'")).collect();
    let row = |id: usize| {
        format!("{id}{}\n", types().map(|(_, (_, own))| format!(",{}", own.get(id).unwrap_or(&""))).collect::<String>())
    };
    db.write("in.csv", (0..4).map(row).collect::<String>());
    db.run(&format!(
        "in: {{type: read_file, path: in.csv, header: false, columns: {{id: int32{columns}}}}}
         sent: {{type: write_file, input: in, path: sent.csv}}
         put: {{type: write_database, input: in, connection: db, table: every, table_action: create}}"
    ))
    .succeeded();
    db.run(&format!(
        "got: {{type: read_database, connection: db, query: SELECT * FROM every ORDER BY id, columns: {{id: int32{columns}}}}}
         out: {{type: write_file, input: got, path: got.csv}}"
    ))
    .succeeded();
    assert_eq!(db.read("got.csv"), db.read("sent.csv"));

    sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3)); CREATE TABLE child (id int REFERENCES t (id))");
    for (rows, options, expected) in [
        ("1,a 2,b 1,c 3,long", "reject_columns: {}", "1|a 2|b"),
        ("1,a 2,x 3,c", "mode: upsert, keys: id, reject_columns: {}", "1|a 2|x 3|c"),
        ("1,a 4,d 2,y", "mode: insert_then_update, keys: id, commit: immediate", "1|a 2|y 3|c 4|d"),
        ("1,z 5,e", "mode: insert_new, keys: id", "1|a 2|y 3|c 4|d 5|e"),
        ("1, 3, 5,", "mode: delete, keys: id", "2|y 4|d"),
    ] {
        db.put(rows, options).succeeded();
        assert_eq!(sql("SELECT * FROM t ORDER BY id"), expected, "{options}");
    }
    let since = |more: &str| {
        db.run(&format!(
            "got: {{type: read_database, connection: db, table: t, incremental: {{column: id, state: mark, {more}}}}}
             out: {{type: write_file, input: got, path: new.csv}}"
        ))
    };
    assert!(since("").stderr.contains("add `overlap:`"));
    since("overlap: 1").succeeded();
    sql("INSERT INTO t VALUES (3, 'c')");
    since("overlap: 1").succeeded();
    assert_eq!(db.rows("new.csv"), "3|c");
    sql("DELETE FROM t WHERE id = 3");
    db.write("in.csv", "id,name\n7,\"abc  \"\n");
    db.run("in: {type: read_file, path: in.csv}\nput: {type: write_database, input: in, connection: db, table: t}")
        .failed_with("the column keeps 3 characters");
    db.put("7,a", "table_action: replace").failed_with("could not be all or nothing");
    db.put("7,a 7,b", "table_action: truncate").failed_with("Duplicate entry");
    assert_eq!(sql("INSERT INTO child VALUES (2); SELECT * FROM t ORDER BY id"), "2|y 4|d");
    db.write("in.csv", "id\n8\n");
    db.run(
        "in: {type: read_file, path: in.csv}
         children: {type: write_database, input: in, connection: db, table: child, table_action: truncate}
         parents: {type: write_database, input: in, connection: db, table: t, table_action: truncate}",
    )
    .succeeded();
    assert_eq!(sql("SELECT * FROM t, child; SHOW TABLES"), "8|NULL|8 child every t");
}
