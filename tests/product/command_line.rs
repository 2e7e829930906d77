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

#[test]
fn a_failed_conversion_names_the_first_bad_rows_file_and_line() {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..3000).map(|row| if row < 1000 { "1,\"two\nlines\",1\n" } else { "1,one line,x\n" }).collect();
    sandbox.write("in.csv", format!("id,note,n\nrejected,,1\n{rows}"));
    sandbox.write(
        "job.yaml",
        "stages:
  in: {type: read_file, path: in.csv, columns: {id: int8, note: string, n: string}}
  bad: {type: copy, input: in.rejects}
  typed: {type: transformer, input: in, columns: {n: {type: int8}}}
  out: {type: write_file, input: typed, path: out.csv}",
    );
    for way in ["--nodes 1", "--nodes 3", "--nodes 1 --block-bytes 5000 --batch-rows 70"] {
        sandbox
            .tutti(&format!("run job.yaml {way}"))
            .failed_with("stage `typed`: in.csv, line 2003: column `n`: \"x\" is not");
    }
}

#[test]
fn rows_that_datastages_rules_drop_are_saved_for_their_owner() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n,day,unused\n1,never,a\n,2024-01-01,b\n");
    sandbox.write(
        "job.yaml",
        "rules: datastage
stages:
  in: {type: read_file, path: in.csv, columns: {n: nullable int8, day: string, unused: string}}
  typed: {type: transformer, input: in, columns: {n: {type: int8}, day: {type: date}}}
  out: {type: write_file, input: typed, path: out.csv}",
    );
    let ended = sandbox.tutti("run job.yaml --report report.json").succeeded();
    assert_eq!(sandbox.read("out.csv"), "n,day\n1,**********\n");
    let directory = sandbox.report()["dropped_rows"].as_str().unwrap().to_owned();
    assert!(ended.stderr.contains(&format!("Dropped rows are in {directory}")));
    let (saved, reason) =
        (format!("{directory}/typed.0.csv"), "column `n`: the value is null, but the column is int8, not nullable");
    assert_eq!(sandbox.read(&saved), format!("n,day,unused,reject_reason\n,2024-01-01,b,\"{reason}\"\n"));
    assert_eq!(sandbox.path(&saved).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_pattern_minds_a_name_that_is_not_utf8_only_if_it_matches() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::new();
    ["in/b.txt", "in/deeper/a.txt", "in/.hidden/c.txt"]
        .iter()
        .for_each(|name| sandbox.write(name, format!("name\n{name}\n")));
    std::fs::write(sandbox.path("in").join(std::ffi::OsStr::from_bytes(b"caf\xE9.csv")), "name\n").unwrap();
    let job = "stages: {in: {type: read_file, path: 'in/**/*.txt'}, out: {type: write_file, input: in, path: out.csv}}";
    sandbox.write("job.yaml", job);
    sandbox.tutti("run job.yaml").succeeded();
    assert_eq!(sandbox.read("out.csv"), "name\nin/b.txt\nin/deeper/a.txt\n");
    sandbox.write("job.yaml", job.replace("*.txt", "*.csv"));
    sandbox.tutti("run job.yaml").failed_with("is not UTF-8");
}
