//! Peers that speak gRPC, and not what they should.

use crate::{host, relay, worker};
use isojit::{Client, Compilable, Compilation, FailureKind, Refusal};
use isojit_protocol::{Query, Success, down, up};
use isojit_server::VERSION;
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{
    Cancel, Empty, Frame, Join, Message, Ready, Settings, Task, worker_server,
};
use isojit_tests::{Gate, Rig, failure, text};
use std::sync::{Arc, Barrier};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

fn message(kind: Kind, payload: impl Into<Vec<u8>>) -> Message {
    Message { kind: Some(kind), payload: payload.into() }
}

fn frame(tag: u32, payload: impl Into<Vec<u8>>) -> Message {
    message(Kind::Frame(Frame { tag, phase: None }), payload)
}

fn task(script: &str, name_length: u64) -> Message {
    message(Kind::Task(Task { name_length, ..Task::default() }), script)
}

fn join(setup_hash: &[u8]) -> Message {
    let settings =
        Settings { setup_hash: setup_hash.into(), message_limit: 100_000, ..Settings::default() };
    let join = Join { version: VERSION, settings: Some(settings), ..Join::default() };
    message(Kind::Join(join), "")
}

fn good() -> Message {
    join(&isojit_cache::Hasher::default().add("").finish())
}

/// Sends `first`, and `then` once the worker is ready. Gives the worker's reason for ending the stream.
async fn provoke(url: String, first: Message, mut then: Vec<Message>) -> (Cause, String) {
    let (sender, messages) = tokio::sync::mpsc::unbounded_channel();
    sender.send(first).unwrap();
    let mut client = WorkerClient::connect(url).await.unwrap();
    let mut answers =
        client.compile(UnboundedReceiverStream::new(messages)).await.unwrap().into_inner();
    loop {
        match answers.message().await.unwrap().unwrap().kind.unwrap() {
            Kind::End(end) => return (end.cause(), end.reason),
            Kind::WantsSetup(_) => sender.send(message(Kind::Setup(Empty {}), "")).unwrap(),
            Kind::Ready(_) => then.drain(..).for_each(|it| _ = sender.send(it)),
            _ => {}
        }
    }
}

