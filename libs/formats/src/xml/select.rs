//! Following paths through a tree.

use super::path::{Filter, Path, Step};
use super::tree::{DOCUMENT, Tree};

/// A path whose names are a tree's numbers.
pub struct Route {
    pub path: Path,
    pub steps: Vec<Step<u32>>,
}

fn numbered(step: &Step<String>, tree: &mut Tree) -> Step<u32> {
    let [name, namespace] = [&step.name, &step.namespace].map(|name| name.as_ref().map(|name| tree.number(name)));
    let filter = step.filter.as_ref().map(|filter| match filter {
        &Filter::Nth(nth) => Filter::Nth(nth),
        Filter::Equals(tested, value) => Filter::Equals(Box::new(numbered(tested, tree)), value.clone()),
    });
    Step { name, namespace, is_attribute: step.is_attribute, filter }
}

impl Step<u32> {
    /// Leaving aside its place among its siblings.
    #[inline]
    fn matches(&self, tree: &Tree, node: usize) -> bool {
        let own = &tree.nodes[node];
        self.name.is_none_or(|name| name == own.name)
            && own.is_attribute == self.is_attribute
            && self.namespace.is_none_or(|namespace| namespace == own.namespace)
            && (self.filter.is_none() || self.passes(tree, node))
    }

    fn passes(&self, tree: &Tree, node: usize) -> bool {
        let Some(Filter::Equals(tested, value)) = &self.filter else { return true };
        let mut candidates =
            tree.children(node).take_while(|&child| !tested.is_attribute || tree.nodes[child].is_attribute);
        candidates.any(|child| {
            let (bytes, text) = tree.text(child);
            tested.matches(tree, child) && bytes[text] == *value.as_bytes()
        })
    }
}

impl Route {
    pub fn new(path: &Path, tree: &mut Tree) -> Self {
        Self { path: path.clone(), steps: path.steps.iter().map(|step| numbered(step, tree)).collect() }
    }

    pub fn may_leave_record(&self) -> bool {
        self.path.up > 0 || self.path.from_root
    }

    /// Whether an element is a record, if this is the path of one.
    pub fn ends_at(&self, tree: &Tree, mut node: usize) -> bool {
        for step in self.steps.iter().rev() {
            if node == DOCUMENT || !step.matches(tree, node) {
                return false;
            }
            node = tree.nodes[node].parent as usize;
        }
        !self.path.from_root || node == DOCUMENT
    }

    /// The record or the ancestor of it that the path turns down from, and the steps from there. A path from the root
    /// keeps to the record's own ancestors as long as they match.
    #[inline]
    pub fn anchor(&self, tree: &Tree, record: usize) -> (usize, &[Step<u32>]) {
        let mut ancestors =
            std::iter::successors(Some(record), |&node| (node != DOCUMENT).then(|| tree.nodes[node].parent as usize));
        if !self.path.from_root {
            return (ancestors.nth(self.path.up).unwrap_or(DOCUMENT), &self.steps);
        }
        let line: Vec<usize> = ancestors.collect();
        let follows = |&(step, &node): &(&Step<u32>, &usize)| {
            step.matches(tree, node) && !matches!(step.filter, Some(Filter::Nth(_)))
        };
        let shared = self.steps.iter().zip(line.iter().rev().skip(1)).take_while(follows).count();
        (line[line.len() - 1 - shared], &self.steps[shared..])
    }
}

/// Adds the nodes that `steps` lead to.
pub fn select(tree: &Tree, from: usize, steps: &[Step<u32>], found: &mut Vec<usize>) {
    let Some((step, rest)) = steps.split_first() else { return found.push(from) };
    let candidates =
        tree.candidates(from, step.name).take_while(|&child| !step.is_attribute || tree.nodes[child].is_attribute);
    for (child, nth) in candidates.filter(|&child| step.matches(tree, child)).zip(1..) {
        if !matches!(step.filter, Some(Filter::Nth(wanted)) if wanted != nth) {
            select(tree, child, rest, found);
        }
    }
}

/// Adds the elements of that name; failing those the attribute; failing that either, in any case.
pub fn select_named(tree: &Tree, from: usize, name: u32, found: &mut Vec<usize>) {
    let start = found.len();
    found.extend(tree.candidates(from, Some(name)).filter(|&child| tree.nodes[child].name == name));
    if found.len() == start {
        let folded = tree.names[name as usize].folded;
        found.extend(tree.candidates(from, Some(name)).filter(|&child| tree.name_of(child).folded == folded));
    }
    if found.len() > start + 1 && tree.nodes[found[start]].is_attribute && !tree.nodes[found[start + 1]].is_attribute {
        found.remove(start);
    }
}
