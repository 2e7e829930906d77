//! Date and time formats such as `%dd %mmm %yyyy`: parsed once into a list of items, then used to read or write.

mod read;
mod write;

use tutti_record::calendar::{MONTHS, WEEKDAYS};

/// The tags, as the function reference shows them.
pub const TAGS: &str = "\
A format is text with these tags in it. **`%mm` is the month and `%nn` the minute; `%hh` counts 24 hours and `%HH` 12.**

| Tag | Meaning |
|---|---|
| `%yyyy` | The year, 0001 to 9999 |
| `%NNNNyy` | Two digits of a year in the hundred years from NNNN: `%1950yy` reads 1950 to 2049 |
| `%yy` | The same from `APT_DATE_CENTURY_BREAK_YEAR`. If that is not set, only DataStage's rules read it, from 1900 |
| `%mm`, `%mmm`, `%mmmm` | The month: `08`, `Aug`, `August` |
| `%dd`, `%ddd` | The day of the month, and of the year |
| `%e`, `%E`, `%eee`, `%eeee` | The weekday: 1 to 7 from Sunday, 1 to 7 from Monday, `Mon`, `Monday` |
| `%WW` | The ISO 8601 week |
| `%hh`, `%HH`, `%aa` | The hour from 0 to 23, the hour from 1 to 12, and `AM` or `PM` |
| `%nn`, `%ss` | The minute and the second |
| `%ss.N`, `%SSS`, `%SSSSSS` | The second with N decimals, up to 6; milliseconds; microseconds |
| `%m`, `%d`, `%W`, `%h`, `%H`, `%n`, `%s`, `%s.N` | As the doubled tag, but one digit is enough when reading |
| `%%` | A percent sign |

Options are written `%(tag,option,...)`: `s` reads blanks and one or more digits; `v` does so too, and writes no
leading zeros; `u`, `w` and `t` write a name in upper, lower or title case; `-N` and `+N` pad a name to N characters
on the right or left; `c` and `C` make the decimal mark a comma or a point. Names are English, and read in any case.

Text that is left over after the format, or a weekday that is not the date's, fails the row. DataStage's rules ignore both.
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    YearDay,
    /// Sunday is 1.
    SundayWeekday,
    /// Monday is 1.
    Weekday,
    Week,
    Hour,
    ClockHour,
    /// The morning is 1 and the afternoon 2.
    Half,
    Minute,
    Second,
    Microsecond,
}

const FIELDS: usize = Field::Microsecond as usize + 1;

impl Field {
    fn is_of_date(self) -> bool {
        (self as u8) < Self::Hour as u8
    }
}

#[derive(Clone, Debug)]
enum Item {
    Literal(u8),
    Number {
        field: Field,
        digits: u8,
        reads_fewer: bool,
        writes_fewer: bool,
    },
    /// `names[0]` stands for 1, and each is written as it stands here, with any padding.
    Name {
        field: Field,
        names: Vec<String>,
    },
    /// With a mark, the digits are decimals of the second; without, a count of milliseconds or microseconds.
    Fraction {
        mark: Option<u8>,
        digits: u8,
        reads_fewer: bool,
    },
}

impl Item {
    fn most_bytes(&self) -> usize {
        match self {
            Self::Literal(_) => 1,
            Self::Number { digits, .. } => usize::from(*digits),
            Self::Name { names, .. } => names.iter().map(String::len).max().unwrap_or(0),
            Self::Fraction { digits, .. } => usize::from(*digits) + 1,
        }
    }

