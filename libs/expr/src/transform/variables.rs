//! Variables: their types, and which of them need the row loop.
//!
//! A variable is *carried* if it, or one above it, names it: that reads the previous row's value.

use std::collections::HashSet;

use tutti_record::{Error, MAX_DECIMAL_DIGITS, Result, Text, Type};

use super::program::{Compiler, Derived};
use super::{Derivation, Source};
use crate::adapter::Purity;
use crate::check::{Checker, Names, Purpose, required};
use crate::data::Value;
use crate::expr::{Expr, Op, Slot};
use crate::runtime::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Evaluated once.
    Fixed,
    /// By column, before the row loop.
    Before,
    Row,
    /// By column, after the row loop.
    After,
    /// On each pass of the stage's `loop`.
    Loop,
}

pub struct Variable {
    pub name: String,
    pub derived: Derived,
    /// Reads no row.
    pub initial: Expr,
    pub carried: bool,
    pub mode: Mode,
}

/// Leaves room for a value that grows from row to row.
fn roomy(ty: Type) -> Type {
    match ty {
        Type::Decimal { scale, .. } => Type::Decimal { precision: MAX_DECIMAL_DIGITS, scale },
        Type::String(_) => Type::STRING,
        _ if ty.is_integer() && ty != Type::UInt64 => Type::Int64,
        _ => ty,
    }
}

fn stand_in(index: usize, ty: Type, nullable: bool) -> Expr {
    Expr::leaf(Op::Slot(Slot::Variable(index)), ty, nullable)
}

