//! Peers that speak gRPC, and not what they should.

use crate::{host, relay, worker};
use isojit::{Client, FailureKind};
use isojit_server::VERSION;
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{Empty, Frame, Join, Message, Ready, Settings, Task, worker_server};
use isojit_tests::{Gate, Rig, failure, text};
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
    let join = |hash: &[u8]| {
        let settings =
            Settings { setup_hash: hash.into(), message_limit: 100_000, ..Settings::default() };
        message(
            Kind::Join(Join { version: VERSION, settings: Some(settings), ..Join::default() }),
            "",
        )
    };
    let good = || join(&isojit_cache::Hasher::default().add("").finish());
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

/// A worker that says it is ready, and then plays the next of its parts for each task.
struct Player(std::sync::Mutex<Vec<Vec<Message>>>);

type Reply = Result<Response<BoxStream<Message>>, Status>;

fn play(request: Request<Streaming<Message>>, part: Vec<Message>) -> Reply {
    let (sender, messages) = tokio::sync::mpsc::unbounded_channel();
    sender.send(message(Kind::Ready(Ready { version: VERSION, ..Ready::default() }), "")).unwrap();
    tokio::spawn(async move {
        let mut incoming = request.into_inner();
        while let Ok(Some(message)) = incoming.message().await {
            if let Some(Kind::Task(_)) = message.kind {
                part.iter().for_each(|it| _ = sender.send(it.clone()));
            }
        }
    });
    Ok(Response::new(Box::pin(UnboundedReceiverStream::new(messages).map(Ok))))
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
    let started = || frame(1, [0; 16]);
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
    parts.extend([declines, vec![started(), frame(5, [&[0; 184][..], b"code"].concat())]]);
    let (_runtime, url) = crate::serve(Player(parts.into()));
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
