//! Modify's conversions, as calls of the Transformer's functions.

use tutti_expr::transform::{Derivation, Purpose, Source};
use tutti_record::decimal::Rounding;
use tutti_record::{Error, Length, Result, Schema, Text, Type};

use super::parse::{Assignment, places, split, unquoted};

/// Each takes the column, and then the one parameter or value, if there is any.
const FUNCTIONS: [(&str, &str); 50] = [
    ("date_from_days_since", "DateFromDaysSince"),
    ("date_from_julian_day", "DateFromJulianDay"),
    ("date_from_string", "StringToDate"),
    ("date_from_timestamp", "TimestampToDate"),
    ("days_since_from_date", "DaysSinceFromDate"),
    ("dfloat_from_decimal", "DecimalToDFloat"),
    ("handle_null", "HandleNull"),
    ("hours_from_time", "HoursFromTime"),
    ("julian_day_from_date", "JulianDayFromDate"),
    ("lookup_int16_from_string", "LookupInt16FromString"),
    ("lookup_string_from_int16", "LookupStringFromInt16"),
    ("lookup_string_from_uint32", "LookupStringFromUint32"),
    ("lookup_uint32_from_string", "LookupUint32FromString"),
    ("lowercase_string", "DownCase"),
    ("make_null", "MakeNull"),
    ("mantissa_from_decimal", "MantissaFromDecimal"),
    ("mantissa_from_dfloat", "MantissaFromDFloat"),
    ("microseconds_from_time", "MicroSecondsFromTime"),
    ("midnight_seconds_from_time", "MidnightSecondsFromTime"),
    ("minutes_from_time", "MinutesFromTime"),
    ("month_day_from_date", "MonthDayFromDate"),
    ("month_from_date", "MonthFromDate"),
    ("next_weekday_from_date", "NextWeekdayFromDate"),
    ("notnull", "IsNotNull"),
    ("null", "IsNull"),
    ("previous_weekday_from_date", "PreviousWeekdayFromDate"),
    ("raw_from_string", "StringToRaw"),
    ("raw_length", "RawLength"),
    ("seconds_from_time", "SecondsFromTime"),
    ("seconds_since_from_timestamp", "SecondsSinceFromTimestamp"),
    ("string_from_date", "DateToString"),
    ("string_from_decimal", "DecimalToString"),
    ("string_from_raw", "RawToString"),
    ("string_from_time", "TimeToString"),
    ("string_from_timestamp", "TimestampToString"),
    ("string_length", "Len"),
    ("time_from_midnight_seconds", "TimeFromMidnightSeconds"),
    ("time_from_string", "StringToTime"),
    ("time_from_timestamp", "TimestampToTime"),
    ("timestamp_from_date", "TimestampFromDate"),
    ("timestamp_from_seconds_since", "TimestampFromSecondsSince"),
    ("timestamp_from_string", "StringToTimestamp"),
    ("timestamp_from_time", "TimestampFromTime"),
    ("timestamp_from_timet", "TimestampFromTimet"),
    ("timet_from_timestamp", "TimetFromTimestamp"),
    ("uppercase_string", "UpCase"),
    ("weekday_from_date", "WeekdayFromDate"),
    ("year_day_from_date", "YeardayFromDate"),
    ("year_from_date", "YearFromDate"),
    ("year_week_from_date", "YearweekFromDate"),
];

/// Plain conversions whose parameter is a rounding, and the type that they give unless one is declared.
const ROUNDINGS: [(&str, Option<Type>); 7] = [
    ("decimal_from_decimal", None),
    ("decimal_from_dfloat", None),
    ("decimal_from_string", None),
    ("int32_from_decimal", Some(Type::Int32)),
    ("int64_from_decimal", Some(Type::Int64)),
    ("uint64_from_decimal", Some(Type::UInt64)),
    ("string_from_string", Some(Type::STRING)),
];

const OTHERS: [&str; 3] = ["scaled_decimal_from_int64", "string_trim", "substring"];

fn constant(text: &Text) -> Source {
    Source::Template(unquoted(text))
}

