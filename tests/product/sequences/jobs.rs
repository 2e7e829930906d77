//! What a sequence does to its jobs, besides running them.

use serde_json::Value;

use super::with_sequence;
use crate::sandbox::{Ended, Sandbox, eventually};
use crate::services::Cluster;

#[test]
fn a_job_can_be_validated_or_reset() {
    let sandbox = with_sequence(
        "activities:
  reset: {type: job, job: inner, action: reset}
  valid: {type: job, job: numbers, action: validate, after: reset}
  invalid: {type: job, job: reader, action: validate, after: valid, on_failure: continue}
  say: {type: command, after: invalid.failed, command: 'echo ${reset.status_code} ${valid.status_code} ${invalid.status_code} >> trace'}",
    );
    sandbox.write(
        "reader.yaml",
        "stages:\n  in: {type: read_file, path: absent.csv}\n  out: {type: write_file, input: in, path: out.csv}",
    );
    sandbox.write(
        "inner.yaml",
        "activities: {a: {type: command, command: echo a >> trace}, b: {type: terminate, after: a}}",
    );
    sandbox.tutti("run inner.yaml").failed_with("terminated");
    sandbox.tutti("run s.yaml").succeeded();
    sandbox.tutti("run inner.yaml").failed_with("terminated");
    assert_eq!(sandbox.trace(), ["a", "21 11 13", "a"]);
    assert!(!sandbox.path("out.csv").exists());
}

/// `kill` ends the process of the outermost sequence, once the job of the one inside it is running.
fn assert_orphans_stop(sandbox: &Sandbox, tutti: &dyn Fn(&str) -> Ended, start: &dyn Fn() -> Box<dyn FnOnce()>) {
    sandbox.write("s.yaml", "activities: {i: {type: job, job: inner}}");
    sandbox.write("inner.yaml", "activities: {j: {type: job, job: held}}");
    sandbox.write("held.yaml", "stages:\n  in: {type: external_source, command: touch begun; sleep 600, columns: {n: int8}}\n  out: {type: write_file, input: in, path: out.csv}");
    let kill = start();
    eventually("the job to begin", || std::fs::remove_file(sandbox.path("begun")).ok());
    kill();
    let stopped = eventually("both to stop", || {
        Some(tutti("runs list --status stopped --json").succeeded().stdout).filter(|runs| runs.lines().count() == 2)
    });
    let job = |line| serde_json::from_str::<Value>(line).unwrap()["job"].clone();
    assert_eq!(stopped.lines().map(job).collect::<Vec<_>>(), ["held", "inner"]);
    assert!(!sandbox.path("out.csv").exists());
}

#[test]
fn the_jobs_of_a_sequence_that_dies_are_stopped() {
    let sandbox = Sandbox::new();
    assert_orphans_stop(&sandbox, &|arguments| sandbox.tutti(arguments), &|| {
        let run = sandbox.start("run s.yaml --nodes 1");
        Box::new(move || drop(run))
    });
    let cluster = Cluster::start(1, "");
    assert_orphans_stop(&cluster.sandbox, &|arguments| cluster.tutti(arguments), &|| {
        let run = cluster.submit("s.yaml");
        let process = cluster.conductor.child(&format!("conduct -- {run}"));
        Box::new(move || process.signal(rustix::process::Signal::KILL))
    });
}

#[test]
fn jobs_that_run_side_by_side_share_the_memory() {
    let sandbox = with_sequence(
        "activities:
  a: {type: job, job: numbers, invocation: a, parameters: {out: a.csv}}
  b: {type: job, job: numbers, invocation: b, parameters: {out: b.csv}}
  c: {type: job, job: numbers, invocation: c, after: [a, b]}",
    );
    sandbox.tutti("run s.yaml --nodes 1 --memory 600MiB").succeeded();
    let runs = sandbox.tutti("runs list --job numbers --json").succeeded().stdout;
    let memory = |line| serde_json::from_str::<Value>(line).unwrap()["memory"].as_u64().unwrap() >> 20;
    assert_eq!(runs.lines().map(memory).collect::<Vec<_>>(), [600, 300, 300]);
}
