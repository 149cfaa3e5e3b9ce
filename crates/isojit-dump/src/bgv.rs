//! BGV 7.0, which IdealGraphVisualizer and Seafoam read. `docs/formats.md` has the format.

use crate::Property;
use crate::graph::{DumpGraph, NodeClass};
use crate::scopes::{Placed, ScopeMethod, shared_depth};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

const STRING: u8 = 1;
const ENUM: u8 = 2;
const CLASS: u8 = 3;
const METHOD: u8 = 4;
const NULL: u8 = 5;
const NODE_CLASS: u8 = 6;
const SIGNATURE: u8 = 8;

/// Some readers take 16-bit counts as signed. Ids stay below it too.
const COUNT_LIMIT: usize = 32_768;
/// Longer strings are rarely repeated, and remembering them would take memory without bound.
const LONGEST_POOLED: usize = 256;
/// The same for classes, whose identities hold all their edges.
const LONGEST_IDENTITY: usize = 1024;
/// For what is defined anew each time. Readers take a definition as they meet it, so one id will do.
const SCRATCH_ID: u16 = 0;

type Key = Arc<[u8]>;

#[derive(Default)]
pub(crate) struct Bgv {
    pub out: Vec<u8>,
    /// The scopes that are open.
    path: Vec<u64>,
    ids: HashMap<Key, u16>,
    /// What each id from 1 stands for. The oldest is reused first.
    owners: Vec<Key>,
    defined: usize,
    key: Vec<u8>,
}

/// Whether the format's 16-bit counts can hold the graph.
pub(crate) fn check(graph: &DumpGraph) -> Result<(), String> {
    let large = graph
        .nodes
        .iter()
        .find(|node| node.edges.len().max(node.properties.len() + 2) >= COUNT_LIMIT);
    large.map_or(Ok(()), |node| {
        Err(format!("node {} has more edges or properties than BGV can hold", node.id))
    })
}

impl Bgv {
    pub fn begin(&mut self) {
        self.out.extend(b"BIGV\x07\x00");
    }

    /// Closes scopes until `depth` are left.
    pub fn close_to(&mut self, depth: usize) {
        self.out.extend(self.path.drain(depth..).map(|_| 2));
    }

    pub fn graph(&mut self, placed: &Placed<'_>) {
        self.close_to(shared_depth(&self.path, placed.scopes));
        for scope in &placed.scopes[self.path.len()..] {
            self.path.push(scope.index);
            self.out.push(0);
            self.string(&scope.name);
            self.string(&scope.name);
            match &scope.method {
                Some(method) => self.method(method),
                None => self.out.push(NULL),
            }
            self.int(0);
            self.short(0);
        }
        self.out.push(1);
        self.int(placed.id);
        self.text("%s");
        self.int(1);
        self.value(&Property::Text(placed.title.clone()));
        self.short(0);
        self.nodes(&placed.graph);
        self.int(placed.graph.blocks.len() as u32);
        for block in &placed.graph.blocks {
            self.int(block.id);
            for ids in [&block.nodes, &block.successors] {
                self.int(ids.len() as u32);
                ids.iter().for_each(|&id| self.int(id));
            }
        }
    }

    fn nodes(&mut self, graph: &DumpGraph) {
        let keys: Vec<_> = graph
            .classes
            .iter()
            .map(|class| postcard::to_stdvec(class).expect("plain data always encodes"))
            .collect();
        let followers: HashSet<u32> = graph
            .nodes
            .iter()
            .flat_map(|node| {
                graph.classes[node.class].ports(false).flat_map(|(port, _)| node.targets(port))
            })
            .collect();
        self.int(graph.nodes.len() as u32);
        for node in &graph.nodes {
            let class = &graph.classes[node.class];
            self.int(node.id);
            self.pooled(NODE_CLASS, Some(&keys[node.class]), |bgv| bgv.node_class(class));
            self.out.push(followers.contains(&node.id).into());
            let category = class
                .category
                .map(|category| ("category", Property::Text(format!("{category:?}"))));
            let probability =
                node.probability.map(|probability| ("probability", Property::Float(probability)));
            self.short(node.properties.len() + category.iter().len() + probability.iter().len());
            let added = category.iter().chain(&probability).map(|(name, value)| (*name, value));
            for (name, value) in
                added.chain(node.properties.iter().map(|(name, value)| (name.as_str(), value)))
            {
                self.string(name);
                self.value(value);
            }
            for (number, port) in class.ports(true).chain(class.ports(false)) {
                if port.is_list {
                    self.short(node.targets(number).count());
                    node.targets(number).for_each(|id| self.int(id));
                } else {
                    self.int(node.targets(number).next().unwrap_or(u32::MAX));
                }
            }
        }
    }

