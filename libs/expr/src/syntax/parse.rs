//! The grammar, by precedence climbing.

use tutti_record::{Error, Result, Rules, Text};

use super::{Kind, MAX_DEPTH, Operator, Relation, Syntax, Token, Tokens, too_deep};
use crate::habits::{CONDITIONAL, with_help_for};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    Everything,
    Logic,
    Comparison,
    Concatenation,
    Sum,
    Product,
    Power,
}

const NEEDS_QUOTES: &str =
    "text needs quotes, as does a constant in `{value: ...}`; a name with blanks needs `backticks`";

pub fn parse(text: &Text, rules: Rules) -> Result<Syntax> {
    let mut parser = Parser { tokens: Tokens::new(text)?, depth: 0, rules };
    let syntax = parser.above(Rank::Everything).map_err(|error| error.at(text.place.clone()));
    let (stop, is_whole) = (parser.tokens.spelling(), parser.tokens.peek() == Token::End);
    let syntax = syntax.map_err(|error| with_help_for(stop, error))?;
    if is_whole {
        return Ok(syntax);
    }
    let mut error = with_help_for(stop, parser.tokens.expected("an operator"));
    error.help.get_or_insert_with(|| NEEDS_QUOTES.into());
    Err(error)
}

pub fn mixed_logic(tokens: &Tokens) -> Error {
    tokens.here().error("`And` mixed with `Or` needs parentheses").help("write `(a Or b) And c` or `a Or (b And c)`")
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    depth: usize,
    rules: Rules,
}

fn binary(spelling: &str) -> Option<(Rank, Kind)> {
    Some(match spelling.to_ascii_lowercase().as_str() {
        "and" | "&" => (Rank::Logic, Kind::And),
        "or" | "!" => (Rank::Logic, Kind::Or),
        "matches" | "match" => (Rank::Comparison, Kind::Call("Matches".into())),
        ":" | "||" => (Rank::Concatenation, Kind::Concatenate),
        "+" => (Rank::Sum, Kind::Arithmetic(Operator::Add)),
        "-" => (Rank::Sum, Kind::Arithmetic(Operator::Subtract)),
        "*" => (Rank::Product, Kind::Arithmetic(Operator::Multiply)),
        "/" => (Rank::Product, Kind::Arithmetic(Operator::Divide)),
        "^" | "**" => (Rank::Power, Kind::Call("Pwr".into())),
        other => (Rank::Comparison, Kind::Compare(Relation::spelled(other)?)),
    })
}

impl Parser<'_> {
    fn node(&self, kind: Kind, parts: Vec<Syntax>, start: usize) -> Result<Syntax> {
        Syntax::new(kind, parts, self.tokens.since(start))
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn above(&mut self, floor: Rank) -> Result<Syntax> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let start = self.tokens.start();
        let first = self.operand()?;
        let whole = self.operators(first, floor, start);
        self.depth -= 1;
        whole
    }

    fn operators(&mut self, mut left: Syntax, floor: Rank, start: usize) -> Result<Syntax> {
        let mut last = Rank::Everything;
        while let Some((rank, kind)) = binary(self.tokens.spelling()).filter(|(rank, _)| *rank > floor) {
            if rank == last && !self.rules.table().mixes_and_or {
                // Read from left to right, these chains do not mean what most people expect.
                match rank {
                    Rank::Logic => return Err(mixed_logic(&self.tokens)),
                    Rank::Comparison => {
                        let joins_text = left.parts.last().is_some_and(|middle| middle.kind == Kind::Concatenate);
                        return Err(self.tokens.here().error("comparisons cannot be chained").help(if joins_text {
                            "`||` joins text; write `a < b Or c < d`"
                        } else {
                            "write `a < b And b < c`"
                        }));
                    }
                    _ => {}
                }
            }
            let is_flat = matches!(kind, Kind::And | Kind::Or | Kind::Concatenate);
            let mut parts = vec![left];
            while parts.len() == 1 || (is_flat && binary(self.tokens.spelling()).is_some_and(|next| next.1 == kind)) {
                self.tokens.advance();
                parts.push(self.above(rank)?);
            }
            (left, last) = (self.node(kind, parts, start)?, rank);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Syntax> {
        let start = self.tokens.start();
        if self.tokens.eat("-") {
            let operand = self.above(Rank::Product)?;
            return self.node(Kind::Negate, vec![operand], start);
        }
        if self.tokens.eat("+") {
            return self.above(Rank::Product);
        }
        if self.tokens.peek_at(1) != Token::Symbol("(") && self.tokens.eat("Not") {
            let operand = self.above(Rank::Logic)?;
            return self.node(Kind::Call("Not".into()), vec![operand], start);
        }
        if self.tokens.eat("If") {
            return self.conditional(start).map_err(|mut error| {
                if [Token::End, Token::Symbol(",")].contains(&self.tokens.peek()) {
                    error.help.get_or_insert_with(|| CONDITIONAL.into());
                }
                error
            });
        }
        let mut operand = if self.tokens.eat("(") { self.parenthesised()? } else { self.primary(start)? };
        while self.tokens.eat("[") {
            let parts = self.list(vec![operand], "]")?;
            operand = self.node(Kind::Brackets, parts, start)?;
        }
        Ok(operand)
    }

    fn parenthesised(&mut self) -> Result<Syntax> {
        let inner = self.above(Rank::Everything)?;
        self.tokens.expect(")").map(|()| inner)
    }

    fn conditional(&mut self, start: usize) -> Result<Syntax> {
        let mut parts = Vec::new();
        while parts.is_empty() || self.tokens.eat("If") {
            for keyword in ["Then", "Else"] {
                parts.push(self.above(Rank::Everything)?);
                self.tokens.expect(keyword)?;
            }
        }
        parts.push(self.above(Rank::Everything)?);
        self.node(Kind::If, parts, start)
    }

    fn primary(&mut self, start: usize) -> Result<Syntax> {
        let is_keyword = |word: &str| ["then", "else", "and", "or"].iter().any(|key| word.eq_ignore_ascii_case(key));
        let is_call = self.tokens.peek_at(1) == Token::Symbol("(");
        let kind = match self.tokens.peek() {
            Token::Number(digits) => Kind::Number(digits.into()),
            Token::String(text) => Kind::String(text.into()),
            Token::Parameter(name) => Kind::Parameter(name.into()),
            Token::Quoted(name) => Kind::Name(name.into()),
            Token::Word(word) if is_keyword(word) => return Err(self.tokens.expected("a value")),
            Token::Word(word) if is_call || word.starts_with('@') => Kind::Call(word.into()),
            Token::Word(word) => Kind::Name(word.into()),
            Token::Symbol(_) | Token::End => return Err(self.tokens.expected("a value")),
        };
        self.tokens.advance();
        let has_arguments = matches!(kind, Kind::Call(_)) && self.tokens.eat("(") && !self.tokens.eat(")");
        let parts = if has_arguments { self.list(Vec::new(), ")")? } else { Vec::new() };
        self.node(kind, parts, start)
    }

    fn list(&mut self, mut parts: Vec<Syntax>, close: &str) -> Result<Vec<Syntax>> {
        loop {
            parts.push(self.above(Rank::Everything)?);
            if !self.tokens.eat(",") {
                return self.tokens.expect(close).map(|()| parts);
            }
        }
    }
}
