//! The Change Apply stage.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::canonical;
use tutti_record::{ColumnSet, Error, Result, Schema, Text, Type};

use super::judge::{Judge, Judged, Rule, Verdicts};
use super::{Change, Codes, NEW, OLD, Pairs, Repeats, Versions, all_names, drawn, two};
use crate::matching::Fill;
use crate::{Composer, Input, Names, Stage, Stream};

with_versions! {
    /// Applies the output of a Change Capture to the old version of a table, and gives the new. Neither need be sorted,
    /// and the result has no set order.
    ///
    /// The output has the columns of `before`, and any others that the changes have besides their code. A delete must
    /// equal the row that it removes in the `values`.
    #[derive(Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct ChangeApply {
        /// The stage that has the old rows.
        before: Input,
        /// The stage that has the changes.
        changes: Input,
    } and {
        /// For a changed key that either input has more than once: `fail`, or `pair` its rows off in their order, which
        /// takes a sort.
        #[serde(default)]
        if_repeated: Repeats,
        /// For a change that does not fit the old rows: `fail`, or `warn` and go on as DataStage does. Then an insert
        /// of a key that exists gives both rows, an edit or copy of one that does not is inserted, and such a delete,
        /// or one with other values, is ignored.
        #[serde(default)]
        if_conflict: IfConflict,
        /// The column of codes. By default `change_code`.
        code_column: Option<Text>,
        /// Other codes than Change Capture's.
        #[serde(default)]
        codes: Codes,
        /// What a row has in columns that are not nullable and that its input lacks: `nulls`, or DataStage's
        /// `type_defaults`.
        #[serde(default)]
        fill: Fill,
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum IfConflict {
    #[default]
    Fail,
    Warn,
}

impl Stage for ChangeApply {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.before, &self.changes]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let ([before, changes], at) = (two(inputs)?, &self.changes.0.from);
        let usual = || Text { text: Change::COLUMN.into(), place: at.place.clone() };
        let code = self.code_column.clone().unwrap_or_else(usual);
        let ty = &changes.schema.find(&code).map_err(|error| error.context(format!("in `{at}`")))?.ty;
        if !ty.is_integer() {
            return Err(code.error(format!("`{code}` is {ty}, but codes are integers")).help("declare it as `int8`"));
        }
        let changed: Schema = changes.schema.iter().filter(|column| column.name != code.as_str()).cloned().collect();
        let (inputs, schemas) = ([&self.before, &self.changes], [&before.schema, &changed]);
        let versions = self.versions(inputs);
        let (keys, values) = versions.columns(schemas)?;
        let outputs =
            all_names(&before.schema, &changed).map(|name| drawn(name, schemas, [true; 2], self.fill, inputs));
        let outputs = outputs.collect::<Result<_>>()?;

        let rule = Applying {
            names: inputs.map(|input| input.0.from.text.clone()),
            keys: keys.iter().map(|key| key.text.clone()).collect(),
            code: code.text,
            codes: self.codes.or(Change::CODES)?,
            if_conflict: self.if_conflict,
        };
        let pairs = versions.pair([before, changes], &keys, NEW, composer)?;
        Judge::add(Rule::Apply(rule), values, outputs, pairs, composer);
        Ok(())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Applying {
    names: [String; 2],
    keys: Vec<String>,
    code: String,
    codes: [i8; 4],
    if_conflict: IfConflict,
}

impl Applying {
    pub fn reads(&self) -> ColumnSet {
        self.keys.iter().chain([&self.code]).map(|name| Pairs::column(NEW, name)).collect()
    }

    pub fn judge(&self, pairs: &Judged, verdicts: &mut Verdicts) -> Result<()> {
        let codes = canonical(pairs.column(NEW, &self.code)?, &Type::Decimal { precision: 20, scale: 0 })?;
        let ([before, changes], differs) = (&self.names, pairs.differs()?);
        for (row, code) in codes.as_primitive::<Decimal128Type>().iter().enumerate() {
            if !pairs.has[NEW].value(row) {
                verdicts.emit(row, OLD, 0);
                continue;
            }
            let key = || pairs.describe(NEW, &self.keys, row);
            let Some(change) = self.codes.iter().position(|&known| Some(known.into()) == code) else {
                let code = code.map_or("null".into(), |code| code.to_string());
                return Err(Error::failed(format!("the row of `{changes}` with {} has the code {code}", key()?))
                    .help("say what the codes mean with `codes`"));
            };
            let (sides, conflict): (&[usize], _) = match (Change::ALL[change], pairs.has[OLD].value(row)) {
                (Change::Insert, false) | (Change::Edit, true) => (&[NEW], None),
                (Change::Copy, true) => (&[OLD], None),
                (Change::Delete, true) if !differs.value(row) => (&[], None),
                (Change::Delete, true) => (&[OLD], Some(("deletes", "has other values"))),
                (Change::Delete, false) => (&[], Some(("deletes", "has no such row"))),
                (Change::Insert, true) => (&[NEW, OLD], Some(("inserts", "has one already"))),
                (Change::Edit, false) => (&[NEW], Some(("edits", "has no such row"))),
                (Change::Copy, false) => (&[NEW], Some(("copies", "has no such row"))),
            };
            if let Some((does, but)) = conflict {
                let message = || Ok(format!("`{changes}` {does} the row with {}, but `{before}` {but}", key()?));
                if self.if_conflict == IfConflict::Fail {
                    return Err(Error::failed(message()?)
                        .help("apply changes to the rows that they were captured from, or use `if_conflict: warn`"));
                }
                verdicts.warn(message)?;
            }
            sides.iter().for_each(|&side| verdicts.emit(row, side, 0));
            verdicts.dropped += usize::from(sides.is_empty() && conflict.is_none());
        }
        Ok(())
    }
}
