//! Which columns of which tables are behind a column of a query, and which of a row's values a statement stores where.
//!
//! It goes by keywords and parentheses, in any dialect, and has no catalogue: a bare name may be from any table of its
//! query. Each token looked at costs fuel, so no text takes long.

use std::collections::BTreeSet;

use tutti_connectors::database::words;

use super::sql::{KEYWORDS, starts_name, unquoted};

const FUEL: usize = 2_000_000;
const MAX_DEPTH: usize = 40;
/// Words of expressions that are not columns.
const OPERATORS: &str = "case else and or not in is like between distinct all over partition by asc desc interval true \
    false sysdate current_date current_time current_timestamp rownum rows range unbounded preceding following current row \
    escape exists both leading trailing";
const CLAUSES: &str = "where group order having limit fetch for connect start qualify window with ;";

type Tokens<'a> = &'a [&'a str];

#[derive(Default)]
pub struct Selected {
    /// Each table and column.
    pub sources: BTreeSet<(String, String)>,
    /// The expression, unless it is a plain column.
    pub text: Option<String>,
}

pub struct Assigned {
    pub table: String,
    pub column: String,
    /// Places among the row's columns.
    pub sources: Vec<usize>,
}

/// The column of that name, or failing that the one at that position.
pub fn column(sql: &str, name: Option<&str>, position: usize) -> Option<Selected> {
    let (tokens, mut reader) = (words(sql), Reader { sql, defined: Vec::new(), fuel: FUEL });
    let named = name.and_then(|name| reader.query(&tokens, Wanted::Name(name), 0));
    named.or_else(|| reader.query(&tokens, Wanted::Position(position), 0))
}

/// What `insert into t (a) values (x)` and `update t set a = x` do with `:column`, `ORCHESTRATE.column` and `?`.
pub fn assignments(sql: &str, row: &[&str]) -> Vec<Assigned> {
    let (tokens, mut found) = (words(sql), Vec::new());
    for statement in split(&tokens, ";") {
        let Some(table) = super::sql::uses(text(sql, statement)).into_iter().next() else { continue };
        let after = |word| find(statement, word).map(|at| &statement[at + 1..]);
        let mut pairs: Vec<(Tokens, Tokens)> = Vec::new();
        if let (Some(columns), Some(values)) = (after("insert").and_then(group), after("values").and_then(group)) {
            pairs.extend(split(columns, ",").into_iter().zip(split(values, ",")));
        }
        for part in after("set").into_iter().flat_map(|rest| split(until(rest, "where from when"), ",")) {
            pairs.extend(find(part, "=").map(|at| part.split_at(at)));
        }
        let mut marks = 0..;
        for (column, value) in pairs {
            let source = |at: usize| match qualified(value[at]) {
                _ if value[at] == "?" => marks.next(),
                (from, name) if from.eq_ignore_ascii_case("orchestrate") || (at > 0 && value[at - 1] == ":") => {
                    row.iter().position(|own| own.eq_ignore_ascii_case(&name))
                }
                _ => None,
            };
            let sources: Vec<usize> = (0..value.len()).filter_map(source).filter(|&at| at < row.len()).collect();
            if let (Some(column), false) = (column.first(), sources.is_empty()) {
                found.push(Assigned { table: table.name.clone(), column: qualified(column).1, sources });
            }
        }
    }
    found
}

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Name(&'a str),
    Position(usize),
}

struct Reader<'a> {
    sql: &'a str,
    /// The queries that `with` has named so far.
    defined: Vec<(String, Tokens<'a>)>,
    fuel: usize,
}

impl<'a> Reader<'a> {
    fn query(&mut self, mut tokens: Tokens<'a>, mut wanted: Wanted, depth: usize) -> Option<Selected> {
        self.fuel = self.fuel.checked_sub(tokens.len() + 1).filter(|_| depth < MAX_DEPTH)?;
        let known = self.defined.len();
        if is(tokens, 0, "with") {
            let (definitions, rest) = tokens.split_at(find(tokens, "select")?);
            for definition in split(definitions.get(1 + usize::from(is(tokens, 1, "recursive"))..)?, ",") {
                let body = find(definition, "as").and_then(|at| group(&definition[at..]));
                self.defined.extend(definition.first().map(|name| unquoted(name)).zip(body));
            }
            tokens = rest;
        }
        let mut all: Option<Selected> = None;
        for branch in split(tokens, "union intersect except minus") {
            let branch = &branch[usize::from(is(branch, 0, "all distinct"))..];
            let found = match is(branch, 0, "(") {
                true => group(branch).and_then(|inner| self.query(inner, wanted, depth + 1)),
                false => self.select(branch, &mut wanted, depth),
            };
            match (&mut all, found) {
                (Some(all), Some(found)) => all.sources.extend(found.sources),
                (None, None) => break,
                (None, found) => all = found,
                (Some(_), None) => {}
            }
        }
        self.defined.truncate(known);
        all
    }

    /// A name that is found becomes its position, for the later branches of a union.
    fn select(&mut self, tokens: Tokens<'a>, wanted: &mut Wanted, depth: usize) -> Option<Selected> {
        let mut list = tokens.get(find(tokens, "select")? + 1..)?;
        list = &list[usize::from(is(list, 0, "distinct all unique"))..];
        list = if is(list, 0, "top") { list.get(2..)? } else { list };
        let from = find(list, "from").map_or(&[][..], |at| until(&list[at + 1..], CLAUSES));
        let items: Vec<_> = split(until(list, "from ;"), ",").into_iter().map(item).collect();
        let is_star = |expression: Tokens| expression.last() == Some(&"*");
        let position = match *wanted {
            Wanted::Position(position) if items.iter().take(position + 1).any(|(own, _)| is_star(own)) => return None,
            Wanted::Position(position) => position,
            Wanted::Name(name) => match items.iter().position(|(_, own)| own.eq_ignore_ascii_case(name)) {
                Some(position) => position,
                None => {
                    let stars = items.iter().filter(|(own, _)| is_star(own));
                    let tables = stars.map(|(own, _)| if own.len() > 1 { qualified(own[0]).0 } else { String::new() });
                    return tables.filter_map(|table| self.reference(from, &table, name, depth)).reduce(merged);
                }
            },
        };
        *wanted = Wanted::Position(position);
        let (expression, mut at) = (items.get(position)?.0, 0);
        let is_plain = expression.len() == 1 && is_name(expression, 0);
        let mut found =
            Selected { text: (!is_plain).then(|| one_line(text(self.sql, expression))), ..Selected::default() };
        while at < expression.len() {
            // A type follows `as` and `::`. A function, type or unit comes before `(`, a string or `from`.
            let is_type = (at > 0 && is(expression, at - 1, "as :"))
                || is(expression, at + 1, "( from")
                || expression.get(at + 1).is_some_and(|next| next.starts_with('\''));
            let is_query = is(expression, at, "(") && is(expression, at + 1, "select");
            let inner = match is_query.then(|| group(&expression[at..])).flatten() {
                Some(inner) => {
                    at += inner.len();
                    self.query(inner, Wanted::Position(0), depth + 1)
                }
                None if is_name(expression, at) && !is_type => {
                    let (table, column) = qualified(expression[at]);
                    self.reference(from, &table, &column, depth)
                }
                None => None,
            };
            (found, at) = (inner.into_iter().fold(found, merged), at + 1);
        }
        Some(found)
    }

    /// A column of one of the tables and subqueries after `from`.
    fn reference(&mut self, from: Tokens<'a>, qualifier: &str, column: &str, depth: usize) -> Option<Selected> {
        self.fuel = self.fuel.checked_sub(from.len() + 1)?;
        let (mut sure, mut possible) = (Vec::new(), Vec::new());
        for source in split(from, ", join").into_iter().filter(|source| !source.is_empty()) {
            let (source, alias) = item(until(source, "on using inner left right full cross natural outer"));
            let table = source.first().map(|name| unquoted(name)).unwrap_or_default();
            if !qualifier.is_empty() && ![&alias, &table].iter().any(|name| name.eq_ignore_ascii_case(qualifier)) {
                continue;
            }
            let defined = self.defined.iter().rposition(|(name, _)| name.eq_ignore_ascii_case(&table));
            match (defined, group(source).filter(|_| is(source, 0, "("))) {
                (Some(number), _) => {
                    // It sees only those before it, so one that names itself ends.
                    let later = self.defined.split_off(number);
                    sure.extend(self.query(later[0].1, Wanted::Name(column), depth + 1));
                    self.defined.extend(later);
                }
                (_, Some(inner)) if is(inner, 0, "select with (") => {
                    sure.extend(self.query(inner, Wanted::Name(column), depth + 1));
                }
                (_, Some(joins)) if depth < MAX_DEPTH => sure.extend(self.reference(joins, "", column, depth + 1)),
                _ if is_name(source, 0) => {
                    possible.push(Selected { sources: [(table, column.to_owned())].into(), text: None });
                }
                _ => {}
            }
        }
        sure.into_iter().chain(possible).reduce(merged)
    }
}

fn merged(mut first: Selected, second: Selected) -> Selected {
    first.sources.extend(second.sources);
    Selected { text: first.text.or(second.text), ..first }
}

/// An expression or a table, and the name that it goes by.
fn item<'a>(tokens: Tokens<'a>) -> (Tokens<'a>, String) {
    let last = tokens.len().saturating_sub(1);
    let name = tokens.last().filter(|_| is_name(tokens, last)).map(|name| qualified(name).1).unwrap_or_default();
    let ends_value = |at: usize| {
        is(tokens, at, ") end null") || tokens[at].starts_with(|c: char| starts_name(c) || c.is_numeric() || c == '\'')
    };
    match last {
        1.. if is(tokens, last - 1, "as") => {
            (&tokens[..last - 1], tokens.last().map(|own| unquoted(own)).unwrap_or(name))
        }
        1.. if !name.is_empty() && ends_value(last - 1) => (&tokens[..last], name),
        1.. => (tokens, String::new()),
        0 => (tokens, name),
    }
}

