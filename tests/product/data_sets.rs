//! Data Sets on disk: their format, damage, failed runs and readers that are under way.

use std::fs;
use std::io::Write;

use tutti_connectors::DataSet;

use crate::sandbox::{Sandbox, eventually};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/data_set_1");
const STORE: &str = "
parameters: {from: in.csv, mode: replace, type: write_data_set}
stages:
  in: {type: read_file, path: '${from}', columns: {id: int64, word: string}}
  set: {type: '${type}', input: in, path: a.ds, mode: '${mode}'}";
const LOAD: &str = "
parameters: {column: word}
stages:
  set: {type: read_data_set, path: a.ds}
  one: {type: copy, input: set, columns: '${column}'}
  out: {type: write_file, input: one, path: out.csv}";
const ROWS: &str = "id,word\n1,needle\n2,thread\n";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("store.yaml", STORE);
    sandbox.write("load.yaml", LOAD);
    sandbox.write("in.csv", ROWS);
    sandbox.write("nodes.yaml", "nodes: [{name: a, disks: [disk1]}, {name: b, disks: [disk2]}]");
    sandbox
}

fn segments(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files().into_iter().filter(|name| name.ends_with(".arrow") || name.ends_with(".txt")).collect()
}

fn dump(sandbox: &Sandbox, set: &str) -> String {
    sandbox.tutti(&format!("dataset dump {set}")).succeeded().stdout
}

#[test]
fn the_first_format_still_opens() {
    let (sandbox, rows) = (Sandbox::new(), fs::read_to_string(format!("{FIXTURE}/rows.csv")).unwrap());
    assert_eq!(dump(&sandbox, &format!("{FIXTURE}/all.ds")), rows);
    sandbox.tutti(&format!("dataset copy {FIXTURE}/all.ds copy.ds")).succeeded();
    assert_eq!(dump(&sandbox, "copy.ds"), rows);
    assert_eq!(dump(&sandbox, &format!("{FIXTURE}/text.fs")), "id,word\n2,a|b\n1,\n");
    let nested = dump(&sandbox, &format!("{FIXTURE}/nested.ds"));
    assert!(nested.starts_with("tag,nul,sub,str\n{n=7},,{s: },\n{s=ccc},\"[, 2]\",{s: ccc},ccc\n"), "{nested}");
    sandbox.tutti(&format!("dataset copy {FIXTURE}/nested.ds nested.ds")).succeeded();
    assert_eq!(dump(&sandbox, "nested.ds"), nested);
    let hashed = sandbox.tutti(&format!("dataset describe {FIXTURE}/hashed.ds")).succeeded().stdout;
    assert!(hashed.contains("stored: by hash on id, sorted by id, word"), "{hashed}");
    let described = sandbox.tutti(&format!("dataset describe {FIXTURE}/text.fs")).succeeded().stdout;
    assert!(described.contains("stored: by range on id, sorted by id desc"), "{described}");
}

#[test]
fn random_appends_read_back_in_order() {
    for seed in 0..3 {
        let (mut random, sandbox, mut expected) = (fastrand::Rng::with_seed(seed), sandbox(), "word\n".to_owned());
        let kind = ["write_data_set", "write_file_set"][seed as usize % 2];
        for _ in 0..3 {
            let words: Vec<String> = (0..random.usize(..300)).map(|_| format!("w{}\n", random.u32(..))).collect();
            sandbox.write("in.csv", words.iter().fold("id,word\n".to_owned(), |text, word| text + "0," + word));
            expected.extend(words);
            let (nodes, block, batch) = (random.u8(1..5), random.u32(8..900), random.u32(1..50));
            let how = format!("--nodes {nodes} --block-bytes {block} --batch-rows {batch}");
            sandbox.tutti(&format!("run store.yaml -p mode=append -p type={kind} {how}")).succeeded();
        }
        sandbox.tutti(&format!("run load.yaml --nodes {}", random.u8(1..6))).succeeded();
        assert_eq!(sandbox.read("out.csv"), expected, "seed {seed}");
    }
}