impl Assignment {
    /// Errors point at `whole`.
    pub fn lower(&self, whole: &Text, input: &Schema) -> Result<Derivation> {
        let column = Source::Column(self.column.clone());
        let (ty, nullable, purpose) = (self.ty.clone(), self.nullable, Purpose::Truncated);
        let plain = Derivation { ty, nullable, purpose, ..Derivation::new(self.name.clone(), column.clone()) };
        let Some(conversion) = &self.conversion else { return Ok(plain) };
        // Strings are Unicode already.
        let name = conversion.to_ascii_lowercase().replace("ustring", "string");
        let name = name.strip_prefix("u_").unwrap_or(&name);
        let options: Vec<Text> = self.parameters.iter().flat_map(|parameter| split(parameter, ',')).collect();
        let call = |function: &str, more: Vec<Source>| {
            let call = Source::Call(function.into(), [vec![column.clone()], more].concat(), whole.clone());
            Ok(Derivation { from: Some(call), ..plain.clone() })
        };
        if let Some((_, ty)) = ROUNDINGS.iter().find(|(known, _)| *known == name) {
            let same = input.get(&self.column).map(|column| &column.ty).filter(|_| name == "decimal_from_decimal");
            let ty = self.ty.as_ref().or(ty.as_ref()).or(same).ok_or_else(|| self.needs_type())?;
            return Ok(Derivation { ty: Some(ty.clone()), purpose: rounding(&options)?, ..plain });
        }
        match name {
            "substring" => call("Substrings", options.iter().map(constant).collect()),
            "string_trim" => {
                let length = match self.ty.as_ref().or(input.get(&self.column).map(|column| &column.ty)) {
                    Some(Type::String(Length::Fixed(length))) => Some(*length),
                    _ => None,
                };
                let options: Vec<Text> = self.parameters.iter().flat_map(|parameter| places(parameter, ',')).collect();
                Ok(Derivation { from: Some(trim(column, &options, length, whole)?), ..plain })
            }
            "string_from_decimal" if !options.is_empty() => {
                let options: Vec<String> = options.iter().map(|option| unquoted(option).text).collect();
                call("DecimalToString", vec![Source::Template(options.join(",").as_str().into())])
            }
            "timestamp_from_date" if options.is_empty() => {
                call("TimestampFromDate", vec![constant(&"00:00:00".into())])
            }
            "scaled_decimal_from_int64" => {
                let Some(Type::Decimal { scale, .. }) = self.ty else { return Err(self.needs_type()) };
                call("ScaledDecimal", vec![constant(&scale.to_string().as_str().into())])
            }
            _ => match FUNCTIONS.iter().find(|(known, _)| *known == name) {
                Some((_, function)) => {
                    let given = self.parameters.iter().filter(|parameter| !parameter.is_empty()).chain(&self.values);
                    call(function, given.map(constant).collect())
                }
                None => {
                    let known =
                        FUNCTIONS.iter().map(|(name, _)| *name).chain(ROUNDINGS.map(|(name, _)| name)).chain(OTHERS);
                    Err(Error::unknown("conversion", conversion, known).at(conversion.place.clone()))
                }
            },
        }
    }

    fn needs_type(&self) -> Error {
        self.name
            .error("this conversion needs a decimal type")
            .help(format!("write `{}:decimal[12,2] = ...`", self.name))
    }
}

fn rounding(options: &[Text]) -> Result<Purpose> {
    let mut purpose = Purpose::Truncated;
    for option in options.iter().map(unquoted).filter(|option| !option.eq_ignore_ascii_case("fix_zero")) {
        let unknown =
            || Error::unknown("rounding", &option, Rounding::NAMES.map(|(name, _)| name)).at(option.place.clone());
        purpose = Purpose::Rounded(Rounding::named(&option).ok_or_else(unknown)?);
    }
    Ok(purpose)
}

/// `string_trim[character, direction, justify]`, of which any may be left empty. Only a result of fixed `length` has
/// room to be justified in.
fn trim(column: Source, options: &[Text], length: Option<u32>, whole: &Text) -> Result<Source> {
    let call = |function: &str, arguments| Source::Call(function.into(), arguments, whole.clone());
    let text = |text: &str| Source::Value(text.into());
    let option = |at: usize| options.get(at).filter(|option| !option.is_empty());
    let is_end = |at: usize, what: &str, default: bool| match option(at) {
        None => Ok(default),
        Some(word) if unquoted(word).eq_ignore_ascii_case("end") => Ok(true),
        Some(word) if unquoted(word).eq_ignore_ascii_case("begin") => Ok(false),
        Some(word) => Err(word.error(format!("the {what} must be `begin` or `end`"))),
    };
    let character = option(0).filter(|character| !character.eq_ignore_ascii_case("null")).map_or(text("\0"), constant);
    let trimmed = call("Trim", vec![column, character, text(if is_end(1, "direction", true)? { "T" } else { "L" })]);
    Ok(match (is_end(2, "justification", false)?, length) {
        (true, Some(length)) => {
            let pad = call("Cast", vec![text(""), text("string[1]")]);
            call("PadLeft", vec![trimmed, text(&length.to_string()), pad])
        }
        _ => trimmed,
    })
}
