//! What a release has promised of `isojitd`, and what becomes of a peer of another protocol version.

use crate::{ISOJITD, host, relay, worker};
use isojit::Client;
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{Join, Message, Ready, Settings, worker_server};
use isojit_tests::{has_released_flags, released_names};
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

fn only(kind: Kind) -> impl tokio_stream::Stream<Item = Message> {
    tokio_stream::once(Message { kind: Some(kind), payload: Vec::new() })
        .chain(tokio_stream::pending())
}

#[tokio::test]
async fn a_worker_refuses_a_relay_of_another_version_and_names_both() {
    let worker = worker("");
    let join = Join { version: 1, settings: Some(Settings::default()), ..Join::default() };
    let mut client = WorkerClient::connect(worker.url()).await.unwrap();
    let answers = client.introduce(only(Kind::Join(join))).await.unwrap().into_inner();
    let mut kinds = answers.map(|message| message.unwrap().kind.unwrap());
    let Some(Kind::End(end)) =
        (&mut kinds).filter(|kind| !matches!(kind, Kind::Heartbeat(_))).next().await
    else {
        panic!("it was not refused");
    };
    assert!(
        end.reason.starts_with("the relay speaks protocol version 1, and the worker version 2")
    );
}

struct OfVersion1;

type Reply = Result<Response<BoxStream<Message>>, Status>;

#[tonic::async_trait]
impl worker_server::Worker for OfVersion1 {
    type IntroduceStream = BoxStream<Message>;
    type CompileStream = BoxStream<Message>;

    async fn introduce(&self, _: Request<Streaming<Message>>) -> Reply {
        Ok(Response::new(Box::pin(
            only(Kind::Ready(Ready { version: 1, ..Ready::default() })).map(Ok),
        )))
    }

    async fn compile(&self, _: Request<Streaming<Message>>) -> Reply {
        panic!("the relay has gone on");
    }
}

#[test]
fn a_relay_refuses_a_worker_of_another_version_and_names_both() {
    let (_runtime, url) = crate::serve(OfVersion1);
    let error =
        Client::builder(relay(&url, "--patience=0s --silence-limit=120s")).start().unwrap_err();
    assert!(
        error
            .to_string()
            .contains("the worker speaks protocol version 1, and this relay version 2"),
        "{error}"
    );
}

#[test]
fn released_flags_and_metrics_are_still_there() {
    has_released_flags(ISOJITD, "isojitd");
    let worker = worker("");
    assert_eq!(host(&worker).run("emit counted"), "counted");
    isojit_tests::eventually(|| {
        released_names("metrics").all(|name| worker.get("/metrics").contains(name))
    });
}
