//! What a newcomer gets wrong: each error says where, why and what to do.

use crate::sandbox::Sandbox;

const JOB: &str = "stages:
  orders:
    type: read_file
    path: data/orders.csv
    columns:
      amount: int64
  report:
    type: write_file
    input: orders
    path: out/report.csv
";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", JOB);
    sandbox.write("data/orders.csv", "amount\n1\n");
    sandbox
}

#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &str, said: &[&str]) {
    let ended = sandbox.tutti(arguments);
    let says_all = said.iter().all(|words| ended.stderr.contains(words));
    assert!(ended.status != Some(0) && says_all, "tutti {arguments} did not say {said:?}:\n{}", ended.stderr);
}

#[test]
fn in_a_job_file() {
    let sandbox = project();
    for (right, wrong, said) in [
        ("    path: data", "     path: data", [":4:6]", "further than line 3, which already has a value", "line up"]),
        ("    path: data", "   path: data", [":4:4]", "indented by 3, which matches none", "line up"]),
        ("    path: data", "  path: data", [":5:5]", "further than line 4", "line up"]),
        ("    path: data", "\tpath: data", [":4:2]", "indented with a tab", "indent with spaces"]),
        ("  report:", "report:", [":7:1]", "unknown key `report`", "indent it under `stages:`"]),
        ("  report:", "    report:", [":8:5]", "`type` is given twice", "check the indentation"]),
        ("  report:", "  report", [":7:3]", "not `key: value`", "put a colon after the key"]),
        ("type: read", "type:read", [":3:5]", "not `key: value`", "a blank after the colon"]),
        ("type: read", "type = read", [":3:5]", "not `key: value`", "put a colon after the key"]),
        ("path: out", "path:out", [":10:5]", "not `key: value`", "a blank after the colon"]),
        ("type: read", "type:\u{A0}read", [":3:5]", "a no-break space follows the colon", "ordinary blanks"]),
        ("  report", "\u{A0}\u{A0}report", [":7:1]", "indented with no-break spaces", "ordinary blanks"]),
        ("stages:", "```yaml\nstages:", [":1:1]", "this line is Markdown", "remove it"]),
        ("stages:", "steps:", [":1:1]", "unknown key `steps`", "did you mean `stages`?"]),
        ("stages:", "parameters:\n  - day\nstages:", [":1:1]", "found a list", "with no `-`"]),
        ("input: orders", "input: data/orders.csv", [":9:12]", "stage `data/orders.csv`", "`type: read_file`"]),
        ("data/orders", "${LANDING}/orders", [":4:11]", "unknown parameter", "`LANDING: {env: LANDING}`"]),
        ("data/orders", "~/orders", [":4:11]", "does not exist", "are not expanded"]),
        ("data/orders", "data\\orders", [":4:11]", "does not exist", "write `/` between directories"]),
        ("out/report", "~/report", [":10:11]", "no such directory", "are not expanded"]),
        ("out/report", "$TMPDIR/report", [":10:11]", "no such directory", "are not expanded"]),
        ("out/report", "job.yaml/a/report", [":10:11]", "job.yaml is a file, not a directory", "another path"]),
    ] {
        sandbox.write("job.yaml", JOB.replacen(right, wrong, 1));
        refused(&sandbox, "run job.yaml", &said);
    }
    assert_eq!(sandbox.files(), ["data/orders.csv", "job.yaml"]);
}

#[test]
fn on_the_command_line() {
    let sandbox = project();
    sandbox.write("other/project.yaml", "project: other");
    sandbox.write("job.test.yaml", "when: {job: job.yaml}\nthen: []");
    sandbox.write("empty.yaml", "# later\n");
    for (arguments, said) in [
        ("job.yaml", "try 'tutti run job.yaml'"),
        ("init", "try 'tutti new'"),
        ("run job.yaml day=1", "'-p NAME=VALUE'"),
        ("run job.yaml --dry-run", "'--validate'"),
        ("run job.yaml --memory 512", "such as 512MB"),
        ("eval 1 + 2", "put the expression in quotes"),
        ("runs show last", "'tutti runs list'"),
        ("run job.yml", "did you mean `job.yaml`?"),
        ("run empty.yaml", "such as a job's `stages:`"),
        ("run data", "name a file in it"),
        ("run data/orders.csv", "data/orders.csv is not a job"),
        ("run other/project.yaml", "`tutti project jobs`"),
        ("run job.test.yaml", "run it with `tutti test`"),
    ] {
        refused(&sandbox, arguments, &[said]);
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    refused(&sandbox, &format!("ui --port {}", taken.local_addr().unwrap().port()), &["another program has that port"]);
}

#[test]
fn in_the_wrong_directory() {
    let sandbox = project();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"cd data && "$0" run ../job.yaml"#, env!("CARGO_BIN_EXE_tutti")]);
    sandbox.launch(shell).wait().failed_with("/work/data; run this in /").failed_with("/work, which has it");
}

#[test]
fn in_an_expression() {
    let sandbox = Sandbox::new();
    for (expression, said) in [
        ("upper('a')", "did you mean `UpCase`?"),
        ("IFNULL(1,0)", "did you mean `NullToValue`?"),
        ("to_date('a')", "did you mean `StringToDate`"),
        ("sum(1)", "belong in an `aggregator` stage"),
        ("count(*)", "use `Count()` in an `aggregator` stage"),
        ("amount.round(2)", "there are no methods"),
        ("frobnicate(1)", "page of functions"),
        ("'1'::int", "convert with `Cast(x, 'int64')`"),
        ("Cast('1'as(int))", "converted by `Cast(x, 'int64')`"),
        ("if(1>0,1,0)", "write `If condition Then a Else b`"),
        ("If(1>0)Then(1)", "write `If condition Then a Else b`"),
        ("1>0&&2>0", "write `And`, `Or` and `Not`"),
        ("1>0||2>0", "`||` joins text"),
        ("Abs(5%2)", "the remainder is `Mod(a, b)`"),
        ("CurrentDate()>2024-12-31", "a constant date needs quotes"),
        ("CurrentDate()>'31/12/2024'", "write dates as 2024-12-31"),
        ("2*$rate", "a parameter is `${rate}`"),
        ("2*{{rate}}", "a parameter is `${name}`"),
    ] {
        refused(&sandbox, &format!("eval {expression}"), &[said]);
    }
}
