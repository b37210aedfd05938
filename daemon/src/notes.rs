//! The project's notes: one short file that the user owns, and that vigil only adds to.

use std::{fs, io, path::Path};

use anyhow::{Context, ensure};
use vigil_prompts::NOTES_BYTES;
use vigil_protocol::{files, text};

/// A file that is not there has no notes.
pub(crate) fn read(file: &Path) -> anyhow::Result<String> {
    decode(file, &bytes(file)?)
}

/// Adds `line`, unless the notes hold its `fact` already.
pub(crate) fn add(file: &Path, fact: &str, line: &str) -> anyhow::Result<()> {
    fs::File::options().create(true).append(true).open(file)?;
    let (file, before) = (&file.canonicalize()?, bytes(file)?);
    let notes = decode(file, &before)?;
    if notes.lines().any(|line| line.starts_with(&format!("- {fact} ("))) {
        return Ok(());
    }
    let notes = format!("{}\n{line}\n", notes.trim_end());
    ensure!(notes.len() <= NOTES_BYTES, "the notes are full, so `vigil notes edit` must make room first");
    let is_saved = files::replace_unchanged(file, &before, notes.trim_start().as_bytes())?;
    ensure!(is_saved, "somebody is saving the notes just now");
    Ok(())
}

/// What keeps agents from getting all of the notes.
pub(crate) fn problem(file: &Path) -> Option<String> {
    match read(file) {
        Err(error) => Some(format!("Agents get no notes, because vigil {error:#}.")),
        Ok(notes) => (notes.len() > NOTES_BYTES).then(|| {
            format!("Agents get only the first {NOTES_BYTES} bytes of the notes. Shorten them with `vigil notes edit`.")
        }),
    }
}

fn bytes(file: &Path) -> anyhow::Result<Vec<u8>> {
    match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read {}", file.display())),
    }
}

fn decode(file: &Path, bytes: &[u8]) -> anyhow::Result<String> {
    let notes = text::decode(bytes).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(notes.replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_is_added_once_and_only_while_there_is_room_and_none_is_ever_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("notes.md");
        (0..2).for_each(|_| add(&file, "Use make.", "- Use make. (today)").unwrap());
        assert_eq!(read(&file).unwrap(), "- Use make. (today)\n");

        add(&file, "make.", "- make. (today)").unwrap();
        assert_eq!(read(&file).unwrap().lines().count(), 2);

        for (size, fits) in [(NOTES_BYTES - 100, true), (NOTES_BYTES, false)] {
            let own = "a".repeat(size);
            fs::write(&file, &own).unwrap();
            assert_eq!(add(&file, "More.", "- More.").is_ok(), fits);
            assert_eq!(read(&file).unwrap(), if fits { own + "\n- More.\n" } else { own });
        }
    }

    #[test]
    fn a_file_that_is_not_text_is_left_as_it_is() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"caf\xe9").unwrap();
        assert!(add(file.path(), "More.", "- More.").is_err() && problem(file.path()).is_some());
        assert_eq!(fs::read(&file).unwrap(), b"caf\xe9");
    }
}
