//! The words of a copybook.

use tutti_record::text::without_mark;

/// Which columns of a line hold the program's text.
#[derive(Clone, Copy, PartialEq)]
pub enum Margins {
    None,
    /// From column 8, after a sequence number and an indicator.
    Left,
    /// The same, up to column 72.
    Both,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Word,
    /// Without its quotes.
    Literal,
    Hexadecimal,
    Period,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub text: String,
    pub line: usize,
}

/// Lines without comments, and with their continuations.
fn logical_lines(text: &str, margins: Margins) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let text = without_mark(text).replace("\r\n", "\n").replace(['\x1a', '\0', '\u{a0}'], " ");
    for (number, line) in (1..).zip(text.split(['\n', '\r', '\u{85}'])) {
        let mut columns = Vec::new();
        for character in line.chars() {
            let width = if character == '\t' { 8 - columns.len() % 8 } else { 1 };
            columns.extend(std::iter::repeat_n(if character == '\t' { ' ' } else { character }, width));
        }
        let (indicator, start) = if margins == Margins::None { (' ', 0) } else { (*columns.get(6).unwrap_or(&' '), 7) };
        let end = if margins == Margins::Both { 72 } else { usize::MAX };
        let area: String = columns.iter().take(end).skip(start).collect();
        let is_directive = ["*", ">>", "$SET"].iter().any(|start| area.trim_start().starts_with(start));
        match (indicator, lines.last_mut()) {
            ('*' | '/' | 'D' | 'd' | '$', _) => {}
            (' ', _) if is_directive || area.trim().is_empty() => {}
            ('-', Some((_, before))) if area.trim_start().starts_with(['\'', '"']) => {
                *before += &area.trim_start()[1..]
            }
            ('-', Some((_, before))) => {
                before.truncate(before.trim_end().len());
                *before += area.trim_start();
            }
            _ => lines.push((number, format!("{indicator}{area}"))),
        }
    }
    lines
}

/// Fails with the line of a literal that is never closed.
pub fn tokens(text: &str, margins: Margins) -> Result<Vec<Token>, usize> {
    let mut tokens = Vec::new();
    for (line, text) in logical_lines(text, margins) {
        let mut rest = text.trim_start();
        let mut push = |kind, text: &str| tokens.push(Token { kind, text: text.to_owned(), line });
        while !rest.is_empty() && !rest.starts_with("*>") {
            let (word, after) =
                rest.split_at(rest.find(|c: char| c.is_whitespace() || "'\"".contains(c)).unwrap_or(rest.len()));
            rest = after;
            let quote = after.chars().next().filter(|c| !c.is_whitespace());
            let is_prefix = quote.is_some() && word.len() == 1 && word.starts_with(char::is_alphabetic);
            let word = word.trim_end_matches([',', ';']);
            let bare = word.strip_suffix('.').unwrap_or(word);
            if !is_prefix && !["", "EJECT", "SKIP1", "SKIP2", "SKIP3"].contains(&bare) {
                push(Kind::Word, bare);
            }
            if bare != word {
                push(Kind::Period, ".");
            }
            if let Some(quote) = quote {
                let mut literal = String::new();
                while let Some(inside) = rest.strip_prefix(quote) {
                    let (part, after) = inside.split_once(quote).ok_or(line)?;
                    literal += part;
                    literal.extend(after.starts_with(quote).then_some(quote));
                    rest = after;
                }
                push(if word.eq_ignore_ascii_case("x") { Kind::Hexadecimal } else { Kind::Literal }, &literal);
            }
            rest = rest.trim_start();
        }
    }
    Ok(tokens)
}
