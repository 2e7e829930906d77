//! The Compare stage.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, new_null_array};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, Result, Schema, Text, Type, batch};

use super::judge::{Drawn, Judge, Judged, Rule, Verdicts};
use super::{NEW, OLD, Pairs, code_column, compared, two};
use crate::matching::{Fill, Origin};
use crate::{
    Composer, Context, Input, Names, Need, Operator, Shape, Stage, Step, Stream, all_wanted, distinct, lockstep,
};

/// Compares two streams row by row, in their order, on one node. The first column that differs decides, and null is
/// the least value.
///
/// The output has `result`, then each column of the first input as `first_name`, and of the second as `second_name`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// The stage that has the first rows.
    first: Input,
    /// The stage that has the second rows.
    second: Input,
    /// The columns to compare. Left out, all of the first input's.
    columns: Option<Names>,
    /// Columns that are equal whatever their case.
    #[serde(default)]
    ignore_case: Names,
    /// Fails the run if any two rows differ, or one input has more.
    #[serde(default)]
    fail_on_difference: bool,
    /// Warns if one input has more rows.
    #[serde(default)]
    warn_on_length: bool,
    /// Gives each input's columns as one subrecord, `first` or `second`, as DataStage does.
    #[serde(default)]
    subrecords: bool,
    /// Another name for `result`.
    code_column: Option<Text>,
    /// Other codes.
    #[serde(default)]
    codes: Results,
    /// What an input that has run out leaves in columns that are not nullable: `nulls`, or DataStage's `type_defaults`.
    #[serde(default)]
    fill: Fill,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
struct Results {
    /// The rows are equal.
    equal: i8,
    /// The first is the greater.
    greater: i8,
    /// The first is the less.
    less: i8,
    /// The first input has run out.
    first_empty: i8,
    /// The second input has run out.
    second_empty: i8,
}

impl Default for Results {
    fn default() -> Self {
        Self { equal: 0, greater: 1, less: -1, first_empty: -2, second_empty: 2 }
    }
}

impl Stage for Compare {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.first, &self.second]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let (sides, inputs) = (two(inputs)?, [&self.first, &self.second]);
        let (schemas, place) = ([&sides[OLD].schema, &sides[NEW].schema], &self.second.0.from.place);
        let all = || Names(schemas[OLD].names().map(|name| Text { text: name.into(), place: place.clone() }).collect());
        let Names(names) = self.columns.clone().unwrap_or_else(all);
        distinct(&names)?;
        let compared = compared(&names, &self.ignore_case, schemas, inputs)?;
        let mut outputs =
            [self.outputs(OLD, "first", schemas[OLD]), self.outputs(NEW, "second", schemas[NEW])].concat();
        outputs.insert(0, code_column(self.code_column.as_ref(), "result", &outputs)?);

        let zip = Zip { outputs: Pairs::outputs(schemas, [OLD, NEW]) };
        let shape = Shape {
            schema: zip.outputs.iter().map(|(column, _)| column.clone()).collect(),
            ordered: !composer.per_partition(),
            bytes: sides[OLD].bytes.saturating_add(sides[NEW].bytes),
            ..Shape::default()
        };
        composer.depends_on_nodes("rows are paired by their place in each partition");
        let in_order = |side| composer.arrange(side, Need::IN_SEQUENCE);
        let arranged = sides.into_iter().map(in_order).collect::<Result<_>>()?;
        let pairs = composer.add(Box::new(zip), arranged, vec![shape]).swap_remove(0);
        let rule = Comparing {
            names: inputs.map(|input| input.0.from.text.clone()),
            columns: names.into_iter().map(|name| name.text).collect(),
            codes: self.codes.clone(),
            fail_on_difference: self.fail_on_difference,
            warn_on_length: self.warn_on_length,
        };
        Judge::add(Rule::Compare(rule), compared, outputs, pairs, composer);
        Ok(())
    }
}

