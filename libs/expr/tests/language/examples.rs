use tutti_expr::functions;
use tutti_record::Rules;

#[test]
fn every_example_in_the_reference_holds() {
    let mut wrong = Vec::new();
    for function in functions::all() {
        for (rules, examples) in [(Rules::Tutti, function.examples), (Rules::DataStage, function.datastage_examples)] {
            for (text, expected) in examples {
                let found = crate::eval(text, rules);
                if found.as_deref() != Ok(*expected) {
                    wrong.push(format!("{text} gives {found:?}, not {expected:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_reference_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
    if std::env::var_os("TUTTI_RECORD").is_some() {
        std::fs::write(path, functions::reference()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == functions::reference();
    assert!(is_current, "docs/functions.md is stale; run this test with TUTTI_RECORD=1");
}

#[test]
fn every_function_has_help_and_names_of_its_own() {
    let mut names = std::collections::HashSet::new();
    for function in functions::all() {
        assert!(!function.help.is_empty(), "{} has no help", function.name());
        for name in function.aliases.iter().chain([&function.name()]) {
            assert!(names.insert(name.to_lowercase()), "{name} is declared twice");
        }
    }
}
