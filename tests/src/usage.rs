//! What one process has used, as Linux counts it.

use std::fs;

#[derive(Debug, Clone, Copy)]
pub struct Usage {
    /// These two are over the threads that it has now.
    pub cpu_seconds: f64,
    pub wakeups: f64,
    pub resident_mb: f64,
    /// Without the pages of programs and libraries, which are shared.
    pub anonymous_mb: f64,
    pub peak_mb: f64,
    /// With each shared page split among those that share it.
    pub proportional_mb: f64,
    pub descriptors: usize,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let number = |file: &str, label: &str| {
            let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            text.lines()
                .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
                .unwrap_or(0.0)
        };
        let entries = |dir: &str| fs::read_dir(format!("/proc/{pid}/{dir}")).into_iter().flatten().flatten();
        let over_threads = |file: &str, label: &str| {
            entries("task")
                .map(|task| number(&format!("task/{}/{file}", task.file_name().display()), label))
                .sum::<f64>()
        };
        let megabytes = |file, label| number(file, label) * 1024.0 / 1e6;
        Self {
            cpu_seconds: over_threads("schedstat", "") / 1e9,
            wakeups: over_threads("status", "voluntary_ctxt_switches:"),
            resident_mb: megabytes("status", "VmRSS:"),
            anonymous_mb: megabytes("status", "RssAnon:"),
            peak_mb: megabytes("status", "VmHWM:"),
            proportional_mb: megabytes("smaps_rollup", "Pss:"),
            descriptors: entries("fd").count(),
        }
    }
}
