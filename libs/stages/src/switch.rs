//! The Switch stage.

use std::slice;

use arrow_array::{ArrayRef, RecordBatch};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::keys::{Collation, KeyTable, hash_rows, partition_of};
use tutti_record::text::{excerpt_of, parse_value};
use tutti_record::{Column, ColumnSet, Error, Result, Text, Type};

use crate::routing::{Ports, router};
use crate::transformer::check_output_name;
use crate::{Composer, Context, Input, Names, Need, Operator, REJECTS, Stage, Step, Stream, only, wanted_and};

/// Sends each row, unchanged, to one output, by the value of a column. Other stages read an output as `stage.name`.
/// Give one of `cases`, `by_hash` and `as_they_come`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    input: Input,
    /// The column that decides.
    selector: Text,
    /// `output: values` entries, each with one value or a list. A null matches none of them.
    #[serde(default)]
    cases: IndexMap<Text, Names>,
    /// With `cases`, the values whose rows are dropped.
    #[serde(default)]
    discard: Names,
    /// Outputs among which the values are spread by their hash.
    #[serde(default)]
    by_hash: Names,
    /// Outputs that each take one value, in the order in which the values first come.
    #[serde(default)]
    as_they_come: Names,
    /// Takes strings that differ only in case to be equal.
    #[serde(default)]
    ignore_case: bool,
    /// For a row whose value has no output: `fail` the run, `drop` the row, or `reject` it.
    #[serde(default)]
    if_unmatched: IfUnmatched,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum IfUnmatched {
    #[default]
    Fail,
    Drop,
    Reject,
}

impl Stage for Switch {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let input = only(inputs)?;
        let selector = input.schema.find_key(&self.selector)?.clone();
        if self.ignore_case && !matches!(selector.ty, Type::String(_)) {
            return Err(self.selector.error(format!("`ignore_case` is for strings, and this is {}", selector.ty)));
        }
        if self.if_unmatched == IfUnmatched::Reject && !composer.is_connected(REJECTS) {
            return Err(Error::invalid("rows with no output are to be rejected, but nothing reads the rejects").help(
                format!("add a stage with `input: {}.rejects`, or use `if_unmatched: drop`", composer.stage_name()),
            ));
        }
        let (method, names) = self.method()?;
        crate::distinct(names.iter().copied())?;
        names.iter().try_for_each(|name| check_output_name(name, &[]))?;
        if matches!(method, Method::AsTheyCome) {
            composer.depends_on_nodes("each partition gives values to outputs as they come");
        }
        let need = if matches!(method, Method::AsTheyCome) { Need::IN_SEQUENCE } else { Need::Rows };
        let collation = Collation { ignore_case: self.ignore_case, ..Collation::default() };
        let step = SwitchRows { selector, collation, method, outputs: names.len(), if_unmatched: self.if_unmatched };
        step.table()?;
        let input = composer.arrange(input, need)?;
        let outputs =
            names.iter().map(|name| name.as_str()).chain([REJECTS]).map(|name| (name, input.shape.clone())).collect();
        composer.finish(step, vec![input], outputs);
        Ok(())
    }
}

impl Switch {
    /// With the names of the outputs.
    fn method(&self) -> Result<(Method, Vec<&Text>)> {
        match (self.cases.is_empty(), &self.by_hash.0[..], &self.as_they_come.0[..], self.discard.0.first()) {
            (false, [], [], _) => {
                let ports = (0..).map(Some).zip(self.cases.values()).chain([(None, &self.discard)]);
                let cases = ports.flat_map(|(port, values)| values.0.iter().map(move |value| (value.clone(), port)));
                Ok((Method::Cases(cases.collect()), self.cases.keys().collect()))
            }
            (true, _, _, Some(value)) => Err(value.error("`discard` goes with `cases`")),
            (true, names @ [_, ..], [], _) => Ok((Method::Hash, names.iter().collect())),
            (true, [], names @ [_, ..], _) => Ok((Method::AsTheyCome, names.iter().collect())),
            _ => Err(Error::invalid("a switch needs exactly one of `cases`, `by_hash` and `as_they_come`")),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Method {
    /// Each value, with its port unless it is discarded.
    Cases(Vec<(Text, Option<usize>)>),
    Hash,
    AsTheyCome,
}

/// Its ports are the named outputs, and then the rejects.
#[derive(Clone, Serialize, Deserialize)]
struct SwitchRows {
    selector: Column,
    collation: Collation,
    method: Method,
    outputs: usize,
    if_unmatched: IfUnmatched,
}

impl SwitchRows {
    /// The cases' values, numbered in their order.
    fn table(&self) -> Result<KeyTable> {
        let mut table = KeyTable::new(slice::from_ref(&self.selector));
        if let Method::Cases(cases) = &self.method {
            for (number, (text, _)) in (0..).zip(cases) {
                let value = parse_value(text, &self.selector.ty).map_err(|error| error.at(text.place.clone()))?;
                if table.insert(&[self.collation.apply(&value)], 1)? != [number] {
                    return Err(text.error(format!("the value `{text}` has two cases")));
                }
            }
        }
        Ok(table)
    }

    fn ports(&self, values: &ArrayRef, table: &mut KeyTable) -> Result<Ports> {
        let (keys, rows) = ([self.collation.apply(values)], values.len());
        let numbers = match &self.method {
            Method::Hash => {
                return Ok(hash_rows(&keys, rows)?
                    .into_iter()
                    .map(|hash| Some(partition_of(hash, self.outputs)))
                    .collect());
            }
            Method::AsTheyCome if table.len() < self.outputs => table.insert(&keys, rows)?,
            _ => table.find(&keys, rows)?,
        };
        let port = |(row, number): (usize, u32)| match (&self.method, number as usize, self.if_unmatched) {
            (Method::Cases(cases), number, _) if number < cases.len() => Ok(cases[number].1),
            (Method::AsTheyCome, number, _) if number < self.outputs => Ok(Some(number)),
            (.., IfUnmatched::Drop) => Ok(None),
            (.., IfUnmatched::Reject) => Ok(Some(self.outputs)),
            (.., IfUnmatched::Fail) => {
                let value = excerpt_of(values, &self.selector.ty, row)?;
                Err(Error::failed(format!("no output takes a row whose `{}` is {value}", self.selector.name))
                    .help("give the value an output, or set `if_unmatched` to `reject` or `drop`"))
            }
        };
        numbers.into_iter().enumerate().map(port).collect()
    }
}

#[typetag::serde]
impl Step for SwitchRows {
    fn describe(&self) -> String {
        format!("switch on {}", self.selector.name)
    }

    fn reads(&self, _: usize, wanted: &[Option<ColumnSet>]) -> ColumnSet {
        wanted_and(wanted, [&self.selector.name])
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        let (plan, mut table, index) = (self.clone(), self.table()?, context.inputs[0].index_of(&self.selector.name)?);
        Ok(router(context, move |rows: &RecordBatch| plan.ports(rows.column(index), &mut table)))
    }
}
