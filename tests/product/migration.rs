//! The report of `tutti check`, `--map-path` and the `APT_*` variables.

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Ended, Sandbox};

fn with_variables(sandbox: &Sandbox, variables: &[&str], arguments: &str) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tutti"));
    command
        .args(arguments.split(' '))
        .envs(variables.iter().map(|pair| pair.split_once('=').unwrap_or((pair, "True"))));
    sandbox.launch(command).wait()
}

fn objects(ended: &Ended) -> Vec<Value> {
    ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_report_ranks_blockers_and_follows_files_between_jobs() {
    let sandbox = Sandbox::new();
    let job = |name: &str, from: &str, stage: &str, to: &str| {
        let text = format!(
            "name: '{name}'\nparameters: {{dir: data}}\nstages:
  in: {{type: read_file, path: '{from}', columns: {{a: int32}}}}
  work: {{input: in, {stage}}}
  out: {{type: write_file, input: work, path: '{to}'}}"
        );
        sandbox.write(&format!("jobs/{}.yaml", &name[..1]), text);
    };
    job("a<script>x</script>", "in.csv", "type: head, per_partition: true", "${dir}/day_1.csv");
    job("b", "data/day_*.csv", "type: transformer, add: {b: Nope(a)}", "b.csv");
    job("c", "./b.csv", "type: transformer, add: {c: Nope(1)}", "c.csv");
    job("d", "other.csv", "type: sort, keys: z", "d.csv");
    let found = objects(&sandbox.tutti("check jobs --json --html report/index.html"));
    assert_eq!(
        [&found[0]["feeds"], &found[1]["feeds"], &found[3]["fed_by"]],
        [&json!(["b"]), &json!(["c"]), &json!([])]
    );
    assert_eq!(
        found[0]["node_dependent"],
        json!([{"stage": "work", "how": "it keeps the first rows of each partition"}])
    );
    assert_eq!(found[0]["files"][1], json!({"access": "writes", "name": "data/day_1.csv", "kind": "file"}));

    let text = sandbox.tutti("check jobs").stdout;
    let ranked =
        "hold up\n  unknown function `Nope` (2 jobs, 2 by this alone)\n      b, c\n  unknown column `z` (1 job,";
    assert!(text.contains(ranked) && text.contains("1 of 4 parallel jobs runnable (25%)"), "{text}");
    let page = std::fs::read_to_string(sandbox.path("report/index.html")).unwrap();
    assert!(page.contains("a&lt;script&gt;x") && !page.contains("<script") && !page.contains("src="));
    assert!(sandbox.tutti("check jobs --html jobs/b.yaml").stderr.contains("would replace"));
}

#[test]
fn paths_are_mapped_once_their_parameters_are_in() {
    let sandbox = Sandbox::new();
    sandbox.write("here/In/a.csv", "n\n1\n");
    sandbox.write(
        "job.yaml",
        r"parameters: {root: 'D:\ETL'}
stages:
  in: {type: read_file, path: '${root}\In\a.csv'}
  out: {type: write_file, input: in, path: /opt/etl/out/a.csv}",
    );
    let ended = sandbox.tutti("run job.yaml --map-path /opt/etl=there");
    assert!(ended.status == Some(2) && ended.stderr.contains(r"--map-path 'D:\ETL\In=DIR'"), "{}", ended.stderr);
    sandbox.tutti("run job.yaml --map-path /opt/etl=there --map-path d:/etl=here").succeeded();
    assert_eq!(std::fs::read_to_string(sandbox.path("there/out/a.csv")).unwrap(), "n\n1\n");
}

#[test]
fn paths_inside_options_are_mapped_too() {
    let sandbox = Sandbox::new();
    sandbox.write("connections.yaml", "db: {driver: sqlite, path: db.sqlite}");
    sandbox.write("trial/make.sql", "CREATE TABLE t (n int); INSERT INTO t VALUES (5)");
    sandbox.write("trial/twice.sql", "SELECT 2 * :n AS twice");
    let make = "make: {type: write_database, connection: db, before_sql: {file: live/make.sql}}";
    sandbox.write("make.yaml", format!("stages: {{{make}}}"));
    sandbox.tutti("run make.yaml --map-path live=trial").succeeded();
    sandbox.write(
        "job.yaml",
        "stages:
  in: {type: read_database, connection: db, table: t, incremental: {column: n, state: live/mark}}
  keyed: {type: transformer, input: in, add: {key: NextSurrogateKey()}, keys: {state: live/keys, create: true}}
  more:
    type: lookup
    input: keyed
    references: [{sparse: {connection: db, query_file: live/twice.sql, columns: {twice: int64}}}]
  out: {type: write_file, input: more, path: live/out.csv}",
    );
    sandbox.tutti("run job.yaml --map-path live=trial").succeeded();
    assert_eq!(sandbox.read("trial/out.csv"), "n,key,twice\n5,1,10\n");
    assert_eq!(["live", "trial/mark", "trial/keys"].map(|name| sandbox.path(name).exists()), [false, true, true]);
}

#[test]
fn engine_variables_come_from_the_job_or_the_environment() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "s\nb\na\nb\n");
    sandbox.write("out.csv", "old");
    sandbox.write(
        "job.yaml",
        "rules: datastage
parameters: {APT_RECORD_COUNTS: 'True', APT_BUFFER_FREE_RUN: 1, APT_NOVELTY: ''}
stages:
  in: {type: read_file, path: in.csv}
  once: {type: remove_duplicates, input: in, keys: s, sequential: true}
  padded: {type: transformer, input: once, columns: {s: {type: 'string[3]'}}}
  out: {type: write_file, input: padded, path: out.csv, mode: create}",
    );
    let variables = [
        "APT_STRING_PADCHAR=0x2E",
        "APT_CLOBBER_OUTPUT",
        "APT_NO_SORT_INSERTION",
        "APT_DUMP_SCORE",
        "APT_PM_SHOW_PIDS",
        "APT_DISABLE_COMBINATION",
    ];
    let log = with_variables(&sandbox, &variables, "run job.yaml --nodes 1").succeeded().stderr;
    assert_eq!(std::fs::read_to_string(sandbox.path("out.csv")).unwrap(), "s\nb..\na..\nb..\n");
    assert!(log.contains("read in.csv") && log.contains("in -> once: 3 rows"), "{log}");
    assert_eq!(log.matches(": process ").count(), 4, "{log}");
    assert!(sandbox.tutti("run job.yaml").stderr.contains("out.csv already exists"));
    assert!(sandbox.tutti("check job.yaml -p APT_NOVELTY=1").stderr.contains("`APT_NOVELTY` is not supported"));
}
