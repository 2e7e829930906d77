//! Lookup, Merge, Funnel and the change stages against plain models, in memory and spilled.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::random_data::{records, sorted, text};
use crate::sandbox::Sandbox;

const WAYS: [&str; 4] = [
    "--nodes 2 --block-bytes 900",
    "--nodes 1 --force-spill --batch-rows 7",
    "--nodes 3 --force-spill --batch-rows 3 --block-bytes 500",
    "--nodes 2 --force-spill --batch-rows 40 --block-bytes 1500 --no-combine",
];
const SIZES: [[usize; 2]; 4] = [[300, 280], [0, 40], [40, 0], [90, 350]];

const TWO_INPUTS: &str = "stages:
  a: {type: read_file, path: a.csv, columns: {k: nullable int32, v: nullable int32, n: int32}}
  b: {type: read_file, path: b.csv, columns: {k: nullable int64, v: nullable int32, n: int32}}
";

#[derive(Clone, Copy)]
struct Row {
    k: Option<i32>,
    v: Option<i32>,
    n: i32,
}

impl Row {
    fn and(self, more: impl IntoIterator<Item = Option<i32>>) -> Vec<String> {
        [self.k, self.v, Some(self.n)].into_iter().chain(more).map(text).collect()
    }
}

fn write(sandbox: &Sandbox, name: &str, rows: &[Row]) {
    let lines: String = rows.iter().map(|row| row.and([]).join(",") + "\n").collect();
    sandbox.write(&format!("{name}.csv"), format!("k,v,n\n{lines}"));
}

/// One key has most of the rows, and some are null.
fn skewed(count: usize, random: &mut Rng) -> Vec<Row> {
    let row = |n| {
        let k = if random.u8(..10) < 6 { Some(7) } else { Some(random.i32(-9..60)).filter(|k| *k >= 0) };
        Row { k, v: Some(random.i32(-1..6)).filter(|v| *v >= 0), n }
    };
    (0..count as i32).map(row).collect()
}

/// No key is repeated, and one may be null.
fn unique(count: usize, random: &mut Rng) -> Vec<Row> {
    let mut keys: Vec<_> = (0..count as i32 * 3 / 2).map(|k| Some(k).filter(|k| *k > 0)).collect();
    random.shuffle(&mut keys);
    skewed(count, random).into_iter().zip(keys).map(|(row, k)| Row { k, n: 0, ..row }).collect()
}

/// Runs stages, each with a file of its name for output, on inputs of several sizes and in every way.
fn check(
    stages: &[(&str, &str)],
    make: [fn(usize, &mut Rng) -> Vec<Row>; 2],
    agrees: impl Fn(&Sandbox, &[Row], &[Row]),
) {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(6));
    let stage = |(name, options): &(&str, &str)| {
        format!("  {name}: {{{options}}}\n  {name}_out: {{type: write_file, input: {name}, path: {name}.csv}}\n")
    };
    sandbox.write("job.yaml", TWO_INPUTS.to_owned() + &stages.iter().map(stage).collect::<String>());
    for sizes in SIZES {
        let [a, b] = [0, 1].map(|side| make[side](sizes[side], &mut random));
        write(&sandbox, "a", &a);
        write(&sandbox, "b", &b);
        for way in if sizes.contains(&0) { &WAYS[..2] } else { &WAYS } {
            println!("{sizes:?} {way}");
            sandbox.tutti(&format!("run job.yaml {way}")).succeeded();
            agrees(&sandbox, &a, &b);
        }
    }
}

#[test]
fn lookups_keep_their_order_and_their_choice_of_rows() {
    let lookup = |options| format!("type: lookup, input: a, references: {{input: b, columns: {{m: n}}, {options}}}");
    let options = [
        "keys: k, if_repeated: all, if_missing: reject, condition: v < 2, if_unmet: continue",
        "keys: k, if_repeated: first, if_missing: continue, nulls_match: true",
        "keys: [k, v], if_repeated: last, if_missing: drop",
        "ranges: [v > v, n <= n, k >= k], if_repeated: last, if_missing: continue",
    ]
    .map(lookup);
    let names = ["all", "first", "last", "ranged"];
    let mut stages: Vec<_> = names.into_iter().zip(options.iter().map(String::as_str)).collect();
    stages.push(("missing", "type: copy, input: all.rejects"));
    check(&stages, [skewed; 2], |sandbox, a, b| {
        let equal = |ours: Option<i32>, theirs| ours.is_some() && ours == theirs;
        let (mut all, mut missing) = (Vec::new(), Vec::new());
        for row in a {
            let matches: Vec<_> = b.iter().filter(|b| equal(row.k, b.k)).map(|b| row.and([Some(b.n)])).collect();
            match (row.v.is_some_and(|v| v < 2), matches.is_empty()) {
                (false, _) => all.push(row.and([None])),
                (true, true) => missing.push(row.and([])),
                (true, false) => all.extend(matches),
            }
        }
        let first = a.iter().map(|a| a.and([b.iter().find(|b| a.k == b.k).map(|b| b.n)]));
        let last =
            a.iter().filter_map(|a| Some(a.and([Some(b.iter().rfind(|b| equal(a.k, b.k) && equal(a.v, b.v))?.n)])));
        let in_range = |a: &Row, b: &Row| b.v.is_some() && b.k.is_some() && a.v > b.v && a.n <= b.n && a.k >= b.k;
        let ranged = a.iter().map(|a| a.and([b.iter().rfind(|b| in_range(a, b)).map(|b| b.n)]));
        let expected = [all, first.collect(), last.collect(), ranged.collect(), missing];
        for ((name, _), expected) in stages.iter().zip(expected) {
            assert!(records(sandbox, &format!("{name}.csv")) == expected, "{name}");
        }
    });
}

