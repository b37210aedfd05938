use std::{fs, os::unix::fs::symlink};

use super::*;

fn chat(entries: &[(Said, &str)]) -> Ground {
    let entry = |(id, (said, text)): (usize, &(Said, &str))| Entry {
        id: format!("e{id}"),
        said: said.clone(),
        text: (*text).into(),
    };
    Ground {
        root: "/nowhere".into(),
        trusted: false,
        plan: None,
        conversation: entries.iter().enumerate().map(entry).collect(),
    }
}

fn wish(draft: &str) -> Wish {
    Wish { draft: draft.into(), ..Wish::default() }
}

fn used(wish: &Wish, ground: &Ground) -> Vec<String> {
    let request = prepare(wish, ground).unwrap();
    for source in &request.sources {
        assert_eq!(
            request.prompt.contains(&format!("Source, {}:\n```\n{}\n```", source.label, source.text)),
            source.used
        );
    }
    request.sources.into_iter().filter(|source| source.used).map(|source| source.id).collect()
}

#[test]
fn the_workspace_is_read_only_if_trusted_and_never_through_a_link() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["README.md", "Cargo.toml", "plan.md", "outside"] {
        fs::write(dir.path().join(name), name).unwrap();
    }
    symlink(dir.path().join("outside"), dir.path().join("AGENTS.md")).unwrap();
    let ground = |trusted| Ground {
        root: dir.path().into(),
        trusted,
        plan: Some(dir.path().join("plan.md")),
        conversation: Vec::new(),
    };
    assert_eq!(used(&wish("Go"), &ground(true)), ["Cargo.toml", "README.md", "plan"]);
    assert_eq!(used(&wish("Go"), &ground(false)), ["plan"]);
    assert_eq!(used(&Wish { ticks: [("plan".into(), false)].into(), ..wish("Go") }, &ground(false)), [""; 0]);
}

#[test]
fn the_conversation_is_chosen_by_shared_words_and_shown_in_order() {
    let ground = chat(&[
        (Said::Agent, "The export is slow."),
        (Said::Person, "Lunch now."),
        (Said::Person, "Profile the export."),
    ]);
    let with = |context, draft| {
        used(&Wish { settings: Settings { context, ..Settings::default() }, ..wish(draft) }, &ground)
    };
    assert_eq!(with(Context::Auto, "faster export"), ["e0", "e2"]);
    assert_eq!(with(Context::Auto, "do that"), ["e0", "e1", "e2"]);
    assert_eq!(with(Context::Recent, "faster export"), ["e0", "e1", "e2"]);
    assert_eq!(with(Context::None, "faster export"), [""; 0]);
}

#[test]
fn the_users_turns_get_room_before_the_agents() {
    let long = "export\n".repeat(200);
    let ground = chat(&[(Said::Person, &long), (Said::Person, &long), (Said::Agent, &long)]);
    assert_eq!(used(&wish("export"), &ground), ["e0", "e1"]);
}

#[test]
fn tool_output_is_off_until_ticked_bounded_and_never_of_credentials() {
    let outputs: Vec<_> = (0..12)
        .map(|n| (Said::Tool(if n == 11 { "read .env".into() } else { format!("bash make {n}") }), "ok"))
        .collect();
    let (ground, all) = (chat(&outputs), (0..12).map(|n| (format!("e{n}"), true)).collect());
    assert_eq!(
        (prepare(&wish("Go"), &ground).unwrap().sources.len(), used(&wish("Go"), &ground).len()),
        (8, 0)
    );
    let ticked = Wish { ticks: all, ..wish("Go") };
    assert_eq!(used(&ticked, &ground), ["e8", "e9", "e10"]);

    let long = "a line of output\n".repeat(500);
    let sources = prepare(&ticked, &chat(&[0, 1, 2].map(|n| (Said::Tool(format!("bash {n}")), &*long))))
        .unwrap()
        .sources;
    assert!(sources.iter().all(|source| tokens(&source.text) <= 240));
    assert!(
        sources.iter().filter(|source| source.used).map(|source| tokens(&source.text)).sum::<usize>() <= 512
    );
}

#[test]
fn grounding_shrinks_by_whole_lines_and_the_draft_never_does() {
    let ground = chat(&[(Said::Person, &"export the rows\n".repeat(90))]);
    let within = |window| prepare(&Wish { window: Some(window), ..wish("export") }, &ground);
    assert!(!within(4000).unwrap().prompt.contains(CUT));
    let small = within(2400).unwrap();
    assert!(small.sources[0].text.ends_with("export the rows\n[cut]"));
    assert!(tokens(&small.system) + tokens(&small.prompt) + small.max_tokens <= 2400);
    assert!(within(2000).unwrap_err().cause.contains("too long"));
}

#[test]
fn an_unchanged_reply_keeps_the_drafts_bytes() {
    let draft = "  fix it \n";
    let same = Candidate::new(draft, "```\nfix it\n```").unwrap();
    assert_eq!((same.unchanged, &*same.text), (true, draft));
    let other = Candidate::new("fix it", "fix export.py").unwrap();
    assert_eq!(other.diff, [(' ', "fix ".into()), ('-', "it".into()), ('+', "export.py".into())]);
    assert!(Candidate::new(draft, " \n").is_err());
}
