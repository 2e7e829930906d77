//! The web console: in a browser, and what its listener refuses.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::formats::in_python;
use crate::prerequisites::has;
use crate::sandbox::{Running, Sandbox, eventually};
use crate::services::{Cluster, Service, sums};

fn in_browser(test: &str) {
    if has("chromium") {
        in_python("tests/console/in_browser.py", test);
    }
}

#[test]
fn a_browser_follows_a_run_to_its_end() {
    in_browser("follows_a_run_to_its_end");
}

#[test]
fn a_browser_follows_a_failure_to_its_cause() {
    in_browser("follows_a_failure_to_its_cause");
}

#[test]
fn a_browser_stops_and_reruns_on_a_conductor() {
    in_browser("stops_and_reruns_on_a_conductor");
}

#[test]
fn a_browser_draws_a_sequence_as_a_timeline() {
    in_browser("draws_a_sequence_as_a_timeline");
}

struct Caller {
    address: String,
    secret: String,
}

impl Caller {
    fn with_link(link: &str) -> Self {
        let (address, secret) = link.trim().split_once("://").unwrap().1.split_once("/#/runs?key=").unwrap();
        Self { address: address.into(), secret: secret.into() }
    }

    fn of(ui: &Running) -> Self {
        let printed = || std::fs::read_to_string(&ui.printed[0]).ok().filter(|link| link.ends_with('\n'));
        Self::with_link(&eventually("a link", printed))
    }

    fn signed_in(&self) -> Self {
        Self { address: self.address.clone(), secret: self.json("POST /api/session")["token"].as_str().unwrap().into() }
    }

    fn send(&self, request: &str, headers: &str) -> TcpStream {
        let Self { address, secret } = self;
        let host = if headers.contains("host:") { String::new() } else { format!("host: {address}\r\n") };
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "{request} HTTP/1.1\r\n{host}authorization: Bearer {secret}\r\n{headers}\r\n").unwrap();
        stream
    }

    fn answer(&self, request: &str, headers: &str) -> String {
        let mut answer = String::new();
        self.send(request, headers).read_to_string(&mut answer).unwrap();
        answer
    }

    fn status(&self, request: &str, headers: &str) -> u16 {
        self.answer(request, headers)[9..12].parse().unwrap()
    }

    #[track_caller]
    fn json(&self, request: &str) -> Value {
        let answer = self.answer(request, "");
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }
}

const READING: [&str; 9] =
    ["session", "runs", "runs/1", "runs/1/log", "runs/1/columns", "cluster", "jobs", "history?job=sums", "lineage"];
const OPERATING: [&str; 3] = ["GET /api/runs/1/rejects", "POST /api/runs/1/stop", "POST /api/runs/1/rerun"];

#[test]
fn only_its_own_signed_in_pages_are_answered() {
    let sandbox = Sandbox::new();
    let ui = sandbox.start("ui");
    let key = Caller::of(&ui);
    let (user, stranger) = (key.signed_in(), Caller { address: key.address.clone(), secret: String::new() });
    let reading = READING.map(|path| format!("GET /api/{path}"));
    for request in reading.iter().map(String::as_str).chain(OPERATING).chain(["POST /api/layout"]) {
        assert_eq!([&stranger, &key].map(|caller| caller.status(request, "")), [401; 2], "{request}");
    }
    assert_eq!([&stranger, &user].map(|caller| caller.status("POST /api/session", "")), [401; 2]);

    let own = format!("origin: http://{}", key.address);
    for (header, status) in [
        (own.as_str(), 200),
        ("host: localhost:9", 200),
        ("host: rebound.example", 403),
        ("host: localhost.example:80", 403),
        ("origin: http://127.0.0.1:9", 403),
        ("origin: null", 403),
        ("sec-fetch-site: cross-site", 403),
        ("sec-fetch-site: same-site", 403),
    ] {
        assert_eq!(user.status("GET /api/runs", &format!("{header}\r\n")), status, "{header}");
    }
    let page = stranger.answer("GET /", "sec-fetch-site: cross-site\r\nsec-fetch-mode: navigate\r\n");
    assert!(page.contains("<title>") && page.contains("content-security-policy: default-src 'none';"), "{page}");
    assert_eq!(
        ["GET /..%2Fmod.rs", "GET /api/runs/x", "GET /api/runs/9"].map(|path| user.status(path, "")),
        [404, 400, 400]
    );
    user.json("DELETE /api/session");
    assert_eq!(user.status("GET /api/runs", ""), 401);
}

#[test]
fn a_visitor_has_the_role_of_their_certificate() {
    let cluster = Cluster::start(1, "--console 127.0.0.1:0");
    cluster.sandbox.write("in.csv", "n\n1\nprivate\n");
    let job = "{parameters: {word: {secret: true}}, stages: {in: {type: read_file, path: in.csv, columns: {n: int32}},
               bad: {type: write_file, input: in.rejects, path: '${word}.csv'}}}";
    cluster.sandbox.write("job.yaml", job);
    cluster.tutti("run job.yaml -p word=opensesame").succeeded();
    cluster.sandbox.tutti("certificates ../home/certificates --read-only viewer").succeeded();
    let as_viewer = "--credentials ../home/certificates/viewer.pem";

    let link = |options| Caller::with_link(&cluster.tutti(&format!("ui --link {options}")).succeeded().stdout);
    let (key, proxy) = (link(as_viewer), cluster.launch(&format!("ui {as_viewer}")));
    for viewer in [key.signed_in(), Caller::of(&proxy).signed_in()] {
        assert_eq!(viewer.json("GET /api/session")["role"], "read-only");
        for path in READING {
            let answer = viewer.json(&format!("GET /api/{path}")).to_string();
            assert!(!answer.contains("private") && !answer.contains("opensesame"), "{answer}");
        }
        assert_eq!(OPERATING.map(|request| viewer.status(request, "")), [403; 3]);
    }
    assert_eq!(key.status("POST /api/session", ""), 401, "a link works once");
    assert!(!cluster.conductor.log().contains(&key.secret));
    assert!(link("").signed_in().json("GET /api/runs/1/rejects").to_string().contains("private"));
}

