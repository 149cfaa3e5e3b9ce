//! What the scripted compiler dumps, expands and reads.

use isojit::{Category, DumpGraph, Expansion, NodeClass, ProfileView, Property, Rows};

/// `manner` is a number of labelled nodes, `rich`, `dangling`, `deep` or `heavy`.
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
        "heavy" => {
            let port = "p".repeat(1 << 20);
            let class = graph.class(NodeClass::new("Wide", "test.Wide").input(&port, "Value"));
            (0..200).for_each(|id| _ = graph.node(id, class).edge(&port, 0));
        }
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

/// A small tree, whose last two calls are reported out of order.
pub fn expansions() -> [Expansion; 4] {
    let method = |class: &str, name: &str, receiver: Option<&str>| {
        let mut it = Expansion::new(name);
        (it.class, it.receiver) = (Some(class.into()), receiver.map(Into::into));
        it
    };
    let (mut call, mut root) = (
        method("a.b.CallTarget", "call", None),
        method("ast::RootNode", "execute", Some("Fib$FibRoot")).called_from(0, 0),
    );
    (call.file, call.line, root.file, root.call_line) =
        (Some("Call.java".into()), Some(7), Some("Root.java".into()), Some(9));
    [
        call,
        root,
        Expansion::new("fib").called_from(1, 8),
        method("a.AddNode", "execute", Some("b.AddNode")).called_from(1, 2),
    ]
}

/// Every answer of a view at a position, with `-` for none.
pub fn answers(view: &ProfileView, position: u32) -> String {
    fn show(answer: Option<impl std::fmt::Debug>) -> String {
        answer.map_or("-".into(), |answer| format!("{answer:?}"))
    }
    let rows = |rows: Option<Rows>| {
        rows.map_or("-".into(), |rows| format!("{:?}+{:?}", rows.entries, rows.not_recorded))
    };
    let counts = [
        show(view.execution_count(position)),
        show(view.branch_probability(position)),
        show(view.switch_probabilities(position)),
    ];
    let seen = [
        rows(view.types(position)),
        rows(view.methods(position)),
        show(view.null_seen(position)),
        show(view.exception_seen(position)),
    ];
    format!("{} {}", counts.join(" "), seen.join(" "))
}
