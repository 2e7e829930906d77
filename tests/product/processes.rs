//! The process tree of a run, and how it ends.

use std::fs::{self, File};
use std::io::{Read, Write};

use rustix::process::{Pid, Signal, kill_process};

use crate::sandbox::{Running, Sandbox, eventually};

pub struct Process {
    pub id: i32,
    pub command: String,
}

impl Process {
    pub fn of(running: &Running) -> Self {
        Self { id: running.child.id() as i32, command: String::new() }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id).unwrap(), signal).unwrap();
    }

    pub fn children(&self) -> Vec<Process> {
        let child = |entry: fs::DirEntry| {
            let (id, status) = (entry.file_name().to_str()?.parse().ok()?, fs::read(entry.path().join("status")).ok()?);
            String::from_utf8_lossy(&status).contains(&format!("\nPPid:\t{}\n", self.id)).then_some(())?;
            let words = fs::read(entry.path().join("cmdline")).ok()?;
            Some(Process { id, command: String::from_utf8_lossy(&words).replace('\0', " ").trim_end().into() })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
    }

    /// An orphan that has died may wait long for someone to reap it.
    pub fn is_alive(&self) -> bool {
        fs::read_to_string(format!("/proc/{}/stat", self.id)).is_ok_and(|stat| !stat.contains(") Z "))
    }

    pub fn listening_port(&self) -> Option<u16> {
        let links = fs::read_dir(format!("/proc/{}/fd", self.id)).ok()?.flat_map(|entry| fs::read_link(entry?.path()));
        let links: Vec<_> = links.collect();
        let table = fs::read_to_string(format!("/proc/{}/net/tcp", self.id)).ok()?;
        let mut sockets = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let socket =
            sockets.find(|fields| fields[3] == "0A" && links.contains(&format!("socket:[{}]", fields[9]).into()))?;
        Some(u16::from_str_radix(socket[1].strip_prefix("0100007F:").expect("it listens on loopback"), 16).unwrap())
    }
}

struct Tree {
    conductor: Process,
    leader: Process,
    players: Vec<Process>,
}

impl Tree {
    fn of(run: &Running, players: usize) -> Self {
        eventually("the players to start", || {
            let conductor = Process::of(run);
            let leader = conductor.children().pop()?;
            let found: Vec<_> =
                leader.children().into_iter().filter(|child| child.command.contains("tutti player")).collect();
            (found.len() == players).then_some(Self { conductor, leader, players: found })
        })
    }

    fn player(&self, label: &str) -> &Process {
        self.players.iter().find(|player| player.command.ends_with(label)).unwrap()
    }

    fn wait_until_gone(&self) {
        eventually("every process to end", || {
            (!self.players.iter().chain([&self.leader]).any(Process::is_alive)).then_some(())
        });
    }
}

const ENDLESS: &str = "
stages:
  numbers: {type: row_generator, rows: 1000000000000, columns: {n: int64}}
  negative: {type: transformer, input: numbers, where: n < 0}
  out: {type: write_file, input: negative, path: out.csv}
";

/// Starts a job that never ends, and waits until it has staged its target.
fn endless(sandbox: &Sandbox) -> (Running, Tree) {
    sandbox.write("job.yaml", ENDLESS);
    sandbox.write("out.csv", "old\n");
    let run = sandbox.start("run job.yaml --nodes 2 --no-combine");
    let tree = Tree::of(&run, 6);
    sandbox.wait_for_staged("out.csv");
    (run, tree)
}

fn ends_cleanly(interfere: impl Fn(&Tree), cause: &str) {
    let sandbox = Sandbox::new();
    let (run, tree) = endless(&sandbox);
    interfere(&tree);
    let ended = run.wait().failed_with(cause);
    assert_eq!(ended.stderr.matches("error:").count(), 1, "{}", ended.stderr);
    tree.wait_until_gone();
    assert_eq!(sandbox.read("out.csv"), "old\n");
    assert_eq!(sandbox.files(), ["job.yaml", "out.csv"]);
}

#[test]
fn three_stages_on_two_nodes_are_six_players() {
    let sandbox = Sandbox::new();
    let (_run, tree) = endless(&sandbox);
    assert!(tree.leader.command.ends_with("tutti section-leader --attached"));
    let mut labels: Vec<&str> = tree.players.iter().map(|player| player.command.rsplit(' ').next().unwrap()).collect();
    labels.sort();
    assert_eq!(
        labels,
        ["node1:negative", "node1:numbers", "node1:out", "node2:negative", "node2:numbers", "node2:out"]
    );

    let players = |options| {
        sandbox.tutti(&format!("score job.yaml --nodes 2 {options}")).succeeded().stdout.matches("\nplayer ").count()
    };
    assert_eq!([players("--no-combine"), players("")], [6, 2]);
}

