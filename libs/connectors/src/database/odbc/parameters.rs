//! Running a statement with its values bound, for many rows at once where the driver can.
//!
//! The driver keeps pointers to the buffers of a statement, so they live in the same struct, after its handle.

use std::borrow::Cow;
use std::ops::Range;

use tutti_record::{Error, Type};

use super::api::{C_BINARY, C_CHAR, C_WCHAR, Handle, NULL_DATA, SUCCESS, sql};
use crate::database::session::Argument;
use crate::database::{Dialect, Outcome};

const ATTR_PARAM_STATUS_PTR: i32 = 20;
const ATTR_PARAMSET_SIZE: i32 = 22;
const PARAM_INPUT: i16 = 1;
const PARAM_SUCCESS: u16 = 0;
const PARAM_ERROR: u16 = 5;
const PARAM_UNUSED: u16 = 7;
/// Every row of an array has the room of the longest, so long values make for short arrays.
const ARRAY_BYTES: usize = 8 << 20;
/// Most databases need another type for a value of more bytes than this.
const LONG: usize = 4000;

pub struct Prepared {
    pub handle: Handle,
    sql: Vec<u16>,
    dialect: Dialect,
    is_prepared: bool,
    arrays: Vec<Array>,
    statuses: Vec<u16>,
}

/// One parameter's values, `width` bytes apart. It is made of pairs of bytes, which aligns it for UTF-16.
struct Array {
    values: Vec<u16>,
    width: usize,
    lengths: Vec<isize>,
}

impl Array {
    fn new(argument: &Argument, rows: Range<usize>) -> Self {
        let encode = |text| match argument.ty {
            Type::String(_) => String::from_utf8_lossy(text).encode_utf16().flat_map(u16::to_ne_bytes).collect(),
            Type::Bool => Cow::Borrowed(if text == b"true" { &b"1"[..] } else { b"0" }),
            _ => Cow::Borrowed(text),
        };
        let encoded: Vec<Option<Cow<[u8]>>> = rows.map(|row| argument.at(row).map(encode)).collect();
        // Some drivers look for a zero after each value, whatever its length is said to be.
        let units = encoded.iter().flatten().map(|value| value.len()).max().unwrap_or(0).div_ceil(2) + 1;
        let mut values = vec![0; units * encoded.len()];
        for (slot, value) in values.chunks_mut(units).zip(&encoded) {
            let pairs = value.as_deref().unwrap_or_default().chunks(2);
            let unit = |pair: &[u8]| u16::from_ne_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
            slot.iter_mut().zip(pairs).for_each(|(own, pair)| *own = unit(pair));
        }
        let lengths = encoded.iter().map(|value| value.as_ref().map_or(NULL_DATA, |value| value.len() as isize));
        Self { values, width: 2 * units, lengths: lengths.collect() }
    }
}

/// The type of the buffer, and the parameter's type, size and digits after the point.
fn declare(ty: &Type, width: usize, dialect: Dialect) -> (i16, i16, usize, i16) {
    // These read any type from text themselves, with no conversion by the driver that could lose digits.
    let takes_text = matches!(dialect, Dialect::Postgres | Dialect::Sqlite | Dialect::MySql);
    let is_long = width > LONG && !takes_text;
    let (sql_type, size, digits) = match *ty {
        Type::Raw(_) => return (C_BINARY, if is_long { sql::LONGVARBINARY } else { sql::VARBINARY }, width, 0),
        Type::String(_) => return (C_WCHAR, if is_long { sql::WLONGVARCHAR } else { sql::WVARCHAR }, width / 2, 0),
        _ if takes_text => (sql::VARCHAR, width, 0),
        Type::Bool => (sql::SMALLINT, 5, 0),
        Type::Float32 | Type::Float64 => (sql::DOUBLE, 15, 0),
        Type::Date => (sql::DATE, 10, 0),
        Type::Timestamp { microseconds: true } => (sql::TIMESTAMP, 26, 6),
        Type::Timestamp { microseconds: false } => (sql::TIMESTAMP, 19, 0),
        Type::Int8 | Type::UInt8 | Type::Int16 | Type::UInt16 | Type::Int32 => (sql::INTEGER, 10, 0),
        // ODBC's own type for a time has no fraction, and not every driver has BIGINT.
        _ => ty
            .exact_digits()
            .map_or((sql::VARCHAR, width, 0), |(precision, scale)| (sql::DECIMAL, precision.into(), scale.into())),
    };
    (C_CHAR, sql_type, size, digits)
}

impl Prepared {
    pub fn new(handle: Handle, sql: &str, dialect: Dialect) -> Self {
        Self { sql: handle.wide(sql), handle, dialect, is_prepared: false, arrays: Vec::new(), statuses: Vec::new() }
    }

    fn length(&self) -> i32 {
        self.sql.len().try_into().unwrap_or(i32::MAX)
    }

