//! The `D` code.

use std::fmt::Write;

use tutti_record::calendar::{FIRST_DAY, LAST_DAY, MONTHS, WEEKDAYS, day_number, is_leap_year, year_month_day};

use super::cursor::Cursor;
use crate::adapter::{Call, Date};
use crate::functions::time::calendar::{split, weekday, year_day};
use crate::functions::time::clock::now;

/// 1967-12-31.
const DAY_ZERO: i32 = -732;

#[derive(Clone, Default)]
struct Part {
    /// `Y`, `M`, `D`, `J`, `Q` or `W`.
    letter: char,
    /// How many letters of its name stand for a month or weekday.
    name: Option<usize>,
    digits: Option<usize>,
    /// Follows it in place of the separator.
    text: Option<String>,
}

pub struct DateCode {
    /// The date is the field after skipping so many with this delimiter.
    field: Option<(char, usize)>,
    separator: char,
    parts: Vec<Part>,
    year_digits: usize,
    lower_case: bool,
}

impl Part {
    fn parse(code: &mut Cursor) -> Option<Self> {
        let letter = code.next_if(|c| "YMDJQW".contains(c))?;
        let name = code.next_if(|c| "MW".contains(letter) && "AB".contains(c));
        Some(Self { letter, name: name.map(|kind| if kind == 'A' { usize::MAX } else { 3 }), ..Self::default() })
    }

    fn modify(&mut self, code: &mut Cursor) {
        if code.eat("A") {
            self.name = Some(code.number().unwrap_or(usize::MAX)).filter(|_| "MW".contains(self.letter));
        } else if code.eat("Z") {
            code.number();
            self.digits = Some(1).filter(|_| self.letter != 'Y');
        } else if let Some(width) = code.number() {
            (self.name, self.digits) = (self.name.map(|_| width), Some(width.min(32)));
        }
        self.text = code.quoted().map(str::to_owned);
    }
}

impl DateCode {
    pub fn parse(code: &str) -> Option<Self> {
        let mut code = Cursor(code);
        let year_digits = code.digit().map_or(4, |digits| digits.min(4).into());
        let is_separator = |c: char| !c.is_alphanumeric() && c != '[';
        let (mut separator, mut field) = (code.next_if(is_separator), None);
        if let Some(delimiter) = separator
            && let Some(skip) = code.digit()
        {
            (separator, field) = (code.next_if(is_separator), Some((delimiter, skip.into())));
        }
        let mut parts: Vec<Part> = std::iter::from_fn(|| Part::parse(&mut code)).collect();
        if parts.is_empty() {
            let order = match separator {
                None => "DMBY",
                Some(_) if code.0.contains('E') => "DMY",
                Some(_) => "MDY",
            };
            let mut order = Cursor(order);
            parts.extend(
                std::iter::from_fn(|| Part::parse(&mut order)).filter(|part| part.letter != 'Y' || year_digits > 0),
            );
        }
        if code.eat("[") {
            for part in &mut parts {
                part.modify(&mut code);
                code.eat(",");
            }
            code.eat("]").then_some(())?;
        }
        code.eat("E");
        let lower_case = code.eat("L");
        code.finish(Self { field, separator: separator.unwrap_or(' '), parts, year_digits, lower_case })
    }

