//! Where a bucket's keys come from, and which requests pass a proxy.
//!
//! Every command without keys has a mock on loopback for its metadata service.

use std::io::Write;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::bucket::{Bucket, KEYS};
use crate::gate::{State, answer, listen, read_head, relay, stall};
use crate::support::{fail, succeed};

/// A server on loopback that notes the first line of each request.
struct Mock {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn new(
        serve: impl Fn(&str, std::net::TcpStream) -> std::io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let noted = requests.clone();
        let url = listen(move |client| {
            let head = read_head(&client)?;
            let line = head.lines().next().unwrap_or_default();
            noted.lock().unwrap().push(line.into());
            serve(line, client)
        });
        Self { url, requests }
    }

    /// It hands out the server's keys, as the metadata service or a container's would.
    fn key_service() -> Self {
        Self::new(|line, client| {
            let keys = serde_json::json!({
                "AccessKeyId": KEYS[0],
                "SecretAccessKey": KEYS[1],
                "Token": "",
                "Expiration": "2999-01-01T00:00:00Z",
            });
            match line.contains("/role ") {
                true => answer(&client, 200, &keys.to_string()),
                false => answer(&client, 200, "role"),
            }
        })
    }

    /// It leads to the bucket, whatever it is asked for.
    fn proxy(bucket: &Bucket) -> Self {
        let gate = bucket.gate.endpoint.replace("http://", "");
        Self::new(move |_, mut client| {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            relay(client, &gate, || true)
        })
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn filled_bucket() -> Option<Bucket> {
    let bucket = Bucket::new(State::Open)?;
    succeed(&mut bucket.agent("-N -- ./busy spin 50"));
    Some(bucket)
}

fn report_without_keys(bucket: &Bucket, metadata: &Mock) -> Command {
    let mut command = bucket.tracer("report STORE");
    command
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .env("AWS_METADATA_ENDPOINT", &metadata.url);
    command
}

#[test]
fn the_bucket_is_reached_through_a_proxy_and_keys_never_are() {
    let Some(bucket) = filled_bucket() else {
        return;
    };
    let (service, proxy) = (Mock::key_service(), Mock::proxy(&bucket));
    let tunnel = format!("CONNECT {} ", bucket.gate.endpoint.replace("http://", ""));
    let token = bucket.stage.path("token");
    std::fs::write(&token, "token").unwrap();
    let mut in_container = report_without_keys(&bucket, &service);
    in_container
        .env(
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            format!("{}/role", service.url),
        )
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token);
    for (mut report, asked) in [
        (report_without_keys(&bucket, &service), 3),
        (in_container, 1),
    ] {
        succeed(report.env("all_proxy", &proxy.url));
        assert_eq!(service.take_requests().len(), asked);
        let passed = proxy.take_requests();
        assert!(
            !passed.is_empty() && passed.iter().all(|it| it.starts_with(&tunnel)),
            "{passed:?}"
        );
    }
    let report = || bucket.tracer("report STORE");
    succeed(report().env("https_proxy", &proxy.url));
    succeed(
        report()
            .env("http_proxy", &proxy.url)
            .env("NO_PROXY", "127.0.0.0/8"),
    );
    assert_eq!(proxy.take_requests(), [""; 0]);
}

#[test]
fn a_profile_is_refused_with_the_cure_unless_keys_come_first() {
    let Some(bucket) = filled_bucket() else {
        return;
    };
    let service = Mock::key_service();
    let report = || report_without_keys(&bucket, &service);
    let named = fail(report().env("AWS_PROFILE", "work"));
    let disabled = fail(report().env("AWS_EC2_METADATA_DISABLED", "True"));
    let write = |name, text| std::fs::write(bucket.stage.path(name), text).unwrap();
    write("config", "[default]\r\nsso_session = work\r\n");
    let signed_on = fail(&mut report());
    write(
        "config",
        "[default]\nregion = eu-west-1\n# role_arn = old\n",
    );
    write("credentials", "[default]\n");
    for said in [named, disabled, signed_on, fail(&mut report())] {
        assert!(said.contains("aws configure export-credentials"), "{said}");
    }
    assert_eq!(service.take_requests(), [""; 0]);
    succeed(report().env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"));
    let others = [
        ("AWS_PROFILE", "work"),
        ("AWS_ENDPOINT_DISCOVERY_ENABLED", "true"),
    ];
    succeed(bucket.tracer("report STORE").envs(others));
}

#[test]
fn a_silent_metadata_service_is_not_asked_again() {
    let Some(bucket) = Bucket::new(State::Open) else {
        return;
    };
    let service = Mock::new(|_, client| stall(&client));
    let mut report = report_without_keys(&bucket, &Mock::key_service());
    let said = fail(report.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &service.url));
    assert!(
        said.contains("timeout") && said.contains("set AWS_ACCESS_KEY_ID"),
        "{said}"
    );
    assert_eq!(service.take_requests().len(), 1);
}
