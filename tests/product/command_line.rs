//! `check`, the report, and the limits on what a command accepts.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

#[test]
fn check_prints_a_line_for_each_job_and_lists_what_it_cannot_see() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs/bad.yaml", "stages:\n  a: {type: sorrt}");
    sandbox.write("jobs/nodes.yaml", "nodes: [{name: a}]");
    sandbox.write(
        "jobs/more/later.yaml",
        "parameters: {day: {type: date}}
stages:
  in: {type: read_file, path: tomorrow.csv}
  sorted: {type: sort, input: in, keys: whatever}",
    );
    let ended = sandbox.tutti("check jobs --json");
    let lines: Vec<Value> = ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [bad, later] = &lines[..] else { panic!("{}", ended.stdout) };
    assert_eq!(ended.status, Some(2));
    assert_eq!([&bad["job"], &bad["kind"], &bad["runnable"]], [&json!("bad"), &json!("parallel"), &json!(false)]);
    assert_eq!(
        bad["blockers"],
        json!(["jobs/bad.yaml:2:13: stage `a`: unknown stage type `sorrt` (did you mean `sort`?)"])
    );
    assert_eq!([&later["runnable"], &later["blockers"]], [&json!(true), &json!([])]);
    let deferred = [
        "the parameter `day` needs a value",
        "stage `in`: tomorrow.csv does not exist",
        "stage `sorted`: its columns depend on those of `in`",
    ];
    assert_eq!(later["deferred"], json!(deferred));
    sandbox.tutti("check jobs/more").succeeded();
}

#[test]
fn the_report_has_each_links_rows_by_partition() {
    let sandbox = Sandbox::new();
    let spread = |method: &str| {
        let stages =
            format!("  spread: {{type: copy, per_partition: true, input: {{from: rows, partition: {method}}}}}");
        sandbox.write("job.yaml", format!("stages:\n  rows: {{type: row_generator, rows: 3000, sequential: true, columns: {{n: int32, k: {{type: int8, values: [0, 0, 0, 4, 4, -1]}}}}}}\n{stages}"));
        sandbox.tutti("run job.yaml --nodes 3 --report report.json").succeeded();
        assert_eq!(sandbox.report()["links"][0]["rows"], 3000);
        serde_json::from_value::<[u64; 3]>(sandbox.report()["links"][0]["rows_by_partition"].clone()).unwrap()
    };
    assert_eq!(spread("round_robin"), [1000; 3]);
    assert_eq!(spread("entire"), [3000; 3]);
    assert_eq!(spread("modulus, keys: k"), [1500, 1000, 500]);
    assert!(spread("hash, keys: k").iter().all(|rows| rows % 500 == 0));
    for method in ["random", "hash, keys: n", "range, keys: n desc"] {
        let rows = spread(method);
        assert!(
            rows.iter().sum::<u64>() == 3000 && rows.iter().all(|rows| (700..1300).contains(rows)),
            "{method}: {rows:?}"
        );
    }
}

#[test]
fn a_failed_run_has_a_report_too() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n\nx\n");
    sandbox.write(
        "job.yaml",
        "stages: {in: {type: read_file, path: in.csv, columns: {n: int8}}, p: {type: peek, input: in}}",
    );
    sandbox.tutti("run job.yaml --report report.json").failed_with("in.csv, line 2, column `n`");
    let report = sandbox.report();
    assert_eq!([&report["status"], &report["error"]["kind"], &report["error"]["stage"]], ["failed", "failed", "in"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    let aliases: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (job, message) in [
        (format!("stages: {}{}", "[".repeat(100), "]".repeat(100)), "at most 64 levels deep"),
        (format!("a0: &a0 x\n{aliases}"), "too large once its aliases are written out"),
        ("#".repeat(17 << 20), "larger than the limit of 16 MiB"),
    ] {
        sandbox.write("job.yaml", job);
        let ended = sandbox.tutti("run job.yaml");
        assert!(ended.status == Some(2) && ended.stderr.contains(message), "{}", ended.stderr);
    }
}
