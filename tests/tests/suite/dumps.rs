//! Graph dumps: the formats, scopes and sinks.

use crate::suite::{both, hear, process};
use isojit::{DumpFormat, EventKind, Shutdown, Task};
use isojit_tests::decode::{self, Decoded};
use isojit_tests::{PATIENCE, Rig, failure, files_in, open_dump, text};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

fn dumping(builder: isojit::ClientBuilder) -> (Rig, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (
        Rig::start(
            builder.dump(folder.path(), DumpFormat::Salver).dump(folder.path(), DumpFormat::Bgv),
        ),
        folder,
    )
}

#[test]
fn salver_lines_are_exactly_as_the_format_has_them() {
    let (rig, folder) = dumping(process());
    let ticket = rig.go("method fib; dump rich");
    text(&ticket);
    drop(rig);
    let lines: Vec<_> = open_dump(folder.path(), "json").lines().map(Result::unwrap).collect();
    let id = ticket.id();
    assert!(lines[0].starts_with(r#"{"@event":":begin","@n":0,"@time":1"#));
    assert!(lines[0].ends_with(
        r#"","@namespace":"graal/graph","@data":{"dumper":"GraphDumper","thread":"isolate-0"}}"#
    ));
    let method =
        r#""@data":{"name":"fib","method":{"modifiers":"public static","code":"0x01ff"}}}"#;
    assert_eq!(lines[1], format!(r#"{{"@event":"method","@n":1,"@id":{{"path":[{id}]}},{method}"#));
    let graph = concat!(
        r#""@data":{"id":0,"name":"rich","graph":{"classes":[{"id":0,"name":"Call","jtype":"test.Call","category":"Fixed","#,
        r#""inputs":{"state":{"name":"state","jtype":"Node","type":"State"},"args":{"name":"args","jtype":"NodeList","type":"Value"}},"#,
        r#""successors":{"next":{"name":"next","jtype":"Node"}}},"#,
        r#"{"id":1,"name":"Const","jtype":"test.Const","properties":{"label":{"name":"label","jtype":"String"}}}],"#,
        r#""nodes":[{"id":0,"class":0,"block":0,"probability":0.5},{"id":1,"class":0},{"id":2,"class":1,"properties":"#,
        r#"{"label":"\"é\"\u0000","big":1099511627776,"list":[null,true,"NaN","-Infinity"],"map":{"b":"0x00ff"}}}],"#,
        r#""edges":[{"from":2,"to":{"node":0,"field":"args","index":0}},{"from":2,"to":{"node":0,"field":"args","index":1}},"#,
        r#"{"from":{"node":0,"field":"next"},"to":1},{"from":0,"to":{"node":1,"field":"state"}}],"#,
        r#""blocks":[{"id":0,"nodes":[0,1],"successors":[0]}]}}}"#,
    );
    assert_eq!(lines[2], format!(r#"{{"@event":"graph","@n":2,"@id":{{"path":[{id},0]}},{graph}"#));
    assert!(lines[3].starts_with(r#"{"@event":":end","@n":3,"@time":"#) && lines.len() == 4);

    let (binary, textual) = (
        decode::bgv(open_dump(folder.path(), "bgv")).next().unwrap(),
        decode::salver(open_dump(folder.path(), "json")).next().unwrap(),
    );
    assert_eq!((&binary.edges, &binary.blocks), (&textual.edges, &textual.blocks));
    let properties = json!({"label": "\"é\"␀", "big": 1i64 << 40, "list": ["null", "true", "\"NaN\"", "\"-Infinity\""], "map": r#"{"b":"0x00ff"}"#});
    assert_eq!(json!(binary.nodes[2].2), properties);
}

#[test]
fn scopes_nest_count_and_survive_a_crash() {
    let (rig, folder) = dumping(process());
    rig.run(
        "open a; dump 1; open empty; close; open b; dump 2; close; dump 3; close; close; dump 4",
    );
    failure(&rig.go("dump 5; open c; dump 6; segv"));
    rig.run("dump 7");
    let place = |graph: Decoded| format!("{}#{} {}", graph.scopes.join("/"), graph.id, graph.title);
    let expected = [
        "a#0 1",
        "a/b#0 2",
        "a#1 3",
        "a/Top Scope#0 4",
        "Top Scope#0 5",
        "Top Scope/c#0 6",
        "Top Scope#0 7",
    ];
    assert_eq!(
        decode::salver(open_dump(folder.path(), "json")).map(place).collect::<Vec<_>>(),
        expected
    );
    assert_eq!(
        decode::bgv(open_dump(folder.path(), "bgv")).map(place).collect::<Vec<_>>(),
        expected
    );
    let third = open_dump(folder.path(), "json").lines().nth(5).unwrap().unwrap();
    assert!(third.contains(r#",3]},"@data":{"id":1,"#), "{third}");
}

#[test]
fn a_long_bgv_stream_recycles_its_ids() {
    let (rig, folder) = dumping(process());
    rig.run("dump 70000; dump 9");
    assert!(
        decode::bgv(open_dump(folder.path(), "bgv"))
            .eq(decode::salver(open_dump(folder.path(), "json")))
    );
}

#[test]
fn a_graph_that_nobody_wants_is_never_built() {
    for builder in both() {
        let (rig, folder) = dumping(builder.dump_filter("f?b*"));
        assert_eq!(rig.run("dump 1; attach a; emit-supplied"), "0");
        assert!(files_in(folder.path(), "json").is_empty());
        assert_eq!(
            text(&rig.submit(Task::new("fib/2", "dump 1; attach a; emit-supplied")).unwrap()),
            "1"
        );
    }
}

#[test]
fn flawed_graphs_are_counted_and_fail_nothing() {
    let (rig, folder) = dumping(process().message_limit(10_000));
    assert_eq!(rig.run("dump dangling; dump deep; dump 5000; dump 1; emit ok"), "ok");
    rig.shutdown(Shutdown::Cancel).unwrap();
    assert_eq!(
        (rig.stats().dumps_lost, decode::bgv(open_dump(folder.path(), "bgv")).count()),
        (6, 1)
    );
    assert_eq!(
        rig.log(),
        ["6 graph dumps were lost; the first: in \"dangling\", there is no node 9"]
    );
}

fn listening() -> (Rig, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (
        Rig::start(
            process().dump_to(listener.local_addr().unwrap().to_string(), DumpFormat::Salver),
        ),
        listener,
    )
}

#[test]
fn an_absent_listener_is_given_up_with_one_warning() {
    let (rig, listener) = listening();
    // This keeps the port ours, and makes it refuse.
    // SAFETY: the descriptor is the listener's, which is alive.
    unsafe { libc::shutdown(std::os::fd::AsRawFd::as_raw_fd(&listener), libc::SHUT_RD) };
    assert_eq!(rig.run(&format!("{}emit ok", "dump 1;".repeat(20))), "ok");
    assert_eq!((rig.stats().dumps_lost, rig.log().len()), (20, 1));
    assert!(
        rig.log()[0].contains("giving up") && rig.log()[0].contains("refused"),
        "{:?}",
        rig.log()
    );
}

#[test]
fn after_a_listener_stalls_or_hangs_up_the_next_graph_starts_a_new_stream() {
    for stalls in [true, false] {
        let (rig, listener) = listening();
        rig.run("dump 1");
        let first = listener.accept().unwrap().0;
        let _held = stalls.then_some(first);
        while rig.stats().dumps_lost == 0 {
            assert_eq!(rig.run("dump 20000; emit ok"), "ok");
        }
        rig.run("open again; dump 2");
        let graph = decode::salver(BufReader::new(listener.accept().unwrap().0)).next().unwrap();
        assert_eq!(
            (graph.scopes, graph.nodes.len(), rig.stats().dumps_lost),
            (vec!["again".into()], 2, 1)
        );
    }
}

#[test]
fn a_small_message_cannot_become_a_huge_dump() {
    let (rig, folder) = dumping(process());
    rig.run("dump heavy; dump 1");
    rig.shutdown(Shutdown::Cancel).unwrap();
    assert!(rig.log().concat().contains("over the limit of 256 MiB"), "{:?}", rig.log());
    assert_eq!(decode::salver(open_dump(folder.path(), "json")).count(), 1);
}

#[test]
fn a_client_that_is_dropped_in_a_callback_still_ends_its_dumps() {
    for manual in [false, true] {
        let (folder, (said, hears)) = (tempfile::tempdir().unwrap(), std::sync::mpsc::channel());
        let builder = process().manual_dispatch(manual).dump(folder.path(), DumpFormat::Salver);
        let client = builder.log(move |_, message| said.send(message.to_owned()).unwrap()).start();
        let held = Arc::new(Mutex::new(client.ok()));
        let last_owner = held.clone();
        let task = Task::new("t", "dump dangling; dump 1").listener(hear(move |_, event| {
            if event.kind() == EventKind::Success {
                last_owner.lock().unwrap().take();
            }
        }));
        let ticket = held.lock().unwrap().as_ref().unwrap().submit(task).unwrap();
        text(&ticket);
        assert!(hears.recv_timeout(PATIENCE).unwrap().starts_with("1 graph dumps were lost"));
        let last = open_dump(folder.path(), "json").lines().last().unwrap().unwrap();
        assert!(last.starts_with(r#"{"@event":":end""#), "{last}");
    }
}
