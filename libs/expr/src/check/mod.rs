//! From syntax to a typed expression: names are resolved, conversions inserted and constants folded.

mod calls;
mod convert;
mod job_formats;
mod kernels;
mod names;
mod operators;

use std::collections::HashMap;

pub use convert::Purpose;
use convert::common_type;
pub use kernels::read_column;
pub use names::exact_literal;
use tutti_record::{Error, Reason, Result, Text, Type};

use crate::adapter::Purity;
use crate::data::Value;
use crate::eval::Cursor;
use crate::expr::{Expr, Op};
use crate::runtime::{Fault, Runtime};
use crate::syntax::{Kind, MAX_DEPTH, Syntax, parse, too_deep};

/// How many parts an expression may have, once the functions that a job defines are expanded.
const MAX_PARTS: usize = 100_000;

/// Fails once a checker is too deep, or has met too many parts.
pub(crate) fn check_extent(depth: usize, parts: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        Err(too_deep())
    } else if parts > MAX_PARTS {
        Err(Error::invalid(format!("an expression may have at most {MAX_PARTS} parts")))
    } else {
        Ok(())
    }
}
/// Longer text is not kept as a constant, so that checking a job takes little memory.
const MAX_FOLDED_BYTES: usize = 1 << 16;

/// Before an input column's name, makes a name that no variable can hide.
pub const INPUT_PREFIX: char = '`';

/// Builds a call from its arguments as written and the type that it is assigned to.
pub type Special = fn(&mut Checker, &[Syntax], Option<&Type>) -> Result<Expr>;

/// The columns and variables that an expression can name.
#[derive(Clone, Default)]
pub struct Names {
    pub values: HashMap<String, Expr>,
    /// Whether the expression is for a row.
    pub has_columns: bool,
    /// What may stand before a dot and an input column.
    pub links: Vec<String>,
    /// The derivations of variables, so that `IsValidDecimal` can ask how a value came about.
    pub derivations: HashMap<usize, Expr>,
}

pub struct Checker<'a> {
    pub runtime: &'a Runtime,
    pub names: &'a Names,
    pub text: &'a Text,
    /// A null operand fails the row.
    pub legacy_nulls: bool,
    /// A constant beside a `float32` is one too, where DataStage's Transformer would widen the other side.
    pub narrows_constants: bool,
    depth: usize,
    parts: usize,
    /// The job's own functions that are being expanded.
    calling: Vec<&'a str>,
}

/// The value and type of an expression that reads no row, assigned to `target` if there is one.
pub fn evaluate(text: &Text, target: Option<&Type>, runtime: &Runtime) -> Result<(Value, Type)> {
    let expr = Checker::new(runtime, &Names::default(), text).whole(target)?;
    let needs_rows = |op: &Op| matches!(op, Op::Slot(_) | Op::Save | Op::Fetch);
    if expr.any(&needs_rows) {
        return Err(text.error("this needs rows, so it can only be used in a Transformer's derivations"));
    }
    let value = Cursor::default().evaluate(&expr, runtime);
    Ok((value.map_err(|fault| Error::failed(fault.message()).at(text.place.clone()))?, expr.ty))
}

/// What `tutti eval` prints: the bare value, or `\N` for null.
pub fn evaluate_to_text(text: &Text, target: Option<&Type>, runtime: &Runtime) -> Result<String> {
    let (value, ty) = evaluate(text, target, runtime)?;
    let ty = if ty == Type::Bool && runtime.table().classic_text { Type::Int8 } else { ty };
    Ok(value.plain(&ty).unwrap_or_else(|| "\\N".into()))
}

impl<'a> Checker<'a> {
    pub fn new(runtime: &'a Runtime, names: &'a Names, text: &'a Text) -> Self {
        let narrows_constants = !runtime.table().float_literals;
        Self { runtime, names, text, legacy_nulls: false, narrows_constants, depth: 0, parts: 0, calling: Vec::new() }
    }

    /// All of the text, converted to `target` if there is one.
    pub fn whole(&mut self, target: Option<&Type>) -> Result<Expr> {
        let syntax = parse(self.text, self.runtime.rules())?;
        self.assigned(&syntax, target)
    }

    pub fn assigned(&mut self, syntax: &Syntax, target: Option<&Type>) -> Result<Expr> {
        let mut expr = self.check_for(syntax, target)?;
        if let Some(Type::Decimal { .. }) = target {
            expr = self.as_written(expr, syntax);
        }
        match target {
            Some(target) => self.convert(expr, target, Purpose::Assignment).map_err(|error| self.at(syntax, error)),
            None => Ok(expr),
        }
    }

