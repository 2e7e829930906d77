//! The README's example runs, and the generated pages are current.

use std::path::Path;

use crate::sandbox::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_first_example_gives_its_rows() {
    let sandbox = Sandbox::new();
    sandbox
        .tutti(&format!("run {ROOT}/examples/late_orders/job.yaml -p dir={ROOT}/examples/late_orders/data"))
        .succeeded();
    let late = "order,customer,penalty\n1002,\"BOLTS, NUTS & WASHERS\",36.0150\n1005,HARBOUR CAFE,12.8000\n1006,CORNER BAKERY,9.9990\n";
    assert_eq!(sandbox.read("out/late.csv"), late);
    assert_eq!(
        sandbox.read("out/unknown.csv"),
        "order,customer,amount,due,shipped\n1004,9,15.75,2026-03-04,2026-03-09\n"
    );
}

#[test]
fn generated_pages_are_current() {
    for (page, file) in [
        ("stages", "docs/stages.md"),
        ("commands", "docs/commands.md"),
        ("schema", "docs/job.schema.json"),
        ("sequence-schema", "docs/sequence.schema.json"),
    ] {
        let (generated, file) =
            (Sandbox::new().tutti(&format!("reference {page}")).succeeded().stdout, Path::new(ROOT).join(file));
        if std::env::var_os("TUTTI_RECORD").is_some() {
            std::fs::write(&file, &generated).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == generated,
            "{} is stale: run the tests with TUTTI_RECORD=1",
            file.display()
        );
    }
}

#[test]
fn checking_the_examples_and_benchmarks_moves_no_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("nodes.yaml", "nodes: [{name: a}, {name: b}]");
    sandbox.tutti(&format!("check {ROOT}/examples {ROOT}/bench/jobs --config nodes.yaml")).succeeded();
    assert_eq!(sandbox.files(), ["nodes.yaml"]);
}