/// What stands before the last dot, and after it.
fn qualified(name: &str) -> (String, String) {
    let name = unquoted(name);
    name.rsplit_once('.').map_or((String::new(), name.clone()), |(table, column)| (table.into(), column.into()))
}

fn is(tokens: Tokens, at: usize, words: &str) -> bool {
    tokens.get(at).is_some_and(|token| words.split(' ').any(|word| token.eq_ignore_ascii_case(word)))
}

fn is_name(tokens: Tokens, at: usize) -> bool {
    tokens.get(at).is_some_and(|token| token.starts_with(starts_name))
        && !is(tokens, at, KEYWORDS)
        && !is(tokens, at, OPERATORS)
}

/// The first of `words` that is in no parentheses.
fn find(tokens: Tokens, words: &str) -> Option<usize> {
    let mut depth = 0;
    (0..tokens.len()).find(|&at| {
        let is_found = depth == 0 && is(tokens, at, words);
        depth += isize::from(tokens[at] == "(") - isize::from(tokens[at] == ")");
        is_found
    })
}

fn until<'a>(tokens: Tokens<'a>, words: &str) -> Tokens<'a> {
    &tokens[..find(tokens, words).unwrap_or(tokens.len())]
}

fn split<'a>(mut tokens: Tokens<'a>, words: &str) -> Vec<Tokens<'a>> {
    let mut parts = Vec::new();
    while let Some(at) = find(tokens, words) {
        parts.push(&tokens[..at]);
        tokens = &tokens[at + 1..];
    }
    parts.push(tokens);
    parts
}

