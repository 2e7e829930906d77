//! Commands under load, and at the end of a run.

use std::io::Write;

use crate::sandbox::{Sandbox, eventually};

fn filtered(sandbox: &Sandbox, command: &str) -> String {
    let job = format!(
        "stages:
  in: {{type: read_file, path: in.csv, delimiter: ','}}
  through: {{type: external_filter, input: in, command: '{command}'}}
  out: {{type: write_file, input: through, path: out.csv}}"
    );
    sandbox.write("job.yaml", job);
    sandbox.tutti("run job.yaml --nodes 2 --block-bytes 100000").succeeded();
    sandbox.read("out.csv")
}

#[test]
fn full_pipes_do_not_block_a_filter() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let row = |number| format!("{number},\"{}\n\"\"{}\"\n", "x".repeat(random.usize(..200)), random.u64(..));
    let text = "n,text\n".to_owned() + &(0..10_000).map(row).collect::<String>();
    sandbox.write("in.csv", &text);
    for command in ["cat", "tac | tac", "tee /dev/stderr"] {
        assert!(filtered(&sandbox, command) == text, "{command}");
    }
    assert_eq!(filtered(&sandbox, "head -n 2"), text.split_inclusive('\n').take(3).collect::<String>());
}

#[test]
fn a_command_dies_with_its_run_and_never_sees_the_end_of_its_input() {
    for is_killed in [false, true] {
        let sandbox = Sandbox::new();
        let job = "stages:
  in: {type: read_file, path: pipe, columns: {n: int32}}
  out: {type: external_target, input: in, command: 'sleep 600 & echo $! > child; cat > /dev/null; touch complete'}";
        sandbox.write("job.yaml", job);
        let (pipe, running) = (sandbox.pipe("pipe"), sandbox.start("run job.yaml --block-bytes 100"));
        let mut pipe = std::fs::OpenOptions::new().write(true).open(pipe).unwrap();
        pipe.write_all(format!("n\n{}", "1\n".repeat(20_000)).as_bytes()).unwrap();
        let child = eventually("the command", || {
            std::fs::read_to_string(sandbox.path("child")).ok()?.trim().parse::<u32>().ok()
        });
        if is_killed {
            drop(running);
        } else {
            pipe.write_all(b"x\n").unwrap();
            drop(pipe);
            running.wait().failed_with("line 20002");
        }
        let is_gone =
            || std::fs::read_to_string(format!("/proc/{child}/stat")).ok().is_none_or(|stat| stat.contains(") Z "));
        eventually("the command's child to die", || is_gone().then_some(()));
        assert!(!sandbox.path("complete").exists());
    }
}
