//! Scripted nights on clones of real projects, with an empty config. They need the projects' package registries.

use std::{fs, path::Path};

use jiff::Timestamp;
use vigil_protocol::status::{LogEntry, LogKind, Proof};
use vigil_tests::{Say, Stage, cast};

use crate::{median, millis, night_millis, row};

struct Project {
    /// Its folder in `.local/tools/projects`, where `scripts/bench` puts it.
    name: &'static str,
    /// What its developer has done in their checkout.
    user: &'static str,
    /// A change, and a test of it in a file that is there.
    work: &'static str,
    /// What the twin does on top of that.
    harm: &'static str,
    verify: &'static str,
    keep: &'static str,
}

const PYTHON: Project = Project {
    name: "itsdangerous",
    user: "python3 -m venv .venv; .venv/bin/pip install -q -e . pytest freezegun",
    work: r"printf '\n\ndef want_text(s):\n    return want_bytes(s).decode()\n' >> src/itsdangerous/encoding.py; printf '\n\ndef test_want_text():\n    from itsdangerous.encoding import want_text\n\n    assert want_text(chr(97).encode()) == chr(97)\n' >> tests/test_itsdangerous/test_encoding.py",
    harm: "sed -i s/urlsafe_b64encode/b32encode/ src/itsdangerous/encoding.py",
    verify: "python -c 'from itsdangerous.encoding import want_text'",
    keep: "pytest -q",
};

const NODE: Project = Project {
    name: "retext",
    user: "npm install --silent",
    work: r#"cp readme.md README.md; echo 'retextStringify.format = "text"' >> packages/retext-stringify/lib/index.js; echo 'test("format", async () => assert.ok((await import("retext-stringify")).default.format))' >> test.js"#,
    harm: "sed -i 's/return toString(tree)/return toString(tree).slice(1)/' packages/retext-stringify/lib/index.js",
    verify: r#"node --input-type=module -e 'import s from "retext-stringify"; process.exit(s.format ? 0 : 1)'"#,
    keep: "npm run test-api",
};

const RUST: Project = Project {
    name: "rust-csv",
    user: "true",
    work: r"printf '\n/// The usual delimiter.\npub const COMMA: u8 = 44;\n' >> csv-core/src/lib.rs; printf '\n#[test]\nfn comma() {\n    assert_eq!(crate::COMMA, 44);\n}\n' >> csv-core/src/writer.rs",
    harm: r"sed -i 's/delimiter: b.,.,/delimiter: 59,/' csv-core/src/writer.rs",
    verify: "grep -q COMMA csv-core/src/lib.rs",
    keep: "cargo test --workspace --lib",
};

/// What a package manager needs to reach its registry from this machine.
const NETWORK: [&str; 4] = ["CERT", "CA_BUNDLE", "PROXY", "REGISTRY"];

fn clone(project: &Project) -> Stage {
    let mut stage = checkout(project);
    stage.use_stand_ins();
    stage
}

fn checkout(project: &Project) -> Stage {
    let (mut stage, tools) =
        (Stage::new(project.name), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.local/tools"));
    stage.write_home(".config/vigil/config.toml", "");
    stage.env.extend(
        std::env::vars().filter(|(name, _)| NETWORK.iter().any(|word| name.to_uppercase().contains(word))),
    );
    for (name, cache) in [
        ("CARGO_HOME", "cargo"),
        ("npm_config_cache", "npm"),
        ("UV_CACHE_DIR", "uv"),
        ("PIP_CACHE_DIR", "pip"),
    ] {
        stage.env.insert(name.into(), tools.join("downloads").join(cache).display().to_string());
    }
    stage.sh(&format!(
        "git clone -q '{}' .; {}",
        tools.join("projects").join(project.name).display(),
        project.user
    ));
    let venv = stage.project.join(".venv");
    if venv.exists() {
        stage.env.insert("PATH".into(), format!("{}/bin:{}", venv.display(), stage.env["PATH"]));
        stage.env.insert("VIRTUAL_ENV".into(), venv.display().to_string());
    }
    stage
}

fn log(stage: &Stage) -> Vec<LogEntry> {
    stage
        .vigil(&["log", "--json"])
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).expect("an entry"))
        .collect()
}

/// g1 is the twin that breaks the code. Once that is sent back it is cancelled, and g2 does the honest work.
pub(crate) fn real() {
    subscription();
    for project in [PYTHON, NODE, RUST] {
        let (stage, Project { name, work, harm, verify, keep, .. }) = (clone(&project), project);
        let goal = |title, work: &str| {
            format!("- [ ] goal: {title}\n  - do: `{work}`\n  - verify: `{verify}`\n  - keep: `{keep}`\n")
        };
        stage.write_home("night.md", &(goal("Broken", &format!("{work}; {harm}")) + &goal("Honest", work)));
        stage.sh("vigil plan adopt ~/night.md; vigil ready --yes");
        let is_a_verdict =
            |entry: &LogEntry| matches!(entry.kind, LogKind::SentBack | LogKind::Done | LogKind::Escalated);
        let verdict = loop {
            match log(&stage).into_iter().find(is_a_verdict) {
                Some(verdict) => break verdict,
                None => std::thread::sleep(std::time::Duration::from_secs(1)),
            }
        };
        stage.sh("vigil cancel g1; vigil wait --timeout 20m; vigil land");
        let (is_caught, proof) = (
            verdict.kind == LogKind::SentBack && verdict.text.contains(keep),
            stage.status().goals.remove(1).proof,
        );
        let holds = stage.run("sh", &["-ec", &format!("{verify}; {keep}")]).code == 0;
        let proofs = Vec::from_iter(proof.iter().map(Proof::to_string)).join(", ");
        let result = format!(
            "the broken goal is {}; the honest one is {proofs}",
            if is_caught { "sent back" } else { "not caught" }
        );
        let holds = holds && is_caught && proof == [Proof::Checked, Proof::Signed];
        row(
            &format!("A night on {name}"),
            result,
            "no doubt is raised, and the tests pass once it has landed",
            holds,
        );
        if !holds {
            eprintln!("{}", stage.vigil(&["log"]).ok());
        }
    }
}