    pub fn bind(&mut self, arguments: &[Argument], rows: Range<usize>) -> Outcome<()> {
        let Handle { api, raw, .. } = self.handle;
        if !std::mem::replace(&mut self.is_prepared, true) {
            // SAFETY: the text has at least that length.
            self.handle.check(unsafe { (api.prepare)(raw, self.sql.as_ptr(), self.length()) })?;
        }
        self.arrays = arguments.iter().map(|argument| Array::new(argument, rows.clone())).collect();
        for ((number, argument), array) in (1..=u16::MAX).zip(arguments).zip(&mut self.arrays) {
            let (buffer, ty, size, digits) = declare(&argument.ty, array.width, self.dialect);
            let (values, width, lengths) =
                (array.values.as_mut_ptr(), array.width as isize, array.lengths.as_mut_ptr());
            // SAFETY: both buffers have an entry for each row, and stay in place until they are bound again or the
            // statement is freed. After an error here, the statement is not run.
            self.handle.check(unsafe {
                (api.bind_parameter)(raw, number, PARAM_INPUT, buffer, ty, size, digits, values.cast(), width, lengths)
            })?;
        }
        Ok(())
    }

    /// Runs the statement for as many rows as it takes at once, and leaves its results to be read. False means that
    /// it touched no row.
    pub fn run(&mut self, arguments: &[Argument], rows: Range<usize>) -> Outcome<bool> {
        let Handle { api, raw, .. } = self.handle;
        if arguments.is_empty() {
            // SAFETY: the text has at least that length.
            return self.handle.check(unsafe { (api.execute_directly)(raw, self.sql.as_ptr(), self.length()) });
        }
        self.bind(arguments, rows)?;
        // SAFETY: every parameter is bound to as many values as the statement takes at once.
        self.handle.check(unsafe { (api.execute)(raw) })
    }

    /// A later statement of a batch or procedure reports its error only when its result is asked for.
    fn drain(&self) -> Outcome<()> {
        // SAFETY: the statement is live.
        while self.handle.check(unsafe { (self.handle.api.more_results)(self.handle.raw) })? {}
        Ok(())
    }

    /// Asks the driver to take that many rows at once. False if it cannot.
    fn take_at_once(&mut self, rows: usize) -> bool {
        let Handle { api, raw, .. } = self.handle;
        self.statuses = vec![PARAM_SUCCESS; rows];
        let statuses = self.statuses.as_mut_ptr().expose_provenance();
        // SAFETY: there is a status for each row, and they stay in place until this is called again.
        let set = unsafe {
            [
                (api.set_statement)(raw, ATTR_PARAM_STATUS_PTR, statuses, 0),
                (api.set_statement)(raw, ATTR_PARAMSET_SIZE, rows, 0),
            ]
        };
        set == [SUCCESS; 2]
    }

    fn touched(&self) -> Outcome<u64> {
        let mut count = 0;
        // SAFETY: the statement has just run.
        self.handle.check(unsafe { (self.handle.api.row_count)(self.handle.raw, &mut count) })?;
        let unknown =
            || Error::failed("the driver does not say how many rows a statement touched").help("turn NOCOUNT off");
        Ok(count.try_into().map_err(|_| unknown())?)
    }

    pub fn execute_for(&mut self, arguments: &[Argument], rows: usize, counted: bool) -> Outcome<Vec<u64>> {
        let longest = |argument: &Argument| argument.values.iter().flatten().map(<[u8]>::len).max().unwrap_or(0);
        let row_bytes: usize = arguments.iter().map(|argument| 2 * longest(argument) + 4).sum();
        // Few drivers count each row of an array, and an embedded database gains nothing by one.
        let one_by_one = counted || arguments.is_empty() || self.dialect == Dialect::Sqlite;
        let (mut most, mut done, mut counts) =
            (if one_by_one { 1 } else { (ARRAY_BYTES / row_bytes).max(1) }, 0, Vec::new());
        while done < rows {
            let mut count = most.min(rows - done);
            if (count > 1 || self.statuses.len() > 1) && !self.take_at_once(count) {
                (most, count) = (1, 1);
                self.take_at_once(1);
            }
            let any = self.run(arguments, done..done + count)?;
            // A driver may go on after a bad row, and call the whole a success.
            if self.statuses.iter().any(|status| [PARAM_ERROR, PARAM_UNUSED].contains(status)) {
                return Err(self.handle.failure());
            }
            if counted {
                counts.push(if any { self.touched()? } else { 0 });
            }
            self.drain()?;
            done += count;
        }
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_lies_within_its_slot() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let text = |random: &mut fastrand::Rng| (0..random.usize(..6)).map(|_| random.char(..)).collect::<String>();
            let values: Vec<Option<String>> = (0..4).map(|_| random.bool().then(|| text(&mut random))).collect();
            let argument =
                Argument { ty: Type::STRING, values: values.iter().map(Option::as_ref).collect(), is_constant: false };
            let array = Array::new(&argument, 1..4);
            for ((slot, &length), value) in array.values.chunks(array.width / 2).zip(&array.lengths).zip(&values[1..]) {
                let units = usize::try_from(length).ok().map(|bytes| bytes / 2);
                assert_eq!(units.map(|units| String::from_utf16(&slot[..units]).unwrap()), *value);
                assert_eq!(slot[units.unwrap_or(0)], 0);
            }
        }
    }
}
