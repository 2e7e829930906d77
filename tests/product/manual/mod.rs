//! The manual says what the product does. `TUTTI_PAGE=NAME` tests only `NAME.md`.

mod mentions;
mod page;
mod session;

use std::path::PathBuf;

use page::{Block, Page};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MANUAL: [&str; 2] = ["*.md", "docs/*.md"];

fn files(patterns: &[&str]) -> Vec<PathBuf> {
    let matches = |pattern| glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap();
    patterns.iter().flat_map(matches).map(Result::unwrap).collect()
}

#[track_caller]
fn assert_faultless(patterns: &[&str], faults: fn(&Page) -> Vec<String>) {
    let mut pages: Vec<_> = files(patterns).iter().map(|path| Page::read(path)).collect();
    pages.retain(|page| std::env::var("TUTTI_PAGE").ok().is_none_or(|name| name == page.name()));
    assert!(!pages.is_empty(), "there is no such page");
    let faults: Vec<_> = pages.iter().flat_map(faults).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_block_does_what_its_page_says() {
    assert_faultless(&MANUAL, session::faults);
}

#[test]
fn the_commands_and_options_in_prose_exist() {
    assert_faultless(&MANUAL, mentions::faults_in_prose);
}

#[test]
fn every_link_leads_somewhere() {
    assert_faultless(&[MANUAL[0], MANUAL[1], "tests/**/README.md"], mentions::broken_links);
}

#[test]
fn a_page_that_is_wrong_is_found_out() {
    let page = || Page { path: format!("{ROOT}/wrong.md").into(), ..Page::default() };
    for (fence, text, problem) in [
        ("", "tutti eval 1", "nothing tests"),
        ("text", "tutti eval 1", "nothing tests"),
        ("sh", "false\ntrue", "the session ended"),
        ("sh", "exit 0", "the session ended"),
        ("console", "$ tutti eval 1+1\n3", "but this came:\n2"),
        ("console", "$ echo abc\na...b", "but this came"),
        ("console status=2", "$ true", "exited with 0"),
        ("yaml", "stages: {a: {type: sorrt}}", "sorrt"),
        ("yaml file=unused.yaml", "a: b", "nothing reads"),
        ("yaml test=missing", "a: b", "not found"),
        ("yaml shows=examples/nightly/project.yaml", "project: daily", "but this came"),
        ("toml quotes=Cargo.toml", "[no such table]", "does not have"),
        ("sh elsewhere=.ci/run::no_such_step", "", "there is no"),
        ("sh elsewhere=.ci/run", "A=b tutti ui --prot 1 &", "--prot"),
        ("sh elsewhere=.ci/run", "install deploy/none.service /etc", "no deploy/none.service"),
        ("sh benchmark", "bench/run --roundz 3", "--roundz"),
    ] {
        let block = Block { line: 1, fence: fence.into(), text: text.into() };
        let faults = session::faults(&Page { blocks: vec![block], ..page() }).concat();
        assert!(faults.contains(problem), "{fence}: {faults}");
    }
    let numbered = |texts: &[&str]| texts.iter().map(|text| (1, (*text).into())).collect();
    let code_in_prose =
        numbered(&["tutti runs lst", "tutti reference nothing", "tutti eval --nodes N", "--nodez N", "src/none.rs"]);
    let wrong = Page { code_in_prose, links: numbered(&["docs/none.md", "README.md#none"]), ..page() };
    assert_eq!([mentions::faults_in_prose(&wrong).len(), mentions::broken_links(&wrong).len()], [5, 2]);
}
