//! Follows an agent's transcript as it grows, and folds it into a digest of bounded size.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde_json::Value;
use vigil_protocol::{
    api::AgentKind,
    digest::{Call, CallResult, Digest, Mishap, Speaker, Spend, Turn},
    secrets::Secrets,
    text,
};

use crate::refine::Entry;

const TURNS: usize = 30;
const CALLS_PER_TURN: usize = 20;
const FILES: usize = 50;
const TEXT_BYTES: usize = 1000;

/// A file of JSON lines, read once from start to end.
#[derive(Default)]
pub(crate) struct Tail {
    file: PathBuf,
    read: u64,
}

impl Tail {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self { file, read: 0 }
    }

    /// Passes on each row that was completed since the last call, or `None` for one that is not JSON.
    pub(crate) fn read(&mut self, mut each: impl FnMut(Option<Value>)) {
        // Agents create the file only when they have something to put in it.
        let Ok(mut file) = File::open(&self.file) else { return };
        self.rewind_if_cut();
        let (sought, mut line) = (file.seek(SeekFrom::Start(self.read)), Vec::new());
        let mut reader = BufReader::new(file);
        while sought.is_ok() && reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.read += line.len() as u64;
            each(serde_json::from_slice(&line).ok());
            line.clear();
        }
    }

    fn rewind_if_cut(&mut self) -> bool {
        let cut = self.file.metadata().is_ok_and(|meta| meta.len() < self.read);
        self.read = if cut { 0 } else { self.read };
        cut
    }
}

#[derive(Default)]
pub(crate) struct Transcript {
    tail: Tail,
    pub digest: Digest,
    /// What the agent has said that it spent, beside its transcript.
    pub apart: Spend,
    priced_apart: bool,
    /// They are masked before a row is cut short, which could leave half of one.
    pub secrets: Secrets,
}

impl Transcript {
    pub(crate) fn new(file: PathBuf, priced_apart: bool) -> Self {
        Self { tail: Tail::new(file), priced_apart, ..Self::default() }
    }

    /// Folds in the rows that were completed since the last call, and says if there were any.
    pub(crate) fn catch_up(&mut self, fold: impl Fn(&Value, &mut Digest)) -> bool {
        if self.tail.rewind_if_cut() {
            self.digest = Digest::default();
        }
        let before = self.tail.read;
        self.tail.read(|row| match row {
            Some(mut row) => {
                self.secrets.mask_json(&mut row);
                fold(&row, &mut self.digest);
            }
            None => self.digest.skipped_rows += 1,
        });
        self.tail.read > before
    }

    pub(crate) fn spend(&self) -> Spend {
        let total: Spend = [self.digest.spend, self.apart].into_iter().sum();
        Spend { unpriced_tokens: if self.priced_apart { 0 } else { total.unpriced_tokens }, ..total }
    }
}

/// The rows of a recorded transcript, where the samples are there.
#[cfg(test)]
pub(crate) fn sample(name: &str) -> Option<Vec<Value>> {
    use std::io::Write;

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples").join(name);
    // The harness would swallow `eprintln!`.
    let skip = |_: &_| drop(writeln!(io::stderr(), "skipped: there is no sample {}", file.display()));
    Some(
        std::fs::read_to_string(&file)
            .inspect_err(skip)
            .ok()?
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
    )
}

/// The latest tool output in an agent's transcript that `wanted` picks. What a model said is left out.
pub fn find_output(
    kind: AgentKind,
    transcript: &Path,
    wanted: impl Fn(&str) -> bool,
) -> io::Result<Option<String>> {
    let output = crate::kinds::for_kind(kind).reader().output;
    let rows = BufReader::new(File::open(transcript)?).split(b'\n').map_while(Result::ok);
    let outputs = rows.filter_map(|line| output(&serde_json::from_slice(&line).ok()?));
    Ok(outputs.filter(|output| wanted(output)).last())
}

/// The end of a saved conversation, to ground a draft in.
pub fn conversation(kind: AgentKind, transcript: &Path) -> io::Result<Vec<Entry>> {
    let mut file = File::open(transcript)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2 << 20)))?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let rows: Vec<Value> = lines.filter_map(|line| serde_json::from_slice(&line).ok()).collect();
    Ok((crate::kinds::for_kind(kind).reader().conversation)(&rows))
}

/// The ways in which a row can change a digest. They keep it within its bounds.
pub(crate) trait Fold {
    fn said(&mut self, at: Option<Timestamp>, speaker: Speaker, text: &str, calls: Vec<Call>);

    /// Records a tool's result, and returns its call if that succeeded.
    fn returned(&mut self, at: Option<Timestamp>, call: &str, failed: bool, output: &str) -> Option<Call>;

    fn went_to_background(&mut self, call: &str);

    fn wrote(&mut self, file: String);

    fn model_failed(&mut self, at: Option<Timestamp>, error: &str);
}

impl Fold for Digest {
    fn said(&mut self, at: Option<Timestamp>, speaker: Speaker, text: &str, mut calls: Vec<Call>) {
        if text.trim().is_empty() && calls.is_empty() {
            return;
        }
        calls.truncate(CALLS_PER_TURN);
        calls.iter_mut().for_each(|call| call.subject = text::line(&call.subject, TEXT_BYTES / 3));
        self.turns.push_back(Turn { at, speaker, text: text::head(text, TEXT_BYTES).into(), calls });
        self.total_turns += 1;
        if self.turns.len() > TURNS {
            self.turns.pop_front();
        }
    }

