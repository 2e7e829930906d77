//! What a second run does after one that failed.

use super::with_sequence;

#[test]
fn a_rerun_resumes_at_the_failed_pass_with_the_values_of_the_first() {
    let sandbox = with_sequence(
        "activities:
  v: {type: variables, variables: {batch: KeyMgtGetNextValue('batch')}}
  list: {type: command, after: v, command: 'echo list >> trace; cat list', checkpoint: false}
  each: {type: loop, after: list, values: '${list.output}', delimiter: ','}
  prepare: {type: command, after: each, command: 'echo prepare ${each.value} >> trace', checkpoint: false}
  load: {type: command, after: prepare, command: 'test -e ${each.value}; echo ${v.batch} ${each.value} >> trace'}
  alert: {type: command, after: load.failed, command: echo alert >> trace}
  end: {type: end_loop, loop: each, after: load}",
    );
    ["a", "c"].iter().for_each(|name| sandbox.write(name, ""));
    sandbox.write("list", "a,b,c");
    sandbox.tutti("run s.yaml").failed_with("the next run goes on from here");
    assert_eq!(sandbox.trace(), ["list", "prepare a", "1 a", "prepare b", "alert"]);
    sandbox.write("list", "c");
    sandbox.tutti("run s.yaml").failed_with("exited with status 1");
    assert_eq!(sandbox.trace(), ["list", "prepare b", "alert"]);
    sandbox.write("b", "");
    sandbox.tutti("run s.yaml").succeeded();
    assert_eq!(sandbox.trace(), ["list", "prepare b", "1 b", "prepare c", "1 c"]);
    sandbox.tutti("run s.yaml").succeeded();
    assert_eq!(sandbox.trace(), ["list", "prepare c", "2 c"]);
}

#[test]
fn checkpoints_of_other_work_are_not_taken_unasked() {
    let text = "parameters: {day: mon, fix: 'false'}
activities:
  first: {type: command, command: 'echo first ${day} >> trace'}
  second: {type: command, after: first, command: '${fix}; echo second ${day} >> trace'}";
    let sandbox = with_sequence(text);
    sandbox.write("other/s.yaml", text);
    let fail = |options: &str| {
        sandbox.tutti(&format!("run s.yaml {options}")).failed_with("exited with status 1");
        sandbox.trace()
    };
    assert_eq!(fail(""), ["first mon"]);
    sandbox.tutti("run s.yaml -p day=tue").failed_with("`-p day=mon` finishes that run");
    sandbox.tutti("run other/s.yaml").failed_with("had the same name");
    assert_eq!(fail("-p day=tue --invocation tue"), ["first tue"]);
    sandbox.tutti("run s.yaml -p fix=true").succeeded();
    assert_eq!(sandbox.trace(), ["second mon"]);

    assert_eq!((fail(""), fail("--fresh -p day=wed")), (vec!["first mon".into()], vec!["first wed".into()]));
    sandbox.tutti("run s.yaml -p fix=true --resume").succeeded();
    assert_eq!(sandbox.trace(), ["second mon"]);
}

#[test]
fn a_job_that_failed_after_its_commit_is_not_run_again_unasked() {
    let sandbox = with_sequence(
        "activities: {j: {type: job, job: numbers}, c: {type: command, after: {activity: j, when: j.status_code < 3}, command: echo c >> trace}}",
    );
    sandbox.write("numbers.yaml", format!("{}after: exit 1", super::NUMBERS));
    sandbox.tutti("run s.yaml --nodes 1").failed_with("exited with status 1");
    sandbox.tutti("run s.yaml --nodes 1").failed_with("failed only after it had written its targets");
    sandbox.tutti("run s.yaml --nodes 1 --skip j").succeeded();
    assert_eq!((sandbox.read("out.csv").as_str(), sandbox.trace()), ("n\n0\n1\n2\n", vec!["c".into()]));
}

