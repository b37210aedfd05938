//! The files that a plan's commands rely on outside the work: `NAME.checks/`, and any other that a command names.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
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
use crate::git::is_cache;

pub(super) const VARIABLE: &str = "VIGIL_CHECKS";
/// Set for those from whom the plan is kept, so that `vigil` shows them none of it.
pub(crate) const BLIND: &str = "VIGIL_BLIND";
const MOST_BYTES: usize = 64 << 20;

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

    /// The files that this goal's open commands name, and those that they mention in turn. A file that a hidden command
    /// names is open only if an open command names it too. With no hidden check in the plan, all are.
    fn open_for(&self, terms: &Terms, hidden: &[&String]) -> Vec<String> {
        let is_named = |name: &str, command: &str| {
            Path::new(name).ancestors().filter(|part| part.file_name().is_some()).any(|part| {
                let rests =
                    command.split(VARIABLE).skip(1).map(|rest| rest.trim_start_matches(['}', '"', '/']));
                rests.filter_map(|rest| rest.strip_prefix(part.to_str()?)).any(|rest| {
                    rest.trim_start_matches('/')
                        .chars()
                        .next()
                        .is_none_or(|next| " \"';|&)<>*:\n".contains(next))
                })
            })
        };
        let is_open = |name: &&String| {
            hidden.is_empty() || terms.open_commands().any(|command| is_named(name, command))
        };
        let (mut open, mut rest): (Vec<&String>, Vec<&String>) = self.0.keys().partition(is_open);
        rest.retain(|name| !hidden.iter().any(|command| is_named(name, command)));
        let mut next = 0;
        while let Some(name) = open.get(next) {
            let text = String::from_utf8_lossy(&self.0[*name].1);
            let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)));
            let is_mentioned = |name: &mut &String| {
                Path::new(name).file_stem().is_some_and(|stem| words.iter().any(|word| stem == *word))
            };
            open.extend(rest.extract_if(.., is_mentioned));
            next += 1;
        }
        open.into_iter().cloned().collect()
    }
}

impl Daemon {
    fn frozen(&self) -> PathBuf {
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
            if terms.commands().any(|command| command.contains(VARIABLE)) {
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
            let hashed = |file: PathBuf| Some((file.to_str()?.to_owned(), hash_only(&file).ok()?.sha256));
            terms.outside = self.named_outside(terms).into_iter().filter_map(hashed).collect();
        }
        Ok(checks)
    }

    /// The files that the commands name by their full path, but for those that they plainly write.
    fn named_outside(&self, terms: &Terms) -> Vec<PathBuf> {
        let home = self.home();
        let expanded = |command: &String| {
            ["${HOME}", "$HOME"]
                .iter()
                .fold(command.clone(), |text, name| text.replace(name, &home.to_string_lossy()))
        };
        let commands = Vec::from_iter(terms.commands().map(expanded));
        let runs = Vec::from_iter(
            commands.iter().flat_map(|command| plain::runs(command, &self.project.root, &home)),
        );
        let is_written = |file: &PathBuf| {
            terms.results.iter().any(|results| file == results)
                || runs.iter().any(|run| {
                    run.outputs
                        .iter()
                        .chain(run.args.iter().filter(|_| ["tee", "touch", "rm"].contains(&&*run.program)))
                        .any(|output| run.path(output) == *file)
                })
        };
        let words = commands.iter().flat_map(|command| {
            let bare =
                command.split(|c: char| c.is_whitespace() || "\"';|&()<>=".contains(c)).map(String::from);
            bare.chain(shlex::split(command).unwrap_or_default())
        });
        let files =
            words.map(|word| word.strip_prefix("~/").map_or(PathBuf::from(&word), |rest| home.join(rest)));
        let is_the_systems =
            |file: &PathBuf| ["/proc", "/sys", "/dev"].iter().any(|dir| file.starts_with(dir));
        let mut files = Vec::from_iter(files.filter(|file| {
            file.is_absolute() && file.is_file() && !is_the_systems(file) && !is_written(file)
        }));
        files.sort();
        files.dedup();
        files
    }

    /// Those that are not as they were approved. One without a hash counts if it has changed since the night began.
    pub(super) fn altered_outside(&self, terms: &Terms) -> Vec<String> {
        let began = self.state().started().map_or(0, jiff::Timestamp::as_second);
        let is_altered = |file: &PathBuf| match file.to_str().and_then(|file| terms.outside.get(file)) {
            Some(hash) => hash_only(file).is_ok_and(|now| now.sha256 != *hash),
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
            ("open.py", "import helper # see more"),
            ("helper.py", ""),
            ("more.py", "cases.json"),
            ("cases.json", ""),
            ("opener.py", ""),
        ];
        let checks = CheckFiles(files.map(|(name, text)| (name.into(), (0o644, text.into()))).into());
        let terms = Terms { verify: vec![r#"python "$VIGIL_CHECKS"/open.py"#.into()], ..Terms::default() };
        assert_eq!(checks.open_for(&terms, &[]).len(), files.len());
        assert_eq!(
            checks.open_for(&terms, &[&"python ${VIGIL_CHECKS}/more.py".into()]),
            ["open.py", "helper.py"]
        );
    }
}
