//! The path patterns of a goal's `protect` and `results`.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

pub(crate) struct Patterns(GlobSet);

impl Patterns {
    pub(crate) fn new(patterns: &[String]) -> Result<Self, globset::Error> {
        let glob = |pattern: &String| {
            GlobBuilder::new(pattern.trim_start_matches("./").trim_matches('/'))
                .literal_separator(true)
                .build()
        };
        GlobSet::new(patterns.iter().map(glob).collect::<Result<Vec<_>, _>>()?).map(Self)
    }

    /// A pattern that names a folder covers all that is in it.
    pub(crate) fn covers(&self, path: &str) -> bool {
        Path::new(path).ancestors().any(|part| !part.as_os_str().is_empty() && self.0.is_match(part))
    }
}

/// The part of a pattern before its first wildcard.
pub(crate) fn fixed_start(pattern: &str) -> PathBuf {
    Path::new(pattern)
        .iter()
        .take_while(|part| !part.to_string_lossy().contains(['*', '?', '[', '{']))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_cover_what_a_reader_expects_and_no_more() {
        for (pattern, covered, free) in [
            ("tests", "tests/a/b.py", "tests2/b.py"),
            ("./tests/", "tests/b.py", "src/tests/b.py"),
            ("tests/**", "tests/a/b.py", "src/b.py"),
            ("*.csv", "golden.csv", "out/new.csv"),
            ("**/*.{csv,tsv}", "out/new.tsv", "out/new.txt"),
        ] {
            let protected = Patterns::new(&[pattern.into()]).unwrap();
            assert!(protected.covers(covered) && !protected.covers(free), "{pattern}");
        }
        assert!(Patterns::new(&["tests/[".into()]).is_err());
    }
}
