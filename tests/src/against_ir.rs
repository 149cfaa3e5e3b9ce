//! Holds Cranelift's dumps against the CLIF text and the event log of the same run.

use crate::decode::{self, Decoded};
use serde_json::Value;
use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

/// The files in `folder` with this extension, in order.
pub fn files_in(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|its| its == extension)).collect();
    paths.sort();
    paths
}

/// Opens the one dump in `folder` with this extension.
pub fn open_dump(folder: &Path, extension: &str) -> BufReader<File> {
    let [path] = &files_in(folder, extension)[..] else {
        panic!("no single .{extension} file in {folder:?}")
    };
    BufReader::new(File::open(path).unwrap())
}

fn words<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let is_entity = move |word: &&str| {
        word.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
    };
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_entity)
}

/// `body` is a function's text, and `graph` its first dump.
fn compare(body: &str, graph: &Decoded) {
    let (mut nodes, mut definers, mut aliases, mut blocks) =
        (Vec::new(), HashMap::new(), HashMap::new(), Vec::new());
    let lines = body.lines().map(|line| line.split(';').next().unwrap().trim());
    let lines = lines.map(|line| {
        line.strip_prefix('@').map_or(line, |line| line.split_once(' ').unwrap().1.trim())
    });
    for line in lines
        .skip_while(|line| !line.starts_with("block"))
        .take_while(|line| *line != "}")
        .filter(|line| !line.is_empty())
    {
        if let Some((alias, original)) = line.split_once(" -> ") {
            aliases.insert(alias, original);
        } else if line.starts_with("block") {
            blocks.push(words(line, "block").collect::<Vec<_>>());
            for parameter in words(line, "v") {
                definers.insert(parameter, nodes.len() as u64);
                nodes.push(("param", ""));
            }
        } else {
            let (results, operation) = line.split_once(" = ").unwrap_or(("", line));
            definers.extend(words(results, "v").map(|value| (value, nodes.len() as u64)));
            blocks.last_mut().unwrap().extend(words(operation, "block"));
            nodes.push((
                operation.split([' ', '.']).next().unwrap(),
                operation.split("block").next().unwrap(),
            ));
        }
    }
    assert!(
        graph
            .nodes
            .iter()
            .map(|node| node.1.strip_prefix("clif.").unwrap())
            .eq(nodes.iter().map(|node| node.0))
    );
    let definer = |value| {
        definers[std::iter::successors(Some(value), |value| aliases.get(value).copied())
            .last()
            .unwrap()]
    };
    let operands = nodes.iter().zip(0..).flat_map(|((_, operands), id)| {
        words(operands, "v").map(move |value| (id, definer(value)))
    });
    assert!(
        graph
            .edges
            .iter()
            .filter(|edge| edge.1 == "args")
            .map(|edge| (edge.0, edge.3))
            .eq(operands),
        "{:?}",
        graph.scopes
    );
    let named = |(id, _, successors): &(u64, _, Vec<u64>)| {
        [id].into_iter().chain(successors).map(|id| format!("block{id}")).collect::<Vec<_>>()
    };
    assert_eq!(graph.blocks.iter().map(named).collect::<Vec<_>>(), blocks);
    let branches: usize = blocks.iter().map(|block| block.len() - 1).sum();
    assert_eq!(graph.edges.iter().filter(|edge| edge.1 == "targets").count(), branches);
}

/// Checks one isolate's dumps of `clif` in both formats, and returns the number of functions.
pub fn check_dumps(clif: &Path, events: &Path, dumps: &Path) -> usize {
    let text = std::fs::read_to_string(clif).unwrap();
    let bodies: HashMap<_, _> = text
        .split("\nfunction ")
        .skip(1)
        .map(|body| (body.split('(').next().unwrap(), body))
        .collect();
    let mut counts = HashMap::new();
    for line in std::fs::read_to_string(events).unwrap().lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        let title = if event["stage"] == "frontend" { "after verify" } else { "after egraph" };
        counts.extend(event.get("stage").map(|_| {
            (
                (event["name"].as_str().unwrap().to_owned(), title.to_owned()),
                event["node_count"].clone(),
            )
        }));
    }
    let (mut binary, mut functions) = (decode::bgv(open_dump(dumps, "bgv")), 0);
    for graph in decode::salver(open_dump(dumps, "json")) {
        assert!(Some(&graph) == binary.next().as_ref(), "the formats differ in {:?}", graph.scopes);
        if let Some(count) = counts.remove(&(graph.scopes[0].clone(), graph.title.clone())) {
            assert_eq!(count, graph.nodes.len());
        }
        if graph.id == 0 {
            compare(bodies[graph.scopes[0].as_str()], &graph);
            functions += 1;
        }
    }
    assert!(binary.next().is_none() && counts.is_empty() && functions == bodies.len());
    functions
}
