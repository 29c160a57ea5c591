//! Carries the requests of `object_store` over the HTTP client that tracer has anyway. The crate's
//! own client would add a second stack of HTTP and cryptography to every build.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use ureq::Timeout;
use ureq::http::Request;

use crate::http::{self, AGENT};

/// The end of each message that says why there are no keys.
pub(super) const SET_KEYS: &str = "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION; for an AWS \
     profile, `eval \"$(aws configure export-credentials --format env)\"` sets the keys";

/// How long a bucket's server may be silent, unless `AWS_READ_TIMEOUT` says otherwise.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long a whole request may take.
const DEADLINE: Duration = Duration::from_secs(300);
/// Files travel in parts, so no answer comes near this size.
const MAX_ANSWER: u64 = 32 << 20;
/// A bucket's server that has never been reached is tried this often. Its address is likely wrong.
const FIRST_TRIES: usize = 3;

/// Whom the requests are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Peer {
    Bucket,
    /// A service that hands out keys, such as the cloud's metadata service. It never gets a proxy.
    KeyService,
}

#[derive(Clone, Debug)]
pub(super) struct Connector {
    peer: Peer,
    has_answered: Arc<AtomicBool>,
    failures: Arc<AtomicUsize>,
}

#[derive(Debug)]
struct Transport {
    connector: Connector,
    patience: Duration,
}

impl Connector {
    pub(super) fn new(peer: Peer) -> Self {
        Self {
            peer,
            has_answered: Arc::default(),
            failures: Arc::default(),
        }
    }

    /// Every request that tracer makes is safe to repeat, so this asks only whether there is hope.
    fn is_worth_repeating(&self, error: &ureq::Error) -> bool {
        let was_reached = match error {
            ureq::Error::BodyExceedsLimit(_) => return false,
            ureq::Error::Timeout(stage) => ![Timeout::Resolve, Timeout::Connect].contains(stage),
            ureq::Error::Io(error) => [
                BrokenPipe,
                ConnectionAborted,
                ConnectionReset,
                UnexpectedEof,
            ]
            .contains(&error.kind()),
            _ => false,
        };
        let is_early = || self.failures.fetch_add(1, Relaxed) + 1 < FIRST_TRIES;
        self.has_answered.load(Relaxed) || self.peer == Peer::Bucket && (was_reached || is_early())
    }

    fn convert(&self, error: ureq::Error) -> HttpError {
        log::debug!("a request to the {:?} failed: {error}", self.peer);
        let kind = match self.is_worth_repeating(&error) {
            true => HttpErrorKind::Request,
            false => HttpErrorKind::Unknown,
        };
        let advice = match self.peer {
            Peer::Bucket => String::new(),
            Peer::KeyService => format!("; there are no keys, so {SET_KEYS}"),
        };
        HttpError::new_boxed(kind, format!("{error}{advice}").into())
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // The crate gives the metadata service 1 s to connect, and other services 5 s.
        let setting = options.get_config_value(&match self.peer {
            Peer::Bucket => ClientConfigKey::ReadTimeout,
            Peer::KeyService => ClientConfigKey::ConnectTimeout,
        });
        let patience = setting.map_or(Ok(PATIENCE), |it| humantime::parse_duration(&it));
        let patience = patience.map_err(|error| object_store::Error::Generic {
            store: "S3",
            source: format!("AWS_READ_TIMEOUT and AWS_CONNECT_TIMEOUT take a time: {error}").into(),
        })?;
        Ok(HttpClient::new(Transport {
            connector: self.clone(),
            patience: patience.min(DEADLINE),
        }))
    }
}

#[async_trait]
impl HttpService for Transport {
    /// It blocks. That holds nothing else up, since each request has a runtime of its own.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let proxy = match self.connector.peer {
            Peer::Bucket => http::proxy_for(&head.uri),
            Peer::KeyService => Ok(None),
        };
        let request = AGENT
            .configure_request(Request::from_parts(head, &*body))
            .proxy(proxy.map_err(|it| HttpError::new(HttpErrorKind::InvalidRequest, it))?)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(self.patience))
            .timeout_per_read(Some(self.patience))
            .timeout_per_write(Some(self.patience))
            .timeout_global(Some(DEADLINE))
            .build();
        let convert = |error| self.connector.convert(error);
        let (head, body) = AGENT.run(request).map_err(convert)?.into_parts();
        self.connector.has_answered.store(true, Relaxed);
        // The body is read here, so that the request is repeated if that stalls or breaks off.
        let body = body.into_with_config().limit(MAX_ANSWER).read_to_vec();
        Ok(HttpResponse::from_parts(
            head,
            body.map_err(convert)?.into(),
        ))
    }
}
