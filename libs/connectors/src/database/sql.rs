//! One statement, with its values kept apart from its text.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use tutti_record::Type;

use super::lex;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sql {
    pub(super) pieces: Vec<Piece>,
    /// A procedural block: `BEGIN ... END;`, with or without a `DECLARE` part.
    pub(super) is_block: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Piece {
    Text(String),
    /// As plain text.
    Value(Type, String),
    /// The value of a column, in whichever row the statement runs for.
    Column(String),
    /// The value of a column in one row of a batch.
    Cell(String, usize),
}

impl<S: Into<String>> From<S> for Sql {
    fn from(text: S) -> Self {
        Self::default().text(text)
    }
}

impl Sql {
    pub(super) fn push(&mut self, piece: Piece) {
        match (self.pieces.last_mut(), piece) {
            (Some(Piece::Text(last)), Piece::Text(more)) => last.push_str(&more),
            (_, piece) => self.pieces.push(piece),
        }
    }

    fn with(mut self, piece: Piece) -> Self {
        self.push(piece);
        self
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.with(Piece::Text(text.into()))
    }

    pub fn value(self, ty: &Type, text: &str) -> Self {
        self.with(Piece::Value(ty.clone(), text.to_owned()))
    }

    pub fn column(self, name: &str) -> Self {
        self.with(Piece::Column(name.to_owned()))
    }

    pub fn then(self, more: &Self) -> Self {
        more.pieces.iter().cloned().fold(self, Self::with)
    }

    /// Appends `parts` with `separator` between them.
    pub fn list(self, parts: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let add = |sql: Self, (at, part): (usize, Self)| sql.text(if at > 0 { separator } else { "" }).then(&part);
        parts.into_iter().enumerate().fold(self, add)
    }

    /// The statement for just that row of the batch that it is run with.
    pub fn for_row(&self, row: usize) -> Self {
        self.mapped(|piece| match piece {
            Piece::Column(name) => Piece::Cell(name.clone(), row),
            other => other.clone(),
        })
    }

    /// Puts in the numbers that DataStage's SQL may ask for.
    pub fn on_node(&self, partition: usize, partitions: usize) -> Self {
        let numbers = [
            ("[[node-number]]", partition),
            ("[[node-number-base-one]]", partition + 1),
            ("[[node-count]]", partitions),
        ];
        let put_in = |text: String, (word, number): (&str, usize)| text.replace(word, &number.to_string());
        self.mapped(|piece| match piece {
            Piece::Text(text) => Piece::Text(numbers.into_iter().fold(text.clone(), put_in)),
            other => other.clone(),
        })
    }

    fn mapped(&self, change: impl Fn(&Piece) -> Piece) -> Self {
        Self { pieces: self.pieces.iter().map(change).collect(), is_block: self.is_block }
    }

    /// The columns whose values it uses.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Column(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// In capitals.
    pub fn first_word(&self) -> String {
        let Some(Piece::Text(text)) = self.pieces.first() else { return String::new() };
        text.chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_ascii_uppercase()
    }

    /// The names in its FROM clauses.
    pub fn tables(&self) -> Vec<super::TableName> {
        parsed(lex::tables(&self.render(false)))
    }

    /// Those that it inserts into or updates.
    pub(super) fn written_tables(&self) -> Vec<super::TableName> {
        parsed(lex::written_tables(&self.render(false)))
    }

    pub fn mentions(&self) -> super::Mentions {
        let text = self.render(false);
        super::Mentions { tables: self.tables(), functions: lex::calls(&text), hides_some: lex::hides_tables(&text) }
    }

    /// Of a TRUNCATE, a DROP TABLE, or a DELETE with no condition.
    pub(super) fn emptied_tables(&self) -> Vec<super::TableName> {
        let text = self.render(false);
        let tokens = lex::tokens(&text);
        let has = |word| tokens.iter().any(|token| token.is(&[word]));
        let empties = match &*self.first_word() {
            "TRUNCATE" => true,
            "DROP" => has("table"),
            "DELETE" => !has("where"),
            _ => false,
        };
        let names = tokens.iter().skip(1).filter(|token| empties && !token.is(&["table", "from", "if", "exists"]));
        Self::from(names.fold("FROM ".to_owned(), |list, token| list + token.text)).tables()
    }

    /// For people to read: what follows its first WHERE, cut at each AND. Parts that name `column` are left out.
    pub fn conditions_not_on(&self, column: &str) -> Vec<String> {
        let text = self.to_string();
        let mut tokens = lex::tokens(&text);
        tokens.retain(|token| token.kind != lex::Kind::Space && !matches!(token.text, "(" | ")"));
        let start = tokens.iter().position(|token| token.is(&["where"])).unwrap_or(tokens.len());
        let (mut is_between, is_column) =
            (false, |token: &lex::Token| token.text.trim_matches('"').eq_ignore_ascii_case(column));
        let parts = tokens[start..].split(move |token| {
            is_between |= token.is(&["between"]);
            token.is(&["where", "group", "having", "order"]) || (token.is(&["and"]) && !std::mem::take(&mut is_between))
        });
        let words = |part: &[lex::Token]| part.iter().map(|token| token.text).collect::<Vec<_>>().join(" ");
        let parts = parts.filter(|part| part.first().is_some_and(|first| !first.is(&["by"])));
        parts.filter(|part| !part.iter().any(is_column)).map(words).collect()
    }

    /// Whether it begins or ends a transaction, or is a block that may.
    pub fn controls_transaction(&self) -> bool {
        match self.is_block {
            true => lex::tokens(&self.render(false)).iter().any(|token| token.is(&["commit"])),
            false => matches!(&*self.first_word(), "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT"),
        }
    }

    /// The text, with `$1`, `$2` and so on for the values if they are `numbered`, and otherwise `?`.
    pub(super) fn render(&self, numbered: bool) -> String {
        let mut count = 0;
        let spell = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            _ => {
                count += 1;
                if numbered { format!("${count}") } else { "?".into() }
            }
        };
        self.pieces.iter().map(spell).collect()
    }

    /// The start of the statement on one line, for a message.
    pub fn excerpt(&self) -> String {
        const SHOWN: usize = 60;
        // Masked before it is cut, since half a secret would not be recognised.
        let line = tutti_record::secrets::mask(&self.render(false)).split_whitespace().collect::<Vec<_>>().join(" ");
        line.char_indices().nth(SHOWN).map_or(line.clone(), |(end, _)| format!("{}...", &line[..end]))
    }
}

fn parsed(names: Vec<String>) -> Vec<super::TableName> {
    let parse = |name: &String| super::TableName::parse(&name.as_str().into(), super::Naming::AsWritten).ok();
    names.iter().filter_map(parse).collect()
}

/// For people to read. What is sent is `render`, with the values bound.
impl Display for Sql {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(text),
            Piece::Value(ty, text) if ty.exact_digits().is_some() => f.write_str(text),
            Piece::Value(_, text) => write!(f, "'{}'", text.replace('\'', "''")),
            Piece::Column(name) | Piece::Cell(name, _) => write!(f, ":{name}"),
        })
    }
}
