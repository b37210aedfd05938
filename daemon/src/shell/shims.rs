//! Small scripts that stand ahead of a program on the `PATH`, do one thing, and then become that program.

use std::{ffi::OsStr, fs, io, path::Path};

use vigil_protocol::{api::Env, files};

/// `word`, as a shell reads it back.
pub(crate) fn quoted(word: impl AsRef<OsStr>) -> anyhow::Result<String> {
    Ok(shlex::try_quote(&word.as_ref().to_string_lossy())?.into())
}

/// Puts a shim in `bin` for each program that is installed, with the lines that it runs first.
pub(super) fn install<'a>(
    bin: &Path,
    env: &Env,
    shims: impl IntoIterator<Item = (&'a str, String)>,
) -> anyhow::Result<()> {
    fs::create_dir_all(bin)?;
    for (name, first) in shims {
        let file = bin.join(name);
        if which::which_in(name, env.get("PATH"), "/").is_err() {
            fs::remove_file(file)
                .or_else(|error| (error.kind() == io::ErrorKind::NotFound).then_some(()).ok_or(error))?;
            continue;
        }
        // A version manager's own shim may find this one in turn. The search then goes on from there.
        let script = format!(
            "#!/bin/sh\n{first}\n\
             case ${{VIGIL_SHIM-}} in \"$$ {name} \"*) after=${{VIGIL_SHIM#* * }} ;; *) after={} ;; esac\n\
             real=$(PATH=${{PATH##*\"$after\":}} command -v {name}) || {{ echo '{name}: not found' >&2; exit 127; }}\n\
             VIGIL_SHIM=\"$$ {name} ${{real%/*}}\" exec \"$real\" \"$@\"\n",
            quoted(bin)?
        );
        files::ensure(&file, script.as_bytes(), 0o755)?;
    }
    Ok(())
}
