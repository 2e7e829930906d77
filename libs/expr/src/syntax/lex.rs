//! The words of an expression, and a cursor over them.

use std::ops::Range;

use tutti_record::{Error, Result, Text};

const MAX_EXPRESSION_BYTES: usize = 1 << 20;
const PAIRS: [&str; 10] = ["||", "**", "<>", "><", "!=", "==", "<=", ">=", "=<", "=>"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Number(&'a str),
    String(&'a str),
    /// A name or keyword, with its dots and any leading `@` or `$`.
    Word(&'a str),
    /// A name in backticks.
    Quoted(&'a str),
    Parameter(&'a str),
    Symbol(&'a str),
    End,
}

pub struct Tokens<'a> {
    text: &'a Text,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a Text) -> Result<Self> {
        if text.len() > MAX_EXPRESSION_BYTES {
            return Err(text.part(0..1).error("an expression may be at most 1 MiB long"));
        }
        let (mut tokens, mut end) = (Vec::new(), 0);
        loop {
            let rest = text.as_str()[end..].trim_start();
            let start = text.len() - rest.len();
            let Some(first) = rest.chars().next() else { return Ok(Self { text, tokens, next: 0 }) };
            let (token, length) = first_token(first, rest).ok_or_else(|| {
                let opening = if first == '$' { "${" } else { &rest[..1] };
                text.part(start..text.len()).error(format!("this {opening} is never closed"))
            })?;
            end = start + length;
            tokens.push((token, start..end));
        }
    }

    pub fn peek(&self) -> Token<'a> {
        self.peek_at(0)
    }

    pub fn peek_at(&self, ahead: usize) -> Token<'a> {
        self.tokens.get(self.next + ahead).map_or(Token::End, |(token, _)| *token)
    }

    pub fn advance(&mut self) {
        self.next = self.tokens.len().min(self.next + 1);
    }

    /// The next token if it is a word or a symbol.
    pub fn spelling(&self) -> &'a str {
        match self.peek() {
            Token::Word(text) | Token::Symbol(text) => text,
            _ => "",
        }
    }

    /// Steps over a keyword or symbol, if it comes next.
    pub fn eat(&mut self, spelling: &str) -> bool {
        let found = self.spelling().eq_ignore_ascii_case(spelling);
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.expected(&format!("`{spelling}`"))) }
    }

    /// Where the next token starts.
    pub fn start(&self) -> usize {
        self.tokens.get(self.next).map_or(self.text.len(), |(_, span)| span.start)
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: usize) -> Range<usize> {
        start..self.tokens[..self.next].last().map_or(start, |(_, span)| span.end.max(start))
    }

    /// The next word or symbol, with its place.
    pub fn here(&self) -> Text {
        self.text.part(self.start()..self.start() + self.spelling().len())
    }

    pub fn expected(&self, what: &str) -> Error {
        match (self.tokens.get(self.next), self.tokens.last()) {
            (Some((_, span)), _) => {
                let found = self.text.part(span.clone());
                found.error(format!("expected {what}, but found `{found}`"))
            }
            (None, Some((_, span))) => self.text.part(span.clone()).error(format!("expected {what} after this")),
            (None, None) => self.text.error(format!("expected {what}, but this is empty")),
        }
    }
}

/// The token at the start of `rest` and its length, or `None` if it is not closed.
fn first_token(first: char, rest: &str) -> Option<(Token<'_>, usize)> {
    let enclosed =
        |from: usize, close: char| rest[from..].find(close).map(|at| (&rest[from..from + at], from + at + 1));
    let digit_at = |at: usize| rest.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    match first {
        '\'' | '"' => enclosed(1, first).map(|(inside, length)| (Token::String(inside), length)),
        '`' => enclosed(1, first).map(|(inside, length)| (Token::Quoted(inside), length)),
        '$' if rest.starts_with("${") => enclosed(2, '}').map(|(name, length)| (Token::Parameter(name.trim()), length)),
        _ if digit_at(0) || (first == '.' && digit_at(1)) => {
            let digits = |from: usize| from + rest[from..].bytes().take_while(u8::is_ascii_digit).count();
            let mut end = digits(0);
            if rest[end..].starts_with('.') {
                end = digits(end + 1);
            }
            if rest[end..].starts_with(['e', 'E']) {
                let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
                end = if digit_at(exponent) { digits(exponent) } else { end };
            }
            Some((Token::Number(&rest[..end]), end))
        }
        _ if first.is_alphabetic() || matches!(first, '_' | '@' | '$') => {
            let ends = |(_, c): &(usize, char)| !c.is_alphanumeric() && !matches!(c, '_' | '.' | '$');
            let end = rest.char_indices().skip(1).find(ends).map_or(rest.len(), |(at, _)| at);
            Some((Token::Word(&rest[..end]), end))
        }
        _ => {
            let end = if PAIRS.iter().any(|pair| rest.starts_with(pair)) { 2 } else { first.len_utf8() };
            Some((Token::Symbol(&rest[..end]), end))
        }
    }
}
