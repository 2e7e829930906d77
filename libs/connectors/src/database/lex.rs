//! Just enough of any database's SQL to tell code from quotes and comments, and one statement from the next.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Blanks or a comment.
    Space,
    Word,
    /// `'text'`.
    Literal,
    /// `"name"`.
    QuotedName,
    /// Any other form of quoting, such as `$$text$$` or `q'[text]'`.
    Body,
    /// `${name}`.
    Parameter,
    Mark,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Range<usize>,
}

impl Token<'_> {
    pub fn is(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }
}

/// An unclosed quote runs to the end, and is left for the database to complain about.
pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let (kind, length) = next(&text[at..]);
        tokens.push(Token { kind, text: &text[at..at + length], span: at..at + length });
        at += length;
    }
    tokens
}

/// The tokens but for blanks and comments.
pub(super) fn code(text: &str) -> Vec<Token<'_>> {
    tokens(text).into_iter().filter(|token| token.kind != Kind::Space).collect()
}

/// Names with their qualifiers, literals and single marks. What stands in `$$` is taken to be code.
pub fn words(text: &str) -> Vec<&str> {
    let (mut words, mut at, mut name) = (Vec::new(), 0, None);
    while at < text.len() {
        let rest = &text[at..];
        let (kind, length) = match rest.as_bytes() {
            [b'[', ..] => (Kind::QuotedName, rest.find(']').map_or(rest.len(), |end| end + 1)),
            [b'$' | b'#' | b'.' | b'@', ..] if !rest.starts_with("${") => (Kind::Word, 1),
            _ => next(rest),
        };
        let is_in_name = matches!(kind, Kind::Word | Kind::QuotedName | Kind::Parameter);
        let start = name.filter(|_| is_in_name).unwrap_or(at);
        if start < at {
            words.pop();
        }
        (at, name) = (at + length, is_in_name.then_some(start));
        words.extend((kind != Kind::Space).then(|| &text[start..at]));
    }
    words
}

/// The names that follow FROM, JOIN, or a comma in a FROM clause.
pub(super) fn tables(text: &str) -> Vec<String> {
    const ENDS: &[&str] = &["select", "where", "group", "having", "order", "window", "limit", "values"];
    let mut tokens = code(text).into_iter().peekable();
    let (mut names, mut outer, mut in_from, mut is_due) = (Vec::new(), Vec::new(), false, false);
    while let Some(token) = tokens.next() {
        match token.text {
            "(" => outer.push(std::mem::replace(&mut in_from, is_due)),
            ")" => (in_from, is_due) = (outer.pop().unwrap_or(false), false),
            "," => is_due = in_from,
            _ if token.is(&["from", "join", "table"]) => (in_from, is_due) = (true, true),
            _ if token.is(ENDS) || token.text == ";" => (in_from, is_due) = (false, false),
            _ if token.is(&["only", "lateral"]) || ["`", "[", "]"].contains(&token.text) => {}
            first if std::mem::take(&mut is_due) => {
                let mut name = first.to_owned();
                while tokens.next_if(|token| token.text == ".").is_some() {
                    name.extend([".", tokens.next().map_or("", |token| token.text)]);
                }
                names.push(name.replace(['`', '[', ']'], "\""));
            }
            _ => {}
        }
    }
    names
}

/// The names that follow INTO or UPDATE.
pub(super) fn written_tables(text: &str) -> Vec<String> {
    let code = code(text);
    let writes = |two: &[&Token]| {
        (two[1].is(&["into"]) && two[0].is(&["insert", "merge", "replace", "ignore", "all"]))
            || (two[1].is(&["update"]) && !two[0].is(&["for", "do", "key", "then"]))
    };
    let start = Token { kind: Kind::Mark, text: ";", span: 0..0 };
    let words: Vec<&Token> = [&start].into_iter().chain(&code).collect();
    let rests = words.windows(2).filter(|two| writes(two)).map(|two| &text[two[1].span.end..]);
    rests.filter_map(|rest| tables(&format!("FROM {rest}")).into_iter().next()).collect()
}

/// The words that a parenthesis follows.
pub(super) fn calls(text: &str) -> Vec<String> {
    let tokens = code(text);
    let calls =
        tokens.windows(2).filter(|two| matches!(two[0].kind, Kind::Word | Kind::QuotedName) && two[1].text == "(");
    calls.map(|two| two[0].text.trim_matches(['"', '`']).to_owned()).collect()
}