    fn field(&self) -> Option<Field> {
        match self {
            Self::Literal(_) => None,
            Self::Number { field, .. } | Self::Name { field, .. } => Some(*field),
            Self::Fraction { .. } => Some(Field::Microsecond),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    items: Vec<Item>,
    /// One bit for each field that is present.
    fields: u16,
    /// The first of the hundred years that two digits can mean.
    century: Option<u32>,
    /// The longest text that it writes.
    most_bytes: usize,
}

const MAX_FORMAT_BYTES: usize = 1024;

/// Longer tags come before those that they start with.
const NUMBERS: [(&str, Field, u8); 19] = [
    ("yyyy", Field::Year, 4),
    ("yy", Field::ShortYear, 2),
    ("mm", Field::Month, 2),
    ("m", Field::Month, 2),
    ("ddd", Field::YearDay, 3),
    ("dd", Field::Day, 2),
    ("d", Field::Day, 2),
    ("e", Field::SundayWeekday, 1),
    ("E", Field::Weekday, 1),
    ("WW", Field::Week, 2),
    ("W", Field::Week, 2),
    ("hh", Field::Hour, 2),
    ("h", Field::Hour, 2),
    ("HH", Field::ClockHour, 2),
    ("H", Field::ClockHour, 2),
    ("nn", Field::Minute, 2),
    ("n", Field::Minute, 2),
    ("ss", Field::Second, 2),
    ("s", Field::Second, 2),
];

/// The tag, its field, the names and how many of their letters are used.
const NAMES: [(&str, Field, &[&str], usize); 5] = [
    ("mmmm", Field::Month, &MONTHS, usize::MAX),
    ("mmm", Field::Month, &MONTHS, 3),
    ("eeee", Field::Weekday, &WEEKDAYS, usize::MAX),
    ("eee", Field::Weekday, &WEEKDAYS, 3),
    ("aa", Field::Half, &["AM", "PM"], 2),
];

#[derive(Default)]
struct Options {
    reads_fewer: bool,
    writes_fewer: bool,
    case: Option<fn(&str) -> String>,
    /// Negative pads on the right.
    width: i8,
    comma: bool,
}

impl Options {
    fn parse(list: &str) -> Result<Self, String> {
        let mut options = Self::default();
        for option in list.split_terminator(',').map(str::trim) {
            match option {
                "s" => options.reads_fewer = true,
                "v" => (options.reads_fewer, options.writes_fewer) = (true, true),
                "u" => options.case = Some(str::to_uppercase),
                "w" => options.case = Some(str::to_lowercase),
                "t" => options.case = Some(|name| name[..1].to_owned() + &name[1..].to_lowercase()),
                "c" | "C" => options.comma = option == "c",
                _ => options.width = option.parse().map_err(|_| format!("`{option}` is not an option of a tag"))?,
            }
        }
        Ok(options)
    }

    fn styled(&self, name: &str) -> String {
        let (name, width) = (self.case.unwrap_or(str::to_owned)(name), self.width.unsigned_abs().into());
        if self.width < 0 { format!("{name:<width$}") } else { format!("{name:>width$}") }
    }
}

impl Layout {
    /// `century` is the first year that a plain `%yy` can mean.
    pub fn parse(format: &str, century: Option<u32>) -> Result<Self, String> {
        if format.len() > MAX_FORMAT_BYTES {
            return Err(format!("a format may have at most {MAX_FORMAT_BYTES} bytes"));
        }
        let (mut layout, mut rest) = (Self { century, ..Self::default() }, format);
        while let Some((literal, tag)) = rest.split_once('%') {
            layout.items.extend(literal.bytes().map(Item::Literal));
            rest = if let Some(after) = tag.strip_prefix('%') {
                layout.items.push(Item::Literal(b'%'));
                after
            } else if let Some((inside, after)) = tag.strip_prefix('(').and_then(|tag| tag.split_once(')')) {
                let (tag, options) = inside.split_once(',').unwrap_or((inside, ""));
                let is_whole = layout.push_tag(tag.trim(), &Options::parse(options)?)?.is_empty();
                is_whole.then_some(after).ok_or_else(|| unknown_tag(tag))?
            } else {
                layout.push_tag(tag, &Options::default())?
            };
        }
        layout.items.extend(rest.bytes().map(Item::Literal));
        layout.fields = layout.fields().fold(0, |all, field| all | 1 << field as u8);
        layout.most_bytes = layout.items.iter().map(Item::most_bytes).sum();
        let minutes_as_months = |three: &[Item]| {
            matches!(three[0].field(), Some(Field::Hour | Field::ClockHour))
                && matches!(three[1..], [Item::Literal(b':'), Item::Number { field: Field::Month, .. }])
        };
        if layout.fields == 0 {
            Err("the format has no tags; write it like %yyyy-%mm-%dd %hh:%nn:%ss".into())
        } else if layout.items.windows(3).any(minutes_as_months) {
            Err("%mm is the month; the minute is %nn".into())
        } else {
            Ok(layout)
        }
    }

    /// Adds the tag that `text` starts with, and returns the rest.
    fn push_tag<'a>(&mut self, mut text: &'a str, options: &Options) -> Result<&'a str, String> {
        let &Options { reads_fewer, writes_fewer, .. } = options;
        if let Some((year, rest)) = text.split_at_checked(4).filter(|(_, rest)| rest.starts_with("yy"))
            && let Ok(year) = year.parse()
        {
            (self.century, text) = (Some(year), rest);
        }
        if let Some(&(tag, field, names, letters)) = NAMES.iter().find(|(tag, ..)| text.starts_with(tag)) {
            let names = names.iter().map(|name| options.styled(&name[..letters.min(name.len())])).collect();
            self.items.push(Item::Name { field, names });
            return Ok(&text[tag.len()..]);
        }
        if let Some(tag) = ["SSSSSS", "SSS"].iter().find(|tag| text.starts_with(**tag)) {
            self.items.push(Item::Fraction { mark: None, digits: tag.len() as u8, reads_fewer });
            return Ok(&text[tag.len()..]);
        }
        let &(tag, field, digits) =
            NUMBERS.iter().find(|(tag, ..)| text.starts_with(tag)).ok_or_else(|| unknown_tag(text))?;
        self.items.push(Item::Number { field, digits, reads_fewer: reads_fewer || tag.len() == 1, writes_fewer });
        let rest = &text[tag.len()..];
        let ([b'.', digits @ b'0'..=b'9', ..], Field::Second) = (rest.as_bytes(), field) else { return Ok(rest) };
        let mark = Some(if options.comma { b',' } else { b'.' });
        match digits - b'0' {
            0 => {}
            digits @ ..=6 => self.items.push(Item::Fraction { mark, digits, reads_fewer: true }),
            _ => return Err("a second has at most 6 decimals".into()),
        }
        Ok(&rest[2..])
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        self.items.iter().filter_map(Item::field)
    }

