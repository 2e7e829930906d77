//! The part of a document that is still needed: the open elements, and what paths may yet ask for.
//!
//! Nodes stand in the order of the document, each element before its attributes and its children, so that dropping
//! the element that has just closed is one truncation.

use std::ops::Range;

use quick_xml::events::BytesStart;
use tutti_record::Result;

use super::tokens::{Tokens, local};

pub const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";
const SCHEMA_HINTS: [&str; 2] = ["schemaLocation", "noNamespaceSchemaLocation"];
/// The node that holds the root element.
pub const DOCUMENT: usize = 0;
const NO_NAME: u32 = 0;
const MAX_NODES: usize = 4_000_000;
const MAX_NAME_BYTES: usize = 4 << 20;
const MAX_PREFIXES: usize = 1000;
/// The children of an element with no more descendants are searched one by one.
const FEW_NODES: usize = 24;

#[derive(Clone, Default)]
pub struct Node {
    pub name: u32,
    pub namespace: u32,
    pub parent: u32,
    /// The node after its last descendant; 0 while it is open.
    end: u32,
    /// An attribute's is among the values. An element's includes that of its descendants.
    text: Range<u32>,
    values_before: u32,
    by_name_before: u32,
    /// Its part of `by_name`, if it is closed and large.
    by_name: Range<u32>,
    pub is_attribute: bool,
    pub is_nil: bool,
    pub has_children: bool,
    /// Of its own, and not blank.
    pub has_text: bool,
}

#[derive(Clone, Default)]
pub struct Name {
    pub text: String,
    /// The number of the same name in lower case.
    pub folded: u32,
    pub is_in_document: bool,
}

pub struct Tree {
    pub nodes: Vec<Node>,
    /// The innermost open element.
    pub current: usize,
    pub names: Vec<Name>,
    numbers: hashbrown::HashMap<String, u32>,
    name_bytes: usize,
    texts: Vec<u8>,
    values: Vec<u8>,
    /// Children with their folded names, sorted, so that a record of many columns is not searched once for each.
    by_name: Vec<(u32, u32)>,
    /// The element that declared each prefix in scope, the prefix, and its namespace.
    prefixes: Vec<(usize, u32, u32)>,
}

impl Tree {
    pub fn new() -> Self {
        let (names, numbers, texts, values, prefixes) = Default::default();
        let mut tree = Self {
            nodes: vec![Node::default()],
            current: DOCUMENT,
            names,
            numbers,
            name_bytes: 0,
            texts,
            values,
            by_name: Vec::new(),
            prefixes,
        };
        let [_, xml, namespace] = ["", "xml", XML_NAMESPACE].map(|name| tree.number(name));
        tree.prefixes.push((DOCUMENT, xml, namespace));
        tree
    }

