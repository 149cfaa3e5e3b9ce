//! A released relay against today's worker, and a released worker against today's relay. Each is played from
//! the messages in `tests/compat/0.2/grpc.txt`.

use crate::{ISOJITD, relay, worker};
use isojit::{Client, Compilable, Compilation, Refusal, Task};
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{Message, worker_server};
use isojit_tests::{Rig, failure, has_released_flags, released_names, text};
use prost::Message as _;
use std::collections::VecDeque;
use std::sync::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

/// A method's name, and its messages. Those of the relay are marked true.
type Stream = (&'static str, Vec<(bool, Message)>);

fn recorded() -> VecDeque<Stream> {
    let (text, mut streams) =
        (include_str!("../../../../tests/compat/0.2/grpc.txt"), VecDeque::<Stream>::new());
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let Some((sender, hex)) = line.split_once(' ') else {
            streams.push_back((line, Vec::new()));
            continue;
        };
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
        let message = Message::decode(&*bytes).unwrap();
        assert_eq!(message.encode_to_vec(), bytes, "a field of {message:?} is no longer known");
        streams.back_mut().unwrap().1.push((sender == "relay", message));
    }
    streams
}

/// What must stay: a message's kind, and a frame's tag. Records have times and handles, and may grow.
fn outline(message: &Message) -> impl PartialEq + std::fmt::Debug + use<> {
    let tag = if let Some(Kind::Frame(frame)) = &message.kind { frame.tag } else { 0 };
    (message.kind.as_ref().map(std::mem::discriminant), tag)
}

/// Sends one side's messages, each after the other side's that came before it. Gives those.
async fn play(
    part: Vec<(bool, Message)>,
    is_relay: bool,
    sender: UnboundedSender<Message>,
    mut incoming: Streaming<Message>,
) -> Vec<Message> {
    let mut heard = Vec::new();
    for (is_from_relay, expected) in part {
        if is_from_relay == is_relay {
            sender.send(expected).unwrap();
            continue;
        }
        let is_news = |it: &Result<Message, Status>| {
            !matches!(it.as_ref().unwrap().kind, Some(Kind::Heartbeat(_)))
        };
        let message = (&mut incoming).filter(is_news).next().await.unwrap().unwrap();
        assert_eq!(outline(&message), outline(&expected), "{message:?} for {expected:?}");
        heard.push(message);
    }
    while !is_relay && incoming.next().await.is_some() {}
    heard
}

#[tokio::test]
async fn a_released_relay_works_with_this_worker() {
    // The recorded stream has several tasks, and a worker declines those that come after its slice.
    let (worker, mut payloads) = (worker("--time-slice=1h"), Vec::new());
    let mut client = WorkerClient::connect(worker.url()).await.unwrap();
    for (method, mut part) in recorded() {
        let (sender, messages) = unbounded_channel();
        sender.send(part.remove(0).1).unwrap();
        let messages = UnboundedReceiverStream::new(messages);
        let answers = match method {
            "Introduce" => client.introduce(messages).await,
            _ => client.compile(messages).await,
        };
        let heard = play(part, true, sender, answers.unwrap().into_inner()).await;
        payloads.extend(heard.into_iter().map(|it| it.payload));
    }
    for ending in ["parse", "question", "unused", "QUESTION!", "large", "unsupported"] {
        assert!(payloads.iter().any(|it| it.ends_with(ending.as_bytes())), "{ending}");
    }
    let metrics = worker.get("/metrics");
    released_names("metrics").for_each(|name| assert!(metrics.contains(name), "{name}"));
}

struct Released(Mutex<VecDeque<Stream>>);

type Reply = Result<Response<BoxStream<Message>>, Status>;

impl Released {
    fn answer(&self, method: &str, request: Request<Streaming<Message>>) -> Reply {
        let ((recorded, part), (sender, messages)) =
            (self.0.lock().unwrap().pop_front().unwrap(), unbounded_channel());
        assert_eq!(method, recorded);
        tokio::spawn(play(part, false, sender, request.into_inner()));
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(messages).map(Ok))))
    }
}

#[tonic::async_trait]
impl worker_server::Worker for Released {
    type IntroduceStream = BoxStream<Message>;
    type CompileStream = BoxStream<Message>;

    async fn introduce(&self, request: Request<Streaming<Message>>) -> Reply {
        self.answer("Introduce", request)
    }

    async fn compile(&self, request: Request<Streaming<Message>>) -> Reply {
        self.answer("Compile", request)
    }
}

struct Upper;

impl Compilable for Upper {
    fn query(&self, _: &Compilation<'_>, _: u32, question: &[u8]) -> Result<Vec<u8>, Refusal> {
        Ok(question.to_ascii_uppercase())
    }
}

/// What the host did while the messages were recorded.
fn run_tasks(url: &str) {
    let rig =
        Rig::start(Client::builder(relay(url, "--linger=120s --silence-limit=120s")).setup("fast"));
    let script = "phase parse; frontend 2; query question; warn unused; emit !";
    let ticket = rig.submit(Task::new("add", script).compilable(Upper)).unwrap();
    assert_eq!(text(&ticket), "QUESTION!");
    assert!(ticket.summary().unwrap().warnings().eq(["unused"]));
    assert_eq!(rig.history.of(&ticket), "queued, started, phase parse, frontend 2, success");
    assert_eq!(rig.run("emit large; in-file"), "large");
    let declined = failure(&rig.go("permanent unsupported"));
    assert!(declined.is_permanent() && declined.reason() == "unsupported");
}

#[test]
fn a_released_worker_works_with_this_relay() {
    let (_runtime, url) = crate::serve(Released(recorded().into()));
    run_tasks(&url);
}

#[test]
fn released_flags_are_still_there() {
    has_released_flags(ISOJITD, "isojitd");
}