/// Whether it runs SQL that it does not spell out, or reaches over a database link.
pub(super) fn hides_tables(text: &str) -> bool {
    const FUNCTIONS: &[&str] = &["dbms_sql", "openquery", "openrowset", "query_to_xml", "table_to_xml", "ts_stat"];
    // Beside any of these, such a word is the name of a column or a table.
    const BEFORE: &[&str] = &[".", ",", "select", "distinct", "from", "join", "where", "and", "or", "by"];
    const AFTER: &[&str] = &[
        ",", ")", ".", ";", "=", "<", ">", "!", "+", "-", "*", "/", "|", "from", "as", "is", "in", "like", "between",
        "where", "and", "or", "group", "order", "join", "on", "then", "else", "end",
    ];
    let (tokens, code) = (tokens(text), code(text));
    let hides = |(at, word): (usize, &Token)| {
        let (before, after) = (code[..at].last(), code.get(at + 1));
        let runs = word.is(&["execute", "exec", "call"]) && !before.is_some_and(|before| before.is(BEFORE));
        after.is_some_and(|after| (runs && !after.is(AFTER)) || (word.is(FUNCTIONS) && after.is(&["(", "."])))
    };
    let is_name = |token: &Token| matches!(token.kind, Kind::Word | Kind::QuotedName);
    let is_link = |three: &[Token]| is_name(&three[0]) && three[1].text == "@" && is_name(&three[2]);
    code.iter().enumerate().any(hides)
        || tokens.windows(3).any(is_link)
        || tables(text).iter().any(|name| name.matches('.').count() > 2)
}

fn next(rest: &str) -> (Kind, usize) {
    let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
    let run = |from: usize, fits: fn(char) -> bool| rest[from..].find(|c| !fits(c)).map_or(rest.len(), |at| from + at);
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    match rest.as_bytes() {
        [b'-', b'-', ..] => (Kind::Space, rest.find('\n').unwrap_or(rest.len())),
        [b'/', b'*', ..] => (Kind::Space, through(2, "*/")),
        [b'\'', ..] => (Kind::Literal, quoted(rest.as_bytes(), 0, false)),
        [b'"' | b'`', ..] => (Kind::QuotedName, quoted(rest.as_bytes(), 0, false)),
        [b'e' | b'E', b'\'', ..] => (Kind::Body, quoted(rest.as_bytes(), 1, true)),
        [b'q' | b'Q', b'\'', open, ..] if open.is_ascii_punctuation() => {
            let close = b"([{<".iter().position(|own| own == open).map_or(*open, |at| b")]}>"[at]);
            (Kind::Body, through(3, &format!("{}'", char::from(close))))
        }
        [b'$', b'{', ..] | [b'$', b'$', b'{', ..] => (Kind::Parameter, through(2, "}")),
        [b'$', ..] if rest[run(1, in_word)..].starts_with('$') => {
            let tag = &rest[..=run(1, in_word)];
            (Kind::Body, through(tag.len(), tag))
        }
        _ if rest.starts_with(char::is_whitespace) => (Kind::Space, run(0, char::is_whitespace)),
        _ if rest.starts_with(in_word) => {
            let end = run(0, |c| c.is_alphanumeric() || matches!(c, '_' | '$' | '#'));
            (Kind::Word, end - usize::from(rest[..end].ends_with('$') && rest[end..].starts_with('{')))
        }
        _ => (Kind::Mark, rest.chars().next().map_or(1, char::len_utf8)),
    }
}

/// The end of the quotation that opens at `open`, in which a doubled quote stands for itself.
fn quoted(text: &[u8], open: usize, backslashes: bool) -> usize {
    let (quote, mut at) = (text[open], open + 1);
    while let Some(&byte) = text.get(at) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return at + 1;
        }
        at += if byte == quote || (backslashes && byte == b'\\') { 2 } else { 1 };
    }
    text.len()
}

/// Each statement, without the space around it, and whether it is a procedural block.
pub(super) fn statements<'t, 'a>(text: &str, tokens: &'t [Token<'a>]) -> Vec<(&'t [Token<'a>], bool)> {
    let code: Vec<usize> = (0..tokens.len()).filter(|&at| tokens[at].kind != Kind::Space).collect();
    let words: Vec<&Token> = code.iter().map(|&at| &tokens[at]).collect();
    let (mut statements, mut first) = (Vec::new(), 0);
    while first < words.len() {
        let (length, is_block) = measure(text, &words[first..]);
        if length > 0 {
            statements.push((&tokens[code[first]..=code[first + length - 1]], is_block));
        }
        first += length.max(1);
    }
    statements
}

