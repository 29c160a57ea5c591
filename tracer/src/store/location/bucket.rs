//! A store in an S3-compatible bucket, behind blocking calls.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, future};

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{
    ClientOptions, Error, ObjectStore, ObjectStoreExt, PutMode, PutResult, RetryConfig,
};
use tokio::runtime::{self, Runtime};
use ureq::http::header::{HeaderMap, HeaderValue, IF_NONE_MATCH};

use super::transport::Connector;
use super::{Creation, Listing, MAX_FILE, ReadError};

/// A large file travels in parts of this size, which bounds memory. S3's least is 5 MiB.
const PART: u64 = 5 << 20;
/// A server's error can quote the request, so the values of these are cut from every message.
const SECRETS: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_TOKEN",
];

#[derive(Clone)]
pub struct Bucket {
    name: String,
    prefix: Key,
    endpoint: String,
    client: AmazonS3,
    /// It ends an upload in parts only if the name is free, for which `object_store` has no mode.
    completer: AmazonS3,
    runtime: Arc<Runtime>,
}

impl Bucket {
    /// `address` is `BUCKET` or `BUCKET/PREFIX`.
    pub fn open(address: &str) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it);
        // The address is not quoted, since keys may have been typed into it.
        ensure!(
            !name.is_empty() && name.bytes().all(is_plain),
            "write the store as s3://BUCKET/PREFIX; keys go in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL"
        );
        for (variable, value) in env::vars_os() {
            let (variable, value) = (variable.to_string_lossy(), value.to_string_lossy());
            let is_url = value.starts_with("http://") || value.starts_with("https://");
            ensure!(
                !variable.starts_with("AWS_ENDPOINT") || is_url && !value.contains('@'),
                "{variable} must start with http:// or https://, and hold no keys"
            );
        }
        // A brief fault is retried here. The agent waits out a longer one by itself.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        let builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_retry(retry)
            .with_disable_bulk_delete(true)
            .with_http_connector(Connector);
        let endpoints = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"].map(env::var);
        let client = builder.clone().build().map_err(without_secrets)?;
        let if_absent = HeaderMap::from_iter([(IF_NONE_MATCH, HeaderValue::from_static("*"))]);
        let completer = builder
            .with_credentials(client.credentials().clone())
            .with_client_options(ClientOptions::new().with_default_headers(if_absent));
        Ok(Self {
            name: name.into(),
            prefix: Key::parse(prefix.trim_matches('/'))?,
            endpoint: Vec::from_iter(endpoints.into_iter().flatten()).join(" "),
            client,
            completer: completer.build().map_err(without_secrets)?,
            runtime: runtime::Builder::new_current_thread()
                .enable_time()
                .build()?
                .into(),
        })
    }

    /// A name for its spool and its cache. Two servers can have buckets of one name.
    pub fn local_name(&self) -> String {
        let address = format!("{} {self}", self.endpoint.trim_end_matches('/'));
        format!("{:08x}", crc32fast::hash(address.as_bytes()))
    }

    pub fn parent(&self) -> Option<Self> {
        Some(Self {
            prefix: self.prefix.parent()?,
            ..self.clone()
        })
    }

    fn key(&self, path: &str) -> Result<Key> {
        Ok(Key::parse(format!("{}/{path}", self.prefix))?)
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.runtime.block_on(request).map_err(without_secrets)
    }

    /// Hidden names are left out, as in a folder.
    pub fn list(&self, folder: &str) -> Result<Listing> {
        let found = self.wait(self.client.list_with_delimiter(Some(&self.key(folder)?)))?;
        let name = |key: &Key| {
            let name = key.filename().filter(|it| !it.starts_with(['.', '_']));
            name.map(String::from)
        };
        let files = found.objects.iter().map(|it| &it.location);
        Ok(Listing {
            folders: found.common_prefixes.iter().filter_map(name).collect(),
            files: files.filter_map(name).collect(),
        })
    }

    /// Does not list the whole folder, which holds a whole fleet's files.
    pub fn files_starting(&self, folder: &str, prefix: &str) -> Result<Vec<String>> {
        let (first, folder) = (self.key(&format!("{folder}/{prefix}"))?, self.key(folder)?);
        let keys = self.client.list_with_offset(Some(&folder), &first);
        let keys = keys.map_ok(|it| it.location);
        let is_wanted = |key: &Key| future::ready(Ok(key.as_ref().starts_with(first.as_ref())));
        let keys: Vec<Key> = self.wait(keys.try_take_while(is_wanted).try_collect())?;
        let names = keys.iter().filter_map(Key::filename);
        Ok(names.map(String::from).collect())
    }

    /// `None` if the file is not there, or if the keys allow only writing.
    pub fn size(&self, path: &str) -> Result<Option<u64>> {
        match self.runtime.block_on(self.client.head(&self.key(path)?)) {
            Ok(found) => Ok(Some(found.size)),
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(without_secrets(error)),
        }
    }

    pub fn get(&self, path: &str) -> Result<Bytes, ReadError> {
        match self.runtime.block_on(self.client.get(&self.key(path)?)) {
            Ok(found) if found.meta.size > MAX_FILE => Err(ReadError::TooLarge),
            Ok(found) => Ok(self.wait(found.bytes())?),
            Err(Error::NotFound { .. }) => Err(ReadError::Missing),
            Err(error) => Err(without_secrets(error).into()),
        }
    }

    /// Copies a file whose size is known.
    pub fn download(&self, path: &str, size: u64, copy: &mut File) -> Result<()> {
        let key = self.key(path)?;
        for start in (0..size).step_by(PART as usize) {
            let range = start..size.min(start + PART);
            copy.write_all(&self.wait(self.client.get_range(&key, range))?)?;
        }
        Ok(())
    }

    /// Makes a file that appears whole or not at all. The server itself refuses to replace one, so
    /// this needs no right to read. `progress` is called after each part of the file.
    pub fn create(&self, path: &str, file: &File, progress: &dyn Fn()) -> Result<Creation> {
        let (key, size) = (self.key(path)?, file.metadata()?.len());
        let next_part = || {
            let mut part = Vec::with_capacity(size.min(PART) as usize);
            file.take(PART).read_to_end(&mut part).map(|_| part.into())
        };
        if size <= PART {
            let put = self
                .client
                .put_opts(&key, next_part()?, PutMode::Create.into());
            return creation(self.runtime.block_on(put)).inspect(|_| progress());
        }
        let upload = self.wait(self.client.create_multipart(&key))?;
        let send = || {
            let mut parts = Vec::new();
            for index in 0..size.div_ceil(PART) as usize {
                parts.push(self.wait(self.client.put_part(&key, &upload, index, next_part()?))?);
                progress();
            }
            let complete = self.completer.complete_multipart(&key, &upload, parts);
            creation(self.runtime.block_on(complete))
        };
        let sent = send();
        if !matches!(sent, Ok(Creation::Made)) {
            let _ = self.wait(self.client.abort_multipart(&key, &upload));
        }
        sent
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        match self.runtime.block_on(self.client.delete(&self.key(path)?)) {
            Err(Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(without_secrets),
        }
    }
}

fn creation(answer: Result<PutResult, Error>) -> Result<Creation> {
    match answer {
        Ok(_) => Ok(Creation::Made),
        Err(Error::Precondition { .. }) => Ok(Creation::NameTaken),
        // A conflict with a removal is `AlreadyExists` too, though nothing is there. It has no such cause.
        Err(Error::AlreadyExists { source, .. }) if source.is::<Error>() => Ok(Creation::NameTaken),
        Err(error) => Err(without_secrets(error)),
    }
}

fn without_secrets(error: Error) -> anyhow::Error {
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

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.name, self.prefix)
    }
}

/// The client is left out, since it holds the keys.
impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
