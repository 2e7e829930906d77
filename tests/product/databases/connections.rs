//! Finding a connection, keeping its secrets, and checking a job without one.

use super::server::{PASSWORD, Server};
use super::{Database, Way, on_each};

const ASK: &str =
    "got: {type: read_database, connection: db, query: SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()}
                   out: {type: write_file, input: got, path: out.csv}";

#[test]
fn a_job_finds_the_connections_of_its_project() {
    let sandbox = crate::Sandbox::new();
    sandbox.write("shop/project.yaml", "project: shop");
    sandbox.write(
        "shop/connections.yaml",
        format!("db: {{driver: sqlite, path: {}}}", sandbox.path("db.sqlite").display()),
    );
    let database = rusqlite::Connection::open(sandbox.path("db.sqlite")).unwrap();
    database.execute_batch("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (7)").unwrap();
    let job = "stages:
  in: {type: read_database, connection: db, table: t}
  out: {type: write_file, input: in, path: out.csv}";
    sandbox.write("shop/jobs/daily/copy.yaml", job);
    sandbox.tutti("run copy --project shop").succeeded();
    assert_eq!(sandbox.read("out.csv"), "n\n7\n");
}

#[test]
fn tls_checks_the_server_unless_told_not_to() {
    on_each(&[Way::Postgres], |db| {
        let server = db.server.unwrap();
        db.write("authority.pem", &server.certificate);
        let ask = |options: &str| {
            let login = "database: postgres, user: tester, password: {file: password}";
            let port = if options.contains("url") { String::new() } else { format!("port: {},", server.port) };
            db.write("connections.yaml", format!("db: {{driver: postgresql, {login}, {port} {options}}}"));
            db.run(ASK)
        };
        for (options, is_encrypted) in [
            ("host: localhost, ca_file: authority.pem", "true"),
            ("host: 127.0.0.1, tls: encrypt", "true"),
            ("host: localhost", "false"),
        ] {
            ask(options).succeeded();
            assert_eq!(db.rows("out.csv"), is_encrypted);
        }
        ask("host: localhost, tls: verify").failed_with("ca_file");
        ask("host: 127.0.0.1, ca_file: authority.pem").failed_with("not valid for name");
        ask(&format!("url: 'postgresql://localhost:{}?sslmode=verify-full'", server.port)).failed_with("ca_file");
    });
}

#[test]
fn a_server_may_be_its_own_authority() {
    let Some(server) = Server::with_certificate(rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained)) else {
        return;
    };
    let db = Database::new(Way::Postgres, Some(&server)).unwrap();
    let ask = |host: &str, authority: &str| {
        let login = format!("port: {}, database: postgres, user: tester, password: {{file: password}}", server.port);
        db.write("authority.pem", authority);
        db.write(
            "connections.yaml",
            format!("db: {{driver: postgresql, host: {host}, {login}, ca_file: authority.pem}}"),
        );
        db.run(ASK)
    };
    ask("localhost", &server.certificate).succeeded();
    assert_eq!(db.rows("out.csv"), "true");
    ask("127.0.0.1", &server.certificate).failed_with("not valid for name");
    ask("localhost", &Server::shared().unwrap().certificate).failed_with("invalid peer certificate");
}

#[test]
fn a_password_stays_out_of_files_and_messages() {
    on_each(&[Way::Postgres], |db| {
        let printed = db.run(ASK).succeeded().stderr + &db.tutti("score job.yaml").succeeded().stdout;
        assert!(!printed.contains(PASSWORD));
        db.write("password", "wrong-one");
        assert!(!db.run(ASK).failed_with("password authentication failed").stderr.contains("wrong-one"));
        for stated in ["password: hunter2", "url: 'postgresql://me:hunter2@localhost/db'"] {
            db.write("connections.yaml", format!("db:\n  driver: postgresql\n  {stated}\n"));
            let stderr = db.run(ASK).stderr;
            assert!(
                stderr.contains("connections.yaml, line 3: a password may not") && !stderr.contains("hunter2"),
                "{stderr}"
            );
        }
        db.write("connections.yaml", "db: {driver: postgresql, host: localhost, password: {env: NO_SUCH_VARIABLE}}");
        db.run(ASK).failed_with("NO_SUCH_VARIABLE is not set");
    });
}

#[test]
fn a_job_is_checked_as_far_as_its_database_can_be_seen() {
    let db = Database::new(Way::Sqlite, None).unwrap();
    let check = |connection: &str, column: &str| {
        let stages = format!(
            "got: {{type: read_database, connection: {connection}, table: t, columns: {{id: int32}}}}
             named: {{type: lookup, input: got, references: [{{sparse: {{connection: {connection}, table: t, columns: {{id: int32, name: string}}}}, keys: id}}]}}
             put: {{type: write_database, input: named, connection: {connection}, table: t, mode: upsert, keys: {column}}}"
        );
        db.job("", &stages);
        db.tutti("check job.yaml --json").stdout
    };
    for (connection, deferred) in
        [("nowhere", "the connection `nowhere` is not defined"), ("db", "db.sqlite does not exist")]
    {
        let report = check(connection, "id");
        assert!(report.contains("\"runnable\":true") && report.contains(deferred), "{report}");
        assert!(check(connection, "idd").contains("unknown column `idd`"));
    }
    assert!(!db.path("db.sqlite").exists());
    db.sql("CREATE TABLE t (id int, nam text)");
    assert!(check("db", "id").contains("unknown column `name`"));
}

#[test]
fn a_stages_password_is_not_recorded_however_it_is_given() {
    let db = Database::new(Way::Sqlite, None).unwrap();
    db.sql("CREATE TABLE t (id int)");
    for (heading, password, arguments) in [
        ("", "zebra-41", ""),
        ("parameters: {word: zebra-42}", "'${word}'", ""),
        ("parameters: {one: a, two: b}", "'${one}${two}'", "-p one=zebra-43 -p two=zebra-44"),
    ] {
        let login = format!("connection: db, table: t, password: {password}");
        for stages in [
            format!("got: {{type: read_database, {login}}}\nout: {{type: write_file, input: got, path: out.csv}}"),
            format!("put: {{type: write_database, {login}, commit: immediate, table_action: truncate}}"),
        ] {
            db.run_with(heading, &stages, arguments).succeeded();
            let files = std::fs::read_dir(db.path("../home")).unwrap().map(|entry| entry.unwrap().path());
            let stored: Vec<u8> =
                files.filter(|path| path.is_file()).flat_map(|path| std::fs::read(path).unwrap()).collect();
            let stored = String::from_utf8_lossy(&stored);
            assert!(stored.contains("password: ") && !stored.contains("zebra"), "{stages}");
        }
    }
}
