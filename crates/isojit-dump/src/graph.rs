//! The graph model, and its builder.

use crate::Property;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// The most ports of a class, which keeps its definition well inside BGV's pool.
const MOST_PORTS: usize = 1024;
/// A class is sent once, but the encoders spend its size on each of its nodes, and a port's name on
/// each of its edges. Unbounded, a few megabytes from an isolate could take all the client's memory.
const HEAVIEST: usize = 256 << 20;

/// A node's part in control flow. A floating node has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Category {
    /// Control ends here.
    ControlSink,
    /// Control branches here.
    ControlSplit,
    /// Control joins here.
    Merge,
    /// A block begins here.
    Begin,
    /// A block ends here.
    End,
    /// It has a fixed place in control flow.
    Fixed,
    /// It describes the state of a frame.
    State,
    /// It picks a value by the way that control came.
    Phi,
    /// It carries a value out of a loop.
    Proxy,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Port {
    pub name: String,
    pub is_list: bool,
    /// What an input is for. A successor has none.
    pub input_type: Option<String>,
}

/// A kind of node, with its ports.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct NodeClass {
    pub(crate) name: String,
    pub(crate) qualified_name: String,
    pub(crate) category: Option<Category>,
    /// Names and types.
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) ports: Vec<Port>,
}

impl NodeClass {
    /// A class of floating nodes without ports.
    pub fn new(name: impl Into<String>, qualified_name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            qualified_name: qualified_name.into(),
            category: None,
            properties: Vec::new(),
            ports: Vec::new(),
        }
    }

    /// Sets the category.
    pub fn category(mut self, category: Category) -> Self {
        self.category = Some(category);
        self
    }

    /// Declares a property. Nodes may have others too.
    pub fn property(mut self, name: impl Into<String>, type_name: impl Into<String>) -> Self {
        self.properties.push((name.into(), type_name.into()));
        self
    }

    /// Adds a port for one input. `input_type` says what it is for, such as `Value` or `State`.
    pub fn input(self, name: impl Into<String>, input_type: impl Into<String>) -> Self {
        self.port(name.into(), false, Some(input_type.into()))
    }

    /// Adds a port for any number of inputs.
    pub fn input_list(self, name: impl Into<String>, input_type: impl Into<String>) -> Self {
        self.port(name.into(), true, Some(input_type.into()))
    }

    /// Adds a port for one successor.
    pub fn successor(self, name: impl Into<String>) -> Self {
        self.port(name.into(), false, None)
    }

    /// Adds a port for any number of successors.
    pub fn successor_list(self, name: impl Into<String>) -> Self {
        self.port(name.into(), true, None)
    }

    fn port(mut self, name: String, is_list: bool, input_type: Option<String>) -> Self {
        self.ports.push(Port { name, is_list, input_type });
        self
    }

    /// About the bytes of its definition.
    fn weight(&self) -> usize {
        let declared =
            self.properties.iter().map(|(name, type_name)| 2 + name.len() + type_name.len());
        let ports = self
            .ports
            .iter()
            .map(|port| 4 + port.name.len() + port.input_type.as_ref().map_or(0, String::len));
        self.name.len() + self.qualified_name.len() + declared.chain(ports).sum::<usize>()
    }

    /// The inputs, or else the successors, with their indices among all ports.
    pub(crate) fn ports(&self, inputs: bool) -> impl Iterator<Item = (usize, &Port)> + Clone {
        self.ports.iter().enumerate().filter(move |(_, port)| port.input_type.is_some() == inputs)
    }
}

/// A class that was added to a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClassId(usize);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    pub id: u32,
    pub class: usize,
    pub block: Option<u32>,
    pub probability: Option<f64>,
    pub properties: Vec<(String, Property)>,
    /// A port's index and the node at the other end.
    pub edges: Vec<(usize, u32)>,
}

impl Node {
    /// The edges must be sorted, as [`DumpGraph::check`] leaves them.
    pub fn targets(&self, port: usize) -> impl Iterator<Item = u32> + Clone + '_ {
        let from = self.edges.partition_point(|edge| edge.0 < port);
        self.edges[from..].iter().take_while(move |edge| edge.0 == port).map(|edge| edge.1)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    pub id: u32,
    pub nodes: Vec<u32>,
    pub successors: Vec<u32>,
}

/// A graph to dump. A flawed one, say with an edge to no node, is left out with a warning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DumpGraph {
    pub(crate) classes: Vec<NodeClass>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) blocks: Vec<Block>,
    /// The first mistake in building it.
    flaw: Option<String>,
}

/// A node that is being added.
pub struct DumpNode<'a> {
    node: &'a mut Node,
    class: Option<&'a NodeClass>,
    flaw: &'a mut Option<String>,
}

