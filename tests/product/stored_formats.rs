//! What an earlier release stored must open and go on being used, and what a later one stored must be left alone.

use std::fs;
use std::path::Path;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/state_1");
/// Where the fixture's project was when it was made.
const MADE_IN: &str = "/srv/shop";
const HISTORY: &str = "../home/runs.sqlite";

fn copy(from: &Path, to: &Path, project: &str) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match fs::read_to_string(&from) {
            _ if from.is_dir() => copy(&from, &to, project),
            Ok(text) => fs::write(to, text.replace(MADE_IN, project)).unwrap(),
            Err(_) => fs::write(to, fs::read(from).unwrap()).unwrap(),
        }
    }
}

/// The fixture as if it had been made here. Since then, the till has had a late sale of the last day and a new one.
fn restored() -> Sandbox {
    let sandbox = Sandbox::new();
    let project = sandbox.path("").canonicalize().unwrap().display().to_string();
    copy(&Path::new(FIXTURE).join("shop"), &sandbox.path(""), &project);
    copy(&Path::new(FIXTURE).join("home"), &sandbox.path("../home"), &project);
    let moved = "UPDATE definitions SET start = replace(start, ?, ?)";
    Connection::open(sandbox.path(HISTORY)).unwrap().execute(moved, [MADE_IN, &project]).unwrap();
    let sales = "CREATE TABLE sales (item text, day int);
        INSERT INTO sales VALUES ('tea', 1), ('jam', 2), ('oil', 2), ('rye', 3)";
    Connection::open(sandbox.path("till.db")).unwrap().execute_batch(sales).unwrap();
    sandbox
}

fn answers(sandbox: &Sandbox, question: &str) -> Vec<Value> {
    let printed = sandbox.tutti(&format!("{question} --json")).succeeded().stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn runs(sandbox: &Sandbox) -> Value {
    let brief = |run: &Value| json!([run["id"], run["job"], run["status"], run["parent"]]);
    answers(sandbox, "runs list").iter().rev().map(brief).collect()
}

fn first_runs() -> Value {
    json!([
        [1, "nightly", "failed", null],
        [2, "load", "succeeded", 1],
        [3, "prices", "failed", 1],
        [4, "pair", "failed", null]
    ])
}

#[test]
fn the_first_history_is_read_whole() {
    let sandbox = restored();
    assert_eq!(runs(&sandbox), first_runs());
    let [nightly, load, prices, pair] =
        [1, 2, 3, 4].map(|run| answers(&sandbox, &format!("runs show {run}")).remove(0));
    let outcomes = nightly["report"]["activities"].as_array().unwrap().iter().map(|own| own["outcome"].clone());
    assert_eq!(Value::from_iter(outcomes), json!(["ok", "ok", "failed"]));
    assert_eq!([&load["user"], &load["project"], &load["parameters"][0]["value"]], ["operator", "shop", "north"]);
    assert_eq!(load["report"]["stages"][3]["rows_out"], 2);
    assert_eq!(load["log"][0]["message"], "key:1 item:tea day:1");
    assert_eq!(prices["error"]["stage"], "list");
    assert_eq!(pair["report"]["error"]["reason"], "commit_halfway");
    assert_eq!(answers(&sandbox, "runs log --kind fatal --search dear --job prices")[0]["run"], 3);
    assert_eq!(answers(&sandbox, "runs source 2")[0]["text"], sandbox.read("load.yaml"));
    assert_eq!(answers(&sandbox, "project variables --project shop")[0]["value"], "EUR");
}

#[test]
fn work_goes_on_from_the_first_formats() {
    let sandbox = restored();
    sandbox.write("list.csv", "item,price\ntea,3\n");
    let resumed = sandbox.tutti("run nightly --project shop --nodes 2").succeeded().stderr;
    assert!(resumed.contains("batch 1 had 2 rows"), "{resumed}");
    assert_eq!(sandbox.read("north.csv"), "key,item,day\n1,tea,1\n2,jam,2\n");
    assert_eq!([sandbox.read("first.csv"), sandbox.read("second.csv")], ["word\none\n"; 2]);
    assert!(sandbox.files().iter().all(|name| !name.contains(".tutti-") && !name.contains("/pending/")));

    let next = sandbox.tutti("run nightly --nodes 2").succeeded().stderr;
    assert!(next.contains("batch 2 had 2 rows"), "{next}");
    assert_eq!(sandbox.read("north.csv"), "key,item,day\n1,tea,1\n2,jam,2\n3,oil,2\n4,rye,3\n");
    sandbox.tutti("runs rerun 3").succeeded();
    assert_eq!(Value::from(&runs(&sandbox).as_array().unwrap()[..4]), first_runs());
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let record = fs::read_dir(format!("{FIXTURE}/home/pending")).unwrap().next().unwrap().unwrap().file_name();
    let record = format!("../home/pending/{}", record.display());
    // Another run's record does not stand in the way of this one.
    for (file, version, command, status) in [
        ("sales.keys", "tutti key state ", "run load --nodes 1", 1),
        ("sales.mark", "\"version\":", "run load --nodes 1", 1),
        ("../home/projects/shop/site.json", "\"format\": ", "project list", 1),
        (&record, "\"format\":", "run load --nodes 1", 0),
    ] {
        let sandbox = restored();
        let later = sandbox.read(file).replacen(&format!("{version}1"), &format!("{version}7"), 1);
        sandbox.write(file, &later);
        let ended = sandbox.tutti(command);
        let said = [file.trim_start_matches(".."), "it has format 7", "use the version of Tutti that wrote it"];
        assert!(said.iter().all(|words| ended.stderr.contains(words)), "{file}: {}", ended.stderr);
        assert_eq!((ended.status, sandbox.read(file)), (Some(status), later));
    }

    let sandbox = restored();
    Connection::open(sandbox.path(HISTORY)).unwrap().pragma_update(None, "user_version", 7).unwrap();
    let later = fs::read(sandbox.path(HISTORY)).unwrap();
    for command in ["runs list", "run nightly"] {
        sandbox.tutti(command).failed_with("runs.sqlite: it has format 7");
    }
    assert!(fs::read(sandbox.path(HISTORY)).unwrap() == later);
}
