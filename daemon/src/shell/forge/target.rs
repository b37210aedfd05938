//! Where pull requests go, by the user's remotes and their `[forge]` table.

use ureq::http::Uri;
use vigil_protocol::api::Problem;

use crate::{
    config::{Forge, ForgeKind},
    core::pull::{Repository, Target},
    git::Git,
    shell::Daemon,
};

impl Daemon {
    /// It asks the forge for the repository, and so also tries the token.
    pub(in crate::shell) fn target(&self, config: &Forge) -> Result<Target, Problem> {
        let git = self.git();
        let remotes = git.run(&["remote"]).unwrap_or_default();
        let remotes = Vec::from_iter(remotes.lines());
        let branch = git.run(&["branch", "--show-current"]).unwrap_or_default();
        let of_the_branch = |key: &str| git.setting(&format!("branch.{branch}.{key}"));
        let first_of =
            |names: [Option<String>; 4]| names.into_iter().flatten().find(|name| remotes.contains(&&**name));
        let (tracked, only) = (
            of_the_branch("remote"),
            remotes.first().filter(|_| remotes.len() == 1).map(|name| name.to_string()),
        );
        let upstream = first_of([Some("upstream".into()), tracked.clone(), Some("origin".into()), only])
            .ok_or_else(|| {
                Problem::bad_input("the project has no remote on a forge")
                    .next("add one, as with `git remote add origin URL`")
            })?;
        let own = tracked.clone().filter(|name| name != "upstream");
        let origin = first_of([
            of_the_branch("pushRemote"),
            git.setting("remote.pushDefault"),
            own,
            Some("origin".into()),
        ]);

        let url = config.url.as_deref().map(|url| url.trim().trim_end_matches('/'));
        let (server, upstream) = repository(&git, upstream, url)?;
        let origin =
            origin.map_or(Ok((server.clone(), upstream.clone())), |origin| repository(&git, origin, url))?;
        // A remote on another server is a mirror, and no fork.
        let origin =
            if origin.0 == server && origin.1.path != upstream.path { origin.1 } else { upstream.clone() };
        let kind = config.kind.or(kind_of(&server)).ok_or_else(|| {
            Problem::bad_input(format!("vigil cannot tell what kind of forge {server} is"))
                .next("under [forge], write `kind = \"github\"`, \"gitlab\" or \"gitea\"")
        })?;

        let mut target = Target { kind, server, upstream, origin, base: String::new() };
        let usual = self.client(&target).and_then(|client| super::forge(&target, &client).default_branch());
        let usual = usual.map_err(Problem::bad_input)?;
        let followed = of_the_branch("merge").filter(|_| tracked.as_ref() == Some(&target.upstream.remote));
        let followed = followed.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned()));
        target.base = config.base.clone().or(followed).unwrap_or(usual);
        Ok(target)
    }
}

/// The remote's server, and its repository there.
fn repository(git: &Git, remote: String, url: Option<&str>) -> Result<(String, Repository), Problem> {
    let addresses =
        [git.run(&["remote", "get-url", &remote]).ok(), git.setting(&format!("remote.{remote}.url"))];
    let (server, path) =
        addresses.iter().flatten().find_map(|address| parse(address, url)).ok_or_else(|| {
            Problem::bad_input(format!("the remote {remote} is not a repository on a forge"))
                .next("see `git remote -v`")
        })?;
    Ok((server, Repository { remote, path }))
}

/// `url` is the server's own address, which may have a path.
fn parse(address: &str, url: Option<&str>) -> Option<(String, String)> {
    let as_url = match address.split_once(':')? {
        (_, rest) if rest.starts_with("//") => address.to_owned(),
        (host, path) => format!("ssh://{host}/{}", path.trim_start_matches('/')),
    };
    let uri: Uri = as_url.parse().ok()?;
    let server = match uri.scheme_str()? {
        scheme @ ("http" | "https") => {
            format!("{scheme}://{}", uri.authority()?.as_str().rsplit('@').next()?)
        }
        "ssh" | "git" | "git+ssh" => {
            format!("https://{}", uri.host()?.trim_start_matches("ssh.").trim_start_matches("altssh."))
        }
        _ => return None,
    };
    let within =
        url.and_then(|url| url.parse::<Uri>().ok()).map(|url| url.path().to_owned()).unwrap_or_default();
    let path =
        uri.path().strip_prefix(&within).unwrap_or(uri.path()).trim_matches('/').trim_end_matches(".git");
    path.contains('/').then(|| (url.map_or(server, String::from), path.into()))
}

/// A login is only ever asked for by its own host, so a wrong guess sends it nowhere else.
fn kind_of(server: &str) -> Option<ForgeKind> {
    let names = [
        ("github", ForgeKind::GitHub),
        ("gitlab", ForgeKind::GitLab),
        ("gitea", ForgeKind::Gitea),
        ("forgejo", ForgeKind::Gitea),
        ("codeberg.org", ForgeKind::Gitea),
    ];
    names.into_iter().find(|(name, _)| server.contains(name)).map(|(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_gives_its_server_and_repository_and_no_password() {
        for (address, url, found) in [
            ("git@github.com:ada/app.git", None, Some(("https://github.com", "ada/app"))),
            ("ssh://git@ssh.github.com:443/ada/app", None, Some(("https://github.com", "ada/app"))),
            (
                "https://ada:hunter22@gitlab.com/group/sub/app.git/",
                None,
                Some(("https://gitlab.com", "group/sub/app")),
            ),
            ("http://127.0.0.1:3000/ada/app.git", None, Some(("http://127.0.0.1:3000", "ada/app"))),
            (
                "work:ada/app",
                Some("https://git.example.invalid"),
                Some(("https://git.example.invalid", "ada/app")),
            ),
            (
                "https://example.invalid/git/ada/app",
                Some("https://example.invalid/git"),
                Some(("https://example.invalid/git", "ada/app")),
            ),
            ("/srv/git/app.git", None, None),
            ("file:///srv/git/app.git", None, None),
        ] {
            assert_eq!(
                parse(address, url),
                found.map(|(server, path)| (server.into(), path.into())),
                "{address}"
            );
        }
    }

    #[test]
    fn no_address_gives_a_server_with_its_password() {
        let found = crate::fuzz::texts("host|/|:|@|a/b|.git|[|]|80|%|ssh.")
            .filter_map(|rest| parse(&format!("https://ada:hunter22@{rest}"), None));
        let found = Vec::from_iter(found);
        assert!(found.len() > 20 && !format!("{found:?}").contains("hunter22"), "{found:?}");
    }
}
