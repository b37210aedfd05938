//! Requests that leave the machine. They go by the system's trust, and by the night's environment and not the daemon's.

use std::{fs, time::Duration};

use ureq::{
    Agent, Proxy,
    http::Uri,
    tls::{self, PemItem, RootCerts, TlsConfig},
};
use vigil_protocol::api::Env;

/// One for requests to `url`. It follows no redirect, and takes no status for an error.
pub(super) fn agent(url: &Uri, env: &Env, timeout: Duration) -> Result<Agent, String> {
    let config =
        Agent::config_builder().timeout_global(Some(timeout)).http_status_as_error(false).max_redirects(0);
    Ok(config
        .proxy(proxy(url, env)?)
        .tls_config(TlsConfig::builder().root_certs(roots(env)?).build())
        .build()
        .into())
}

fn roots(env: &Env) -> Result<RootCerts, String> {
    let Some(file) = env.get("SSL_CERT_FILE").filter(|file| !file.is_empty()) else {
        return Ok(RootCerts::PlatformVerifier);
    };
    let pem = fs::read(file).map_err(|error| format!("cannot read SSL_CERT_FILE, {file}: {error}"))?;
    let certificate = |item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None };
    Ok(tls::parse_pem(&pem).filter_map(certificate).into())
}

/// A proxy that cannot be used is an error, since the request must not go around it.
fn proxy(url: &Uri, env: &Env) -> Result<Option<Proxy>, String> {
    let variable = |start: &str| {
        let name = format!("{start}_proxy");
        env.get(&name).or(env.get(&name.to_uppercase())).filter(|value| !value.is_empty())
    };
    let Some(address) = variable(url.scheme_str().unwrap_or_default()).or(variable("all")) else {
        return Ok(None);
    };
    // The address may hold a password, so no error quotes it.
    let bad =
        |_| "the proxy in the environment is not an address; write it like http://proxy:3128".to_owned();
    let proxy = Proxy::new(address).map_err(bad)?;
    let exceptions = variable("no").into_iter().flat_map(|list| list.split(','));
    let rules = exceptions.fold(Proxy::builder(proxy.protocol()), |rules, host| rules.no_proxy(host.trim()));
    Ok((!rules.build().map_err(bad)?.is_no_proxy(url)).then_some(proxy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nights_proxy_is_used_unless_the_host_is_excepted() {
        for (variables, port) in [
            (&[("HTTPS_PROXY", "http://proxy:1"), ("ALL_PROXY", "socks5://proxy:2")][..], Some(1)),
            (&[("http_proxy", "http://proxy:1"), ("ALL_PROXY", "socks5://proxy:2")], Some(2)),
            (&[("https_proxy", "http://proxy:1"), ("NO_PROXY", "other, .lan.invalid")], None),
            (&[], None),
        ] {
            let env = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
            let found = proxy(&Uri::from_static("https://ntfy.lan.invalid/topic"), &env).unwrap();
            assert_eq!(found.map(|proxy| proxy.port()), port, "{variables:?}");
        }
    }
}
