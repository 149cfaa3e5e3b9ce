//! What a worker answers: its gRPC service, and the pages for probes and for Prometheus.

use super::forward::ToHost;
use super::inbox::Inbox;
use super::session::Session;
use super::state::Worker;
use crate::streams::outgoing;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use isojit_dump::Escaped;
use isojit_server::PRIORITY_HEADER;
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::{Message, worker_server};
use std::sync::Arc;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

pub struct Service(pub Arc<Worker>);

type Reply = Result<Response<BoxStream<Message>>, Status>;

impl Service {
    /// With a priority, the stream is for compiling.
    fn serve(&self, request: Request<Streaming<Message>>, priority: Option<i32>) -> Reply {
        let (worker, (sender, messages)) = (self.0.clone(), outgoing());
        let (stall_limit, peer) = (*worker.options.stall_limit, request.remote_addr());
        let inbox = Inbox::new(request.into_inner(), stall_limit);
        let host = Arc::new(ToHost {
            sender,
            stall_limit,
            ended: Default::default(),
            held: Default::default(),
        });
        let mut session = Session { worker, inbox, host, ahead: None };
        tokio::spawn(async move {
            let served = match priority {
                Some(priority) => session.compile(priority).await,
                None => session.introduce().await,
            };
            if let Err(Some(end)) = served {
                session.worker.metrics.count_end(end.cause());
                let (peer, reason) = (peer.map(tracing::field::display), Escaped(&end.reason));
                match end.cause() {
                    Cause::Declined => tracing::info!(peer, "a stream was declined: {reason}"),
                    _ => tracing::warn!(peer, "a stream was ended: {reason}"),
                }
                session.host.flush();
                let last = Message { kind: Some(Kind::End(end)), payload: Vec::new() };
                let _ = session.host.sender.send(last).await;
            }
            // If this side ended first, the stream would be reset, and a proxy might drop the last message.
            let _ = tokio::time::timeout(stall_limit, async {
                while let Ok(Some(_)) = session.inbox.receive().await {}
            })
            .await;
        });
        Ok(Response::new(Box::pin(messages.map(Ok))))
    }
}

#[tonic::async_trait]
impl worker_server::Worker for Service {
    type IntroduceStream = BoxStream<Message>;
    type CompileStream = BoxStream<Message>;

    async fn introduce(&self, request: Request<Streaming<Message>>) -> Reply {
        self.serve(request, None)
    }

    async fn compile(&self, request: Request<Streaming<Message>>) -> Reply {
        let header = request.metadata().get(PRIORITY_HEADER);
        let priority = header.map_or(Some(0), |it| it.to_str().ok()?.parse().ok());
        let malformed =
            || Status::invalid_argument(format!("{PRIORITY_HEADER} is no number of 32 bits"));
        self.serve(request, Some(priority.ok_or_else(malformed)?))
    }
}

pub fn pages(worker: Arc<Worker>) -> Router {
    let measured = worker.clone();
    // HAProxy acts on a 404 at once, and lets running streams finish.
    let ready = async move || match &*worker.readiness.trouble.borrow() {
        _ if worker.slots.is_closed() => (StatusCode::NOT_FOUND, "draining\n"),
        Some(_) => (StatusCode::NOT_FOUND, "its compiler does not start\n"),
        None => (StatusCode::OK, "ready\n"),
    };
    let metrics = async move || {
        let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        ([(header::CONTENT_TYPE, kind)], measured.metrics.text(&measured.slots))
    };
    Router::new().route("/ready", get(ready)).route("/metrics", get(metrics))
}
