//! Targets change all at once or not at all, whatever they are and whoever else touches them.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};

use crate::sandbox::{Running, Sandbox};

const ROWS: &str = "n\n1\n2\n";
const OTHER_JOB: &str = "stages: {numbers: {type: row_generator, columns: {n: int8}}}";

fn copying(target_options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", ROWS);
    let job = format!(
        "stages:\n  in: {{type: read_file, path: in.csv}}\n  out: {{type: write_file, input: in, {target_options}}}\n"
    );
    sandbox.write("job.yaml", job);
    sandbox
}

/// A run that has staged its targets, and cannot end until its gate closes.
struct Held {
    run: Running,
    gate: File,
}

impl Held {
    fn start(sandbox: &Sandbox, staged: &[&str]) -> Self {
        let gate =
            "  gate: {type: read_file, path: gate.pipe, columns: {n: int8}}\n  past_gate: {type: copy, input: gate}\n";
        sandbox.write("held.yaml", sandbox.read("job.yaml") + gate);
        let (pipe, run) = (sandbox.pipe("gate.pipe"), sandbox.start("run held.yaml --nodes 2"));
        let gate = File::options().write(true).open(pipe).unwrap();
        staged.iter().for_each(|target| drop(sandbox.wait_for_staged(target)));
        Self { run, gate }
    }

    fn release(self, sandbox: &Sandbox) -> crate::Ended {
        drop(self.gate);
        let ended = self.run.wait();
        ["gate.pipe", "held.yaml"].iter().for_each(|name| fs::remove_file(sandbox.path(name)).unwrap());
        ended
    }
}

#[test]
fn a_second_run_on_a_target_is_refused_under_any_name() {
    let sandbox = copying("path: out.csv");
    let first = Held::start(&sandbox, &["out.csv"]);
    symlink("out.csv", sandbox.path("alias.csv")).unwrap();
    sandbox.write("alias.yaml", sandbox.read("job.yaml").replace("out.csv", "alias.csv"));
    sandbox.tutti("run job.yaml").failed_with("out.csv is being written by another run: job `held`");
    sandbox.tutti("run alias.yaml").failed_with("alias.csv is being written by another run");
    assert!(!sandbox.path("out.csv").exists());
    first.release(&sandbox).succeeded();
    assert_eq!(sandbox.read("out.csv"), ROWS);
    assert_eq!(sandbox.files(), ["alias.csv", "alias.yaml", "in.csv", "job.yaml", "out.csv"]);
}

#[test]
fn racing_appends_each_land_whole_or_not_at_all() {
    let sandbox = copying("path: out.csv, mode: append");
    let runs: Vec<Running> = (0..6).map(|_| sandbox.start("run job.yaml --nodes 2")).collect();
    let (landed, refused): (Vec<_>, Vec<_>) =
        runs.into_iter().map(Running::wait).partition(|ended| ended.status == Some(0));
    refused.into_iter().for_each(|ended| drop(ended.failed_with("is being written by another run")));
    assert_eq!(sandbox.read("out.csv"), "n\n".to_owned() + &"1\n2\n".repeat(landed.len()));
}

#[test]
fn a_source_that_is_also_the_target_is_read_as_it_stood() {
    let rows: String = (0..20_000).map(|row| format!("{row}\n")).collect();
    for (mode, copies) in [("replace", 1), ("append", 2)] {
        let sandbox = copying(&format!("path: in.csv, mode: {mode}"));
        sandbox.write("in.csv", format!("n\n{rows}"));
        sandbox.tutti("run job.yaml --nodes 3 --block-bytes 5000").succeeded();
        assert!(sandbox.read("in.csv") == format!("n\n{}", rows.repeat(copies)));
    }
}

#[test]
fn a_symbolic_link_stays_and_its_file_changes() {
    let sandbox = copying("path: link.csv");
    symlink("elsewhere/real.csv", sandbox.path("link.csv")).unwrap();
    for _dangling_then_existing in 0..2 {
        sandbox.tutti("run job.yaml").succeeded();
        assert!(sandbox.path("link.csv").is_symlink());
        assert_eq!(sandbox.read("elsewhere/real.csv"), ROWS);
        sandbox.write("elsewhere/real.csv", "old");
    }
}

