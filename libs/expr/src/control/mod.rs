//! The expressions of a sequence, which read no rows but may call routines.
//!
//! Such an expression is evaluated from its leaves up, each operation by the checker on the values of its operands. So a
//! routine is called only if the expression reaches it, and where the rules convert freely, a value's content can
//! decide what it is, as in BASIC (`loose`).

mod loose;

use tutti_record::{Error, Result, Text, Type, counted};

use crate::check::{Checker, Names, Purpose, check_extent};
use crate::eval::Cursor;
use crate::expr::{Expr, Op, Slot};
use crate::runtime::{Runtime, UserFunction};
use crate::syntax::{Kind, Syntax, parse};

/// Functions that act outside the expression. They hide the library's of the same name.
pub trait Routines {
    /// The type of the routine's result, and how many arguments it takes.
    fn signature(&self, name: &str) -> Option<(Type, usize)>;
    /// Returns plain text of that type.
    fn call(&mut self, name: &str, arguments: &[String]) -> Result<String>;
}

pub struct Control<'a> {
    runtime: &'a Runtime,
    routines: &'a mut dyn Routines,
    is_checking: bool,
    depth: usize,
    parts: usize,
}

/// The text that a part stands in, and the arguments that it can name.
type Frame<'f> = (&'f Text, &'f Names);

fn not_known_yet(ty: Type) -> Expr {
    Expr::leaf(Op::Slot(Slot::Variable(0)), ty, false)
}

impl<'a> Control<'a> {
    pub fn new(runtime: &'a Runtime, routines: &'a mut dyn Routines) -> Self {
        Self { runtime, routines, is_checking: false, depth: 0, parts: 0 }
    }

    /// The expression's type. No routine is called, and nothing is assumed of the parameters named in `unknown`.
    pub fn check(mut self, text: &Text, target: Option<&Type>, unknown: &[String]) -> Result<Type> {
        self.is_checking = true;
        let parameters = self.runtime.environment.parameters.iter().filter(|own| unknown.contains(&own.name));
        let values = parameters.map(|own| (own.name.clone(), not_known_yet(own.ty.clone()))).collect();
        self.whole((text, &Names { values, ..Names::default() }), target).map(|expr| expr.ty)
    }

    /// The expression's value as plain text.
    pub fn evaluate(mut self, text: &Text, target: Option<&Type>) -> Result<String> {
        let expr = self.whole((text, &Names::default()), target)?;
        let plain = expr.value().and_then(|value| value.plain(&expr.ty));
        plain.ok_or_else(|| text.error("the value is null").help("give it another with `NullToValue`"))
    }

    fn is_loose(&self) -> bool {
        self.runtime.table().converts_freely
    }

    fn whole(&mut self, frame: Frame, target: Option<&Type>) -> Result<Expr> {
        let expr = self.part(frame, &parse(frame.0, self.runtime.rules())?)?;
        let expr = match target {
            Some(Type::Bool) if self.is_loose() => loose::truth(&expr),
            _ if self.is_loose() => loose::text(&expr),
            _ => expr,
        };
        self.converted(frame, expr, target).map_err(|error| error.at(frame.0.place.clone()))
    }

    fn converted(&self, (text, names): Frame, expr: Expr, target: Option<&Type>) -> Result<Expr> {
        let Some(target) = target else { return Ok(expr) };
        self.settled(Checker::new(self.runtime, names, text).convert(expr, target, Purpose::Assignment)?)
    }

    /// A constant, unless the expression is only being checked.
    fn settled(&self, expr: Expr) -> Result<Expr> {
        let needs_rows =
            |op: &Op| matches!(op, Op::Slot(_) | Op::Save | Op::Fetch) && !matches!(op, Op::Slot(Slot::Variable(_)));
        if expr.any(&needs_rows) {
            return Err(Error::invalid("this needs rows, so it can only be used in a Transformer's derivations"));
        }
        if self.is_checking || expr.is_untyped() {
            return Ok(expr);
        }
        let value = Cursor::default().evaluate(&expr, self.runtime).map_err(|fault| Error::failed(fault.message()))?;
        Ok(Expr::constant(value, expr.ty))
    }

    fn part(&mut self, frame: Frame, syntax: &Syntax) -> Result<Expr> {
        (self.depth, self.parts) = (self.depth + 1, self.parts + 1);
        let result = check_extent(self.depth, self.parts).and_then(|()| self.dispatch(frame, syntax));
        self.depth -= 1;
        result.map_err(|error| error.at(frame.0.place_of(syntax.span.clone())))
    }

