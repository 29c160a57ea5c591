//! How long a reader takes to list a bucket that is 20 ms away, beside the released tracer.
//!
//! The server is a mock that holds only names. A real one on this machine would spend the same cores
//! as tracer, where S3 answers any number of requests at once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Bound;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use xshell::cmd;

use super::fleet::TABLES;
use super::{Bench, table};

const LATENCY: Duration = Duration::from_millis(20);
/// The most names that S3 gives for one request.
const PAGE: usize = 1000;
const TURNS: usize = 3;

/// The days, the hosts, each host's windows in a day, and the flags of `report`.
const STORES: [(usize, usize, usize, &[&str]); 4] = [
    (28, 3, 288, &[]),
    (14, 100, 24, &[]),
    (1, 10_000, 4, &[]),
    (14, 100, 24, &["--where", "host=web-00042"]),
];

pub fn run(bench: &Bench) -> Result<()> {
    let (released, mut rows) = (bench.released()?, Vec::new());
    for (days, hosts, windows, flags) in STORES {
        let server = Server::start(keys(days, hosts, windows))?;
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..TURNS {
            for (runs, tracer) in runs.iter_mut().zip([&bench.tracer, &released]) {
                runs.push(server.measure(bench, tracer, flags)?);
            }
        }
        let [ours, old] = runs.map(|mut runs| {
            runs.sort();
            runs[TURNS / 2]
        });
        let show = |(time, lists): (Duration, usize)| {
            format!("{:.2} s, {lists} requests", time.as_secs_f64())
        };
        rows.push([
            format!("{days} × {hosts} × {windows} {}", flags.join(" ")),
            show(ours),
            show(old),
            format!("{:.1}×", old.0.div_duration_f64(ours.0)),
        ]);
    }
    table::print(
        ["Days × hosts × windows", "Listing", "Released", "Speed"],
        &rows,
    );
    Ok(())
}

fn keys(days: usize, hosts: usize, windows: usize) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for (day, host) in (1..=days).flat_map(|day| (0..hosts).map(move |host| (day, host))) {
        for start in (0..windows).map(|it| it * 24 * 60 / windows) {
            let (hour, minute) = (start / 60, start % 60);
            let name =
                format!("web-{host:05}-202601{day:02}T{hour:02}{minute:02}00.000000Z.parquet");
            keys.extend(TABLES.map(|table| format!("store/{table}/date=2026-01-{day:02}/{name}")));
        }
    }
    keys
}

#[derive(Default)]
struct Seen {
    lists: usize,
    /// When the reader first asked for a file, and so had finished listing.
    first_get: Option<Instant>,
}

struct Server {
    endpoint: String,
    keys: BTreeSet<String>,
    /// The page for each query. After the first turn, the server then takes no time from tracer.
    pages: Mutex<BTreeMap<String, Arc<str>>>,
    seen: Mutex<Seen>,
}

impl Server {
    fn start(keys: BTreeSet<String>) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = Arc::new(Self {
            endpoint: format!("http://{}", listener.local_addr()?),
            keys,
            pages: Mutex::default(),
            seen: Mutex::default(),
        });
        let weak = Arc::downgrade(&server);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(server) = weak.upgrade() else { break };
                thread::spawn(move || server.serve(&client));
            }
        });
        Ok(server)
    }

    /// The time and the requests that the listing took. The report itself fails, for lack of files.
    fn measure(&self, bench: &Bench, tracer: &Path, flags: &[&str]) -> Result<(Duration, usize)> {
        let report = cmd!(bench.sh, "{tracer} report s3://profiles/store {flags...}").envs([
            ("AWS_ENDPOINT_URL_S3", &*self.endpoint),
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("NO_PROXY", "*"),
            ("no_proxy", "*"),
        ]);
        let start = Instant::now();
        let said = report.quiet().ignore_status().read_stderr()?;
        let seen = std::mem::take(&mut *lock(&self.seen));
        let end = seen
            .first_get
            .with_context(|| format!("the listing failed: {said}"))?;
        Ok((end - start, seen.lists))
    }

    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut lines = BufReader::new(client).lines().map_while(Result::ok);
        while let Some(request) = lines.next() {
            lines.by_ref().find(String::is_empty);
            let (status, body) = match request
                .split(['?', ' '])
                .find(|it| it.contains("list-type"))
            {
                Some(query) => {
                    lock(&self.seen).lists += 1;
                    let mut pages = lock(&self.pages);
                    let page = pages
                        .entry(query.into())
                        .or_insert_with(|| list(&self.keys, query).into());
                    (200, page.clone())
                }
                None => {
                    lock(&self.seen).first_get.get_or_insert_with(Instant::now);
                    (403, Arc::default())
                }
            };
            thread::sleep(LATENCY);
            let length = body.len();
            let answer = format!("HTTP/1.1 {status} X\r\nContent-Length: {length}\r\n\r\n{body}");
            client.write_all(answer.as_bytes())?;
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Answers `ListObjectsV2` with the delimiter `/`. A page's token is the key to go on after.
fn list(keys: &BTreeSet<String>, query: &str) -> String {
    let query = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()));
    let get = |name: &str| query.get(name).map(|it| &**it);
    let prefix = get("prefix").unwrap_or_default();
    let mut after = get("continuation-token")
        .or(get("start-after"))
        .unwrap_or_default()
        .max(prefix)
        .to_owned();
    let next = |after: &str| {
        let mut later = keys.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        later.next().filter(|it| it.starts_with(prefix))
    };
    let (mut files, mut folders) = (String::new(), String::new());
    for _ in 0..get("max-keys")
        .and_then(|it| it.parse().ok())
        .unwrap_or(PAGE)
    {
        let Some(key) = next(&after) else { break };
        if let Some(slash) = key[prefix.len()..].find('/') {
            let folder = &key[..=prefix.len() + slash];
            folders += &format!("<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>");
            after = format!("{folder}~");
        } else {
            files += &format!(
                "<Contents><Key>{key}</Key><LastModified>2026-01-31T12:00:00.000Z</LastModified>\
                 <Size>16000</Size></Contents>"
            );
            after.clone_from(key);
        }
    }
    let token =
        next(&after).map(|_| format!("<NextContinuationToken>{after}</NextContinuationToken>"));
    format!(
        "<ListBucketResult>{files}{folders}{}</ListBucketResult>",
        token.unwrap_or_default()
    )
}