impl DumpGraph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a class.
    pub fn class(&mut self, class: NodeClass) -> ClassId {
        self.classes.push(class);
        ClassId(self.classes.len() - 1)
    }

    /// Adds a node. Ids are below 2³¹, and Seafoam wants one to be 0. Viewers show the property `label`.
    pub fn node(&mut self, id: u32, class: ClassId) -> DumpNode<'_> {
        self.nodes.push(Node {
            id,
            class: class.0,
            block: None,
            probability: None,
            properties: Vec::new(),
            edges: Vec::new(),
        });
        self.last_node().expect("just added")
    }

    /// The node that was added last.
    pub fn last_node(&mut self) -> Option<DumpNode<'_>> {
        let node = self.nodes.last_mut()?;
        Some(DumpNode { class: self.classes.get(node.class), node, flaw: &mut self.flaw })
    }

    /// Adds a block of the schedule, with its nodes and the blocks that follow it.
    pub fn block(
        &mut self,
        id: u32,
        nodes: impl IntoIterator<Item = u32>,
        successors: impl IntoIterator<Item = u32>,
    ) {
        self.blocks.push(Block {
            id,
            nodes: nodes.into_iter().collect(),
            successors: successors.into_iter().collect(),
        });
    }

    /// After this, encoders may index freely.
    pub(crate) fn check(&mut self) -> Result<(), String> {
        self.flaw.clone().map_or(Ok(()), Err)?;
        if let Some(class) = self.classes.iter().find(|class| class.ports.len() > MOST_PORTS) {
            return Err(format!("class {:?} has over {MOST_PORTS} ports", class.name));
        }
        let nodes = distinct(self.nodes.iter().map(|node| node.id), "node")?;
        let blocks = distinct(self.blocks.iter().map(|block| block.id), "block")?;
        let weights: Vec<usize> = self.classes.iter().map(NodeClass::weight).collect();
        let mut weight = 0;
        for node in &mut self.nodes {
            node.edges.sort_by_key(|edge| edge.0);
            let class = self
                .classes
                .get(node.class)
                .ok_or_else(|| format!("node {} has another graph's class", node.id))?;
            let overfull = |(index, port): (usize, &Port)| {
                !port.is_list && node.targets(index).nth(1).is_some()
            };
            if node.edges.iter().any(|edge| edge.0 >= class.ports.len())
                || class.ports.iter().enumerate().any(overfull)
            {
                return Err(format!("node {} has more edges than its ports take", node.id));
            }
            weight += weights[node.class];
            weight += node.edges.iter().map(|edge| class.ports[edge.0].name.len()).sum::<usize>();
            if weight > HEAVIEST {
                return Err(
                    "its nodes' classes and its edges' names are over the limit of 256 MiB".into(),
                );
            }
        }
        let edges = self.nodes.iter().flat_map(|node| &node.edges).map(|edge| &edge.1);
        if let Some(id) = edges
            .chain(self.blocks.iter().flat_map(|block| &block.nodes))
            .find(|id| !nodes.contains(id))
        {
            return Err(format!("there is no node {id}"));
        }
        let unknown =
            self.blocks.iter().flat_map(|block| &block.successors).find(|id| !blocks.contains(id));
        unknown.map_or(Ok(()), |id| Err(format!("there is no block {id}")))
    }
}

fn distinct(ids: impl Iterator<Item = u32>, what: &str) -> Result<HashSet<u32>, String> {
    let mut seen = HashSet::new();
    for id in ids {
        if id > i32::MAX as u32 || !seen.insert(id) {
            return Err(format!("{what} id {id} is too large or used twice"));
        }
    }
    Ok(seen)
}

impl DumpNode<'_> {
    /// Says which block it is in.
    pub fn block(&mut self, block: u32) -> &mut Self {
        self.node.block = Some(block);
        self
    }

    /// Says how likely it is to run.
    pub fn probability(&mut self, probability: f64) -> &mut Self {
        self.node.probability = Some(probability);
        self
    }

    /// Adds a property.
    pub fn property(&mut self, name: impl Into<String>, value: impl Into<Property>) -> &mut Self {
        self.node.properties.push((name.into(), value.into()));
        self
    }

    /// Connects the input or successor port of this name to a node, which may be added later.
    pub fn edge(&mut self, port: &str, node: u32) -> &mut Self {
        match self.class.and_then(|class| class.ports.iter().position(|known| known.name == port)) {
            Some(index) => self.node.edges.push((index, node)),
            None => {
                _ = self
                    .flaw
                    .get_or_insert_with(|| format!("node {} has no port {port:?}", self.node.id))
            }
        }
        self
    }
}
