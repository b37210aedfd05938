//! The machine that the night runs on: its disk and its power.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
};

use vigil_protocol::{api::Env, process::MARKER};

/// With less than this free, a night's worktrees and logs may not fit.
const LOW_DISK: u64 = 1 << 30;
/// With less than this, the daemon may be unable to save.
const FULL_DISK: u64 = 1 << 20;

/// The bytes that are free where `path` is, or will be.
pub(crate) fn free_bytes(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|dir| nix::sys::statvfs::statvfs(dir).ok())?;
    u64::try_from(u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())).ok()
}

pub(crate) fn low_disk(path: &Path) -> Option<String> {
    let free = free_bytes(path).filter(|free| *free < LOW_DISK)?;
    Some(format!("Only {} MB is free on the disk that holds {}.", free >> 20, path.display()))
}

pub(crate) fn full_disk(path: &Path) -> Option<String> {
    free_bytes(path).filter(|free| *free < FULL_DISK)?;
    Some(format!(
        "the disk that holds {} is full, so the night stands still; it goes on once you free some space",
        path.display()
    ))
}

/// What could put the machine to sleep or turn it off. `root` is `/`, except in tests.
pub(crate) fn power_warnings(root: &Path) -> Vec<String> {
    let entries =
        |dir: &str| fs::read_dir(root.join(dir)).into_iter().flatten().flatten().map(|entry| entry.path());
    let says =
        |dir: &Path, file: &str| fs::read_to_string(dir.join(file)).unwrap_or_default().trim().to_owned();
    // A mouse has a battery too, with the scope `Device`.
    let draining = |supply: &std::path::PathBuf| {
        says(supply, "status") == "Discharging" && says(supply, "scope") != "Device"
    };
    let battery = entries("sys/class/power_supply").find(draining);
    let battery = battery
        .map(|battery| format!("The machine is on battery, at {}%. Plug it in.", says(&battery, "capacity")));
    let lid = entries("proc/acpi/button/lid")
        .next()
        .map(|_| "Closing the lid may suspend the machine, and the night with it.".into());
    battery.into_iter().chain(lid).collect()
}

/// Keeps the machine from sleeping, where the system allows it.
#[derive(Default)]
pub(super) struct Awake {
    wanted: bool,
    holder: Option<Child>,
}

impl Awake {
    pub(super) fn set(&mut self, wanted: bool, env: impl FnOnce() -> Env) {
        if let Some(Ok(Some(status))) = self.holder.as_mut().map(Child::try_wait) {
            tracing::warn!("the system does not let vigil keep it awake ({status})");
            self.holder = None;
        }
        if std::mem::replace(&mut self.wanted, wanted) == wanted {
            return;
        }
        if let Some(mut holder) = self.holder.take() {
            std::thread::spawn(move || holder.wait());
        }
        if wanted {
            // The lock lasts as long as `cat` does, which is as long as the daemon holds its input open.
            let [program, args @ ..] = INHIBIT else { return };
            let mut command = Command::new(program);
            command.args(args).arg("cat").env_clear().envs(env()).env_remove(MARKER);
            self.holder =
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        }
    }
}

pub(crate) const INHIBIT: &[&str] = if cfg!(target_os = "macos") {
    &["caffeinate", "-i"]
} else {
    &["systemd-inhibit", "--what=sleep:idle", "--who=vigil", "--why=Goals are open"]
};

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings(files: &[(&str, &str)]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        power_warnings(root.path())
    }

    #[test]
    fn only_the_machines_own_draining_battery_is_a_warning() {
        let battery = |status, scope| {
            let [a, b, c] =
                ["status", "scope", "capacity"].map(|file| format!("sys/class/power_supply/BAT0/{file}"));
            warnings(&[(&a, status), (&b, scope), (&c, "41")])
        };
        assert_eq!(battery("Discharging", "System"), ["The machine is on battery, at 41%. Plug it in."]);
        assert!(battery("Charging", "System").is_empty() && battery("Discharging", "Device").is_empty());
    }

    #[test]
    fn a_lid_is_a_warning() {
        assert!(warnings(&[]).is_empty());
        assert!(warnings(&[("proc/acpi/button/lid/LID0/state", "state: open")])[0].contains("lid"));
    }
}
