//! Where the planner runs a stage when hosts see different files. Each host here is a directory of its own.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tutti_connectors::Hosts;
use tutti_connectors::hosts::{Origin, Session, Transport};
use tutti_record::{Error, ErrorKind, Result};
use tutti_score::{Arguments, Configuration, Job, Plan, Settings, SourceFile};

use crate::services::{Cluster, SUMS, sums};

const HOSTS: [&str; 3] = ["a:1", "b:1", "c:1"];

struct Directories(tempfile::TempDir, Session);

impl Transport for Directories {
    fn call(&self, host: &str, request: Vec<u8>) -> Result<Vec<u8>> {
        let mut request: serde_json::Value = serde_json::from_slice(&request).unwrap();
        request[0] = self.path(host, "").to_str().into();
        Ok(self.1.handle(request.to_string().as_bytes()))
    }
}

impl Directories {
    /// Each has the directory `shared`.
    fn new() -> Arc<Self> {
        let own = Self(tempfile::tempdir().unwrap(), Session::default());
        fs::create_dir(own.path("all", "")).unwrap();
        for host in HOSTS {
            fs::create_dir(own.path(host, "")).unwrap();
            std::os::unix::fs::symlink(own.path("all", ""), own.path(host, "shared")).unwrap();
        }
        Arc::new(own)
    }

    fn path(&self, host: &str, name: &str) -> PathBuf {
        self.0.path().join(host).join(name)
    }

    fn write(&self, host: &str, name: &str, text: &str) {
        fs::create_dir_all(self.path(host, name).parent().unwrap()).unwrap();
        fs::write(self.path(host, name), text).unwrap();
    }

    fn hosts(self: &Arc<Self>) -> Hosts {
        Hosts::new(self.clone(), Origin::Client("/".into()))
    }
}

fn plan(hosts: &Hosts, source: &str, target: &str, lost: &[&str]) -> Result<Plan, Error> {
    let stages = format!(
        "stages:\n  in: {{type: read_file, path: '{source}'}}\n  out: {{type: write_file, input: in, path: {target}}}"
    );
    plan_job(hosts, stages, lost)
}

fn plan_job(hosts: &Hosts, stages: String, lost: &[&str]) -> Result<Plan, Error> {
    let file = |text: String| SourceFile { name: "file".into(), text };
    let nodes = HOSTS.map(|host| format!("{{name: '{host}', host: '{host}'}}")).join(", ");
    let configuration = Configuration::parse(&file(format!("nodes: [{nodes}]"))).unwrap();
    let job = Job::load(&file(stages), &Arguments::default()).unwrap();
    let settings = Settings {
        run: Default::default(),
        sizes: Default::default(),
        memory: 1 << 30,
        combine: true,
        force_spill: false,
        deferring: false,
        lost_hosts: lost.iter().map(|&host| host.to_owned()).collect(),
    };
    tutti_score::plan(&job, &configuration, hosts, &settings).map_err(|mut errors| errors.remove(0))
}

/// The host of each partition of a step.
fn hosts_of(plan: &Plan, step: usize) -> Vec<&str> {
    plan.score.steps[step].nodes.iter().map(|&node| plan.score.nodes[node].host.as_str()).collect()
}

#[test]
fn a_pattern_is_read_only_if_every_host_that_matches_has_the_same_rows() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut read = 0;
    for _ in 0..300 {
        let cluster = Directories::new();
        let versions = [None, None, None, Some("n\n1\n"), Some("n\n1\n"), Some("n\n2\n"), Some("n\n10\n")];
        let views = HOSTS.map(|host| {
            ["in/x.csv", "in/y.csv"]
                .map(|name| random.choice(versions)?.inspect(|text| cluster.write(host, name, text)))
        });
        let seeing: Vec<usize> = (0..3).filter(|&host| views[host] != [None, None]).collect();
        let agree = !seeing.is_empty() && seeing.iter().all(|&host| views[host] == views[seeing[0]]);
        let planned = plan(&cluster.hosts(), "./in/*.csv", "out.csv", &[]);
        assert_eq!(planned.is_ok(), agree, "{views:?}");
        if let Ok(plan) = planned {
            assert_eq!(hosts_of(&plan, 0), [HOSTS[seeing[0]]; 3]);
            assert_eq!(plan.sources.len(), views[seeing[0]].iter().flatten().count());
            assert!(plan.sources.iter().all(|(source, _)| source.name.starts_with("./in/")));
            read += 1;
        }
    }
    assert!(read > 20);
}