#[test]
fn a_try_that_failed_is_not_made_again_once_a_later_one_has_left_the_loop() {
    let sandbox = with_sequence(
        "activities:
  tries: {type: loop, to: 3}
  fetch: {type: command, after: tries, command: 'echo ${tries.pass} >> trace; test ${tries.pass} -ge $(cat luck)', on_failure: continue}
  again: {type: end_loop, loop: tries, after: fetch.failed}
  load: {type: job, job: numbers, after: fetch}
  last: {type: command, after: load, command: test -e ready}
  give_up: {type: terminate, after: again, message: no luck}",
    );
    let run = |luck: &str| {
        sandbox.write("luck", luck);
        (sandbox.tutti("run s.yaml --nodes 1").status, sandbox.trace().concat())
    };
    assert_eq!([run("9"), run("2"), run("1")], [(Some(1), "123".into()), (Some(1), "12".into()), (Some(1), "".into())]);
    sandbox.write("ready", "");
    assert_eq!(run("1"), (Some(0), "".into()));
    assert_eq!(sandbox.read("out.csv"), "n\n0\n1\n2\n");
}

#[test]
fn a_pass_that_failed_is_done_again_once_the_loop_has_ended() {
    let sandbox = with_sequence(
        "activities:
  each: {type: loop, values: [a, b]}
  prepare: {type: command, after: each, command: 'echo prepare ${each.value} >> trace', checkpoint: false}
  load: {type: job, job: numbers, after: prepare, parameters: {out: '${each.value}/out.csv'}, on_failure: continue}
  end: {type: end_loop, loop: each, after: load.always}
  all: {type: command, after: end, command: test -e a/out.csv}",
    );
    sandbox.write("a", "in the way");
    sandbox.tutti("run s.yaml --nodes 1").failed_with("exited with status 1");
    std::fs::remove_file(sandbox.path("a")).unwrap();
    sandbox.tutti("run s.yaml --nodes 1").succeeded();
    assert_eq!(sandbox.trace(), ["prepare a", "prepare b", "prepare a"]);
    assert_eq!(["a/out.csv", "b/out.csv"].map(|name| sandbox.read(name)), ["n\n0\n1\n2\n"; 2]);
}

