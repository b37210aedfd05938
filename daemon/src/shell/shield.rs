//! `vigil shield`: becomes a program that has a view of the file system of its own, in which a few places are read-only.
//!
//! It needs nothing installed, and confines nothing else: the network, the home folder and other processes are as they were.

use std::{ffi::OsString, os::unix::process::CommandExt, process::Command};

use anyhow::{Context, anyhow};

/// `words` are those of [`vigil_protocol::sandbox::Sandbox::words`], then a command. It returns only if it fails.
pub(crate) fn enter(words: &[OsString]) -> anyhow::Error {
    let mut parts = words.splitn(2, |word| word == "--");
    let (Some(mounts), Some([program, args @ ..])) = (parts.next(), parts.next()) else {
        return anyhow!("there is no command to shield");
    };
    match system::build(mounts).context("your checkout cannot be made read-only") {
        Ok(()) => anyhow!(Command::new(program).args(args).exec())
            .context(format!("cannot run {}", program.display())),
        Err(error) => error,
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::{
        ffi::OsString,
        fs::{self, File},
        io,
        os::{
            fd::AsRawFd,
            unix::{ffi::OsStringExt, fs::OpenOptionsExt},
        },
        path::{Path, PathBuf},
    };

    use anyhow::Context;
    use nix::{
        fcntl::OFlag,
        mount::{MsFlags, mount},
        sched::{CloneFlags, unshare},
        sys::statvfs::{FsFlags, statvfs},
        unistd::{getegid, geteuid},
    };
    use vigil_protocol::sandbox::{COVER, READ};

    const NONE: Option<&str> = None;

    pub(super) fn build(mounts: &[OsString]) -> anyhow::Result<()> {
        let cwd = std::env::current_dir()?;
        unshare(CloneFlags::CLONE_NEWNS).or_else(|_| unshare_as_a_user())?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
        // Every source is opened first, since a mount may hide it or make it read-only.
        let open = |source| File::options().read(true).custom_flags(OFlag::O_PATH.bits()).open(source);
        let opened: Vec<_> = mounts
            .as_chunks()
            .0
            .iter()
            .map(|[how, source, place]| (how, open(source), Path::new(place), source == place))
            .collect();
        for (how, source, place, is_in_place) in opened {
            let source = match source {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                source => source?,
            };
            // Elsewhere, a source must not bring along the mount that has just made it read-only.
            let depth = if is_in_place { MsFlags::MS_REC } else { MsFlags::empty() };
            let bind = || {
                mount(
                    Some(&*format!("/proc/self/fd/{}", source.as_raw_fd())),
                    place,
                    NONE,
                    MsFlags::MS_BIND | depth,
                    NONE,
                )?;
                if how == READ { freeze(place) } else { Ok(()) }
            };
            let needless =
                |error| if how == COVER && !place.exists() { Ok(()) } else { Err::<(), io::Error>(error) };
            bind().or_else(needless).with_context(|| format!("cannot mount {}", place.display()))?;
        }
        // The old one is beneath the new mounts.
        Ok(std::env::set_current_dir(cwd)?)
    }

    /// The user stays who they are, and loses the right to mount when the program starts.
    fn unshare_as_a_user() -> io::Result<()> {
        let (user, group) = (geteuid(), getegid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
    }

    /// Makes each mount at or under `place` read-only. It must keep the limits that it has.
    fn freeze(place: &Path) -> io::Result<()> {
        let table = fs::read("/proc/self/mountinfo")?;
        let points =
            table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
        for point in points.map(unescaped).filter(|point| point.starts_with(place) && point.exists()) {
            let had =
                statvfs(&point)?.flags() & (FsFlags::ST_NOSUID | FsFlags::ST_NODEV | FsFlags::ST_NOEXEC);
            let flags = MsFlags::MS_REMOUNT
                | MsFlags::MS_BIND
                | MsFlags::MS_RDONLY
                | MsFlags::from_bits_truncate(had.bits());
            mount(NONE, &point, NONE, flags, NONE)?;
        }
        Ok(())
    }

    /// The kernel writes a space as `\040`.
    fn unescaped(point: &[u8]) -> PathBuf {
        let mut parts = point.split(|byte| *byte == b'\\');
        let mut bytes = parts.next().unwrap_or_default().to_vec();
        for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
            bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
            bytes.extend(rest);
        }
        OsString::from_vec(bytes).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub(super) fn build(_: &[std::ffi::OsString]) -> anyhow::Result<()> {
        anyhow::bail!("only Linux can")
    }
}