#[test]
fn a_shared_file_is_read_everywhere_and_written_by_one_host() {
    let cluster = Directories::new();
    cluster.write("all", "in.csv", "n\n1\n");
    let all = plan(&cluster.hosts(), "shared/in.csv", "shared/out.csv", &[]).unwrap();
    assert_eq!([hosts_of(&all, 0), hosts_of(&all, 1)], [HOSTS, ["a:1"; 3]]);
    let fewer = plan(&cluster.hosts(), "shared/in.csv", "shared/out.csv", &["a:1"]).unwrap();
    assert_eq!([hosts_of(&fewer, 0), hosts_of(&fewer, 1)], [["b:1", "b:1", "c:1"], ["b:1"; 3]]);
}

#[test]
fn an_absent_host_is_not_taken_to_share_what_the_others_share() {
    let cluster = Directories::new();
    cluster.write("all", "in.csv", "n\n1\n");
    let keyed = "stages:
  in: {type: read_file, path: shared/in.csv}
  keyed: {type: surrogate_key, input: in, column: key, state: shared/a.keys, create: true}
  out: {type: write_file, input: keyed, path: shared/out.csv}";
    let refusals = |hosts: &dyn Fn() -> Hosts, lost| {
        let append = plan(&hosts(), "shared/in.csv", "shared/log.csv, mode: append", lost);
        let pattern = plan(&hosts(), "shared/i*.csv", "shared/out.csv", lost);
        [plan_job(&hosts(), keyed.into(), lost), append, pattern].map(|plan| plan.err().map(|error| error.kind))
    };
    assert_eq!(refusals(&|| cluster.hosts(), &["a:1"]), [Some(ErrorKind::Disconnected); 3]);
    // A retry knows what the host had.
    let first = cluster.hosts();
    assert_eq!(refusals(&|| first.clone(), &[]), [None; 3]);
    assert_eq!(refusals(&|| first.retry(cluster.clone()), &["a:1"]), [None; 3]);
}

#[test]
fn the_loss_of_a_host_never_moves_a_target_out_of_its_directory() {
    let cluster = Directories::new();
    cluster.write("all", "in.csv", "n\n1\n");
    let owner = |hosts: &Hosts, target, lost| match plan(hosts, "shared/in.csv", target, lost) {
        Ok(plan) => Ok(plan.targets[0].target.host.clone().unwrap()),
        Err(error) => Err(error.kind),
    };
    assert_eq!(owner(&cluster.hosts(), "out.csv", &["a:1"]), Err(ErrorKind::Disconnected));
    assert_eq!(owner(&cluster.hosts(), "out.csv", &["c:1"]), Err(ErrorKind::Disconnected));
    assert_eq!(owner(&cluster.hosts(), "shared/out.csv", &["c:1"]).unwrap(), "a:1");
    assert_eq!(owner(&cluster.hosts(), "new/out.csv", &["c:1"]), Err(ErrorKind::Disconnected));

    cluster.write("c:1", "out.csv", "n\n");
    let first = cluster.hosts();
    assert_eq!(owner(&first, "out.csv", &[]).unwrap(), "c:1");
    assert_eq!(owner(&first.retry(cluster.clone()), "out.csv", &["c:1"]), Err(ErrorKind::Disconnected));
    assert_eq!(owner(&first.retry(cluster.clone()), "out.csv", &["a:1"]).unwrap(), "c:1");
}

