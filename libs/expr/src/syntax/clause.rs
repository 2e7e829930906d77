//! The Filter stage's `where` clauses, read into the same tree as expressions.

use serde::{Deserialize, Serialize};
use tutti_record::{Result, Rules, Text};

use super::parse::mixed_logic;
use super::{Kind, MAX_DEPTH, Relation, Syntax, Token, Tokens, too_deep};
use crate::habits::with_help_for;

/// Where a null stands among the values, for a Filter that orders nulls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NullOrder {
    First,
    Last,
}

pub fn parse_clause(text: &Text, nulls: Option<NullOrder>, rules: Rules) -> Result<Syntax> {
    let mut parser = Parser { tokens: Tokens::new(text)?, depth: 0, nulls, rules };
    let clause = parser.clause().map_err(|error| error.at(text.place.clone()))?;
    let trailing = || with_help_for(parser.tokens.spelling(), parser.tokens.expected("`and` or `or`"));
    if parser.tokens.peek() == Token::End { Ok(clause) } else { Err(trailing()) }
}

struct Parser<'a> {
    tokens: Tokens<'a>,
    depth: usize,
    nulls: Option<NullOrder>,
    rules: Rules,
}

impl Parser<'_> {
    fn node(&self, kind: Kind, parts: Vec<Syntax>, start: usize) -> Result<Syntax> {
        Syntax::new(kind, parts, self.tokens.since(start))
    }

    fn call(&self, name: &str, parts: Vec<Syntax>, start: usize) -> Result<Syntax> {
        self.node(Kind::Call(name.into()), parts, start)
    }

    fn truth(&self, truth: bool, start: usize) -> Result<Syntax> {
        self.call(if truth { "@TRUE" } else { "@FALSE" }, Vec::new(), start)
    }

    fn clause(&mut self) -> Result<Syntax> {
        let start = self.tokens.start();
        let (mut left, mut is_first) = (self.predicate()?, true);
        loop {
            let (word, kind) = match self.tokens.spelling().to_ascii_lowercase().as_str() {
                "and" => ("and", Kind::And),
                "or" => ("or", Kind::Or),
                _ => return Ok(left),
            };
            if !is_first && !self.rules.table().mixes_and_or {
                return Err(mixed_logic(&self.tokens));
            }
            let mut parts = vec![left];
            while self.tokens.eat(word) {
                parts.push(self.predicate()?);
            }
            (left, is_first) = (self.node(kind, parts, start)?, false);
        }
    }

    fn predicate(&mut self) -> Result<Syntax> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let start = self.tokens.start();
        let mut predicate = if self.tokens.eat("not") {
            let inner = self.predicate()?;
            self.call("Not", vec![inner], start)?
        } else if self.tokens.eat("(") {
            self.clause().and_then(|inner| self.tokens.expect(")").map(|()| inner))?
        } else {
            self.comparison(start)?
        };
        while self.tokens.eat("is") {
            predicate = self.test(predicate, start)?;
        }
        self.depth -= 1;
        Ok(predicate)
    }

    /// What follows `is`.
    fn test(&mut self, subject: Syntax, start: usize) -> Result<Syntax> {
        let is_negated = self.tokens.eat("not");
        let known = |parser: &Self, test| parser.call("NullToValue", vec![test, parser.truth(false, start)?], start);
        let test = if self.tokens.eat("null") {
            self.call("IsNull", vec![subject], start)?
        } else if self.tokens.eat("true") {
            known(self, subject)?
        } else if self.tokens.eat("false") {
            known(self, self.call("Not", vec![subject], start)?)?
        } else {
            return Err(self.tokens.expected("`null`, `true` or `false`"));
        };
        if is_negated { self.call("Not", vec![test], start) } else { Ok(test) }
    }

    fn comparison(&mut self, start: usize) -> Result<Syntax> {
        let left = self.operand()?;
        if let Some(relation) = Relation::spelled(self.tokens.spelling()) {
            self.tokens.advance();
            let right = self.operand()?;
            return self.compare(relation, left, right, start);
        }
        let is_negated = self.tokens.eat("not");
        let test = if self.tokens.eat("like") {
            let pattern = self.operand()?;
            let matches = self.call("RegexMatch", vec![left, pattern], start)?;
            match self.nulls {
                Some(_) => self.call("NullToValue", vec![matches, self.truth(false, start)?], start)?,
                None => matches,
            }
        } else if self.tokens.eat("between") {
            let low = self.operand()?;
            let high = self.tokens.expect("and").and_then(|()| self.operand())?;
            let above = self.compare(Relation::GreaterOrEqual, left.clone(), low, start)?;
            self.node(Kind::And, vec![above, self.compare(Relation::LessOrEqual, left, high, start)?], start)?
        } else if is_negated {
            return Err(self.tokens.expected("`like` or `between`"));
        } else {
            left
        };
        if is_negated { self.call("Not", vec![test], start) } else { Ok(test) }
    }

    fn compare(&self, relation: Relation, mut left: Syntax, mut right: Syntax, start: usize) -> Result<Syntax> {
        // DataStage reads a constant as the type of the column beside it, which is what happens to constant text.
        let as_text = |side: &mut Syntax, other: &Syntax| {
            if let (Kind::Number(digits), Kind::Name(_)) = (&side.kind, &other.kind) {
                side.kind = Kind::String(digits.clone());
            }
        };
        if self.rules.table().converts_freely {
            as_text(&mut left, &right);
            as_text(&mut right, &left);
        }
        let plain = self.node(Kind::Compare(relation), vec![left.clone(), right.clone()], start)?;
        let Some(nulls) = self.nulls else { return Ok(plain) };
        // Where a side is null, the sides compare as their flags do.
        let flag = |side| self.call(if nulls == NullOrder::First { "IsNotNull" } else { "IsNull" }, vec![side], start);
        let by_flags = self.node(Kind::Compare(relation), vec![flag(left)?, flag(right)?], start)?;
        self.call("NullToValue", vec![plain, by_flags], start)
    }

    fn operand(&mut self) -> Result<Syntax> {
        let start = self.tokens.start();
        let sign = if self.tokens.eat("-") { "-" } else { "" };
        let kind = match self.tokens.peek() {
            Token::Number(digits) => Kind::Number(format!("{sign}{digits}")),
            _ if !sign.is_empty() => return Err(self.tokens.expected("a number")),
            Token::String(text) => Kind::String(text.into()),
            Token::Parameter(name) => Kind::Parameter(name.into()),
            Token::Word(name) | Token::Quoted(name) => Kind::Name(name.into()),
            Token::Symbol(_) | Token::End => return Err(self.tokens.expected("a column or a constant")),
        };
        self.tokens.advance();
        let operand = self.node(kind, Vec::new(), start)?;
        match (self.tokens.peek(), self.tokens.peek_at(1)) {
            (Token::Symbol("["), Token::Number(index)) => {
                (0..2).for_each(|_| self.tokens.advance());
                self.tokens.expect("]")?;
                self.call("ElementAt", vec![operand, self.node(Kind::Number(index.into()), Vec::new(), start)?], start)
            }
            (Token::Symbol("(" | "+" | "-" | "*" | "/"), _) => Err(self
                .tokens
                .expected("a comparison")
                .help("a Filter only compares; a Transformer's `where` also computes")),
            _ => Ok(operand),
        }
    }
}
