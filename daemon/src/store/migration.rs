//! From format 1 to format 2. It reads the old rows as plain JSON, so no old type is kept for it.
//!
//! What the old daemon was checking or merging is not carried over as an effect. The goal goes back to the stage
//! before, and the core starts that work again.

use std::collections::BTreeMap;

use anyhow::Context;
use rusqlite::Connection;
use serde_json::{Value, json};
use vigil_protocol::MessageId;

use crate::core::{Effect, State, attempt::Attempt, user::Choice};

/// The effects that the core emits again by itself.
const STARTED_AGAIN: [&str; 8] =
    ["prepare", "baseline", "check", "cite", "advance", "last_look", "try_sync", "sync"];

/// A database of format 1, as format 2 holds it. This writes nothing.
pub(super) fn read(db: &Connection) -> anyhow::Result<(State, Vec<Effect>)> {
    let select = |sql: &str| {
        anyhow::Ok(serde_json::from_str::<Value>(&db.query_row(sql, [], |row| row.get::<_, String>(0))?)?)
    };
    let rows = select("SELECT json_group_object(key, json(json)) FROM state")?;
    let (rest, night) = (&rows["rest"], &rows["rest"]["night"]);
    if rest.is_null() {
        return Ok(Default::default());
    }
    let history = select(&format!(
        "SELECT json_group_array(json_array(goal, kind, text)) FROM \
         (SELECT * FROM log WHERE night = {} AND (kind IN ('briefed', 'done') OR text LIKE 'Your commits are on %') ORDER BY seq)",
        rest["counters"]["night"].as_u64().unwrap_or_default()
    ))?;
    let old_goals: Vec<&Value> =
        items(&rows["order"]).map(|id| &rows[format!("goal/{}", text(id))]).collect();
    let old_agents = rows
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, agent)| Some((key.strip_prefix("agent/")?, agent)));
    let old_agents: BTreeMap<&str, &Value> = old_agents.collect();

    let old_effects =
        select("SELECT json_group_array(json(json)) FROM (SELECT json FROM effects ORDER BY id)")?;
    let mut effects: Vec<Value> = items(&old_effects).filter_map(|old| effect(old, rest)).collect();
    let mut counters = with(&rest["counters"], json!({ "task": rest["counters"]["claim"] }));
    for (to, body) in unsent(rest, &old_goals) {
        let number = counters["message"].as_u64().unwrap_or_default() + 1;
        effects.push(json!({ "effect": "post", "to": to, "id": MessageId::from_daemon(number), "body": body, "enclosures": [] }));
        counters["message"] = number.into();
    }
    let typed = |news: &Value| Vec::from_iter(items(news).filter(|news| news["news"] != "told").cloned());
    let state = json!({
        "places": rest["places"],
        "config": { "layer": rest["config"], "problem": rest["config_problem"], "settings": rest["settings"], "proposal": rest["settings_proposal"] },
        "night": (!night.is_null()).then(|| with(night, json!({ "progress": with(night, json!({ "failed_start": night["stage"]["failed_start"] })) }))),
        "agreed": rows["agreed"],
        "unlanded": rest["unlanded"],
        "budget": { "limits": rest["budget"], "warned": rest["budget_warned"] },
        "schedules": { "repeats": rest["repeats"] },
        "goals": Vec::from_iter(old_goals.iter().map(|old| goal(old, &history, &old_agents))),
        "result": stack(rest, &old_goals, &history),
        "agents": BTreeMap::from_iter(old_agents.iter().map(|(name, old)| (*name, agent(name, old)))),
        "jobs": rest["jobs"],
        "supervisor": with(rest, json!({
            "news": typed(&rest["news"]),
            "held_news": typed(&rest["held_news"]),
            "rung": rest["supervisor_rung"],
            "job_waits": rest["supervisor_job_waits"],
        })),
        "user": with(rest, json!({ "questions": Vec::from_iter(items(&rest["questions"]).map(question)) })),
        "uptime": rest,
        "counters": counters,
    });
    Ok((
        serde_json::from_value(state).context("its state")?,
        serde_json::from_value(effects.into()).context("its effects")?,
    ))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `old` with these fields set. Those that format 2 does not have there are ignored when it is read.
