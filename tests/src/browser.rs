//! Real Chromium, by way of WebDriver. It ends with its stage.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Stage, wait_for};

const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
--disable-component-update --disable-sync --hide-scrollbars";

pub struct Browser {
    session: String,
}

impl Stage {
    /// Returns its port. It picks one that is free for IPv6, and ends if that is taken for IPv4.
    fn start_driver(&self) -> Option<String> {
        let driver =
            self.command("chromedriver", &["--port=0"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut driver = driver.expect("chromedriver; scripts/test installs it");
        let mut lines =
            BufReader::new(driver.stdout.take().expect("its output")).lines().map_while(Result::ok);
        let port = lines.find_map(|line| {
            Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
        });
        std::thread::spawn(move || (lines.count(), driver.wait()));
        port
    }

    pub fn browser(&self) -> Browser {
        let port = (0..3).find_map(|_| self.start_driver());
        // Chromium does not start as root with its own sandbox on.
        let args: Vec<&str> =
            QUIET.split(' ').chain((self.sh("id -u") == "0").then_some("--no-sandbox")).collect();
        let driver = Browser { session: format!("http://127.0.0.1:{}/session", port.expect("its port")) };
        let opened = driver.post(
            "",
            json!({ "capabilities": { "alwaysMatch": { "goog:chromeOptions": { "args": args } } } }),
        );
        let browser = Browser {
            session: format!("{}/{}", driver.session, opened["sessionId"].as_str().expect("a session")),
        };
        browser.look(1200, false);
        browser
    }
}

impl Browser {
    #[track_caller]
    fn post(&self, route: &str, body: Value) -> Value {
        let request = ureq::post(format!("{}{route}", self.session))
            .config()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        let reply = request
            .send(body.to_string())
            .and_then(|mut reply| reply.body_mut().with_config().limit(1 << 28).read_to_vec());
        let mut reply: Value = serde_json::from_slice(&reply.expect("a reply")).expect("JSON");
        assert!(reply["value"]["error"].is_null(), "{route}: {}", reply["value"]["message"]);
        reply["value"].take()
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": params }))
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// The value of a JavaScript expression, awaited.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// Waits until a person can read `words` on the page.
    #[track_caller]
    pub fn shows(&self, words: &str) {
        wait_for(words, || self.eval("document.body.innerText").as_str()?.contains(words).then_some(()));
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = wait_for(selector, || {
            // The page takes no press on a control that has only just appeared.
            let settled = format!(":is({selector}):not([data-moved])");
            self.eval(&format!("document.querySelector({})", json!(settled))).as_object().cloned()
        });
        format!("/element/{}", found.values().find_map(Value::as_str).expect("an element's id"))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        let element = self.element(selector);
        self.eval(&format!("document.querySelector('#toast')?.click(), document.querySelector({}).scrollIntoView({{ block: 'center' }})", json!(selector)));
        self.post(&format!("{element}/click"), json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, words: &str) {
        self.post(&format!("{}/value", self.element(selector)), json!({ "text": words }));
    }

    pub fn look(&self, width: u32, dark: bool) {
        self.devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
        );
        let scheme = json!({ "name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" } });
        self.devtools("Emulation.setEmulatedMedia", json!({ "features": [scheme] }));
    }

    /// Saves the page as a PNG, down to the end of `last`.
    pub fn picture(&self, file: &Path, last: &str) {
        let end =
            format!("document.querySelector({}).getBoundingClientRect().bottom + scrollY + 20", json!(last));
        let clip = json!({ "x": 0, "y": 0, "width": self.eval("innerWidth"), "height": self.eval(&end), "scale": 1 });
        let shot =
            self.devtools("Page.captureScreenshot", json!({ "captureBeyondViewport": true, "clip": clip }));
        let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap_or_default()).expect("a picture");
        std::fs::write(file, png).expect("a writable file");
    }
}
