//! Forges on loopback: a real Gitea, and stand-ins for GitHub and GitLab.
//!
//! On each, `team/app` is the project and `author/app` a fork. `author` and `maintainer` can write, and `stranger` cannot.

mod gitea;
mod relay;
mod stand_in;

pub use self::relay::Relay;
use crate::Stage;

#[derive(Debug, Clone, Default)]
pub struct Pull {
    pub number: u64,
    /// The owner of the repository that it comes from, and its branch and commit there.
    pub owner: String,
    pub branch: String,
    pub head: String,
    pub base: String,
    pub title: String,
    pub body: String,
    pub is_open: bool,
}

/// What the other people on a forge see and do.
pub trait Forge {
    fn relay(&self) -> &Relay;
    /// An address of `OWNER/app` that git can push to as the maintainer.
    fn repository(&self, owner: &str) -> String;
    /// Oldest first.
    fn pulls(&self) -> Vec<Pull>;
    /// It runs until [`Forge::check`] ends it.
    fn begin_check(&self, commit: &str);
    /// With a `log`, the check fails.
    fn check(&self, commit: &str, log: Option<&str>);
    /// With a `path`, it is on that file's first line.
    fn comment(&self, number: u64, by: &str, path: Option<&str>, text: &str);
    /// The maintainer has put it on the base branch.
    fn mark_merged(&self, number: u64);
    fn issue(&self, title: &str, body: &str) -> u64;
}

impl Stage {
    /// Starts a forge of this kind, makes it the project's `origin`, and logs the user in.
    pub fn forge(&mut self, kind: &str) -> Box<dyn Forge> {
        let (forge, token): (Box<dyn Forge>, _) = match kind {
            "gitea" => {
                let gitea = gitea::Gitea::start(self);
                self.env.insert("GITEA_TOKEN".into(), gitea.token.clone());
                (Box::new(gitea), "token = '$GITEA_TOKEN'")
            }
            _ => (Box::new(stand_in::StandIn::start(self, kind)), ""),
        };
        self.configure(&format!("[limits]\npoll = '1s'\n[forge]\nkind = '{kind}'\n{token}"));
        let server = &forge.relay().url;
        self.sh(&format!(
            "git remote add origin {server}/team/app.git; git push -q '{}' main",
            forge.repository("team")
        ));
        forge
    }
}
