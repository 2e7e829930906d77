//! DataStage's configuration syntax.
//!
//! ```text
//! { node "name" { fastname "host"  pools "" "big"  resource scratchdisk "/path" { pools "sort" } } }
//! ```

use std::ops::Range;

use tutti_record::{Error, Place, Result, suggest_near};

use super::{Configuration, Disk, Node, default_pools};
use crate::SourceFile;

const NODE_ITEMS: [&str; 4] = ["fastname", "pools", "resource", "pool"];

pub fn parse(source: &SourceFile) -> Result<Configuration> {
    let mut parser = Parser { source, token: 0..0 };
    parser.advance()?;
    parser.expect(&["{"])?;
    let mut nodes = Vec::new();
    while parser.expect(&["node", "}"])? == "node" {
        nodes.push(parser.node()?);
    }
    if !parser.token.is_empty() {
        return Err(parser.error("text follows the configuration's closing brace"));
    }
    Ok(Configuration { nodes })
}

struct Parser<'a> {
    source: &'a SourceFile,
    /// The next token: a brace, a word or a string with its quotes. Empty at the end.
    token: Range<usize>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        &self.source.text[self.token.clone()]
    }

    fn advance(&mut self) -> Result<&'a str> {
        let (text, passed) = (&self.source.text, self.peek());
        loop {
            let rest = text[self.token.end..].trim_start();
            let start = text.len() - rest.len();
            self.token = start..start;
            let length = if let Some(comment) = rest.strip_prefix("/*") {
                comment.find("*/").ok_or_else(|| self.error("this comment is never closed"))? + 4
            } else if let Some(string) = rest.strip_prefix('"') {
                let end = string.find(['"', '\n']).filter(|&end| string[end..].starts_with('"'));
                end.ok_or_else(|| self.error("this quote is never closed"))? + 2
            } else {
                let ends_word =
                    |&(at, c): &(usize, char)| c.is_whitespace() || "{}\"".contains(c) || rest[at..].starts_with("/*");
                rest.char_indices().find(ends_word).map_or(rest.len(), |(end, _)| end.max(1))
            };
            self.token.end += length;
            if !rest.starts_with("/*") {
                return Ok(passed);
            }
        }
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        let before = &self.source.text[..self.token.start];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let (file, line) = (self.source.name.as_str().into(), before.matches('\n').count() + 1);
        Error::invalid(message).at(Place { file, line, column, bytes: self.token.clone() })
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = if self.token.is_empty() { "the end of the file".into() } else { format!("`{}`", self.peek()) };
        self.error(format!("expected {expected}, but found {found}"))
    }

    /// Takes the next token, which must be one of `choices` in any case.
    fn expect(&mut self, choices: &[&'static str]) -> Result<&'static str> {
        if let Some(choice) = choices.iter().find(|choice| choice.eq_ignore_ascii_case(self.peek())) {
            return self.advance().map(|_| *choice);
        }
        let mut error = self.unexpected(&format!("`{}`", choices.join("` or `")));
        error.help = suggest_near(self.peek(), choices);
        Err(error)
    }

    fn name(&mut self) -> Result<String> {
        if ["", "{", "}"].contains(&self.peek()) {
            return Err(self.unexpected("a name in quotes"));
        }
        Ok(self.advance()?.trim_matches('"').to_owned())
    }

    fn pools(&mut self) -> Result<Vec<String>> {
        let mut pools = vec![self.name()?];
        while !["", "{", "}"].iter().chain(&NODE_ITEMS).any(|word| word.eq_ignore_ascii_case(self.peek())) {
            pools.push(self.name()?);
        }
        Ok(pools)
    }

    fn node(&mut self) -> Result<Node> {
        let (mut node, mut pools) = (Node::named(self.name()?), Vec::new());
        self.expect(&["{"])?;
        loop {
            match self.expect(&["fastname", "pools", "resource", "pool", "}"])? {
                "fastname" => node.host = self.name()?,
                "resource" => {
                    match self.expect(&["disk", "scratchdisk", "DB2", "INFORMIX", "ORACLE", "sasworkdisk"])? {
                        "disk" => node.disks.push(self.resource()?),
                        "scratchdisk" => node.scratch.push(self.resource()?),
                        _ => drop(self.resource()?),
                    }
                }
                "}" => return Ok(if pools.is_empty() { node } else { Node { pools, ..node } }),
                _ => pools.extend(self.pools()?),
            }
        }
    }

    fn resource(&mut self) -> Result<Disk> {
        let (path, mut pools) = (self.name()?.into(), Vec::new());
        if self.peek() == "{" {
            self.advance()?;
            while self.expect(&["pools", "pool", "}"])? != "}" {
                pools.extend(self.pools()?);
            }
        }
        Ok(Disk { path, pools: if pools.is_empty() { default_pools() } else { pools } })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parsed(text: &str) -> Result<Configuration> {
        Configuration::parse(&SourceFile { name: "nodes".into(), text: text.into() })
    }

    #[test]
    fn both_syntaxes_say_the_same() {
        let apt = parsed(
            r#"/* two nodes */ { node one { fastname "a" pools "default" "big"
                 resource disk "C:/data" {} resource scratchdisk "/fast" {pool "sort"} resource scratchdisk "/slow" {}
                 resource ORACLE "x" {} }
               node "two"/**/{ } }"#,
        );
        let yaml = parsed(
            "nodes:\n- {name: one, host: a, pools: [default, big], disks: ['C:/data'], \
             scratch: [{path: /fast, pools: [sort]}, /slow]}\n- name: two",
        );
        let configuration = apt.unwrap();
        assert_eq!(configuration, yaml.unwrap());
        assert_eq!(configuration.nodes[0].scratch_for("sort"), [std::path::Path::new("/fast")]);
        assert_eq!(configuration.nodes[0].scratch_for("buffer"), [std::path::Path::new("/slow")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_error_points_inside_any_text(text in r#"\{( node a \{|node|pools|resource disk|[{}"é \n]|/\*|\*/){0,20}"#) {
            if let Some(place) = parsed(&text).err().and_then(|error| error.place.clone()) {
                prop_assert!(text.get(place.bytes).is_some());
            }
        }
    }
}
