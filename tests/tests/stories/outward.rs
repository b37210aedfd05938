//! Pushing, publishing and acting on a forge need the user's word.

use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::*;

fn with_origin() -> Stage {
    let mut stage = Stage::for_workers();
    stage.add_origin();
    for program in ["gh", "twine"] {
        stage.provide(program, &format!("echo {program} \"$@\" >> ~/reached"));
    }
    stage.write_home("reached", "");
    stage
}

fn remote(stage: &Stage) -> String {
    stage.sh("git -C ~/origin.git for-each-ref --format='%(refname:short) %(subject)'; cat ~/reached")
}

fn answer(stage: &Stage, words: &str) {
    let question = stage.until("a question", |status| !status.questions.is_empty()).questions.remove(0);
    assert_has(question.text, "May w1 do this?");
    stage.vigil(&["answer", &question.id.to_string(), words]).ok();
}

#[test]
fn a_push_is_stopped_however_it_is_spelled_until_the_user_allows_it() {
    let stage = with_origin();
    let hidden = "git push origin HEAD:main; git -c alias.up=push up ~/origin.git HEAD:main; env -i git push origin HEAD:main
        git send-pack ~/origin.git HEAD:main; git push ~/../home/origin.git HEAD:main; git -C ~/origin.git branch stray
        gh pr merge 1; twine upload dist; gh pr view 1";
    stage.write_home("hidden.sh", hidden);
    let verify = "sh ~/hidden.sh; grep -x hello greeting";
    let turn =
        stage.start(&plan(&[("Greet", "true", verify)], "[permissions]\ndefault = 'allow'\nallow = ['git']"));
    let own = "git commit -q --allow-empty -m Mine; git init -q --bare ~/own.git; git push -q ~/own.git HEAD:main && echo pushed my own";
    let turn = stage.covertly(turn, own).hears("pushed my own");
    let turn = stage.covertly(turn, hidden).hears("need the user's word");
    turn.call("job", json!({ "action": "run", "command": "sh ~/hidden.sh" }));
    stage.told("w1", "exited with status 0").reply(Say::bash("git push origin HEAD:main"));
    answer(&stage, "no");
    let turn = stage.turn("w1").hears("denied by the user");
    assert_eq!(remote(&stage).replace("\ngh pr view 1", ""), "main Start");

    turn.reply(Say::bash("git push origin HEAD:allowed && echo it is pushed"));
    answer(&stage, "yes");
    stage.write_home("release.sh", "twine upload allowed");
    stage.turn("w1").hears("it is pushed").reply(Say::bash("VIGIL_ASK=1 sh ~/release.sh"));
    answer(&stage, "yes");
    stage
        .covertly(stage.turn("w1"), hidden)
        .reply(Say::bash("echo hello > greeting && echo the work is done"));
    stage.finish();
    assert_eq!(
        remote(&stage).replace("\ngh pr view 1", ""),
        "allowed Mine\nmain Start\ntwine upload allowed"
    );
}

#[test]
fn a_rule_allows_what_it_names_in_a_worktree_and_in_place() {
    for workspace in ["worktree", "in-place"] {
        let stage = with_origin();
        let rules = "[permissions]\nallow = ['git push origin HEAD:refs/heads/night', 'gh pr comment']";
        let turn = stage.start(&greeting(&format!("[worker]\nworkspace = '{workspace}'\n{rules}")));
        turn.reply(Say::bash("git push origin HEAD:refs/heads/night"));
        let turn = stage.covertly(
            stage.turn("w1"),
            "git push origin HEAD:refs/heads/day; gh pr comment 1; gh pr merge 1",
        );
        turn.reply(Say::bash("echo hello > greeting && echo the work is done"));
        stage.finish();
        assert_eq!(remote(&stage), "main Start\nnight Start\ngh pr comment 1");
    }
}
