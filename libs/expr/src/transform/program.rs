//! A checked Transformer, and what the planner asks of it.

use std::collections::HashSet;

use tutti_record::{Column, ColumnSet, Error, Place, Result, Schema, Text, Type};

use super::run::Wanted;
use super::variables::{self, Mode, Variable};
use super::{Derivation, REJECT_REASON, Source, Spec};
use crate::adapter::Purity;
use crate::check::{Checker, INPUT_PREFIX, Names, Purpose, required};
use crate::expr::{Expr, Op, Slot};
use crate::runtime::{Environment, Fault, Gravity, Run, Runtime};
use crate::syntax::{Kind, Syntax, parse, parse_clause};

/// An expression, and what a message calls it.
#[derive(Clone)]
pub(super) struct Derived {
    pub expr: Expr,
    pub label: String,
    pub place: Option<Place>,
}

impl Derived {
    /// Fails if the expression has a part that makes no sense where it stands.
    pub fn refuse(&self, allowed: &[&str]) -> Result<()> {
        type Test = fn(&Op) -> bool;
        const PARTS: [(&str, Test, &str); 4] = [
            ("SaveInputRecord", |op| matches!(op, Op::Save), "a variable of a stage that has a `loop`"),
            ("GetSavedInputRecord", |op| matches!(op, Op::Fetch), "a loop variable"),
            ("Iteration", |op| matches!(op, Op::Slot(Slot::Iteration)), "a `loop` and the outputs after it"),
            (
                "OutputRowNumber",
                |op| matches!(op, Op::Slot(Slot::OutputRowNumber)),
                "a variable, and an output's condition and columns",
            ),
        ];
        match PARTS.iter().find(|(name, test, _)| !allowed.contains(name) && self.expr.any(test)) {
            Some((name, _, home)) => {
                Err(Error::invalid(format!("`{name}()` can only be used in {home}")).at(self.place.clone()))
            }
            None => Ok(()),
        }
    }
}

pub(super) struct CheckedOutput {
    pub condition: Option<Derived>,
    pub columns: Vec<(Column, Derived)>,
}

pub struct Program {
    pub(super) spec: Spec,
    pub(super) runtime: Runtime,
    /// The stage's, then the loop's, then those that hold parts of carried ones.
    pub(super) variables: Vec<Variable>,
    pub(super) loop_condition: Option<Derived>,
    pub(super) outputs: Vec<CheckedOutput>,
}

/// Checks the expressions of one stage.
pub(super) struct Compiler<'a> {
    pub spec: &'a Spec,
    pub runtime: &'a Runtime,
    pub names: Names,
}

impl Source {
    pub fn text(&self) -> &Text {
        match self {
            Self::Expression(text) | Self::Value(text) | Self::Column(text) => text,
            Self::Template(text) | Self::Call(_, _, text) | Self::Clause(text, _) => text,
        }
    }
}

