//! The connection to a worker or a proxy.

use super::loopback;
use crate::Trouble;
use crate::options::RelayOptions;
use crate::security::unusable;
use crate::streams::{FRAME_BYTES, WINDOW_BYTES};
use hyper_util::rt::TokioIo;
use isojit_server::MESSAGE_BYTES;
use isojit_server::messages::worker_client::WorkerClient;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response, StatusCode};
use tonic::transport::{ClientTlsConfig, Endpoint, Uri};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

pub type Client = WorkerClient<BoxCloneSyncService<Request<Body>, Response<Body>, BoxError>>;

pub struct Dialler {
    endpoint: Endpoint,
    /// Set where only the listener's user says who it is.
    trusted_users: Option<Arc<[u32]>>,
}

fn host_of(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

/// A proxy with no worker answers with a page, which gRPC would take for a damaged message.
fn refuse_pages(
    response: Result<Response<Body>, tonic::transport::Error>,
) -> Result<Response<Body>, BoxError> {
    let response = response?;
    match response.status() {
        StatusCode::OK => Ok(response),
        status @ StatusCode::SERVICE_UNAVAILABLE => Err(format!(
            "the proxy answers {status}: no worker is ready, or its queue has timed out"
        )
        .into()),
        status => Err(format!("it answers {status}, and so is no worker").into()),
    }
}

impl Dialler {
    pub fn new(options: &RelayOptions) -> Result<Self, Trouble> {
        let url = &options.url;
        let malformed =
            || format!("{url:?} is not of the form http://HOST:PORT or https://HOST:PORT");
        let endpoint = Endpoint::from_shared(url.clone()).map_err(|_| malformed())?;
        let uri = endpoint.uri().clone();
        let host = host_of(&uri);
        if host.is_empty() {
            return Err(malformed().into());
        }
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        let keys = options.security.keys(url, is_loopback)?;
        let trusted_users = (is_loopback && keys.is_none()).then(|| options.trust_user[..].into());
        let endpoint = match (uri.scheme_str(), keys) {
            (Some("http"), None) => endpoint,
            (Some("https"), Some(keys)) => {
                let tls = ClientTlsConfig::new().ca_certificate(keys.authority).identity(keys.own);
                let tls = tls.domain_name(host).timeout(*options.silence_limit);
                endpoint.tls_config(tls).map_err(unusable)?
            }
            (Some("http" | "https"), _) => return Err("an https URL and --tls go together".into()),
            _ => return Err(malformed().into()),
        };
        // Pings find a lost proxy while the stream is in its queue, where there are no heartbeats.
        let endpoint = endpoint
            .connect_timeout(*options.silence_limit)
            .http2_keep_alive_interval(Duration::from_secs(1))
            .keep_alive_timeout(*options.silence_limit)
            .max_frame_size(FRAME_BYTES)
            .initial_stream_window_size(WINDOW_BYTES);
        Ok(Self { endpoint, trusted_users })
    }

    /// It connects at its first call, and again whenever the connection is lost.
    pub fn client(&self) -> Client {
        let channel = match self.trusted_users.clone() {
            None => self.endpoint.connect_lazy(),
            Some(users) => {
                self.endpoint.connect_with_connector_lazy(tower::service_fn(move |uri: Uri| {
                    let users = users.clone();
                    async move {
                        let port = uri.port_u16().unwrap_or(80);
                        loopback::connect(host_of(&uri), port, &users).await.map(TokioIo::new)
                    }
                }))
            }
        };
        let service = BoxCloneSyncService::new(channel.map_result(refuse_pages));
        WorkerClient::new(service).max_decoding_message_size(MESSAGE_BYTES)
    }
}
