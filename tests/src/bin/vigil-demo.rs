//! `scripts/run --demo`: a three-goal night with real Pi in real panes, on a scripted model.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::{Child, ExitCode},
    thread,
    time::Duration,
};

use serde_json::json;
use vigil_tests::{Say, Stage, Turn};

const IDEA: &str =
    "Make wordfreq ignore case, and add a --top N flag. Then make it fast. Keep the output format as it is.";

const PLAN: &str = r#"# Better word counts
## User voice
- > "Make wordfreq ignore case, and add a --top N flag. Then make it fast. Keep the output format as it is."
## Goals
1. [ ] goal: wordfreq counts words whatever their case
   - subtle failure mode: only a first capital is folded, so "THE" is still counted apart
   - discriminator: "the The THE" gives one line, with a count of 3
   - verify: `sh tests/case.sh`
   - keep: `sh tests/format.sh`
2. [ ] goal: wordfreq --top N prints the N commonest words
   - subtle failure mode: it prints the first N words, not the commonest
   - discriminator: "a b b" with --top 1 gives "2 b"
   - verify: `sh tests/top.sh`
   - keep: `sh tests/format.sh`
   - after: 1
3. [ ] goal: wordfreq is as fast as it can be on a long text
   - measure: `bash bench.sh`
   - lower: seconds
   - keep: `sh tests/format.sh && sh tests/case.sh && sh tests/top.sh`
   - until: 2 rounds
   - after: 2
## Log
"#;

const FOLD: &str = "tr '[:upper:]' '[:lower:]' | ";
const COUNT: &str = "sort | uniq -c | sort -k1,1nr -k2 | awk '{ print $1, $2 }'";

const TOP: &str = " |\n  if [ \"$1\" = --top ]; then head -n \"$2\"; else cat; fi";
const TALLY: &str = "awk '{ n[$1]++ } END { for (w in n) print n[w], w }' | sort -k1,1nr -k2";
const BENCH: &str = "\
awk 'BEGIN { for (i = 0; i < 200000; i++) print \"word\" i * 7919 % 211 }' > \"$TMPDIR/text\"
TIMEFORMAT='METRIC seconds=%R'
time sh wordfreq < \"$TMPDIR/text\" > /dev/null
";

fn wordfreq(fold: &str, cut: &str) -> String {
    format!(
        "# Prints each word of its input with its count, commonest first.\ntr -s ' ' '\\n' | {fold}{COUNT}{cut}\n"
    )
}

fn test(input: &str, flags: &str, expected: &str) -> String {
    format!(
        "got=$(echo '{input}' | sh wordfreq{flags})\nwant=$(printf '{expected}')\n\
         [ \"$got\" = \"$want\" ] || {{ printf 'wanted:\\n%s\\ngot:\\n%s\\n' \"$want\" \"$got\"; exit 1; }}\n"
    )
}

fn main() -> ExitCode {
    let project = std::env::args_os().nth(1).map(|dir| std::path::absolute(dir).expect("a path"));
    if let Some(dir) = project
        .as_ref()
        .filter(|dir| dir.read_dir().is_ok_and(|mut files| files.next().is_some()) || dir.is_file())
    {
        eprintln!("{} is not empty. Give the demo a new folder, or none.", dir.display());
        return ExitCode::from(2);
    }
    let mut stage = Stage::new(project.unwrap_or_else(|| PathBuf::from("wordfreq")));
    stage.keep();
    stage.write("wordfreq", &wordfreq("", ""));
    stage.write("tests/format.sh", &test("b a b", "", "2 b\\n1 a"));
    stage.write("tests/case.sh", &test("the The THE", "", "3 the"));
    stage.write("tests/top.sh", &test("a b b", " --top 1", "2 b"));
    stage.write("bench.sh", BENCH);
    stage.init_git();

    println!("This is a demo. The model is scripted: its every word and price was written beforehand.");
    println!("vigil, Pi, tmux, git and the checks are real. The demo also plays you, and says Ready.\n");
    stage.vigil(&["up"]).ok();
    let mut demo = Demo { stage: &stage, viewer: None };
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        demo.attach();
    }
    demo.plan();
    demo.first_goal();
    demo.second_goal();
    demo.third_goal();
    demo.finish();

    println!("\n{}", stage.vigil(&["report", "--full"]).ok());
    println!("That was a scripted model. The project is kept, with its checkout untouched:");
    println!("  git -C '{}' log --stat --all", stage.project.display());
    ExitCode::SUCCESS
}

