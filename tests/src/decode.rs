//! Readers of Salver and BGV, written from the formats' description. They share no code with the
//! encoders, and panic on anything that is out of order.

use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::io::{BufRead, Read};

/// A graph, in terms that both formats have.
#[derive(Debug, Default, PartialEq)]
pub struct Decoded {
    /// The names of the scopes around it, outermost first.
    pub scopes: Vec<String>,
    /// Its number in its scope.
    pub id: u64,
    /// Its title.
    pub title: String,
    /// Id, qualified class and properties.
    pub nodes: Vec<(u64, String, Map<String, Value>)>,
    /// The node that has the port, the port, whether that is an input, and the other node.
    pub edges: Vec<(u64, String, bool, u64)>,
    /// Id, nodes and successors.
    pub blocks: Vec<(u64, Vec<u64>, Vec<u64>)>,
}

fn numbers(value: &Value) -> Vec<u64> {
    value.as_array().unwrap().iter().map(|number| number.as_u64().unwrap()).collect()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Reads Salver events.
pub fn salver(input: impl BufRead) -> impl Iterator<Item = Decoded> {
    let mut names = HashMap::new();
    input.lines().enumerate().filter_map(move |(count, line)| {
        let event: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert!(event["@n"] == count && (count == 0) == (event["@event"] == ":begin"));
        let (data, path) = (&event["@data"], numbers(event.get("@id")?.get("path")?));
        if event["@event"] == "method" {
            names.insert(path, string(&data["name"]));
            return None;
        }
        let list = |key: &str| data["graph"][key].as_array().into_iter().flatten();
        let class = |node: &Value| {
            string(&data["graph"]["classes"][node["class"].as_u64().unwrap() as usize]["jtype"])
        };
        let edge = |edge: &Value| {
            let is_input = edge["to"].is_object();
            let (port, other) =
                if is_input { (&edge["to"], &edge["from"]) } else { (&edge["from"], &edge["to"]) };
            (
                port["node"].as_u64().unwrap(),
                string(&port["field"]),
                is_input,
                other.as_u64().unwrap(),
            )
        };
        Some(Decoded {
            scopes: (1..path.len()).map(|depth| names[&path[..depth]].clone()).collect(),
            id: data["id"].as_u64().unwrap(),
            title: string(&data["name"]),
            nodes: list("nodes")
                .map(|node| {
                    (
                        node["id"].as_u64().unwrap(),
                        class(node),
                        node["properties"].as_object().cloned().unwrap_or_default(),
                    )
                })
                .collect(),
            edges: list("edges").map(edge).collect(),
            blocks: list("blocks")
                .map(|block| {
                    (
                        block["id"].as_u64().unwrap(),
                        numbers(&block["nodes"]),
                        numbers(&block["successors"]),
                    )
                })
                .collect(),
        })
    })
}

/// Reads a BGV stream.
pub fn bgv(input: impl BufRead) -> impl Iterator<Item = Decoded> {
    let mut reader = Bgv { input, pool: HashMap::new(), scopes: Vec::new() };
    assert_eq!(&reader.take::<6>(), b"BIGV\x07\x00");
    std::iter::from_fn(move || reader.next_graph())
}

struct Bgv<R> {
    input: R,
    pool: HashMap<u16, (u8, Value)>,
    scopes: Vec<String>,
}

impl<R: BufRead> Bgv<R> {
    fn take<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).unwrap();
        bytes
    }

    fn byte(&mut self) -> u8 {
        self.take::<1>()[0]
    }

    fn int(&mut self) -> i64 {
        i32::from_be_bytes(self.take()).into()
    }

    fn short(&mut self) -> i64 {
        let count = i16::from_be_bytes(self.take());
        assert!(count >= 0);
        count.into()
    }

    fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = vec![0; self.int().max(0) as usize];
        Read::read_exact(&mut self.input, &mut bytes).unwrap();
        bytes
    }

    fn text(&mut self) -> String {
        let text = String::from_utf8(self.bytes()).unwrap();
        assert!(!text.contains('\0'));
        text
    }

    fn reference(&mut self) -> Value {
        let tag = self.byte();
        if tag == 5 {
            return Value::Null;
        }
        let id = u16::from_be_bytes(self.take());
        if tag != 0 {
            assert_eq!(self.pool[&id].0, tag, "id {id} is of another kind");
            return self.pool[&id].1.clone();
        }
        let kind = self.byte();
        let value = match kind {
            1 => self.text().into(),
            2 => self.reference()["values"][self.int() as usize].clone(),
            3 => {
                json!({"name": self.text(), "values": (self.byte() == 1).then(|| (0..self.int()).map(|_| self.reference()).collect::<Value>())})
            }
            4 => json!([
                self.reference(),
                self.reference(),
                self.reference(),
                self.int(),
                self.bytes()
            ]),
            6 => {
                let (class, _template) = (self.reference(), self.text());
                let mut ports = Vec::new();
                for is_input in [true, false] {
                    for _ in 0..self.short() {
                        ports.push(json!([self.byte() == 1, self.reference(), is_input]));
                        assert!(!is_input || self.reference().is_string());
                    }
                }
                json!([class["name"], ports])
            }
            8 => (0..=self.short()).map(|_| self.reference()).collect(),
            _ => panic!("unknown kind {kind}"),
        };
        self.pool.insert(id, (kind, value.clone()));
        value
    }

    fn value(&mut self) -> Value {
        match self.byte() {
            0 => self.reference(),
            1 => self.int().into(),
            2 => i64::from_be_bytes(self.take()).into(),
            3 => f64::from_be_bytes(self.take()).into(),
            tag @ (5 | 6) => (tag == 5).into(),
            7 if self.byte() == 0 => (0..self.int()).map(|_| self.reference()).collect(),
            tag => panic!("unknown value {tag}"),
        }
    }

    fn properties(&mut self) -> Map<String, Value> {
        (0..self.short()).map(|_| (string(&self.reference()), self.value())).collect()
    }

    fn ids(&mut self) -> Vec<u64> {
        (0..self.int()).map(|_| self.int() as u64).collect()
    }

    fn next_graph(&mut self) -> Option<Decoded> {
        loop {
            self.input.fill_buf().unwrap().first()?;
            match self.byte() {
                0 => {
                    let name = string(&self.reference());
                    let _short_name_method_bci_and_properties =
                        (self.reference(), self.reference(), self.int(), self.properties());
                    self.scopes.push(name);
                }
                2 => _ = self.scopes.pop().unwrap(),
                1 => break,
                tag => panic!("unknown item {tag}"),
            }
        }
        let mut graph =
            Decoded { scopes: self.scopes.clone(), id: self.int() as u64, ..Decoded::default() };
        assert_eq!((self.text().as_str(), self.int()), ("%s", 1));
        graph.title = string(&self.value());
        self.properties();
        for _ in 0..self.int() {
            let (id, class, _has_predecessor, mut properties) =
                (self.int() as u64, self.reference(), self.byte(), self.properties());
            // Salver has these outside the properties.
            properties.retain(|name, _| name != "category" && name != "probability");
            graph.nodes.push((id, string(&class[0]), properties));
            for port in class[1].as_array().unwrap() {
                let others: Vec<_> = (0..if port[0] == true { self.short() } else { 1 })
                    .map(|_| self.int())
                    .collect();
                graph.edges.extend(
                    others
                        .into_iter()
                        .filter(|&other| other >= 0)
                        .map(|other| (id, string(&port[1]), port[2] == true, other as u64)),
                );
            }
        }
        graph.blocks =
            (0..self.int()).map(|_| (self.int() as u64, self.ids(), self.ids())).collect();
        Some(graph)
    }
}
