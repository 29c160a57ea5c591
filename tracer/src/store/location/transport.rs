//! Carries the requests of `object_store` over the HTTP client that tracer has anyway. The crate's
//! own client would add a second stack of HTTP and cryptography to every build.

use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use ureq::http::Request;

use super::MAX_FILE;
use crate::http::AGENT;

/// How long a server may take to accept a connection, and then to start its answer.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long a whole request may take.
const DEADLINE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Self))
    }
}

#[async_trait]
impl HttpService for Connector {
    /// It blocks. That holds nothing else up, since each thread waits for one request at a time.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = AGENT
            .configure_request(Request::from_parts(head, &*body))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_global(Some(DEADLINE))
            .build();
        let (head, body) = AGENT.run(request).map_err(convert)?.into_parts();
        let body = body.into_with_config().limit(MAX_FILE).read_to_vec();
        Ok(HttpResponse::from_parts(
            head,
            body.map_err(convert)?.into(),
        ))
    }
}

fn convert(error: ureq::Error) -> HttpError {
    let kind = match error {
        ureq::Error::Timeout(_) => HttpErrorKind::Timeout,
        ureq::Error::Io(_) => HttpErrorKind::Interrupted,
        _ => HttpErrorKind::Unknown,
    };
    HttpError::new(kind, error)
}
