//! Calls: choosing an overload, and expanding the functions that a job defines.

use std::rc::Rc;

use tutti_record::{Error, Reason, Result, Type, counted, suggest_near};

use super::convert::{is_number, is_text};
use super::names::exact_literal;
use super::{Checker, Names, Purpose, sharing};
use crate::adapter::{Body, Bound, Call, Form, Formal, Function, Site, Wanted};
use crate::data::{Value, range_of, scale_of};
use crate::expr::{Expr, Op};
use crate::functions;
use crate::runtime::UserFunction;
use crate::syntax::{Kind, Syntax};

/// How much of a stretch it is to pass `argument` as `wanted`.
fn distance(argument: &Expr, wanted: Wanted) -> u32 {
    match (&argument.ty, wanted) {
        _ if argument.is_untyped() => 0,
        (Type::Bool, Wanted::Bool) | (Type::UInt64, Wanted::UInt) | (Type::Decimal { .. }, Wanted::Decimal) => 0,
        (Type::String(_), Wanted::Text) | (Type::Raw(_), Wanted::Raw) | (Type::Date, Wanted::Date) => 0,
        (Type::Time { .. }, Wanted::Time) | (Type::Timestamp { .. }, Wanted::Timestamp) => 0,
        (Type::Float32 | Type::Float64, Wanted::Float) => 0,
        (Type::UInt64, Wanted::Int) => 3,
        (ty, Wanted::Int) if ty.is_integer() || *ty == Type::Bool => 0,
        (ty, Wanted::Decimal) if ty.is_integer() => 1,
        (Type::Date, Wanted::Timestamp) => 2,
        (ty, Wanted::UInt) if ty.is_integer() => 2,
        (ty, Wanted::Float) if is_number(ty) => 4,
        (ty, Wanted::Decimal) if is_number(ty) => 10,
        (Type::String(_), Wanted::Float) => 11,
        (Type::String(_), _) | (_, Wanted::Text) => 12,
        (ty, Wanted::Int | Wanted::UInt | Wanted::Bool) if is_number(ty) => 20,
        (Type::Timestamp { .. }, Wanted::Date | Wanted::Time) => 20,
        _ => 1000,
    }
}

fn wrong_count(signature: &str, count: usize) -> Error {
    let name = signature.split('(').next().unwrap_or_default();
    Error::invalid(format!("`{name}` does not take {}", counted(count, "argument")))
        .help(format!("write `{signature}`"))
}

/// Whether a signature such as `Round(x, [places])` or `Coalesce(a, b, ...)` allows `count` arguments.
fn allows(signature: &str, count: usize) -> bool {
    let inside = signature.split_once('(').map_or("", |(_, rest)| rest.trim_end_matches(')'));
    let names: Vec<&str> = inside.split_terminator(',').map(str::trim).collect();
    let required = names.iter().filter(|name| !name.starts_with(['[', '.'])).count();
    count >= required && (count <= names.len() || names.contains(&"..."))
}

impl<'a> Checker<'a> {
    pub(super) fn call(&mut self, name: &str, parts: &[Syntax], target: Option<&Type>) -> Result<Expr> {
        let defined = &self.runtime.environment.functions;
        if let Some(function) = defined.iter().find(|function| function.name.eq_ignore_ascii_case(name)) {
            return self.expand(function, parts, target);
        }
        let function = functions::find(name).ok_or_else(|| {
            let known = functions::all().flat_map(|function| function.aliases.iter().copied().chain([function.name()]));
            let near = suggest_near(name, known.chain(defined.iter().map(|f| f.name.as_str())));
            let help = crate::habits::help_for_function(name).map(str::to_owned).or(near);
            Error::invalid(format!("unknown function `{name}`"))
                .help(help.unwrap_or_else(|| "the manual's page of functions lists them all".into()))
        })?;
        match function.body {
            Body::Special(build) if allows(function.signature, parts.len()) => build(self, parts, target),
            Body::Special(_) => Err(wrong_count(function.signature, parts.len())),
            Body::Forms(_) => {
                let mut arguments = Vec::new();
                for part in parts {
                    // IBM's manual leaves this one letter unquoted.
                    let is_justification = function.name() == "Compare" && arguments.len() == 2;
                    arguments.push(match (self.check(part), &part.kind) {
                        (Err(_), Kind::Name(side)) if is_justification && ["L", "R"].contains(&side.as_str()) => {
                            Expr::text(side)
                        }
                        (checked, _) => checked?,
                    });
                }
                self.overload(function, arguments, parts, target)
            }
        }
    }

