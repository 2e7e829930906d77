//! The Filter stage.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tutti_expr::transform::{Derivation, NullOrder, Output, Source, Spec};
use tutti_record::{Error, Result, Text};

use crate::transformer::{Transforming, check_output_name};
use crate::{Composer, Formula, Input, Need, Stage, Stream, only};

const UNMATCHED: &str = "unmatched";

/// Routes rows, unchanged, by clauses in [DataStage's Filter syntax](expressions.md#filter), such as
/// `amount between 1 and 9 and name is not null`. Rows that meet no clause go to the `unmatched` output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    input: Input,
    /// The clause of the plain output.
    #[serde(rename = "where")]
    clause: Option<Formula>,
    /// More outputs, as `name: clause`, which other stages read as `stage.name`.
    #[serde(default)]
    outputs: IndexMap<Text, Formula>,
    /// Sends a row only to the first output whose clause it meets, and not to all of them.
    #[serde(default)]
    first_match: bool,
    /// Compares a null as less (`first`) or greater (`last`) than every value, as DataStage does. Left out, a
    /// comparison with null is never true.
    nulls: Option<NullOrder>,
}

impl Stage for Filter {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = composer.arrange(only(inputs)?, Need::Rows)?;
        let output = |name: Text, clause: Option<&Formula>| Output {
            name,
            otherwise: self.first_match || clause.is_none(),
            condition: clause.map(|clause| Source::Clause(clause.0.clone(), self.nulls)),
            columns: input.schema.names().map(|name| Derivation::copy(name.into())).collect(),
            abort_after: None,
        };
        let mut outputs: Vec<Output> = self.clause.iter().map(|clause| output(Text::default(), Some(clause))).collect();
        for (name, clause) in &self.outputs {
            check_output_name(name, &[UNMATCHED])?;
            outputs.push(output(name.clone(), Some(clause)));
        }
        if outputs.is_empty() {
            return Err(Error::invalid("a Filter needs `where` or `outputs`"));
        }
        outputs.push(output(UNMATCHED.into(), None));
        let spec = Spec { input: input.schema.clone(), outputs, ..Spec::default() };
        Transforming::add("filter", spec, input, composer)
    }
}