#[test]
fn ranges_that_overlap_give_the_matches_that_a_search_of_all_would() {
    type Meets = fn(&Row, &Row) -> bool;
    let ranges: [(&str, Meets); 3] = [
        ("k >= k, n < n", |a, b| b.k.is_some() && a.k >= b.k && a.n < b.n),
        ("k >= k", |a, b| b.k.is_some() && a.k >= b.k),
        ("k < k", |a, b| a.k.is_some() && a.k < b.k),
    ];
    let choices = ranges.iter().flat_map(|range| ["first", "last"].map(|choice| (range, choice)));
    let stages = Vec::from_iter(choices.clone().enumerate().map(|(number, ((ranges, _), choice))| {
        let reference = format!("input: b, columns: {{m: n}}, ranges: [{ranges}], if_repeated: {choice}");
        (format!("s{number}"), format!("type: lookup, input: a, references: {{{reference}, if_missing: continue}}"))
    }));
    let stages = Vec::from_iter(stages.iter().map(|(name, options)| (name.as_str(), options.as_str())));
    check(&stages, [skewed; 2], |sandbox, a, b| {
        for ((name, options), ((_, meets), choice)) in stages.iter().zip(choices.clone()) {
            let chosen = |a: &Row| {
                let mut matches = b.iter().filter(|b| meets(a, b)).map(|b| b.n);
                a.and([if choice == "first" { matches.next() } else { matches.next_back() }])
            };
            assert!(records(sandbox, &format!("{name}.csv")) == Vec::from_iter(a.iter().map(chosen)), "{options}");
        }
    });
}

#[test]
fn change_capture_pairs_repeated_keys_off_in_order() {
    let capture = "type: change_capture, before: a, after: b, keys: k, values: v, if_repeated: pair, \
                   keep: [copy, insert, delete, edit]";
    check(&[("changes", capture)], [skewed; 2], |sandbox, a, b| {
        let mut by_key = BTreeMap::<_, [Vec<Row>; 2]>::new();
        for (side, rows) in [a, b].into_iter().enumerate() {
            rows.iter().for_each(|&row| by_key.entry(row.k).or_default()[side].push(row));
        }
        let changes = by_key.values().flat_map(|[old, new]| {
            (0..).map_while(|at| match (old.get(at), new.get(at)) {
                (None, None) => None,
                (None, Some(new)) => Some(new.and([Some(1)])),
                (Some(old), None) => Some(old.and([Some(2)])),
                (Some(old), Some(new)) => Some(new.and([Some(if old.v == new.v { 0 } else { 3 })])),
            })
        });
        assert!(sorted(records(sandbox, "changes.csv")) == sorted(changes.collect()));
    });
}

#[test]
fn applying_captured_changes_gives_the_after_set() {
    let stages = [
        ("changes", "type: change_capture, before: a, after: b, keys: k"),
        ("applied", "type: change_apply, before: a, changes: changes, keys: k"),
    ];
    check(&stages, [unique; 2], |sandbox, a, b| {
        assert!(sorted(records(sandbox, "applied.csv")) == sorted(b.iter().map(|row| row.and([])).collect()));
        let deletes = a.iter().filter(|a| b.iter().all(|b| a.k != b.k)).count();
        let others = b.iter().filter(|b| a.iter().all(|a| (a.k, a.v) != (b.k, b.v))).count();
        assert_eq!(records(sandbox, "changes.csv").len(), deletes + others);
    });
}

