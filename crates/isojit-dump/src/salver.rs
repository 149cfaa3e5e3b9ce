//! Salver trace events: one JSON object a line. `docs/formats.md` has the format.

use crate::Property;
use crate::graph::{DumpGraph, Node, NodeClass};
use crate::scopes::{Placed, shared_depth};
use crate::value::{hexadecimal, write_each, write_json, write_map};
use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

macro_rules! put {
    ($out:expr, $($format:tt)*) => { write!($out, $($format)*).expect("a Vec takes any bytes") };
}

#[derive(Default)]
pub(crate) struct Salver {
    events: u64,
    /// The scopes that are announced.
    pub path: Vec<u64>,
}

fn milliseconds() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}

fn json(value: &(impl serde::Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("plain data always encodes")
}

impl Salver {
    fn event(&mut self, out: &mut Vec<u8>, name: &str) {
        put!(out, r#"{{"@event":"{name}","@n":{}"#, self.events);
        self.events += 1;
    }

    pub fn begin(&mut self, out: &mut Vec<u8>, ecid: &str, thread: &str) {
        self.event(out, ":begin");
        put!(
            out,
            r#","@time":{},"@ecid":{},"@namespace":"graal/graph","#,
            milliseconds(),
            json(ecid)
        );
        put!(out, "\"@data\":{{\"dumper\":\"GraphDumper\",\"thread\":{}}}}}\n", json(thread));
    }

    pub fn end(&mut self, out: &mut Vec<u8>) {
        self.event(out, ":end");
        put!(out, ",\"@time\":{}}}\n", milliseconds());
    }

    pub fn graph(&mut self, out: &mut Vec<u8>, placed: &Placed<'_>) {
        self.path.truncate(shared_depth(&self.path, placed.scopes));
        for scope in &placed.scopes[self.path.len()..] {
            self.path.push(scope.index);
            self.event(out, "method");
            put!(
                out,
                r#","@id":{{"path":{}}},"@data":{{"name":{}"#,
                json(&self.path),
                json(&scope.name)
            );
            if let Some(method) = &scope.method {
                put!(out, r#","method":{{"modifiers":{}"#, json(&method.modifiers));
                method.code.iter().for_each(|code| put!(out, r#","code":"{}""#, hexadecimal(code)));
                out.push(b'}');
            }
            out.extend(b"}}\n");
        }
        self.event(out, "graph");
        let path = json(&[&self.path[..], &[placed.index]].concat());
        put!(
            out,
            r#","@id":{{"path":{path}}},"@data":{{"id":{},"name":{},"graph":"#,
            placed.id,
            json(&placed.title)
        );
        write_graph(out, &placed.graph);
        out.extend(b"}}\n");
    }
}

fn write_graph(out: &mut Vec<u8>, graph: &DumpGraph) {
    // Classes are numbered by first use.
    let (mut used, mut ids) = (Vec::new(), vec![None; graph.classes.len()]);
    for node in &graph.nodes {
        ids[node.class].get_or_insert_with(|| {
            used.push(&graph.classes[node.class]);
            used.len() - 1
        });
    }
    out.extend(br#"{"classes":"#);
    write_each(out, b"[]", used.into_iter().enumerate(), |out, (id, class)| {
        write_class(out, id, class)
    });
    out.extend(br#","nodes":"#);
    write_each(out, b"[]", &graph.nodes, |out, node| {
        write_node(out, node, ids[node.class].expect("numbered above"))
    });
    out.extend(br#","edges":"#);
    let edges = graph.nodes.iter().flat_map(|node| {
        let class = &graph.classes[node.class];
        let ports = class.ports(true).chain(class.ports(false));
        ports.flat_map(move |(number, port)| {
            node.targets(number)
                .enumerate()
                .map(move |(index, other)| (node.id, port, index, other))
        })
    });
    write_each(out, b"[]", edges, |out, (id, port, index, other)| {
        match port.input_type {
            Some(_) => put!(out, r#"{{"from":{other},"to":{{"node":{id},"field":"#),
            None => put!(out, r#"{{"from":{{"node":{id},"field":"#),
        }
        write_json(out, &port.name);
        if port.is_list {
            put!(out, r#","index":{index}"#);
        }
        match port.input_type {
            Some(_) => out.extend(b"}}"),
            None => put!(out, r#"}},"to":{other}}}"#),
        }
    });
    if !graph.blocks.is_empty() {
        out.extend(br#","blocks":"#);
        write_each(out, b"[]", &graph.blocks, |out, block| {
            put!(
                out,
                r#"{{"id":{},"nodes":{},"successors":{}}}"#,
                block.id,
                json(&block.nodes),
                json(&block.successors)
            );
        });
    }
    out.push(b'}');
}

fn write_class(out: &mut Vec<u8>, id: usize, class: &NodeClass) {
    put!(
        out,
        r#"{{"id":{id},"name":{},"jtype":{}"#,
        json(&class.name),
        json(&class.qualified_name)
    );
    class.category.iter().for_each(|category| put!(out, r#","category":"{category:?}""#));
    let ports = |inputs| {
        let ports = class.ports(inputs).map(|(_, port)| {
            (&port.name, if port.is_list { "NodeList" } else { "Node" }, port.input_type.as_ref())
        });
        ports.collect::<Vec<_>>()
    };
    let properties =
        class.properties.iter().map(|(name, jtype)| (name, jtype.as_str(), None)).collect();
    for (key, members) in
        [("properties", properties), ("inputs", ports(true)), ("successors", ports(false))]
    {
        if !members.is_empty() {
            put!(out, r#","{key}":"#);
            write_each(out, b"{}", members, |out, (name, jtype, input_type)| {
                put!(out, r#"{0}:{{"name":{0},"jtype":{1}"#, json(name), json(jtype));
                input_type
                    .iter()
                    .for_each(|input_type| put!(out, r#","type":{}"#, json(input_type)));
                out.push(b'}');
            });
        }
    }
    out.push(b'}');
}

fn write_node(out: &mut Vec<u8>, node: &Node, class: usize) {
    put!(out, r#"{{"id":{},"class":{class}"#, node.id);
    node.block.iter().for_each(|block| put!(out, r#","block":{block}"#));
    if let Some(probability) = node.probability {
        out.extend(br#","probability":"#);
        Property::Float(probability).write_json(out);
    }
    if !node.properties.is_empty() {
        out.extend(br#","properties":"#);
        write_map(out, &node.properties);
    }
    out.push(b'}');
}