    pub fn at(&self, syntax: &Syntax, mut error: Error) -> Error {
        error.reason.get_or_insert(Reason::BadExpression);
        error.at(self.text.place_of(syntax.span.clone()))
    }

    pub fn check(&mut self, syntax: &Syntax) -> Result<Expr> {
        self.check_for(syntax, None)
    }

    /// `target` only guides the result's type.
    pub fn check_for(&mut self, syntax: &Syntax, target: Option<&Type>) -> Result<Expr> {
        (self.depth, self.parts) = (self.depth + 1, self.parts + 1);
        let checked = check_extent(self.depth, self.parts).and_then(|()| self.dispatch(syntax, target));
        self.depth -= 1;
        checked.map_err(|error| self.at(syntax, error))
    }

    fn dispatch(&mut self, syntax: &Syntax, target: Option<&Type>) -> Result<Expr> {
        let parts = &syntax.parts[..];
        match &syntax.kind {
            Kind::Number(digits) => self.number(digits),
            Kind::String(text) => self.string(text),
            Kind::Name(name) => self.name(name),
            Kind::Parameter(name) => self.parameter(name),
            Kind::Call(name) => self.call(name, parts, target),
            Kind::Negate => self.negation(&parts[0]),
            Kind::Arithmetic(operator) => self.arithmetic(*operator, parts),
            Kind::Compare(relation) => self.comparison(*relation, parts),
            Kind::Concatenate => self.chain(Op::Concatenate, parts, Type::STRING),
            Kind::And => self.chain(Op::And, parts, Type::Bool),
            Kind::Or => self.chain(Op::Or, parts, Type::Bool),
            Kind::If => self.conditional(parts, target),
            Kind::Brackets => self.brackets(parts),
        }
    }

    /// A part whose value is used, which legacy null handling does not allow to be null.
    pub fn operand(&mut self, syntax: &Syntax) -> Result<Expr> {
        self.check(syntax).map(|expr| self.used(expr, syntax))
    }

    fn used(&self, expr: Expr, syntax: &Syntax) -> Expr {
        if self.legacy_nulls && expr.nullable {
            required(expr, Fault::row(format!("`{}` is null", self.text.part(syntax.span.clone()))))
        } else {
            expr
        }
    }

    pub fn operand_as(&mut self, syntax: &Syntax, ty: &Type) -> Result<Expr> {
        let expr = self.operand(syntax)?;
        self.convert(expr, ty, Purpose::Operand).map_err(|error| self.at(syntax, error))
    }

    /// The value of an operation on constants. One that is bent must be counted for each row, so it has none.
    fn try_fold(&self, expr: &Expr) -> Option<Result<Value, Fault>> {
        let is_constant = |operand: &Expr| operand.value().is_some() || operand.is_untyped();
        if expr.purity != Purity::Pure || !expr.operands.iter().all(is_constant) {
            return None;
        }
        let before = self.runtime.bent.take();
        let outcome = Cursor::default().evaluate(expr, self.runtime);
        self.runtime.bent.replace(before).is_empty().then_some(outcome)
    }

    /// An operation that fails is left for the run, which may never reach it.
    pub fn folded(&self, expr: Expr) -> Expr {
        match self.try_fold(&expr) {
            Some(Ok(value)) if value.bytes().len() <= MAX_FOLDED_BYTES => Expr::constant(value, expr.ty),
            _ => expr,
        }
    }
}

/// `expr`, failing with `fault` where it is null.
pub fn required(expr: Expr, fault: Fault) -> Expr {
    let ty = expr.ty.clone();
    if expr.nullable { Expr { nullable: false, ..Expr::new(Op::Required(fault), vec![expr], ty) } } else { expr }
}

/// Gives `body` stand-ins for `arguments` that can be used many times, although each is evaluated once.
pub fn sharing(arguments: Vec<Expr>, body: impl FnOnce(Vec<Expr>) -> Result<Expr>) -> Result<Expr> {
    let mut locals = Vec::new();
    let stand_in = |argument: Expr| match argument.op {
        Op::Untyped | Op::Constant(..) | Op::Slot(_) => argument,
        _ => {
            let local = Expr::leaf(Op::Local(locals.len()), argument.ty.clone(), argument.nullable);
            locals.push(argument);
            local
        }
    };
    let body = body(arguments.into_iter().map(stand_in).collect())?;
    if locals.is_empty() {
        return Ok(body);
    }
    let (ty, nullable) = (body.ty.clone(), body.nullable);
    locals.push(body);
    Ok(Expr { nullable, ..Expr::new(Op::Apply, locals, ty) })
}
