//! A running cluster, as `tutti top` and a real Prometheus see it.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::Value;

use crate::databases::server::free_port;
use crate::prerequisites::has;
use crate::sandbox::{Ended, Sandbox, eventually};
use crate::services::Cluster;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring");

/// Its target is a pipe that is opened and never read, so it goes on, at no cost, until that is closed.
fn held_up_job(sandbox: &Sandbox) -> fs::File {
    let stages = "
  rows: {type: row_generator, rows: 1000000000, columns: {n: int64}}
  out: {type: write_file, input: rows, path: out.pipe, sequential: true, combine: false}";
    sandbox.write("held.yaml", format!("name: \"say \\\"hi\\\" \\\\ \\e[2J\"\nstages:{stages}"));
    fs::File::options().read(true).write(true).open(sandbox.pipe("out.pipe")).unwrap()
}

fn call(sandbox: &Sandbox, program: &str, arguments: &[&str]) -> Ended {
    let mut command = Command::new(program);
    command.args(arguments).env("NO_PROXY", "*");
    sandbox.launch(command).wait()
}

fn line<'a>(text: &'a str, start: &str) -> &'a str {
    text.lines().find(|line| line.trim_start().starts_with(start)).unwrap_or_default()
}

#[test]
fn top_shows_a_local_run_and_what_holds_it_up() {
    let sandbox = Sandbox::new();
    let (_pipe, _run) = (held_up_job(&sandbox), sandbox.start("run held.yaml --nodes 1"));
    let shown = eventually("back-pressure", || {
        Some(sandbox.tutti("top").succeeded().stdout).filter(|shown| line(shown, "rows ").ends_with("held up"))
    });
    assert!(line(&shown, "out ").ends_with("bottleneck") && line(&shown, "1 ").contains("running"), "{shown}");
    assert!(shown.lines().nth(3).unwrap().ends_with(" 2") && !shown.contains('\u{1b}'), "{shown}");
}

