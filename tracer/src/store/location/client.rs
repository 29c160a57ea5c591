//! Makes a bucket's clients from the `AWS_` variables, and keeps keys out of their errors.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, anyhow, bail, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{BackoffConfig, ClientOptions, Error, RetryConfig};
use ureq::http::header::{HeaderMap, HeaderValue, IF_NONE_MATCH};

use super::transport::{Connector, Peer, SET_KEYS};

const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
/// A server's error can quote the request, so the values of these are cut from every message.
const SECRETS: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_TOKEN",
];
/// How the settings start that give a profile in `~/.aws/config` its keys.
const KEY_SETTINGS: [&str; 5] = [
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_",
];

#[derive(Clone)]
pub(super) struct Clients {
    /// It keeps trying for three minutes, since a report has no second chance.
    pub reader: AmazonS3,
    /// It gives up soon. The agent has a spool, tells the user, and tries again by itself.
    pub writer: AmazonS3,
    /// It ends an upload in parts only if the name is free, for which `object_store` has no mode.
    pub completer: AmazonS3,
    /// Empty for Amazon's own servers.
    pub endpoint: String,
}

impl Clients {
    pub(super) fn new(bucket: &str) -> Result<Self> {
        for name in ENDPOINTS.into_iter().chain(["AWS_ENDPOINT_URL_STS"]) {
            let Some(value) = env::var_os(name) else {
                continue;
            };
            let value = value.to_string_lossy();
            let is_url = value.starts_with("http://") || value.starts_with("https://");
            ensure!(
                is_url && !value.contains('@'),
                "{name} must start with http:// or https://, and hold no keys"
            );
        }
        check_source_of_keys()?;
        let build = |builder: AmazonS3Builder| builder.build().map_err(without_secrets);
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig {
                max_retries: 2,
                retry_timeout: Duration::from_secs(10),
                ..RetryConfig::default()
            });
        if let Some(service) = setting("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
            builder = builder.with_metadata_endpoint(service.trim_end_matches('/'));
        }
        let for_keys = builder
            .clone()
            .with_http_connector(Connector::new(Peer::KeyService));
        let builder = builder
            .with_credentials(build(for_keys)?.credentials().clone())
            .with_http_connector(Connector::new(Peer::Bucket));
        let patient = RetryConfig {
            max_retries: usize::MAX,
            retry_timeout: Duration::from_secs(180),
            backoff: BackoffConfig {
                base: 3.0,
                max_backoff: Duration::from_secs(5),
                ..BackoffConfig::default()
            },
        };
        let if_absent = HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]);
        let if_absent = ClientOptions::new().with_default_headers(if_absent);
        Ok(Self {
            reader: build(builder.clone().with_retry(patient))?,
            completer: build(builder.clone().with_client_options(if_absent))?,
            writer: build(builder)?,
            endpoint: Vec::from_iter(ENDPOINTS.into_iter().filter_map(setting)).join(" "),
        })
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|it| !it.is_empty())
}

/// It takes the same words as `object_store` does.
fn is_on(name: &str) -> bool {
    let value = setting(name).unwrap_or_default().to_ascii_lowercase();
    ["1", "true", "on", "yes", "y"].contains(&&*value)
}

/// A public bucket is read without keys.
pub(super) fn is_anonymous() -> bool {
    is_on("AWS_SKIP_SIGNATURE")
}

/// Fails where AWS's own tools would take keys from a profile. Going on to the host's role would
/// act as someone whom the user did not choose.
fn check_source_of_keys() -> Result<()> {
    let is_set = |name: &str| setting(name).is_some();
    if is_set("AWS_ACCESS_KEY_ID") || is_anonymous() {
        return Ok(());
    }
    if let Some(name) = ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"]
        .into_iter()
        .find(|it| is_set(it))
    {
        bail!("{name} is set, but tracer does not read AWS's profiles: {SET_KEYS}");
    }
    if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") {
        return Ok(());
    }
    let has_content: fn(&Path) -> bool = |file| file.metadata().is_ok_and(|it| it.len() > 0);
    for (name, usual, has_keys) in [
        (
            "AWS_SHARED_CREDENTIALS_FILE",
            ".aws/credentials",
            has_content,
        ),
        ("AWS_CONFIG_FILE", ".aws/config", names_source_of_keys),
    ] {
        let file = setting(name).map(PathBuf::from);
        let file = file.or_else(|| Some(env::home_dir()?.join(usual)));
        if let Some(file) = file.filter(|it| has_keys(it)) {
            bail!(
                "tracer does not read AWS's profiles, such as those in {}: {SET_KEYS}. To use this \
                 host's role, set {name}=/dev/null",
                file.display()
            );
        }
    }
    ensure!(
        !is_on("AWS_EC2_METADATA_DISABLED")
            || is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI"),
        "there are no keys, and AWS_EC2_METADATA_DISABLED is set: {SET_KEYS}"
    );
    Ok(())
}

/// A host that uses its role often has a config file too, with only a region in it.
fn names_source_of_keys(config: &Path) -> bool {
    let text = fs::read_to_string(config).unwrap_or_default();
    let is_source = |line: &str| {
        KEY_SETTINGS
            .iter()
            .any(|it| line.trim_start().starts_with(it))
    };
    text.to_ascii_lowercase().lines().any(is_source)
}

pub(super) fn without_secrets(error: Error) -> anyhow::Error {
    let mut message = error.to_string();
    // The body of an S3 error repeats the signed request after its code and message.
    if let Some(start) = message.find("<?xml").or(message.find("<Error>")) {
        let element = |name| {
            let (_, rest) = message.split_once(&format!("<{name}>"))?;
            rest.split('<').next()
        };
        let said = Vec::from_iter(["Code", "Message"].into_iter().filter_map(element));
        message = format!("{}{}", &message[..start], said.join(": "));
    }
    for secret in SECRETS.iter().filter_map(|name| env::var(name).ok()) {
        if !secret.trim().is_empty() {
            message = message.replace(secret.trim(), "[hidden]");
        }
    }
    anyhow!(message)
}
