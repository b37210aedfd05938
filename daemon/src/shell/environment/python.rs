//! A Python environment for one folder, laid over the user's.
//!
//! It imports their packages, so it needs no network. What they installed as editable from the checkout comes from the
//! folder instead, and pip installs into the layer and removes nothing outside it.

use std::{
    fs,
    io::Read,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde::Deserialize;
use vigil_protocol::{api::Env, files};

use super::Moves;
use crate::shell::shims::quoted;

const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
const DESCRIBE: &str = "import json, os, site, sys, sysconfig
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps({
    'base': os.path.realpath(getattr(sys, '_base_executable', sys.executable)),
    'program': sys.executable,
    'version': '%d.%d' % sys.version_info[:2] + ('t' if 't' in sys.abiflags else ''),
    'sites': user + site.getsitepackages(),
    'scripts': [os.path.join(site.getuserbase(), 'bin') for _ in user] + [sysconfig.get_path('scripts')],
    'is_venv': sys.prefix != sys.base_prefix,
}))";

/// An interpreter, as it describes itself.
#[derive(Deserialize)]
struct Python {
    base: PathBuf,
    program: PathBuf,
    version: String,
    sites: Vec<PathBuf>,
    scripts: Vec<PathBuf>,
    is_venv: bool,
}

/// The user's virtual environment, which may be only on their `PATH`.
pub(super) fn active(env: &Env) -> Option<PathBuf> {
    let on_the_path =
        || Some(which::which_in("python3", env.get("PATH"), "/").ok()?.parent()?.parent()?.into());
    let candidates = env.get("VIRTUAL_ENV").map(PathBuf::from).into_iter().chain(on_the_path());
    candidates.into_iter().find(|venv| venv.join("pyvenv.cfg").exists())
}

/// Makes the layer in `place` unless it is there. `None` where neither the user nor the project has a use for Python.
pub(super) fn layer(users: &Env, moves: &Moves, place: &Path) -> anyhow::Result<Option<PathBuf>> {
    let config = place.join("pyvenv.cfg");
    if config.exists() {
        return Ok(Some(place.into()));
    }
    let venv = active(users).or([".venv", "venv"]
        .iter()
        .map(|name| moves.from.join(name))
        .find(|venv| venv.join("pyvenv.cfg").exists()));
    let is_wanted = users.contains_key("CONDA_PREFIX") || has_a_manifest(&moves.to);
    let program = venv.map(|venv| venv.join("bin/python"));
    let program =
        program.or_else(|| which::which_in("python3", users.get("PATH"), "/").ok().filter(|_| is_wanted));
    let Some(python) = program.and_then(|program| describe(&program, users, &moves.from)) else {
        return Ok(None);
    };

    let (bin, site) = (place.join("bin"), place.join(format!("lib/python{}/site-packages", python.version)));
    files::remove_all(place)?;
    [&bin, &site].into_iter().try_for_each(fs::create_dir_all)?;
    for name in ["python", "python3", &format!("python{}", python.version)] {
        symlink(&python.base, bin.join(name))?;
    }
    python.lend_packages(&site, moves)?;
    python.lend_scripts(&bin)?;
    let home = python.base.parent().unwrap_or(&python.base).display();
    fs::write(
        config,
        format!("home = {home}\ninclude-system-site-packages = false\nversion = {}\n", python.version),
    )?;
    Ok(Some(place.into()))
}

fn has_a_manifest(folder: &Path) -> bool {
    let is_the_projects = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || entry.file_type().is_file() || !crate::git::is_cache(entry.path())
    };
    let mut entries =
        walkdir::WalkDir::new(folder).max_depth(4).into_iter().filter_entry(is_the_projects).flatten();
    entries.any(|entry| MANIFESTS.iter().any(|name| entry.file_name() == *name))
}

/// A version manager picks the interpreter by the folder that it is started in.
fn describe(program: &Path, env: &Env, dir: &Path) -> Option<Python> {
    let mut command = Command::new(program);
    command
        .args(["-B", "-c", &format!("import sys; del sys.path[0]\n{DESCRIBE}")])
        .current_dir(dir)
        .env_clear()
        .envs(env);
    let output = command.stdin(Stdio::null()).output().ok()?;
    serde_json::from_str(String::from_utf8_lossy(&output.stdout).lines().last()?).ok()
}

impl Python {
    /// Python does not read the `.pth` files of a folder that a `.pth` file names, so their lines are repeated, moved.
    fn lend_packages(&self, site: &Path, moves: &Moves) -> anyhow::Result<()> {
        let mut lines = Vec::new();
        for theirs in self.sites.iter().filter(|dir| dir.is_dir()) {
            lines.push(theirs.display().to_string());
            for file in entries(theirs).filter(|file| file.extension().is_some_and(|kind| kind == "pth")) {
                let text = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
                for line in
                    text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.starts_with('#'))
                {
                    let Some(code) = line.strip_prefix("import ") else {
                        let path = files::real(&theirs.join(line));
                        let is_installed = path.starts_with(files::real(theirs));
                        let path = path.display().to_string();
                        lines.push(if is_installed { path } else { moves.text(&path) });
                        continue;
                    };
                    // An editable install may be a small module that knows where the sources are.
                    let module = format!("{}.py", code.split([';', ' ', ',']).next().unwrap_or_default());
                    if let Ok(finder) = fs::read_to_string(theirs.join(&module))
                        && moves.text(&finder) != finder
                    {
                        fs::write(site.join(module), moves.text(&finder))?;
                    }
                    lines.push(moves.text(line));
                }
            }
        }
        // Its name sorts last, so that what is installed in the layer as editable comes first.
        Ok(fs::write(site.join("~users.pth"), lines.join("\n") + "\n")?)
    }

    /// A script such as `pytest` names the interpreter that it was installed for.
    fn lend_scripts(&self, bin: &Path) -> anyhow::Result<()> {
        let (python, theirs) = (quoted(bin.join("python"))?, self.program.with_file_name("python"));
        for script in self.scripts.iter().flat_map(|dir| entries(dir)).filter(|script| script.is_file()) {
            let (place, mut start) = (bin.join(script.file_name().unwrap_or_default()), Vec::new());
            let _ = fs::File::open(&script).and_then(|file| file.take(512).read_to_end(&mut start));
            let start = String::from_utf8_lossy(&start);
            let names_it = start.lines().take(2).any(|line| line.contains(&*theirs.to_string_lossy()));
            if place.symlink_metadata().is_ok()
                || place.to_string_lossy().to_lowercase().contains("/bin/activate")
            {
                continue;
            } else if start.starts_with("#!") && names_it {
                files::ensure(
                    &place,
                    format!("#!/bin/sh\nexec {python} {} \"$@\"\n", quoted(&script)?).as_bytes(),
                    0o755,
                )?;
            } else if self.is_venv {
                // A link would have pip write through it.
                files::ensure(
                    &place,
                    format!("#!/bin/sh\nexec {} \"$@\"\n", quoted(&script)?).as_bytes(),
                    0o755,
                )?;
            }
        }
        Ok(())
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths =
        Vec::from_iter(fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.sort();
    paths.into_iter()
}
