//! `isojitd worker`. One thread runs gRPC. Each isolate belongs to a client of the library's, which supervises
//! it and keeps the cache, and whose dispatcher passes its messages on.

mod compilers;
mod ends;
mod forward;
mod inbox;
mod metrics;
mod service;
mod session;
mod slots;
mod state;

use crate::Trouble;
use crate::options::WorkerOptions;
use crate::security::unusable;
use crate::streams::{FRAME_BYTES, WINDOW_BYTES};
use isojit_server::MESSAGE_BYTES;
use isojit_server::messages::worker_server::{SERVICE_NAME, WorkerServer};
use state::Worker;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tracing::{Level, info, warn};

/// How long the last messages get to leave, once every task has ended.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub fn run(options: WorkerOptions) -> Result<(), Trouble> {
    crate::prepare_to_serve();
    let level = if options.quiet { Level::WARN } else { Level::INFO };
    let logs = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    logs.with_writer(std::io::stderr).log_internal_errors(false).init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(options));
    // Isolates end with this process, and one that is still starting must not hold it up.
    runtime.shutdown_background();
    served
}

fn server(options: &WorkerOptions) -> Result<Server, String> {
    let server = Server::builder()
        .accept_http1(true)
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(8 * WINDOW_BYTES)
        .http2_keepalive_interval(Some(Duration::from_secs(60)));
    let address = options.listen;
    let Some(keys) = options.security.keys(&address.to_string(), address.ip().is_loopback())?
    else {
        return Ok(server);
    };
    let tls = ServerTlsConfig::new().identity(keys.own).client_ca_root(keys.authority);
    server.tls_config(tls.timeout(*options.stall_limit)).map_err(unusable)
}

async fn listen(address: SocketAddr, what: &str) -> Result<TcpListener, Trouble> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|error| format!("cannot listen at {address}: {error}"))?;
    info!("{what} at {}", listener.local_addr()?);
    Ok(listener)
}

async fn serve(options: WorkerOptions) -> Result<(), Trouble> {
    let (server, worker) = (server(&options)?, Arc::new(Worker::new(options)?));
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let pages = service::pages(worker.clone());
    if let Some(address) = worker.options.metrics {
        tokio::spawn(axum::serve(listen(address, "metrics").await?, pages.clone()).into_future());
    }
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_service_status(SERVICE_NAME, ServingStatus::Serving).await;
    let service = WorkerServer::new(service::Service(worker.clone()));
    let routes =
        Routes::new(service.max_decoding_message_size(MESSAGE_BYTES)).add_service(health_service);
    let routes = Routes::from(routes.into_axum_router().merge(pages));
    let incoming = TcpIncoming::from(listen(worker.options.listen, "listening").await?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(server.serve_with_incoming_shutdown(
        routes,
        incoming.with_nodelay(Some(true)),
        async { _ = stopped.await },
    ));
    crate::tell_systemd();

    signalled().await;
    info!("draining");
    worker.slots.close();
    for name in ["", SERVICE_NAME] {
        health.set_service_status(name, ServingStatus::NotServing).await;
    }
    let drained =
        tokio::time::timeout(*worker.options.compiler.drain_timeout, worker.slots.all_free());
    tokio::select! {
        _ = drained => {}
        () = signalled() => {}
    }
    if worker.slots.busy() > 0 {
        warn!("ending with {} tasks unfinished", worker.slots.busy());
        return Ok(());
    }
    drop(stop);
    let _ = tokio::time::timeout(LAST_WORDS, serving).await;
    worker.compilers.end_all().await;
    Ok(())
}