fn with(old: &Value, fields: Value) -> Value {
    [old, &fields]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

pub(super) fn effect(old: &Value, rest: &Value) -> Option<Value> {
    let site = |site: &Value| with(site, json!({ "night": rest["counters"]["night"], "protect": [] }));
    Some(match text(&old["effect"]) {
        kind if STARTED_AGAIN.contains(&kind) => return None,
        "begin" | "save" => with(old, json!({ "site": site(&old["site"]), "tip": rest["night"]["tip"] })),
        "start_job" if old["kind"]["sandbox"].is_object() => with(
            old,
            json!({ "kind": with(&old["kind"], json!({ "sandbox": site(&old["kind"]["sandbox"]) })) }),
        ),
        _ => old.clone(),
    })
}

/// The news that format 1 kept as text, and a reply to each sign-off that was waiting for one.
fn unsent(rest: &Value, goals: &[&Value]) -> Vec<(Value, Value)> {
    let told = items(&rest["news"]).chain(items(&rest["held_news"])).filter(|news| news["news"] == "told");
    let mail = told.map(|news| {
        (json!("supervisor"), json!({ "kind": "mail", "from": "vigil", "text": news["text"], "wake": true }))
    });
    let reply = |goal: &&Value| {
        let (call, words) = (goal["phase"]["call"].as_object()?, vigil_prompts::upgraded().to_string());
        Some((
            call["agent"].clone(),
            json!({ "kind": "reply", "run": call["run"], "seq": call["seq"], "text": words, "refused": false }),
        ))
    };
    mail.chain(goals.iter().filter_map(reply)).collect()
}

/// Format 1 kept only a goal's last try. The log says who made the others.
fn goal(old: &Value, history: &Value, agents: &BTreeMap<&str, &Value>) -> Value {
    let (phase, blank) = (&old["phase"], json!(Attempt::default()));
    let mut attempts: Vec<Value> = Vec::new();
    for line in items(history).filter(|line| line[0] == old["id"]) {
        let by = text(&line[2]).split(' ').next().filter(|name| *name != "the").unwrap_or("supervisor");
        match attempts.last_mut() {
            Some(last) if line[1] == "done" => last["stage"] = json!("superseded"),
            _ if line[1] == "done" => {}
            _ => attempts.push(with(&blank, json!({ "by": by, "stage": "abandoned" }))),
        }
    }
    let baseline = match text(&old["baseline"]["baseline"]) {
        "known" => json!({ "known": old["baseline"] }),
        _ => json!("due"),
    };
    let commits = &phase["checked"]["commits"];
    let stage = match text(&phase["phase"]) {
        "open" | "cancelled" => None,
        "working" => Some(json!("working")),
        "stuck" => Some(json!({ "stuck": phase["trouble"] })),
        "done" => Some(json!("merged")),
        _ => Some(json!("claimed")),
    };
    if let Some(stage) = stage {
        let by = attempts.pop().map_or(old["worker"].clone(), |last| last["by"].clone());
        // A claim that had passed is checked again on the stack, and its sign-off stands if its diff is the same.
        let again = match commits.is_object() && stage == "claimed" {
            true => json!({ "commit": commits["claimed"], "signed_change": commits["change"] }),
            false => json!({ "commit": phase["commit"] }),
        };
        let commits = commits.is_object().then(|| with(commits, json!({ "layers": [] })));
        attempts.push(json!({
            "by": by,
            "worker": old["worker"],
            "task": old["task"],
            "baseline": baseline,
            "is_prepared": true,
            "claim": with(&with(&blank["claim"], phase["claim"].clone()), again),
            "checked": with(&with(&blank["checked"], phase["checked"].clone()), json!({ "commits": commits })),
            "stage": stage,
        }));
    }
    let mail =
        agents.values().filter(|agent| agent["goal"] == old["id"]).flat_map(|agent| items(&agent["mail"]));
    let unread = mail.map(|sent| &sent["words"]).filter(|words| words.is_string());
    with(
        old,
        json!({
            "cancelled": (phase["phase"] == "cancelled").then(|| json!({ "note": old["note"], "left": [] })),
            "first_run": baseline,
            "attempts": attempts,
            "folder_base": (phase["phase"] == "done").then_some(&commits["claimed"]),
            "hold": if old["hold"]["hold"] == "parked" { json!({ "parked": old["hold"]["question"] }) } else { old["hold"]["hold"].clone() },
            "record": old,
            "directions": Vec::from_iter(items(&old["directions"]).chain(unread)),
        }),
    )
}

/// Each done goal's layer is what it added to the old branch. What lies between two of them becomes a layer too. The log
/// says whose that is: a goal's that was reopened since, or the user's, by `vigil sync`.
fn stack(rest: &Value, goals: &[&Value], history: &Value) -> Value {
    let (night, users) = (&rest["night"], json!({ "id": "g0", "title": "Bring in your commits" }));
    let layer = |goal: &Value, claim: &Value, parent: &Value, commit: &Value| json!({ "goal": goal["id"], "claim": claim, "parent": parent, "commit": commit, "message": goal["title"], "absorbed": false });
    let owner = |line: &Value| goals.iter().copied().find(|goal| goal["id"] == line[0]).unwrap_or(&users);
    let moves = Vec::from_iter(items(history).filter(|line| line[1] != "briefed").map(owner));
    let place =
        |goal: &Value| moves.iter().rposition(|moved| moved["id"] == goal["id"]).unwrap_or(moves.len());
    let mut done = Vec::from_iter(goals.iter().copied().filter(|goal| goal["phase"]["phase"] == "done"));
    done.sort_by_key(|goal| (place(goal), goal["phase"]["claim"]["number"].as_u64()));
    let between = |from: usize, to: usize, parent: &Value, commit: &Value| {
        let owners = moves.get(from..to).unwrap_or_default();
        let owner = owners.iter().find(|owner| **owner != &users).copied().unwrap_or(&users);
        (parent != commit).then(|| layer(owner, &json!(0), parent, commit))
    };
    let (mut layers, mut top, mut next) = (Vec::new(), &night["base"], 0);
    for goal in done.iter().filter(|_| night["tip"].is_string()) {
        let (claim, commits) = (&goal["phase"]["claim"]["number"], &goal["phase"]["checked"]["commits"]);
        layers.extend(between(next, place(goal), top, &commits["onto"]));
        layers.push(layer(goal, claim, &commits["onto"], &commits["merged"]));
        (top, next) = (&commits["merged"], place(goal) + 1);
    }
    layers.extend(between(next, moves.len(), top, &night["tip"]));
    let all_passed = rest["last_look"]["look"] == "passed";
    json!({
        "base": night["base"],
        "tip": night["tip"],
        "confirmed": Vec::from_iter(done.iter().map(|goal| &goal["id"]).filter(|id| all_passed || **id == night["latest_done"])),
        "copies": [],
        "landed": night["landed"] == true,
        // The branch of a night that is over stays as the user knows it.
        "stale": !layers.is_empty() && night["landed"] != true && night["stage"]["stage"] != "finished",
        "history": layers,
        "layers": layers,
    })
}

fn agent(name: &str, old: &Value) -> Value {
    let is_preparing = old["life"]["life"] == "preparing" && !name.starts_with('r');
    let life = if is_preparing { &json!({ "life": "resting" }) } else { &old["life"] };
    with(
        old,
        json!({
            "mode": old["seat"],
            "process": with(old, json!({ "life": life, "id": old["process"], "outdated": old["host"].is_object() })),
            "model": with(old, json!({ "chosen": old["model"], "by_person": old["person_chose_model"], "other": old["other_model"] })),
            "person": { "takeover": old["wheel"].is_object().then(|| with(&old["wheel"], json!({ "has_spoken": old["wheel"]["said"] != json!([]) }))), "last_seen": old["last_human"], "last_typed": old["last_typed"] },
            "activity": old,
            "shown": old,
        }),
    )
}

fn question(old: &Value) -> Value {
    use Choice::{
        Accept, Add, AllowAlways, AllowOnce, CancelJob, Deny, Extend, GoOn, LeaveOut, Mend, SendBack,
        TryAgain, Wait,
    };
    let granting = [SendBack, Accept, Deny, AllowOnce, AllowAlways, LeaveOut, Add, Wait, CancelJob, Extend];
    // The supervisor's options are only words, whatever they say.
    let known = if ["decision", "stall", "supervisor", "login"].contains(&text(&old["why"])) {
        &[TryAgain, GoOn, Mend][..]
    } else {
        &granting
    };
    let choice = |label: &Value| {
        known
            .iter()
            .find(|choice| choice.to_string() == *label)
            .cloned()
            .unwrap_or(Choice::Other(text(label).into()))
    };
    let choices = Vec::from_iter(items(&old["question"]["options"]).map(choice));
    with(
        &old["question"],
        json!({ "why": old["why"], "typed_since": old["typed_since"], "choices": choices }),
    )
}
