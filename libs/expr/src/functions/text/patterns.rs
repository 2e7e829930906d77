//! Regular expressions, and BASIC's patterns, which are translated to them. Matching takes time linear in the text.

use std::cell::RefCell;

use regex::{CaptureLocations, Regex};

use crate::adapter::{Call, Chars, Fault, Function, Nullable, Prepare, Prepared, room, scalar, writer};

pub const FUNCTIONS: &[Function] = &[
    Function::new("RegexMatch(text, regex)", || vec![scalar(|text: &str, regex: Prepared<Whole>| regex.0.is_match(text))])
        .help(
            "Whether the regular expression matches all of the text. The syntax is that of Rust's `regex` crate: like \
             Perl's, without look-around or back-references.",
        )
        .examples(&[("RegexMatch('AB-12', '[A-Z]+-\\d+')", "true"), ("RegexMatch('AB-12', '\\d+')", "false")]),
    Function::new("RegexSearch(text, regex)", || {
        vec![scalar(|text: Chars, regex: Prepared<Pattern>| {
            let start = regex.regex.find(text.text).map(|found| found.start());
            start.map_or(-1, |start| Chars { text: &text.text[..start], ..text }.count() as i32)
        })]
    })
    .help("Where the first match starts, counted from 0, or -1 if there is none.")
    .examples(&[("RegexSearch('TEST PATTERN', 'P.T+E')", "5")]),
    Function::new("RegexExtract(text, regex, [group])", || vec![scalar(extract)])
        .help("The first match, or that group of it; null if there is none.")
        .examples(&[("RegexExtract('order 66-B', '(\\d+)-(\\w)', 1)", "66"), ("RegexExtract('none', '\\d')", "\\N")]),
    Function::new("RegexReplace(text, regex, new)", || vec![writer(replace)])
        .help("Replaces every match. In `new`, `$1` to `$9` stand for groups, `$0` or `$&` for the match, and `$$` for `$`.")
        .examples(&[("RegexReplace('Doe, Jane', '(\\w+), (\\w+)', '$2_$1')", "Jane_Doe")]),
    Function::new("Matches(text, pattern)", || {
        vec![scalar(|text: Nullable<&str>, pattern: Nullable<Prepared<Basic>>| {
            text.0.zip(pattern.0).is_some_and(|(text, pattern)| pattern.0.iter().any(|one| one.regex.is_match(text)))
        })]
    })
    .help(
        "Whether all of the text fits a BASIC pattern; also written `text Matches pattern`. `3N`, `3A` and `3X` are \
         three digits, letters or characters; `0N`, `0A` and `0X` or `...` any number of them; other text stands for \
         itself, in quotes if need be. `~` negates the next element, and `Char(253)` separates alternatives. Null fits nothing.",
    )
    .examples(&[("'AB-55555' Matches '2A-5N'", "true"), ("'AX55555' Matches \"'A'~'X'5N\"", "false")]),
    Function::new("MatchField(text, pattern, element)", || vec![scalar(match_field)])
        .help("The text that fits that element of the pattern, counted from 1; empty unless all of the text fits.")
        .examples(&[("MatchField('AA123BBB9', '2A0N3A0N', 3)", "BBB"), ("MatchField('XYZ123AB', '3X3N', 1)", "")]),
];

const MAX_PATTERN_BYTES: usize = 64 << 10;
/// A search holds every group's place for every state of the pattern.
const MAX_GROUPS: usize = 100;

fn compile(pattern: &str) -> Result<Regex, Fault> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(too_large());
    }
    let regex = Regex::new(pattern).map_err(|error| match error {
        regex::Error::Syntax(report) => {
            let reason = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Fault::row(format!("the regular expression is not valid: {reason}"))
        }
        _ => too_large(),
    })?;
    if regex.captures_len() > MAX_GROUPS + 1 {
        return Err(Fault::row(format!("a pattern may have at most {MAX_GROUPS} groups or elements")));
    }
    Ok(regex)
}

