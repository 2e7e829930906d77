//! What to write here for a habit from SQL, Python or C.

use tutti_record::Error;

pub const CONDITIONAL: &str = "write `If condition Then a Else b`";

/// For a word or symbol that the grammar has no place for.
const TOKENS: [(&[&str], &str); 11] = [
    (&["%"], "the remainder is `Mod(a, b)`"),
    (&["is"], "test for null with `IsNull(x)` or `IsNotNull(x)`"),
    (&["in"], "write `x = 1 Or x = 2`"),
    (&["between"], "write `x >= 1 And x <= 9`"),
    (&["like"], "use `StartsWith`, `EndsWith`, `Contains` or `RegexMatch`"),
    (&["when", "if", "?"], CONDITIONAL),
    (&["as"], "a column is named by its key, as in `total: a + b`, and converted by `Cast(x, 'int64')`"),
    (&[":"], "convert with `Cast(x, 'int64')`; one `:` joins text"),
    (&["&", "|", "!"], "write `And`, `Or` and `Not`"),
    (&["{"], "a parameter is `${name}`"),
    (&["*"], "name a column; to count rows, use `Count()` in an `aggregator` stage"),
];

/// For a function that does not exist. The names are in lower case, without underscores.
const FUNCTIONS: [(&[&str], &str); 25] = [
    (&["upper", "ucase", "toupper", "uppercase"], "did you mean `UpCase`?"),
    (&["lower", "lcase", "tolower", "lowercase"], "did you mean `DownCase`?"),
    (&["ifnull", "nvl", "fillna", "fillnull"], "did you mean `NullToValue`?"),
    (&["substr", "mid"], "did you mean `Substring`?"),
    (&["replace"], "did you mean `Change`?"),
    (&["strip"], "did you mean `Trim`?"),
    (&["ltrim", "rtrim", "lstrip", "rstrip"], "did you mean `TrimF`, for the front, or `TrimB`?"),
    (&["lpad", "rpad", "zfill"], "did you mean `PadLeft` or `PadRight`?"),
    (&["split", "splitpart"], "did you mean `Field`?"),
    (&["instr", "strpos", "position", "charindex", "find"], "did you mean `Index`?"),
    (&["concat", "concatws"], "join text with `a || b`"),
    (&["now", "getdate", "sysdate"], "did you mean `CurrentTimestamp`?"),
    (&["today"], "did you mean `CurrentDate`?"),
    (&["year", "month", "day", "extract", "datepart"], "use `YearFromDate`, `MonthFromDate` or `MonthDayFromDate`"),
    (&["datediff"], "did you mean `DaysSinceFromDate`?"),
    (&["dateadd", "adddays", "addmonths"], "did you mean `DateOffsetByDays` or `DateOffsetByComponents`?"),
    (&["date", "todate", "todatetime", "strptime"], "did you mean `StringToDate` or `StringToTimestamp`?"),
    (&["tochar", "strftime", "dateformat"], "did you mean `DateToString` or `TimestampToString`?"),
    (&["int", "float", "tonumber", "tostring", "astype"], "convert with `Cast(x, 'int64')`"),
    (&["power", "pow"], "did you mean `Pwr`?"),
    (&["greatest", "least"], "did you mean `Max` or `Min`?"),
    (&["iif", "ifelse", "where", "decode"], CONDITIONAL),
    (&["sum", "avg", "mean", "countdistinct", "stddev"], "functions of many rows belong in an `aggregator` stage"),
    (&["lag"], "a transformer's variable that names one below it gets that one's value from the row before"),
    (&["@null"], "a null is `SetNull()`"),
];

fn find(table: &[(&[&str], &'static str)], typed: &str) -> Option<&'static str> {
    table.iter().find(|(foreign, _)| foreign.contains(&typed)).map(|(_, help)| *help)
}

/// Adds help for the token that a parser stopped at, unless the error has some.
pub fn with_help_for(token: &str, mut error: Error) -> Error {
    error.help = error.help.take().or(find(&TOKENS, &token.to_ascii_lowercase()).map(Into::into));
    error
}

pub fn help_for_function(name: &str) -> Option<&'static str> {
    match name.contains('.') {
        true => Some("there are no methods: write `Round(amount, 2)`, not `amount.round(2)`"),
        false => find(&FUNCTIONS, &name.to_ascii_lowercase().replace('_', "")),
    }
}
