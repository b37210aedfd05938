//! The files that a plan's commands rely on outside the work: `NAME.checks/`, and any other that a command names.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, ensure};
use regex_lite::{Captures, Regex};
use vigil_protocol::{
    AgentName,
    api::Problem,
    files, plain,
    plan::{Frozen, Plan, Terms},
    sandbox::{Mount, Sandbox},
    text,
};
use walkdir::WalkDir;

use super::{Daemon, proof::hash_only};
use crate::{
    git::is_cache,
    patterns::{Patterns, fixed_start},
};

pub(super) const VARIABLE: &str = "VIGIL_CHECKS";
/// Set for those from whom the plan is kept, so that `vigil` shows them none of it.
pub(crate) const BLIND: &str = "VIGIL_BLIND";
const MOST_BYTES: usize = 64 << 20;
/// Of a folder outside the work.
const MOST_FILES: usize = 5000;

/// Each file's mode and bytes, by its path.
#[derive(Default, PartialEq)]
pub(super) struct CheckFiles(BTreeMap<String, (u32, Vec<u8>)>);

impl CheckFiles {
    /// Those beside this plan file.
    pub(super) fn of(plan: &Path) -> Result<Self, Problem> {
        let dir = plan.with_extension("checks");
        Self::read(&dir).map_err(|error| Problem::bad_input(format!("{}: {error:#}", dir.display())))
    }

    fn read(dir: &Path) -> anyhow::Result<Self> {
        let (mut found, mut total) = (BTreeMap::new(), 0);
        let entries = WalkDir::new(dir).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| !is_cache(entry.path())).filter(|_| dir.exists()) {
            let (entry, meta) = entry.and_then(|entry| entry.metadata().map(|meta| (entry, meta)))?;
            if meta.is_file() {
                total += usize::try_from(meta.len())?;
                ensure!(
                    total <= MOST_BYTES,
                    "it holds over 64 MB; keep large data elsewhere, and name it by its full path"
                );
                let name = entry.path().strip_prefix(dir)?.to_str().context("a name is not UTF-8")?.into();
                let mode = if meta.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                found.insert(name, (mode, fs::read(entry.path())?));
            }
        }
        Ok(Self(found))
    }

    pub(super) fn write(&self, dir: &Path) -> io::Result<()> {
        self.0.iter().try_for_each(|(name, (mode, bytes))| files::ensure(&dir.join(name), bytes, *mode))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &[u8])> {
        self.0.iter().map(|(name, (_, bytes))| (name, &bytes[..]))
    }

    fn hash(&self) -> String {
        let lines: String = self
            .0
            .iter()
            .map(|(name, (mode, bytes))| format!("{name}\0{mode}{}", text::hash(bytes)))
            .collect();
        format!("{:.20}", text::hash(lines))
    }

    /// The files that this goal's open commands name, and those that they use in turn. Where a hidden command names one
    /// too, the longer path wins. With no hidden check in the plan, all are open.
    fn open_for(&self, terms: &Terms, hidden: &[&String]) -> Vec<String> {
        let shown = Vec::from_iter(terms.open_commands().chain(terms.benchmark()));
        let (secret, mut rest): (Vec<&String>, Vec<&String>) =
            self.0.keys().partition(|name| naming(hidden, name) > naming(&shown, name));
        let is_open = |name: &mut &String| match naming(&shown, name) {
            Some(length) => length == name.len() || !secret.iter().any(|file| self.uses(file, name)),
            None => hidden.is_empty(),
        };
        let (mut open, mut next) = (Vec::from_iter(rest.extract_if(.., is_open)), 0);
        while let Some(file) = open.get(next).copied() {
            open.extend(rest.extract_if(.., |name| self.uses(file, name)));
            next += 1;
        }
        open.into_iter().cloned().collect()
    }

    /// Whether `file` gives the other's name, or imports it as a module.
    fn uses(&self, file: &str, other: &str) -> bool {
        let (text, other) = (String::from_utf8_lossy(&self.0[file].1), Path::new(other));
        let has = |line: &str, word: Option<&std::ffi::OsStr>, within: &str| {
            line.split(|c: char| !c.is_alphanumeric() && !within.contains(c))
                .any(|found| word.is_some_and(|word| word == found))
        };
        let is_a_module = other
            .extension()
            .is_some_and(|kind| ["py", "js", "ts", "mjs", "cjs", "rb"].iter().any(|code| kind == *code));
        let mut imports =
            text.lines().filter(|line| is_a_module && (line.contains("import") || line.contains("require")));
        has(&text, other.file_name(), "_-.") || imports.any(|line| has(line, other.file_stem(), "_-"))
    }
}

impl Daemon {
    pub(super) fn frozen(&self) -> PathBuf {
        self.project.state.path().join("frozen")
    }