fn too_large() -> Fault {
    Fault::row("the pattern is too large")
}

struct Whole(Regex);

impl Prepare for Whole {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        // Alone first, so that a stray parenthesis cannot pair with ours.
        compile(text)?;
        compile(&format!(r"\A(?:{text})\z")).map(Self)
    }
}

struct Pattern {
    regex: Regex,
    groups: RefCell<CaptureLocations>,
}

impl Prepare for Pattern {
    fn prepare(text: &str, _: Call) -> Result<Self, Fault> {
        compile(text).map(|regex| Self { groups: regex.capture_locations().into(), regex })
    }
}

impl Pattern {
    fn check_group(&self, group: i64) -> Result<usize, Fault> {
        let group = usize::try_from(group).ok().filter(|group| *group < self.regex.captures_len());
        group.ok_or_else(|| Fault::row("the regular expression has no such group"))
    }

    /// A group of the first match at or after `start`. The outer `None` is no match.
    #[inline]
    fn group<'a>(&self, text: &'a str, start: usize, group: usize) -> Option<Option<&'a str>> {
        self.regex.captures_read_at(&mut self.groups.borrow_mut(), text, start)?;
        Some(self.last_group(text, group))
    }

    #[inline]
    fn last_group<'a>(&self, text: &'a str, group: usize) -> Option<&'a str> {
        self.groups.borrow().get(group).map(|(start, end)| &text[start..end])
    }
}

#[inline]
fn extract(text: &str, pattern: Prepared<Pattern>, group: Option<i64>) -> Result<Option<&str>, Fault> {
    Ok(match pattern.check_group(group.unwrap_or(0))? {
        0 => pattern.regex.find(text).map(|found| found.as_str()),
        group => pattern.group(text, 0, group).flatten(),
    })
}

/// Text, and then the group that follows it.
struct Replacement {
    pieces: Vec<(String, Option<usize>)>,
    last_group: usize,
}

impl Prepare for Replacement {
    fn prepare(mut text: &str, _: Call) -> Result<Self, Fault> {
        let (mut pieces, mut literal) = (Vec::new(), String::new());
        while let Some((before, after)) = text.split_once('$') {
            literal.push_str(before);
            let next = after.bytes().next().filter(|next| matches!(next, b'0'..=b'9' | b'&' | b'$'));
            match next {
                None | Some(b'$') => literal.push('$'),
                Some(group) => pieces.push((std::mem::take(&mut literal), Some(group.saturating_sub(b'0').into()))),
            }
            text = &after[usize::from(next.is_some())..];
        }
        pieces.push((literal + text, None));
        Ok(Self { last_group: pieces.iter().filter_map(|piece| piece.1).max().unwrap_or(0), pieces })
    }
}

#[inline]
fn replace(out: &mut String, text: &str, pattern: Prepared<Pattern>, new: Prepared<Replacement>) -> Result<(), Fault> {
    pattern.check_group(new.last_group as i64)?;
    let (before, mut start) = (out.len(), 0);
    for found in pattern.regex.find_iter(text) {
        out.push_str(&text[start..found.start()]);
        if new.last_group > 0 {
            pattern.group(text, found.start(), 0);
        }
        for (literal, group) in &new.pieces {
            out.push_str(literal);
            match *group {
                None => {}
                Some(0) => out.push_str(found.as_str()),
                Some(group) => out.push_str(pattern.last_group(text, group).unwrap_or_default()),
            }
            room(out.len() - before)?;
        }
        start = found.end();
    }
    out.push_str(&text[start..]);
    Ok(())
}

/// The alternatives, each with one group for each element.
struct Basic(Vec<Pattern>);

const VALUE_MARK: char = '\u{FD}';
const MAX_ALTERNATIVES: usize = 256;
const MAX_NEGATED: usize = 64;