/// How many tokens the first statement has; none if it is only a separator. A statement with others inside it keeps
/// its last `;`, which Oracle needs.
fn measure(text: &str, words: &[&Token]) -> (usize, bool) {
    let is = |at: usize, any: &[&str]| words.get(at).is_some_and(|word| word.is(any));
    let modes = [";", "transaction", "tran", "work", "isolation", "deferred", "immediate", "exclusive"];
    let declares = is(0, &["declare"]);
    let is_block = declares || (is(0, &["begin"]) && words.len() > 1 && !is(1, &modes));
    let kind_at =
        (1..).find(|&at| !is(at, &["or", "replace", "alter", "temp", "temporary", "constraint"])).unwrap_or(1);
    let is_routine = is(0, &["create"]) && is(kind_at, &["procedure", "function", "trigger", "package"]);
    // Routines may be declared inside these, so only a separator on a line of its own ends them.
    let runs_on = declares || (is_routine && is(kind_at, &["package"]));
    let (mut depth, mut has_begun, mut has_body) = (0_usize, false, !is_block && !is_routine);
    for (at, word) in words.iter().enumerate() {
        if word.is(&["/", "go"]) && is_alone(text, word) && (word.text != "/" || at == 0 || is(at - 1, &[";"])) {
            return (at, is_block);
        }
        if word.text == ";" && has_body && depth == 0 && !runs_on {
            return (at + usize::from(has_begun), is_block);
        }
        if !is_block && !is_routine {
            continue;
        }
        let follows = |any| at > 0 && is(at - 1, any);
        if word.is(&["begin"]) && !is(at + 1, &modes) {
            (depth, has_begun, has_body) = (depth + 1, true, true);
        } else if word.is(&["case"]) && !follows(&["end"]) {
            depth += 1;
        } else if word.is(&["end"]) && !is(at + 1, &["if", "loop", "while", "repeat", "for"]) {
            depth = depth.saturating_sub(1);
        }
        has_body |= word.kind == Kind::Body || word.is(&["execute", "language"]);
    }
    (words.len(), is_block)
}

fn is_alone(text: &str, token: &Token) -> bool {
    let blanks = [' ', '\t', '\r'];
    let (before, after) = (&text[..token.span.start], &text[token.span.end..]);
    before.trim_end_matches(blanks).chars().next_back().is_none_or(|c| c == '\n')
        && after.trim_start_matches(blanks).chars().next().is_none_or(|c| c == '\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<String> {
        let spell = |(tokens, _): (&[Token], bool)| tokens.iter().map(|token| token.text).collect();
        statements(text, &tokens(text)).into_iter().map(spell).collect()
    }

    #[test]
    fn scripts_split_only_between_statements() {
        let plain =
            ["select ';', \"a;b\" /* ; */ from v$x", "select q'[it's;]', E'\\';', $a$ $$; $a$", "select 1\n/\n2"];
        let routines = [
            "create or replace function f() returns int as $$ begin return 1; end $$ language plpgsql",
            "create trigger t after insert on a for each row execute function f()",
        ];
        let blocks = [
            "begin if a then b; end if; select case when c then 1 end into d; begin e; end; end;",
            "create trigger t after insert on a begin delete from b; end;",
            "create procedure p is n number; begin case n when 1 then x; end case; end p;",
        ];
        for statement in plain.iter().chain(&routines) {
            assert_eq!(split(&format!("-- a;\n{statement};; commit -- b")), [statement, "commit"]);
        }
        for block in blocks {
            assert_eq!(split(&format!("begin; {block} commit")), ["begin", block, "commit"]);
        }
        let declared = "declare procedure p is begin x; end; begin p; end;";
        assert_eq!(split(&format!("{declared}\n/\nselect 1\nGO\nselect 2")), [declared, "select 1", "select 2"]);
    }

    #[test]
    fn a_call_is_told_from_a_name() {
        for runs in
            ["call p()", "{? = call f(?)}", "x; EXEC (@a)", "return query execute 'a'", "for r in execute q loop"]
        {
            assert!(hides_tables(runs), "{runs}");
        }
        for names in ["select call, exec x from t", "select max(call) from call c", "select a from t where b = exec"] {
            assert!(!hides_tables(names), "{names}");
        }
    }

    #[test]
    fn any_text_is_cut_into_whole_tokens() {
        let alphabet = ["'", "\"", "$", "{", "}", "e", "q", "[", "\\", "é", "-", "/", "*", ";", "\n", "begin ", "end "];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..12)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            assert_eq!(tokens(&text).iter().map(|token| token.text).collect::<String>(), text);
            split(&text);
            assert!(words(&text).iter().all(|word| !word.is_empty()));
        }
    }
}