    fn defined(&self, name: &str) -> Option<&'a UserFunction> {
        self.runtime.environment.functions.iter().find(|function| function.name.eq_ignore_ascii_case(name))
    }

    fn may_call_out(&self, syntax: &Syntax) -> bool {
        matches!(&syntax.kind, Kind::Call(name) if self.defined(name).is_some() || self.routines.signature(name).is_some())
            || syntax.parts.iter().any(|part| self.may_call_out(part))
    }

    fn dispatch(&mut self, frame: Frame, syntax: &Syntax) -> Result<Expr> {
        match &syntax.kind {
            Kind::Call(name) if let Some(function) = self.defined(name) => self.expand(frame, function, &syntax.parts),
            Kind::Call(name) if let Some((ty, count)) = self.routines.signature(name) => {
                self.call_out(frame, (name, ty, count), &syntax.parts)
            }
            Kind::If | Kind::And | Kind::Or if !self.is_checking && (self.is_loose() || self.may_call_out(syntax)) => {
                self.lazily(frame, syntax)
            }
            _ if self.is_loose() => self.loosely(frame, syntax),
            _ if self.may_call_out(syntax) => {
                let operands = self.operands(frame, &syntax.parts)?;
                self.apply(frame, syntax, operands)
            }
            _ => self.as_it_stands(frame, syntax),
        }
    }

    fn as_it_stands(&self, (text, names): Frame, syntax: &Syntax) -> Result<Expr> {
        self.settled(Checker::new(self.runtime, names, text).check(syntax)?)
    }

    fn operands(&mut self, frame: Frame, parts: &[Syntax]) -> Result<Vec<Expr>> {
        parts.iter().map(|part| self.part(frame, part)).collect()
    }

    /// The operation at the top of `syntax`, on these operands.
    fn apply(&self, (text, _): Frame, syntax: &Syntax, operands: Vec<Expr>) -> Result<Expr> {
        let name = |index: usize| index.to_string();
        let values = operands.into_iter().enumerate().map(|(index, operand)| (name(index), operand)).collect();
        let leaf =
            |(index, part): (usize, &Syntax)| Syntax::new(Kind::Name(name(index)), Vec::new(), part.span.clone());
        let leaves = syntax.parts.iter().enumerate().map(leaf).collect::<Result<_>>()?;
        let shallow = Syntax::new(syntax.kind.clone(), leaves, syntax.span.clone())?;
        self.as_it_stands((text, &Names { values, ..Names::default() }), &shallow)
    }

    fn holds(&mut self, frame: Frame, syntax: &Syntax) -> Result<bool> {
        let expr = self.part(frame, syntax)?;
        let truth = if self.is_loose() { loose::truth(&expr) } else { self.converted(frame, expr, Some(&Type::Bool))? };
        Ok(truth.value().is_some_and(|value| value.is_true()))
    }

    /// Evaluates only the operands that decide.
    fn lazily(&mut self, frame: Frame, syntax: &Syntax) -> Result<Expr> {
        if syntax.kind != Kind::If {
            let deciding = syntax.kind == Kind::Or;
            for part in &syntax.parts {
                if self.holds(frame, part)? == deciding {
                    return Ok(Expr::truth(deciding));
                }
            }
            return Ok(Expr::truth(!deciding));
        }
        for arm in syntax.parts.chunks(2) {
            if arm.len() == 1 || self.holds(frame, &arm[0])? {
                return self.part(frame, &arm[arm.len() - 1]);
            }
        }
        Ok(Expr::untyped())
    }

    fn expand(&mut self, frame: Frame, function: &UserFunction, parts: &[Syntax]) -> Result<Expr> {
        check_count(&function.name, function.arguments.len(), parts)?;
        let mut names = Names::default();
        for (part, (name, ty)) in parts.iter().zip(&function.arguments) {
            let argument = self.part(frame, part)?;
            names.values.insert(name.text.clone(), self.converted(frame, argument, ty.as_ref())?);
        }
        self.parts += function.body.len() / 256;
        let body = self.part((&function.body, &names), &parse(&function.body, self.runtime.rules())?)?;
        self.converted(frame, body, function.returns.as_ref())
    }

    fn call_out(&mut self, frame: Frame, (name, ty, count): (&str, Type, usize), parts: &[Syntax]) -> Result<Expr> {
        check_count(name, count, parts)?;
        let operands = self.operands(frame, parts)?;
        if self.is_checking {
            return Ok(not_known_yet(ty));
        }
        let plain = |operand: &Expr| {
            let operand = if self.is_loose() { loose::text(operand) } else { operand.clone() };
            operand.value().and_then(|value| value.plain(&operand.ty)).unwrap_or_default()
        };
        let arguments: Vec<String> = operands.iter().map(plain).collect();
        let result = self.routines.call(name, &arguments)?;
        self.converted(frame, Expr::text(&result), Some(&ty))
    }
}

fn check_count(name: &str, count: usize, parts: &[Syntax]) -> Result<()> {
    if parts.len() == count {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` takes {}, not {}", counted(count, "argument"), parts.len())))
}
