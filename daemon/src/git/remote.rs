//! Fetching from the user's remotes and pushing to them, for pull requests.

use std::collections::BTreeMap;

use super::Git;

impl Git {
    pub(crate) fn setting(&self, key: &str) -> Option<String> {
        self.run(&["config", "--get", key]).ok().filter(|value| !value.is_empty())
    }

    /// This git, with one more setting, which no other process can read from its command line.
    pub(crate) fn with_setting(&self, key: &str, value: &str) -> Self {
        let mut git = self.clone();
        super::extras::add_setting(&mut git.env, key, value);
        git
    }

    /// The commit of each of the remote's branches that this glob matches.
    pub(crate) fn branches_of(&self, remote: &str, glob: &str) -> anyhow::Result<BTreeMap<String, String>> {
        let listed = self.run(&["ls-remote", "--heads", "--", remote, &format!("refs/heads/{glob}")])?;
        let branch =
            |line: &str| line.split_once("\trefs/heads/").map(|(commit, name)| (name.into(), commit.into()));
        Ok(listed.lines().filter_map(branch).collect())
    }

    /// Fetches a branch into the ref `into`, and moves none of the user's own.
    pub(crate) fn fetch(&self, remote: &str, branch: &str, into: &str) -> anyhow::Result<String> {
        let quietly = [
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        self.run(
            &[&["fetch"], &quietly[..], &["--", remote, &format!("+refs/heads/{branch}:{into}")]].concat(),
        )?;
        self.run(&["rev-parse", into])
    }

    /// Puts the remote's branch at `commit`, if it is still at `found`, or with `None` still does not exist.
    pub(crate) fn push(
        &self,
        remote: &str,
        branch: &str,
        commit: &str,
        found: Option<&str>,
    ) -> anyhow::Result<()> {
        // The hook that would send these is off.
        if self
            .blob(&format!("{commit}:.gitattributes"), 1 << 20)
            .is_ok_and(|rules| String::from_utf8_lossy(&rules).contains("filter=lfs"))
        {
            self.run(&["lfs", "push", remote, commit])?;
        }
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", found.unwrap_or_default());
        let only = ["--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", &lease];
        self.run(&[&["push"], &only[..], &["--", remote, &format!("{commit}:refs/heads/{branch}")]].concat())
            .map(drop)
    }
}
