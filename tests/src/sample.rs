//! Graphs for the scripted compiler to dump.

use isojit::{Category, DumpGraph, NodeClass, Property};

/// `manner` is a number of labelled nodes, `rich`, `dangling` or `deep`.
pub fn build(manner: &str, graph: &mut DumpGraph) {
    let constant = graph.class(NodeClass::new("Const", "test.Const").property("label", "String"));
    let call = NodeClass::new("Call", "test.Call")
        .category(Category::Fixed)
        .successor("next")
        .input("state", "State");
    let call = graph.class(call.input_list("args", "Value"));
    match manner {
        "rich" => {
            graph
                .node(0, call)
                .block(0)
                .probability(0.5)
                .edge("args", 2)
                .edge("next", 1)
                .edge("args", 2);
            graph.node(1, call).edge("state", 0);
            let list = Property::List(vec![
                Property::Null,
                true.into(),
                f64::NAN.into(),
                f64::NEG_INFINITY.into(),
            ]);
            let map = Property::Map(vec![("b".into(), (&[0u8, 255][..]).into())]);
            graph
                .node(2, constant)
                .property("label", "\"é\"\0")
                .property("big", 1i64 << 40)
                .property("list", list)
                .property("map", map);
            graph.block(0, [0, 1], [0]);
        }
        "dangling" => _ = graph.node(0, call).edge("next", 9),
        "deep" => {
            _ = graph.node(0, constant).property(
                "p",
                (0..200).fold(Property::Null, |inner, _| Property::List(vec![inner])),
            )
        }
        count => (0..count.parse().unwrap()).for_each(|id| {
            _ = graph.node(id, constant).property("label", format!("constant {id}"))
        }),
    }
}
