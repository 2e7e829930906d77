//! The `MD`, `ML` and `MR` codes, whose editing of numbers and masks `Fmt` shares.

use tutti_record::MAX_DECIMAL_DIGITS;
use tutti_record::decimal::{Decimal, Rounding};

use super::cursor::Cursor;

/// How a number is written.
#[derive(Default)]
pub struct Edit {
    /// `None` keeps the digits as they are.
    pub decimals: Option<u8>,
    /// The number is divided by ten to this power.
    pub shift: i32,
    currency: bool,
    thousands: bool,
    suppress_zero: bool,
    truncate: bool,
    sign: Option<char>,
}

impl Edit {
    pub fn parse(code: &mut Cursor) -> (Self, Option<u8>) {
        let (mut edit, shift) = (Self { decimals: code.digit(), ..Self::default() }, code.digit());
        while let Some(option) = code.next_if(|c| "$,ZT-MCD<EN".contains(c)) {
            match option {
                '$' => edit.currency = true,
                ',' => edit.thousands = true,
                'Z' => edit.suppress_zero = true,
                'T' => edit.truncate = true,
                sign => edit.sign = Some(sign),
            }
        }
        (edit, shift)
    }

    pub fn changes_nothing(&self) -> bool {
        self.decimals.is_none() && self.sign.is_none() && !(self.currency || self.thousands || self.suppress_zero)
    }

    pub fn apply(&self, text: &str) -> Option<String> {
        let own_decimals =
            || text.trim().split_once('.').map_or(0, |(_, digits)| digits.len().min(MAX_DECIMAL_DIGITS.into()) as u8);
        let rounding = if self.truncate { Rounding::TruncZero } else { Rounding::RoundInf };
        let number = shifted(text, -self.shift, self.decimals.unwrap_or_else(own_decimals), rounding)?;
        if self.suppress_zero && number.unscaled == 0 {
            return Some(String::new());
        }
        let digits = Decimal::new(number.unscaled.abs(), number.scale).to_string();
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let (before, after) = match (self.sign, number.unscaled < 0) {
            (Some('-' | 'M'), true) => ("", "-"),
            (Some('-' | 'M'), false) => ("", " "),
            (Some('C'), true) => ("", "CR"),
            (Some('D'), true) => ("", "DB"),
            (Some('C' | 'D'), false) => ("", "  "),
            (Some('<' | 'E'), true) => ("<", ">"),
            (Some('<' | 'E'), false) => ("", " "),
            (None, true) => ("-", ""),
            _ => ("", ""),
        };
        let mut out = String::from_iter([before, if self.currency { "$" } else { "" }]);
        let whole = if self.suppress_zero && whole == "0" { "" } else { whole };
        for (at, digit) in whole.char_indices() {
            out.extend((self.thousands && at > 0 && (whole.len() - at).is_multiple_of(3)).then_some(','));
            out.push(digit);
        }
        Some(out + fraction + after)
    }
}

/// The number in `text` times ten to the `power`.
fn shifted(text: &str, power: i32, scale: u8, rounding: Rounding) -> Option<Decimal> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let exponent = exponent.parse::<i32>().ok()?.checked_add(power)?;
    Decimal::parse(&format!("{digits}e{exponent}"), scale, rounding).ok()
}

/// Places for characters, and text between them.
#[derive(Default)]
pub struct Mask(Vec<Position>);

#[derive(Clone, Copy)]
enum Position {
    Filled(char),
    Literal(char),
}

const MAX_POSITIONS: usize = 1 << 16;

impl Mask {
    pub fn parse(text: &str) -> Option<Self> {
        let mut code = Cursor(text.strip_prefix('(').and_then(|text| text.strip_suffix(')')).unwrap_or(text));
        let mut positions = Vec::new();
        while let Some(next) = code.next_if(|_| positions.len() < MAX_POSITIONS) {
            let fill = match next {
                '#' => ' ',
                '%' => '0',
                '*' => '*',
                _ => {
                    positions.push(Position::Literal(if next == '\\' { code.next_if(|_| true)? } else { next }));
                    continue;
                }
            };
            let count = if code.0.starts_with(|c: char| c.is_ascii_digit()) { code.number()? } else { 1 };
            positions.extend(std::iter::repeat_n(Position::Filled(fill), count));
        }
        let mask = Self(positions);
        code.finish(mask).filter(|mask| mask.is_empty() || mask.places() > 0)
    }

    pub fn filled(fill: char, width: usize) -> Self {
        Self(vec![Position::Filled(fill); width])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn places(&self) -> usize {
        self.0.iter().filter(|position| matches!(position, Position::Filled(_))).count()
    }

    /// `None` if the text has more characters than there are places, and may not be cut.
    pub fn apply(&self, text: &str, from_right: bool, may_cut: bool) -> Option<String> {
        if self.is_empty() {
            return Some(text.to_owned());
        }
        let (places, length) = (self.places(), text.chars().count());
        let (blank, cut) =
            if from_right { (places.saturating_sub(length), length.saturating_sub(places)) } else { (0, 0) };
        let mut characters = std::iter::repeat_n(None, blank).chain(text.chars().skip(cut).map(Some));
        let shown = |position: &Position| match *position {
            Position::Filled(fill) => characters.next().flatten().unwrap_or(fill),
            Position::Literal(literal) => literal,
        };
        (may_cut || length <= places).then(|| self.0.iter().map(shown).collect())
    }
}

pub struct MoneyCode {
    edit: Edit,
    /// A stored number that has a point is not shifted.
    keeps_point: bool,
    mask: Mask,
    from_right: bool,
}

impl MoneyCode {
    /// `side` is the `D`, `L` or `R` before `code`.
    pub fn parse(code: &str, side: u8) -> Option<Self> {
        let keeps_point = side == b'D' && code.contains('P');
        let code = if keeps_point { code.replacen('P', "", 1) } else { code.to_owned() };
        let mut code = Cursor(&code);
        let (mut edit, shift) = Edit::parse(&mut code);
        (edit.shift, edit.decimals) = (shift.or(edit.decimals).unwrap_or(0).into(), edit.decimals.or(Some(0)));
        let mask = match code.number() {
            Some(width) => {
                code.next_if(|_| true).or(Some(' ')).and_then(|fill| code.finish(Mask::filled(fill, width)))?
            }
            None => Mask::parse(code.0)?,
        };
        Some(Self { edit, keeps_point, mask, from_right: side != b'L' })
    }

    pub fn write(&self, out: &mut String, stored: &str, may_cut: bool) -> Option<()> {
        let shift = if self.keeps_point && stored.contains('.') { 0 } else { self.edit.shift };
        out.push_str(&self.mask.apply(&Edit { shift, ..self.edit }.apply(stored)?, self.from_right, may_cut)?);
        Some(())
    }

    pub fn read(&self, text: &str) -> Option<i128> {
        let text = text.trim_matches([' ', '*']);
        let marked = ["-", "CR", "DB"].iter().find_map(|mark| text.strip_suffix(mark));
        let marked = marked.or_else(|| text.strip_prefix('<')?.strip_suffix('>'));
        let rounding = if self.edit.truncate { Rounding::TruncZero } else { Rounding::RoundInf };
        let number = shifted(&marked.unwrap_or(text).replace(['$', ','], ""), self.edit.shift, 0, rounding)?.unscaled;
        Some(if marked.is_some() { -number.abs() } else { number })
    }
}
