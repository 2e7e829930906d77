//! The leaves: literals, columns, variables and parameters.

use tutti_record::decimal::{Decimal, Rounding};
use tutti_record::text::{parse_value, read};
use tutti_record::{Error, MAX_DECIMAL_DIGITS, Reason, Result, Type, suggest_near};

use super::{Checker, INPUT_PREFIX};
use crate::data::{Value, Vector};
use crate::expr::Expr;
use crate::functions;
use crate::syntax::Syntax;

/// A decimal constant of the least type that holds `text` exactly.
pub fn exact_literal(text: &str) -> Option<Expr> {
    let (number, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let places = number.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as i64;
    let scale = u8::try_from((places - i64::from(exponent.parse::<i32>().ok()?)).max(0)).ok();
    let value = Decimal::parse(text, scale.filter(|scale| *scale <= MAX_DECIMAL_DIGITS)?, Rounding::RoundInf).ok()?;
    let ty = Type::Decimal { precision: value.digits(), scale: value.scale };
    Some(Expr::constant(Value::exact(value.unscaled, &ty), ty))
}

impl Checker<'_> {
    pub fn number(&self, text: &str) -> Result<Expr> {
        let is_whole = !text.contains(['.', 'e', 'E']);
        let literal = if let Ok(value) = text.trim().parse() {
            Some(Expr::integer(value))
        } else if let Ok(value) = text.trim().parse::<u64>() {
            Some(Expr::constant(Value::Wide(value.into()), Type::UInt64))
        } else if !is_whole && (self.runtime.table().float_literals || text.contains(['e', 'E'])) {
            read::float(text.as_bytes()).ok().map(|value| Expr::constant(Value::Float(value), Type::Float64))
        } else {
            exact_literal(text)
        };
        literal.ok_or_else(|| {
            let text = tutti_record::text::excerpt(text.as_bytes());
            Error::invalid(format!("{text} is not a number of at most {MAX_DECIMAL_DIGITS} digits"))
        })
    }

    /// A float literal, where a decimal is wanted, has exactly the digits that it shows.
    pub(super) fn as_written(&self, expr: Expr, syntax: &Syntax) -> Expr {
        let is_float = self.runtime.table().float_literals && matches!(expr.value(), Some(Value::Float(_)));
        self.text.get(syntax.span.clone()).filter(|_| is_float).and_then(exact_literal).unwrap_or(expr)
    }

    /// Puts in each `${name}`, as text. `$${` stands for `${` itself.
    pub fn string(&self, mut text: &str) -> Result<Expr> {
        let mut result = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if before.ends_with('$') {
                result.extend([before, "{"]);
                text = after;
                continue;
            }
            let unclosed = || Error::invalid("this `${` has no `}`").help("write `$${` to mean the characters");
            let (name, rest) = after.split_once('}').ok_or_else(unclosed)?;
            result.extend([before, &self.declared_parameter(name.trim())?.value]);
            text = rest;
        }
        Ok(Expr::text(&(result + text)))
    }

    fn declared_parameter(&self, name: &str) -> Result<&crate::Parameter> {
        let parameters = &self.runtime.environment.parameters;
        parameters.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
            let mut error = Error::unknown("parameter", name, parameters.iter().map(|parameter| &parameter.name));
            error.help.get_or_insert_with(|| "declare it under `parameters:`".into());
            error.because(Reason::Undeclared(name.to_owned()))
        })
    }

    pub fn parameter(&self, name: &str) -> Result<Expr> {
        let parameter = self.declared_parameter(name)?;
        let value = Vector::from_arrow(&parse_value(&parameter.value, &parameter.ty)?).value(0, &parameter.ty);
        Ok(Expr::constant(value, parameter.ty.clone()))
    }

    pub fn name(&mut self, name: &str) -> Result<Expr> {
        if let Some(found) = self.names.values.get(name) {
            return Ok(found.clone());
        }
        for column in self.names.links.iter().filter_map(|link| name.strip_prefix(link.as_str())?.strip_prefix('.')) {
            if let Some(found) = self.path(&format!("{INPUT_PREFIX}{column}"))? {
                return Ok(found);
            }
        }
        let parameters = &self.runtime.environment.parameters;
        if let Some(found) = self.path(name)? {
            Ok(found)
        } else if parameters.iter().any(|parameter| parameter.name == name) {
            self.parameter(name)
        } else if let Ok(truth) = name.to_ascii_lowercase().parse() {
            Ok(Expr::truth(truth))
        } else if name.starts_with("DS") && functions::find(name).is_some() {
            self.call(name, &[], None)
        } else {
            Err(self.unknown_name(name).because(Reason::Undeclared(name.to_owned())))
        }
    }

    /// A name, or a field inside it.
    fn path(&self, path: &str) -> Result<Option<Expr>> {
        let starts = path.match_indices('.').map(|(at, _)| (&path[..at], &path[at + 1..])).take(32).chain([(path, "")]);
        for (name, fields) in starts {
            if let Some(found) = self.names.values.get(name).filter(|found| fields.is_empty() || found.ty.is_nested()) {
                return fields.split_terminator('.').try_fold(found.clone(), functions::field).map(Some);
            }
        }
        Ok(None)
    }

    fn unknown_name(&self, name: &str) -> Error {
        let mut known: Vec<&str> =
            self.names.values.keys().map(String::as_str).filter(|n| !n.starts_with(INPUT_PREFIX)).collect();
        known.sort_unstable();
        known.extend(self.runtime.environment.parameters.iter().map(|parameter| parameter.name.as_str()));
        let error = Error::unknown(if self.names.has_columns { "column" } else { "name" }, name, &known);
        match &error.help {
            _ if name.eq_ignore_ascii_case("null") => error.help("a null is `SetNull()`, and the test is `IsNull(x)`"),
            _ if name.starts_with('$') && name.contains(char::is_lowercase) => {
                error.help(format!("a parameter is `${{{}}}`", &name[1..]))
            }
            _ if suggest_near(name, &known).is_some() => error,
            _ if functions::find(name).is_some() => error.help(format!("to call the function, write `{name}()`")),
            help if self.text.trim() == name => {
                let choices = help.as_ref().map(|help| format!("{help}; ")).unwrap_or_default();
                error.help(format!("{choices}for the text itself, write `{{value: {name}}}`"))
            }
            _ => error,
        }
    }
}
