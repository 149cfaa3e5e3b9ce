//! `isojitd worker`. One thread runs gRPC, one supervises the isolates, and each running task has one that
//! passes its messages on.

mod attempt;
mod cache;
mod compiler;
mod compilers;
mod ends;
mod forward;
mod inbox;
mod isolate;
mod keeping;
mod metrics;
mod passing;
mod readiness;
mod service;
mod session;
mod slots;
mod state;
mod supervisor;
mod task;

use crate::Trouble;
use crate::options::WorkerOptions;
use crate::security::unusable;
use crate::streams::{FRAME_BYTES, WINDOW_BYTES};
use isojit_server::MESSAGE_BYTES;
use isojit_server::messages::worker_server::{SERVICE_NAME, WorkerServer};
use state::Worker;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::{Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tracing::{Level, info, warn};

/// How long the last messages get to leave, once every task has ended.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// After a shortage of descriptors or memory, another try at once would fail too.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub fn run(options: WorkerOptions) -> Result<(), Trouble> {
    crate::prepare_to_serve();
    let level = if options.quiet { Level::WARN } else { Level::INFO };
    let logs = tracing_subscriber::fmt().with_max_level(level).with_target(false);
    logs.with_writer(|| crate::log::Events).log_internal_errors(false).init();
    // Its threads start isolates, and a wrapper such as `bwrap --die-with-parent` ends with that thread.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .thread_keep_alive(Duration::MAX)
        .enable_all()
        .build()?;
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

/// Accepts connections until the listener breaks. gRPC's own loop would try again for ever.
fn accept(
    listener: TcpListener,
) -> (impl Stream<Item = io::Result<TcpStream>>, impl Future<Output = io::Error>) {
    let (accepted, connections) = mpsc::channel(1);
    let accepting = async move {
        loop {
            match listener.accept().await {
                Ok((connection, _)) => {
                    // Either fails only if the connection or the server has ended, which is seen there.
                    let _ = connection.set_nodelay(true);
                    let _ = accepted.send(Ok(connection)).await;
                }
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => return error,
                Err(error) => {
                    warn!("a connection cannot be accepted: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    (ReceiverStream::new(connections), accepting)
}

async fn set_health(health: &HealthReporter, is_ready: bool) {
    let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in ["", SERVICE_NAME] {
        health.set_service_status(name, status).await;
    }
}

/// Has gRPC's health service follow the worker's readiness.
async fn report_health(worker: &Worker, health: &HealthReporter) {
    let mut trouble = worker.readiness.trouble.subscribe();
    while trouble.changed().await.is_ok() {
        let is_ready = trouble.borrow().is_none();
        set_health(health, is_ready).await;
    }
}

async fn serve(options: WorkerOptions) -> Result<(), Trouble> {
    let server = server(&options)?;
    let worker = Arc::new(Worker::new(options)?);
    let is_ready = worker.readiness.check(&worker.compilers).await;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut signalled =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let pages = service::pages(worker.clone());
    if let Some(address) = worker.options.metrics {
        tokio::spawn(axum::serve(listen(address, "metrics").await?, pages.clone()).into_future());
    }
    let (health, health_service) = tonic_health::server::health_reporter();
    set_health(&health, is_ready).await;
    let service = WorkerServer::new(service::Service(worker.clone()));
    let routes =
        Routes::new(service.max_decoding_message_size(MESSAGE_BYTES)).add_service(health_service);
    let routes = Routes::from(routes.into_axum_router().merge(pages));
    let (incoming, accepting) = accept(listen(worker.options.listen, "listening").await?);
    let mut accepting = tokio::spawn(accepting);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let mut serving = tokio::spawn(
        server.serve_with_incoming_shutdown(routes, incoming, async { _ = stopped.await }),
    );
    crate::tell_systemd();

    // One that can serve nobody must not look alive to whatever would restart it.
    tokio::select! {
        biased;
        () = report_health(&worker, &health) => {}
        () = worker.readiness.keep_checking(&worker.compilers) => {}
        () = signalled() => {}
        error = &mut accepting => return Err(format!("cannot accept connections: {}", error?).into()),
        ended = &mut serving => {
            let cause = ended?.err().map_or("it has ended".into(), |error| error.to_string());
            return Err(format!("the gRPC server has failed: {cause}").into());
        }
    }
    info!("draining");
    worker.slots.close();
    set_health(&health, false).await;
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