    /// Calls a function of the library on arguments that are already checked.
    pub fn call_with(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let function = functions::find(name).ok_or_else(|| Error::invalid(format!("unknown function `{name}`")))?;
        self.overload(function, arguments, &[], None)
    }

    fn overload(
        &self,
        function: &Function,
        mut arguments: Vec<Expr>,
        parts: &[Syntax],
        target: Option<&Type>,
    ) -> Result<Expr> {
        arguments.extend(self.omitted_format(function.name(), &arguments));
        let count = arguments.len();
        let takes = |form: &Form| count <= form.formals.len() && form.formals[count..].iter().all(|rest| rest.optional);
        let cost = |form: &Form| -> u32 {
            arguments.iter().zip(&form.formals).map(|(argument, formal)| distance(argument, formal.wanted)).sum()
        };
        let forms = function.forms().into_iter().filter(|form| (form.applies)(self.runtime.table()));
        let form = forms.filter(takes).min_by_key(cost);
        self.bind(
            function.name(),
            form.ok_or_else(|| wrong_count(function.signature, count))?,
            arguments,
            parts,
            target,
        )
    }

    /// Converts the arguments for `form`. `parts` are their text, if they have any.
    pub fn bind(
        &self,
        name: &'static str,
        form: Form,
        arguments: Vec<Expr>,
        parts: &[Syntax],
        target: Option<&Type>,
    ) -> Result<Expr> {
        let written: Vec<Type> = arguments.iter().map(|argument| argument.ty.clone()).collect();
        let mut operands = Vec::new();
        for (index, (argument, formal)) in arguments.into_iter().zip(&form.formals).enumerate() {
            let argument = match parts.get(index) {
                Some(part) if formal.wanted == Wanted::Decimal => self.as_written(argument, part),
                _ => argument,
            };
            operands.push(match parts.get(index) {
                Some(part) if formal.takes_null => self.pass(argument, formal).map_err(|error| self.at(part, error))?,
                Some(part) => self.pass(self.used(argument, part), formal).map_err(|error| self.at(part, error))?,
                None => self.pass(argument, formal)?,
            });
        }
        let constants: Vec<_> = operands.iter().map(|operand| operand.value().cloned()).collect();
        let has_fraction = |(operand, written): (&Expr, &Type)| match (operand.value(), &operand.ty) {
            (_, Type::Time { microseconds } | Type::Timestamp { microseconds }) => *microseconds,
            (Some(Value::Float(value)), _) => value.fract() != 0.0,
            (_, ty) => !written.is_integer() && (ty.is_float() || scale_of(ty) > 0),
        };
        let microseconds = operands.iter().zip(&written).any(has_fraction);
        let ty = match (&form.returns, &form.result, target) {
            (Some(returns), ..) => {
                returns(&Site { arguments: &written, constants: &constants, target, runtime: self.runtime })?
            }
            (_, Type::Decimal { .. }, Some(target @ Type::Decimal { .. })) => target.clone(),
            (_, Type::Time { .. }, _) => Type::Time { microseconds },
            (_, Type::Timestamp { .. }, _) => Type::Timestamp { microseconds },
            (_, ty, _) => ty.clone(),
        };
        Ok(self.folded(applied(name, form, operands, ty)))
    }