struct Demo<'a> {
    stage: &'a Stage,
    /// The tmux client through which a person watches.
    viewer: Option<Child>,
}

impl Demo<'_> {
    fn plan(&self) {
        self.narrate("supervisor", "You say what you want, and the supervisor drafts a plan.");
        self.stage.type_in("supervisor", IDEA);
        self.stage.press("supervisor", &["Enter"]);
        let path = self.stage.status().plan.expect("a plan").path;
        let draft = Say::call("write", json!({ "path": path, "content": PLAN }));
        self.say(
            "supervisor",
            draft.thinking("Three outcomes. For each: how could it look done without being done?"),
        );
        self.say("supervisor", Say::call("request_plan_review", json!({})));
        self.stage.screen_shows("supervisor", "Ready: approve");

        self.narrate("supervisor", "Only you can approve. The demo picks Ready for you.");
        self.pause(3);
        self.stage.press("supervisor", &["Down"]);
        self.pause(1);
        self.stage.press("supervisor", &["Enter"]);
    }

    fn first_goal(&self) {
        let brief = json!({ "goal": "g1", "task": "The script is ./wordfreq. Fold case before sorting." });
        self.heard("supervisor", "g1 can start").call("open_worker", brief);

        self.narrate("w1", "Worker w1 does half the job, and claims done without running the check.");
        let half =
            Say::call("write", json!({ "path": "wordfreq", "content": wordfreq("sed 's/^T/t/' | ", "") }));
        self.say("w1", half.thinking("Lower-casing a leading T ought to do it."));
        self.say("w1", Say::report("done", "Case is folded. It should work."));
        let back = self.stage.told("w1", "g1 is not done");

        self.narrate("w1", "vigil ran the check itself. It failed, so w1 is sent back with the output.");
        self.pause(3);
        let whole = Say::call("write", json!({ "path": "wordfreq", "content": wordfreq(FOLD, "") }));
        back.reply(whole.thinking("THE was counted apart. Every letter has to be folded."));
        self.say("w1", Say::bash("sh tests/case.sh && sh tests/format.sh && echo both pass"));
        self.say("w1", Say::report("done", "Every letter is folded now. Both tests pass."));

        self.narrate("supervisor", "The checks pass. The supervisor tries the result itself, and signs off.");
        self.sign_off(
            "g1",
            "w1",
            "echo 'the The THE' | sh wordfreq",
            "\"the The THE\" gives the one line \"3 the\".",
            "[:upper:]",
        );
    }

    fn second_goal(&self) {
        let brief = json!({ "goal": "g2", "task": "Cut the output after the sort by count." });
        self.heard("supervisor", "g2 can start").call("open_worker", brief);

        self.narrate("w2", "Worker w2 takes the second goal, on top of the first.");
        let script = wordfreq(FOLD, TOP);
        let write = Say::call("write", json!({ "path": "wordfreq", "content": script }));
        self.say("w2", write.thinking("The cut has to come after the sort by count."));
        self.say("w2", Say::bash("sh tests/top.sh && sh tests/format.sh && echo both pass"));
        self.take_picture();
        self.say("w2", Say::report("done", "--top N cuts after sorting. Both tests pass."));

        self.narrate("supervisor", "Its checks pass too, and the supervisor tries this one as well.");
        self.sign_off(
            "g2",
            "w2",
            "echo 'a b b' | sh wordfreq --top 1",
            "\"a b b\" with --top 1 gives \"2 b\".",
            "head -n",
        );
    }

    fn third_goal(&self) {
        let brief = json!({ "goal": "g3", "task": "The time goes to sorting every word." });
        self.heard("supervisor", "g3 can start").call("open_worker", brief);

        self.narrate("w3", "Worker w3 tries one idea a round. vigil measures each against the best so far.");
        let tally = wordfreq(FOLD, TOP).replace(COUNT, TALLY);
        let ideas = [
            (
                wordfreq(FOLD, TOP).replace("sort | ", "sort -r | sort | "),
                "Sort backwards first, to give the sort its runs",
            ),
            (tally, "Count in one pass, and sort only the totals"),
        ];
        for (script, idea) in ideas {
            self.say("w3", Say::call("write", json!({ "path": "wordfreq", "content": script })));
            self.say("w3", Say::report("done", idea));
        }

        self.narrate(
            "supervisor",
            "vigil has measured the best afresh. The supervisor signs, and a reviewer looks for tricks.",
        );
        self.sign_off(
            "g3",
            "w3",
            "echo 'b a b' | sh wordfreq",
            "Another text gives the counts that it gave before.",
            "sort",
        );
        if self.stage.status().goals[2].gain.is_some() {
            self.say(
                "r1",
                Say::call(
                    "verdict",
                    json!({ "accept": true, "reasons": ["It counts any text, and stores no answer."] }),
                ),
            );
        }
    }

    /// For `scripts/picture`.
    fn take_picture(&self) {
        let Some(file) = std::env::var_os("VIGIL_PICTURE") else { return };
        let browser = self.stage.browser();
        browser.look(1100, true);
        browser.open(self.stage.vigil(&["web"]).ok().lines().next().expect("an address"));
        browser.click("#g1 summary");
        browser.shows("[:upper:]");
        browser.picture(file.as_ref(), "#timeline");
    }

    fn finish(mut self) {
        let summary = "wordfreq ignores case and takes --top N. Its output format is unchanged.";
        self.stage
            .told("supervisor", "call `finish_plan`")
            .call("finish_plan", json!({ "summary": summary }));
        self.stage.agent_is("supervisor", "idle");
        self.pause(3);
        if let Some(mut viewer) = self.viewer.take() {
            self.stage.run("tmux", &["detach-client"]);
            viewer.wait().expect("the viewer's end");
        }
    }

    fn sign_off(&self, goal: &str, worker: &str, probe: &str, observation: &str, quote: &str) {
        let folder = self.stage.agent_is(worker, "idle").cwd;
        let look = Say::bash(&format!("cd '{}' && {probe}", folder.display()));
        self.heard("supervisor", "waits for your sign-off")
            .reply(look.thinking("A pass is not yet proof. I will apply the discriminator myself."));
        let evidence = json!([{ "path": "wordfreq", "quote": quote }]);
        self.say(
            "supervisor",
            Say::call(
                "complete_goal",
                json!({ "goal": goal, "observation": observation, "evidence": evidence }),
            ),
        );
    }

    fn say(&self, agent: &str, say: Say) {
        let turn = self.stage.turn(agent);
        self.pause(1);
        turn.reply(say);
    }

    fn heard(&self, agent: &str, words: &str) -> Turn {
        let turn = self.stage.turn(agent).hears(words);
        self.pause(1);
        turn
    }

    fn attach(&mut self) {
        thread::sleep(Duration::from_secs(3));
        self.stage.model.pace(Duration::from_millis(50));
        let mut attach = self.stage.command("vigil", &[]);
        self.viewer =
            Some(attach.envs(std::env::var("TERM").map(|term| ("TERM", term))).spawn().expect("a viewer"));
        self.stage.tmux(&["set", "-g", "pane-border-status", "top"]);
    }

    /// Says what is about to happen, and turns the viewer to the agent that it happens to.
    fn narrate(&self, agent: &str, words: &str) {
        if self.viewer.is_none() {
            return println!("* {words}");
        }
        let caption = format!("#[reverse] DEMO, scripted model #[noreverse] {} ", words.replace(',', "#,"));
        self.stage.tmux(&[
            "set",
            "-g",
            "pane-border-format",
            &caption,
            ";",
            "select-window",
            "-t",
            &self.stage.pane(agent),
        ]);
    }

    /// Time for a person to read.
    fn pause(&self, seconds: u64) {
        if self.viewer.is_some() {
            thread::sleep(Duration::from_secs(seconds));
        }
    }
}
