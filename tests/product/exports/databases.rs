//! The database stages, on SQLite standing in for the database that they name.

use super::{exported, source, target};
use crate::Sandbox;

fn connector(name: &str, usage: &str) -> String {
    format!(
        "stage {name} OracleConnectorPX | set Password = /Connection/Password | set VariantName = 11
         set XMLProperties = <?xml version='1.0' encoding='UTF-16'?><Properties><Common><Context>1</Context></Common><Connection>\
         <Server>ORCL</Server><Username>#User#</Username><Password><![CDATA[{{iisenc}}hunter2]]></Password></Connection>\
         <Usage>{usage}<Session><ArraySize>2000</ArraySize><Novel>0</Novel></Session></Usage></Properties>"
    )
}

fn with_database(design: &str, files: &[(&str, &str)]) -> Sandbox {
    let sandbox = exported(design, files);
    sandbox.write("connections.yaml", "ORCL: {driver: sqlite, path: rows.db, stands_for: oracle}");
    sandbox.write("rows.db", "");
    sandbox
}

#[test]
fn connectors_load_reject_read_and_look_up() {
    let create = "<BeforeAfter>1<BeforeSQL>CREATE TABLE IF NOT EXISTS #table#␊(id INT PRIMARY KEY, city TEXT CHECK (city != 'bad'))\
        <FailOnError>1</FailOnError></BeforeSQL><AfterSQL><FailOnError>1</FailOnError></AfterSQL></BeforeAfter>";
    let load = format!(
        "job Load | param table 0 = cities | param User 0 = scott | {} | {} | col id integer | with KeyPosition = 1 | col city varchar
         {} | field LinkType = 3",
        connector("DB", &format!("<WriteMode>4</WriteMode><GenerateSQL>1</GenerateSQL><TableName>#table#</TableName>{create}")),
        source("cities", "DB"),
        target("bad", "DB", "set RejectConditions = SQLError | set RejectFromLink = 0 | col id integer")
    );
    let query = |text: &str| {
        format!(
            "<GenerateSQL>0</GenerateSQL><SQL><SelectStatement>{text}<Tables><Table>cities</Table></Tables></SelectStatement></SQL>"
        )
    };
    let read = format!(
        "job J | param User 0 = scott | {} | {} | stage L PxLookup | link ids Ids L | col id integer
         link found Each L | set lookup\\type = pxbridge | col city varchar | into | field LinkType = 2 | field LookupFail = continue | {}",
        connector("Ids", &query("SELECT id + 1 AS id FROM cities ORDER BY 1")),
        connector("Each", &query("SELECT city FROM cities WHERE id = ORCHESTRATE.id")),
        target("out", "L", "col id integer = ids.id | col city varchar = found.city")
    );
    let sandbox = with_database(&format!("{load} | {read}"), &[("cities.txt", "1,Oslo\n2,Rome\n3,bad\n2,Bonn\n")]);
    for (load, read) in [("J.isx --job Load", "J.xml --job J"), ("Load.yaml", "J.yaml")] {
        sandbox.tutti(&format!("run {load} --nodes 2")).succeeded();
        sandbox.tutti(&format!("run {read} --nodes 2")).succeeded();
        assert_eq!((sandbox.read("bad.out").as_str(), sandbox.read("out.out").as_str()), ("3\n", "2,Bonn\n3,\n"));
    }
}

#[test]
fn the_older_stages_load_and_read() {
    let login = "set server = ORCL | set dboptionssel = [dboptionssel=auto; >user=scott; >password=hunter2] | set tablename = [tablename=t; >table=]";
    let design = format!(
        "job Load | stage DB PxOracle | {} | col n integer | into | set operator = orawrite | set mode = replace | {login}
         job J | stage DB PxOracle | {}",
        source("rows", "DB"),
        target("out", "DB", &format!("set selection = table | set filter = n > 1 | {login} | col n integer"))
    );
    let sandbox = with_database(&design, &[("rows.txt", "1\n2\n")]);
    sandbox.tutti("run J.dsx --job Load").succeeded();
    sandbox.tutti("run J.yaml").succeeded();
    assert_eq!(sandbox.read("out.out"), "2\n");
    assert!(!sandbox.read("Load.yaml").contains("hunter2"));
}

