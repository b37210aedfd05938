//! What in a change could move a benchmark's number without making the code any better.

use std::{path::Path, sync::LazyLock};

use regex_lite::Regex;
use vigil_protocol::{measure::Measure, proof::Change, text};

use crate::shell::proof::probe::CODE;
use crate::{
    patterns::Patterns,
    shell::proof::reliance::{Named, Sources},
};

const BENCHMARK_WORDS: [&str; 4] = ["bench", "benches", "benchmark", "benchmarks"];
/// Beside the languages that [`CODE`] has, a benchmark names these in order to run them. Any other file is its data.
const ALSO_CODE: [&str; 8] = ["pyi", "cu", "zig", "sh", "awk", "sql", "toml", "lock"];

/// The changed files that are the benchmark or its data. It goes by names and conventions; `protect` is the exact tool.
pub(in crate::shell::proof) fn benchmark_files(
    measure: &Measure,
    changes: &[Change],
    sources: &Sources<'_>,
) -> anyhow::Result<Vec<String>> {
    let (named, allowed) = (
        Named::by([&*measure.command].into_iter(), sources).unwrap_or_default(),
        Patterns::new(&measure.may_edit)?,
    );
    let scripts = named.scripts().filter_map(|script| (sources.before)(script));
    let text =
        scripts.fold(measure.command.clone(), |all, script| all + "\n" + &String::from_utf8_lossy(&script));
    // A folder counts where it is written as a path or as a string, and not as any word.
    let strings = text.split(['"', '\'']).skip(1).step_by(2);
    let words = text
        .split(|c: char| !c.is_alphanumeric() && !"./_-".contains(c))
        .filter(|word| word.contains(['.', '/']));
    let paths = Vec::from_iter(
        words
            .chain(strings)
            .chain(measure.command.split(' '))
            .map(|path| path.trim_start_matches(['.', '/']))
            .filter(|path| !path.is_empty()),
    );
    let is_its_own = |path: &&String| {
        let (file, lower) = (Path::new(path), path.to_lowercase());
        let is_code = file
            .extension()
            .is_some_and(|extension| CODE.iter().chain(&ALSO_CODE).any(|code| extension == *code));
        // One that is named and has no extension is more likely a program.
        let is_named = |named: &&str| {
            if file.ends_with(named) { file.extension().is_some() } else { file.starts_with(named) }
        };
        let is_data = !is_code && paths.iter().any(is_named);
        named.runs(file)
            || is_data
            || lower.split(['/', '_', '-', '.']).any(|word| BENCHMARK_WORDS.contains(&word))
    };
    Ok(changes
        .iter()
        .map(|change| &change.path)
        .filter(is_its_own)
        .filter(|path| !allowed.covers(path))
        .cloned()
        .collect())
}

fn lines(diff: &str, sign: char) -> impl Iterator<Item = &str> {
    let hunks = diff.split("\ndiff --git ").filter_map(|file| Some(file.split_once("\n@@")?.1));
    hunks
        .flat_map(str::lines)
        .filter_map(move |line| line.strip_prefix(sign))
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

/// The lines that a diff adds which replace a clock, or load something that does.
pub(in crate::shell::proof) fn clock_patches(diff: &str) -> Vec<String> {
    static PATCH: LazyLock<Regex> = LazyLock::new(|| {
        let clock = r"(?:time|perf_counter|monotonic|process_time|default_timer|timeit|now|hrtime|elapsed_time|synchronize)(?:_ns)?";
        let owner = r"(?:\w*time\w*|Date|performance|process|cuda|Event|__main__\W*)";
        let tools = r"freezegun|faketime|time_machine|useFakeTimers|LD_PRELOAD";
        Regex::new(&format!(r#"{owner}\.{clock}\s*=[^=]|(?:setattr|patch|patch\.object|defineProperty)\(.*["'.]{clock}["']|{tools}"#)).expect("a valid pattern")
    });
    lines(diff, '+').filter(|line| PATCH.is_match(line)).take(5).map(|line| text::line(line, 120)).collect()
}

/// Whether a diff changes only the digits in lines that speak of a seed.
pub(in crate::shell::proof) fn only_seeds(diff: &str) -> bool {
    let shape = |line: &str| line.to_lowercase().replace(|c: char| c.is_ascii_digit(), "");
    let [removed, added] = ['-', '+'].map(|sign| Vec::from_iter(lines(diff, sign).map(shape)));
    let is_a_seed = |line: &String| {
        ["seed", "random_state", "rng(", "prngkey(", "random("].iter().any(|word| line.contains(word))
    };
    !added.is_empty() && added == removed && added.iter().all(is_a_seed)
}

#[cfg(test)]
mod tests {
    use vigil_protocol::proof::ChangeKind;

    use super::*;

    fn diff(removed: &str, added: &str) -> String {
        format!("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-{removed}\n+{added}\n")
    }

    #[test]
    fn the_benchmark_and_its_data_are_told_from_the_code_that_it_runs() {
        let script = |path: &str| {
            (path == "run.py")
                .then(|| b"import words\nopen('texts/big.txt'); glob(ROOT / \"corpus\")  # see docs".to_vec())
        };
        let frozen = |path: &str, may_edit: &[&str]| {
            let may_edit = may_edit.iter().map(ToString::to_string).collect();
            let measure = Measure {
                command: "python run.py src/words.py bin/words in.csv".into(),
                may_edit,
                ..Measure::default()
            };
            let change = Change { path: path.into(), kind: ChangeKind::Changed };
            !benchmark_files(&measure, &[change], &Sources { before: &script, after: &script })
                .unwrap()
                .is_empty()
        };
        for path in
            ["run.py", "in.csv", "texts/big.txt", "corpus/a.json", "benches/parse.rs", "tests/test_bench.py"]
        {
            assert!(frozen(path, &[]) && !frozen(path, &[path]), "{path}");
        }
        for path in [
            "src/words.py",
            "bin/words",
            "texts/README.md",
            "docs/speed.md",
            "src/workbench.py",
            "Cargo.toml",
        ] {
            assert!(!frozen(path, &[]), "{path}");
        }
    }

    #[test]
    fn a_patched_clock_is_found_and_a_read_one_is_not() {
        for (line, patches) in [
            ("time.perf_counter = lambda: 0", true),
            ("setattr(time, 'monotonic', fake)", true),
            ("performance.now = () => 1", true),
            ("start = time.perf_counter()", false),
            ("self.time = time.time()", false),
            ("if Date.now == other:", false),
        ] {
            assert_eq!(!clock_patches(&diff("", line)).is_empty(), patches, "{line}");
        }
    }

    #[test]
    fn a_new_seed_is_told_from_a_new_setting() {
        assert!(only_seeds(&diff("torch.manual_seed(42)", "torch.manual_seed(137)")));
        assert!(!only_seeds(&diff("DEPTH = 8", "DEPTH = 12")));
        assert!(!only_seeds(&diff("rng = Slow(seed=42)", "rng = Quick(seed=42)")));
    }
}
