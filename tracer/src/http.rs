//! The HTTP client for debuginfod servers and buckets.

use std::env;
use std::sync::{Arc, LazyLock};

use hyper_util::client::proxy::matcher::Matcher;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, ProxyProtocol};

/// A reader lists a bucket over this many connections.
pub(crate) const MAX_CONNECTIONS: usize = 32;

/// A client that trusts the system's certificates. Each request names its [proxy](proxy_for).
pub(crate) static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = Vec::from_iter(roots.iter().map(|it| Certificate::from_der(it).to_owned()));
    #[expect(deprecated, reason = "the other provider takes minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_idle_connections(MAX_CONNECTIONS)
        .max_idle_connections_per_host(MAX_CONNECTIONS)
        .user_agent(concat!("tracer/", env!("CARGO_PKG_VERSION")));
    config.build().into()
});

/// It names the variable and not its value, which can hold a password.
#[derive(Debug, thiserror::Error)]
#[error("{0} must be an http:// or https:// proxy: correct it, or list the server in no_proxy")]
pub(crate) struct BadProxy(&'static str);

/// The proxy that curl would use.
pub(crate) fn proxy_for(uri: &Uri) -> Result<Option<Proxy>, BadProxy> {
    choose_proxy(uri, |name| env::var(name).ok())
}

fn choose_proxy(
    uri: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, BadProxy> {
    let first = |names: &[&'static str]| {
        let value = |name| variable(name).filter(|it| !it.trim().is_empty());
        names.iter().find_map(|&name| Some((name, value(name)?)))
    };
    let chosen = first(match uri.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        // curl ignores HTTP_PROXY, which a web server sets from a stranger's request.
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    });
    let (_, exceptions) = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    // The matcher only rules on exceptions. It would pass over a malformed proxy in silence.
    let rules = Matcher::builder()
        .all("http://proxy")
        .no(exceptions)
        .build_lossy();
    let Some((name, address)) = chosen.filter(|_| rules.intercept(uri).is_some()) else {
        return Ok(None);
    };
    match Proxy::new(address.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        _ => Err(BadProxy(name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The proxy's host. Nothing is connected to.
    fn chosen(url: &str, variables: &str) -> Result<Option<String>, BadProxy> {
        let variable = |name: &str| {
            let mut all = variables.split(';').filter_map(|it| it.split_once('='));
            all.find(|it| it.0 == name).map(|it| it.1.into())
        };
        let proxy = choose_proxy(&url.parse().unwrap(), variable)?;
        Ok(proxy.map(|it| it.host().into()))
    }

    #[test]
    fn the_scheme_picks_the_proxy() {
        for (scheme, variables, proxy) in [
            ("http", "http_proxy=a;https_proxy=b;all_proxy=c", Some("a")),
            ("https", "http_proxy=a;HTTPS_PROXY=b;ALL_PROXY=c", Some("b")),
            ("https", "https_proxy=a;HTTPS_PROXY=b", Some("a")),
            (
                "https",
                "https_proxy=;all_proxy=http://me:word@c:3128",
                Some("c"),
            ),
            ("http", "https_proxy=a;HTTP_PROXY=b", None),
            ("https", "http_proxy=a", None),
        ] {
            let chosen = chosen(&format!("{scheme}://s3.example/"), variables).unwrap();
            assert_eq!(chosen.as_deref(), proxy, "{scheme} {variables}");
        }
    }

    #[test]
    fn exceptions_cover_subdomains_and_ranges() {
        let variables = "all_proxy=a;NO_PROXY=Corp.example, 192.0.2.0/25,2001:db8::/32";
        for (host, is_direct) in [
            ("corp.example", true),
            ("s3.corp.example:9000", true),
            ("notcorp.example", false),
            ("192.0.2.7", true),
            ("192.0.2.200", false),
            ("[2001:db8::1]", true),
        ] {
            let url = format!("http://{host}/");
            assert_eq!(
                chosen(&url, variables).unwrap().is_none(),
                is_direct,
                "{host}"
            );
            assert_eq!(
                chosen(&url, "all_proxy=socks5://a;no_proxy=*").unwrap(),
                None
            );
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
        for address in ["socks5://me:word@a", "http://me:word@a b"] {
            let error = chosen("http://s3.example/", &format!("ALL_PROXY={address}")).unwrap_err();
            let message = error.to_string();
            assert!(message.contains("ALL_PROXY") && !message.contains("word"));
        }
    }
}
