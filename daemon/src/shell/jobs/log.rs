//! A job's output on its way to disk: with secrets masked, and of a bounded size.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use vigil_protocol::secrets::Secrets;

/// At this size a log becomes `output.old.log`, in place of the one before.
pub(super) const MOST_BYTES: u64 = 64 << 20;
const LONGEST_LINE: usize = 64 << 10;

/// It reads to the end whatever happens to the disk, since a job that cannot print would stop.
pub(super) fn copy(output: impl Read, log: &Path, secrets: &Secrets, most: u64) {
    let open = || File::options().create(true).append(true).open(log);
    let (mut output, mut file, mut written, mut unwritten) =
        (BufReader::with_capacity(LONGEST_LINE, output), open(), 0, Vec::new());
    loop {
        let count = output
            .fill_buf()
            .map(|bytes| {
                unwritten.extend(bytes);
                bytes.len()
            })
            .unwrap_or(0);
        output.consume(count);
        // A secret may come in two pieces, so a line that ends with the start of one waits for its rest.
        let lines = unwritten.iter().rposition(|byte| b"\n\r".contains(byte)).map_or(0, |end| end + 1);
        let waits = count > 0 && unwritten.len() - lines <= LONGEST_LINE && secrets.may_go_on(&unwritten);
        let whole = if waits { lines } else { unwritten.len() };
        if written >= most && whole > 0 && fs::rename(log, log.with_extension("old.log")).is_ok() {
            (file, written) = (open(), 0);
        }
        let _ = file.as_mut().map(|file| file.write_all(&secrets.mask_bytes(&unwritten[..whole])));
        written += unwritten.drain(..whole).len() as u64;
        if count == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_without_a_line_break_is_written_at_once() {
        let (dir, (output, mut job)) = (tempfile::tempdir().unwrap(), std::io::pipe().unwrap());
        let log = dir.path().join("output.log");
        std::thread::scope(|scope| {
            scope.spawn(|| copy(output, &log, &Secrets::among([("KEY".into(), "hunter22".into())]), 1 << 20));
            job.write_all(b"...").unwrap();
            let is_there = || fs::read(&log).is_ok_and(|written| written == b"...");
            let came = crate::wait::until(std::time::Duration::from_secs(30), is_there);
            drop(job);
            assert!(came);
        });
    }

    #[test]
    fn a_flood_keeps_its_end_within_the_bound_and_a_secret_in_two_pieces_is_masked() {
        let dir = tempfile::tempdir().unwrap();
        let (log, flood) = (dir.path().join("output.log"), "epoch\n".repeat(1 << 20));
        let output = flood.as_bytes().chain(&b"key hunt"[..]).chain(&b"er22 end"[..]);
        copy(output, &log, &Secrets::among([("KEY".into(), "hunter22".into())]), 1 << 20);
        assert!(fs::read_to_string(&log).unwrap().ends_with("*** end"));
        let sizes = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert!(sizes.sum::<u64>() < 3 << 20);
    }
}
