//! A store in an S3-compatible bucket, behind blocking calls.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};

use anyhow::{Result, ensure};
use bytes::Bytes;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{
    Error, GetOptions, ObjectStore, ObjectStoreExt, PutMode, PutResult, RetryError,
};
use tokio::runtime;
use ureq::http::StatusCode;

use super::client::{Clients, is_anonymous, without_secrets};
use super::{Creation, Listing, ReadError, Stretch, room_for};

/// A large file travels in parts of this size, which bounds memory, and what a dropped connection
/// costs. S3's least is 5 MiB.
const PART: u64 = 5 << 20;

#[derive(Clone)]
pub(crate) struct Bucket {
    name: String,
    prefix: Key,
    clients: Clients,
}

impl Bucket {
    /// `address` is `BUCKET` or `BUCKET/PREFIX`.
    pub(crate) fn open(address: &str) -> Result<Self> {
        let (name, prefix) = address.split_once('/').unwrap_or((address, ""));
        let is_plain = |it: u8| it.is_ascii_alphanumeric() || b"._-".contains(&it);
        // The address is not quoted, since keys may have been typed into it.
        ensure!(
            !name.is_empty() && name.bytes().all(is_plain),
            "write the store as s3://BUCKET/PREFIX; keys go in AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL"
        );
        Ok(Self {
            name: name.into(),
            prefix: Key::parse(prefix.trim_matches('/'))?,
            clients: Clients::new(name)?,
        })
    }

    /// A name for its spool and its cache. Two servers can have buckets of one name.
    pub(crate) fn local_name(&self) -> String {
        let address = format!("{} {self}", self.clients.endpoint.trim_end_matches('/'));
        format!("{:08x}", crc32fast::hash(address.as_bytes()))
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        Some(Self {
            prefix: self.prefix.parent()?,
            ..self.clone()
        })
    }

    fn key(&self, path: &str) -> Result<Key> {
        Ok(Key::parse(format!("{}/{path}", self.prefix))?)
    }

    pub(crate) fn find_keys(&self) -> Result<()> {
        if !is_anonymous() {
            wait(self.clients.reader.credentials().get_credential())?;
        }
        Ok(())
    }

    /// Makes one request. Returns the names, and the rest of the stretch if there is more.
    /// Hidden names are left out, as in a folder.
    pub(crate) fn list_page(&self, stretch: &Stretch) -> Result<(Listing, Option<Stretch>)> {
        let folder = match self.key(&stretch.folder)? {
            root if root.is_root() => String::new(),
            key => format!("{key}/"),
        };
        let options = PaginatedListOptions {
            offset: stretch
                .after
                .as_ref()
                .filter(|_| stretch.token.is_none())
                .map(|it| format!("{folder}{it}")),
            delimiter: Some("/".into()),
            max_keys: stretch.page_len,
            page_token: stretch.token.clone(),
            ..PaginatedListOptions::default()
        };
        let prefix = format!("{folder}{}", stretch.prefix);
        let page = wait(self.clients.reader.list_paginated(Some(&prefix), options))?;
        // Hadoop and S3's console mark a folder with a key of the folder's own name.
        let name = |key: &Key| key.as_ref().strip_prefix(&folder).map(String::from);
        let files = page
            .result
            .objects
            .iter()
            .filter_map(|it| name(&it.location));
        let folders = page
            .result
            .common_prefixes
            .iter()
            .filter_map(|it| Some(name(it)? + "/"));
        // The buckets of S3 Express list their keys in no order.
        let is_sorted = !self.name.ends_with("--x-s3");
        Ok(stretch.take(files.chain(folders).collect(), page.page_token, is_sorted))
    }

    pub(crate) fn list(&self, folder: &str) -> Result<Listing> {
        let (mut all, mut next) = (Listing::default(), Some(Stretch::whole(folder)));
        while let Some(stretch) = next {
            let (page, rest) = self.list_page(&stretch)?;
            all.files.extend(page.files);
            all.folders.extend(page.folders);
            next = rest;
        }
        Ok(all)
    }

    /// Stops at the first page that has a file, however many more there are.
    pub(crate) fn has_files(&self, folder: &str) -> Result<bool> {
        let mut next = Some(Stretch::whole(folder));
        while let Some(stretch) = next {
            let (page, rest) = self.list_page(&stretch)?;
            if !page.files.is_empty() {
                return Ok(true);
            }
            next = rest;
        }
        Ok(false)
    }

