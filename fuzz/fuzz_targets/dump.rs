//! Any items make streams that independent readers take, and that agree in both formats. Any
//! expansions make a tree that prints.
#![no_main]

use isojit_dump::{Destination, DumpFormat, ExpansionTree, Scopes, Sink, TreeStyle, grow};
use isojit_tests::decode::{self, Decoded};
use isojit_tests::open_dump;

/// What neither format changes: BGV has fewer kinds of value, and no NUL in its strings.
fn shape(graph: Decoded) -> impl PartialEq + std::fmt::Debug {
    let nodes: Vec<_> = graph.nodes.iter().map(|node| node.0).collect();
    let edges: Vec<_> = graph.edges.iter().map(|edge| (edge.0, edge.2, edge.3)).collect();
    (graph.scopes.len(), graph.id, nodes, edges, graph.blocks)
}

libfuzzer_sys::fuzz_target!(|items: Vec<&[u8]>| {
    let mut tree = ExpansionTree::default();
    items.iter().for_each(|item| _ = grow(&mut tree, item));
    for only in [false, true] {
        let text = tree.print("", TreeStyle::default().sources(true).constant_receivers_only(only));
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    }

    let folder = tempfile::tempdir().unwrap();
    let sink =
        |format| Sink::new(Destination::Directory(folder.path().into()), format, "id", "fuzz");
    let mut sinks = [DumpFormat::Salver, DumpFormat::Bgv].map(sink);
    let (mut scopes, mut graphs) = (Scopes::new(1), 0);
    for item in items {
        if let Ok(Some(placed)) = scopes.follow(item) {
            sinks
                .iter_mut()
                .for_each(|sink| sink.write(&placed, &mut { u64::MAX }, &|| false).unwrap());
            graphs += 1;
        }
    }
    sinks.iter_mut().for_each(|sink| sink.end_attempt(true).unwrap());
    if graphs > 0 {
        let textual: Vec<_> = decode::salver(open_dump(folder.path(), "json")).map(shape).collect();
        let binary: Vec<_> = decode::bgv(open_dump(folder.path(), "bgv")).map(shape).collect();
        assert_eq!((textual.len(), &textual), (graphs, &binary));
    }
});
