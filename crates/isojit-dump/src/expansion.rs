//! The expansion tree: what a compiler inlined, and where.

use crate::Escaped;
use serde::{Deserialize, Serialize};
use std::fmt::Write;

/// The most expansions that a tree keeps, and the deepest indentation that it prints.
const MOST: usize = 1 << 20;
const DEEPEST: usize = 256;
/// A file's name is sent once, and printed for each call in it. So only this much of its end is.
const LONGEST_FILE: usize = 256;

/// One call that a compiler expanded, or the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Expansion {
    /// The number of the expansion that has the call. They are numbered from 0 as they are reported.
    pub parent: Option<u32>,
    /// The call's position in the parent.
    pub position: u32,
    /// The callee's class.
    pub class: Option<String>,
    /// The callee's name.
    pub name: String,
    /// The callee's file.
    pub file: Option<String>,
    /// The callee's line.
    pub line: Option<u32>,
    /// The call's line, in the parent's file.
    pub call_line: Option<u32>,
    /// The receiver's type, if the receiver is a known constant.
    pub receiver: Option<String>,
}

impl Expansion {
    /// A root. Set the other fields as far as they are known.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Makes it the call at `position` in `parent`.
    #[must_use]
    pub fn called_from(self, parent: u32, position: u32) -> Self {
        Self { parent: Some(parent), position, ..self }
    }
}

/// How to print an [`ExpansionTree`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TreeStyle {
    sources: bool,
    constant_receivers_only: bool,
}

impl TreeStyle {
    /// Shows each call's place and each callee's.
    pub fn sources(self, sources: bool) -> Self {
        Self { sources, ..self }
    }

    /// Keeps only the expansions with a constant receiver, which in an AST interpreter are the nodes.
    pub fn constant_receivers_only(self, constant_receivers_only: bool) -> Self {
        Self { constant_receivers_only, ..self }
    }
}

/// The expansions of one attempt, up to its end or its crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ExpansionTree(Vec<Expansion>);

/// Adds an encoded expansion. It is false if that is damaged. One whose parent is unknown becomes a root.
pub fn grow(tree: &mut ExpansionTree, encoded: &[u8]) -> bool {
    let Ok(mut expansion) = postcard::from_bytes::<Expansion>(encoded) else { return false };
    expansion.parent = expansion.parent.filter(|&parent| (parent as usize) < tree.0.len());
    if tree.0.len() < MOST && tree.0.try_reserve(1).is_ok() {
        tree.0.push(expansion);
    }
    true
}

fn simple(name: &str) -> &str {
    let name = name.rsplit("::").next().unwrap_or(name);
    name.rsplit(['.', '$']).next().unwrap_or(name)
}

fn source(file: Option<&String>, line: Option<u32>) -> String {
    let file =
        file.map(|file| &file[file.ceil_char_boundary(file.len().saturating_sub(LONGEST_FILE))..]);
    match (file, line) {
        (Some(file), Some(line)) => format!("({file}:{line})"),
        (Some(file), None) => format!("({file})"),
        (None, _) => "(Unknown Source)".into(),
    }
}

impl ExpansionTree {
    /// In the order in which they were reported, so a parent comes before its children.
    pub fn expansions(&self) -> &[Expansion] {
        &self.0
    }

    /// The tree as text, under a heading with `name`. Control characters are escaped.
    pub fn print(&self, name: &str, style: TreeStyle) -> String {
        let mut text = String::new();
        let mut put = |line: String| _ = writeln!(text, "{}", Escaped(&line));
        put(format!("Expansion tree for {name}:"));
        let mut order: Vec<usize> = (0..self.0.len()).collect();
        order.sort_by_key(|&index| self.0[index].position);
        let (mut children, mut pending) = (vec![Vec::new(); self.0.len()], Vec::new());
        for index in order.into_iter().rev() {
            match self.0[index].parent {
                Some(parent) => children[parent as usize].push(index),
                None => pending.push((index, 0)),
            }
        }
        while let Some((index, depth)) = pending.pop() {
            let shown = !style.constant_receivers_only || self.0[index].receiver.is_some();
            if shown {
                put(self.line(&self.0[index], depth, style.sources));
            }
            pending
                .extend(children[index].iter().map(|&child| (child, depth + usize::from(shown))));
        }
        text
    }

    fn line(&self, expansion: &Expansion, depth: usize, sources: bool) -> String {
        let mut line = "  ".repeat(depth.min(DEEPEST));
        if let Some(parent) = expansion.parent.filter(|_| sources) {
            line += &source(self.0[parent as usize].file.as_ref(), expansion.call_line);
        }
        line.push(' ');
        if let Some(class) = expansion.class.as_deref().map(simple) {
            let _ = match expansion
                .receiver
                .as_deref()
                .map(simple)
                .filter(|receiver| *receiver != class)
            {
                Some(receiver) => write!(line, "{class}<{receiver}>."),
                None => write!(line, "{class}."),
            };
        }
        line += &expansion.name;
        if sources {
            line += &source(expansion.file.as_ref(), expansion.line);
        }
        line
    }
}
