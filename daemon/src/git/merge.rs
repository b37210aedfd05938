//! Making a change to another commit than it was made on.
//!
//! git calls it a conflict when two changes touch neighbouring lines. One goal's function often stands right below
//! another's, so where changes that are proven move, only those to the very same lines conflict.

use std::{cell::OnceCell, ops::Range, path::PathBuf};

use super::{Checkout, Git};

pub(super) struct Merger {
    git: Git,
    /// Where changes are merged, once one has to be.
    dir: PathBuf,
    checkout: OnceCell<Checkout>,
}

/// What stands where two changes conflict.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Winner {
    Change,
    Onto,
    /// A conflict is whatever git calls one, since a worker will resolve it with git.
    Nobody,
}

/// A tree, and the files that could not be merged into it.
pub(super) struct Applied {
    pub tree: String,
    pub conflicts: Vec<String>,
}

impl Merger {
    pub(super) fn new(git: Git, dir: PathBuf) -> Self {
        Self { git, dir, checkout: OnceCell::new() }
    }

    /// The change from `from` to `to`, made to `onto`. Each is a commit or a tree.
    pub(super) fn apply(&self, from: &str, to: &str, onto: &str, winner: Winner) -> anyhow::Result<Applied> {
        let trees = [from, to, onto].map(|name| format!("{name}^{{tree}}"));
        let trees = self.git.run(&["rev-parse", &trees[0], &trees[1], &trees[2]])?;
        let [from, to, onto] = trees.lines().collect::<Vec<_>>()[..] else {
            anyhow::bail!("git has no tree for {to}")
        };
        if from == onto || from == to || to == onto {
            return Ok(Applied { tree: if from == onto { to } else { onto }.into(), conflicts: Vec::new() });
        }
        let author = self.git.author();
        let before = author.run(&["commit-tree", from, "-m", "Before"])?;
        let child = |tree| author.run(&["commit-tree", tree, "-p", &before, "-m", "After"]);
        let (change, onto) = (child(to)?, child(onto)?);
        if self.checkout.get().is_none() {
            let _ = self.checkout.set(self.git.checkout(&self.dir, &onto)?);
        }
        let git = author.at(&self.dir);
        git.run(&["reset", "--quiet", "--hard", &onto])?;
        git.run(&["clean", "--quiet", "-fdx"])?;
        let picked = git.run(&["-c", "rerere.enabled=false", "cherry-pick", "--no-commit", &change]);
        let mut conflicts = git.unmerged()?;
        if conflicts.is_empty() {
            picked?;
        }
        for path in conflicts.clone().iter().filter(|_| winner != Winner::Nobody) {
            if git.merge_by_line(path, winner)? {
                conflicts.retain(|other| other != path);
            }
        }
        git.reset_paths(&git.unmerged()?, if winner == Winner::Onto { &onto } else { &change })?;
        Ok(Applied { tree: git.run(&["write-tree"])?, conflicts })
    }
}

impl Git {
    /// Merges a text file that both sides changed, and says whether they changed no line in common.
    fn merge_by_line(&self, path: &str, winner: Winner) -> anyhow::Result<bool> {
        let listed = self.paths(&["ls-files", "-z", "--unmerged", "--", path])?;
        let stages = Vec::from_iter(listed.iter().map(|line| Vec::from_iter(line.split(' ').take(2))));
        let Ok(stages) = <[_; 3]>::try_from(stages) else { return Ok(false) };
        let mode = stages[1][0];
        if !mode.starts_with("100") || stages.iter().any(|stage| stage[0] != mode) {
            return Ok(false);
        }
        let [base, onto, change] = stages.map(|stage| self.bytes(&["cat-file", "blob", stage[1]]));
        let (base, onto, change) = (base?, onto?, change?);
        if [&base, &onto, &change].iter().any(|bytes| bytes.contains(&0)) {
            return Ok(false);
        }
        let sides = if winner == Winner::Onto { [&*onto, &*change] } else { [&*change, &*onto] };
        let (merged, is_clean) = merge_lines(&base, sides);
        let blob = String::from_utf8(self.fed(&["hash-object", "-w", "--no-filters", "--stdin"], &merged)?)?;
        self.run(&["update-index", "--cacheinfo", mode, blob.trim(), path])?;
        Ok(is_clean)
    }
}

/// The lines of the base that are replaced, and what takes their place.
type Edit = (Range<usize>, Vec<u8>);

/// `base` with both sides' edits, and whether none overlap. Of two that do, the first side's stands.
fn merge_lines(base: &[u8], sides: [&[u8]; 2]) -> (Vec<u8>, bool) {
    fn lines(text: &[u8]) -> Vec<&[u8]> {
        text.split_inclusive(|byte| *byte == b'\n').collect()
    }
    let base = lines(base);
    let [mut edits, mut others] = sides.map(lines).map(|side| {
        let steps = similar::capture_diff_slices(similar::Algorithm::Patience, &base, &side).into_iter();
        let steps = steps.filter(|step| step.tag() != similar::DiffTag::Equal);
        Vec::<Edit>::from_iter(steps.map(|step| (step.old_range(), side[step.new_range()].concat())))
    });
    others.retain(|edit| !edits.contains(edit));
    let overlap = |a: &Range<usize>, b: &Range<usize>| a == b || a.start < b.end && b.start < a.end;
    let lost = others.extract_if(.., |other| edits.iter().any(|edit| overlap(&edit.0, &other.0))).count();
    edits.extend(others);
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut merged, mut done) = (Vec::new(), 0);
    for (range, new) in edits {
        merged.extend([base[done..range.start].concat(), new].concat());
        done = range.end;
    }
    merged.extend(base[done..].concat());
    (merged, lost == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_lines_merge_and_the_same_line_or_gap_conflicts() {
        for (first, second, merged, is_clean) in [
            ("A b c", "a B c", "A B c", true),
            ("a x b c", "a B c", "a x B c", true),
            ("a c", "a b x c", "a x c", true),
            ("A b c", "A b C", "A b C", true),
            ("A b c", "Z b C", "A b C", false),
            ("a x b c", "a y b c", "a x b c", false),
        ] {
            let text = |words: &str| (words.replace(' ', "\n") + "\n").into_bytes();
            assert_eq!(merge_lines(&text("a b c"), [&text(first), &text(second)]), (text(merged), is_clean));
        }
    }
}