    fn node_class(&mut self, class: &NodeClass) {
        self.class(&class.qualified_name);
        self.text(&class.name);
        for inputs in [true, false] {
            self.short(class.ports(inputs).count());
            for (_, port) in class.ports(inputs) {
                self.out.push(port.is_list.into());
                self.string(&port.name);
                port.input_type.iter().for_each(|name| self.input_type(name));
            }
        }
    }

    /// Input types are free text here, so each is the only value of an enum of its own.
    fn input_type(&mut self, name: &str) {
        self.pooled(ENUM, Some(name.as_bytes()), |bgv| {
            bgv.pooled(CLASS, None, |bgv| {
                bgv.text("InputType");
                bgv.out.push(1);
                bgv.int(1);
                bgv.string(name);
            });
            bgv.int(0);
        });
    }

    fn method(&mut self, method: &ScopeMethod) {
        // In the order of their bits.
        const MODIFIERS: [&str; 6] =
            ["public", "private", "protected", "static", "final", "synchronized"];
        self.pooled(METHOD, None, |bgv| {
            bgv.class(&method.class);
            bgv.string(&method.name);
            bgv.pooled(SIGNATURE, Some(&[]), |bgv| {
                bgv.short(0);
                bgv.string("V");
            });
            let bits = method
                .modifiers
                .split(' ')
                .filter_map(|word| MODIFIERS.iter().position(|known| *known == word));
            bgv.int(bits.fold(0, |all, bit| all | 1 << bit));
            bgv.int(method.code.as_ref().map_or(u32::MAX, |code| code.len() as u32));
            bgv.out.extend(method.code.iter().flatten());
        });
    }

    fn class(&mut self, name: &str) {
        self.pooled(CLASS, Some(name.as_bytes()), |bgv| {
            bgv.text(name);
            bgv.out.push(0);
        });
    }

    fn value(&mut self, value: &Property) {
        match *value {
            Property::Null => self.out.extend([0, NULL]),
            Property::Bool(value) => self.out.push(if value { 5 } else { 6 }),
            Property::Integer(value) => match i32::try_from(value) {
                Ok(small) => self.out.extend([1].into_iter().chain(small.to_be_bytes())),
                Err(_) => self.out.extend([2].into_iter().chain(value.to_be_bytes())),
            },
            Property::Float(value) => self.out.extend([3].into_iter().chain(value.to_be_bytes())),
            Property::List(ref items) => {
                self.out.extend([7, 0]);
                self.int(items.len() as u32);
                items.iter().for_each(|item| self.string(&item.to_text()));
            }
            _ => {
                self.out.push(0);
                self.string(&value.to_text());
            }
        }
    }

    fn string(&mut self, text: &str) {
        self.pooled(STRING, (text.len() <= LONGEST_POOLED).then_some(text.as_bytes()), |bgv| {
            bgv.text(text)
        });
    }

    /// Refers to the entry that `identity` names, or has `define` write it.
    fn pooled(&mut self, kind: u8, identity: Option<&[u8]>, define: impl FnOnce(&mut Self)) {
        let mut id = SCRATCH_ID;
        if let Some(identity) = identity.filter(|identity| identity.len() <= LONGEST_IDENTITY) {
            self.key.clear();
            self.key.push(kind);
            self.key.extend(identity);
            if let Some(&known) = self.ids.get(&self.key[..]) {
                self.out.push(kind);
                return self.short(known.into());
            }
            let (key, slot) = (Key::from(&self.key[..]), self.defined % (COUNT_LIMIT - 1));
            match self.owners.get_mut(slot) {
                Some(owner) => _ = self.ids.remove(&std::mem::replace(owner, key.clone())),
                None => self.owners.push(key.clone()),
            }
            (id, self.defined) = (slot as u16 + 1, self.defined + 1);
            self.ids.insert(key, id);
        }
        self.out.push(0);
        self.short(id.into());
        self.out.push(kind);
        define(self);
    }

    fn text(&mut self, text: &str) {
        let text = text.replace('\0', "\u{2400}");
        self.int(text.len() as u32);
        self.out.extend(text.as_bytes());
    }

    fn int(&mut self, value: u32) {
        self.out.extend(value.to_be_bytes());
    }

    fn short(&mut self, value: usize) {
        self.out.extend((value as u16).to_be_bytes());
    }
}
