//! Tests of the language, in one binary.

mod calendar;
mod decimals;
mod examples;
mod library;
mod random;
mod semantics;
mod transforms;

use tutti_expr::{Environment, Run, Runtime, evaluate_to_text};
use tutti_record::{Result, Rules};

fn runtime(rules: Rules) -> Runtime {
    Runtime::new(Environment { rules, ..Environment::default() }, Run::default())
}

/// What `tutti eval` prints.
fn eval(text: &str, rules: Rules) -> Result<String> {
    evaluate_to_text(&text.into(), None, &runtime(rules))
}