#[test]
fn a_merge_gives_updates_to_the_first_master_and_rejects_the_rest() {
    let merge = "type: merge, input: a, keys: k, if_repeated: first, \
                 updates: {input: b, columns: {m: n}, if_repeated: all, rejects: strays}";
    check(&[("merged", merge), ("strays", "type: copy, input: merged.strays")], [skewed; 2], |sandbox, a, b| {
        let (mut merged, mut strays) = (Vec::new(), b.to_vec());
        for master in a {
            let taken: Vec<_> =
                strays.extract_if(.., |b| b.k.is_some() && b.k == master.k).map(|b| Some(b.n)).collect();
            merged.extend(if taken.is_empty() { vec![None] } else { taken }.into_iter().map(|n| master.and([n])));
        }
        assert!(sorted(records(sandbox, "merged.csv")) == sorted(merged));
        assert!(sorted(records(sandbox, "strays.csv")) == sorted(strays.iter().map(|row| row.and([])).collect()));
    });
}

#[test]
fn funnels_keep_the_order_of_their_inputs() {
    let stages = [
        ("sequence", "type: funnel, inputs: [a, b, a], mode: sequence"),
        ("by_key", "type: funnel, inputs: [a, b, a], mode: sorted, keys: k"),
    ];
    check(&stages, [skewed; 2], |sandbox, a, b| {
        let mut rows = [a, b, a].concat();
        assert!(records(sandbox, "sequence.csv") == Vec::from_iter(rows.iter().map(|row| row.and([]))));
        rows.sort_by_key(|row| row.k);
        assert!(records(sandbox, "by_key.csv") == Vec::from_iter(rows.iter().map(|row| row.and([]))));
    });
}

const FORKED: &str = "stages:
  rows: {type: row_generator, rows: 30000, columns: {n: int64, skew: {type: int8, values: [0, 0, 0, 0, 0, 0, 0, 0, 0, 1]}}}
  fork: {type: copy, input: rows}
  looked_up:
    type: lookup
    input: fork
    references: {input: fork, keys: skew, columns: {last: n}, if_repeated: last}
  in_order: {type: write_file, input: looked_up, path: lookup.csv}
  few: {type: transformer, input: fork, where: n < 2 Or n = 9}
  joined: {type: join, input: few, with: {input: fork, keys: skew, columns: {other: n}, kind: full}}
  out: {type: write_file, input: joined, path: join.csv}";

/// With `--force-spill` a link's buffer keeps one batch in memory.
#[test]
fn a_copy_can_feed_both_inputs_with_skewed_keys_and_no_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("job.yaml", FORKED);
    let last = |n: u64| if n % 10 == 9 { format!("{n},1,29999\n") } else { format!("{n},0,29998\n") };
    let looked_up = "n,skew,last\n".to_owned() + &(0..30_000).map(last).collect::<String>();
    let pairs = |n: u64| if n % 10 == 9 { vec![[9, 1, n]] } else { vec![[0, 0, n], [1, 0, n]] };
    let joined = sorted((0..30_000).flat_map(pairs).map(|row| row.map(|n| n.to_string()).to_vec()).collect());
    for way in ["--nodes 1 --force-spill", "--nodes 3 --force-spill", "--nodes 2 --no-combine --memory 1MB"] {
        sandbox.tutti(&format!("run job.yaml {way} --batch-rows 1500 --report report.json")).succeeded();
        assert!(sandbox.read("lookup.csv") == looked_up, "{way}");
        assert!(sorted(records(&sandbox, "join.csv")) == joined, "{way}");
        assert_ne!(sandbox.report()["stages"][2]["spilled_bytes"], 0, "{way}");
    }
}

/// Each partition has its own part of the reference here, and only the first part outgrows memory.
#[test]
fn a_lookup_keeps_its_order_when_only_one_partition_must_spill() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "k\n".to_owned() + &(0..60_000).map(|n| format!("{n}\n")).collect::<String>());
    sandbox.write(
        "job.yaml",
        "stages:
  in: {type: read_file, path: in.csv, columns: {k: int64}}
  even: {type: row_generator, rows: 20000, columns: {k: {type: int64, values: [0, 2]}}}
  found:
    type: lookup
    input: in
    per_partition: true
    references: {input: {from: even, partition: modulus, keys: k}, keys: k, if_repeated: first, if_missing: continue}
  out: {type: write_file, input: found, path: out.csv}",
    );
    sandbox.tutti("run job.yaml --nodes 2 --memory 1MB --block-bytes 2000 --report report.json").succeeded();
    assert!(sandbox.read("out.csv") == sandbox.read("in.csv"));
    assert_ne!(sandbox.report()["stages"][2]["spilled_bytes"], 0);
}

