//! Aggregates, sorts and surviving duplicates of seeded random rows, against plain models.
//!
//! Every model gives one answer, so agreeing with it every way means being the same on any node count.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::sandbox::Sandbox;

/// With whether each must spill.
const WAYS: [(&str, bool); 4] = [
    ("--nodes 1", false),
    ("--nodes 3 --block-bytes 4099 --batch-rows 100", false),
    ("--nodes 1 --block-bytes 3000 --batch-rows 64 --force-spill", true),
    ("--nodes 2 --block-bytes 700 --batch-rows 31 --force-spill", true),
];

/// Floats are whole numbers of this, so that a model can sum them exactly.
const FLOAT_UNIT: f64 = 1.0 / (1_u64 << 30) as f64;

#[derive(Clone)]
struct Row {
    key: Option<i32>,
    word: &'static str,
    value: Option<i64>,
    float_units: i128,
    id: usize,
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// No rows, rows with many keys, and rows that mostly have one.
fn inputs(seed: u64) -> [Vec<Row>; 3] {
    let mut random = Rng::with_seed(seed);
    let words = ["a", "A", "b", "B", "a word too long to be packed", "A WORD too long to be packed"];
    [(0, 0), (600, 0), (600, 85)].map(|(rows, heavy_percent)| {
        let row = |id| Row {
            key: if random.u8(..100) < heavy_percent {
                Some(7)
            } else {
                Some(random.i32(-150..150)).filter(|key| key % 40 != 0)
            },
            word: words[random.usize(..words.len())],
            value: Some(random.i64(-9..9)).filter(|&value| value != 5),
            float_units: i128::from(random.i32(..)) << random.u8(..70),
            id,
        };
        (0..rows).map(row).collect()
    })
}

/// Runs stages that read `in` every way, and hands `check` the lines of each named one.
fn run_every_way<const N: usize>(rows: &[Row], stages: [&str; N], check: impl Fn([Vec<String>; N], &str)) {
    let sandbox = Sandbox::new();
    let line = |row: &Row| {
        format!(
            "{},{},{},{:e},{}\n",
            text(row.key),
            row.word,
            text(row.value),
            row.float_units as f64 * FLOAT_UNIT,
            row.id
        )
    };
    sandbox.write("in.csv", rows.iter().map(line).collect::<String>());
    let mut job = String::from(
        "stages:
  in: {type: read_file, path: in.csv, header: false, columns: {k: nullable int32, word: string, v: nullable int64, f: float64, id: int32}}
  shuffled: {type: copy, input: {from: in, partition: random}}
  sorted: {type: sort, input: in, keys: v desc}
",
    );
    for (number, stage) in stages.iter().enumerate() {
        let kept = if stage.contains("aggregator") { "" } else { ", columns: id" };
        job += &format!("  s{number}: {{{stage}}}\n  c{number}: {{type: copy, input: s{number}{kept}}}\n");
        job += &format!("  w{number}: {{type: write_file, input: c{number}, path: {number}.csv, header: false}}\n");
    }
    sandbox.write("job.yaml", job);
    for (way, spills) in WAYS {
        sandbox.tutti(&format!("run job.yaml {way} --report report.json")).succeeded();
        check(
            std::array::from_fn(|number| sandbox.read(&format!("{number}.csv")).lines().map(Into::into).collect()),
            way,
        );
        let report = sandbox.report();
        let first = report["stages"].as_array().unwrap().iter().find(|stage| stage["name"] == "s0").unwrap();
        assert_eq!(first["spilled_bytes"] != 0, spills && !rows.is_empty(), "{way}");
        if first["type"] != "aggregator" {
            assert_eq!(first["rows_out"].as_u64().unwrap() + first["filtered"].as_u64().unwrap(), rows.len() as u64);
        }
    }
}

fn sorted_by<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> K) -> Vec<Row> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(key);
    rows
}

fn firsts<K: Ord>(rows: &[Row], key: impl Fn(&Row) -> K) -> Vec<Row> {
    let mut seen = BTreeSet::new();
    rows.iter().filter(|row| seen.insert(key(row))).cloned().collect()
}

fn ids(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| row.id.to_string()).collect()
}