#[test]
fn prometheus_scrapes_a_cluster_and_answers_each_query_of_the_dashboard() {
    if !["prometheus", "promtool", "curl"].into_iter().all(has) {
        return;
    }
    let mut cluster = Cluster::start(2, "--metrics 127.0.0.1:0");
    let services = [&mut cluster.conductor].into_iter().chain(&mut cluster.leaders);
    let addresses: Vec<String> = services.map(|service| service.logged("serving metrics on ")).collect();
    let sandbox = &cluster.sandbox;
    sandbox.tutti("certificates ../home/certificates").succeeded();
    let credentials = sandbox.path("../home/certificates/read-only.pem").display().to_string();

    let configuration = fs::read_to_string(format!("{FILES}/prometheus.yaml")).unwrap();
    let configuration = configuration
        .replace("15s", "250ms")
        .replace("alerts.yaml", &format!("'{FILES}/alerts.yaml'"))
        .replace("/credentials/read-only.pem", &credentials)
        .replace("conductor:7705", &addresses[0])
        .replace("host1:7705", &addresses[1])
        .replace("\"host2:7705\", \"host3:7705\"", &format!("'{}'", addresses[2]));
    sandbox.write("prometheus.yaml", configuration);
    call(sandbox, "promtool", &["check", "config", "--lint-fatal", "prometheus.yaml"]).succeeded();
    let listen = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Command::new("prometheus");
    prometheus.args(["--config.file=prometheus.yaml", "--storage.tsdb.path=series", "--web.listen-address", &listen]);
    let _prometheus = sandbox.launch(prometheus);

    cluster.tutti("run job.yaml").succeeded();
    cluster.tutti("run job.yaml -p out=job.yaml/none");
    let _pipe = held_up_job(sandbox);
    cluster.submit("held.yaml");

    let ask = |query: &str| {
        let (query, url) = (format!("query={query}"), format!("http://{listen}/api/v1/query"));
        let answer = call(sandbox, "curl", &["--silent", "--data-urlencode", &query, &url]).stdout;
        let answer = serde_json::from_str::<Value>(&answer).ok()?;
        assert_ne!(answer["errorType"], "bad_data", "{answer}");
        answer["data"]["result"].as_array().filter(|series| !series.is_empty()).cloned()
    };
    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(format!("{FILES}/dashboard.json")).unwrap()).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"));
    let facts = [
        "sum(up) == 3",
        "sum(tutti_host_reachable) == 3",
        "tutti_runs{status='running'} == 1",
        "tutti_runs_ended_total{job_name='sums', status='succeeded'} == 1",
        "tutti_runs_ended_total{job_name='sums', status='failed'} == 1",
        "tutti_rows_written_total{job_name='sums'} == 10",
        r#"tutti_stage_blocked_ratio{job_name='say "hi" \\ \x1b[2J', stage='rows'} > 0.9"#,
        "sum(tutti_players) == 3",
        "ALERTS{alertname='TuttiJobFailed', alertstate='firing', job_name='sums'}",
    ];
    let rules = fs::read_to_string(format!("{FILES}/alerts.yaml")).unwrap();
    let watched = rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("tutti_"));
    for query in facts.into_iter().chain(watched).map(String::from).chain(queries) {
        eventually(&query, || ask(&query));
    }

    for (address, role) in [(&addresses[0], "conductor"), (&addresses[1], "host")] {
        let (url, route) = (format!("https://{role}.tutti.invalid/metrics"), format!("::{address}"));
        let scrape = ["--http1.1", "--silent", "--fail", "--connect-to", &route, "--cacert", &credentials, &url];
        let refused = call(sandbox, "curl", &scrape);
        assert!(refused.status != Some(0) && refused.stdout.is_empty(), "{}", refused.stdout);
        sandbox.write(
            "metrics.txt",
            call(sandbox, "curl", &[&scrape[..], &["--cert", &credentials]].concat()).succeeded().stdout,
        );
        call(sandbox, "sh", &["-c", "grep -q tutti_build_info metrics.txt && promtool check metrics < metrics.txt"])
            .succeeded();
    }

    let shown = cluster.tutti("top").succeeded().stdout;
    let players =
        |leader: &crate::services::Service| line(&shown, &leader.address).rsplit(' ').next().unwrap().parse::<u32>();
    assert_eq!(cluster.leaders.iter().map(|leader| players(leader).unwrap()).sum::<u32>(), 3, "{shown}");
    cluster.leaders[1].kill();
    let lost = format!("tutti_host_reachable{{host='{}'}} == 0", cluster.leaders[1].address);
    eventually(&lost, || ask(&lost));
}

#[test]
fn rows_from_a_pipe_move_on_while_it_is_idle() {
    let sandbox = Sandbox::new();
    let source = "{type: read_file, path: in.pipe, format: delimited, columns: {n: int32, note: string}}";
    sandbox
        .write("job.yaml", format!("stages:\n  in: {source}\n  out: {{type: write_file, input: in, path: out.csv}}"));
    let (path, run) = (sandbox.pipe("in.pipe"), sandbox.start("run job.yaml --nodes 2 --block-bytes 50000"));
    let mut pipe = fs::File::options().write(true).open(path).unwrap();
    let text = "n,note\n".to_owned() + &String::from_iter((0..9000).map(|n| format!("{n:04},\"a\nb\"\n")));
    let mut sent = 0;
    // It pauses between records, inside quotes, and in a later block.
    for (rows, more) in [(2000, 0), (3000, 8), (7000, 2)] {
        let end = 7 + rows * 11 + more;
        pipe.write_all(&text.as_bytes()[std::mem::replace(&mut sent, end)..end]).unwrap();
        eventually("the rows", || (sandbox.shown(1)["report"]["links"][0]["rows"] == rows).then_some(()));
    }
    pipe.write_all(&text.as_bytes()[sent..]).unwrap();
    drop(pipe);
    run.wait().succeeded();
    let expected = "n,note\n".to_owned() + &String::from_iter((0..9000).map(|n| format!("{n},\"a\nb\"\n")));
    assert!(sandbox.read("out.csv") == expected);
}
