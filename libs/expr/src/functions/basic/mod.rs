//! The conversion codes and format masks of DataStage BASIC.

mod characters;
mod cursor;
mod date;
mod fmt;
mod money;
mod time;

use characters::Characters;
use date::DateCode;
use money::MoneyCode;
use time::TimeCode;

use crate::adapter::{Call, Fault, Form, Function, Prepare, Prepared, Purity, room, scalar, writer};
use crate::functions::text::fields::columns;

/// The codes, as the function reference shows them.
pub const CODES: &str = "\
`Oconv` turns a stored value into text for people, and `Iconv` does the reverse. A stored date counts days from
1967-12-31, and a stored time seconds from midnight. Empty text stays empty.

| Code | What `Oconv` writes |
|---|---|
| `D[n][separator][parts[[modifiers]]][E][L]` | A date with `n` digits of the year. Parts: `Y M MA MB D J Q W WA WB`. Modifiers: a width, `A`, `Z`, quoted text. `E` puts the day first; `L` keeps lower case. `Iconv` reads two-digit years as 1930 to 2029 |
| `MT[H][P][Z][S][separator]` | A time: `H` or `P` twelve hours, with `am` or `AM`; `Z` no leading zero; `S` seconds |
| `MD[n[m]][options][mask]`, `ML...`, `MR...` | A number divided by ten to the `m`, with `n` decimals. Options: `,` `$` `Z` `T`, and a sign style of `-` `M` `C` `D` `<` `E` `N` |
| `MB`, `MO`, `MX`; `MCD`, `MCDX` | A whole number in base 2, 8 or 16. `MCX` and `MCXD` are the reverse |
| `MB0C`, `MO0C`, `MX0C`, `MU0C` | Each character's code in that base. `MY` is the reverse of `MX0C` |
| `MCU`, `MCL`, `MCT`, `MCP` | Upper, lower or title case; unprintable characters as points |
| `MCA`, `MCN`, `MCM`; `MC/A`, `MC/N`, `MC/M` | Only the letters, digits or characters beyond ASCII; all but those |
| `G[skip]<delimiter><count>` | `count` fields, after skipping some |
| `L`, `Ln`, `Ln,m` | The length; or the text if its length is at most `n`, or from `n` to `m`, and otherwise nothing |

Text that does not suit the code fails the row. Under DataStage's rules `Iconv` then gives the empty string, `Oconv`
gives the text unchanged, and `StatusCode()` is 3.
";

pub const FUNCTIONS: &[Function] = &[
    Function::new("Oconv(value, code)", || {
        converting(writer(|out: &mut String, value: &str, code: Prepared<Code>, call: Call| {
            convert(out, value, &code, false, call)
        }))
    })
    .help("A stored value as text for people.")
    .examples(&[
        ("Oconv(9166, 'D2')", "03 FEB 93"),
        ("Oconv(10740, 'D-YMD[4,2,2]')", "1997-05-27"),
        ("Oconv(10740, 'DWAL')", "Tuesday"),
        ("Oconv(50000, 'MTHS')", "01:53:20pm"),
        ("Oconv(-1234567, 'MD2,$<')", "<$12,345.67>"),
        ("Oconv('a1-b2', 'MCN')", "12"),
    ])
    .datastage_examples(&[("Oconv('soon', 'D')", "soon")]),
    Function::new("Iconv(text, code)", || {
        converting(writer(|out: &mut String, text: &str, code: Prepared<Code>, call: Call| {
            convert(out, text, &code, true, call)
        }))
    })
    .help("Text for people as a stored value.")
    .examples(&[
        ("Iconv('9AM', 'MT')", "32400"),
        ("Iconv('27/05/1997', 'D/E')", "10740"),
        ("Iconv('$1,234.5', 'MD2')", "123450"),
    ]),
    Function::new("Conversion(text, code, direction)", || {
        converting(writer(
            |out: &mut String, text: &str, code: Prepared<Code>, direction: Prepared<Inward>, call: Call| {
                convert(out, text, &code, direction.0, call)
            },
        ))
    })
    .help("`Iconv` if `direction` is `I`, and `Oconv` if it is `O` or `E`.")
    .examples(&[("Conversion('1111', 'MB', 'I')", "15"), ("Conversion('CDE', 'MX0C', 'O')", "434445")]),
    Function::new("StatusCode()", || vec![scalar(|call: Call| call.status.get()).purity(Purity::Stateful)])
        .help("0 if the last conversion succeeded, and 3 if its text was bad. It makes the stage work a row at a time.")
        .datastage_examples(&[("Iconv('31 FEB 2024', 'D') : StatusCode()", "3")]),
    Function::new("Fmt(value, format)", || {
        vec![writer(|out: &mut String, value: &str, format: Prepared<fmt::Format>| format.write(out, value, |_| 1))]
    })
    .help(
        "Lays a value out as `[width][fill]justification[decimals][options][mask]`. The justification is `L`, `R`, \
         `C`, or `T` or `U` to break at blanks; text that is too wide is broken with `Char(251)`. The options are \
         those of `MD`. In the mask, `#`, `%` and `*` are places filled with blanks, zeros and stars, each with an \
         optional count; text that a mask would cut fails the row, except under DataStage's rules.",
    )
    .examples(&[
        ("Fmt(12345, '14*R2$,')", "****$12,345.00"),
        ("Fmt(42, \"6'0'R\")", "000042"),
        ("Fmt(6179328323, 'L###-#7')", "617-9328323"),
        ("Fmt(1234567890, '%%%%-%%%%-%%%%')", "1234-5678-9000"),
    ])
    .datastage_examples(&[("Fmt(123456789, 'R#5')", "56789")]),
    Function::new("FmtDP(value, format, [map])", || {
        vec![writer(|out: &mut String, value: &str, format: Prepared<fmt::Format>, _: Option<&str>| {
            format.write(out, value, columns)
        })]
    })
    .help("The same, with the width measured as by `LenDP`.")
    .examples(&[("FmtDP('日本', '6.R')", "..日本")]),
];