/// What is in the first parentheses.
fn group<'a>(tokens: Tokens<'a>) -> Option<Tokens<'a>> {
    Some(until(&tokens[find(tokens, "(")? + 1..], ")"))
}

/// The part of `sql` from the first of its `tokens` to the last.
fn text<'a>(sql: &'a str, tokens: &[&str]) -> &'a str {
    let start = |token: &str| token.as_ptr().addr() - sql.as_ptr().addr();
    tokens.first().zip(tokens.last()).map_or("", |(first, last)| &sql[start(first)..start(last) + last.len()])
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    #[test]
    fn a_column_is_followed_to_its_tables() {
        for (sql, name, expected) in [
            ("select a.x, b.y as z from s.t a join u b on a.k = b.k", "z", "u.y"),
            ("select x + y total from t, u where k = 1", "TOTAL", "t.x t.y u.x u.y"),
            ("select * from (select upper(n) as m from t) q", "m", "t.n"),
            (
                "with c as (select k, sum(v) s from t group by k) select c.s as z, u.* from c left join u on 1 = 1",
                "z",
                "t.v",
            ),
            ("select a as z from t union all select b from u", "z", "t.a u.b"),
            ("select cast(a as date), (select max(v) from u) from t", "other", "u.v"),
            ("select 'x' as z, 1 from t", "z", ""),
            ("select b.* from t a, \"U\" b order by 1", "z", "U.z"),
            ("with t as (select a from t) select extract(year from a) z from t", "z", "t.a"),
        ] {
            let found = super::column(sql, Some(name), 1)
                .map(|found| found.sources)
                .unwrap_or_else(|| [Default::default()].into());
            let found: Vec<String> = found.iter().map(|(table, column)| format!("{table}.{column}")).collect();
            assert_eq!(found.join(" "), expected, "{sql}");
        }
    }

    #[test]
    fn a_row_is_followed_into_its_statement() {
        for (sql, expected) in [
            ("insert into t (p, q, r) values (:b, ORCHESTRATE.A + :b, sysdate)", "t.p[1] t.q[0, 1]"),
            ("update s.t set p = ?, t.q = f(?, 1) where k = 1; delete from u", "s.t.p[0] s.t.q[1]"),
        ] {
            let shown = |own: &super::Assigned| format!("{}.{}{:?}", own.table, own.column, own.sources);
            assert_eq!(Vec::from_iter(super::assignments(sql, &["a", "b"]).iter().map(shown)).join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_text_makes_it_panic(sql in "((select|from|with|recursive|as|union|all|join|top|insert into|values|set|[(),;*?:=]|[ab]|a\\.|'é') ){0,24}") {
            super::column(&sql, Some("a"), 1);
            super::assignments(&sql, &["a"]);
        }
    }
}
