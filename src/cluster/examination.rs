//! `tutti check --config FILE`: every host, every disk, and the way from each host's players to the others'.

use bytesize::ByteSize;
use serde_json::json;
use tutti_conductor::launch::Planning;
use tutti_conductor::{Cluster, Journal, Occasion};
use tutti_project::{Nobody, Purpose};
use tutti_proto::{Description, Role};
use tutti_record::{Error, Result};
use tutti_score::{Arguments, Configuration, Job, Node, SourceFile};

use crate::Failure;
use crate::terminal::{self, Sources, harmless};

/// Every partition sends rows to every other.
const EXCHANGE: &str = "
stages:
  rows: {type: row_generator, rows: 10000, columns: {n: int32}}
  exchange: {type: aggregator, input: rows, group_by: n, columns: {rows: Count()}}
  end: {type: copy, input: exchange}
";

pub fn examine(planning: &Planning, as_json: bool) -> Result<(), Failure> {
    let mut sources = Sources::default();
    let configuration = planning.configuration(&mut sources).map_err(|error| sources.show(&[error]))?;
    let cluster = Cluster::of(&configuration, |hosts| planning.access.tls(&[Role::Conductor, Role::Operator], hosts))?;
    let nodes_on =
        |host: Option<&str>| configuration.nodes.iter().filter(|node| node.remote_host() == host).collect::<Vec<_>>();

    let mut hosts = Vec::new();
    if !nodes_on(None).is_empty() {
        let (memory, directories) = (tutti_conductor::default_memory()?, directories(&nodes_on(None)));
        hosts.push((None, Ok(tutti_section_leader::examine(memory, &directories, &std::env::temp_dir()))));
    }
    if let Some(cluster) = &cluster {
        let answers = cluster.examine(|host| directories(&nodes_on(Some(host))))?;
        hosts.extend(cluster.hosts.iter().map(|host| Some(host.as_str())).zip(answers));
    }
    for (host, answer) in &hosts {
        let (name, nodes) = (host.unwrap_or("localhost"), nodes_on(*host));
        terminal::print(if as_json {
            format!("{}\n", host_as_json(name, &nodes, answer))
        } else {
            host_as_text(name, &nodes, answer)
        })?;
    }
    if !hosts.iter().all(|(_, answer)| is_sound(answer)) {
        return Err(Failure::FAILED);
    }
    let Some(cluster) = cluster.clone().filter(|_| hosts.len() > 1) else { return Ok(()) };
    let exchanged =
        (cluster.tls.credentials.holder.role == Role::Conductor).then(|| exchange(planning, &configuration, cluster));
    let (is_ok, verdict) = match exchanged {
        None => (None, "not tested, which takes the conductor's credentials".into()),
        Some(None) => (Some(true), "ok".into()),
        Some(Some(error)) => (Some(false), error.one_line()),
    };
    terminal::print(match as_json {
        true => format!("{}\n", json!({ "exchange": verdict, "ok": is_ok })),
        false => format!("rows between the hosts: {}\n", harmless(&verdict)),
    })?;
    if is_ok == Some(false) { Err(Failure::FAILED) } else { Ok(()) }
}

/// An empty name stands for the temporary directory, where a node without scratch disks spills.
fn directories(nodes: &[&Node]) -> Vec<String> {
    let disks = nodes.iter().flat_map(|node| node.disks.iter().chain(&node.scratch));
    let mut paths: Vec<String> = disks.map(|disk| disk.path.to_string_lossy().into_owned()).collect();
    let lacks_scratch = |node: &&Node| ["sort", "buffer"].iter().any(|pool| node.scratch_for(pool).is_empty());
    paths.extend(nodes.iter().any(lacks_scratch).then(String::new));
    paths.sort();
    paths.dedup();
    paths
}

fn is_sound(answer: &Result<Description>) -> bool {
    answer.as_ref().is_ok_and(|host| host.directories.iter().all(|directory| directory.problem.is_none()))
}

fn host_as_text(name: &str, nodes: &[&Node], answer: &Result<Description>) -> String {
    let host = match answer {
        Ok(host) => host,
        Err(error) => return harmless(&format!("{name}: FAILED: {}", error.one_line())) + "\n",
    };
    let nodes: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    let (verdict, memory) = (if is_sound(answer) { "ok" } else { "FAILED" }, ByteSize(host.memory));
    let mut lines = vec![format!(
        "{name}: {verdict}: {} cores, {memory} for runs, {} open files; nodes {}",
        host.cores,
        host.open_files,
        nodes.join(", ")
    )];
    lines.extend(host.directories.iter().map(|directory| match &directory.problem {
        None => format!("  {}: ok, {} free", directory.path, ByteSize(directory.free_bytes)),
        Some(problem) => format!("  {}: cannot be written: {problem}", directory.path),
    }));
    lines.iter().map(|line| harmless(line) + "\n").collect()
}

fn host_as_json(name: &str, nodes: &[&Node], answer: &Result<Description>) -> serde_json::Value {
    let nodes: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    let host = answer.as_ref().ok();
    let disks = host.iter().flat_map(|host| &host.directories);
    let disks = disks.map(|disk| json!({ "path": disk.path, "free_bytes": disk.free_bytes, "error": disk.problem }));
    json!({
        "host": name, "ok": is_sound(answer), "nodes": nodes, "error": answer.as_ref().err().map(Error::one_line),
        "cores": host.map(|host| host.cores), "memory": host.map(|host| host.memory),
        "open_files": host.map(|host| host.open_files), "disks": disks.collect::<Vec<_>>(),
    })
}

/// Runs a small job on one node of each host, and says what went wrong.
fn exchange(planning: &Planning, configuration: &Configuration, cluster: Cluster) -> Option<Error> {
    let mut nodes: Vec<Node> = Vec::new();
    for node in &configuration.nodes {
        let is_first = nodes.iter().all(|other| other.remote_host() != node.remote_host());
        nodes.extend(is_first.then(|| Node { pools: vec![Configuration::DEFAULT_POOL.into()], ..node.clone() }));
    }
    let (configuration, cluster) = (Configuration { nodes }, Cluster { attempts: 1, ..cluster });
    let source = SourceFile { name: "exchange".into(), text: EXCHANGE.into() };
    let job = match Job::load(&source, &Arguments::default()) {
        Ok(job) => job,
        Err(mut errors) => return errors.pop(),
    };
    let mut plan = |occasion: &Occasion| planning.plan_for(&job, &configuration, occasion, Purpose::Running);
    Journal::open()
        .map_or_else(Some, |journal| tutti_conductor::run(&job, &mut plan, Some(&cluster), &journal, &mut Nobody).error)
}
