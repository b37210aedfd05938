//! The machine that the night runs on: its disk and its power.

use std::{
    fs, io,
    path::Path,
    process::{Child, Command, Output, Stdio},
};

use vigil_protocol::{api::Env, process::MARKER, text};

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

/// What could put the machine to sleep or turn it off.
pub(crate) fn power_warnings() -> Vec<String> {
    let Power { draining, has_lid } = if cfg!(target_os = "macos") {
        let said = Command::new("pmset").args(["-g", "batt"]).output().map(|output| output.stdout);
        power_on_macos(&String::from_utf8_lossy(&said.unwrap_or_default()))
    } else {
        power_on_linux("/".as_ref())
    };
    let battery = draining.map(|percent| format!("The machine is on battery, at {percent}%. Plug it in."));
    let lid = has_lid.then(|| "Closing the lid may suspend the machine, and the night with it.".into());
    battery.into_iter().chain(lid).collect()
}

#[derive(Debug, PartialEq)]
struct Power {
    /// How full the battery is, if the machine runs on that.
    draining: Option<u8>,
    has_lid: bool,
}

/// A Mac that has a battery of its own has a lid.
fn power_on_macos(pmset: &str) -> Power {
    let battery = pmset.lines().find(|line| line.contains("InternalBattery"));
    let draining = battery.filter(|line| line.contains("; discharging"));
    Power {
        draining: draining.and_then(|line| line.split_once('%')?.0.split_whitespace().last()?.parse().ok()),
        has_lid: battery.is_some(),
    }
}

fn power_on_linux(root: &Path) -> Power {
    let entries =
        |dir: &str| fs::read_dir(root.join(dir)).into_iter().flatten().flatten().map(|entry| entry.path());
    let says =
        |dir: &Path, file: &str| fs::read_to_string(dir.join(file)).unwrap_or_default().trim().to_owned();
    // A mouse has a battery too, with the scope `Device`.
    let draining = |supply: &std::path::PathBuf| {
        says(supply, "status") == "Discharging" && says(supply, "scope") != "Device"
    };
    let battery = entries("sys/class/power_supply").find(draining);
    Power {
        draining: battery.map(|battery| says(&battery, "capacity").parse().unwrap_or_default()),
        has_lid: entries("proc/acpi/button/lid").next().is_some(),
    }
}

/// Keeps the machine from sleeping, where the system allows it.
#[derive(Default)]
pub(super) struct Awake {
    wanted: bool,
    warned: bool,
    holder: Option<Child>,
}

impl Awake {
    /// Returns a warning if the lock was held and has been lost.
    pub(super) fn set(&mut self, wanted: bool, env: impl FnOnce() -> Env) -> Option<String> {
        let ended = self.holder.take_if(|holder| !matches!(holder.try_wait(), Ok(None)));
        if std::mem::replace(&mut self.wanted, wanted) != wanted {
            if let Some(mut holder) = self.holder.take() {
                std::thread::spawn(move || holder.wait());
            }
            // The lock lasts as long as `cat` does, which is as long as the daemon holds its input open.
            self.holder = wanted.then(|| inhibit("cat", &env()).stdin(Stdio::piped()).spawn().ok()).flatten();
        }
        // One warning is enough, however often the night stops and goes on.
        ended
            .filter(|_| !std::mem::replace(&mut self.warned, true))
            .map(|holder| may_sleep(holder.wait_with_output()))
    }
}

/// Takes the lock for a moment, and says why if it cannot be had.
pub(crate) fn cannot_keep_awake(env: &Env) -> Option<String> {
    let tried = inhibit("true", env).stdin(Stdio::null()).output();
    (!tried.as_ref().is_ok_and(|output| output.status.success())).then(|| may_sleep(tried))
}

fn may_sleep(ending: io::Result<Output>) -> String {
    let said = |output: Output| {
        format!("{} ({})", text::line(&String::from_utf8_lossy(&output.stderr), 200), output.status)
    };
    let cause = ending.map_or_else(|error| error.to_string(), said);
    format!(
        "vigil cannot keep the machine awake, because {} failed: {}. If it can sleep, turn that off.",
        INHIBIT[0],
        cause.trim()
    )
}

fn inhibit(program: &str, env: &Env) -> Command {
    let mut command = Command::new(INHIBIT[0]);
    command.args(&INHIBIT[1..]).arg(program).env_clear().envs(env).env_remove(MARKER);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

const INHIBIT: &[&str] = if cfg!(target_os = "macos") {
    &["caffeinate", "-i"]
} else {
    &["systemd-inhibit", "--what=sleep:idle", "--who=vigil", "--why=Goals are open"]
};

#[cfg(test)]
mod tests {
    use super::*;

    fn power(files: &[(&str, &str)]) -> Power {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        power_on_linux(root.path())
    }

    #[test]
    fn only_the_machines_own_draining_battery_is_a_warning() {
        let battery = |status, scope| {
            let [a, b, c] =
                ["status", "scope", "capacity"].map(|file| format!("sys/class/power_supply/BAT0/{file}"));
            power(&[(&a, status), (&b, scope), (&c, "41")]).draining
        };
        assert_eq!(battery("Discharging", "System"), Some(41));
        assert_eq!([battery("Charging", "System"), battery("Discharging", "Device")], [None; 2]);
    }

    #[test]
    fn a_lid_is_a_warning() {
        assert!(!power(&[]).has_lid && power(&[("proc/acpi/button/lid/LID0/state", "state: open")]).has_lid);
    }

    #[test]
    fn a_mac_has_a_lid_if_it_has_a_battery() {
        let laptop = |how| {
            power_on_macos(&format!(
                "Now drawing from 'Battery Power'\n -InternalBattery-0 (id=1)\t41%; {how}; 2:10 remaining present: true\n"
            ))
        };
        assert_eq!(laptop("discharging"), Power { draining: Some(41), has_lid: true });
        assert_eq!(laptop("charging"), Power { draining: None, has_lid: true });
        assert_eq!(power_on_macos("Now drawing from 'AC Power'\n"), Power { draining: None, has_lid: false });
    }
}