impl Compiler<'_> {
    /// Checks the variables from slot `first` on, and adds their names. `condition` is given for a loop's.
    pub fn variables(
        &mut self,
        list: &[Derivation],
        first: usize,
        condition: Option<&Source>,
    ) -> Result<Vec<Variable>> {
        let carried = self.find_carried(list, condition)?;
        let initials = list.iter().map(|variable| self.initial(variable)).collect::<Result<Vec<_>>>()?;
        // Types that are not declared start from the initial values, and widen until they hold every result.
        let mut previous = initials.clone();
        let mut unsettled = None;
        for _ in 0..list.len() + 4 {
            self.names.values.extend(list.iter().map(|variable| variable.name.text.clone()).zip(previous.clone()));
            let mut variables = Vec::new();
            unsettled = None;
            for (at, variable) in list.iter().enumerate() {
                let index = first + at;
                let mut checked = self.variable(variable, &initials[at], carried[at], condition.is_some())?;
                let expr = &checked.derived.expr;
                let mut current = stand_in(index, expr.ty.clone(), expr.nullable);
                if carried[at] {
                    current = self.widened(variable, index, &previous[at], expr)?;
                    let was = std::mem::replace(&mut previous[at], current.clone());
                    if !matches!(was.op, Op::Slot(_)) || (&was.ty, was.nullable) != (&current.ty, current.nullable) {
                        unsettled = Some(&variable.name);
                    }
                    self.settle(variable, &mut checked, &current.ty)?;
                    current.nullable |= checked.initial.nullable;
                } else if expr.value().is_some() {
                    current = expr.clone();
                }
                self.remember(index, &checked, &carried, first);
                self.names.values.insert(variable.name.text.clone(), current);
                variables.push(checked);
            }
            if unsettled.is_none() {
                return Ok(variables);
            }
        }
        let name = unsettled.cloned().unwrap_or_default();
        Err(name
            .error(format!("`{name}` gains digits after the point with every row"))
            .help("round it, with `Round(x, places)`"))
    }

    fn find_carried(&self, list: &[Derivation], condition: Option<&Source>) -> Result<Vec<bool>> {
        let (mut named, mut carried) = (HashSet::<String>::new(), Vec::new());
        let note = |source: Option<&Source>, named: &mut HashSet<String>| -> Result<()> {
            if let Some(syntax) = source.map(|source| self.syntax(source)).transpose()? {
                let mut names = Vec::new();
                syntax.names(&mut names);
                named.extend(names.into_iter().map(str::to_owned));
            }
            Ok(())
        };
        note(condition, &mut named)?;
        let is_strict = !self.runtime.table().bends_values;
        for Derivation { name, from, initial, .. } in list {
            let is_taken = self.names.values.get(name.as_str());
            if is_taken.is_some_and(|taken| is_strict || !matches!(taken.op, Op::Slot(Slot::Input(_)))) {
                return Err(name.error(format!("`{name}` is already the name of a column or variable")));
            }
            if is_strict && initial.is_none() && named.contains(name.as_str()) {
                return Err(name
                    .error(format!("`{name}` is used before it is computed"))
                    .help("move it up; or, to use its value from the row before, write `{initial: ..., from: ...}`"));
            }
            note(from.as_ref(), &mut named)?;
            carried.push(from.is_some() && named.contains(name.as_str()));
        }
        Ok(carried)
    }

    /// An untyped null if there is neither an initial value nor a type.
    fn initial(&self, variable: &Derivation) -> Result<Expr> {
        let ty = variable.ty.as_ref();
        let Some(source) = &variable.initial else {
            return ty.map_or(Ok(Expr::untyped()), |ty| self.default_of(&variable.name, ty));
        };
        let initial =
            Checker::new(self.runtime, &Names::default(), source.text()).assigned(&self.syntax(source)?, ty)?;
        if initial.any(&|op| matches!(op, Op::Slot(_) | Op::Save | Op::Fetch)) {
            return Err(source.text().error("an initial value is computed before there are any rows"));
        }
        Ok(initial)
    }

    fn default_of(&self, name: &Text, ty: &Type) -> Result<Expr> {
        let is_strict = !self.runtime.table().bends_values;
        let text = match ty {
            Type::String(_) | Type::Raw(_) => "",
            Type::Date if !is_strict => "2001-01-01",
            Type::Time { .. } if !is_strict => "00:00:01",
            Type::Timestamp { .. } if !is_strict => "2001-01-01 00:00:01",
            _ if ty.is_float() || crate::data::range_of(ty).is_some() => "0",
            _ => return Ok(Expr::constant(Value::Null, ty.clone())),
        };
        self.checker(name).convert(Expr::text(text), ty, Purpose::Assignment)
    }

    fn variable(&self, variable: &Derivation, initial: &Expr, carried: bool, in_loop: bool) -> Result<Variable> {
        let (name, label) = (variable.name.text.clone(), format!("variable `{}`", variable.name));
        let Some(source) = &variable.from else {
            let derived = Derived { expr: initial.clone(), label, place: variable.name.place.clone() };
            return Ok(Variable { name, derived, initial: initial.clone(), carried, mode: Mode::Fixed });
        };
        let mut derived = self.derive(source, variable.ty.as_ref(), label)?;
        derived.refuse(match (in_loop, &self.spec.looping) {
            (true, _) => &["OutputRowNumber", "GetSavedInputRecord", "Iteration"],
            (false, Some(_)) => &["OutputRowNumber", "SaveInputRecord"],
            (false, None) => &["OutputRowNumber"],
        })?;
        if self.spec.legacy_nulls {
            derived.expr = required(derived.expr, Fault::row("the value is null"));
        }
        Ok(Variable {
            name,
            derived,
            initial: initial.clone(),
            carried,
            mode: if in_loop { Mode::Loop } else { Mode::Before },
        })
    }

    /// A stand-in for a carried variable that holds both what it held and what it is given.
    fn widened(&self, variable: &Derivation, index: usize, held: &Expr, given: &Expr) -> Result<Expr> {
        let name = &variable.name;
        let ty =
            match &variable.ty {
                Some(declared) => declared.clone(),
                None => {
                    let common = self
                        .checker(name)
                        .unify([held, given].into_iter())
                        .map_err(|error| error.at(name.place.clone()))?;
                    roomy(common.ok_or_else(|| {
                        name.error(format!("the type of `{name}` is unclear")).help("declare its `type`")
                    })?)
                }
            };
        let starts_null = if variable.initial.is_some() { held.nullable } else { self.default_of(name, &ty)?.nullable };
        let is_guess = held.is_untyped() && variable.initial.is_none();
        Ok(stand_in(index, ty, starts_null || (!is_guess && (held.nullable || given.nullable))))
    }

    fn settle(&self, variable: &Derivation, checked: &mut Variable, ty: &Type) -> Result<()> {
        let name = &variable.name;
        let convert = |expr: &Expr| {
            self.checker(name)
                .convert(expr.clone(), ty, Purpose::Assignment)
                .map_err(|error: Error| error.at(name.place.clone()))
        };
        checked.initial =
            if variable.initial.is_some() { convert(&checked.initial)? } else { self.default_of(name, ty)? };
        checked.derived.expr = convert(&checked.derived.expr)?;
        Ok(())
    }

    /// Keeps a decimal's derivation if evaluating it again, later in the row, gives the same.
    fn remember(&mut self, index: usize, variable: &Variable, carried: &[bool], first: usize) {
        let expr = &variable.derived.expr;
        let is_carried = |at: usize| at.checked_sub(first).is_some_and(|at| carried.get(at) == Some(&true));
        let looks_back = expr.any(&|op| matches!(op, Op::Slot(Slot::Variable(at)) if is_carried(*at)));
        let repeats = !looks_back && !variable.carried && expr.purity == Purity::Pure && self.spec.looping.is_none();
        // Copies of copies would double in size with each variable.
        let has_copies = expr.any(&|op| matches!(op, Op::IsValid));
        if repeats && !has_copies && matches!(expr.ty, Type::Decimal { .. }) && self.runtime.table().bends_values {
            self.names.derivations.insert(index, expr.clone());
        }
    }
}

