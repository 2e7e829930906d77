//! Seeded random data through the real binary, against plain models.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::sandbox::Sandbox;

const WAYS: [&str; 4] = [
    "--nodes 1",
    "--nodes 2 --block-bytes 700 --batch-rows 13",
    "--nodes 3 --block-bytes 4099 --no-combine",
    "--nodes 4 --block-bytes 1500 --batch-rows 50",
];

pub fn records(sandbox: &Sandbox, name: &str) -> Vec<Vec<String>> {
    let reader = csv::Reader::from_path(sandbox.path(name)).unwrap();
    reader.into_records().map(|record| record.unwrap().iter().map(Into::into).collect()).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

#[test]
fn quoted_fields_that_span_blocks_read_the_same_on_any_node_count() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(1));
    let pieces = ["a", ",", "\"", "\n", "\r\n", "é", "7,looks,like a record\n", "\",\"", &"long\n".repeat(400)];
    let (mut text, mut good, mut bad_lines, mut line) = (String::from("id,a,b\n"), Vec::new(), Vec::new(), 2);
    for id in 0..400 {
        let [a, b] =
            [(); 2].map(|()| (0..random.usize(..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>());
        let id = if random.u8(..10) == 0 { "bad".to_owned() } else { id.to_string() };
        let record = format!("{id},\"{}\",\"{}\"\n", a.replace('"', "\"\""), b.replace('"', "\"\""));
        if id == "bad" {
            bad_lines.push(vec![line.to_string(), record.trim_end().into()])
        } else {
            good.push(vec![id, a, b])
        }
        line += record.matches('\n').count();
        text += &record;
    }
    sandbox.write("in.csv", text);
    sandbox.write(
        "job.yaml",
        "stages:
  in: {type: read_file, path: in.csv, columns: {id: int32, a: string, b: string}}
  out: {type: write_file, input: in, path: out.csv}
  where: {type: copy, input: in.rejects, columns: [line, raw]}
  bad: {type: write_file, input: where, path: bad.csv}",
    );
    for way in WAYS {
        sandbox.tutti(&format!("run job.yaml {way}")).succeeded();
        assert!(records(&sandbox, "out.csv") == good, "{way}");
        assert!(records(&sandbox, "bad.csv") == bad_lines, "{way}");
    }
}

/// Rows of a skewed, sometimes null key, and their own number.
fn keyed(sandbox: &Sandbox, name: &str, rows: usize, random: &mut Rng) -> Vec<(Option<i32>, usize)> {
    let key = |random: &mut Rng| match random.u8(..10) {
        0 => None,
        1..4 => Some(7),
        _ => Some(random.i32(-40..40)),
    };
    let rows: Vec<_> = (0..rows).map(|row| (key(random), row)).collect();
    let lines: String = rows.iter().map(|(key, row)| format!("{},{row}\n", text(*key))).collect();
    sandbox.write(&format!("{name}.csv"), format!("k,{name}\n{lines}"));
    rows
}

pub fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

const TWO_INPUTS: &str = "stages:
  a: {type: read_file, path: a.csv, columns: {k: nullable int32, a: int64}}
  b: {type: read_file, path: b.csv, columns: {k: nullable int64, b: int64}}
";

#[test]
fn joins_agree_with_nested_loops() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(2));
    let kinds = [("inner", false, false), ("left", true, false), ("right", false, true), ("full", true, true)];
    let stages = kinds.map(|(kind, ..)| {
        format!("  {kind}: {{type: join, input: a, with: {{input: b, keys: k, kind: {kind}}}}}\n  {kind}_out: {{type: write_file, input: {kind}, path: {kind}.csv}}\n")
    });
    sandbox.write("job.yaml", TWO_INPUTS.to_owned() + &stages.concat());
    let ways = WAYS.map(String::from).into_iter().chain(WAYS.map(|way| format!("{way} --force-spill")));
    for (way, sizes) in ways.zip([(0, 30), (600, 40), (50, 500), (200, 210)].into_iter().cycle()) {
        let (a, b) = (keyed(&sandbox, "a", sizes.0, &mut random), keyed(&sandbox, "b", sizes.1, &mut random));
        sandbox.tutti(&format!("run job.yaml {way}")).succeeded();
        let row = |key: Option<i32>, a: Option<usize>, b: Option<usize>| vec![text(key), text(a), text(b)];
        let matches = |key: Option<i32>, other: &[(Option<i32>, usize)]| -> Vec<usize> {
            other.iter().filter(|own| key.is_some() && own.0 == key).map(|own| own.1).collect()
        };
        for (kind, keeps_a, keeps_b) in kinds {
            let mut expected: Vec<_> = a
                .iter()
                .flat_map(|&(key, a)| matches(key, &b).into_iter().map(move |b| row(key, Some(a), Some(b))))
                .collect();
            expected.extend(
                a.iter()
                    .filter(|own| keeps_a && matches(own.0, &b).is_empty())
                    .map(|own| row(own.0, Some(own.1), None)),
            );
            expected.extend(
                b.iter()
                    .filter(|own| keeps_b && matches(own.0, &a).is_empty())
                    .map(|own| row(own.0, None, Some(own.1))),
            );
            assert!(sorted(records(&sandbox, &format!("{kind}.csv"))) == sorted(expected), "{kind} {way}");
        }
    }
}

