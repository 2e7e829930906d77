//! A job's own default formats for dates, times and timestamps.

use tutti_record::{Result, Type};

use super::Checker;
use super::convert::is_text;
use crate::data::Value;
use crate::expr::Expr;

/// The name that `IsValid` knows a type by, the setting, and the functions that read and write the type.
struct Family {
    name: &'static str,
    setting: &'static str,
    read: &'static str,
    write: &'static str,
}

const FAMILIES: [Family; 3] = [
    Family { name: "date", setting: "PXDateFormat", read: "StringToDate", write: "DateToString" },
    Family { name: "time", setting: "PXTimeFormat", read: "StringToTime", write: "TimeToString" },
    Family { name: "timestamp", setting: "PXTimeStampFormat", read: "StringToTimestamp", write: "TimestampToString" },
];

fn family_of(ty: &Type) -> Option<&'static Family> {
    match ty {
        Type::Date => Some(&FAMILIES[0]),
        Type::Time { .. } => Some(&FAMILIES[1]),
        Type::Timestamp { .. } => Some(&FAMILIES[2]),
        _ => None,
    }
}

impl Checker<'_> {
    fn job_format(&self, family: &Family) -> Option<Expr> {
        self.runtime.setting(family.setting).filter(|format| !format.is_empty()).map(Expr::text)
    }

    /// The job's format, if this call leaves one out.
    pub(super) fn omitted_format(&self, function: &str, arguments: &[Expr]) -> Option<Expr> {
        let is_meant = |family: &&Family| match (function, arguments) {
            ("IsValid", [ty, _]) => {
                ty.value().and_then(Value::text).is_some_and(|ty| ty.trim().eq_ignore_ascii_case(family.name))
            }
            (_, [_]) => [family.read, family.write].contains(&function),
            _ => false,
        };
        self.job_format(FAMILIES.iter().find(is_meant)?)
    }

    /// The conversion to or from text in the job's format, if it has one. A constant may be in the standard format.
    pub(super) fn in_job_format(&self, expr: &Expr, to: &Type) -> Result<Option<Expr>> {
        let (family, function) = match (family_of(&expr.ty), family_of(to)) {
            (Some(family), _) if is_text(to) => (family, family.write),
            (_, Some(family)) if is_text(&expr.ty) => (family, family.read),
            _ => return Ok(None),
        };
        let Some(format) = self.job_format(family) else { return Ok(None) };
        let converted = self.call_with(function, vec![expr.clone(), format]).map_err(|e| e.context(family.setting))?;
        Ok((expr.value().is_none() || converted.value().is_some()).then_some(converted))
    }
}
