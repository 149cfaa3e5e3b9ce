//! Getting a worker's attention, and knowing when to give up.

use super::stream::{Broken, Call, Outgoing, Stream};
use crate::options::RelayOptions;
use crate::streams::{FRAME_BYTES, WINDOW_BYTES};
use isojit_cache::Hasher;
use isojit_protocol::handshake::{FEATURE_CONFINED, FEATURE_LISTED_PATHS, FEATURE_READS};
use isojit_protocol::pool::SETUP_LIMIT;
use isojit_protocol::{RECORD_ALLOWANCE, Settings, lower_limit};
use isojit_server::messages::end::Cause;
use isojit_server::messages::message::Kind;
use isojit_server::messages::worker_client::WorkerClient;
use isojit_server::messages::{self, Empty, Join, Ready};
use isojit_server::{MESSAGE_BYTES, PRIORITY_HEADER, VERSION};
use std::net::IpAddr;
use std::time::{Duration, Instant};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

/// Room for the queries of a cache's entries, and for a death, whatever the host's limit is.
const LEAST_LIMIT: usize = 96 << 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Tries that have failed in a row.
struct Failures {
    first: Instant,
    last: Instant,
}

pub struct Cluster {
    url: String,
    client: WorkerClient<Channel>,
    setup: Vec<u8>,
    setup_hash: Vec<u8>,
    /// What the host has been told of the compiler. Every worker is held to it.
    pub introduced: Option<Ready>,
    /// Those of whoever started the relay. A pool's hold for each of its hosts, whatever that asks for.
    pub owner: Settings,
    patience: Duration,
    silence_limit: Duration,
    failures: Option<Failures>,
}

fn endpoint(options: &RelayOptions) -> Result<Endpoint, String> {
    let url = &options.url;
    let malformed = || format!("{url:?} is not of the form http://HOST:PORT or https://HOST:PORT");
    let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| malformed())?;
    let host = endpoint.uri().host().ok_or_else(malformed)?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let endpoint = match (endpoint.uri().scheme_str(), options.security.keys(url, is_loopback)?) {
        (Some("http"), None) => endpoint,
        (Some("https"), Some(keys)) => {
            let tls = ClientTlsConfig::new().ca_certificate(keys.authority).identity(keys.own);
            let tls = tls.domain_name(host).timeout(*options.silence_limit);
            endpoint.tls_config(tls).map_err(crate::security::unusable)?
        }
        (Some("http" | "https"), _) => return Err("an https URL and --tls go together".into()),
        _ => return Err(malformed()),
    };
    // Pings find a lost proxy while the stream is in its queue, where there are no heartbeats.
    Ok(endpoint
        .connect_timeout(*options.silence_limit)
        .http2_keep_alive_interval(Duration::from_secs(1))
        .keep_alive_timeout(*options.silence_limit)
        .max_frame_size(FRAME_BYTES)
        .initial_stream_window_size(WINDOW_BYTES))
}

impl Cluster {
    /// Learns what the compiler is. The error is why the relay's start fails.
    pub fn reach(options: &RelayOptions, settings: Settings, setup: &[u8]) -> Result<Self, String> {
        if setup.len() as u64 > SETUP_LIMIT {
            return Err("the setup for a cluster can have at most 16 MiB".into());
        }
        let channel = endpoint(options)?.connect_lazy();
        let mut cluster = Self {
            url: options.url.clone(),
            client: WorkerClient::new(channel).max_decoding_message_size(MESSAGE_BYTES),
            setup: setup.into(),
            setup_hash: Hasher::default().add(setup).finish().into(),
            introduced: None,
            owner: settings,
            patience: *options.patience,
            silence_limit: *options.silence_limit,
            failures: None,
        };
        while cluster.introduced.is_none() {
            match cluster.join(None, settings, || true) {
                Ok(joined) => cluster.introduced = joined.map(|(_, ready)| ready),
                Err(Broken { cause: Some(Cause::FailedStart), reason }) => {
                    return Err(format!("a worker at {} says: {reason}", cluster.url));
                }
                Err(broken) => cluster.pause_after(&broken)?,
            }
        }
        cluster.note_success();
        Ok(cluster)
    }

    /// Waits until a worker is ready, unless `is_wanted` turns false. With a priority, that worker has an
    /// isolate for the stream.
    pub fn join(
        &mut self,
        priority: Option<i32>,
        settings: Settings,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Option<(Stream, Ready)>, Broken> {
        // Failures of long ago say nothing of the cluster now.
        self.failures.take_if(|it| it.last.elapsed() > 5 * LONGEST_PAUSE);
        let mut client = self.client.clone();
        let call = move |messages: Outgoing| -> Call {
            let mut request = tonic::Request::new(messages);
            Box::pin(async move {
                let Some(priority) = priority else { return client.introduce(request).await };
                request.metadata_mut().insert(PRIORITY_HEADER, priority.into());
                client.compile(request).await
            })
        };
        let limit = (settings.message_limit as usize).saturating_add(RECORD_ALLOWANCE);
        let mut stream = Stream::open(call, limit.max(LEAST_LIMIT), self.silence_limit);
        let tick = || _ = is_wanted();
        stream.send(Kind::Join(self.needs(settings)), &[], tick)?;
        while is_wanted() {
            match stream.receive()? {
                None | Some((Kind::Output(_), _)) => {}
                Some((Kind::WantsSetup(_), _)) => {
                    stream.send(Kind::Setup(Empty {}), &self.setup, tick)?
                }
                Some((Kind::Ready(ready), _)) => return Ok(Some((stream, ready))),
                Some(_) => return Err(Broken::nonsense("a message came before it was ready")),
            }
        }
        Ok(None)
    }

    fn needs(&self, settings: Settings) -> Join {
        // Every worker must offer what the first did, where the host relies on that.
        let needs_sandbox = settings.sandbox.max(self.owner.sandbox) == 2;
        let sandbox = if needs_sandbox { FEATURE_CONFINED | FEATURE_LISTED_PATHS } else { 0 };
        let offered = self.introduced.as_ref().map_or(0, |it| it.confinement);
        Join {
            version: VERSION,
            identity: self.introduced.as_ref().map(|it| it.identity.clone()),
            confinement: offered & (sandbox | FEATURE_READS),
            settings: Some(messages::Settings {
                setup_hash: self.setup_hash.clone(),
                message_limit: settings.message_limit,
                file_limit: settings.file_limit,
                recycle_tasks: lower_limit(settings.recycle_tasks, self.owner.recycle_tasks),
                recycle_bytes: lower_limit(settings.recycle_bytes, self.owner.recycle_bytes),
                costs: settings.costs != 0,
            }),
        }
    }

    pub fn note_success(&mut self) {
        self.failures = None;
    }

    /// Counts a try that has failed. The error says that the cluster is away.
    pub fn pause_after(&mut self, broken: &Broken) -> Result<(), String> {
        let now = Instant::now();
        let failures = self.failures.get_or_insert(Failures { first: now, last: now });
        let so_far = now - failures.first;
        if so_far >= self.patience {
            // With TLS 1.3 a refusal comes after the handshake, and may be lost with the connection.
            let is_unexplained = self.url.starts_with("https")
                && self.introduced.is_none()
                && broken.cause.is_none();
            let hint = if is_unexplained {
                " (is it up, and does it trust this host's certificate?)"
            } else {
                ""
            };
            return Err(format!("cannot use the cluster at {}: {}{hint}", self.url, broken.reason));
        }
        // The first try again is at once, and pauses then about double.
        std::thread::sleep(so_far.min(LONGEST_PAUSE));
        failures.last = Instant::now();
        Ok(())
    }
}
