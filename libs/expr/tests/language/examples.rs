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