    /// Keeps a copy, and returns its hash.
    pub(super) fn freeze(&self, checks: &CheckFiles) -> Result<Option<String>, Problem> {
        let hash = Some(checks.hash()).filter(|_| !checks.0.is_empty());
        hash.map(|hash| put(checks, &self.frozen().join(&hash)).map(|()| hash))
            .transpose()
            .map_err(Problem::could_not_tell)
    }

    pub(super) fn thaw(&self, hash: &str) -> anyhow::Result<CheckFiles> {
        let checks = CheckFiles::read(&self.frozen().join(hash))?;
        ensure!(
            checks.hash() == hash,
            "vigil's copy of the plan's check files has been changed; `vigil ready` makes it again"
        );
        Ok(checks)
    }

    /// Fills in the terms that a plan's text does not hold.
    pub(super) fn bind(&self, plan: &mut Plan, path: &Path, keep: &[String]) -> Result<CheckFiles, Problem> {
        let checks = CheckFiles::of(path)?;
        let (hash, hidden) = (
            self.freeze(&checks)?,
            Vec::from_iter(plan.goals.iter().flat_map(|goal| goal.terms.hidden.clone())),
        );
        plan.keep_also(keep);
        for goal in &mut plan.goals {
            let terms = &mut goal.terms;
            if terms.all_commands().any(|command| command.contains(VARIABLE)) {
                let hash = hash.clone().ok_or_else(|| {
                    let folder = path.with_extension("checks");
                    Problem::bad_input(format!(
                        "line {}: this goal uses ${VARIABLE}, and there is no file in {}",
                        goal.line,
                        folder.display()
                    ))
                    .next("put its check files there")
                })?;
                terms.checks = Some(Frozen { hash, open: checks.open_for(terms, &Vec::from_iter(&hidden)) });
            }
            let hashed = |path: PathBuf| Some((path.to_str()?.to_owned(), fingerprint(&path)?));
            terms.outside = self.named_outside(terms).into_iter().filter_map(hashed).collect();
        }
        Ok(checks)
    }

    /// The files and folders that the commands name by their full path, but for those that they plainly write.
    fn named_outside(&self, terms: &Terms) -> Vec<PathBuf> {
        static NAMED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{?(\w+)\}?").expect("a valid pattern"));
        let (home, env) = (self.home(), self.env.read().clone());
        // A path into the checkout is another in a check's folder.
        let value = |found: &Captures<'_>| {
            let value = env
                .get(&found[1])
                .filter(|value| found[1] != *"TMPDIR" && !Path::new(value).starts_with(&self.project.root));
            value.cloned().unwrap_or_else(|| found[0].into())
        };
        let commands = Vec::from_iter(
            terms.all_commands().map(|command| NAMED.replace_all(command, value).into_owned()),
        );
        let runs = Vec::from_iter(
            commands.iter().flat_map(|command| plain::runs(command, &self.project.root, &home)),
        );
        let is_written = |file: &PathBuf| {
            terms.results.iter().any(|results| file == results)
                || runs.iter().any(|run| {
                    run.outputs
                        .iter()
                        .chain(run.args.iter().filter(|_| ["tee", "touch", "rm"].contains(&&*run.program)))
                        .any(|output| run.path(output).starts_with(file))
                })
        };
        let words = commands.iter().flat_map(|command| {
            let bare =
                command.split(|c: char| c.is_whitespace() || "\"';|&()<>=".contains(c)).map(String::from);
            bare.chain(shlex::split(command).unwrap_or_default())
        });
        let files =
            words.map(|word| word.strip_prefix("~/").map_or(PathBuf::from(&word), |rest| home.join(rest)));
        let is_the_systems = |file: &PathBuf| {
            ["/proc", "/sys", "/dev"].iter().any(|dir| file.starts_with(dir))
                || [&home, self.project.state.path(), "/tmp".as_ref()]
                    .iter()
                    .any(|busy| busy.starts_with(file))
        };
        let mut files = Vec::from_iter(files.filter(|file| {
            file.is_absolute() && file.exists() && !is_the_systems(file) && !is_written(file)
        }));
        files.sort();
        files.dedup();
        files
    }

    /// Those that are not as they were approved. One without a hash counts if it has changed since the night began.
    pub(super) fn altered_outside(&self, terms: &Terms) -> Vec<String> {
        let began = self.state().started().map_or(0, jiff::Timestamp::as_second);
        let is_altered = |file: &PathBuf| match file.to_str().and_then(|file| terms.outside.get(file)) {
            Some(hash) => fingerprint(file).as_ref() != Some(hash),
            None => file.metadata().is_ok_and(|meta| meta.ctime() >= began),
        };
        self.named_outside(terms)
            .into_iter()
            .filter(is_altered)
            .map(|file| file.display().to_string())
            .collect()
    }

    /// The folder that `$VIGIL_CHECKS` names: the open files, or for a hidden command all. It is mended if it was changed.
    pub(super) fn lend_checks(
        &self,
        Frozen { hash, open }: &Frozen,
        is_hidden: bool,
    ) -> anyhow::Result<PathBuf> {
        let mut checks = self.thaw(hash)?;
        checks.0.retain(|name, _| is_hidden || open.contains(name));
        let store =
            if is_hidden { self.frozen().join("in-use") } else { self.project.state.path().join("lent") };
        let dir = store.join(checks.hash());
        put(&checks, &dir).map(|()| dir)
    }

    /// Takes whatever tells of the hidden checks out of a worker's view, and out of that of the code that it wrote.
    pub(super) fn hide_checks(&self, sandbox: &mut Sandbox) -> io::Result<()> {
        let (state, nothing) = (&self.project.state, self.gates().join("nothing"));
        if self.state().has_hidden_checks() {
            fs::create_dir_all(nothing.join("folder"))?;
            files::ensure(&nothing.join("file"), b"", 0o644)?;
            let supervisor =
                [state.agent_dir(AgentName::Supervisor), state.mailbox_dir(AgentName::Supervisor)];
            let folders = [self.project.plans(), self.frozen(), state.path().join("evidence")];
            fs::create_dir_all(state.path().join("evidence"))?;
            sandbox.mount(Mount::Show(nothing.join("folder")), folders.iter().chain(&supervisor));
            let database = crate::store::database(state);
            sandbox.mount(Mount::Show(nothing.join("file")), [database.with_extension("db-wal"), database]);
        }
        Ok(())
    }
}