#[test]
fn a_private_target_stays_private_even_while_it_is_staged() {
    let sandbox = copying("path: out.csv");
    sandbox.write("out.csv", "old");
    fs::set_permissions(sandbox.path("out.csv"), Permissions::from_mode(0o600)).unwrap();
    // Only root may give a file away. For anyone else the owner to keep is their own.
    let _ = chown(sandbox.path("out.csv"), Some(1234), Some(5678));
    let access = |name: &str| {
        fs::metadata(sandbox.path(name)).map(|file| (file.mode() & 0o777, file.uid(), file.gid())).unwrap()
    };
    let before = access("out.csv");

    let held = Held::start(&sandbox, &[]);
    assert_eq!(access(&sandbox.wait_for_staged("out.csv")).0, 0o600);
    held.release(&sandbox).succeeded();
    assert_eq!((access("out.csv"), sandbox.read("out.csv")), (before, ROWS.into()));
}

#[test]
fn a_pipe_gets_its_rows_and_stays_a_pipe() {
    let sandbox = copying("path: out.pipe");
    let pipe = sandbox.pipe("out.pipe");
    assert!(sandbox.tutti("check job.yaml").succeeded().stdout.contains("out.pipe is written as rows come"));
    let run = sandbox.start("run job.yaml --nodes 3");
    assert_eq!(fs::read_to_string(&pipe).unwrap(), ROWS);
    run.wait().succeeded();
    assert!(fs::metadata(pipe).unwrap().file_type().is_fifo());
}

#[test]
fn a_pipe_that_closes_early_fails_the_run_and_is_named() {
    let sandbox = copying("path: out.pipe");
    sandbox.write("in.csv", ROWS.repeat(100_000));
    let (pipe, run) = (sandbox.pipe("out.pipe"), sandbox.start("run job.yaml"));
    drop(File::open(pipe).unwrap());
    run.wait().failed_with("cannot write out.pipe: Broken pipe").failed_with("Rows may already have reached out.pipe");
}

#[test]
fn standard_input_and_output_are_those_of_the_command() {
    let sandbox = copying("path: /dev/stdout");
    sandbox.write("job.yaml", sandbox.read("job.yaml").replace("in.csv", "/dev/stdin, columns: {n: int8}"));
    let mut run = sandbox.start("run job.yaml --nodes 2 --block-bytes 3");
    run.child.stdin.take().unwrap().write_all(ROWS.as_bytes()).unwrap();
    assert_eq!(run.wait().succeeded().stdout, ROWS);
}

#[test]
fn a_source_that_grows_fails_the_run() {
    let sandbox = copying("path: out.csv");
    sandbox.write("out.csv", "old");
    let held = Held::start(&sandbox, &["out.csv"]);
    File::options().append(true).open(sandbox.path("in.csv")).unwrap().write_all(b"3\n").unwrap();
    held.release(&sandbox).failed_with("in.csv changed during the run: it went from 6 to 8 bytes");
    assert_eq!(sandbox.read("out.csv"), "old");
    assert_eq!(sandbox.files(), ["in.csv", "job.yaml", "out.csv"]);
}

#[test]
fn an_append_does_not_overwrite_what_someone_else_added() {
    let sandbox = copying("path: out.csv, mode: append");
    sandbox.write("out.csv", "n\n");
    let held = Held::start(&sandbox, &["out.csv"]);
    sandbox.write("out.csv", "n\n9\n");
    held.release(&sandbox).failed_with("out.csv was changed by something else");
    assert_eq!(sandbox.read("out.csv"), "n\n9\n");
}

/// Leaves `a.csv` appended to, and the decision to write `b.csv` recorded but not carried out.
fn half_committed() -> Sandbox {
    let sandbox = copying("path: a.csv, mode: append");
    sandbox.write("job.yaml", sandbox.read("job.yaml") + "  second: {type: write_file, input: in, path: b.csv}\n");
    let held = Held::start(&sandbox, &["a.csv", "b.csv"]);
    fs::create_dir(sandbox.path("b.csv")).unwrap();
    held.release(&sandbox)
        .failed_with("the commit stopped halfway")
        .failed_with("Changed: a.csv. Not yet changed: b.csv");
    fs::remove_dir(sandbox.path("b.csv")).unwrap();
    sandbox
}

