//! A Salver graph, cut down to what the page shows.

use serde::Serialize;
use serde_json::Value;
use std::collections::HashMap;

/// Larger graphs are listed instead of drawn.
const MOST_DRAWN: usize = 400;
/// The nodes that a report holds. Failed compilations may take as many again.
const MOST_KEPT: usize = 300_000;
const LONGEST_LABEL: usize = 200;

#[derive(Serialize)]
pub struct Graph {
    scope: String,
    title: String,
    size: usize,
    drawn: bool,
    /// Id, label, category and block. It is empty if the graph is left out.
    nodes: Vec<(Value, String, Value, Value)>,
    /// From, to, and whether it is a control edge.
    edges: Vec<(Value, Value, bool)>,
    /// Id and successors.
    blocks: Vec<(Value, Value)>,
}

#[derive(Default)]
pub struct Budget {
    kept: usize,
    listed: usize,
    left_out: usize,
}

impl Budget {
    pub fn take(&mut self, scope: String, data: &Value, failed: bool) -> Graph {
        let list = |key: &str| data["graph"][key].as_array().into_iter().flatten();
        let (title, size) =
            (data["name"].as_str().unwrap_or_default().into(), list("nodes").count());
        let mut graph = Graph {
            scope,
            title,
            size,
            drawn: false,
            nodes: Vec::new(),
            edges: Vec::new(),
            blocks: Vec::new(),
        };
        if self.kept + size > MOST_KEPT * if failed { 2 } else { 1 } {
            self.left_out += 1;
            return graph;
        }
        self.kept += size;
        let classes: HashMap<_, _> =
            list("classes").map(|class| (class["id"].as_u64(), class)).collect();
        let reduce = |node: &Value| {
            let class = classes.get(&node["class"].as_u64()).copied().unwrap_or(&Value::Null);
            let label = node["properties"]["label"].as_str().map_or_else(
                || format!("{} {}", node["id"], class["name"].as_str().unwrap_or("?")),
                str::to_owned,
            );
            (
                node["id"].clone(),
                label.chars().take(LONGEST_LABEL).collect(),
                class["category"].clone(),
                node["block"].clone(),
            )
        };
        graph.nodes = list("nodes").map(reduce).collect();
        graph.drawn =
            size <= MOST_DRAWN && list("edges").count() + list("blocks").count() <= 10 * MOST_DRAWN;
        if !graph.drawn {
            self.listed += 1;
            return graph;
        }
        let end = |end: &Value| end.get("node").unwrap_or(end).clone();
        graph.edges = list("edges")
            .map(|edge| (end(&edge["from"]), end(&edge["to"]), edge["from"].is_object()))
            .collect();
        let mut homes = HashMap::new();
        for block in list("blocks") {
            homes.extend(
                block["nodes"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|node| (node.as_u64(), &block["id"])),
            );
            graph.blocks.push((
                block["id"].clone(),
                block["successors"].as_array().cloned().unwrap_or_default().into(),
            ));
        }
        graph.nodes.iter_mut().for_each(|node| {
            node.3 = homes.get(&node.0.as_u64()).map_or(node.3.take(), |&block| block.clone())
        });
        graph
    }

    pub fn notes(&self) -> impl Iterator<Item = String> + use<> {
        let listed = format!(
            "graphs that are listed and not drawn, having over {MOST_DRAWN} nodes or ten times as many edges: {}",
            self.listed
        );
        let left_out = format!(
            "graphs that are left out, as a report holds {MOST_KEPT} nodes (see --dump-filter): {}",
            self.left_out
        );
        [(self.listed, listed), (self.left_out, left_out)]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, note)| note)
    }
}