#[test]
fn damage_is_named_and_spares_the_other_columns() {
    let sandbox = sandbox();
    sandbox.tutti("run store.yaml --nodes 1").succeeded();
    let segment = sandbox.path(&segments(&sandbox)[0]);
    let mut bytes = fs::read(&segment).unwrap();
    let at = bytes.windows(6).position(|bytes| bytes == b"needle").unwrap();
    bytes[at] = b'N';
    fs::write(&segment, &bytes).unwrap();
    sandbox.tutti("run load.yaml -p column=id").succeeded();
    let fails =
        |cause| drop(sandbox.tutti("run load.yaml").failed_with("stage `set`: a.ds: the segment ").failed_with(cause));
    fails("is damaged: column `word` of batch 1 fails its checksum");
    fs::write(&segment, &bytes[..100]).unwrap();
    fails("is damaged: it has 100 bytes");
    fs::remove_file(&segment).unwrap();
    fails("is missing");
    assert_eq!(sandbox.read("out.csv"), "id\n1\n2\n");
    sandbox.write("a.ds", sandbox.read("a.ds").replace("\"version\": 1", "\"version\": 2"));
    sandbox.tutti("run load.yaml").failed_with("a.ds is a Data Set of version 2");
}

#[test]
fn a_failed_or_killed_run_changes_nothing() {
    let sandbox = sandbox();
    sandbox.tutti("run store.yaml --config nodes.yaml").succeeded();
    assert!(segments(&sandbox).iter().zip(["disk1/", "disk2/"]).all(|(segment, disk)| segment.starts_with(disk)));
    sandbox.write("bad.csv", "id,word\n3,pin\nx,y\n");
    let (pipe, before) = (sandbox.pipe("pipe"), sandbox.files());
    sandbox.tutti("run store.yaml --config nodes.yaml -p from=bad.csv -p mode=append").failed_with("line 3");
    assert_eq!(sandbox.files(), before);

    let running = sandbox.start("run store.yaml --config nodes.yaml -p from=pipe --no-combine");
    let mut pipe = fs::OpenOptions::new().write(true).open(pipe).unwrap();
    pipe.write_all(ROWS.as_bytes()).unwrap();
    eventually("new segments", || (segments(&sandbox).len() == 4).then_some(()));
    assert_eq!(sandbox.tutti("dataset orphans .").succeeded().stdout, "");
    drop(running);
    sandbox.tutti("run load.yaml").succeeded();
    fs::remove_file(sandbox.path("out.csv")).unwrap();
    assert_eq!((sandbox.files(), dump(&sandbox, "a.ds")), (before, ROWS.into()));
}

#[test]
fn replaced_segments_stay_until_their_last_reader_ends() {
    let sandbox = sandbox();
    sandbox.tutti("run store.yaml --nodes 1").succeeded();
    let (reader, first) = (DataSet::open(sandbox.path("a.ds").to_str().unwrap()).unwrap(), segments(&sandbox));
    sandbox.tutti("run store.yaml --nodes 1 -p mode=append").succeeded();
    sandbox.tutti("run store.yaml --nodes 1").succeeded();
    assert!(segments(&sandbox).len() == 2 && segments(&sandbox).contains(&first[0]));
    assert_eq!(sandbox.tutti("dataset orphans .").succeeded().stdout, "");
    drop(reader);
    assert!(segments(&sandbox).len() == 1 && segments(&sandbox) != first);
    assert_eq!(sandbox.files().len(), 6, "{:?}", sandbox.files());
}

#[test]
fn a_copied_descriptor_does_not_own_the_segments() {
    let sandbox = sandbox();
    sandbox.tutti("run store.yaml --config nodes.yaml").succeeded();
    fs::copy(sandbox.path("a.ds"), sandbox.path("copy.ds")).unwrap();
    sandbox.tutti("dataset delete copy.ds").succeeded();
    assert_eq!(dump(&sandbox, "a.ds"), ROWS);

    fs::rename(sandbox.path("a.ds"), sandbox.path("moved.ds")).unwrap();
    assert_eq!(sandbox.tutti("dataset orphans .").succeeded().stdout, "");
    fs::copy(sandbox.path("moved.ds"), sandbox.path("copy.ds")).unwrap();
    sandbox.tutti("dataset delete copy.ds").succeeded();
    assert_eq!(dump(&sandbox, "moved.ds"), ROWS);
    fs::remove_file(sandbox.path("moved.ds")).unwrap();
    assert_eq!(sandbox.tutti("dataset orphans --config nodes.yaml").succeeded().stdout.lines().count(), 2);
}