fn in_any_order(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn surviving_duplicates_agree_with_a_set() {
    for rows in inputs(1) {
        let stages = [
            "type: remove_duplicates, input: in, keys: k",
            "type: remove_duplicates, input: in, keys: [k, word ignore case], order_by: v, keep: last",
            "type: remove_duplicates, input: sorted, keys: [word, k]",
            "type: remove_duplicates, input: shuffled, keys: k, order_by: v",
        ];
        run_every_way(&rows, stages, |[first, last, after_sort, unordered], way| {
            assert!(in_any_order(first) == in_any_order(ids(&firsts(&rows, |row| row.key))), "{way}");
            let backwards = sorted_by(&rows, |row| Reverse((row.value, row.id)));
            let expected = firsts(&backwards, |row| (row.key, row.word.to_uppercase()));
            assert!(in_any_order(last) == in_any_order(ids(&expected)), "{way}");
            let expected = firsts(&sorted_by(&rows, |row| Reverse(row.value)), |row| (row.word, row.key));
            assert!(after_sort == ids(&expected), "{way}");
            let expected = firsts(&sorted_by(&rows, |row| (row.value, row.id)), |row| row.key);
            assert!(in_any_order(unordered) == in_any_order(ids(&expected)), "{way}");
        });
    }
}

#[test]
fn sorts_agree_with_a_stable_sort() {
    for rows in inputs(2) {
        let stages = [
            "type: sort, input: in, keys: [word ignore case desc, k nulls last]",
            "type: sort, input: in, keys: [k, word ignore case], unique: true",
            "type: sort, input: sorted, already_sorted: v desc, keys: k",
            "type: sort, input: shuffled, keys: word ignore case",
            "type: tail, input: sorted, rows: 400",
        ];
        run_every_way(&rows, stages, |[plain, unique, in_runs, unordered, tail], way| {
            let expected = sorted_by(&rows, |row| (Reverse(row.word.to_uppercase()), row.key.is_none(), row.key));
            assert!(plain == ids(&expected), "{way}");
            let key = |row: &Row| (row.key, row.word.to_uppercase());
            assert!(unique == ids(&firsts(&sorted_by(&rows, key), key)), "{way}");
            assert!(in_runs == ids(&sorted_by(&rows, |row| (Reverse(row.value), row.key))), "{way}");
            assert!(unordered == ids(&sorted_by(&rows, |row| (row.word.to_uppercase(), row.word, row.id))), "{way}");
            assert!(
                tail == ids(&sorted_by(&rows, |row| Reverse(row.value))[rows.len().saturating_sub(400)..]),
                "{way}"
            );
        });
    }
}

fn groups(rows: &[Row]) -> BTreeMap<Option<i32>, Vec<&Row>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(row.key).or_default().push(row));
    groups
}

/// To ten places, with halves rounded up.
fn quotient(numerator: i128, denominator: i128) -> Option<String> {
    let units = (2 * numerator * 10_i128.pow(10) + denominator).checked_div(2 * denominator)?;
    Some(format!("{}.{:010}", units / 10_i128.pow(10), units % 10_i128.pow(10)))
}

#[test]
fn exact_aggregates_agree_with_a_map() {
    for rows in inputs(3) {
        let summary = |(key, rows): (Option<i32>, Vec<&Row>)| {
            let values: Vec<i128> = rows.iter().filter_map(|row| row.value.map(i128::from)).collect();
            let (count, sum) = (values.len() as i128, values.iter().sum::<i128>());
            let squared_gaps = values.iter().map(|value| (value * count - sum).pow(2)).sum();
            let fields = [
                text(key),
                (rows.len() - values.len()).to_string(),
                text((count > 0).then_some(sum)),
                text(values.iter().max().zip(values.iter().min()).map(|(max, min)| max - min)),
                text(quotient(squared_gaps, count * count * (count - 1))),
                text(values.first()),
                text(rows.last().map(|row| row.word)),
                text(rows.iter().map(|row| row.word).min()),
                values.iter().collect::<BTreeSet<_>>().len().to_string(),
            ];
            fields.join(",")
        };
        let expected = in_any_order(groups(&rows).into_iter().map(summary).collect());
        let stage = "type: aggregator, input: in, group_by: k, columns: {a: Missing(v), b: Sum(v), c: Range(v), \
                     d: Variance(v), e: First(v), g: Last(word), h: Min(word), i: CountDistinct(v)}";
        run_every_way(&rows, [stage], |[lines], way| assert!(in_any_order(lines) == expected, "{way}"));
    }
}

#[test]
fn float_aggregates_are_the_same_every_way() {
    for rows in inputs(4) {
        let stage = "type: aggregator, input: shuffled, group_by: k, population: true, \
                     columns: {sum: Sum(f), var: Variance(f), std: StdDev(f)}";
        let (groups, first_result) = (groups(&rows), std::cell::OnceCell::new());
        run_every_way(&rows, [stage], |[lines], way| {
            assert_eq!(lines.len(), groups.len(), "{way}");
            for fields in lines.iter().map(|line| line.split(',').collect::<Vec<_>>()) {
                let [sum, variance, deviation] = [1, 2, 3].map(|field| fields[field].parse::<f64>().unwrap());
                let units: Vec<i128> = groups[&fields[0].parse().ok()].iter().map(|row| row.float_units).collect();
                let (count, total) = (units.len() as i128, units.iter().sum::<i128>());
                assert_eq!(sum, total as f64 * FLOAT_UNIT, "{way}");
                let gaps = units.iter().map(|own| (own * count - total) as f64 / count as f64 * FLOAT_UNIT);
                let expected = gaps.map(|gap| gap * gap).sum::<f64>() / count as f64;
                let is_near = |actual: f64| (actual - expected).abs() <= expected * 1e-12;
                assert!(is_near(variance) && is_near(deviation * deviation), "{way}: {fields:?}, not {expected}");
            }
            let lines = in_any_order(lines);
            assert!(lines == *first_result.get_or_init(|| lines.clone()), "{way}");
        });
    }
}
