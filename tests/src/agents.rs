//! Claude Code and Codex on a stage, set up as for a user who has run each once in the project.

use serde_json::json;

use crate::{Stage, Turn, wait_for};

impl Stage {
    /// Gives the supervisor's, the workers' and the reviewers' roles to these agents.
    pub fn cast_as(&mut self, agents: [&str; 3]) {
        let mut config = String::from("[limits]\nidle = '10m'\n[power]\nkeep_awake = false\n");
        for (role, agent) in ["supervisor", "worker", "reviewer"].into_iter().zip(agents) {
            let model = match agent {
                "claude" => "claude-sonnet-4-6",
                "codex" => "gpt-6.2-sol",
                _ => "scripted/cheap",
            };
            config += &format!("[{role}]\nagent = '{agent}'\nmodel = '{model}'\n");
        }
        self.write_home(".config/vigil/config.toml", &config);
        self.set_up_claude();
        self.set_up_codex();
    }

    /// Leaves vigil with no config, and this as the first agent that it finds.
    pub fn use_only(&mut self, agent: &str) {
        self.cast_as([agent; 3]);
        self.ask_pi_itself();
        let (bin, others) = (self.home.join("bin"), ["pi", "claude", "codex"]);
        self.sh(&format!(
            "rm ~/.config/vigil/config.toml ~/.claude/settings.json; mkdir -p ~/bin; ln -s \"$(command -v {agent})\" ~/bin"
        ));
        self.sh(r#"sed -i.old 's|^{|{"defaultProvider": "scripted", "defaultModel": "cheap", |' ~/.pi/agent/settings.json"#);
        self.sh("sed -i.old \"1s/^/model = 'gpt-6.2-sol'\\n/\" ~/.codex/config.toml");
        let mut path: Vec<_> = std::env::split_paths(&self.env["PATH"]).collect();
        path.retain(|dir| others.iter().all(|name| !dir.join(name).exists()));
        let path = std::env::join_paths([bin].into_iter().chain(path)).expect("a PATH");
        self.env.insert("PATH".into(), path.to_string_lossy().into());
    }

    /// Types a prompt and sends it. Codex takes an Enter that comes with the text for part of a paste.
    pub fn enter(&self, name: &str, words: &str) {
        self.type_in(name, words);
        self.press(name, &["End", "Enter"]);
    }

    /// The same for the first prompt, and returns its request. Codex drops an Enter while it is starting.
    pub fn begin_talk(&self, name: &str, words: &str) -> Turn {
        self.agent_is(name, "idle");
        self.type_in(name, words);
        wait_for("its first request", || {
            self.model.take(name).or_else(|| {
                self.press(name, &["End", "Enter"]);
                None
            })
        })
    }

    fn set_up_claude(&mut self) {
        let projects = json!({ self.project.to_string_lossy(): { "hasTrustDialogAccepted": true } });
        self.write_home(
            ".claude.json",
            &json!({ "hasCompletedOnboarding": true, "projects": projects }).to_string(),
        );
        // In this mode it asks, which is what most stories are about.
        self.write_home(".claude/settings.json", r#"{"permissions": {"defaultMode": "default"}}"#);
        let env = [
            ("ANTHROPIC_BASE_URL", self.model.url.trim_end_matches("/v1")),
            // Only a subscription is told when its limit resets. Whatever else that would reach goes nowhere.
            ("CLAUDE_CODE_OAUTH_TOKEN", "dummy"),
            ("HTTPS_PROXY", self.model.url.trim_end_matches("/v1")),
            ("NO_PROXY", "127.0.0.1"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("DISABLE_AUTOUPDATER", "1"),
        ];
        self.env.extend(env.map(|(name, value)| (name.into(), value.into())));
    }

    fn set_up_codex(&mut self) {
        let (url, project, scratch) =
            (&self.model.url, self.project.display(), self.home.with_file_name("tmp"));
        let config = format!(
            "model_provider = 'scripted'\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n\
             [features]\nplugins = false\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{url}'\nenv_key = 'SCRIPTED_KEY'\nwire_api = 'responses'\n\
             request_max_retries = 0\nstream_max_retries = 0\n\
             [sandbox_workspace_write]\nexclude_slash_tmp = true\n[projects.'{project}']\ntrust_level = 'trusted'\n"
        );
        self.write_home(".codex/config.toml", &config);
        // Codex keeps no helper programs under its temporary folder, and the whole stage is in the usual one.
        std::fs::create_dir_all(&scratch).expect("a scratch folder");
        // Pi keeps its compiled extensions there, and compiling one takes longer than the rest of its start.
        let compiled = std::env::temp_dir().join("jiti");
        let _ = std::fs::create_dir_all(&compiled)
            .and_then(|()| std::os::unix::fs::symlink(compiled, scratch.join("jiti")));
        self.env.extend([
            ("TMPDIR".into(), scratch.display().to_string()),
            ("SCRIPTED_KEY".into(), "dummy".into()),
        ]);
    }
}