    #[inline]
    fn has(&self, field: Field) -> bool {
        self.fields >> field as u8 & 1 == 1
    }

    pub fn most_bytes(&self) -> usize {
        self.most_bytes
    }

    pub fn has_date_tags(&self) -> bool {
        self.fields().any(Field::is_of_date)
    }

    pub fn has_time_tags(&self) -> bool {
        !self.fields().all(Field::is_of_date)
    }

    pub fn has_fraction(&self) -> bool {
        self.has(Field::Microsecond)
    }

    #[inline]
    pub fn has_whole_date(&self) -> bool {
        (self.has(Field::Year) || self.has(Field::ShortYear))
            && (self.has(Field::YearDay) || self.has(Field::Month) && self.has(Field::Day))
    }

    /// How many digits it always writes, if it writes nothing else.
    pub fn digits(&self) -> Option<usize> {
        let digits = |item: &Item| match *item {
            Item::Literal(byte) if byte.is_ascii_digit() => Some(1),
            Item::Number { digits, writes_fewer: false, .. } | Item::Fraction { mark: None, digits, .. } => {
                Some(usize::from(digits))
            }
            _ => None,
        };
        self.items.iter().map(digits).sum()
    }
}

fn unknown_tag(text: &str) -> String {
    let tag: String = text.chars().take_while(|c| c.is_alphanumeric()).take(8).collect();
    format!("`%{tag}` is not a tag; write the format like %yyyy-%mm-%dd %hh:%nn:%ss")
}