#[test]
fn a_join_does_not_copy_to_every_node_what_cannot_fit() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "k,v,n\n".to_owned() + &"1,2,3\n".repeat(300_000));
    sandbox.write("b.csv", "k,v,n\n".to_owned() + &"1,2,3\n".repeat(100_000));
    sandbox.write(
        "job.yaml",
        format!("{TWO_INPUTS}  joined: {{type: join, input: a, with: {{input: b, keys: [k, v, n]}}}}"),
    );
    for (memory, is_copied) in [("1GB", true), ("1MB", false)] {
        let score = sandbox.tutti(&format!("score job.yaml --nodes 2 --memory {memory}")).succeeded().stdout;
        assert_eq!(score.contains("entire"), is_copied, "{score}");
    }
}

#[test]
fn a_scratch_disk_that_is_unwritable_or_full_fails_the_run_and_keeps_the_old_target() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.yaml",
        "stages:
  a: {type: row_generator, rows: 50000, columns: {k: {type: int8, values: 1}, a: int64}}
  b: {type: row_generator, rows: 50000, columns: {k: {type: int8, values: 2}, b: int64}}
  joined: {type: join, input: a, with: {input: b, keys: k}}
  out: {type: write_file, input: joined, path: out.csv}",
    );
    sandbox.write("out.csv", "earlier\n");
    sandbox.write("blocked", "a file, where a directory should be");
    sandbox.write("blocked.yaml", "nodes: [{name: a, scratch: [blocked/scratch]}]");
    sandbox.write("small.yaml", "nodes: [{name: a, scratch: [small]}]");
    let files = sandbox.files();
    let ended = sandbox.tutti("run job.yaml --config blocked.yaml --memory 1MB");
    ended.failed_with("stage `joined`: cannot spill to").failed_with("blocked/scratch: Not a directory");

    // A limit on the size of files makes writes fail as a full disk does, once its signal is ignored.
    let script = r#"trap '' XFSZ; ulimit -f 200; exec "$0" run job.yaml --config small.yaml --memory 1MB"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tutti")]);
    let ended = sandbox.launch(shell).wait();
    ended.failed_with("stage `joined`: cannot spill to").failed_with("File too large").failed_with("free some space");
    assert_eq!(sandbox.read("out.csv"), "earlier\n");
    assert_eq!(sandbox.files(), files);
}

#[test]
fn a_dimension_follows_each_key_as_a_row_loop_would() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(7));
    sandbox.write(
        "job.yaml",
        "stages:
  a: {type: read_file, path: a.csv, columns: {k: nullable int32, v: nullable int32, n: int32}}
  old: {type: read_file, path: old.csv, columns: {k: nullable int32, v: nullable int32, n: int32, id: int64, live: int8}}
  keyed:
    {type: slowly_changing_dimension, input: a, dimension: old, keys: k, surrogate_key: id, type_1: n, type_2: v,
     current: live = 1, new_rows: {live: 1}, expire: {live: 0}, state: keys.state, create: true}
  out: {type: write_file, input: keyed, path: out.csv}
  changes: {type: write_file, input: keyed.changes, path: changes.csv}",
    );
    // Each run starts from the dimension that the one before it left, but for its newest row.
    let (mut dimension, mut last_id) = (Vec::<(Row, i32, bool)>::new(), 0);
    let line = |&(row, id, live): &(Row, i32, bool)| row.and([Some(id), Some(live.into())]);
    for way in WAYS {
        let mut rows = skewed(200, &mut random);
        rows.iter_mut().for_each(|row| (row.v, row.n) = (row.v.map(|v| v / 5), row.n % 2));
        write(&sandbox, "a", &rows);
        let old: Vec<_> = dimension.iter().map(line).collect();
        sandbox.write(
            "old.csv",
            "k,v,n,id,live\n".to_owned() + &String::from_iter(old.iter().map(|own| own.join(",") + "\n")),
        );
        sandbox.tutti(&format!("run job.yaml {way}")).succeeded();

        rows.sort_by_key(|row| row.k);
        let (mut keyed, mut touched) = (Vec::new(), Vec::new());
        for row in rows {
            match dimension.iter_mut().find(|(own, _, live)| *live && own.k == row.k) {
                Some((own, id, _)) if own.v == row.v => {
                    touched.extend((std::mem::replace(own, row).n != row.n).then_some(*id));
                    keyed.push(row.and([Some(*id)]));
                }
                current => {
                    last_id += 1;
                    touched.extend(current.map(|(_, id, live)| (*live = false, *id).1).into_iter().chain([last_id]));
                    dimension.push((row, last_id, true));
                    keyed.push(row.and([Some(last_id)]));
                }
            }
        }
        let changes = dimension.iter().filter(|own| touched.contains(&own.1)).map(line).collect();
        assert!(records(&sandbox, "out.csv") == keyed, "{way}");
        assert!(sorted(records(&sandbox, "changes.csv")) == sorted(changes), "{way}");
        dimension.pop();
    }
}
