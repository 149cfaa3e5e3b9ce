//! What an isolate sends, and where each graph belongs.

use crate::DumpGraph;
use isojit_channel::can_allocate;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

const DEEPEST: usize = 1024;
/// The names and methods of all open scopes. A scope that would pass it is kept under a short name.
const OPEN_BYTES: usize = 16 << 20;
const SHORT_NAME: usize = 256;
/// An item's bytes, once it is decoded and encoded for a viewer, over those that came.
const GROWTH: usize = 32;
const TOP_SCOPE: &str = "Top Scope";

/// The method that a scope is about.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[must_use]
pub struct ScopeMethod {
    pub(crate) class: String,
    pub(crate) name: String,
    pub(crate) modifiers: String,
    pub(crate) code: Option<Vec<u8>>,
}

impl ScopeMethod {
    /// A method of `class`, which may be empty.
    pub fn new(class: impl Into<String>, name: impl Into<String>) -> Self {
        Self { class: class.into(), name: name.into(), ..Self::default() }
    }

    /// Sets words such as `public static`.
    pub fn modifiers(mut self, modifiers: impl Into<String>) -> Self {
        self.modifiers = modifiers.into();
        self
    }

    /// Sets its bytecode.
    pub fn code(mut self, code: impl Into<Vec<u8>>) -> Self {
        self.code = Some(code.into());
        self
    }
}

/// One step of an attempt's dumping. Its encoding is part of isojit's protocol.
#[derive(Serialize, Deserialize)]
pub enum Item<'a> {
    /// A scope begins.
    Open(Cow<'a, str>, Option<Cow<'a, ScopeMethod>>),
    /// The innermost scope ends.
    Close,
    /// A graph and its title.
    Graph(Cow<'a, str>, Cow<'a, DumpGraph>),
    /// A graph that could not be sent, and why.
    Lost(Cow<'a, str>),
}

impl Item<'_> {
    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data always encodes")
    }
}

pub(crate) struct Scope {
    /// Its place in the scope around it. The outermost has the compilation's id.
    pub index: u64,
    pub name: String,
    pub method: Option<ScopeMethod>,
    /// The compiler did not open it.
    implied: bool,
    bytes: usize,
    items: u64,
    graphs: u32,
}

/// A checked graph, with its place.
pub struct Placed<'a> {
    pub(crate) scopes: &'a [Scope],
    /// Among the graphs and scopes of its scope.
    pub(crate) index: u64,
    /// Among the graphs of its scope.
    pub(crate) id: u32,
    pub(crate) title: String,
    pub(crate) graph: DumpGraph,
}

/// The open scopes of one attempt.
///
/// Only one scope can have the compilation's id, so the first stays open, around any later ones.
pub struct Scopes {
    compilation: u64,
    stack: Vec<Scope>,
    /// How many scopes the compiler has open. Those past `DEEPEST` are only counted.
    depth: usize,
}

impl Scopes {
    /// None is open yet.
    pub fn new(compilation: u64) -> Self {
        Self { compilation, stack: Vec::new(), depth: 0 }
    }

    /// Follows an encoded [`Item`]. It gives a graph, or why one is lost.
    pub fn follow(&mut self, encoded: &[u8]) -> Result<Option<Placed<'_>>, String> {
        if encoded.len() > 64 << 10 && !can_allocate(encoded.len() * GROWTH) {
            return Err("the host has no memory for it".into());
        }
        match postcard::from_bytes(encoded)
            .map_err(|_| "it is damaged, or its properties nest too deeply")?
        {
            Item::Open(name, method) => {
                self.depth += 1;
                let fits = self.stack.iter().map(|it| it.bytes).sum::<usize>() + encoded.len()
                    <= OPEN_BYTES;
                match (self.depth <= DEEPEST, fits) {
                    (true, true) => {
                        self.push(name.into_owned(), method.map(Cow::into_owned), false)
                    }
                    (true, false) => {
                        self.push(name[..name.floor_char_boundary(SHORT_NAME)].into(), None, false)
                    }
                    (false, _) => {}
                }
            }
            Item::Close => {
                if (1..=DEEPEST).contains(&self.depth) && self.stack.len() > 1 {
                    self.stack.pop();
                }
                self.depth = self.depth.saturating_sub(1);
            }
            Item::Lost(reason) => return Err(reason.into_owned()),
            Item::Graph(title, graph) => {
                let mut graph = graph.into_owned();
                graph.check().map_err(|flaw| format!("in {title:?}, {flaw}"))?;
                if self.depth == 0 && !self.stack.last().is_some_and(|scope| scope.implied) {
                    self.push(TOP_SCOPE.into(), None, true);
                }
                let scope = self.stack.last_mut().expect("a scope is open");
                let (index, id) = (scope.items, scope.graphs);
                (scope.items, scope.graphs) = (index + 1, id.wrapping_add(1));
                return Ok(Some(Placed {
                    scopes: &self.stack,
                    index,
                    id,
                    title: title.into_owned(),
                    graph,
                }));
            }
        }
        Ok(None)
    }

    fn push(&mut self, name: String, method: Option<ScopeMethod>, implied: bool) {
        let index = self.stack.last_mut().map_or(self.compilation, |outer| {
            outer.items += 1;
            outer.items - 1
        });
        let of_method = |it: &ScopeMethod| {
            it.class.len()
                + it.name.len()
                + it.modifiers.len()
                + it.code.as_ref().map_or(0, Vec::len)
        };
        let bytes = name.len() + method.as_ref().map_or(0, of_method);
        self.stack.push(Scope { index, name, method, implied, bytes, items: 0, graphs: 0 });
    }
}

/// How many of `scopes` a stream has already announced, given the path that it is in.
pub(crate) fn shared_depth(path: &[u64], scopes: &[Scope]) -> usize {
    path.iter().zip(scopes).take_while(|(index, scope)| **index == scope.index).count()
}