    pub fn write(&self, out: &mut String, mut stored: &str) -> Option<()> {
        if let Some((delimiter, skip)) = self.field {
            stored = stored.split(delimiter).nth(skip)?;
        }
        let day = stored.trim().parse::<i32>().ok()?.checked_add(DAY_ZERO);
        let date = Date(day.filter(|day| (FIRST_DAY..=LAST_DAY).contains(day))?);
        let (year, month, day) = year_month_day(date.0);
        for (index, part) in self.parts.iter().enumerate() {
            let (value, digits) = match part.letter {
                'Y' => {
                    let digits = part.digits.unwrap_or(self.year_digits).min(4);
                    (year % 10_u32.pow(digits as u32), digits)
                }
                'M' => (month, 2),
                'D' => (day, 2),
                'J' => (year_day(date), 1),
                'Q' => (month.div_ceil(3), 1),
                _ => (weekday(date) + 1, 1),
            };
            if let Some(letters) = part.name {
                let name = if part.letter == 'M' { &MONTHS[..] } else { &WEEKDAYS }[value as usize - 1];
                out.extend(
                    name.chars().take(letters).map(|c| if self.lower_case { c } else { c.to_ascii_uppercase() }),
                );
            } else {
                write!(out, "{value:0width$}", width = part.digits.unwrap_or(digits)).ok()?;
            }
            match &part.text {
                Some(text) => out.push_str(text),
                None => out.extend((index + 1 < self.parts.len()).then_some(self.separator)),
            }
        }
        Some(())
    }

    /// Any separators will do. The code gives only the order of the parts that are numbers.
    pub fn read(&self, text: &str, call: Call) -> Option<i32> {
        let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_alphabetic());
        let runs = text.as_bytes().chunk_by(|one, next| kind(one) == kind(next));
        let (mut numbers, mut month) = (Vec::new(), None);
        for run in runs.filter(|run| run[0].is_ascii_alphanumeric()).take(8) {
            let word = std::str::from_utf8(run).ok()?;
            let names = |name: &&str| {
                word.len() >= 3 && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
            };
            if run[0].is_ascii_digit() {
                numbers.push(word);
            } else if !WEEKDAYS.iter().any(names) && month.replace(MONTHS.iter().position(names)? as u32 + 1).is_some()
            {
                return None;
            }
        }
        let order = self.order(&numbers, month.is_some());
        if let ([digits], None) = (&numbers[..], month) {
            numbers = cut(digits, &order)?;
        }
        let find = |letter: char| order.iter().position(|&part| part == letter).and_then(|at| numbers.get(at));
        let value = |letter: char| find(letter)?.parse::<u32>().ok();
        let year = match find('Y') {
            _ if numbers.len() > order.len() => return None,
            Some(digits) if digits.len() <= 2 => 1930 + (value('Y')? + 70) % 100,
            Some(_) => value('Y')?,
            None if call.table().bends_values => year_month_day(split(now(call)).0.0).0,
            None => return None,
        };
        let day = match value('J') {
            Some(day @ 1..=366) if day < 366 || is_leap_year(year) => day_number(year, 1, 1)? + day as i32 - 1,
            _ => day_number(year, month.or(value('M'))?, value('D')?)?,
        };
        Some(day - DAY_ZERO)
    }

    /// What the numbers in a text stand for.
    fn order(&self, numbers: &[&str], has_month_name: bool) -> Vec<char> {
        let mut order: Vec<char> =
            self.parts.iter().map(|part| part.letter).filter(|letter| "YMDJ".contains(*letter)).collect();
        let is_default = self.parts.iter().any(|part| part.letter == 'M' && part.name.is_some());
        if !order.contains(&'J') {
            if numbers.len() > 1 && numbers[0].len() == 4 && order.first() != Some(&'Y') {
                order = vec!['Y', 'M', 'D'];
            } else if order.len() < 3 || is_default && !has_month_name && order == ['D', 'M', 'Y'] {
                order = vec!['M', 'D', 'Y'];
            }
        }
        order.retain(|&letter| letter != 'M' || !has_month_name);
        order
    }
}

/// Digits with no separators. The year has those that the other parts leave.
fn cut<'a>(mut digits: &'a str, order: &[char]) -> Option<Vec<&'a str>> {
    let width = |letter: &char| match letter {
        'Y' => 0,
        'J' => 3,
        _ => 2,
    };
    let year = digits.len().checked_sub(order.iter().map(width).sum()).filter(|year| [2, 4].contains(year))?;
    let take = |letter: &char| {
        let (part, rest) = digits.split_at_checked(if *letter == 'Y' { year } else { width(letter) })?;
        digits = rest;
        Some(part)
    };
    order.iter().map(take).collect()
}
