//! Grounding from the project and the plan.

use std::{
    fs::File,
    io::Read,
    path::Path,
    process::{Command, Stdio},
};

use super::{Ground, Source};

const MANIFESTS: [&str; 6] = ["Cargo.toml", "package.json", "pyproject.toml", "go.mod", "pom.xml", "Gemfile"];
const READMES: [&str; 4] = ["README.md", "README.rst", "README.txt", "README"];
const GUIDANCE: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

pub(super) fn sources(ground: &Ground) -> Vec<Source> {
    let file = |name: &&str, tokens| Some(Source::new(*name, *name, &read(&ground.root.join(name))?, tokens));
    let mut sources = Vec::new();
    if ground.trusted {
        sources.extend(MANIFESTS.iter().find_map(|name| file(name, 300)));
        sources.extend(READMES.iter().find_map(|name| file(name, 400)));
        sources.extend(GUIDANCE.iter().filter_map(|name| file(name, 600)));
        sources.extend(branch(&ground.root).map(|branch| Source::new("branch", "the branch", &branch, 50)));
    }
    sources.extend(
        ground.plan.as_deref().and_then(read).map(|plan| Source::new("plan", "the plan", &plan, 1200)),
    );
    let root = format!("{}/", ground.root.display());
    sources.iter_mut().for_each(|source| source.text = source.text.replace(&root, ""));
    sources
}

/// The start of a plain file. A link could lead out of the project.
fn read(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(64 * 1024).read_to_end(&mut bytes).ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into())
}

fn branch(root: &Path) -> Option<String> {
    let git = Command::new("git")
        .arg("-C")
        .arg(root)
        .args(["branch", "--show-current"])
        .stdin(Stdio::null())
        .output();
    Some(String::from_utf8_lossy(&git.ok()?.stdout).into())
}
