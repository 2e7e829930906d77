//! The Aggregator stage.
//!
//! Each function is kept as one or two [`State`]s that can be merged in any order with the same result. Partitions
//! fold their own rows into states, and only the states cross to the partition that finishes a group.

mod float_sum;
mod grouper;
mod states;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tutti_record::{Column, ColumnSet, Error, MAX_DECIMAL_DIGITS, Result, Schema, Text, Type};

use crate::transformer::Transforming;
use crate::{Composer, Context, Formula, Input, MAIN, Names, Need, Operator, Shape, Stage, Step, Stream, only};
use states::State;

/// Makes one row for each group of rows with equal keys; null keys form a group. The result has no set order.
///
/// Functions skip nulls. Sums are exact, and a float sum is rounded once, so it is the same on any number of nodes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Aggregator {
    input: Input,
    /// The keys, which become the first columns. Left out, the whole stream is one group.
    #[serde(default)]
    group_by: Names,
    /// `name: Function(x)` entries, where `x` is a column or an expression. The functions are `Count()`, `Count(x)`,
    /// `Sum(x)`, `Mean(x)`, `Min(x)` and `Max(x)`.
    #[serde(default)]
    columns: IndexMap<Text, Formula>,
}

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

const FUNCTIONS: [(&str, Function); 6] = [
    ("Count", Function::Count),
    ("Sum", Function::Sum),
    ("Mean", Function::Mean),
    ("Min", Function::Min),
    ("Max", Function::Max),
    ("Avg", Function::Mean),
];

/// The least number of places in the mean of exact numbers, as in any decimal division.
const MEAN_SCALE: u8 = 10;

/// Splits `Function(argument)`.
fn parse_call(call: &Text) -> Result<(Function, Option<Text>)> {
    let malformed =
        || call.error("expected one function, such as `Sum(amount)`").help("calculate with results in a transformer");
    let (open, close) =
        (call.find('(').ok_or_else(malformed)?, call.trim_end().strip_suffix(')').ok_or_else(malformed)?.len());
    let name = call[..open].trim();
    let (_, function) = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        Error::unknown("aggregate function", name, FUNCTIONS.map(|(name, _)| name)).at(call.place_of(0..open))
    })?;
    let inside = &call[open + 1..close];
    if inside.find(')').is_some_and(|close| !inside[..close].contains(['(', '\'', '"'])) {
        return Err(malformed());
    }
    let start = open + 1 + inside.len() - inside.trim_start().len();
    match inside.trim() {
        "" | "*" if *function == Function::Count => Ok((*function, None)),
        "" => Err(call.error(format!("`{name}` needs a column"))),
        argument => Ok((*function, Some(call.part(start..start + argument.len())))),
    }
}

impl Stage for Aggregator {
    fn inputs(&self) -> Vec<&Input> {
        vec![&self.input]
    }

    fn compose(&self, inputs: Vec<Stream>, composer: &mut dyn Composer) -> Result<()> {
        let mut input = only(inputs)?;
        let keys = self.group_by.keys(&input.schema)?;
        crate::distinct(self.group_by.0.iter().chain(self.columns.keys()))?;
        if keys.is_empty() && self.columns.is_empty() {
            return Err(Error::invalid("an aggregator needs `group_by`, `columns` or both"));
        }
        let calls = self.columns.values().map(|call| parse_call(&call.0)).collect::<Result<Vec<_>>>()?;

        let grouped =
            input.is_grouped_by(&keys) || composer.is_partitioned_by_hand(&input) || composer.partitions() == 1;
        input = composer.arrange(input, if grouped { Need::Grouped(keys.clone()) } else { Need::Rows })?;
        let arguments: Vec<Option<Column>>;
        (input, arguments) = compute_arguments(
            input,
            self.columns.keys(),
            calls.iter().map(|(_, argument)| argument.clone()).collect(),
            composer,
        )?;
        let mut plan = Aggregate { keys: keys.clone(), states: Vec::new(), merges: false, results: None };
        let mut results = Vec::new();
        for (((name, call), (function, _)), argument) in self.columns.iter().zip(calls).zip(arguments) {
            results.push(plan.result(name, function, argument).map_err(|error| error.at(call.0.place.clone()))?);
        }

        if !grouped {
            let states = input.unordered(plan.state_schema(), &keys);
            input = composer.chain(plan.clone(), input, states);
            composer.because("fewer rows then cross between nodes".into());
            input = composer.arrange(input, Need::Grouped(keys.clone()))?;
            plan.merges = true;
        }
        let schema = keys.iter().chain(results.iter().map(|result| &result.column)).cloned().collect();
        let output = Shape { bytes: input.bytes / 4, ..input.unordered(schema, &keys) };
        composer.finish(Aggregate { results: Some(results), ..plan }, vec![input], vec![(MAIN, output)]);
        Ok(())
    }
}

