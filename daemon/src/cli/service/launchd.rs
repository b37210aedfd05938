//! An agent of the user's launchd, on macOS.

use std::path::PathBuf;

use quick_xml::escape::escape;
use vigil_protocol::api::Problem;

use super::{Job, Manager, run};

/// For the project with this id.
pub(super) struct Launchd<'a>(pub &'a str);

impl Launchd<'_> {
    fn file(&self) -> Result<PathBuf, Problem> {
        Ok(etcetera::home_dir()
            .map_err(Problem::bad_input)?
            .join(format!("Library/LaunchAgents/{}.plist", self.name())))
    }

    fn plist(&self, Job { argv, env }: &Job) -> String {
        let argv: String = argv.iter().map(|arg| format!("<string>{}</string>", escape(arg))).collect();
        let env: String = env
            .iter()
            .map(|(name, value)| format!("<key>{}</key><string>{}</string>", escape(name), escape(value)))
            .collect();
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key><string>{}</string>
<key>ProgramArguments</key><array>{argv}</array>
<key>EnvironmentVariables</key><dict>{env}</dict>
<key>RunAtLoad</key><true/>
<key>StartInterval</key><integer>300</integer>
<!-- The daemon, the panes and the jobs outlive this command, and are not to be throttled. -->
<key>AbandonProcessGroup</key><true/>
<key>ProcessType</key><string>Interactive</string>
</dict></plist>
"#,
            self.name()
        )
    }
}

fn domain() -> String {
    format!("gui/{}", nix::unistd::getuid())
}

impl Manager for Launchd<'_> {
    const ADVICE: &'static str =
        "It runs while you are logged in, so after a reboot the night waits for your login.";

    fn name(&self) -> String {
        format!("vigil.{}", self.0)
    }

    fn files(&self, job: &Job) -> Result<Vec<(PathBuf, String)>, Problem> {
        Ok(vec![(self.file()?, self.plist(job))])
    }

    fn enable(&self) -> Result<(), Problem> {
        // One that is loaded already cannot be loaded again.
        let _ = self.disable();
        run("launchctl", &["bootstrap", &domain(), &self.file()?.to_string_lossy()])
    }

    fn disable(&self) -> Result<(), Problem> {
        run("launchctl", &["bootout", &format!("{}/{}", domain(), self.name())])
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_path_stays_a_path_for_a_reader_of_property_lists() {
        let argv = ["/bin/vigil", "-C", "/a <b> & \"c\"", "service", "resume"].map(String::from);
        let plist = Launchd("id").plist(&Job { argv, env: [("TZ".into(), "a&b".into())].into() });
        let script = "import plistlib, sys; p = plistlib.loads(sys.argv[1].encode()); print(p['Label'], p['ProgramArguments'][2], p['EnvironmentVariables'], p['AbandonProcessGroup'])";
        let read = Command::new("python3").args(["-c", script, &plist]).output().unwrap().stdout;
        assert_eq!(String::from_utf8_lossy(&read), "vigil.id /a <b> & \"c\" {'TZ': 'a&b'} True\n");
    }
}