    fn returned(&mut self, at: Option<Timestamp>, id: &str, failed: bool, output: &str) -> Option<Call> {
        let call = self.turns.iter_mut().rev().flat_map(|turn| &mut turn.calls).find(|call| call.id == id)?;
        let output = output.trim();
        call.result = Some(CallResult { failed, tail: text::tail(output, TEXT_BYTES / 3).into() });
        if failed {
            let source = format!("{} {}", call.tool, call.subject);
            self.latest_error = Some(Mishap { at, source, text: text::tail(output, TEXT_BYTES).into() });
        }
        (!failed).then(|| call.clone())
    }

    fn went_to_background(&mut self, id: &str) {
        self.background
            .extend(self.turns.iter().flat_map(|turn| &turn.calls).find(|call| call.id == id).cloned());
        self.background.drain(..self.background.len().saturating_sub(CALLS_PER_TURN));
    }

    fn wrote(&mut self, file: String) {
        self.files.retain(|known| *known != file);
        self.files.push_back(file);
        if self.files.len() > FILES {
            self.files.pop_front();
        }
    }

    fn model_failed(&mut self, at: Option<Timestamp>, error: &str) {
        let text = text::head(error, TEXT_BYTES).into();
        self.latest_error = Some(Mishap { at, source: "the model".into(), text });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::{prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    /// Rows in the shapes of all three agents, with anything at all in any of their fields.
    fn row() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            select(vec![
                json!(null),
                json!(true),
                json!(-1),
                json!(u64::MAX),
                json!([]),
                json!({}),
                json!("1")
            ]),
            "[a{é界\n\x1b ]{0,8}".prop_map(|text| json!(text.repeat(500))),
        ];
        (0..8_usize, prop::array::uniform4(leaf)).prop_map(|(shape, [id, text, number, flag])| {
            let usage = json!({ "totalTokens": number, "total_tokens": number, "input_tokens": number, "output_tokens": number, "cost": { "total": number } });
            let blocks = |kind| json!([{ "text": text }, { "type": kind, "id": id, "tool_use_id": id, "name": "write", "arguments": { "path": text }, "input": text, "content": text, "is_error": flag }]);
            let item = |kind| json!({ "type": "item_completed", "item": { "type": kind, "id": id, "content": text, "command": [text], "aggregated_output": text, "exit_code": number } });
            match shape {
                0 => json!({ "type": "message", "timestamp": flag, "message": { "role": "assistant", "content": blocks("toolCall"), "usage": usage, "stopReason": "error", "errorMessage": text } }),
                1 => json!({ "type": "message", "message": { "role": "toolResult", "toolCallId": id, "content": text, "isError": flag } }),
                2 => json!({ "type": "compaction", "firstKeptEntryId": id, "summary": text, "usage": usage }),
                3 => json!({ "type": "assistant", "isApiErrorMessage": flag, "message": { "id": id, "content": blocks("tool_use"), "usage": usage } }),
                4 => json!({ "type": "user", "origin": { "kind": text }, "toolUseResult": { "isAsync": flag }, "message": { "content": blocks("tool_result") } }),
                5 => json!({ "type": "event_msg", "payload": item(if flag == true { "AgentMessage" } else { "CommandExecution" }) }),
                6 => json!({ "type": "token_usage_record", "payload": { "usage": usage } }),
                _ => text,
            }
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_rows_give_the_same_small_digest_however_they_are_written(rows in prop::collection::vec(row(), 0..60), piece in 1000..20_000_usize) {
            let bytes = rows.iter().map(|row| format!("{row}\n")).collect::<String>().into_bytes();
            for kind in [AgentKind::Pi, AgentKind::Claude, AgentKind::Codex] {
                let (fold, mut file) = (crate::kinds::for_kind(kind).reader().fold, tempfile::NamedTempFile::new().unwrap());
                let (mut followed, mut whole) = (Transcript::new(file.path().into(), false), Digest::default());
                for piece in bytes.chunks(piece) {
                    file.write_all(piece).unwrap();
                    followed.catch_up(fold);
                }
                rows.iter().for_each(|row| fold(row, &mut whole));
                prop_assert_eq!(&followed.digest, &whole);
                prop_assert!(whole.turns.len() <= TURNS && whole.turns.iter().all(|turn| turn.text.len() <= TEXT_BYTES));
                prop_assert!(conversation(kind, file.path()).unwrap().len() <= 2 * rows.len());
            }
        }
    }

    fn say(row: &Value, digest: &mut Digest) {
        digest.said(None, Speaker::Agent, row.as_str().unwrap(), Vec::new());
    }

    #[test]
    fn a_row_is_read_once_and_only_when_it_is_whole() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let mut transcript = Transcript::new(file.path().into(), false);
        write!(file, "\"one\"\n\"tw").unwrap();
        assert!(transcript.catch_up(say));
        assert!(!transcript.catch_up(say));
        writeln!(file, "o\"").unwrap();
        assert!(transcript.catch_up(say));
        let texts: Vec<_> = transcript.digest.turns.iter().map(|turn| &turn.text).collect();
        assert_eq!(texts, ["one", "two"]);
    }

    #[test]
    fn a_long_night_leaves_a_small_digest() {
        let mut digest = Digest::default();
        for n in 0..1000 {
            digest.said(None, Speaker::Agent, &"word ".repeat(1000), Vec::new());
            digest.wrote(format!("file{n}"));
        }
        assert_eq!(digest.total_turns, 1000);
        assert!(serde_json::to_vec(&digest).unwrap().len() < 40_000);
    }
}
