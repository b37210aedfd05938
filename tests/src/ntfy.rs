//! A real ntfy, and a phone that follows one topic on it. It ends with its stage.

use std::{net::TcpListener, path::Path, process::Stdio};

use serde_json::Value;

use crate::{Stage, wait_for};

const TOPIC: &str = "0123456789abcdef0123456789abcdef";

pub struct Ntfy {
    /// The topic's.
    pub address: String,
    /// Of a user who may read and write the topic, where the server wants a login.
    token: Option<String>,
    cli: String,
}

impl Ntfy {
    /// Gives the stage `$NTFY_URL`, and `$NTFY_TOKEN` if the server `wants_login`.
    pub fn start(stage: &mut Stage, wants_login: bool) -> Self {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".local/tools/ntfy/bin/ntfy");
        assert!(program.exists(), "ntfy is not in .local/tools; scripts/test --all installs it");
        let port =
            TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port").port();
        let login =
            if wants_login { "NTFY_AUTH_FILE=~/ntfy-users.db NTFY_AUTH_DEFAULT_ACCESS=deny-all" } else { "" };
        let cli = format!("{login} '{}'", program.display());
        let serve = format!(
            "{cli} serve --listen-http 127.0.0.1:{port} --cache-file ~/ntfy.db --visitor-request-limit-exempt-hosts 127.0.0.1"
        );
        let mut server = stage
            .command("sh", &["-c", &serve])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("ntfy");
        std::thread::spawn(move || server.wait());
        wait_for("ntfy", || {
            ureq::get(format!("http://127.0.0.1:{port}/v1/health")).config().proxy(None).build().call().ok()
        });
        let token = wants_login.then(|| {
            let said = stage.sh(&format!(
                "NTFY_PASSWORD=dummy {cli} user add me; {cli} access me {TOPIC} rw; {cli} token add me 2>&1"
            ));
            said.split_whitespace().find(|word| word.starts_with("tk_")).expect("a token").to_owned()
        });
        let address = format!("http://127.0.0.1:{port}/{TOPIC}");
        stage.env.insert("NTFY_URL".into(), address.clone());
        stage.env.extend(token.clone().map(|token| ("NTFY_TOKEN".into(), token)));
        Self { address, token, cli }
    }

    pub fn let_anyone_write(&self, stage: &Stage) {
        stage.sh(&format!("{} access everyone {TOPIC} write-only", self.cli));
    }

    fn login(&self) -> String {
        self.token.as_ref().map(|token| format!("Bearer {token}")).unwrap_or_default()
    }

    pub fn messages(&self) -> Vec<Value> {
        let request =
            ureq::get(format!("{}/json?poll=1", self.address)).header("Authorization", self.login());
        let lines =
            request.config().proxy(None).build().call().expect("the topic").into_body().read_to_string();
        lines.expect("text").lines().map(|line| serde_json::from_str(line).expect("JSON")).collect()
    }

    /// The latest message with these words, once there is one.
    pub fn shows(&self, words: &str) -> Value {
        let has_them = |message: &Value| message["message"].as_str().is_some_and(|text| text.contains(words));
        wait_for(&format!("{words:?} on the topic"), || self.messages().into_iter().rfind(has_them))
    }

    pub fn type_in(&self, words: &str) {
        let request = ureq::post(&self.address).header("Authorization", self.login());
        request.config().proxy(None).build().send(words).expect("a reply");
    }

    /// A button does not use the phone's login.
    pub fn press(&self, button: &Value) {
        let [url, body] = ["url", "body"].map(|field| button[field].as_str().expect("a button"));
        ureq::post(url).config().proxy(None).build().send(body).expect("a press");
    }
}