    fn pass(&self, argument: Expr, formal: &Formal) -> Result<Expr> {
        let literal = match argument.value() {
            _ if formal.wanted != Wanted::Decimal => None,
            Some(Value::Float(value)) => exact_literal(&value.to_string()),
            Some(Value::Text(text)) => exact_literal(text),
            _ => None,
        };
        let argument = match literal {
            Some(literal) => literal,
            None if formal.wanted == Wanted::Decimal && range_of(&argument.ty).is_some() => argument,
            None => self.argument(argument, &formal.wanted.ty(), Purpose::Argument)?,
        };
        if let (Some(check), Some(Value::Text(text))) = (formal.check, argument.value()) {
            check(text, Call { runtime: self.runtime, result: &argument.ty })
                .map_err(|fault| Error::invalid(fault.message()).because(Reason::BadConstant))?;
        }
        Ok(argument)
    }

    /// Converts to the kind of `ty`. A time keeps its own precision, and constant text has the precision that it shows.
    pub fn argument(&self, expr: Expr, ty: &Type, purpose: Purpose) -> Result<Expr> {
        let microseconds = match (&expr.ty, expr.value()) {
            (Type::Time { microseconds } | Type::Timestamp { microseconds }, _) => *microseconds,
            (_, Some(Value::Text(text))) => text.contains('.'),
            (ty, _) => is_text(ty) && !expr.is_untyped(),
        };
        match ty {
            Type::Time { .. } => self.convert(expr, &Type::Time { microseconds }, purpose),
            Type::Timestamp { .. } => self.convert(expr, &Type::Timestamp { microseconds }, purpose),
            Type::String(_) if is_text(&expr.ty) && !expr.is_untyped() => Ok(expr),
            Type::Raw(_) => self.convert(expr, &Type::RAW, purpose),
            _ => self.convert(expr, ty, purpose),
        }
    }

    fn expand(&mut self, function: &'a UserFunction, parts: &[Syntax], target: Option<&Type>) -> Result<Expr> {
        let name = function.name.as_str();
        if self.calling.contains(&name) {
            return Err(Error::invalid(format!("`{name}` calls itself")).help("functions cannot recurse; use a loop"));
        }
        if parts.len() != function.arguments.len() {
            let names: Vec<&str> = function.arguments.iter().map(|(name, _)| name.as_str()).collect();
            return Err(wrong_count(&format!("{name}({})", names.join(", ")), parts.len()));
        }
        let mut arguments = Vec::new();
        for (part, (_, ty)) in parts.iter().zip(&function.arguments) {
            arguments.push(self.assigned(part, ty.as_ref())?);
        }
        // Long literals count too, since each call has copies of them.
        self.parts += function.body.len() / 256;
        sharing(arguments, |arguments| {
            let values = function.arguments.iter().map(|(name, _)| name.text.clone()).zip(arguments).collect();
            let names = Names { values, ..Names::default() };
            let calling = [&self.calling[..], &[name]].concat();
            let mut inner = Checker { names: &names, text: &function.body, legacy_nulls: false, calling, ..*self };
            let body = inner.whole(function.returns.as_ref().or(target));
            self.parts = inner.parts;
            body
        })
    }
}

/// A call whose operands already suit `form`.
pub fn applied(name: &'static str, form: Form, operands: Vec<Expr>, ty: Type) -> Expr {
    let pairs = || operands.iter().zip(&form.formals);
    let nullable = form.nullable || pairs().any(|(operand, formal)| operand.nullable && !formal.takes_null);
    let prepares = pairs().any(|(operand, formal)| formal.check.is_some() && operand.value().is_none());
    let (fallible, purity) = (form.fallible || prepares, form.purity);
    let bound = Bound::new(name, form, operands.iter().map(|operand| operand.ty.clone()), ty.clone());
    let expr = Expr::new(Op::Call(Rc::new(bound)), operands, ty);
    Expr { nullable, fallible: expr.fallible || fallible, purity: expr.purity.max(purity), ..expr }
}
