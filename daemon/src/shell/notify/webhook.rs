//! Requests to the user's webhook. Its address is a secret, so no error holds more of that than the host.

use std::time::Duration;

use ureq::{
    Agent, Body,
    http::{Request, Response, StatusCode, Uri},
};
use vigil_protocol::{api::Env, text};

use super::TIMEOUT;
use crate::{
    config::{Notify, WebhookFormat},
    shell::http,
};

const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct Webhook {
    pub url: Uri,
    pub token: Option<String>,
    pub is_slack: bool,
    agent: Agent,
}

pub(super) struct Failure {
    pub cause: String,
    /// Whether the same request could succeed later.
    pub may_pass: bool,
    /// How many seconds the server asks for before that.
    wait: Option<u64>,
}

impl Webhook {
    pub(super) fn new(url: &str, to: &Notify, env: &Env) -> Result<Self, String> {
        let expand = |value: &str| match value.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            Some(name) => env.get(name).cloned().ok_or(format!(
                "the webhook needs ${name}, which is not set; export it, or put it in `env_file`"
            )),
            None => Ok(value.to_owned()),
        };
        let url = expand(url)?
            .trim()
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or("the webhook is not an address; write it like https://ntfy.sh/your-topic")?;
        let is_slack =
            to.format.map_or(url.host() == Some("hooks.slack.com"), |format| format == WebhookFormat::Slack);
        Ok(Self {
            token: to.token.as_deref().map(expand).transpose()?,
            is_slack,
            agent: http::agent(&url, env, TIMEOUT)?,
            url,
        })
    }

    pub(super) fn post(&self, notice: &str, tries: u32, sleep: impl FnMut(Duration)) -> Result<(), String> {
        let (content_type, body) = if self.is_slack {
            // Slack reads these three as markup, with which an agent could call a whole channel.
            let text = notice.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            (
                "application/json",
                serde_json::json!({ "text": text, "mrkdwn": false, "unfurl_links": false }).to_string(),
            )
        } else {
            ("text/plain; charset=utf-8", notice.into())
        };
        retry(tries, sleep, || self.send(&self.url.to_string(), Some((content_type, &body)), TIMEOUT))
    }

    /// A POST of this content type and body, or else a GET. `timeout` covers reading the response too.
    pub(super) fn send(
        &self,
        url: &str,
        content: Option<(&str, &str)>,
        timeout: Duration,
    ) -> Result<Response<Body>, Failure> {
        let failure = |what: &str, words: &str, may_pass, wait| {
            let name = self.url.path().trim_matches('/');
            let words =
                text::line(&if name.is_empty() { words.into() } else { words.replace(name, "") }, 200);
            let cause = format!("the webhook at {} {what} {words}", self.url.host().unwrap_or_default());
            Failure { cause: cause.trim_end().into(), may_pass, wait }
        };
        let mut request = match content {
            Some((kind, _)) => Request::post(url).header("Content-Type", kind),
            None => Request::get(url),
        };
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(content.map_or("", |(_, body)| body));
        let request =
            request.map_err(|error| failure("cannot be asked:", &error.to_string(), false, None))?;
        let request = self.agent.configure_request(request).timeout_global(Some(timeout)).build();
        let mut response = self
            .agent
            .run(request)
            .map_err(|error| failure("did not answer:", &error.to_string(), true, None))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        // ntfy and Slack both give their reason in the body.
        let said = response.body_mut().with_config().limit(1024).read_to_string().unwrap_or_default();
        let wait = response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
        let is_busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        Err(failure(&format!("answered {status}"), &said, is_busy || status.is_server_error(), wait))
    }
}

pub(super) fn retry<T>(
    tries: u32,
    mut sleep: impl FnMut(Duration),
    request: impl Fn() -> Result<T, Failure>,
) -> Result<(), String> {
    let mut tried = 0;
    while let Err(Failure { cause, may_pass, wait }) = request() {
        tried += 1;
        if !may_pass || tried >= tries {
            return Err(cause);
        }
        sleep(Duration::from_secs(wait.unwrap_or(1 << (tried - 1))).min(LONGEST_PAUSE));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    /// Posts to a server that gives these replies in turn, each with its body after a `|`. Returns the result, the pauses and the last request.
    fn post(config: &str, replies: &'static [&str]) -> (Result<(), String>, Vec<u64>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let env =
            [("HOOK".into(), format!("http://{}/private-topic", listener.local_addr().unwrap()))].into();
        let answer = move |reply: &&str| {
            let (mut stream, mut request) = (BufReader::new(listener.accept().unwrap().0), String::new());
            while !request.ends_with("\r\n\r\n") {
                stream.read_line(&mut request).unwrap();
            }
            let length =
                request.split("content-length: ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
            (&mut stream).take(length).read_to_string(&mut request).unwrap();
            let (head, body) = reply.split_once('|').unwrap_or((reply, ""));
            write!(
                stream.get_mut(),
                "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
            request
        };
        let server = thread::spawn(move || replies.iter().map(answer).collect::<Vec<_>>().pop().unwrap());
        let (webhook, mut pauses) =
            (Webhook::new("$HOOK", &toml::from_str(config).unwrap(), &env).unwrap(), Vec::new());
        let result = webhook.post("Grüße <!channel> & co", 3, |pause| pauses.push(pause.as_secs()));
        (result, pauses, server.join().unwrap())
    }

    #[test]
    fn ntfy_gets_plain_text_and_slack_gets_escaped_json() {
        let (_, _, ntfy) = post("token = 'tk_1'", &["200 OK"]);
        assert!(
            ntfy.starts_with("POST /private-topic ") && ntfy.contains("authorization: Bearer tk_1\r\n"),
            "{ntfy}"
        );
        assert!(ntfy.ends_with("\r\n\r\nGrüße <!channel> & co"), "{ntfy}");
        let (_, _, slack) = post("format = 'slack'", &["200 OK"]);
        assert!(
            slack.contains("content-type: application/json")
                && slack.contains(r#""text":"Grüße &lt;!channel&gt; &amp; co""#),
            "{slack}"
        );
    }

    #[test]
    fn only_what_may_pass_is_tried_again_and_no_error_names_the_topic() {
        let (result, pauses, _) = post("", &["503 Busy", "429 Slow\r\nretry-after: 7", "200 OK"]);
        assert_eq!((result, pauses), (Ok(()), vec![1, 7]));
        let (result, pauses, _) = post("", &["403 Forbidden|/private-topic is reserved"]);
        assert_eq!(
            (result, pauses),
            (Err("the webhook at 127.0.0.1 answered 403 Forbidden / is reserved".into()), vec![])
        );
        let (result, pauses, _) = post("", &["500 Oops"]);
        assert!(pauses == [1, 2] && !result.unwrap_err().contains("private"));
    }
}