    #[inline]
    pub fn number(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| self.add_name(name))
    }

    fn add_name(&mut self, name: &str) -> u32 {
        let number = self.names.len() as u32;
        self.name_bytes += name.len() + 16;
        self.numbers.insert(name.to_owned(), number);
        self.names.push(Name { text: name.to_owned(), folded: number, is_in_document: false });
        self.names[number as usize].folded = self.number(&name.to_ascii_lowercase());
        number
    }

    pub fn name_of(&self, node: usize) -> &Name {
        &self.names[self.nodes[node].name as usize]
    }

    /// The bytes that hold a closed node's text, and its place in them.
    #[inline]
    pub fn text(&self, node: usize) -> (&[u8], Range<usize>) {
        let Node { text, is_attribute, .. } = &self.nodes[node];
        (if *is_attribute { &self.values } else { &self.texts }, text.start as usize..text.end as usize)
    }

    pub fn is_open(&self, node: usize) -> bool {
        self.nodes[node].end == 0
    }

    #[inline]
    pub fn end_of(&self, node: usize) -> usize {
        if self.is_open(node) { self.nodes.len() } else { self.nodes[node].end as usize }
    }

    /// Its attributes, and then its elements.
    #[inline]
    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> {
        let end = self.end_of(node);
        let within = move |child| (child < end).then_some(child);
        std::iter::successors(within(node + 1), move |&child| within(self.end_of(child)))
    }

    /// Some of its children, in their order, which include all that have this name in any case.
    #[inline]
    pub fn candidates(&self, node: usize, name: Option<u32>) -> impl Iterator<Item = usize> {
        let Range { start, end } = self.nodes[node].by_name;
        let mut alike = name.filter(|_| start < end).map(|name| {
            let (sorted, folded) = (&self.by_name[start as usize..end as usize], self.names[name as usize].folded);
            sorted[sorted.partition_point(|child| child.0 < folded)..].iter().take_while(move |child| child.0 == folded)
        });
        let mut all = self.children(node);
        std::iter::from_fn(move || match &mut alike {
            Some(alike) => alike.next().map(|child| child.1 as usize),
            None => all.next(),
        })
    }

    pub fn held_bytes(&self) -> usize {
        self.texts.len() + self.values.len()
    }

    fn resolve(&mut self, name: &str, is_attribute: bool) -> (u32, u32) {
        let (own, prefix) = (local(name), name.len() - local(name).len());
        let (number, prefix) = (self.number(own), if prefix == 0 { NO_NAME } else { self.number(&name[..prefix - 1]) });
        self.names[number as usize].is_in_document = true;
        let declared = self.prefixes.iter().rev().find(|(_, known, _)| *known == prefix);
        (
            number,
            declared.filter(|_| prefix != NO_NAME || !is_attribute).map_or(NO_NAME, |&(_, _, namespace)| namespace),
        )
    }

    pub fn open(&mut self, tag: &BytesStart, tokens: &mut Tokens) -> Result<()> {
        let (element, at) = (self.nodes.len(), self.texts.len() as u32);
        self.nodes[self.current].has_children = true;
        let (parent, values_before, by_name_before) =
            (self.current as u32, self.values.len() as u32, self.by_name.len() as u32);
        self.nodes.push(Node { parent, text: at..at, values_before, by_name_before, ..Node::default() });
        self.current = element;
        if !tag.attributes_raw().is_empty() {
            self.add_attributes(tag, tokens)?;
        }
        (self.nodes[element].name, self.nodes[element].namespace) = self.resolve(tag.name().0, false);
        self.check_limits(tokens)
    }

    fn add_attributes(&mut self, tag: &BytesStart, tokens: &mut Tokens) -> Result<()> {
        let (element, may_declare) = (self.current, tag.attributes_raw().contains("xmlns"));
        // A prefix may be declared after the attribute that uses it.
        for declarations in [true, false].into_iter().skip(usize::from(!may_declare)) {
            for attribute in tag.attributes().with_checks(false) {
                let attribute = attribute.map_err(|cause| tokens.explain(cause))?;
                let (key, value) = (attribute.key.0, tokens.value(&attribute)?);
                match (key.strip_prefix("xmlns:").or((key == "xmlns").then_some("")), declarations) {
                    (Some(prefix), true) => {
                        let declared = (element, self.number(prefix), self.number(&value));
                        self.prefixes.push(declared);
                    }
                    (None, false) if key.ends_with(":nil") => {
                        self.nodes[element].is_nil = matches!(&*value, "true" | "1")
                    }
                    (None, false) if !SCHEMA_HINTS.contains(&local(key)) => {
                        let ((name, namespace), start) = (self.resolve(key, true), self.values.len() as u32);
                        self.values.extend_from_slice(value.as_bytes());
                        let (text, end, parent) =
                            (start..self.values.len() as u32, self.nodes.len() as u32 + 1, element as u32);
                        self.nodes.push(Node {
                            name,
                            namespace,
                            parent,
                            end,
                            text,
                            is_attribute: true,
                            has_text: true,
                            ..Node::default()
                        });
                    }
                    _ => {}
                }
                self.check_limits(tokens)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn check_limits(&self, tokens: &mut Tokens) -> Result<()> {
        let excess = match () {
            () if self.nodes.len() > MAX_NODES => {
                format!("a record needs more than the limit of {MAX_NODES} elements and attributes")
            }
            () if self.name_bytes > MAX_NAME_BYTES => {
                format!("the document's different names exceed the limit of {} MiB", MAX_NAME_BYTES >> 20)
            }
            () if self.prefixes.len() > MAX_PREFIXES => {
                format!("more prefixes are declared than the limit of {MAX_PREFIXES}")
            }
            () => return Ok(()),
        };
        Err(tokens.error(excess).help("check that `record` names the repeating element"))
    }

    #[inline]
    pub fn add_text(&mut self, text: &str) {
        self.nodes[self.current].has_text |= !text.trim_ascii_start().is_empty();
        self.texts.extend_from_slice(text.as_bytes());
    }

    /// Closes the current element, and returns it.
    #[inline]
    pub fn close(&mut self) -> usize {
        let (element, end) = (self.current, self.nodes.len() as u32);
        let node = &mut self.nodes[element];
        (node.end, node.text.end, self.current) = (end, self.texts.len() as u32, node.parent as usize);
        while self.prefixes.pop_if(|(owner, ..)| *owner == element).is_some() {}
        if end as usize - element > FEW_NODES {
            self.sort_children(element);
        }
        element
    }

    fn sort_children(&mut self, element: usize) {
        let mut by_name = std::mem::take(&mut self.by_name);
        let start = by_name.len();
        by_name.extend(self.children(element).map(|child| (self.name_of(child).folded, child as u32)));
        by_name[start..].sort_unstable();
        self.nodes[element].by_name = start as u32..by_name.len() as u32;
        self.by_name = by_name;
    }

    /// Drops a document that has been read to its end. The names keep their numbers.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.push(Node::default());
        self.texts.clear();
        self.values.clear();
        self.by_name.clear();
    }

    /// Drops the element that was closed last.
    pub fn discard(&mut self, element: usize) {
        self.texts.truncate(self.nodes[element].text.start as usize);
        self.values.truncate(self.nodes[element].values_before as usize);
        self.by_name.truncate(self.nodes[element].by_name_before as usize);
        self.nodes.truncate(element);
    }
}