enum Element<'a> {
    /// A character class and how many of it; 0 is any number.
    Class(&'static str, usize),
    Literal(&'a str),
}

/// `3N`, `...` or quoted text at the start of `pattern`, and the rest.
fn code(pattern: &str) -> Option<(Element<'_>, &str)> {
    const ANY: &str = r"\s\S";
    if let Some(rest) = pattern.strip_prefix("...") {
        return Some((Element::Class(ANY, 0), rest));
    }
    if let Some(quote) = pattern.chars().next().filter(|first| ['\'', '"'].contains(first)) {
        return pattern[1..].split_once(quote).map(|(literal, rest)| (Element::Literal(literal), rest));
    }
    let (count, rest) = pattern.split_at(pattern.bytes().take(9).take_while(u8::is_ascii_digit).count());
    let class = match rest.bytes().next()?.to_ascii_uppercase() {
        b'N' => "0-9",
        b'A' => r"\pL",
        b'X' => ANY,
        _ => return None,
    };
    Some((Element::Class(class, count.parse().ok()?), &rest[1..]))
}

/// A code, or else the text up to the next one.
fn element(pattern: &str) -> (Element<'_>, &str) {
    code(pattern).unwrap_or_else(|| {
        let is_in_count = |at: usize| pattern.as_bytes()[at - 1..=at].iter().all(u8::is_ascii_digit);
        let ends = |&(at, c): &(usize, char)| c == '~' || !is_in_count(at) && code(&pattern[at..]).is_some();
        let end = pattern.char_indices().skip(1).find(ends).map_or(pattern.len(), |(at, _)| at);
        (Element::Literal(&pattern[..end]), &pattern[end..])
    })
}

impl Element<'_> {
    fn regex(&self) -> String {
        match *self {
            // Any text stops as soon as it can, and a run of digits or letters as late as it can.
            Self::Class(class, 0) => format!("[{class}]*{}", if class.starts_with(r"\s") { "?" } else { "" }),
            Self::Class(class, count) => format!("[{class}]{{{count}}}"),
            Self::Literal(text) => regex::escape(text),
        }
    }

    /// Text of the same length that differs at some place.
    fn negated(&self) -> Result<String, Fault> {
        let classes: Vec<String> = match *self {
            Self::Class(class, 0) => return Ok(format!(".*?[^{class}].*?")),
            Self::Class(class, count) => vec![class.to_owned(); count.min(MAX_NEGATED + 1)],
            Self::Literal(text) => text.chars().map(|c| format!(r"\x{{{:X}}}", c as u32)).collect(),
        };
        let differing = |(at, class): (usize, &String)| format!(".{{{at}}}[^{class}].{{{}}}", classes.len() - at - 1);
        let choices: Vec<String> = classes.iter().enumerate().map(differing).collect();
        if choices.len() > MAX_NEGATED { Err(too_large()) } else { Ok(choices.join("|")) }
    }
}

fn translate(mut pattern: &str, call: Call) -> Result<Pattern, Fault> {
    let mut regex = String::from(r"(?s)\A");
    while !pattern.is_empty() {
        let negated = pattern.strip_prefix('~').filter(|rest| !rest.is_empty());
        let (element, rest) = element(negated.unwrap_or(pattern));
        regex += &format!("({})", if negated.is_some() { element.negated()? } else { element.regex() });
        pattern = rest;
    }
    Pattern::prepare(&(regex + r"\z"), call)
}

impl Prepare for Basic {
    fn prepare(text: &str, call: Call) -> Result<Self, Fault> {
        if text.len() > MAX_PATTERN_BYTES || text.split(VALUE_MARK).count() > MAX_ALTERNATIVES {
            return Err(too_large());
        }
        text.split(VALUE_MARK).map(|one| translate(one, call)).collect::<Result<_, _>>().map(Self)
    }
}

fn match_field(text: &str, pattern: Prepared<Basic>, element: i64) -> &str {
    let group = element.max(1) as usize;
    pattern.0.iter().find_map(|one| one.group(text, 0, group)).flatten().unwrap_or_default()
}
