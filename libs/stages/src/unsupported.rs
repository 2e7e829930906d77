//! What stands for a part of an imported job that cannot run, so that the rest can still be checked.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tutti_record::{ColumnSet, ColumnType, Error, Reason, Result, Schema, Text};

use crate::{Composer, Context, Formula, Input, MAIN, Need, Operator, Shape, Stage, Step, Stream};

/// Keeps a job from running. `tutti import` writes it for what it could not carry over; replace it with stages that do
/// the same. The stages after it are checked against the columns that it declares.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unsupported {
    /// Why the job cannot run.
    reasons: Vec<Formula>,
    /// The stages that it reads.
    #[serde(default)]
    inputs: Vec<Input>,
    /// `name: type` entries for its plain output.
    columns: Option<Columns>,
    /// The same for each other output, by its name.
    #[serde(default)]
    outputs: IndexMap<Text, Columns>,
    /// For people: what could be carried over of the stage.
    #[serde(default, rename = "draft")]
    #[schemars(with = "serde_json::Value")]
    _draft: IgnoredAny,
}

type Columns = IndexMap<Text, Text>;

impl Stage for Unsupported {
    fn inputs(&self) -> Vec<&Input> {
        self.inputs.iter().collect()
    }

    fn may_go_unread(&self) -> bool {
        true
    }

    fn blockers(&self) -> Vec<Error> {
        let mut errors: Vec<_> = self.reasons.iter().map(|Formula(reason)| reason.error(reason)).collect();
        errors.extend(errors.is_empty().then(|| Error::invalid("this stage is not supported")));
        errors.into_iter().map(|error| error.because(Reason::Unsupported)).collect()
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let named = self.outputs.iter().map(|(name, columns)| (name.as_str(), columns));
        let shape = |(name, columns): (_, &Columns)| {
            let schema = columns.iter().map(|(name, ty)| Ok(ColumnType::declared(ty)?.named(name)));
            let schema = schema.collect::<Result<Schema>>().ok().filter(|schema| !schema.is_empty())?;
            Some((name, Shape { schema, ordered: true, ..Shape::default() }))
        };
        let outputs: Option<Vec<_>> = self.columns.iter().map(|plain| (MAIN, plain)).chain(named).map(shape).collect();
        // Without its columns, nothing after it can be checked.
        let outputs = outputs.filter(|outputs| !outputs.is_empty()).ok_or_else(|| self.blockers().swap_remove(0))?;
        let inputs = inputs.into_iter().map(|input| composer.arrange(input, Need::Rows)).collect::<Result<_>>()?;
        composer.finish(Blocked, inputs, outputs);
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Blocked;

#[typetag::serde]
impl Step for Blocked {
    fn describe(&self) -> String {
        "not supported".into()
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        ColumnSet::default()
    }

    fn start(&self, _: &Context) -> Result<Box<dyn Operator>> {
        Err(Error::internal("a stage that is not supported was planned"))
    }
}
