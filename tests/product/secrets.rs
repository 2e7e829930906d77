//! A planted secret reaches the job, and nothing else.

use std::fs;
use std::process::Command;

use crate::cluster::gate;
use crate::processes::Process;
use crate::sandbox::{Ended, Sandbox};
use crate::services::Cluster;

const SECRET: &str = "s3cret-Zebra-Quartz-41";

/// It logs the secret, and then fails with an error that quotes it.
const LEAKY: &str = "
parameters:
  password: {secret: true, env: PASSWORD}
stages:
  in: {type: read_file, path: gate.pipe, header: false, columns: {n: int8}}
  told: {type: transformer, input: in, add: {text: 'UpCase(${password})'}}
  seen: {type: peek, input: told, per_partition: true}
  out: {type: external_target, input: seen, command: 'cat >/dev/null; echo ${password} >&2; exit 3'}
";

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.to_lowercase().contains("zebra"), "{text}");
}

#[track_caller]
fn assert_masked(ended: &Ended) {
    let printed = [&*ended.stdout, &ended.stderr].concat();
    assert!(printed.contains("********"), "{printed}");
    assert_hidden(&printed);
}

fn command_lines(process: &Process) -> String {
    let own = fs::read_to_string(format!("/proc/{}/cmdline", process.id)).unwrap_or_default();
    own + &process.children().iter().map(command_lines).collect::<String>()
}

#[test]
fn a_secret_is_in_no_log_report_history_or_process_listing() {
    let cluster = Cluster::start(2, "");
    cluster.sandbox.write("job.yaml", LEAKY);
    cluster.sandbox.pipe("gate.pipe");
    for place in [format!("--conductor {}", cluster.conductor.address), "--nodes 2".into()] {
        let run = cluster.sandbox.start(&format!("run job.yaml -p password={SECRET} --report report.json {place}"));
        let open = gate(&cluster, "gate");
        let services = cluster.leaders.iter().chain([&cluster.conductor]).map(|service| service.process());
        let listing: String = services.chain([Process::of(&run)]).map(|process| command_lines(&process)).collect();
        assert!(listing.contains("password=****") && listing.contains("player"), "{listing}");
        assert_hidden(&listing);
        drop(open);
        let ended = run.wait().failed_with("exited with status 3");
        assert_eq!(ended.stderr.matches("********").count(), 2, "{}", ended.stderr);
        assert_masked(&ended);
    }
    ["runs show 1", "runs show 1 --json", "runs list --json"]
        .iter()
        .for_each(|command| assert_masked(&cluster.tutti(command)));
    cluster.leaders.iter().chain([&cluster.conductor]).for_each(|service| assert_hidden(&service.log()));
    for name in cluster.sandbox.files().iter().filter(|name| !name.ends_with(".pipe") && !name.contains("certificates"))
    {
        assert_hidden(&String::from_utf8_lossy(&fs::read(cluster.sandbox.path(name)).unwrap_or_default()));
    }
}

#[test]
fn a_secret_comes_from_a_variable_or_a_file() {
    let cluster = Cluster::start(1, "");
    let job = "
parameters:
  password: {secret: true, env: PASSWORD, file: password.txt}
stages:
  one: {type: row_generator, rows: 1, columns: {n: int8}}
  told: {type: transformer, input: one, columns: {text: '${password}'}}
  out: {type: write_file, input: told, path: out.csv, header: false}
";
    cluster.sandbox.write("job.yaml", job);
    assert!(
        cluster
            .tutti("run job.yaml")
            .stderr
            .contains("the variable PASSWORD, or the file password.txt, or `--param-file")
    );
    cluster.sandbox.write("password.txt", "from its own file\r\n");
    cluster.sandbox.write("other.txt", "from another file\n");
    let received = |variable: &str, options: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tutti"));
        command
            .args(["run", "job.yaml", "--conductor", &cluster.conductor.address])
            .args(options)
            .env(variable, variable);
        cluster.sandbox.launch(command).wait().succeeded();
        cluster.sandbox.read("out.csv")
    };
    assert_eq!(received("UNRELATED", &[]), "from its own file\n");
    assert_eq!(received("PASSWORD", &[]), "PASSWORD\n");
    assert_eq!(received("TUTTI_PARAM_password", &[]), "TUTTI_PARAM_password\n");
    assert_eq!(received("PASSWORD", &["--param-file", "password=other.txt"]), "from another file\n");
}

#[test]
fn a_secret_is_in_no_score_or_mistake() {
    let sandbox = Sandbox::new();
    let job = |declaration: &str| {
        let stages =
            "{in: {type: read_file, path: '${password}.csv', columns: {n: int8}}, end: {type: copy, input: in}}";
        sandbox
            .write("job.yaml", format!("parameters: {{password: {{secret: true, {declaration}}}}}\nstages: {stages}"));
    };
    for declaration in ["type: string", "type: int32", &format!("type: date, default: {SECRET}")] {
        job(declaration);
        for command in ["score", "check", "check --json", "run --report report.json"] {
            assert_masked(&sandbox.tutti(&format!("{command} job.yaml -p password={SECRET}")));
        }
        assert_hidden(&sandbox.read("report.json"));
    }
}

#[test]
fn a_secret_is_in_no_reason_for_a_reject() {
    let sandbox = Sandbox::new();
    let job = "
parameters: {password: {secret: true}}
stages:
  in: {type: row_generator, rows: 3, columns: {k: int8}}
  t: {type: transformer, input: in, add: {x: 'If k = 2 Then AsInteger(password) / 0 Else 1'}}
  end: {type: copy, input: t}
  bad: {type: write_file, input: t.rejects, path: bad.csv}
";
    sandbox.write("job.yaml", job);
    sandbox.tutti(&format!("run job.yaml -p password={SECRET}")).succeeded();
    assert!(sandbox.read("bad.csv").contains("********"), "{}", sandbox.read("bad.csv"));
    assert_hidden(&sandbox.read("bad.csv"));
}

#[test]
fn no_value_is_in_the_process_listing_while_the_job_is_awaited() {
    let sandbox = Sandbox::new();
    let pipe = sandbox.pipe("last.txt");
    let spellings = ["-p a=", "-pb=", "-p=c=", "--param d=", "--param=e="];
    let given = spellings.map(|option| format!("{option}{SECRET}")).join(" ");
    let declared = ["a", "b", "c", "d", "e", "f"].map(|name| format!("{name}: {{secret: true}}")).join(", ");
    let stages = "one: {type: row_generator, rows: 1, columns: {n: int8}}, \
                  all: {type: transformer, input: one, columns: {text: a || b || c || d || e}}, \
                  out: {type: write_file, input: all, path: out.csv, header: false}";
    sandbox.write("job.yaml", format!("parameters: {{{declared}}}\nstages: {{{stages}}}"));
    let run = sandbox.start(&format!("run job.yaml {given} --param-file f=last.txt"));
    let open = fs::File::options().write(true).open(pipe).unwrap();
    let listing = command_lines(&Process::of(&run));
    assert!(listing.contains("--param=e=****"), "{listing}");
    assert_hidden(&listing);
    drop(open);
    run.wait().succeeded();
    assert_eq!(sandbox.read("out.csv"), SECRET.repeat(5) + "\n");
}