impl Compiler<'_> {
    pub fn checker<'a>(&'a self, text: &'a Text) -> Checker<'a> {
        let mut checker = Checker::new(self.runtime, &self.names, text);
        checker.legacy_nulls = self.spec.legacy_nulls;
        checker
    }

    pub fn syntax(&self, source: &Source) -> Result<Syntax> {
        self.syntax_within(source, source.text())
    }

    fn syntax_within(&self, source: &Source, whole: &Text) -> Result<Syntax> {
        let (kind, arguments) = match source {
            Source::Expression(text) => return parse(text, self.runtime.rules()),
            Source::Clause(text, nulls) => return parse_clause(text, *nulls, self.runtime.rules()),
            Source::Value(text) => (Kind::String(text.replace("${", "$${")), &[][..]),
            Source::Template(text) => (Kind::String(text.text.clone()), &[][..]),
            Source::Column(path) => {
                let is_field = path.split_once('.').is_some_and(|(name, _)| self.spec.input.get(name).is_some());
                let path = if is_field { &path.text } else { &self.spec.input.find(path)?.name };
                (Kind::Name(format!("{INPUT_PREFIX}{path}")), &[][..])
            }
            Source::Call(name, arguments, _) => (Kind::Call(name.clone()), &arguments[..]),
        };
        let parts = arguments.iter().map(|argument| self.syntax_within(argument, whole));
        Syntax::new(kind, parts.collect::<Result<_>>()?, 0..whole.len())
    }

    pub fn derive(&self, source: &Source, target: Option<&Type>, label: String) -> Result<Derived> {
        let expr = self.checker(source.text()).assigned(&self.syntax(source)?, target)?;
        Ok(Derived { expr, label, place: source.text().place.clone() })
    }

    fn condition(&self, source: &Source, label: String) -> Result<Derived> {
        let mut checker = self.checker(source.text());
        checker.narrows_constants |= matches!(source, Source::Clause(..));
        let expr = checker.operand_as(&self.syntax(source)?, &Type::Bool)?;
        Ok(Derived { expr, label, place: source.text().place.clone() })
    }

    fn column(&self, column: &Derivation, output: &str) -> Result<(Column, Derived)> {
        let name = &column.name;
        if column.initial.is_some() {
            return Err(name.error("only a variable can have an `initial` value"));
        }
        let source = column.from.as_ref().ok_or_else(|| name.error(format!("`{name}` needs `from:` or `value:`")))?;
        // A step's own column is named ` purpose name`, after the column that the job knows.
        let shown =
            name.strip_prefix(' ').and_then(|own| own.split_once(' ')).map_or(name.as_str(), |(_, shown)| shown);
        let (target, label) = (column.ty.as_ref(), format!("column `{shown}`{output}"));
        let mut derived = self.derive(source, target.filter(|_| column.purpose == Purpose::Assignment), label)?;
        if let Some(ty) = target.filter(|_| column.purpose != Purpose::Assignment) {
            let rounded = self.checker(name).convert(derived.expr, ty, column.purpose);
            derived.expr = rounded.map_err(|error| error.at(derived.place.clone()))?;
        }
        let is_copy = matches!(derived.expr.op, Op::Slot(Slot::Input(_)));
        if target.is_none() && !is_copy && derived.expr.ty == Type::Bool && self.runtime.table().classic_text {
            derived.expr = self.checker(name).convert(derived.expr, &Type::Int8, Purpose::Assignment)?;
        }
        if column.nullable == Some(false) {
            let gravity = if self.spec.abort_on_null { Gravity::Fatal } else { Gravity::Row };
            let problem = format!("the value is null, but the column is {}, not nullable", derived.expr.ty);
            derived.expr = required(derived.expr, Fault::new(gravity, problem));
        }
        let nullable = column.nullable.unwrap_or(derived.expr.nullable);
        Ok((Column::new(name, derived.expr.ty.clone()).nullable(nullable), derived))
    }

    fn output(&self, output: &super::Output) -> Result<CheckedOutput> {
        let of = if output.name.is_empty() { String::new() } else { format!(" of output `{}`", output.name) };
        let condition = output.condition.as_ref().map(|source| self.condition(source, format!("the condition{of}")));
        let condition = condition.transpose()?;
        let columns = output.columns.iter().map(|column| self.column(column, &of)).collect::<Result<Vec<_>>>()?;
        let allowed = ["OutputRowNumber", if self.spec.looping.is_some() { "Iteration" } else { "" }];
        condition
            .iter()
            .chain(columns.iter().map(|(_, derived)| derived))
            .try_for_each(|each| each.refuse(&allowed))?;
        Ok(CheckedOutput { condition, columns })
    }
}