#[test]
fn concurrent_runs_share_a_key_state() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "n\n".to_owned() + &"1\n".repeat(5000));
    let job = "
parameters: {out: , apart: }
stages:
  in: {type: read_file, path: in.csv}
  keyed: {type: surrogate_key, input: in, column: id, state: keys, create: true, per_partition: '${apart}'}
  out: {type: write_file, input: keyed, path: '${out}.csv', header: false}";
    sandbox.write("job.yaml", job);
    let start = |run: usize| {
        sandbox.start(&format!("run job.yaml --block-bytes 999 --nodes 2 -p out={run} -p apart={}", run < 2))
    };
    [0, 1, 2, 3].map(start).into_iter().for_each(|running| drop(running.wait().succeeded()));
    let rows: String = (0..4).map(|run| sandbox.read(&format!("{run}.csv"))).collect();
    assert_eq!(rows.lines().collect::<std::collections::HashSet<_>>().len(), 4 * 5000);
}

#[test]
fn a_disk_that_cannot_be_written_leaves_the_set_as_it_was() {
    let sandbox = sandbox();
    sandbox.tutti("run store.yaml").succeeded();
    sandbox.write("disk2", "not a directory");
    let before = sandbox.files();
    sandbox.tutti("run store.yaml --config nodes.yaml").failed_with("stage `set`: cannot write the segment ");
    assert_eq!((sandbox.files(), dump(&sandbox, "a.ds")), (before, ROWS.into()));
}

#[test]
fn columns_are_dumped_as_asked_and_a_damaged_set_takes_no_append() {
    let sandbox = Sandbox::new();
    let rows = "rows: {type: row_generator, rows: 1, columns: {n: int8, s: string}}";
    sandbox.write(
        "job.yaml",
        format!("stages:\n  {rows}\n  set: {{type: write_data_set, input: rows, path: a.ds, mode: append}}"),
    );
    sandbox.tutti("run job.yaml --nodes 1").succeeded();
    assert_eq!(dump(&sandbox, "a.ds --columns s,n"), "s,n\na,0\n");
    fs::remove_file(sandbox.path(sandbox.files().iter().find(|name| name.ends_with(".arrow")).unwrap())).unwrap();
    sandbox.tutti("run job.yaml --nodes 1").failed_with("is missing or damaged");
}

#[test]
fn a_set_that_changes_while_a_run_is_planned_keeps_its_rows() {
    let sandbox = Sandbox::new();
    let store = "out: {type: write_data_set, input: all, path: a.ds";
    sandbox.write(
        "one.yaml",
        format!("stages: {{all: {{type: row_generator, rows: 1, columns: {{n: int8}}}}, {store}, mode: append}}}}"),
    );
    let sources = "all: {type: read_data_set, path: a.ds}, gate: {type: read_file, path: '-'}";
    sandbox.write("more.yaml", format!("stages: {{{sources}, end: {{type: copy, input: gate}}, {store}}}}}"));
    sandbox.tutti("run one.yaml").succeeded();
    // Its plan waits for the header.
    let mut slow = sandbox.start("run more.yaml");
    eventually("the set to be opened", || fs::File::open(sandbox.path("a.ds")).unwrap().try_lock().err());
    sandbox.tutti("run one.yaml").succeeded();
    slow.child.stdin.take().unwrap().write_all(b"n\n7\n").unwrap();
    slow.wait().failed_with("a.ds was changed by something else");
    assert_eq!(sandbox.tutti("dataset dump a.ds").succeeded().stdout, "n\n0\n0\n");
}