    /// `None` if the file is not there, or if the keys allow only writing.
    pub(crate) fn size(&self, path: &str) -> Result<Option<u64>> {
        match run(self.clients.reader.head(&self.key(path)?))? {
            Ok(found) => Ok(Some(found.size)),
            Err(Error::NotFound { .. } | Error::PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(without_secrets(error)),
        }
    }

    pub(crate) fn get(&self, path: &str) -> Result<Bytes, ReadError> {
        let (key, mut bytes, mut version) = (self.key(path)?, Vec::new(), None);
        loop {
            let start = bytes.len() as u64;
            let options = GetOptions::new().with_range(Some(start..start + PART));
            let part = match run(self
                .clients
                .reader
                .get_opts(&key, options.with_if_match(version)))?
            {
                Ok(part) => part,
                Err(Error::NotFound { .. } | Error::Precondition { .. }) => {
                    return Err(ReadError::Missing);
                }
                // The file is empty.
                Err(error) if status(&error) == Some(StatusCode::RANGE_NOT_SATISFIABLE) => break,
                Err(error) => return Err(without_secrets(error).into()),
            };
            let (size, is_last) = (part.meta.size, part.range.end >= part.meta.size);
            version = part.meta.e_tag.clone();
            if start == 0 {
                bytes = room_for(size)?;
            }
            let part = wait(part.bytes())?;
            bytes.extend_from_slice(&part);
            if is_last || part.is_empty() || bytes.len() as u64 >= size {
                break;
            }
        }
        Ok(bytes.into())
    }

    /// Copies a file whose size is known.
    pub(crate) fn download(&self, path: &str, size: u64, copy: &mut File) -> Result<()> {
        let key = self.key(path)?;
        for start in (0..size).step_by(PART as usize) {
            let range = start..size.min(start + PART);
            copy.write_all(&wait(self.clients.reader.get_range(&key, range))?)?;
        }
        Ok(())
    }

    /// Makes a file that appears whole or not at all. The server itself refuses to replace one, so
    /// this needs no right to read. `progress` is called after each part of the file.
    pub(crate) fn create(&self, path: &str, file: &File, progress: &dyn Fn()) -> Result<Creation> {
        let (key, size) = (self.key(path)?, file.metadata()?.len());
        let next_part = || {
            let mut part = Vec::with_capacity(size.min(PART) as usize);
            file.take(PART).read_to_end(&mut part).map(|_| part.into())
        };
        if size <= PART {
            let put = self
                .clients
                .writer
                .put_opts(&key, next_part()?, PutMode::Create.into());
            return creation(run(put)?).inspect(|_| progress());
        }
        let upload = wait(self.clients.writer.create_multipart(&key))?;
        let send = || {
            let mut parts = Vec::new();
            for index in 0..size.div_ceil(PART) as usize {
                parts.push(wait(self.clients.writer.put_part(
                    &key,
                    &upload,
                    index,
                    next_part()?,
                ))?);
                progress();
            }
            let complete = self
                .clients
                .completer
                .complete_multipart(&key, &upload, parts);
            creation(run(complete)?)
        };
        let sent = send();
        if !matches!(sent, Ok(Creation::Made)) {
            let _ = wait(self.clients.writer.abort_multipart(&key, &upload));
        }
        sent
    }

    /// Writes a small file, in the place of any other.
    pub(crate) fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        wait(self.clients.writer.put(&self.key(path)?, bytes.into())).map(drop)
    }

    pub(crate) fn rename(&self, from: &str, to: &str) -> Result<()> {
        match run(self.clients.writer.rename(&self.key(from)?, &self.key(to)?))? {
            Err(Error::NotFound { .. }) => Ok(()),
            renamed => renamed.map_err(without_secrets),
        }
    }

    pub(crate) fn remove(&self, path: &str) -> Result<()> {
        match run(self.clients.writer.delete(&self.key(path)?))? {
            Err(Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(without_secrets),
        }
    }
}

/// Threads share no runtime, since one that waits for a silent server would stop the others' timers.
fn run<T>(request: impl Future<Output = T>) -> Result<T> {
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    Ok(runtime.block_on(request))
}

fn wait<T>(request: impl Future<Output = Result<T, Error>>) -> Result<T> {
    run(request)?.map_err(without_secrets)
}

fn status(error: &Error) -> Option<StatusCode> {
    anyhow::Chain::new(error).find_map(|it| it.downcast_ref::<RetryError>()?.status())
}

fn creation(answer: Result<PutResult, Error>) -> Result<Creation> {
    match answer {
        Ok(_) => Ok(Creation::Made),
        // The crate's `AlreadyExists` also stands for a conflict with a removal, which leaves no file.
        Err(error) => match status(&error) {
            Some(StatusCode::PRECONDITION_FAILED | StatusCode::NOT_MODIFIED) => {
                Ok(Creation::NameTaken)
            }
            _ => Err(without_secrets(error)),
        },
    }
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