impl Program {
    pub fn compile(spec: Spec, environment: Environment, run: Run) -> Result<Self> {
        let runtime = Runtime::new(environment, run);
        let mut names = Names { links: spec.links.clone(), has_columns: true, ..Names::default() };
        for (index, column) in spec.input.iter().enumerate() {
            let input = Expr::leaf(Op::Slot(Slot::Input(index)), column.ty.clone(), column.nullable);
            names
                .values
                .extend([(format!("{INPUT_PREFIX}{}", column.name), input.clone()), (column.name.clone(), input)]);
        }
        let mut compiler = Compiler { spec: &spec, runtime: &runtime, names };
        let mut variables = compiler.variables(&spec.variables, 0, None)?;
        let mut loop_condition = None;
        if let Some(looping) = &spec.looping {
            variables.extend(compiler.variables(&looping.variables, variables.len(), Some(&looping.condition))?);
            let condition = compiler.condition(&looping.condition, "the loop's condition".into())?;
            condition.refuse(&["Iteration"])?;
            loop_condition = Some(condition);
        }
        let outputs = spec.outputs.iter().map(|output| compiler.output(output)).collect::<Result<_>>()?;
        variables::schedule(&mut variables, loop_condition.is_some());
        Ok(Self { spec, runtime, variables, loop_condition, outputs })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Derived> {
        let outputs =
            self.outputs.iter().flat_map(|o| o.condition.iter().chain(o.columns.iter().map(|(_, each)| each)));
        self.variables.iter().map(|variable| &variable.derived).chain(&self.loop_condition).chain(outputs)
    }

    pub fn schema(&self, output: usize) -> Schema {
        self.outputs[output].columns.iter().map(|(column, _)| column.clone()).collect()
    }

    pub fn reject_schema(&self) -> Schema {
        let kept = self.spec.input.iter().filter(|column| column.name != REJECT_REASON).cloned();
        kept.chain([Column::new(REJECT_REASON, Type::STRING)]).collect()
    }

    /// The column of an output that is an unchanged copy of an input column.
    pub fn copy_of(&self, output: usize, input: &str) -> Option<String> {
        let index = self.spec.input.position(input).filter(|_| !self.uses_row_cache())?;
        let is_copy = |(column, derived): &&(Column, Derived)| {
            matches!(derived.expr.op, Op::Slot(Slot::Input(at)) if at == index)
                && column.ty.arrow() == self.spec.input[index].ty.arrow()
        };
        self.outputs[output].columns.iter().find(is_copy).map(|(column, _)| column.name.clone())
    }

    pub fn uses_row_cache(&self) -> bool {
        self.all().any(|derived| derived.expr.any(&|op| matches!(op, Op::Save)))
    }

    /// Whether a variable reads the number of the first output's next row.
    pub(super) fn variables_count_output(&self) -> bool {
        self.variables.iter().any(|variable| variable.derived.expr.uses(Slot::OutputRowNumber))
    }

    pub(super) fn is_stateful(&self) -> bool {
        let mut conditions = self.outputs.iter().flat_map(|output| &output.condition);
        let mut columns = self.outputs.iter().flat_map(|output| output.columns.iter().map(|(_, derived)| derived));
        let counts = conditions.clone().any(|condition| condition.expr.uses(Slot::OutputRowNumber));
        let can_fail = |derived: &Derived| derived.expr.fallible;
        (counts && (conditions.any(can_fail) || columns.any(can_fail)))
            || self.variables_count_output()
            || self.all().any(|derived| derived.expr.purity == Purity::Stateful)
    }

    fn calls(&self, function: &str) -> bool {
        let is_call = |op: &Op| matches!(op, Op::Call(bound) if bound.is_named(function));
        self.all().any(|derived| derived.expr.any(&is_call))
    }

    pub fn takes_keys(&self) -> bool {
        self.calls(crate::functions::NEXT_KEY)
    }

    pub fn give_counters(&mut self, next: impl Fn(&str) -> Result<i64> + 'static) {
        self.runtime.counters = Some(Box::new(next));
    }

    pub fn give_keys(&mut self, next: impl Fn() -> Result<i64> + 'static) {
        self.runtime.keys = Some(Box::new(next));
    }

    /// Whether a row's result can depend on the rows before or after it.
    pub fn observes_order(&self) -> bool {
        let counts = |op: &Op| {
            matches!(
                op,
                Op::Save | Op::Slot(Slot::RowNumber | Slot::OutputRowNumber | Slot::LastRow | Slot::LastInGroup(_))
            )
        };
        self.all().any(|derived| derived.expr.any(&counts))
            || self.takes_keys()
            || self.calls(crate::functions::NEXT_VALUE)
            || self.variables.iter().any(|variable| variable.carried && variable.mode != Mode::Loop)
            || self.spec.outputs.iter().any(|output| output.abort_after.is_some())
    }

    /// The names of the variables that may need the row loop.
    pub fn row_wise(&self) -> Vec<&str> {
        let row_wise = self.variables.iter().filter(|variable| matches!(variable.mode, Mode::Row | Mode::Loop));
        row_wise.map(|variable| variable.name.as_str()).collect()
    }

    /// Whether an expression that nothing reads is evaluated all the same, for what it does to its row.
    fn matters(&self, derived: &Derived, wanted: &Wanted) -> bool {
        let decides_fate = wanted.rejects.is_some() || self.runtime.table().drops_failed_rows;
        (derived.expr.fallible && decides_fate) || derived.expr.purity >= Purity::Volatile
    }

    pub(super) fn is_evaluated(&self, output: usize, (column, derived): &(Column, Derived), wanted: &Wanted) -> bool {
        wanted.outputs[output].as_ref().is_some_and(|names| names.contains(&column.name))
            || self.matters(derived, wanted)
    }

    /// The slots that must have values.
    pub(super) fn live(&self, wanted: &Wanted) -> HashSet<Slot> {
        let mut pending: Vec<&Derived> = self.loop_condition.iter().collect();
        for (index, output) in self.outputs.iter().enumerate() {
            let columns = output.columns.iter().filter(|column| self.is_evaluated(index, column, wanted));
            pending.extend(output.condition.iter().chain(columns.map(|(_, derived)| derived)));
        }
        let mut live = HashSet::new();
        for (index, variable) in self.variables.iter().enumerate() {
            if self.matters(&variable.derived, wanted) {
                live.insert(Slot::Variable(index));
                pending.push(&variable.derived);
            }
        }
        while let Some(derived) = pending.pop() {
            derived.expr.each_slot(&mut |slot| {
                if let (true, Slot::Variable(index)) = (live.insert(slot), slot) {
                    pending.push(&self.variables[index].derived);
                }
            });
        }
        live
    }

    /// The input columns that the value of an output's column is computed from, and the variables on the way.
    pub fn sources(&self, output: usize, column: usize) -> (ColumnSet, Vec<&str>) {
        let (mut pending, mut seen) = (vec![&self.outputs[output].columns[column].1], HashSet::new());
        let (mut columns, mut variables) = (ColumnSet::new(), Vec::new());
        while let Some(derived) = pending.pop() {
            derived.expr.each_slot(&mut |slot| match slot {
                Slot::Input(index) | Slot::LastInGroup(index) => columns.extend([self.spec.input[index].name.clone()]),
                Slot::Variable(index) if seen.insert(index) => {
                    variables.push(self.variables[index].name.as_str());
                    pending.push(&self.variables[index].derived);
                }
                _ => {}
            });
        }
        (columns, variables)
    }

    /// The columns whose change ends a group of `column`.
    pub(super) fn break_keys(&self, column: usize) -> Vec<usize> {
        let name = &self.spec.input[column].name;
        let higher = &self.spec.sorted_by[..self.spec.sorted_by.iter().position(|key| key == name).unwrap_or(0)];
        higher.iter().filter_map(|key| self.spec.input.position(key)).chain([column]).collect()
    }

    /// The input columns that are needed.
    pub fn reads(&self, wanted: &Wanted) -> ColumnSet {
        let columns = self.live(wanted).into_iter().flat_map(|slot| match slot {
            Slot::Input(index) => vec![index],
            Slot::LastInGroup(index) => self.break_keys(index),
            _ => Vec::new(),
        });
        let others = self.spec.partition_by.iter().chain(wanted.rejects.iter().flatten()).cloned();
        columns.map(|index| self.spec.input[index].name.clone()).chain(others).collect()
    }
}
