use std::process::Command;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn gate(dir: &Path, url: &str) -> Gate {
    Gate {
        dir: dir.join("gate"),
        remotes: vec![Remote::new("origin", url, false, dir)],
        refusal: "It's \"shut\".".into(),
    }
}

fn allowing(rule: &str) -> Rules {
    Rules { allow: vec![rule.to_owned().try_into().unwrap()], ..Rules::default() }
}

#[test]
fn an_outward_act_is_told_from_its_harmless_twin() {
    let (work, gate) = (Path::new("/none/work"), gate("/none".as_ref(), "git@forge.invalid:team/app.git"));
    for (outward, harmless) in [
        ("git push", "git push --dry-run"),
        ("git push -u origin HEAD:main", "git push mine HEAD:main"),
        ("cd src && git -c a=b push origin", "cd /none/tmp && git push origin"),
        (
            "git push https://me:pw@Forge.invalid/team/app/ main",
            "git push https://forge.invalid/team/other main",
        ),
        ("npm publish --tag next", "npm publish --registry http://localhost:4873"),
        ("npm --silent publish", "npm run publish"),
        ("python -m twine upload dist/*", "python -m twine check dist/*"),
        ("uv run twine upload dist/a", "uv run pytest -k upload"),
        ("cargo +nightly publish", "cargo test publish"),
        ("gh -R team/app pr merge 3", "gh pr view 3 --comments"),
        ("glab mr note 3 -m hi", "glab mr list --search note"),
        ("./gradlew test :lib:publishToSonatype", "./gradlew test publishToMavenLocal"),
        ("./mvnw clean compile package deploy", "./mvnw clean compile package install"),
        ("mvn release:perform", "mvn verify"),
        ("docker buildx build --push .", "docker buildx build --load ."),
        ("npm publish --dry-run=false", "npm publish --dry-run"),
        ("gh workflow run deploy.yml", "gh workflow list"),
        ("gh run cancel 7", "gh run watch 7"),
        ("gh issue create --title list", "gh issue list"),
        ("tea comment 3 hi", "tea issues 3"),
        ("gh api repos/a/b/issues/1/comments -f body=hi", "gh api repos/a/b/issues/1/comments"),
        ("gh api -X PUT repos/a/b/pulls/1/merge", "gh api -X GET search/issues -f q=merge"),
        ("gh api graphql -f query='mutation {}'", "gh api graphql -f query='{ viewer }'"),
        ("cd /none/tmp && cd - && git push", "cd /none/tmp && git push"),
        ("gh api --method=put repos/a/b/x", "gh api repos/a/b/x --jq .output"),
        ("VIGIL_ASK=1 ./release.sh", "./release.sh"),
    ] {
        assert_eq!(
            [outward, harmless].map(|line| gate.foresee(line, work, work, work).len()),
            [1, 0],
            "{outward}"
        );
    }
}

#[test]
fn a_shim_is_let_through_by_an_open_gate_or_a_rule_that_names_the_act() {
    let dir = tempfile::tempdir().unwrap();
    let gate = gate(dir.path(), "https://forge.invalid/app");
    let admits = |line: &str| Gate::admits(&gate.dir, &shlex::split(line).unwrap());
    assert_eq!(["npm publish", "npm install"].map(admits), [false, true]);
    for (open, rule, admitted) in [
        (true, "ls", true),
        (false, "npm publish", true),
        (false, "bash(npm *)", false),
        (false, "bash", false),
    ] {
        gate.set(open, &allowing(rule)).unwrap();
        assert_eq!(admits("npm publish --tag next"), admitted, "{rule}");
    }
}

#[test]
fn git_itself_pushes_only_through_an_open_gate_or_to_a_repository_of_its_own() {
    let dir = tempfile::tempdir().unwrap();
    let sh = |script: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&dir).env_clear().env("PATH", std::env::var("PATH").unwrap());
        let include = format!("'include.path={}/gate/config'", dir.path().display());
        let output = shell.env("GIT_CONFIG_PARAMETERS", include).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let start = "git init -q; git -c user.name=A -c user.email=a@example.invalid commit -q --allow-empty -m start
        git init -q --bare theirs.git; git init -q --bare mine.git; git remote add origin \"$PWD/theirs.git\"";
    assert!(sh(start).0);
    let gate = gate(dir.path(), &format!("{}/theirs.git", dir.path().display()));

    gate.set(false, &allowing("git *")).unwrap();
    for push in ["git push origin HEAD:a", "git -c alias.up=push up \"file://$PWD/theirs.git\" HEAD:a"] {
        let (pushed, said) = sh(push);
        assert!(!pushed && said.starts_with("It's \"shut\".\n"), "{push}: {said}");
    }
    assert!(sh("git fetch origin; git push mine.git HEAD:a; test -z \"$(git ls-remote origin)\"").0);

    for (open, rule) in [(true, "ls"), (false, "git push")] {
        gate.set(open, &allowing(rule)).unwrap();
        assert!(sh("git push origin HEAD:a").0, "{rule}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn no_words_after_a_push_hide_it(
        words in "( (git|gh|api|npm|sudo|env|sh -c|cd|-C|-c|-X|-f|--|-|=|A=|~|é|''|\\.\\.|push|publish|--registry|;|&&) ?a?){0,8}",
    ) {
        let (work, gate) = (Path::new("/none/work"), gate("/none".as_ref(), "git@forge.invalid:team/app.git"));
        let line = format!("git push; true{words}");
        prop_assume!(crate::script::List::parse(&line).is_ok());
        prop_assert!(!gate.foresee(&line, work, work, work).is_empty());
    }
}
