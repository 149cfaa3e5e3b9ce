//! A Salver graph, cut down to what the page shows.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use std::collections::HashMap;

/// Larger graphs are listed instead of drawn.
const MOST_DRAWN: usize = 400;
const LONGEST_LABEL: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Salver<'a> {
    classes: Vec<Class>,
    nodes: Vec<Node>,
    /// Only a small graph's are looked at.
    #[serde(borrow)]
    edges: Vec<&'a RawValue>,
    blocks: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Class {
    id: u64,
    name: String,
    category: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    id: u64,
    class: u64,
    block: Option<i64>,
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    label: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    id: i64,
    nodes: Vec<u64>,
    successors: Vec<i64>,
}

/// Nodes are in columns, which pack better.
#[derive(Serialize)]
struct Body<'a> {
    labels: Vec<String>,
    /// Each node's block.
    homes: Vec<Option<i64>>,
    /// Each block's id and successors.
    blocks: Vec<(i64, &'a [i64])>,
    drawing: Option<Drawing>,
}

#[derive(Serialize)]
struct Drawing {
    floating: Vec<bool>,
    /// The places of both nodes, and whether it is a control edge.
    edges: Vec<(usize, usize, bool)>,
}

impl Salver<'_> {
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// As JSON.
    pub fn body(&self) -> Vec<u8> {
        let classes: HashMap<_, _> = self.classes.iter().map(|class| (class.id, class)).collect();
        let label = |node: &Node| match node.properties.label.as_str() {
            Some(label) => label[..label.floor_char_boundary(LONGEST_LABEL)].into(),
            None => format!("{} {}", node.id, classes.get(&node.class).map_or("?", |it| &it.name)),
        };
        let homes: HashMap<_, _> = self
            .blocks
            .iter()
            .flat_map(|block| block.nodes.iter().map(|&node| (node, block.id)))
            .collect();
        let jumps: usize = self.blocks.iter().map(|block| 1 + block.successors.len()).sum();
        let is_small = self.size() <= MOST_DRAWN && self.edges.len() + jumps <= 10 * MOST_DRAWN;
        let floats = |node: &Node| classes.get(&node.class).is_none_or(|it| it.category.is_none());
        let body = Body {
            labels: self.nodes.iter().map(label).collect(),
            homes: self
                .nodes
                .iter()
                .map(|node| homes.get(&node.id).copied().or(node.block))
                .collect(),
            blocks: self.blocks.iter().map(|block| (block.id, &*block.successors)).collect(),
            drawing: is_small.then(|| Drawing {
                floating: self.nodes.iter().map(floats).collect(),
                edges: self.edges(),
            }),
        };
        serde_json::to_vec(&body).expect("plain data always encodes")
    }

    fn edges(&self) -> Vec<(usize, usize, bool)> {
        let places: HashMap<_, _> = self.nodes.iter().map(|node| node.id).zip(0..).collect();
        let place = |end: &Value| places.get(&end.get("node").unwrap_or(end).as_u64()?).copied();
        let read = |edge: &&RawValue| {
            let edge: Value = serde_json::from_str(edge.get()).ok()?;
            Some((place(&edge["from"])?, place(&edge["to"])?, edge["from"].is_object()))
        };
        self.edges.iter().filter_map(read).collect()
    }
}