/// The column that holds each argument. Those that are not plain columns are derived by a step of their own.
fn compute_arguments<'a>(
    mut input: Stream,
    names: impl Iterator<Item = &'a Text>,
    arguments: Vec<Option<Text>>,
    composer: &mut dyn Composer,
) -> Result<(Stream, Vec<Option<Column>>)> {
    let mut derived = Vec::new();
    let holder = |(name, argument): (&Text, Option<Text>)| match argument? {
        argument if input.schema.get(&argument).is_some() => Some(argument),
        expression => {
            let holder = Text { text: format!("{name} (argument)"), place: name.place.clone() };
            derived.push((holder.clone(), expression));
            Some(holder)
        }
    };
    let holders: Vec<Option<Text>> = names.zip(arguments).map(holder).collect();
    if !derived.is_empty() {
        input = Transforming::derive("compute the functions' arguments", derived, input, composer)?;
    }
    let columns = holders.iter().map(|holder| holder.as_ref().map(|name| input.schema.find(name).cloned()).transpose());
    let columns = columns.collect::<Result<_>>()?;
    Ok((input, columns))
}

impl Shape {
    /// The shape of one row for each group.
    fn unordered(&self, schema: Schema, keys: &[Column]) -> Shape {
        let carried = |name: &str| keys.iter().any(|key| key.name == name).then(|| name.to_owned());
        Shape { ordered: false, sorted_by: Vec::new(), ..self.derived(schema, carried) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Aggregate {
    keys: Vec<Column>,
    states: Vec<State>,
    /// Whether the input holds states rather than rows.
    merges: bool,
    /// `None` if the output holds states.
    results: Option<Vec<Outcome>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Outcome {
    column: Column,
    state: usize,
    /// For a mean, the state that holds the count.
    divisor: Option<usize>,
}

impl Aggregate {
    fn state_name(number: usize) -> String {
        format!(" state {number}")
    }

    fn state_schema(&self) -> Schema {
        let state =
            |(number, state): (usize, &State)| Column::new(&Self::state_name(number), state.ty()).nullable(true);
        self.keys.iter().cloned().chain(self.states.iter().enumerate().map(state)).collect()
    }

    fn state(&mut self, state: State) -> usize {
        self.states.iter().position(|known| *known == state).unwrap_or_else(|| {
            self.states.push(state);
            self.states.len() - 1
        })
    }

    fn result(&mut self, name: &str, function: Function, argument: Option<Column>) -> Result<Outcome> {
        let count = State::Count(argument.clone().filter(|column| column.nullable));
        let Some(argument) = argument.filter(|_| function != Function::Count) else {
            return Ok(Outcome { column: Column::new(name, Type::Int64), state: self.state(count), divisor: None });
        };
        let (nullable, precision) = (argument.nullable || self.keys.is_empty(), MAX_DECIMAL_DIGITS);
        let (ty, state) = match (function, argument.ty.exact_digits()) {
            _ if argument.ty.is_nested() => {
                return Err(Error::invalid(format!("a {} cannot be aggregated", argument.ty)));
            }
            (Function::Min | Function::Max, _) => {
                (argument.ty.clone(), State::Extreme { of: argument, greatest: function == Function::Max })
            }
            _ if argument.ty.is_float() => (Type::Float64, State::FloatSum(argument)),
            (Function::Sum, _) if argument.ty.is_integer() => (Type::Int64, State::ExactSum(argument)),
            (Function::Sum, Some((_, scale))) => (Type::Decimal { precision, scale }, State::ExactSum(argument)),
            (_, Some((_, scale))) => {
                (Type::Decimal { precision, scale: scale.max(MEAN_SCALE) }, State::ExactSum(argument))
            }
            (_, None) => {
                return Err(Error::invalid(format!("this needs a number, not a {}", argument.ty))
                    .help("declare the column's type where it is read"));
            }
        };
        let divisor = (function == Function::Mean).then(|| self.state(count));
        Ok(Outcome { column: Column::new(name, ty).nullable(nullable), state: self.state(state), divisor })
    }
}

#[typetag::serde]
impl Step for Aggregate {
    fn describe(&self) -> String {
        let keys: Vec<&str> = self.keys.iter().map(|key| key.name.as_str()).collect();
        let verb = if self.results.is_some() { "aggregate" } else { "partly aggregate" };
        if keys.is_empty() { format!("{verb} all rows") } else { format!("{verb} by {}", keys.join(", ")) }
    }

    fn reads(&self, _: usize, _: &[Option<ColumnSet>]) -> ColumnSet {
        if self.merges {
            return self.state_schema().name_set();
        }
        self.keys
            .iter()
            .chain(self.states.iter().filter_map(State::argument))
            .map(|column| column.name.clone())
            .collect()
    }

    fn holds_rows(&self) -> bool {
        true
    }

    fn start(&self, context: &Context) -> Result<Box<dyn Operator>> {
        Ok(Box::new(grouper::Grouper::new(self.clone(), context)?))
    }
}
