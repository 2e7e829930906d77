//! The tables and procedures that SQL names. It goes by keywords, so that it needs to know no dialect.

use tutti_connectors::database::words;
use tutti_stages::{Access, Resource, Use};

/// What may follow a table, or a keyword that is usually followed by one, without being a name.
pub const KEYWORDS: &str = "select from where group order having union intersect except minus join inner left right full \
    cross natural outer on using set values with as limit fetch for connect start when then begin end declare if null \
    qualify sample window lateral table of nowait skip insert update delete merge immediate dual commit rollback \
    transaction tran atomic try catch return";

pub fn uses(sql: &str) -> Vec<Use> {
    let tokens = words(sql);
    let is = |at: usize, words: &str| {
        tokens.get(at).is_some_and(|token| words.split(' ').any(|word| token.eq_ignore_ascii_case(word)))
    };
    let is_name = |at: usize| tokens.get(at).is_some_and(|token| token.starts_with(starts_name)) && !is(at, KEYWORDS);
    let defined: std::collections::HashSet<String> = (1..tokens.len())
        .filter(|&at| is(at - 1, "with recursive ,") && is(at + 1, "as") && is(at + 2, "("))
        .map(|at| tokens[at].to_lowercase())
        .collect();
    let mut found = Vec::new();
    // For each open parenthesis: whether it holds a statement, and whether a comma there comes before a table.
    let mut levels = vec![(true, false)];
    for at in 0..tokens.len() {
        let after = |words| at > 0 && is(at - 1, words);
        let depth = levels.len() - 1;
        let (is_statement, in_list) = levels[depth];
        let mut next = at + 1;
        while is(next, "if not exists only") {
            next += 1;
        }
        let is_call = is(next + 1, "(");
        let used = match tokens[at].to_lowercase().as_str() {
            "(" => {
                // It may start a group of joined tables.
                let is_group = (after("from , (") && in_list) || after("join");
                levels.push((false, is_group));
                (is_group && !is_call && !is(next, "sel")).then_some((Access::Reads, Resource::Table))
            }
            ")" => {
                levels.truncate(depth.max(1));
                None
            }
            "select" | "where" | "group" | "order" | "having" | "set" | "values" | "connect" | "qualify" => {
                levels[depth] = (true, false);
                None
            }
            // Teradata's spelling.
            "sel" if after("(") => {
                levels[depth] = (true, false);
                None
            }
            "from" if after("delete") => Some((Access::Writes, Resource::Table)),
            "from" if is_statement && !after("distinct") => {
                levels[depth].1 = true;
                (!is_call).then_some((Access::Reads, Resource::Table))
            }
            "," if in_list && !is_call => Some((Access::Reads, Resource::Table)),
            "join" | "using" if !is_call => Some((Access::Reads, Resource::Table)),
            "into" if after("insert merge ignore all replace upsert") => Some((Access::Writes, Resource::Table)),
            "update" | "delete" | "truncate" if !after("for do on key then") => Some((Access::Writes, Resource::Table)),
            "table" if !is(next, "(") => Some((Access::Writes, Resource::Table)),
            "call" | "exec" | "execute" => Some((Access::Runs, Resource::Procedure)),
            word @ ("begin" | ";") => {
                levels[depth].1 = false;
                (is_call || (word == "begin" && is(next + 1, ";"))).then_some((Access::Runs, Resource::Procedure))
            }
            _ => None,
        };
        if let Some((access, resource)) =
            used.filter(|_| is_name(next) && !defined.contains(&tokens[next].to_lowercase()))
        {
            found.push(Use::new(access, resource, &unquoted(tokens[next])));
        }
    }
    found
}

pub fn unquoted(name: &str) -> String {
    name.replace(['"', '`', '[', ']'], "")
}

pub fn starts_name(c: char) -> bool {
    c.is_alphabetic() || "_$#\"`[".contains(c)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_found_in_any_dialect() {
        for (sql, named) in [
            (
                "select a, b from s.t x, \"U\".\"v w\" y join [dbo].[z] on x.a = y.a order by a, b",
                "Reads s.t, Reads U.v w, Reads dbo.z",
            ),
            ("with c as (select * from t) select extract(year from d), 'from x' from c -- from y", "Reads t"),
            ("select * from (select a, b from t) q, u where a is distinct from b for update", "Reads t, Reads u"),
            ("insert into ${schema}.t (a, b) select 1, 2 from dual; delete from u", "Writes ${schema}.t, Writes u"),
            ("merge into t using s on (a = b) when matched then update set a = 1", "Writes t, Reads s"),
            ("truncate table t; drop table if exists u; update v set a = 1, b = 2", "Writes t, Writes u, Writes v"),
            ("BEGIN pkg.load(:a); tidy(1); COMMIT; END;", "Runs pkg.load, Runs tidy"),
            ("{call p(?)}; EXEC dbo.q 1; execute immediate 'x'", "Runs p, Runs dbo.q"),
            (
                "select * from ((a join b on (a.x = b.x)) join (c join d on x) on y), (sel 1 from e) f",
                "Reads a, Reads b, Reads c, Reads d, Reads e",
            ),
            (
                "select * from t join u using (x, y), (values (n, m)) v; insert or replace into w values (1)",
                "Reads t, Reads u, Writes w",
            ),
            ("select ') é /* from", ""),
        ] {
            let found: Vec<_> =
                super::uses(sql).iter().map(|used| format!("{:?} {}", used.access, used.name)).collect();
            assert_eq!(found.join(", "), named, "{sql}");
        }
    }
}