#[test]
fn passwords_are_never_carried_over_and_settings_are_classified() {
    let design = |usage: &str| {
        let secrets =
            "param User 0 = scott | param Key 1 = hunter2 | param DB_PASSWORD 0 = hunter2 | param Login 0 = hunter2";
        let other = connector("Other", "<TableName>u</TableName>").replace("{iisenc}hunter2", "#Login#");
        let other = other.replace("ORCL", "jdbc:x://host.invalid/db;password=hunter2");
        let targets = [("a", "DB"), ("b", "Other")].map(|(name, from)| target(name, from, "col n integer")).join(" | ");
        format!(
            "job J | {secrets} | {} | {other} | {targets}",
            connector("DB", &format!("<TableName>t</TableName>{usage}"))
        )
    };
    let sandbox = exported(&design("<Logging><LogColumnValues modified='1'>1</LogColumnValues></Logging>"), &[]);
    let texts = [
        sandbox.read("J.yaml"),
        sandbox.tutti("check J.dsx --json").succeeded().stdout,
        sandbox.tutti("score J.dsx").stdout,
    ];
    assert!(texts.iter().all(|text| !text.contains("hunter2")), "{texts:?}");
    assert!(
        texts[0].contains("password: ${Login}") && texts[0].contains("password: ${ORCL_User_password}"),
        "{}",
        texts[0]
    );

    for (usage, message) in [
        ("<Newer>1</Newer>", "option `Usage/Newer`"),
        ("<Newer modified='1'>0</Newer>", "option `Usage/Newer`"),
        ("<Transaction><EndOfWave>1</EndOfWave></Transaction>", "option `EndOfWave`"),
        ("<ReadMode>1</ReadMode>", "option `ReadMode` = `1`"),
        ("<Unclosed>", "stage `DB`"),
    ] {
        let ended = exported(&design(usage), &[]).tutti("check J.dsx --json");
        assert!(ended.status == Some(2) && ended.stdout.contains(message), "{message}\n{}", ended.stdout);
    }
}

#[test]
fn the_classes_of_setting_are_documented() {
    let page = include_str!("../../../docs/compatibility.md");
    let names = tutti_datastage::CONNECTOR_SETTINGS.iter().flat_map(|names| names.split_whitespace());
    assert_eq!(names.filter(|name| !page.contains(&format!("`{name}`"))).collect::<Vec<_>>(), [""; 0]);
}

fn settings_of(name: &str, kind: &str, connection: &str, usage: &str) -> String {
    format!(
        "stage {name} {kind}ConnectorPX | set XMLProperties = <Properties><Connection>{connection}</Connection><Usage>{usage}</Usage></Properties>"
    )
}

#[test]
fn netezza_drops_columns_updates_some_and_runs_its_sql_once() {
    let netezza =
        |usage: &str| settings_of("DB", "Netezza", "<DataSource>NZ</DataSource><Database>sales</Database>", usage);
    let rows =
        format!("{} | col id integer | col city varchar | col note varchar | col spare integer", source("rows", "DB"));
    let loading = "<TableName>t</TableName><UnmatchedLinkColumnAction>1</UnmatchedLinkColumnAction>";
    let create =
        "<BeforeSQL>CREATE TABLE t (id INT, city TEXT, note TEXT); INSERT INTO t VALUES (1, 'old', 'kept')</BeforeSQL>";
    let upsert = format!(
        "<WriteMode>3</WriteMode>{loading}<KeyColumns>id</KeyColumns><UpdateColumns>city</UpdateColumns>\
         <UseUniqueKeyColumn>0</UseUniqueKeyColumn><BeforeAfterSQL>1{create}</BeforeAfterSQL>"
    );
    let script = "<WriteMode>6</WriteMode><UserDefinedSQL>UPDATE t SET id = id + 10</UserDefinedSQL>";
    let read = "<GenerateSQL>1</GenerateSQL><TableName>t WHERE id > 0</TableName><OtherClause>ORDER BY id DESC</OtherClause>\
        <TypeMismatchActionSource>1</TypeMismatchActionSource><MismatchReportingActionSource>2</MismatchReportingActionSource>";
    let out = target("out", "DB", "col id integer | col city varchar | col note varchar");
    let design = format!(
        "job Load | {} | {rows} | job Script | {} | {rows} | job J | {} | {out}",
        netezza(&upsert),
        netezza(script),
        netezza(read)
    );
    let sandbox = with_database(&design, &[("rows.txt", "1,Oslo,new,0\n2,Rome,new,0\n")]);
    sandbox.write("connections.yaml", "NZ/sales: {driver: sqlite, path: rows.db, stands_for: netezza}");
    for job in ["J.dsx --job Load", "Script.yaml", "J.xml --job J"] {
        sandbox.tutti(&format!("run {job} --nodes 2")).succeeded();
    }
    assert_eq!(sandbox.read("out.out"), "12,Rome,new\n11,Oslo,kept\n");

    for (usage, message) in [
        (format!("<WriteMode>4</WriteMode>{loading}<KeyColumns>id</KeyColumns>"), "`WriteMode` = `4`"),
        (script.replace("id + 10", "(SELECT MAX(id) FROM TWT)"), "reads the work table"),
    ] {
        let ended = exported(&format!("job J | {} | {rows}", netezza(&usage)), &[]).tutti("check J.dsx --json");
        assert!(ended.status == Some(2) && ended.stdout.contains(message), "{message}\n{}", ended.stdout);
    }
}

