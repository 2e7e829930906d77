//! The functions as a job writes them, and the columns that hold their arguments.

use indexmap::IndexMap;
use tutti_record::{Column, Error, Result, Schema, Text};

use super::moments::{Statistic, summary_type};
use crate::transformer::Transforming;
use crate::{Composer, Stream};

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    CountDistinct,
    Missing,
    Min,
    Max,
    Range,
    First,
    Last,
    Summary,
    Statistic(Statistic),
}

const FUNCTIONS: [(&str, Function); 19] = [
    ("Count", Function::Count),
    ("Sum", Function::Statistic(Statistic::Sum)),
    ("Mean", Function::Statistic(Statistic::Mean)),
    ("Min", Function::Min),
    ("Max", Function::Max),
    ("Avg", Function::Statistic(Statistic::Mean)),
    ("Range", Function::Range),
    ("CountDistinct", Function::CountDistinct),
    ("Missing", Function::Missing),
    ("First", Function::First),
    ("Last", Function::Last),
    ("Variance", Function::Statistic(Statistic::Variance)),
    ("StdDev", Function::Statistic(Statistic::StdDev)),
    ("StdError", Function::Statistic(Statistic::StdError)),
    ("PercentVariation", Function::Statistic(Statistic::PercentVariation)),
    ("SumOfSquares", Function::Statistic(Statistic::SumOfSquares)),
    ("CorrectedSumOfSquares", Function::Statistic(Statistic::CorrectedSumOfSquares)),
    ("SumOfWeights", Function::Statistic(Statistic::SumOfWeights)),
    ("Summary", Function::Summary),
];

/// One column of the result. Its arguments are expressions at first, and then the columns that hold them.
pub struct Call<A> {
    pub name: Text,
    pub text: Text,
    pub function: Function,
    pub argument: Option<A>,
    /// The weight; or for the range of a summary, its least value.
    pub second: Option<A>,
}

impl Call<Text> {
    /// Reads `Function(argument)`.
    pub fn parse(name: &Text, text: &Text, weight: Option<&Text>, input: &Schema) -> Result<Self> {
        let malformed = || {
            text.error("expected one function, such as `Sum(amount)`").help(match input.get(text) {
                Some(_) => format!("name it in `group_by`, or take one of its values with `First({text})`"),
                None => "calculate with results in a transformer".into(),
            })
        };
        let (open, close) =
            (text.find('(').ok_or_else(malformed)?, text.trim_end().strip_suffix(')').ok_or_else(malformed)?.len());
        let called = text[..open].trim();
        let &(_, function) =
            FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(called)).ok_or_else(|| {
                Error::unknown("aggregate function", called, FUNCTIONS.map(|(name, _)| name)).at(text.place_of(0..open))
            })?;
        let inside = &text[open + 1..close];
        if inside.find(')').is_some_and(|close| !inside[..close].contains(['(', '\'', '"'])) {
            return Err(malformed());
        }
        let start = open + 1 + inside.len() - inside.trim_start().len();
        let argument = match inside.trim() {
            "" | "*" if function == Function::Count => None,
            "" => return Err(text.error(format!("`{called}` needs a column"))),
            argument => Some(text.part(start..start + argument.len())),
        };
        let second = weight.filter(|_| matches!(function, Function::Statistic(_) | Function::Summary)).cloned();
        let call = Self { name: name.clone(), text: text.clone(), function, argument, second };
        match call.argument.clone().filter(|name| input.get(name).is_some_and(|column| column.ty == summary_type())) {
            Some(summary) => call.recalculated(&summary),
            None => Ok(call),
        }
    }

    /// The call that gives this function of the values behind a column of summaries.
    fn recalculated(self, summary: &Text) -> Result<Self> {
        let field = |name: &str| Some(Text { text: format!("{summary}.{name}"), place: summary.place.clone() });
        let (function, argument, second) = match self.function {
            Function::Count => (Function::Statistic(Statistic::Sum), field("count"), None),
            Function::Missing => (Function::Statistic(Statistic::Sum), field("missing"), None),
            Function::Min => (Function::Min, field("minimum"), None),
            Function::Max => (Function::Max, field("maximum"), None),
            Function::Range => (Function::Range, field("maximum"), field("minimum")),
            Function::Statistic(_) => (self.function, self.argument, None),
            _ => return Err(self.text.error("this function cannot be recalculated from a summary")),
        };
        Ok(Self { function, argument, second, ..self })
    }
}

/// Finds the column that holds each argument. Those that are not plain columns are derived by a step of their own.
pub fn compute_arguments(
    mut input: Stream,
    calls: Vec<Call<Text>>,
    composer: &mut dyn Composer,
) -> Result<(Stream, Vec<Call<Column>>)> {
    let mut holders = IndexMap::new();
    for call in &calls {
        for (argument, role) in [(&call.argument, "argument"), (&call.second, "weight")] {
            if let Some(expression) = argument.clone().filter(|argument| input.schema.get(argument).is_none()) {
                let holder = Text { text: format!("{} ({role})", call.name), place: call.name.place.clone() };
                holders.entry(expression).or_insert(holder);
            }
        }
    }
    if !holders.is_empty() {
        let derived = holders.iter().map(|(expression, holder)| (holder.clone(), expression.clone())).collect();
        input = Transforming::derive("compute the functions' arguments", derived, input, composer)?;
    }
    let column = |argument: Option<Text>| {
        argument.map(|argument| input.schema.find(holders.get(&argument).unwrap_or(&argument)).cloned()).transpose()
    };
    let resolved = |Call { name, text, function, argument, second }| {
        Ok(Call { name, text, function, argument: column(argument)?, second: column(second)? })
    };
    let calls = calls.into_iter().map(resolved).collect::<Result<_>>()?;
    Ok((input, calls))
}
