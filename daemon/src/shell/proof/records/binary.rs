//! `vigil record`: stands between cargo, nextest or go and a test program, and notes what that says of its tests.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use super::{FOLDER, Line, Outcome};

/// A test may leave a process behind that holds its output open.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Runs `words`, and returns its exit status.
pub(crate) fn record(words: &[OsString]) -> io::Result<i32> {
    let (program, args) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(args);
    let folder = std::env::var_os(FOLDER);
    let Some((folder, mut harness)) = folder.zip(Harness::of(program.as_ref(), args)) else {
        return Err(command.exec());
    };
    let (mut file, _) = tempfile::Builder::new().suffix(".jsonl").tempfile_in(folder)?.keep()?;
    note(&mut file, harness.opening())?;
    let mut child = command.env_remove(FOLDER).stdout(Stdio::piped()).spawn()?;
    let (output, (copied, all_copied)) =
        (child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, mpsc::channel());
    thread::spawn(move || {
        let mut lines = BufReader::new(Echo(output)).split(b'\n');
        copied
            .send(lines.try_for_each(|line| note(&mut file, harness.hear(&String::from_utf8_lossy(&line?)))))
    });
    let status = child.wait()?;
    all_copied.recv_timeout(LAST_WORDS).unwrap_or(Ok(()))?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}

fn note(file: &mut File, lines: Vec<Line>) -> io::Result<()> {
    lines.iter().try_for_each(|line| file.write_all((serde_json::to_string(line)? + "\n").as_bytes()))
}

/// Prints all that is read through it.
struct Echo<R>(R);

impl<R: Read> Read for Echo<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut out) = (self.0.read(buffer)?, io::stdout());
        out.write_all(&buffer[..count]).and_then(|()| out.flush()).map(|()| count)
    }
}

struct Harness {
    is_go: bool,
    /// The crate's or the package's.
    name: String,
    /// The one test that nextest has asked for.
    only: Option<String>,
    /// The outcomes of the tests that it has named.
    named: Vec<Outcome>,
    is_empty: bool,
}

impl Harness {
    /// `None` for what is no run of tests, such as `cargo run`, a doctest or a listing.
    fn of(program: &Path, args: &[OsString]) -> Option<Self> {
        let file = program.file_name()?.to_str()?;
        let (is_go, name) = match file.strip_suffix(".test") {
            Some(package) => (true, package),
            None => (
                false,
                file.rsplit_once('-')
                    .filter(|_| program.parent().is_some_and(|dir| dir.ends_with("deps")))?
                    .0,
            ),
        };
        let args = || args.iter().filter_map(|arg| arg.to_str());
        let only = args()
            .skip_while(|arg| *arg != "--exact")
            .nth(1)
            .filter(|_| std::env::var_os("NEXTEST").is_some());
        let runs_tests = !args().any(|arg| arg == "--list" || arg.starts_with("-test.list"));
        runs_tests.then(|| Self {
            is_go,
            name: name.into(),
            only: only.map(String::from),
            named: Vec::new(),
            is_empty: false,
        })
    }

    /// Go's programs all have its harness. A Rust one may have its own, and is heard out first.
    fn opening(&self) -> Vec<Line> {
        self.is_go.then(|| Line::Begin { runner: "go test".into() }).into_iter().collect()
    }

    fn hear(&mut self, line: &str) -> Vec<Line> {
        let line = if line.contains('\x1b') { strip_ansi_escapes::strip_str(line) } else { line.into() };
        if self.is_go { self.hear_go(line.trim()) } else { self.hear_libtest(&line) }
    }

    fn hear_libtest(&mut self, line: &str) -> Vec<Line> {
        let words: Vec<&str> = line.split([' ', ',', ';']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["running", count, "test" | "tests"] if count.parse::<usize>().is_ok() => {
                let runner = if self.only.is_some() { "cargo nextest" } else { "cargo test" };
                vec![Line::Begin { runner: runner.into() }]
            }
            ["test", "result:", _, passed, "passed", failed, "failed", ignored, "ignored", ..] => {
                // With `--quiet`, or with output in between, a test is only counted.
                let counts =
                    [(passed, Outcome::Passed), (failed, Outcome::Failed), (ignored, Outcome::Skipped)];
                let unnamed = counts.into_iter().flat_map(|(count, outcome)| {
                    let named = self.named.iter().filter(|named| **named == outcome).count();
                    std::iter::repeat_n(
                        outcome,
                        count.parse::<usize>().unwrap_or(0).saturating_sub(named).min(1 << 20),
                    )
                });
                let name = self.only.as_deref().unwrap_or("a test that it does not name");
                unnamed.map(|outcome| self.line(name, outcome)).chain([Line::END]).collect()
            }
            ["test", name, ref rest @ ..] => match rest.iter().skip_while(|word| **word != "...").nth(1) {
                Some(&"ok") => self.test(name, Outcome::Passed),
                Some(&"FAILED") => self.test(name, Outcome::Failed),
                Some(&"ignored") => self.test(name, Outcome::Skipped),
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// Without `-v` it names only the tests that fail, so its package stands for the others.
    fn hear_go(&mut self, line: &str) -> Vec<Line> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["---", "PASS:", name, ..] => self.test(name, Outcome::Passed),
            ["---", "FAIL:", name, ..] => self.test(name, Outcome::Failed),
            ["---", "SKIP:", name, ..] => self.test(name, Outcome::Skipped),
            [.., "no", "tests", "to", "run"] => {
                self.is_empty = true;
                Vec::new()
            }
            ["PASS"] if self.named.is_empty() && !self.is_empty => {
                vec![Line::Test { test: self.name.clone(), outcome: Outcome::Package }, Line::END]
            }
            [last] if last.ends_with("PASS") || last == "FAIL" => vec![Line::END],
            _ => Vec::new(),
        }
    }

    fn test(&mut self, name: &str, outcome: Outcome) -> Vec<Line> {
        self.named.push(outcome);
        vec![self.line(name, outcome)]
    }

    fn line(&self, name: &str, outcome: Outcome) -> Line {
        Line::Test { test: format!("{} › {name}", self.name), outcome }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_output_names_a_passing_test_without_saying_so() {
        for is_go in [false, true] {
            let mut harness =
                Harness { is_go, name: "a".into(), only: None, named: Vec::new(), is_empty: false };
            for line in crate::fuzz::texts(
                "test |result: |a |... |ok |FAILED |1 |passed; |--- |PASS: |running |\x1b[1m",
            ) {
                let is_a_pass = |line: &Line| matches!(line, Line::Test { outcome: Outcome::Passed, .. });
                let says_so = ["ok", "PASS", "passed"].iter().any(|word| line.contains(word));
                assert!(!harness.hear(&line).iter().any(is_a_pass) || says_so, "{line:?}");
            }
        }
    }
}