#[test]
fn stages_that_reach_different_tables_have_different_connections() {
    let connections = [
        (
            "JDBC",
            "<URL>jdbc:sqlserver://h.invalid;password=hunter2;databaseName=a</URL>",
            "jdbc:sqlserver://h.invalid;databaseName=a",
        ),
        ("JDBC", "<URL>jdbc:x://h.invalid/?db=b&amp;token=hunter2</URL>", "jdbc:x://h.invalid/;db=b"),
        (
            "JDBC",
            "<URL>jdbc:db2://h.invalid:1/c:password=hunter2;currentSchema=s;</URL>",
            "jdbc:db2://h.invalid:1/c;currentSchema=s",
        ),
        ("Teradata", "<Server>td</Server><Database>d</Database>", "td/d"),
        ("Oracle", "<Server>ORCL</Server><Username>hr</Username>", "ORCL"),
        ("Oracle", "<Server>ORCL</Server><Username>scott</Username>", "scott@ORCL"),
    ];
    let stage = |(at, (kind, connection, _)): (usize, &(&str, &str, &str))| {
        let out = target(&format!("out{at}"), &format!("DB{at}"), "col n integer");
        format!("{} | {out}", settings_of(&format!("DB{at}"), kind, connection, "<TableName>t</TableName>"))
    };
    let stages: Vec<_> = connections.iter().enumerate().map(stage).collect();
    let yaml = exported(&format!("job J | {}", stages.join(" | ")), &[]).read("J.yaml");
    let named: Vec<_> = yaml.lines().filter_map(|line| line.trim().strip_prefix("connection: ")).collect();
    assert_eq!(named, connections.map(|(.., name)| name));
    assert!(!yaml.contains("hunter2"));
}

#[test]
fn the_drs_greenplum_and_hive_connectors_load_and_read() {
    for (kind, dialect) in [("DRS", "odbc"), ("Greenplum", "greenplum"), ("Hive", "hive")] {
        let stage = |usage: &str| {
            connector("DB", &format!("<GenerateSQL>1</GenerateSQL><TableName>t</TableName>{usage}"))
                .replace("Oracle", kind)
        };
        let (columns, user) = ("col id integer | with KeyPosition = 1 | col city varchar", "param User 0 = scott");
        let load = |job: &str, mode: u8| {
            format!(
                "job {job} | {user} | {} | {} | {columns}",
                stage(&format!("<WriteMode>{mode}</WriteMode>")),
                source(job, "DB")
            )
        };
        let read = format!("job J | {user} | {} | {}", stage(""), target("out", "DB", columns));
        let design = [load("Add", 0), load("Change", 1), load("Remove", 2), read].join(" | ");
        let files =
            [("Add.txt", "1,Oslo\n2,Rome\n3,Bern\n"), ("Change.txt", "2,Bonn\n4,Riga\n"), ("Remove.txt", "1,x\n")];
        let sandbox = exported(&design, &files);
        sandbox.write("connections.yaml", format!("db: {{driver: sqlite, path: rows.db, stands_for: {dialect}}}"));
        let database = rusqlite::Connection::open(sandbox.path("rows.db")).unwrap();
        database.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, city TEXT)").unwrap();
        for job in ["Add", "Change", "Remove", "J"] {
            sandbox.tutti(&format!("run J.dsx --job {job} --nodes 1")).succeeded();
        }
        assert_eq!(sandbox.read("out.out"), "2,Bonn\n3,Bern\n", "{kind}");
    }
}