impl Compare {
    fn outputs(&self, side: usize, name: &str, schema: &Schema) -> Vec<Drawn> {
        if self.subrecords {
            let fields = schema.iter().map(|column| Fill::TypeDefaults.declare(column, true)).collect();
            let column = Column::new(name, Type::Subrecord(fields)).nullable(self.fill == Fill::Nulls);
            return vec![Drawn::Whole { column, side }];
        }
        let flat = |own: &Column| {
            let column = self.fill.declare(own, true).renamed(&format!("{name}_{}", own.name));
            Drawn::Side { column, side, from: own.name.clone() }
        };
        schema.iter().map(flat).collect()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Comparing {
    names: [String; 2],
    columns: Vec<String>,
    codes: Results,
    fail_on_difference: bool,
    warn_on_length: bool,
}

impl Comparing {
    pub fn judge(&self, pairs: &Judged, verdicts: &mut Verdicts) -> Result<()> {
        let (comparators, [first, second]) = (pairs.comparators()?, &self.names);
        for row in 0..pairs.count() {
            if let Some(short) = [OLD, NEW].into_iter().find(|&side| !pairs.has[side].value(row)) {
                let message =
                    || format!("`{}` has a row past the end of `{}`", self.names[1 - short], self.names[short]);
                if self.fail_on_difference {
                    return Err(Error::failed(message()));
                } else if self.warn_on_length {
                    verdicts.warn(|| Ok(message()))?;
                }
                verdicts.emit(row, OLD, [self.codes.first_empty, self.codes.second_empty][short]);
                continue;
            }
            let code = match comparators.iter().map(|compare| compare(row, row)).enumerate().find(|own| own.1.is_ne()) {
                Some((at, _)) if self.fail_on_difference => {
                    let value = |side| pairs.describe(side, &self.columns[at..=at], row);
                    let (ours, theirs) = (value(OLD)?, value(NEW)?);
                    return Err(Error::failed(format!("`{first}` has {ours} where `{second}` has {theirs}")));
                }
                Some((_, Ordering::Greater)) => self.codes.greater,
                Some(_) => self.codes.less,
                None => self.codes.equal,
            };
            verdicts.emit(row, OLD, code);
        }
        Ok(())
    }
}

/// Pairs rows by their position.
#[derive(Serialize, Deserialize)]
struct Zip {
    outputs: Vec<(Column, Origin)>,
}

impl Zip {
    fn wanted(&self, names: ColumnSet) -> impl Iterator<Item = &(Column, Origin)> {
        self.outputs.iter().filter(move |(column, _)| names.contains(&column.name))
    }
}

#[typetag::serde]
impl Step for Zip {
    fn describe(&self) -> String {
        "pair rows by position".into()
    }

    fn reads(&self, input: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        let source = |(_, origin): &(Column, Origin)| match origin {
            Origin::Column(side, name) if *side == input => Some(name.clone()),
            _ => None,
        };
        self.wanted(all_wanted(wanted)).filter_map(source).collect()
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (inputs, output) = (context.inputs.clone(), context.output(0));
        let outputs: Vec<_> = self.wanted(output.name_set()).cloned().collect();
        Ok(lockstep(2, move |rows, sides| {
            let column = |(column, origin): &(Column, Origin)| -> Result<ArrayRef> {
                Ok(match origin {
                    Origin::Column(side, name) => match &sides[*side] {
                        Some(own) => own.column(inputs[*side].index_of(name)?).clone(),
                        None => new_null_array(&column.ty.arrow(), rows),
                    },
                    Origin::Has(side) => Arc::new(BooleanArray::from(vec![sides[*side].is_some(); rows])),
                    Origin::Key { .. } => return Err(Error::internal("rows paired by position have no key")),
                })
            };
            batch::new(&output, outputs.iter().map(column).collect::<Result<_>>()?, rows)
        }))
    }
}
