//! Requests to a forge, with the user's token.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::{Method, Request, Response, StatusCode, Uri};
use vigil_protocol::{api::Env, text};

use crate::{
    config::ForgeKind,
    core::pull::Target,
    git::Git,
    program::{output_within, program},
    shell::{Daemon, http},
};

const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_BYTES: u64 = 64 << 20;
const MOST_PAGES: usize = 100;

pub(super) struct Client {
    api: String,
    token: String,
    env: Env,
}

#[derive(Debug, thiserror::Error)]
#[error("the forge answered {status} to {request}{said}")]
struct Refused {
    status: StatusCode,
    request: String,
    said: String,
    is_limited: bool,
}

impl Daemon {
    pub(super) fn client(&self, Target { kind, server, .. }: &Target) -> anyhow::Result<Client> {
        let (env, host) = (self.users_env(), server.split_once("://").map_or(&**server, |(_, host)| host));
        let login = |name: &str, args: &[&str]| {
            let quiet = [("GH_NO_UPDATE_NOTIFIER", "1"), ("GLAB_CHECK_UPDATE", "false")];
            let output = output_within(
                program(name, &env).args(args).arg(host).envs(quiet).stdin(Stdio::null()),
                TIMEOUT,
            );
            ensure!(
                !matches!(output, Ok(None)),
                "`{name}` did not answer in time; unlock its keyring, or name a variable as `token` under [forge]"
            );
            let token = output
                .ok()
                .flatten()
                .filter(|output| output.status.success())
                .map(|output| String::from_utf8_lossy(&output.stdout).into_owned());
            token.filter(|token| !token.trim().is_empty()).with_context(|| {
                format!("`{name}` has no login for {host}; run `{name} auth login`, or name a variable as `token` under [forge]")
            })
        };
        let token = match (&self.state().settings().forge.token, kind) {
            (Some(variable), _) => {
                env.get(&variable.0).filter(|token| !token.is_empty()).cloned().with_context(|| {
                    format!(
                        "${} is not set; put it in `env_file`, or export it, and then run `vigil up` if vigil is running",
                        variable.0
                    )
                })?
            }
            (None, ForgeKind::GitHub) => login("gh", &["auth", "token", "--hostname"])?,
            (None, ForgeKind::GitLab) => {
                // A login from the browser lasts two hours, and glab renews it only when it uses it.
                let _ = login("glab", &["auth", "status", "--hostname"]);
                login("glab", &["config", "get", "token", "--host"])?
            }
            (None, ForgeKind::Gitea) => {
                bail!("Gitea needs a token; export one, and write `token = \"$GITEA_TOKEN\"` under [forge]")
            }
        };
        let api = match kind {
            ForgeKind::GitHub if host == "github.com" || host.ends_with(".ghe.com") => {
                format!("https://api.{host}")
            }
            ForgeKind::GitHub => format!("{server}/api/v3"),
            ForgeKind::GitLab => format!("{server}/api/v4"),
            ForgeKind::Gitea => format!("{server}/api/v1"),
        };
        Ok(Client { api, token: token.trim().into(), env })
    }
}

impl Client {
    /// A git that also has the token, for this server alone.
    pub(super) fn lend_to(&self, git: &Git, target: &Target) -> Git {
        let login = BASE64_STANDARD.encode(format!("oauth2:{}", self.token));
        git.with_setting(
            &format!("http.{}/.extraHeader", target.server),
            &format!("Authorization: Basic {login}"),
        )
    }