#[test]
fn aggregates_agree_with_a_map() {
    let sandbox = Sandbox::new();
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    keyed(&sandbox, "a", 3000, &mut Rng::with_seed(3))
        .into_iter()
        .for_each(|(key, row)| groups.entry(key).or_default().push(row));
    let summary = |(key, rows): (Option<i32>, Vec<usize>)| {
        [text(key)]
            .into_iter()
            .chain([rows.len(), rows.iter().sum(), rows[0], rows[rows.len() - 1]].map(|n| n.to_string()))
            .collect()
    };
    let expected: Vec<Vec<String>> = sorted(groups.into_iter().map(summary).collect());
    sandbox.write("b.csv", "k,b\n");
    let stages = "  totals: {type: aggregator, input: a, group_by: k, columns: {n: Count(), sum: Sum(a), min: Min(a), max: Max(a)}}
  out: {type: write_file, input: totals, path: out.csv}";
    sandbox.write("job.yaml", TWO_INPUTS.to_owned() + stages);
    for way in WAYS {
        sandbox.tutti(&format!("run job.yaml {way}")).succeeded();
        assert!(sorted(records(&sandbox, "out.csv")) == expected, "{way}");
    }
}

#[test]
fn a_sort_is_stable_in_memory_and_on_the_nodes_scratch_disks() {
    let sandbox = Sandbox::new();
    let mut rows = keyed(&sandbox, "a", 60_000, &mut Rng::with_seed(4));
    rows.sort_by_key(|&(key, _)| std::cmp::Reverse(key));
    let expected: Vec<_> = rows.iter().map(|&(key, row)| vec![text(key), row.to_string()]).collect();
    sandbox.write("b.csv", "k,b\n");
    let stages =
        "  sorted: {type: sort, input: a, keys: k desc}\n  out: {type: write_file, input: sorted, path: out.csv}";
    sandbox.write("job.yaml", TWO_INPUTS.to_owned() + stages);
    sandbox.write(
        "nodes.yaml",
        "nodes: [{name: a, scratch: [fast]}, {name: b, scratch: [{path: sorting, pools: [sort]}, fast]}]",
    );
    for (way, spills) in
        [("--nodes 3", false), ("--nodes 1 --memory 1MB", true), ("--config nodes.yaml --memory 1MB", true)]
    {
        sandbox.tutti(&format!("run job.yaml {way} --block-bytes 30000 --report report.json")).succeeded();
        assert!(records(&sandbox, "out.csv") == expected, "{way}");
        assert_eq!(sandbox.report()["stages"][2]["spilled_bytes"] != 0, spills, "{way}");
    }
    assert!(["fast", "sorting"].iter().all(|disk| is_empty_directory(&sandbox, disk)));
}

fn is_empty_directory(sandbox: &Sandbox, directory: &str) -> bool {
    sandbox.path(directory).read_dir().unwrap().next().is_none()
}

