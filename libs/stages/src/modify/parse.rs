//! Modify's specifications. Parameters are free text such as date formats, so this cuts text and has no tokens.

use std::ops::Range;

use tutti_record::{Result, Text, Type};

pub enum Specification {
    Keep(Vec<Text>),
    Drop(Vec<Text>),
    NoWarn,
    Assign(Box<Assignment>),
}

/// `name:type = conversion[parameters](column, values)`.
pub struct Assignment {
    pub name: Text,
    pub ty: Option<Type>,
    pub nullable: Option<bool>,
    pub conversion: Option<Text>,
    /// The inside of each pair of square brackets.
    pub parameters: Vec<Text>,
    pub column: Text,
    pub values: Vec<Text>,
}

/// The characters that are in no quotes and no brackets, the outermost brackets themselves included.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut depth, mut quote) = (0_usize, None);
    text.char_indices().filter(move |&(_, c)| {
        match (quote, c) {
            (Some(open), _) => quote = Some(open).filter(|open| *open != c),
            (None, '\'' | '"' | '`') => quote = Some(c),
            (None, '(' | '[' | '{') => {
                depth += 1;
                return depth == 1;
            }
            (None, ')' | ']' | '}') => {
                depth = depth.saturating_sub(1);
                return depth == 0;
            }
            (None, _) => return depth == 0,
        }
        false
    })
}

fn trimmed(text: &Text, part: Range<usize>) -> Text {
    let inside = text.get(part.clone()).unwrap_or_default();
    let start = part.start + inside.len() - inside.trim_start().len();
    text.part(start..start + inside.trim().len())
}

/// The parts between separators, without the empty ones.
pub fn split(text: &Text, separator: char) -> Vec<Text> {
    places(text, separator).into_iter().filter(|part| !part.is_empty()).collect()
}

/// All the parts between separators.
pub fn places(text: &Text, separator: char) -> Vec<Text> {
    let mut start = 0;
    let ends = outermost(text).filter(|(_, c)| *c == separator).map(|(at, _)| at).chain([text.len()]);
    ends.map(|end| trimmed(text, std::mem::replace(&mut start, end + 1)..end)).collect()
}

fn split_once(text: &Text, separator: char) -> Option<(Text, Text)> {
    let (at, _) = outermost(text).find(|(_, c)| *c == separator)?;
    Some((trimmed(text, 0..at), trimmed(text, at + 1..text.len())))
}

pub fn unquoted(text: &Text) -> Text {
    let is_quoted =
        text.len() >= 2 && ['\'', '"', '`'].iter().any(|&quote| text.starts_with(quote) && text.ends_with(quote));
    if is_quoted { text.part(1..text.len() - 1) } else { text.clone() }
}

pub fn specification(text: &Text) -> Result<Specification> {
    let Some((target, source)) = split_once(text, '=') else {
        let keyword = text.split_whitespace().next().unwrap_or_default();
        let names = split(&trimmed(text, keyword.len()..text.len()), ',').iter().map(unquoted).collect::<Vec<_>>();
        return match keyword.to_ascii_lowercase().as_str() {
            "keep" => Ok(Specification::Keep(names)),
            "drop" => Ok(Specification::Drop(names)),
            "nowarn" if names.is_empty() => Ok(Specification::NoWarn),
            _ => Err(text
                .error("this is not a specification")
                .help("write `KEEP a, b`, `DROP a, b` or `new:type = old`")),
        };
    };
    let (name, (ty, nullable)) = match split_once(&target, ':') {
        Some((name, declared)) => (name, declaration(&declared)?),
        None => (target, (None, None)),
    };
    if name.is_empty() {
        return Err(text.error("the new column needs a name before the `=`"));
    }
    let (name, column) = (unquoted(&name), unquoted(&source));
    let mut assignment =
        Assignment { name, ty, nullable, conversion: None, parameters: vec![], column, values: vec![] };
    let brackets: Vec<_> = outermost(&source).filter(|(_, c)| "()[]".contains(*c)).collect();
    if let Some((first, _)) = brackets.first() {
        let malformed = || source.error("this is not a conversion").help("write `conversion[parameters](column)`");
        let mut end = *first;
        for pair in brackets.chunks(2) {
            let [(open, '[' | '('), (close, kind)] = *pair else { return Err(malformed()) };
            let inside = trimmed(&source, open + 1..close);
            match kind {
                _ if !trimmed(&source, end..open).is_empty() => return Err(malformed()),
                ']' => assignment.parameters.push(inside),
                _ if close + 1 == source.len() => assignment.values = split(&inside, ','),
                _ => return Err(malformed()),
            }
            end = close + 1;
        }
        if assignment.values.is_empty() {
            return Err(malformed());
        }
        assignment.column = unquoted(&assignment.values.remove(0));
        assignment.conversion = Some(trimmed(&source, 0..*first));
    }
    Ok(Specification::Assign(Box::new(assignment)))
}

fn declaration(text: &Text) -> Result<(Option<Type>, Option<bool>)> {
    let first = text.split_whitespace().next().unwrap_or_default();
    let nullable =
        [("nullable", true), ("not_nullable", false)].into_iter().find(|(word, _)| first.eq_ignore_ascii_case(word));
    let ty = trimmed(text, if nullable.is_some() { first.len() } else { 0 }..text.len());
    let parsed = (!ty.is_empty()).then(|| ty.parse::<Type>().map_err(|error| error.at(ty.place.clone())));
    Ok((parsed.transpose()?, nullable.map(|(_, nullable)| nullable)))
}