#[test]
fn ctrl_c_ends_the_run() {
    ends_cleanly(|tree| tree.conductor.signal(Signal::INT), "interrupted by Ctrl-C");
    ends_cleanly(|tree| tree.conductor.signal(Signal::TERM), "interrupted by SIGTERM");
}

#[test]
fn a_killed_player_is_the_cause_rather_than_its_broken_connections() {
    for (node, stage) in [("node1", "numbers"), ("node2", "negative"), ("node1", "out")] {
        let cause = format!("the player of `{stage}` on {node} was killed by signal 9");
        ends_cleanly(|tree| tree.player(&format!("{node}:{stage}")).signal(Signal::KILL), &cause);
    }
}

#[test]
fn a_killed_section_leader_ends_the_run() {
    ends_cleanly(|tree| tree.leader.signal(Signal::KILL), "lost the section leader");
}

#[test]
fn a_killed_conductor_leaves_no_process_and_the_next_run_cleans_up() {
    let sandbox = Sandbox::new();
    let (run, tree) = endless(&sandbox);
    tree.conductor.signal(Signal::KILL);
    assert_eq!(run.wait().status, None);
    tree.wait_until_gone();
    sandbox.write("job.yaml", "stages: {numbers: {type: row_generator, columns: {n: int8}}}");
    sandbox.tutti("run job.yaml").succeeded();
    assert_eq!(sandbox.read("out.csv"), "old\n");
    assert_eq!(sandbox.files(), ["job.yaml", "out.csv"]);
}

#[test]
fn every_listener_refuses_a_caller_without_the_secret() {
    let sandbox = Sandbox::new();
    let (_run, tree) = endless(&sandbox);
    let wrong = tutti_proto::Secret::new(&"0".repeat(64)).unwrap();
    for process in tree.players.iter().chain([&tree.leader]) {
        let address = format!("127.0.0.1:{}", eventually("a listener", || process.listening_port()));
        let refusal = tutti_proto::runtime().unwrap().block_on(async {
            let channel = tutti_proto::endpoint(&address).unwrap().connect().await.unwrap();
            let mut client = tutti_proto::section_leader_client::SectionLeaderClient::new(channel);
            client.perform(wrong.request(tokio_stream::empty())).await.map(drop).unwrap_err()
        });
        assert_eq!(refusal.message(), "wrong secret");
    }
}

const THROUGH_PIPES: &str = "
stages:
  in: {type: read_file, path: in.pipe, header: false, columns: {text: string}}
  spread: {type: copy, input: in}
  out: {type: write_file, input: spread, path: out.pipe, header: false}
";

/// Far more rows than every socket buffer together could hold cross the job while those two cannot run at all.
#[test]
fn rows_flow_while_the_conductor_and_section_leader_are_frozen() {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", THROUGH_PIPES);
    let [input, output] = ["in.pipe", "out.pipe"].map(|name| sandbox.pipe(name));
    let run = sandbox.start("run job.yaml --nodes 2 --no-combine");
    let (mut input, mut output) = (File::options().write(true).open(input).unwrap(), File::open(output).unwrap());
    let tree = Tree::of(&run, 4);
    let text: String = (0..40_000).map(|line| format!("{line:0999}\n")).collect();

    [&tree.conductor, &tree.leader].iter().for_each(|process| process.signal(Signal::STOP));
    let sent = text.clone();
    std::thread::spawn(move || input.write_all(sent.as_bytes()).unwrap());
    let reader = std::thread::spawn(move || {
        let mut received = String::new();
        output.read_to_string(&mut received).map(|_| received).unwrap()
    });
    eventually("the rows to arrive", || reader.is_finished().then_some(()));
    [&tree.leader, &tree.conductor].iter().for_each(|process| process.signal(Signal::CONT));

    assert!(reader.join().unwrap() == text);
    run.wait().succeeded();
}

#[test]
fn control_traffic_does_not_grow_with_the_data() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.yaml",
        ENDLESS.replace("1000000000000", "'${rows}'").replace("n < 0", "n >= 0") + "parameters: {rows: 0}",
    );
    for rows in [10, 2_000_000] {
        sandbox.tutti(&format!("run job.yaml -p rows={rows} --nodes 2 --no-combine --report report.json")).succeeded();
        let report = sandbox.report();
        assert_eq!(report["stages"][2]["rows_out"], rows);
        // A fixed exchange with each player, and five heartbeats a second.
        let allowed = 6.0 * (150.0 + 5.0 * 80.0 * report["seconds"].as_f64().unwrap());
        let bytes = report["control_bytes"].as_f64().unwrap();
        assert!(bytes > 0.0 && bytes < allowed, "{bytes} bytes for {rows} rows");
    }
}