/// Decides when each variable is evaluated, and moves what it can out of the row loop.
pub fn schedule(variables: &mut Vec<Variable>, has_loop: bool) {
    let uses = |variable: &Variable, test: &dyn Fn(usize) -> bool| {
        variable
            .derived
            .expr
            .any(&|op| matches!(op, Op::Save) || matches!(op, Op::Slot(Slot::Variable(at)) if test(*at)))
    };
    let last = variables.iter().rposition(|variable| variable.carried).unwrap_or(0);
    let mut row_wise: Vec<bool> = variables.iter().map(|variable| variable.carried).collect();
    for (index, variable) in variables.iter_mut().enumerate().filter(|(_, variable)| variable.mode == Mode::Before) {
        if variable.carried || uses(variable, &|at| row_wise[at]) {
            row_wise[index] = true;
            variable.mode = if has_loop || index <= last { Mode::Row } else { Mode::After };
        }
    }
    let mut hoisted = Vec::new();
    let count = variables.len();
    for variable in variables.iter_mut().filter(|variable| variable.mode == Mode::Row) {
        hoist(&mut variable.derived.expr, &row_wise, &mut |expr| {
            let derived =
                Derived { expr, label: format!("variable `{}`", variable.name), place: variable.derived.place.clone() };
            hoisted.push(Variable {
                name: String::new(),
                derived,
                initial: Expr::untyped(),
                carried: false,
                mode: Mode::Before,
            });
            count + hoisted.len() - 1
        });
    }
    variables.extend(hoisted);
}

/// Replaces the parts that need no carried value and cannot fail with variables that `add` makes.
fn hoist(expr: &mut Expr, row_wise: &[bool], add: &mut dyn FnMut(Expr) -> usize) {
    let stays = |op: &Op| matches!(op, Op::Local(_)) || matches!(op, Op::Slot(Slot::Variable(at)) if row_wise[*at]);
    if expr.operands.is_empty() || expr.fallible || expr.purity > Purity::PerRun || expr.any(&stays) {
        expr.operands.iter_mut().for_each(|operand| hoist(operand, row_wise, add));
    } else {
        let part = std::mem::replace(expr, Expr::untyped());
        let (ty, nullable) = (part.ty.clone(), part.nullable);
        *expr = stand_in(add(part), ty, nullable);
    }
}