#[test]
fn browsers_that_never_read_or_never_finish_asking_hold_up_no_run() {
    let cluster = Cluster::start(1, "--console 127.0.0.1:0");
    let user = Caller::with_link(&cluster.tutti("ui --link").succeeded().stdout).signed_in();
    let stalled = |number| user.send("GET /api/cluster", if number % 8 == 0 { "" } else { "unfinished: " });
    let stalled: Vec<TcpStream> = (0..300).map(stalled).collect();
    cluster.tutti("run job.yaml").succeeded();
    assert_eq!(cluster.sandbox.read("out.csv"), sums(1000));
    drop(stalled);
    assert_eq!(user.json("GET /api/runs/1")["rows"]["written"], 10);
}

#[test]
fn beyond_the_loopback_interface_it_takes_tls() {
    let sandbox = Sandbox::new();
    let refusal = |options: &str| {
        let ended = sandbox.tutti(&format!("conductor --listen 127.0.0.1:0 {options}"));
        assert_eq!(ended.status, Some(2), "{}", ended.stderr);
        ended.stderr
    };
    assert!(refusal("--console 0.0.0.0:0").contains("--console-certificate"));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    sandbox.write("half.pem", made.cert.pem());
    assert!(refusal("--console 127.0.0.1:0 --console-certificate half.pem").contains("private key"));

    sandbox.write(
        "site.pem",
        format!("\u{FEFF}{}{}", made.signing_key.serialize_pem(), made.cert.pem()).replace('\n', "\r\n"),
    );
    let conductor = Service::start(&sandbox, "conductor --console 127.0.0.1:0 --console-certificate site.pem");
    let link = sandbox.tutti(&format!("ui --link --conductor {}", conductor.address)).succeeded().stdout;
    let Caller { address, secret } = Caller::with_link(&link);
    assert!(link.starts_with("https://"), "{link}");
    if !has("curl") {
        return;
    }
    let mut curl = std::process::Command::new("curl");
    curl.args([
        "-sS",
        "--noproxy",
        "*",
        "--cacert",
        "half.pem",
        "-X",
        "POST",
        &format!("https://{address}/api/session"),
    ]);
    curl.args(["-H", &format!("authorization: Bearer {secret}"), "-H", &format!("origin: https://{address}")]);
    assert!(sandbox.launch(curl).wait().succeeded().stdout.starts_with("{\"token\""));
}

#[test]
fn a_run_tells_its_dropped_rows_and_the_lineage_of_its_columns() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n,d\n6,2\n7,\n");
    sandbox.write(
        "job.yaml",
        "name: Shares
rules: datastage
parameters: {target: other.csv}
stages:
  in: {type: read_file, path: in.csv, columns: {n: int32, d: nullable int32}}
  shared: {type: transformer, input: in, columns: {share: {type: int32, from: n * d}}}
  out: {type: write_file, input: shared, path: '${target}'}",
    );
    sandbox.tutti("run job.yaml -p target=out.csv").succeeded();
    sandbox.write(
        "job.yaml",
        "stages: {in: {type: read_file, path: '-'}, out: {type: write_file, input: in, path: b.csv}}",
    );
    let mut piped = sandbox.start("run job.yaml");
    piped.child.stdin.take().unwrap().write_all(b"n\n1\n").unwrap();
    piped.wait().succeeded();

    let ui = sandbox.start("ui");
    let user = Caller::of(&ui).signed_in();
    assert_eq!(crate::measures::named(&user.json("GET /api/runs/1")["report"], "shared")["dropped"], 1);
    let sample = &user.json("GET /api/runs/1/rejects")[0];
    assert!(sample["stage"] == "shared" && sample["rows"][0].as_array().unwrap().contains(&"7".into()), "{sample}");

    let flow = &user.json("GET /api/runs/1/columns")["flows"][0];
    let place =
        |own: &Value| format!("{} {}", own["store"].as_str().unwrap().rsplit('/').next().unwrap(), own["column"]);
    assert_eq!(place(&flow["to"]), "out.csv \"share\"");
    assert_eq!(Vec::from_iter(flow["from"].as_array().unwrap().iter().map(place)), ["in.csv \"d\"", "in.csv \"n\""]);
    assert!(flow["steps"][0][1].as_str().unwrap().ends_with("n * d"), "{flow}");
    assert_eq!(user.json("GET /api/runs/2/columns")["flows"], Value::Array(Vec::new()), "standard input is gone");

    let found = user.json("GET /api/runs?text=hARE&limit=1");
    assert_eq!((&found["runs"][0]["id"], &found["older"]), (&1.into(), &Value::Null));
    assert_eq!(user.json("GET /api/runs?limit=1")["older"], 2);
}
