//! `vigil doctor`: the check before bed. It tries each thing for real.

use std::{collections::BTreeMap, process::Command};

use vigil_protocol::{
    Role,
    api::{Env, Launch, Problem, ProblemKind, current_env},
    digest::Digest,
    files,
    message::Ending,
    secrets::Secrets,
    text,
};

use super::{
    Outcome,
    findings::{Findings, Verdict},
    print_json,
    session::Session,
};
use crate::{
    config::Settings,
    git::Git,
    render,
    shell::{
        launch::bare_launch,
        machine,
        notify::{self, topic::Topic},
        panes,
    },
};

impl Session {
    pub(super) fn doctor(&self, rehearse: bool) -> Outcome {
        let mut found = Findings { quiet: self.json, secrets: self.secrets.clone(), all: Vec::new() };
        found.add(
            "vigil",
            Verdict::Ok,
            format!("{} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH),
        );
        let (state, config) = (self.state(), self.project.read_config());
        found.require("state", state.as_ref().map(|_| "readable".into()));
        found.require("config", config.as_ref().map(|_| "valid".into()));
        // A draft's settings are what tonight would use.
        let state = state.unwrap_or_default();
        let draft =
            state.night.as_ref().and_then(|night| crate::shell::plan_file::Loaded::read(&night.path).ok());
        let plan = state.agreed().map(|agreed| agreed.settings.clone()).or(draft.map(|draft| draft.settings));
        let plan = plan.unwrap_or_default();
        let settings = config.unwrap_or_default().under(&plan).settings();
        let mut env = self.project.read_env_file(&settings).unwrap_or_else(|problem| {
            found.add("env_file", Verdict::Fail, problem);
            Env::new()
        });
        env.extend(current_env());
        found.secrets = Secrets::of(&self.project.root, &env);

        found.require(
            "panes",
            panes::require(&settings.panes, &env)
                .and_then(|herdr| herdr.map_or_else(|| version("tmux", "-V", [3, 2]), Ok)),
        );
        if !std::env::current_exe().is_ok_and(|vigil| crate::shell::confine::works(&vigil)) {
            found.add("shield", Verdict::Warn, "this system allows no mount namespace, so your checkout cannot be made read-only for workers");
        }
        if settings.worker.sandbox {
            found.require("sandbox", crate::shell::sandbox::require(&env).map(|_| "bubblewrap works".into()));
        }
        self.examine_git(&mut found, &env);
        self.examine_models(&mut found, &settings, &settings.withhold(env.clone()), rehearse);
        if rehearse && found.failures() > 0 {
            found.add("rehearsal", Verdict::Warn, "it was not begun; mend what failed above");
        } else if rehearse {
            self.rehearse(&mut found, plan, &settings);
        }
        self.examine_machine(&mut found, &settings, env);

        if self.json {
            print_json(&serde_json::json!({ "checks": found.all }));
        }
        match found.failures() {
            0 => Ok(()),
            failed => Err(Problem::refused(format!("{} failed", text::count(failed, "check")))
                .next("mend each line that says FAIL, and run it again")),
        }
    }

    fn examine_git(&self, found: &mut Findings, env: &Env) {
        let git = Git::new(&self.project.root, env);
        match (version("git", "--version", [2, 31]), git.top()) {
            (_, Ok(None)) => found.add(
                "git",
                Verdict::Warn,
                "this folder is not a repository, so there will be no branch and no way back",
            ),
            (Err(problem), _) => found.add("git", Verdict::Fail, problem),
            _ if git.commit("HEAD").is_none() => {
                found.add("git", Verdict::Fail, "the repository has no commit; make one")
            }
            _ if !git.has_identity() => {
                found.add("git", Verdict::Warn, "commits will be by `vigil`; set user.name and user.email")
            }
            (Ok(version), _) => found.add("git", Verdict::Ok, version),
        }
    }

    /// A rehearsal makes requests of its own.
    fn examine_models(&self, found: &mut Findings, settings: &Settings, env: &Env, rehearse: bool) {
        let mut launches: Vec<(String, Launch)> = Vec::new();
        let mut roles = vec![(Role::Supervisor, "supervisor"), (Role::Worker, "worker")];
        roles.extend((settings.reviewer != Default::default()).then_some((Role::Reviewer, "reviewer")));
        for (role, name) in roles {
            let launch = bare_launch(&self.project, settings, role, env.clone());
            let fallback = settings
                .casting(role)
                .fallback
                .map(|model| Launch { model: Some(model.into()), ..launch.clone() });
            for (name, launch) in [(name.into(), launch)]
                .into_iter()
                .chain(fallback.map(|launch| (format!("{name}'s fallback"), launch)))
            {
                let same = |other: &Launch| {
                    (other.kind, &other.model, &other.profile, &other.args)
                        == (launch.kind, &launch.model, &launch.profile, &launch.args)
                };
                match launches.iter_mut().find(|(_, other)| same(other)) {
                    Some((names, _)) => *names = format!("{names} and {name}"),
                    None => launches.push((name, launch)),
                }
            }
        }
        let digests = self
            .state()
            .unwrap_or_default()
            .agents
            .into_keys()
            .filter_map(|name| files::read_json::<Digest>(&self.project.state.digest(name)).ok());
        let mut skipped: u64 = digests.map(|digest| digest.skipped_rows).sum();
        let mut works = BTreeMap::new();
        for (who, launch) in launches {
            if !*works.entry(launch.kind).or_insert_with(|| {
                let version = vigil_worker::check_version(launch.kind, env);
                if let Ok(Some(warning)) =
                    version.as_ref().map(|version| version.warning.as_ref().filter(|_| !rehearse))
                {
                    found.add("agent", Verdict::Warn, warning);
                }
                found.require("agent", version.map(|version| version.name))
            }) {
                continue;
            }
            match vigil_worker::check_access(&launch) {
                Err(problem) if problem.kind == ProblemKind::BadInput => {
                    found.add("access", Verdict::Fail, format!("for the {who}, {problem}"));
                    continue;
                }
                _ if rehearse => continue,
                Err(problem) => found.add("access", Verdict::Warn, format!("for the {who}, {problem}")),
                Ok(()) => {}
            }
            let completion = match super::progress::during(&format!("Asking the model of the {who}"), || {
                vigil_worker::complete(&launch)
            }) {
                Ok(completion) => completion,
                Err(problem) => {
                    found.add("bridge", Verdict::Fail, format!("for the {who}, {problem}"));
                    continue;
                }
            };
            let tools = completion.session.tools.join(", ");
            let beside = if tools.is_empty() { tools } else { format!(", beside the tools {tools}") };
            match &completion.session.caveat {
                Some(caveat) => found.add("bridge", Verdict::Warn, format!("for the {who}, {caveat}")),
                None => found.add("bridge", Verdict::Ok, format!("loaded for the {who}{beside}")),
            }
            skipped += completion.skipped;
            let model = completion.session.model.map_or("no model".into(), |model| model.name);
            match completion.ending {
                Ending::Finished if completion.spend.unpriced_tokens > 0 => {
                    found.add(
                        "model",
                        Verdict::Warn,
                        format!("{model} answered, and has no known price, so only a budget in `tokens` can count it"),
                    );
                }
                Ending::Finished => {
                    found.add("model", Verdict::Ok, format!("{model} answered, for {}", completion.spend))
                }
                Ending::Failed { error, .. } => {
                    found.add(
                        "model",
                        Verdict::Fail,
                        format!(
                            "{model}: {}; check the model's name, or type /login in the agent",
                            text::line(&error, 200)
                        ),
                    );
                }
                Ending::Interrupted => found.add("model", Verdict::Fail, format!("{model} was interrupted")),
            }
        }
        if skipped > 0 {
            found.add(
                "events",
                Verdict::Warn,
                format!(
                    "{skipped} of the agents' events and transcript rows were unknown to vigil, and skipped"
                ),
            );
        }
    }

    fn examine_machine(&self, found: &mut Findings, settings: &Settings, env: Env) {
        let state = &self.project.state;

        if !settings.notify.is_set() {
            found.add(
                "notifier",
                Verdict::Warn,
                "none is set, so a question waits until you look; set `command` or `webhook` under [notify]",
            );
        } else {
            let text = render::notice(&self.project.root, "this is a test from `vigil doctor`");
            let notice = notify::Notice { words: &text, ..Default::default() };
            let sent = notify::send(&self.project, "doctor", &env, settings, notice, 1);
            found.require("notifier", sent.map(|()| "a test notice was sent; see that it arrived".into()));
        }
        let reply = render::notice(&self.project.root, "this is a test reply");
        match Topic::of(&settings.notify, &env).and_then(|topic| topic.map(|topic| topic.try_round_trip(&reply)).transpose()) {
            Ok(None) => {}
            Ok(Some(true)) => found.add("replies", Verdict::Ok, "a test reply went to the topic, and came back"),
            Ok(Some(false)) => found.add("replies", Verdict::Warn, "typed replies work, but a button has no login; on the server, run `ntfy access everyone TOPIC write-only`"),
            Err(cause) => found.add("replies", Verdict::Fail, cause),
        }
        match machine::low_disk(state.path()).or_else(|| machine::low_disk(&self.project.root)) {
            Some(warning) => found.add("disk", Verdict::Warn, warning),
            None => found.add(
                "disk",
                Verdict::Ok,
                format!("{} GB free", machine::free_bytes(state.path()).unwrap_or(0) >> 30),
            ),
        }
        let mut warnings = machine::power_warnings();
        warnings.extend(settings.power.keep_awake.then(|| machine::cannot_keep_awake(&env)).flatten());
        if warnings.is_empty() {
            found.add("power", Verdict::Ok, "no draining battery or lid was found");
        }
        warnings.into_iter().for_each(|warning| found.add("power", Verdict::Warn, warning));
    }
}

fn version(program: &str, flag: &str, oldest: [u32; 2]) -> Result<String, Problem> {
    let output = Command::new(program)
        .arg(flag)
        .output()
        .map_err(|error| Problem::bad_input(format!("cannot run {program}: {error}")))?;
    let said = text::line(&String::from_utf8_lossy(&output.stdout), 200);
    let numbers: Vec<u32> =
        said.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect();
    // A build from source may have no number.
    if !numbers.is_empty() && numbers[..] < oldest[..] {
        return Err(Problem::bad_input(format!(
            "this is {said}, and vigil needs {}.{} or later",
            oldest[0], oldest[1]
        )));
    }
    Ok(said)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_is_too_old_is_named() {
        assert!(version("echo", "tmux 3.2a", [3, 2]).is_ok());
        assert!(version("echo", "tmux 3.1c", [3, 2]).unwrap_err().cause.ends_with("needs 3.2 or later"));
    }
}
