//! Reading a statement's rows. Each value is asked for in parts until it is whole, because drivers misreport sizes.

use tutti_record::text::write;
use tutti_record::{Error, Type};

use super::api::{C_BINARY, C_CHAR, C_DOUBLE, C_WCHAR, Handle, NULL_DATA, sql};
use crate::database::fetch::{Fetch, MAX_ROW_BYTES};
use crate::database::{Described, Dialect, Holds, Outcome, sqlite};

const DESC_UNSIGNED: u16 = 8;
const DESC_TYPE_NAME: u16 = 14;
const LONGEST_NAME: i16 = 512;
const PART_BYTES: usize = 32 << 10;

/// What the driver says of a column.
#[derive(Default)]
struct Reported {
    name: String,
    kind: i16,
    type_name: String,
    size: usize,
    digits: i16,
    is_unsigned: bool,
}

pub fn describe(statement: &Handle, dialect: Dialect) -> Outcome<Vec<Described>> {
    Ok(report(statement)?.iter().map(|column| column.described(dialect)).collect())
}

/// PostgreSQL's driver drops a date's era, makes a day of infinity, and passes money through a float.
pub fn with_casts(statement: &Handle, query: &str) -> Outcome<Option<String>> {
    let cast = |column: &Reported| match column.type_name.as_str() {
        "date" | "timestamp" | "timestamp without time zone" => "::text",
        "timestamptz" | "timestamp with time zone" => "::timestamp::text",
        "money" => "::numeric::text",
        _ => "",
    };
    let columns = report(statement)?;
    let names: Vec<String> = (0..columns.len()).map(|at| format!("c{at}")).collect();
    let spell = |(name, column): (&String, &Reported)| {
        format!("{name}{} AS {}", cast(column), Dialect::Postgres.quote(&column.name))
    };
    let values: Vec<String> = names.iter().zip(&columns).map(spell).collect();
    let is_needed = columns.iter().any(|column| !cast(column).is_empty());
    Ok(is_needed.then(|| format!("SELECT {} FROM ({query}\n) q ({})", values.join(", "), names.join(", "))))
}

fn report(statement: &Handle) -> Outcome<Vec<Reported>> {
    let (Handle { api, raw, .. }, mut count) = (statement, 0);
    // SAFETY: the statement is prepared or has run.
    statement.check(unsafe { (api.count_columns)(*raw, &mut count) })?;
    let column = |number: u16| {
        let [mut name, mut type_name] = [[0; LONGEST_NAME as usize + 1]; 2];
        let (mut own, mut unsigned) = (Reported::default(), 0);
        // SAFETY: the column exists, and each buffer has more units than we say, whether the driver counts those or bytes.
        unsafe {
            let (name, kind, size, digits) = (name.as_mut_ptr(), &mut own.kind, &mut own.size, &mut own.digits);
            statement.check((api.describe_column)(
                *raw,
                number,
                name,
                LONGEST_NAME,
                &mut 0,
                kind,
                size,
                digits,
                &mut 0,
            ))?;
            (api.column_attribute)(*raw, number, DESC_UNSIGNED, type_name.as_mut_ptr(), 0, &mut 0, &mut unsigned);
            (api.column_attribute)(*raw, number, DESC_TYPE_NAME, type_name.as_mut_ptr(), LONGEST_NAME, &mut 0, &mut 0);
        }
        Ok(Reported {
            name: statement.narrow(&name),
            type_name: statement.narrow(&type_name).to_lowercase(),
            is_unsigned: unsigned == 1,
            ..own
        })
    };
    (1..=count.max(0) as u16).map(column).collect()
}

impl Reported {
    fn described(&self, dialect: Dialect) -> Described {
        Described::new(&self.name, self.our_type(dialect))
    }

    fn our_type(&self, dialect: Dialect) -> (Type, Holds) {
        let (same, digits) = (|ty| (ty, Holds::TheSame), self.digits.clamp(0, 9) as u8);
        let times = Holds::Times { digits, zoned: self.type_name == "timestamptz" };
        match (self.kind, self.type_name.as_str()) {
            (_, declared) if dialect == Dialect::Sqlite => sqlite::type_of(declared),
            (sql::BIT, _) | (_, "bool") => same(Type::Bool),
            (_, "money") if dialect == Dialect::Postgres => Described::number(19, 2),
            (sql::TINYINT, _) => same(Type::Int16),
            (sql::SMALLINT, _) => same(if self.is_unsigned { Type::Int32 } else { Type::Int16 }),
            (sql::INTEGER, _) => same(if self.is_unsigned { Type::Int64 } else { Type::Int32 }),
            (sql::BIGINT, _) => same(if self.is_unsigned { Type::UInt64 } else { Type::Int64 }),
            // These are how PostgreSQL's and Oracle's drivers report a number of no declared size.
            (sql::NUMERIC, _) if dialect == Dialect::Postgres && (self.size, self.digits) == (28, 6) => {
                Described::number(0, 0)
            }
            (sql::FLOAT | sql::DOUBLE, "number") => Described::number(0, 0),
            (sql::NUMERIC | sql::DECIMAL, _) => Described::number(self.size as u64, self.digits as u64),
            (sql::REAL, _) => same(Type::Float32),
            (sql::FLOAT | sql::DOUBLE, _) => same(Type::Float64),
            (sql::DATE, _) => same(Type::Date),
            // This driver gives a time no digits after the point, whatever it has.
            (sql::TIME, _) if dialect == Dialect::Postgres => same(Type::Time { microseconds: true }),
            (sql::TIME | sql::SQL_SERVER_TIME, _) => (Type::Time { microseconds: digits > 0 }, times),
            (sql::TIMESTAMP, _) => (Type::Timestamp { microseconds: digits > 0 }, times),
            (sql::BINARY | sql::VARBINARY | sql::LONGVARBINARY | sql::DB2_BLOB, _) => same(Type::RAW),
            (sql::VARCHAR | sql::WVARCHAR, _) if self.size > 0 && dialect != Dialect::Postgres => {
                (Type::STRING, Holds::Characters(self.size))
            }
            (sql::CHAR | sql::VARCHAR | sql::LONGVARCHAR | sql::WCHAR | sql::WVARCHAR | sql::WLONGVARCHAR, _) => {
                same(Type::STRING)
            }
            _ => (Type::STRING, Holds::Other),
        }
    }
}