#[test]
fn a_copy_that_went_stale_while_its_host_was_away_is_never_used() {
    let cluster = Directories::new();
    cluster.write("all", "in.csv", "n\n1\n");
    for host in ["a:1", "b:1"] {
        std::os::unix::fs::symlink(cluster.path("all", ""), cluster.path(host, "two")).unwrap();
    }
    cluster.write("c:1", "two/out.csv", "n\n0\n");
    let written = plan(&cluster.hosts(), "shared/in.csv", "two/out.csv", &["c:1"]).unwrap();
    assert_eq!(written.targets[0].target.host.as_deref(), Some("a:1"));
    cluster.write("a:1", "two/out.csv", "n\n1\n");
    for absent in 0..7 {
        let lost: Vec<&str> = (0..3).filter(|host| absent >> host & 1 == 1).map(|host| HOSTS[host]).collect();
        let uses =
            [("two/out.csv", "/dev/null"), ("/dev/null", "two/out.csv"), ("/dev/null", "two/out.csv, mode: append")];
        for (source, target) in uses {
            let stages = format!(
                "stages:\n  in: {{type: read_file, path: {source}, columns: {{n: int8}}}}
  out: {{type: write_file, input: in, path: {target}}}"
            );
            assert_eq!(
                plan_job(&cluster.hosts(), stages, &lost).is_ok(),
                lost == ["c:1"],
                "{source} {target} {lost:?}"
            );
        }
    }
}

#[test]
fn half_the_hosts_go_on_if_the_conductor_shares_their_files() {
    let mut cluster = Cluster::start(2, "--attempts 1");
    cluster.sandbox.write("in.csv", "n\n1\n");
    let stages = "in: {type: read_file, path: in.csv}, out: {type: write_file, input: in, path: new.csv}";
    cluster.sandbox.write("copy.yaml", format!("stages: {{{stages}}}"));
    cluster.leaders[0].kill();
    cluster.tutti("run copy.yaml").succeeded();
    assert_eq!(cluster.sandbox.read("new.csv"), "n\n1\n");
}

#[test]
fn a_lone_copy_is_not_read_while_the_other_hosts_are_away() {
    let mut cluster = Cluster::start(3, "--attempts 1");
    cluster.sandbox.write("in.csv", "n\n1\n");
    let stages = "in: {type: read_file, path: in.csv}, out: {type: write_file, input: in, path: /dev/null}";
    cluster.sandbox.write("copy.yaml", format!("stages: {{{stages}}}"));
    cluster.leaders[..2].iter_mut().for_each(|leader| leader.kill());
    cluster.tutti("run copy.yaml").failed_with("may hold a later in.csv");
}

#[test]
fn a_data_set_that_spans_hosts_is_appended_to_copied_and_removed() {
    let cluster = Cluster::start(2, "");
    let (sandbox, store) = (&cluster.sandbox, SUMS.replace("write_file", "write_data_set"));
    let segments = || sandbox.files().iter().filter(|file| file.ends_with(".arrow")).count();
    sandbox.write("store.yaml", store);
    cluster.tutti("run store.yaml -p out=a.ds").succeeded();
    sandbox.tutti("run store.yaml --config nodes.yaml -p out=a.ds -p rows=50").succeeded();
    sandbox.tutti("dataset copy a.ds b.ds --config nodes.yaml").succeeded();
    let dumped = sandbox.tutti("dataset dump b.ds --config nodes.yaml").succeeded().stdout;
    assert_eq!((dumped, segments()), (sums(1000) + sums(50).split_once('\n').unwrap().1, 6));
    sandbox.tutti("dataset truncate a.ds --config nodes.yaml").succeeded();
    sandbox.tutti("dataset delete a.ds b.ds --config nodes.yaml").succeeded();
    assert_eq!(sandbox.files().iter().find(|file| file.contains(".ds")), None);
}

/// Counts the bytes that the hosts answer with.
struct Metered(Arc<Directories>, AtomicUsize);

impl Transport for Metered {
    fn call(&self, host: &str, request: Vec<u8>) -> Result<Vec<u8>> {
        self.0.call(host, request).inspect(|answer| _ = self.1.fetch_add(answer.len(), Ordering::Relaxed))
    }
}

#[test]
fn the_start_of_a_file_reaches_the_planner_once() {
    let cluster = Arc::new(Metered(Directories::new(), AtomicUsize::new(0)));
    cluster.0.write("b:1", "in.csv", &"n,word\n".repeat(50_000));
    plan(&Hosts::new(cluster.clone(), Origin::Client("/".into())), "in.csv", "out.csv", &[]).unwrap();
    let bytes = cluster.1.load(Ordering::Relaxed);
    assert!((16 << 10..24 << 10).contains(&bytes), "{bytes}");
}