#[test]
fn a_changed_parameter_is_noticed_however_it_reached_the_finished_work() {
    let ways = [
        ("environment: {DAY: '${day}'}", "'x'", "$DAY"),
        ("", "day", "${v.x}"),
        ("functions: {Outer(): Inner(), Inner(): '${day}'}", "Outer()", "${v.x}"),
        ("routines: {Day(): {command: 'echo ${day}'}}", "Day()", "${v.x}"),
    ];
    for (heading, expression, value) in ways {
        let sandbox = with_sequence(&format!(
            "parameters: {{day: mon}}\n{heading}\nactivities:
  v: {{type: variables, variables: {{x: \"{expression}\"}}, checkpoint: false}}
  first: {{type: command, after: v, command: 'echo {value} >> trace'}}
  second: {{type: terminate, after: first}}"
        ));
        sandbox.tutti("run s.yaml").failed_with("terminated");
        assert_eq!(sandbox.trace(), ["mon"]);
        sandbox.tutti("run s.yaml -p day=tue").failed_with("`-p day=mon` finishes that run");
    }
}

#[test]
fn a_resumed_run_hands_on_no_mask_in_place_of_a_secret() {
    let sandbox = with_sequence(
        "parameters: {key: {secret: true, default: swordfish}}
activities:
  login: {type: command, command: 'echo me:${key}'}
  quiet: {type: command, after: login, command: 'echo ${key}; echo quiet >> trace'}
  use: {type: command, after: quiet, command: 'echo ${login.output} >> trace; false'}",
    );
    for _ in 0..2 {
        sandbox.tutti("run s.yaml").failed_with("exited with status 1");
    }
    assert_eq!(sandbox.trace(), ["quiet", "me:swordfish", "me:swordfish"]);
}

#[test]
fn a_reset_makes_the_sequences_inside_start_from_their_beginnings_too() {
    let sandbox = with_sequence(
        "activities: {c: {type: command, command: echo clear >> trace}, m: {type: job, job: middle, after: c}}",
    );
    sandbox.write("middle.yaml", "activities: {i: {type: job, job: inner}}");
    sandbox.write(
        "inner.yaml",
        "activities: {a: {type: command, command: echo load >> trace}, b: {type: terminate, after: a}}",
    );
    let run = || {
        sandbox.tutti("run s.yaml").failed_with("terminated");
        sandbox.trace().join(" ")
    };
    assert_eq!([run(), run()], ["clear load", ""]);
    sandbox.tutti("runs reset s").succeeded();
    assert_eq!([run(), run()], ["clear load", ""]);
}

#[test]
fn a_failure_stands_once_its_fallback_has_loaded() {
    let fallback = "{type: job, job: numbers, after: load.failed}";
    for (rest, is_retried) in [
        (
            format!(
                "spare: {fallback}\n  last: {{type: command, after: [load, spare], join: any, command: test -e ready}}"
            ),
            false,
        ),
        (format!("spare: {fallback}\n  last: {{type: command, command: test -e ready}}"), false),
        ("spare: {type: job, job: numbers, after: load.failed, parameters: {how: fail}}".into(), true),
        (
            "note: {type: command, after: load.failed, command: 'true'}\n  end: {type: terminate, after: note}".into(),
            true,
        ),
    ] {
        let sandbox = with_sequence(&format!(
            "activities:\n  load: {{type: job, job: numbers, parameters: {{out: a/out.csv}}, on_failure: continue}}\n  {rest}"
        ));
        sandbox.write("a", "in the way");
        assert_eq!(sandbox.tutti("run s.yaml --nodes 1").status, Some(1));
        std::fs::remove_file(sandbox.path("a")).unwrap();
        sandbox.write("ready", "");
        sandbox.tutti("run s.yaml --nodes 1").succeeded();
        let loaded = ["a/out.csv", "out.csv"].map(|name| std::fs::read_to_string(sandbox.path(name)).ok());
        assert_eq!(loaded, [is_retried, !is_retried].map(|has| has.then(|| "n\n0\n1\n2\n".into())), "{rest}");
    }
}

#[test]
fn a_fallback_settles_its_own_pass_or_all_the_tries_before_it() {
    let run_twice = |rest: &str| {
        let sandbox = with_sequence(&format!(
            "activities:
  each: {{type: loop, values: [a, b]}}
  load: {{type: command, after: each, command: 'test -e ready; echo load ${{each.value}} >> trace', on_failure: continue}}
  last: {{type: command, command: test -e ready}}
  {rest}"
        ));
        sandbox.tutti("run s.yaml").failed_with("exited with status 1");
        sandbox.write("ready", "");
        sandbox.tutti("run s.yaml").succeeded();
        sandbox.trace()
    };
    let in_first_pass = "end: {type: end_loop, loop: each, after: load.always}
  spare: {type: command, after: {activity: load.failed, when: each.pass = 1}, command: echo spare >> trace}";
    assert_eq!(run_twice(in_first_pass), ["spare", "load b"]);
    let after_tries = "again: {type: end_loop, loop: each, after: load.failed}
  spare: {type: command, after: again, command: echo spare >> trace}";
    assert_eq!(run_twice(after_tries), ["spare"]);
}

#[test]
fn a_job_that_has_added_rows_to_an_immediate_target_is_not_run_again_unasked() {
    let sandbox = with_sequence("activities: {j: {type: job, job: send}}");
    sandbox.write(
        "send.yaml",
        "stages:
  rows: {type: row_generator, rows: 2, columns: {n: int8}}
  out: {type: external_target, input: rows, header: false, command: 'cat >> trace; test -e ready'}",
    );
    sandbox.tutti("run s.yaml --nodes 1").failed_with("exited with status 1");
    sandbox.write("ready", "");
    sandbox.tutti("run s.yaml --nodes 1").failed_with("had begun to add rows to");
    assert_eq!(sandbox.trace(), ["0", "1"]);
    sandbox.tutti("run s.yaml --nodes 1 --resume").succeeded();
    assert_eq!(sandbox.trace(), ["0", "1"]);
}