pub fn read(statement: &Handle, dialect: Dialect, fetch: &mut Fetch) -> Outcome<()> {
    let reported = report(statement)?;
    let found: Vec<Described> = reported.iter().map(|column| column.described(dialect)).collect();
    // The driver spells these in capitals, and the database does not.
    let is_uuid: Vec<bool> = reported.iter().map(|column| column.type_name == "uuid").collect();
    let wanted = fetch.begin(&found)?.into_iter().zip(fetch.reading.wanted.iter()).enumerate();
    let buffer_type = |own: &Type, declared: &Type| match own {
        Type::Raw(_) => C_BINARY,
        Type::String(_) => C_WCHAR,
        Type::Float64 if declared.is_float() && dialect != Dialect::Sqlite => C_DOUBLE,
        _ => C_CHAR,
    };
    let mut columns: Vec<_> = wanted
        .map(|(at, (position, column))| (position, at, buffer_type(&found[position].column.ty, &column.ty)))
        .collect();
    // Most drivers give a row's values only from left to right, and each once.
    columns.sort_unstable();
    let (mut part, mut value, mut is_null) = (vec![0; PART_BYTES / 8], Vec::new(), false);
    // SAFETY: the statement has run, and no buffer is bound to its columns.
    while statement.check(unsafe { (statement.api.fetch)(statement.raw) })? {
        let mut last = None;
        for &(position, at, buffer_type) in &columns {
            if last.replace(position) != Some(position) {
                is_null = !get(statement, position as u16 + 1, buffer_type, &mut part, &mut value)?;
            }
            if is_uuid[position] {
                value.make_ascii_lowercase();
            }
            if fetch.data.len() + value.len() > MAX_ROW_BYTES {
                return Err(fetch.too_long().into());
            }
            fetch.put(at, (!is_null).then_some(&value));
        }
        fetch.end_row()?;
    }
    Ok(())
}

/// Puts a value of the current row into `value`, as UTF-8 unless it is binary. False if it is null.
fn get(statement: &Handle, column: u16, buffer_type: i16, part: &mut [u64], value: &mut Vec<u8>) -> Outcome<bool> {
    let terminator = match buffer_type {
        C_WCHAR => 2,
        C_CHAR => 1,
        _ => 0,
    };
    let (size, mut left) = (size_of_val(part), 0);
    value.clear();
    while value.len() <= 2 * MAX_ROW_BYTES {
        // SAFETY: the buffer has that size, and is aligned for any type.
        let status = unsafe {
            (statement.api.get_data)(
                statement.raw,
                column,
                buffer_type,
                part.as_mut_ptr().cast(),
                size as isize,
                &mut left,
            )
        };
        if !statement.check(status)? {
            break;
        }
        if left == NULL_DATA {
            return Ok(false);
        }
        // What is left counts this part too. A negative number means that the driver does not know.
        let last_part = usize::try_from(left).ok().filter(|&left| left <= size - terminator);
        let (whole, length) = (value.len(), last_part.unwrap_or(size - terminator));
        part[..length.div_ceil(8)].iter().for_each(|word| value.extend_from_slice(&word.to_ne_bytes()));
        value.truncate(whole + length);
        if last_part.is_some() {
            break;
        }
    }
    match buffer_type {
        C_WCHAR => {
            let units = value.as_chunks().0.iter().map(|pair| u16::from_ne_bytes(*pair));
            let text = char::decode_utf16(units).collect::<Result<String, _>>();
            *value =
                text.map_err(|_| Error::failed(format!("column {column} has text that is not valid Unicode")))?.into();
        }
        C_DOUBLE => {
            let slot = &mut [0; 64];
            let length = write::float(slot, f64::from_bits(part[0]));
            *value = slot[..length].into();
        }
        _ => {}
    }
    Ok(true)
}