/// Each stream is far larger than the queues and windows between its fork and its join.
#[test]
fn forks_that_rejoin_and_ordered_merges_do_not_deadlock() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: row_generator, rows: 150000, columns: {n: int64, skew: {type: int8, values: [0, 0, 0, 0, 0, 0, 1]}}}
  sizes: {type: aggregator, input: rows, group_by: skew, columns: {size: Count()}}
  sized: {type: lookup, input: rows, references: {input: sizes, keys: skew}}
  sorted: {type: sort, input: sized, keys: n}
  merged: {type: copy, input: {from: sorted, partition: modulus, collect: sort_merge, keys: n}}
  lined_up: {type: copy, input: {from: merged, collect: ordered}}
  total: {type: aggregator, input: lined_up, columns: {rows: Count(), n: Sum(n), size: Sum(size)}}
  out: {type: write_file, input: total, path: out.csv}",
    );
    for way in ["--nodes 1", "--nodes 3", "--nodes 2 --no-combine"] {
        sandbox.tutti(&format!("run job.yaml {way} --memory 1MB --batch-rows 500 --report report.json")).succeeded();
        let size = 128_572_u64.pow(2) + 21_428_u64.pow(2);
        assert_eq!(sandbox.read("out.csv"), format!("rows,n,size\n150000,11249925000,{size}\n"));
        assert_ne!(sandbox.report()["stages"][2]["spilled_bytes"], 0);
    }
}

/// Past its first megabytes a target is written without the page cache, in pages that several partitions share.
#[test]
fn a_large_target_is_whole_and_in_order() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(5));
    let text: String = (0..12_000).map(|row| format!("{row},{}\n", "x".repeat(random.usize(1..3000)))).collect();
    sandbox.write("in.csv", &text);
    sandbox.write(
        "job.yaml",
        "stages: {in: {type: read_file, path: in.csv}, out: {type: write_file, input: in, path: out.csv}}",
    );
    sandbox.tutti("run job.yaml --nodes 3 --block-bytes 300000").succeeded();
    assert!(sandbox.read("out.csv") == text);
}

/// The second partition of the target waits for the first, whose merge shares its producers with the second's.
#[test]
fn merges_that_feed_a_writer_in_turn_do_not_deadlock() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.yaml",
        "stages:
  rows: {type: row_generator, rows: 300000, columns: {n: int64}}
  sorted: {type: sort, input: rows, keys: n, per_partition: true}
  out: {type: write_file, input: {from: sorted, partition: modulus, collect: sort_merge, keys: n}, path: out.csv}",
    );
    sandbox.tutti("run job.yaml --nodes 2 --memory 1MB --batch-rows 500 --block-bytes 1000").succeeded();
    let expected: String = (0..2).flat_map(|first| (first..300_000).step_by(2)).map(|n| format!("{n}\n")).collect();
    assert!(sandbox.read("out.csv") == format!("n\n{expected}"));
}

/// In both, the target's second partition waits for its first while something upstream waits for the second.
#[test]
fn a_writer_that_waits_for_its_turn_does_not_deadlock() {
    let sandbox = Sandbox::new();
    for stages in [
        "sorted: {type: sort, input: rows, keys: n, partition_by: k, sequential: true}\n  last: {type: copy, input: sorted}",
        "sorted: {type: sort, input: rows, keys: n}\n  last: {type: peek, input: sorted, rows: 60000, columns: k}",
    ] {
        let rows = "rows: {type: row_generator, rows: 6000, columns: {n: int32, k: int8, wide: 'string[1500]'}}";
        sandbox.write(
            "job.yaml",
            format!("stages:\n  {rows}\n  {stages}\n  out: {{type: write_file, input: last, path: out.csv}}"),
        );
        sandbox.tutti("run job.yaml --nodes 2 --memory 4MB --batch-rows 16 --block-bytes 4000").succeeded();
        assert_eq!(records(&sandbox, "out.csv").len(), 6000);
    }
}

/// One consumer gets nearly every row, and the others wait for theirs until the very end.
#[test]
fn a_skewed_repartition_into_a_sort_merge_finishes() {
    let sandbox = Sandbox::new();
    let job = "stages:
  rows: {type: row_generator, rows: 80000, columns: {n: int64}}
  keyed: {type: transformer, input: rows, add: {k: If n < 79990 Then 0 Else n}}
  sorted: {type: sort, input: keyed, keys: k, per_partition: true}
  merged: {type: copy, input: {from: sorted, partition: hash, collect: sort_merge, keys: k}}
  out: {type: write_file, input: {from: merged, collect: sort_merge, keys: k}, path: out.csv}";
    sandbox.write("job.yaml", job);
    sandbox.tutti("run job.yaml --nodes 3 --memory 1MB --force-spill --batch-rows 200").succeeded();
    let keys = records(&sandbox, "out.csv").into_iter().map(|row| row[1].parse::<u32>().unwrap());
    assert!(keys.eq((0..80_000).map(|n| if n < 79_990 { 0 } else { n })));
}
