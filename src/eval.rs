//! `tutti eval`.

use clap::{Args, ValueEnum};
use tutti_expr::{Environment, Parameter, Run, Runtime, evaluate_to_text};
use tutti_record::{Place, Rules, Text, Type};
use tutti_score::SourceFile;

use crate::Failure;
use crate::terminal::{self, Sources};

#[derive(Args)]
pub struct Eval {
    /// An expression of the Transformer language
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Whose rules of conversion and formatting apply
    #[arg(long, value_enum, default_value_t)]
    rules: RuleSet,
    /// Assign the result to a column of this type, such as decimal[10,2]
    #[arg(long = "type", value_name = "TYPE")]
    target: Option<String>,
    /// Define a string parameter, or a setting such as APT_DATE_ADD_ROLLOVER
    #[arg(short = 'p', long = "param", value_name = "NAME=VALUE", value_parser = tutti_project::name_and_value)]
    parameters: Vec<(String, String)>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
#[value(rename_all = "lower")]
enum RuleSet {
    #[default]
    Tutti,
    DataStage,
}

impl Eval {
    pub fn execute(self) -> Result<(), Failure> {
        let rules = match self.rules {
            RuleSet::Tutti => Rules::Tutti,
            RuleSet::DataStage => Rules::DataStage,
        };
        let target = self.target.map(|text| text.parse::<Type>()).transpose()?;
        let source = SourceFile { name: "expression".into(), text: self.expression };
        let place = Place { file: source.name.as_str().into(), line: 1, column: 1, bytes: 0..source.text.len() };
        let text = Text { text: source.text.clone(), place: Some(place) };
        let parameters = self.parameters.into_iter().map(|(name, value)| Parameter { name, ty: Type::STRING, value });
        let runtime = Runtime::new(
            Environment { rules, parameters: parameters.collect(), functions: Vec::new() },
            Run::starting_now(),
        );
        let value = evaluate_to_text(&text, target.as_ref(), &runtime);
        runtime.take_remarks().iter().for_each(|remark| terminal::warn(remark));
        terminal::print(value.map_err(|error| Sources::of(source).show(&[error]))? + "\n")
    }
}