/// The length of the longest path within `$VIGIL_CHECKS` by which these commands name this file, if they do.
fn naming(commands: &[&String], name: &str) -> Option<usize> {
    let rests = commands.iter().flat_map(|command| command.split(VARIABLE).skip(1));
    let paths = rests.filter_map(|rest| {
        rest.trim_start_matches(['}', '"', '/'])
            .split(|c: char| c.is_whitespace() || "\"';|&)<>:".contains(c))
            .next()
    });
    let covers = |path: &&str| {
        path.is_empty() || Patterns::new(&[(*path).into()]).is_ok_and(|pattern| pattern.covers(name))
    };
    paths
        .filter(covers)
        .map(|path| if path == name { name.len() } else { fixed_start(path).as_os_str().len() })
        .max()
}

/// A hash of a file, or of the first files of a folder. A large file counts by its size and its time.
fn fingerprint(path: &Path) -> Option<String> {
    let entries = WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !is_cache(entry.path()));
    let line = |entry: walkdir::DirEntry| {
        let meta = entry.path().metadata().ok().filter(fs::Metadata::is_file)?;
        let hash =
            (meta.len() < 1 << 20).then(|| hash_only(entry.path()).ok()).flatten().map(|kept| kept.sha256);
        Some(format!(
            "{:?}{}",
            entry.path(),
            hash.unwrap_or_else(|| format!("{} {}.{}", meta.len(), meta.ctime(), meta.ctime_nsec()))
        ))
    };
    path.exists().then(|| text::hash(String::from_iter(entries.flatten().take(MOST_FILES).filter_map(line))))
}

/// Has `dir` hold these files and no others.
fn put(checks: &CheckFiles, dir: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(dir)?;
    if CheckFiles::read(dir).ok().as_ref() != Some(checks) {
        // A worker's view is of this very folder, so that stays.
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            fs::remove_file(&path).or_else(|_| files::remove_all(&path))?;
        }
        checks.write(dir)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_sees_what_its_commands_name_and_what_that_mentions_and_nothing_of_a_hidden_check() {
        let files = [
            ("open.py", "import helper\ncases = more = 1"),
            ("helper.py", ""),
            ("more.py", "cases.json"),
            ("cases.json", ""),
            ("opener.py", ""),
        ];
        let checks = CheckFiles(files.map(|(name, text)| (name.into(), (0o644, text.into()))).into());
        let terms = Terms { verify: vec![r#"python "$VIGIL_CHECKS"/open.py"#.into()], ..Terms::default() };
        assert_eq!(checks.open_for(&terms, &[]).len(), files.len());
        for all in ["pytest $VIGIL_CHECKS", "python $VIGIL_CHECKS/*.*"] {
            let terms = Terms { verify: vec![all.into()], ..Terms::default() };
            assert_eq!(
                checks.open_for(&terms, &[&"python $VIGIL_CHECKS/more.py".into()]),
                ["helper.py", "open.py", "opener.py"]
            );
        }
        assert_eq!(
            checks.open_for(&terms, &[&"python ${VIGIL_CHECKS}/more.py".into()]),
            ["open.py", "helper.py"]
        );
    }
}