const BAD_DATA: i32 = 3;
const MAX_CODE_BYTES: usize = 1024;

/// These set the status, so they are not computed before the run.
fn converting(form: Form) -> Vec<Form> {
    vec![form.purity(Purity::PerRun)]
}

struct Inward(bool);

impl Prepare for Inward {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        match text {
            "I" | "i" => Ok(Self(true)),
            "O" | "o" | "E" | "e" => Ok(Self(false)),
            _ => Err(Fault::row("the direction must be I or O")),
        }
    }
}

enum Code {
    Date(DateCode),
    Time(TimeCode),
    Money(MoneyCode),
    Characters(Characters),
}

impl Prepare for Code {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        let code = match text.as_bytes() {
            _ if text.len() > MAX_CODE_BYTES => None,
            [b'D', ..] => DateCode::parse(&text[1..]).map(Self::Date),
            [b'M', b'T', ..] => TimeCode::parse(&text[2..]).map(Self::Time),
            [b'M', side @ (b'D' | b'L' | b'R'), ..] => MoneyCode::parse(&text[2..], *side).map(Self::Money),
            _ => Characters::parse(text).map(Self::Characters),
        };
        code.ok_or_else(|| Fault::row("this is not a conversion code that is supported"))
    }
}

fn convert(out: &mut String, text: &str, code: &Code, inward: bool, call: Call) -> Result<(), Fault> {
    // No code writes more than eight bytes for each.
    room(text.len().saturating_mul(8))?;
    let start = out.len();
    let converted = match code {
        Code::Characters(code) => code.convert(out, text, inward),
        _ if text.is_empty() => Some(()),
        Code::Date(code) if inward => code.read(text, call).map(|days| out.push_str(itoa::Buffer::new().format(days))),
        Code::Time(_) if inward => time::read(text).map(|seconds| out.push_str(itoa::Buffer::new().format(seconds))),
        Code::Money(code) if inward => code.read(text).map(|number| out.push_str(itoa::Buffer::new().format(number))),
        Code::Date(code) => code.write(out, text),
        Code::Time(code) => code.write(out, text),
        Code::Money(code) => code.write(out, text, call.table().bends_values),
    };
    call.status.set(if converted.is_some() { 0 } else { BAD_DATA });
    if converted.is_none() {
        out.truncate(start);
        if inward || !call.table().bends_values {
            return Err(Fault::invalid("the text does not suit the code"));
        }
        out.push_str(text);
    }
    Ok(())
}
