//! A sandboxed agent's copy of the user's login, kept in step with the real file.
//!
//! A login is refreshed by renaming a new file over the old, by an agent in the sandbox or by one outside it. A mount
//! of that one file would refuse the first and miss the second, and the old token stops working either way.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use nix::fcntl::OFlag;
use vigil_protocol::files;

const MOST_BYTES: u64 = 1 << 20;

pub(crate) struct Login {
    real: PathBuf,
    copy: PathBuf,
    /// What both held when they last agreed.
    agreed: Option<Vec<u8>>,
}

impl Login {
    pub(crate) fn new(real: &Path, copy: PathBuf) -> io::Result<Self> {
        let mut login = Self { real: files::real(real), copy, agreed: None };
        login.sync().map(|()| login)
    }

    /// Passes on a change to either. If both have changed, the real one counts.
    pub(crate) fn sync(&mut self) -> io::Result<()> {
        let Some(real) = read(&self.real) else { return Ok(()) };
        if self.agreed.as_ref() != Some(&real) {
            files::replace(&self.copy, &real)?;
            self.agreed = Some(real);
        } else if let Some(copy) = read(&self.copy).filter(|copy| *copy != real) {
            files::replace(&self.real, &copy)?;
            self.agreed = Some(copy);
        }
        Ok(())
    }
}

/// `None` for a file that is half written, and for a link or a pipe that was put in its place.
fn read(path: &Path) -> Option<Vec<u8>> {
    let (file, mut bytes) = (
        File::options().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path),
        Vec::new(),
    );
    file.ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    serde_json::from_slice::<serde_json::Map<_, _>>(&bytes).is_ok().then_some(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_refresh_on_either_side_reaches_the_other_and_a_part_or_a_link_does_not() {
        let dir = tempfile::tempdir().unwrap();
        let [real, copy, other] = ["real", "copy", "other"].map(|name| dir.path().join(name));
        fs::write(&real, r#"{"n": 1}"#).and_then(|()| fs::write(&other, r#"{"n": 9}"#)).unwrap();
        let mut login = Login::new(&real, copy.clone()).unwrap();
        for (file, text, after) in [(&real, r#"{"n": 2}"#, &copy), (&copy, r#"{"n": 3}"#, &real)] {
            files::replace(file, text.as_bytes()).and_then(|()| login.sync()).unwrap();
            assert_eq!(fs::read_to_string(after).unwrap(), text);
        }
        fs::write(&copy, r#"{"n": "#).and_then(|()| login.sync()).unwrap();
        fs::remove_file(&copy)
            .and_then(|()| std::os::unix::fs::symlink(other, &copy))
            .and_then(|()| login.sync())
            .unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), r#"{"n": 3}"#);
    }
}