#[test]
fn a_bad_or_oversized_message_ends_one_stream_with_its_cause() {
    let (worker, gate) = (worker("--isolates=2"), Gate::default());
    let bystander = host(&worker);
    let held = gate.hold(&bystander);
    let piece = || message(Kind::Piece(Empty {}), vec![0; 60_000]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (first, then, cause) in [
        (task("", 0), vec![], "out of turn"),
        (Message::default(), vec![], "of no kind"),
        (message(Kind::Join(Join::default()), ""), vec![], "lacks its version"),
        (join(b"wrong"), vec![], "does not have the hash"),
        (good(), vec![message(Kind::Piece(Empty {}), vec![0; 1 << 20])], "too large"),
        (good(), vec![piece(), piece()], "over the limit of 100256 bytes"),
        (good(), vec![task("", 9)], "name is cut short"),
        (good(), vec![frame(1, "")], "out of turn"),
        (good(), vec![task("sleep", 0), task("", 0), task("", 0)], "out of turn"),
        (good(), vec![task("sleep", 0), frame(1, ""), frame(1, "")], "out of turn"),
        (good(), vec![task("query", 0), frame(999, "")], "of the wrong kind"),
    ] {
        let (kind, reason) = runtime.block_on(provoke(worker.url(), first, then));
        assert!(kind == Cause::BadMessage && reason.contains(cause), "{cause}: {reason}");
    }
    gate.open();
    text(&held);
    assert_eq!(worker.metric(r#"streams_ended_total{cause="bad_message"}"#), 11);
}

#[tokio::test]
async fn a_task_that_is_sent_ahead_runs_next_and_a_cancel_reaches_only_the_task_that_it_names() {
    let worker = worker("");
    let task = |id, script| message(Kind::Task(Task { id, ..Task::default() }), script);
    let cancel = |id| message(Kind::Cancel(Cancel { id }), "");
    let (sender, messages) = tokio::sync::mpsc::unbounded_channel();
    let send = |all: Vec<Message>| all.into_iter().for_each(|it| sender.send(it).unwrap());
    send(vec![good()]);
    let mut client = WorkerClient::connect(worker.url()).await.unwrap();
    let answers = client.compile(UnboundedReceiverStream::new(messages)).await;
    let (mut answers, mut outcomes) = (answers.unwrap().into_inner(), Vec::new());
    while outcomes.len() < 3 {
        let Message { kind, payload } = answers.message().await.unwrap().unwrap();
        match kind.unwrap() {
            Kind::WantsSetup(_) => send(vec![message(Kind::Setup(Empty {}), "")]),
            Kind::Ready(_) => send(vec![task(1, "query q"), task(2, "emit two")]),
            Kind::Frame(Frame { tag, .. }) => match (tag as u8, outcomes.len()) {
                (up::QUERY, 0) => send(vec![cancel(7), frame(down::ANSWER.into(), "one")]),
                (up::QUERY, _) => {
                    send(vec![task(4, "emit four"), cancel(4), frame(down::ANSWER.into(), "three")])
                }
                (up::SUCCESS, count) => {
                    outcomes
                        .push(String::from_utf8(payload[size_of::<Success>()..].into()).unwrap());
                    if count == 0 {
                        send(vec![cancel(1), task(3, "query q")]);
                    }
                }
                (tag, _) => assert_ne!(tag, up::FAILURE),
            },
            kind => assert!(!matches!(kind, Kind::End(_)), "{kind:?}"),
        }
    }
    assert_eq!(outcomes, ["one", "two", "three"]);
    loop {
        match answers.message().await.unwrap().unwrap().kind.unwrap() {
            Kind::End(end) => break assert_eq!(end.reason, "the task was cancelled"),
            kind => assert!(!matches!(kind, Kind::Frame(_)), "{kind:?}"),
        }
    }
}

#[tokio::test]
async fn grpc_health_and_the_metrics_port_answer() {
    let worker = worker("--metrics=127.0.0.1:0");
    let channel = tonic::transport::Channel::from_shared(worker.url()).unwrap().connect_lazy();
    for service in ["", "isojit.cluster.v1.Worker"] {
        let health = HealthClient::new(channel.clone())
            .check(HealthCheckRequest { service: service.into() })
            .await;
        assert_eq!(health.unwrap().into_inner().status().as_str_name(), "SERVING");
    }
    let (mut worker, log) = (worker, |it: &isojit_tests::cluster::Server| it.log());
    worker.address =
        log(&worker).split("metrics at ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    assert_eq!(worker.metric("isolates"), 1);
}

/// What a stream answers to each task that it gets, in turn.
type Part = Vec<Vec<Message>>;

/// A worker that says it is ready, and then plays the next of its parts for each stream.
struct Player(std::sync::Mutex<Vec<Part>>);

type Reply = Result<Response<BoxStream<Message>>, Status>;

fn play(request: Request<Streaming<Message>>, part: Part) -> Reply {
    let (sender, messages) = tokio::sync::mpsc::unbounded_channel();
    let slice_ns = if part.len() > 1 { u64::MAX } else { 0 };
    let ready = Ready { version: VERSION, slice_ns, ..Ready::default() };
    sender.send(message(Kind::Ready(ready), "")).unwrap();
    tokio::spawn(async move {
        let (mut incoming, mut part) = (request.into_inner(), part.into_iter());
        while let Ok(Some(message)) = incoming.message().await {
            if let Some(Kind::Task(_)) = message.kind {
                part.next().into_iter().flatten().for_each(|it| _ = sender.send(it));
            }
        }
    });
    Ok(Response::new(Box::pin(UnboundedReceiverStream::new(messages).map(Ok))))
}

fn started() -> Message {
    frame(up::STARTED.into(), [0; 16])
}

fn success(code: &str) -> Message {
    frame(up::SUCCESS.into(), [&[0; size_of::<Success>()][..], code.as_bytes()].concat())
}

#[tonic::async_trait]
impl worker_server::Worker for Player {
    type IntroduceStream = BoxStream<Message>;
    type CompileStream = BoxStream<Message>;

    async fn introduce(&self, request: Request<Streaming<Message>>) -> Reply {
        play(request, Vec::new())
    }

    async fn compile(&self, request: Request<Streaming<Message>>) -> Reply {
        play(request, self.0.lock().unwrap().remove(0))
    }
}

#[test]
fn a_workers_nonsense_fails_one_task_and_one_that_never_started_is_tried_again() {
    let nonsense = [
        started(),
        frame(200, ""),
        frame(5, "short"),
        frame(18, [0xff; 8]),
        frame(11, vec![0; 5000]),
        message(Kind::Check(Empty {}), [0xff; 3]),
        message(Kind::File(Empty {}), vec![0; 5000]),
        message(Kind::Ready(Ready { version: VERSION, ..Ready::default() }), ""),
        Message::default(),
    ];
    let mut parts = Vec::from_iter(nonsense.iter().map(|it| vec![started(), it.clone()]));
    let declines = vec![message(Kind::End(Default::default()), "")];
    parts.extend([declines, vec![started(), success("code")]]);
    let (_runtime, url) =
        crate::serve(Player(Vec::from_iter(parts.into_iter().map(|it| vec![it])).into()));
    let rig =
        Rig::start(Client::builder(relay(&url, "")).message_limit(1000).code_file_limit(4096));
    for message in nonsense {
        let failed = failure(&rig.go("t"));
        assert_eq!(failed.kind(), FailureKind::Protocol, "{:?}: {failed}", message.kind);
    }
    let ticket = rig.go("t");
    assert_eq!(
        (text(&ticket), rig.history.of(&ticket)),
        ("code".into(), "queued, started, success".into())
    );
}

#[test]
fn a_relay_sends_a_task_ahead_and_gives_the_stream_up_if_the_host_takes_that_back() {
    /// It holds a task's query until the test has done its part.
    struct Meets(Arc<Barrier>);
    impl Compilable for Meets {
        fn query(&self, _: &Compilation<'_>, _: u32, _: &[u8]) -> Result<Vec<u8>, Refusal> {
            self.0.wait();
            self.0.wait();
            Ok(Vec::new())
        }
    }
    let asks =
        |code| vec![started(), frame(up::QUERY.into(), [0; size_of::<Query>()]), success(code)];
    let plain = |code| vec![started(), success(code)];
    // The second task is answered only once the third has come.
    let first_stream = vec![asks("0"), vec![], [asks("1"), plain("taken back")].concat()];
    let later = ["3", "4"].map(plain).into();
    let (_runtime, url) = crate::serve(Player(vec![first_stream, later].into()));
    let (rig, barrier) =
        (Rig::start(Client::builder(relay(&url, "--linger=1h"))), Arc::new(Barrier::new(2)));
    let submit =
        || rig.submit(isojit::Task::new("t", "").compilable(Meets(barrier.clone()))).unwrap();

    let mut tickets = vec![submit()];
    barrier.wait();
    tickets.extend([(); 4].map(|()| submit()));
    barrier.wait();
    barrier.wait();
    assert!(tickets[2].cancel());
    barrier.wait();
    assert_eq!([0, 1, 3, 4].map(|index| text(&tickets[index])), ["0", "1", "3", "4"]);
    assert_eq!(rig.history.of(&tickets[2]), "queued, dequeued cancelled");
}