#[test]
fn the_next_run_finishes_a_commit_and_does_not_repeat_its_append() {
    let sandbox = half_committed();
    sandbox.write("other.yaml", OTHER_JOB);
    assert!(sandbox.tutti("run other.yaml").succeeded().stderr.contains("finished the commit of"));
    sandbox.tutti("run job.yaml").failed_with("were appended to a.csv after all");
    assert_eq!([sandbox.read("a.csv"), sandbox.read("b.csv")], [ROWS, ROWS]);
    assert_eq!(sandbox.files(), ["a.csv", "b.csv", "in.csv", "job.yaml", "other.yaml"]);
    sandbox.tutti("run job.yaml").succeeded();
    assert_eq!(sandbox.read("a.csv"), "n\n1\n2\n1\n2\n");
}

#[test]
fn a_late_commit_neither_overwrites_newer_rows_nor_loses_its_own() {
    let sandbox = half_committed();
    sandbox.write("b.csv", "newer");
    sandbox.write("other.yaml", OTHER_JOB);
    assert!(sandbox.tutti("run other.yaml").succeeded().stderr.contains("which has changed since; its rows are in"));
    assert_eq!(sandbox.read("b.csv"), "newer");
    assert_eq!(sandbox.read(sandbox.files().iter().find(|name| name.starts_with("b.csv.tutti-")).unwrap()), ROWS);
}

#[test]
fn recovery_does_not_claim_rows_that_were_removed() {
    let sandbox = half_committed();
    fs::remove_file(sandbox.path(&sandbox.wait_for_staged("b.csv"))).unwrap();
    sandbox.write("other.yaml", OTHER_JOB);
    assert!(
        sandbox.tutti("run other.yaml").succeeded().stderr.contains("b.csv, but the rows that it staged were removed")
    );
}

#[test]
fn redirected_streams_share_their_offsets_with_the_shell() {
    let sandbox = copying("path: /dev/stdout");
    sandbox.write("job.yaml", sandbox.read("job.yaml").replace("in.csv", "/dev/stdin, columns: {n: int8}"));
    sandbox.write("in.csv", format!("a title\n{ROWS}"));
    let script = "{ read title; echo before; \"$0\" run job.yaml 2>/dev/null; echo after; } <in.csv >out.txt";
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", script, env!("CARGO_BIN_EXE_tutti")])
        .current_dir(sandbox.path(""))
        .env("TUTTI_HOME", sandbox.path("home"));
    assert!(shell.status().unwrap().success());
    assert_eq!(sandbox.read("out.txt"), format!("before\n{ROWS}after\n"));
}

#[test]
fn the_report_replaces_none_of_the_runs_files() {
    let sandbox = copying("path: out.csv");
    for file in ["in.csv", "./out.csv", "job.yaml"] {
        let ended = sandbox.tutti(&format!("run job.yaml --report {file}"));
        assert!(ended.status == Some(2) && ended.stderr.contains("the report would replace"), "{}", ended.stderr);
    }
    assert_eq!((sandbox.files(), sandbox.read("in.csv")), (vec!["in.csv".into(), "job.yaml".into()], ROWS.into()));
}

#[test]
fn a_failed_run_removes_the_directories_that_it_made() {
    let sandbox = copying("path: old/new/a/out.csv");
    let more = "  b: {type: write_file, input: in, path: old/new/b.csv}
  c: {type: write_data_set, input: in, path: old/new/c/c.ds}";
    sandbox.write("job.yaml", sandbox.read("job.yaml") + more);
    sandbox.write("in.csv", "n\n1\n2,3\n");
    fs::create_dir(sandbox.path("old")).unwrap();
    sandbox.tutti("run job.yaml").failed_with("2 fields");
    assert_eq!(fs::read_dir(sandbox.path("old")).unwrap().count(), 0);
}