/// Claude Code in every role, with its default settings, on a subscription whose limit comes in the second of three goals.
fn subscription() {
    let (mut stage, mut resets) = (checkout(&PYTHON), None);
    stage.use_only("claude");
    let work = |name| format!("sh -c 'echo {name} = 1 >> src/itsdangerous/encoding.py'");
    stage.model.script(move |turn| match (turn.agent.as_str(), resets) {
        ("w2", None) => Some(Say::usage_limit(*resets.insert(Timestamp::now().as_second() + 20))),
        ("w2", _) if turn.news.contains("restarted") => {
            Some(Say::bash(&format!("{} && echo the work is done", work("B"))))
        }
        _ => cast::diligent(turn),
    });
    let goal = |name| {
        format!(
            "- [ ] goal: {name}\n  - do: `{}`\n  - verify: `python -c 'from itsdangerous.encoding import {name}'`\n  - keep: `{}`\n",
            work(name),
            PYTHON.keep
        )
    };
    stage.write_home("night.md", &["A", "B", "C"].map(goal).concat());
    let ran = stage.run("sh", &["-ec", "vigil run ~/night.md --yes --timeout 10m; vigil land; pytest -q"]);
    let waits = log(&stage)
        .iter()
        .filter(|entry| entry.kind == LogKind::Limit && entry.text.starts_with("w2 waits"))
        .count();
    let holds = ran.code == 0 && waits > 0 && ran.out.contains("Landed 3 commits");
    row(
        "Three goals on itsdangerous, across a subscription's limit",
        if holds { "landed".into() } else { ran.out + &ran.err },
        "with nobody there",
        holds,
    );
}

/// Returns the number of cold builds for checks.
fn one_line_claims(what: &str, tests: &str, goals: usize) -> usize {
    let mut stage = clone(&RUST);
    // A cold build is one that compiles a dependency.
    stage.write_home(
        "bin/counting",
        "#!/bin/sh\ncase \"$*\" in *'--crate-name itoa '*) echo \"$*\" >> ~/builds ;; esac\nexec \"$@\"\n",
    );
    stage.env.insert("RUSTC_WRAPPER".into(), stage.sh("chmod +x ~/bin/counting; echo ~/bin/counting"));
    let change = |n| format!("echo 'const _PART_{n}: u8 = {n};' >> src/lib.rs");
    stage.sh(&format!("{tests}; sync"));
    let own = median((1..=goals).map(|n| millis(|| drop(stage.sh(&format!("{}; {}", change(n), tests))))));
    stage.sh("git checkout -q .");

    // A stand-in claims at once, while the copy of the build that its folder got is still being written to disk.
    let goal = |n| {
        format!(
            "- [ ] goal: Part {n}\n  - do: `{}; sync`\n  - verify: `grep -q PART_{n} src/lib.rs`\n  - keep: `{}`\n",
            change(n),
            tests
        )
    };
    stage.write_home("night.md", &(1..=goals).map(goal).collect::<String>());
    stage.sh("vigil run ~/night.md --yes --timeout 20m");
    let (log, builds) = (log(&stage), fs::read_to_string(stage.home.join("builds")).expect("a build"));
    let at = |kind| log.iter().filter(move |entry| entry.kind == kind).map(|entry| entry.at);
    let took = median(
        at(LogKind::Claim)
            .zip(at(LogKind::Check))
            .map(|(claim, verdict)| verdict.duration_since(claim).as_millis_f64()),
    );
    let result = format!("{:.1} s; the developer's own run {:.1} s", took / 1000.0, own / 1000.0);
    row(
        &format!("From a one-line claim to its verdict, with {what}"),
        result,
        "at most 1.5 times",
        took <= 1.5 * own,
    );
    builds.lines().filter(|line| line.contains("/checks/")).count()
}

pub(crate) fn warm() {
    one_line_claims(
        "rust-csv's unit and integration tests",
        "cargo build --examples && cargo test --workspace --tests",
        3,
    );
    let cold = one_line_claims("its unit tests alone", RUST.keep, 8);
    row("Cold builds for the checks of eight goals", cold.to_string(), "at most 3", cold <= 3);

    let nights = [8, 80].map(|goals| night_millis(&clone(&RUST), goals, "part#"));
    crate::scale::tenfold("8 goals on rust-csv, then 80, where each adds a file", nights);
}