    pub(super) fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(self.call(Method::GET, path, None)?.body())?)
    }

    /// `None` for what does not exist, or is not for this token to see.
    pub(super) fn get_if_allowed(&self, path: &str) -> anyhow::Result<Option<Value>> {
        let is_denied =
            |refused: &Refused| [403, 404].contains(&refused.status.as_u16()) && !refused.is_limited;
        match self.get(path) {
            Err(error) if error.downcast_ref().is_some_and(is_denied) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) fn send(&self, method: Method, path: &str, body: &Value) -> anyhow::Result<Value> {
        Ok(serde_json::from_slice(self.call(method, path, Some(body))?.body())?)
    }

    /// Every page of a list. `field` is where each page has it, or empty if the page is the list.
    pub(super) fn list(&self, path: &str, field: &str) -> anyhow::Result<Vec<Value>> {
        let (joint, mut all) = (if path.contains('?') { '&' } else { '?' }, Vec::new());
        for page in 1..=MOST_PAGES {
            let reply =
                self.call(Method::GET, &format!("{path}{joint}per_page=100&limit=100&page={page}"), None)?;
            let body: Value = serde_json::from_slice(reply.body())?;
            let items =
                if field.is_empty() { &body } else { &body[field] }.as_array().map_or(&[][..], Vec::as_slice);
            all.extend_from_slice(items);
            let has_more = header(&reply, "link").contains("rel=\"next\"")
                || header(&reply, "x-total-count").parse().is_ok_and(|total: usize| total > all.len());
            if items.is_empty() || !has_more {
                break;
            }
        }
        Ok(all)
    }

    /// GitHub keeps a log on another host, which is not given the token.
    pub(super) fn log(&self, path: &str) -> anyhow::Result<String> {
        let mut reply = self.call(Method::GET, path, None)?;
        if reply.status().is_redirection() {
            reply = self.exchange(Request::get(header(&reply, "location")).body(String::new())?)?;
            anyhow::ensure!(reply.status().is_success(), "the log's host answered {}", reply.status());
        }
        Ok(crate::shell::command::plain(reply.body()))
    }

    fn call(&self, method: Method, path: &str, body: Option<&Value>) -> anyhow::Result<Response<Vec<u8>>> {
        let request = Request::builder()
            .method(&method)
            .uri(format!("{}/{path}", self.api))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json")
            .header("user-agent", "vigil")
            .body(body.map(Value::to_string).unwrap_or_default())
            .map_err(|_| {
                anyhow!("the forge's address or its token has a character that HTTP does not allow")
            })?;
        let reply = self.exchange(request)?;
        let is_a_log = path.ends_with("/logs") || path.ends_with("/trace");
        if reply.status().is_success() || is_a_log && reply.status() == StatusCode::FOUND {
            return Ok(reply);
        }
        let said: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let words =
            [&said["message"], &said["errors"][0]["message"], &said["error"], &said["error_description"]]
                .into_iter()
                .filter(|words| !words.is_null());
        let words = words.map(|words| words.as_str().map_or(words.to_string(), String::from));
        let hint = match reply.status().as_u16() {
            401 => Some("renew the token or the login".to_owned()),
            301 | 307 | 308 => Some("the repository has moved, so set the remote to its new address".into()),
            _ => None,
        };
        let said: String = words.chain(hint).map(|words| format!(": {}", text::line(&words, 300))).collect();
        let is_limited = header(&reply, "x-ratelimit-remaining") == "0"
            || !header(&reply, "retry-after").is_empty()
            || said.contains("rate limit");
        let request = format!("{method} {}", path.split('?').next().unwrap_or_default());
        Err(Refused { status: reply.status(), request, said, is_limited }.into())
    }

    fn exchange(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        let url: Uri = request.uri().clone();
        let agent = http::agent(&url, &self.env, TIMEOUT).map_err(anyhow::Error::msg)?;
        let reply = if request.body().is_empty() { agent.run(request.map(drop)) } else { agent.run(request) };
        let (head, mut body) =
            reply.with_context(|| format!("cannot reach {}", url.host().unwrap_or_default()))?.into_parts();
        Ok(Response::from_parts(head, body.with_config().limit(MOST_BYTES).read_to_vec()?))
    }
}

fn header<'a>(reply: &'a Response<Vec<u8>>, name: &str) -> &'a str {
    reply.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// One part of a path, or one value of a query.
pub(super) fn encoded(part: &str) -> String {
    utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()
}

pub(super) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn number(value: &Value) -> anyhow::Result<u64> {
    value
        .as_u64()
        .context("the forge's answer is not as its API describes; check `kind` and `url` under [forge]")
}
