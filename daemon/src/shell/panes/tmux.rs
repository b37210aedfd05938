//! Panes in tmux. vigil opens them without taking focus, touches only those that carry its tag,
//! and never types into one.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail};
use vigil_protocol::{
    AgentName,
    api::{Env, Problem},
};

use super::{Opening, Way, tag};
use crate::program::program;
use crate::{core::agent::Pane, project::Project};

/// What a person who has never used tmux needs to know. `#{prefix}` is their own prefix key.
const HELP: &str =
    " click a name to switch, wheel to scroll | to leave: #{s/C-/Ctrl-/:prefix} then d (work goes on) ";

/// One tmux server.
pub(super) struct Tmux<'a> {
    env: &'a Env,
    /// The flags that select it.
    server: Vec<String>,
}

/// A pane that carries a tag.
struct Tagged {
    pane: String,
    session: String,
    run: String,
    tag: String,
}

impl<'a> Tmux<'a> {
    pub(super) fn require(env: &Env) -> Result<(), Problem> {
        which::which_in("tmux", env.get("PATH"), "/").map(drop).map_err(|_| {
            Problem::bad_input("tmux is not installed, and the agents run in its panes")
                .next("install it, as with `sudo apt install tmux` or `brew install tmux`")
        })
    }

    fn at(socket: &Path, env: &'a Env) -> Self {
        Self { env, server: vec!["-S".into(), socket.to_string_lossy().into()] }
    }

    /// Runs `argv` in the agent's pane, which is made if it has none. Returns the process's pid.
    pub(super) fn open(opening: &Opening<'a>) -> anyhow::Result<(Pane, u32)> {
        let (tmux, session) = Self::place(opening);
        tmux.open_in(opening, session).or_else(|error| {
            // A hook or an option of the user's can rename or end whatever is opened, and even crash the server.
            tracing::warn!("using a tmux server without the user's config, since {error:#}");
            Self::plain(opening.env).open_in(opening, None).map_err(|_| error)
        })
    }

    /// A server of vigil's own, which reads no config.
    fn plain(env: &'a Env) -> Self {
        Self { env, server: ["-L", "vigil-plain", "-f", "/dev/null"].map(String::from).into() }
    }

    fn open_in(&self, opening: &Opening<'_>, session: Option<String>) -> anyhow::Result<(Pane, u32)> {
        let (tag, run) = (tag(opening.project, opening.agent), opening.run.to_string());
        let found = self.find(&tag);
        let pane = match &found {
            Some(found) => found.pane.clone(),
            None => self.new_pane(opening, session)?,
        };
        if found.is_none_or(|found| found.run != run) {
            // One call, so that a program which ends at once still leaves its pane to be read.
            let set = |option, value| ["set", "-p", "-t", &pane, option, value, ";"];
            let mut call = [
                set("remain-on-exit", "on"),
                set("allow-rename", "off"),
                set("synchronize-panes", "off"),
                set("@vigil", &tag),
                set("@vigil_run", &run),
            ]
            .concat();
            let argv: Vec<String> = opening.argv.iter().map(|word| literal(word)).collect();
            call.extend(
                ["respawn-pane", "-k", "-t", &pane, "--"].into_iter().chain(argv.iter().map(String::as_str)),
            );
            self.run(&call)?;
        }
        let facts = self.run(&["display", "-p", "-t", &pane, "#{pane_pid} #{socket_path}"])?;
        let (pid, server) =
            facts.split_once(' ').filter(|(pid, _)| !pid.is_empty()).context("the pane vanished")?;
        Ok((Pane { id: pane, server: server.into(), terminal: None }, pid.parse()?))
    }

    /// The server for a new pane, and the session there unless vigil needs one of its own.
    fn place(opening: &Opening<'a>) -> (Self, Option<String>) {
        let (env, socket_name) = (opening.env, opening.settings.tmux_socket.as_deref());
        if let Some(pane) = opening.beside.filter(|pane| pane.terminal.is_none()) {
            let tmux = Self::at(&pane.server, env);
            if let Some(supervisor) = tmux.find(&tag(opening.project, AgentName::Supervisor)) {
                return (tmux, Some(supervisor.session));
            }
        }
        let inside = inside(env).filter(|socket| socket_name.is_none_or(|name| socket.ends_with(name)));
        if let Some((socket, pane)) = inside.zip(env.get("TMUX_PANE")) {
            let tmux = Self::at(&socket, env);
            // `display` succeeds, with nothing, for a pane that has gone.
            let session =
                tmux.run(&["display", "-p", "-t", pane, "#{session_id}"]).ok().filter(|id| !id.is_empty());
            if let Some(session) = session.filter(|_| !tmux.is_on("exit-unattached", None)) {
                let lasts = !tmux.is_on("destroy-unattached", Some(&session));
                return (tmux, lasts.then_some(session));
            }
        }
        let tmux =
            Self { env, server: socket_name.iter().flat_map(|name| ["-L".into(), (*name).into()]).collect() };
        (if tmux.is_on("exit-unattached", None) { Self::plain(env) } else { tmux }, None)
    }

    /// With either of the options that this is asked about, the agents would end when the person leaves.
    fn is_on(&self, option: &str, session: Option<&str>) -> bool {
        let scope = session.map_or(vec!["-s"], |session| vec!["-A", "-t", session]);
        self.run(&[&["show", "-v"], &scope[..], &[option]].concat()).is_ok_and(|value| value != "off")
    }

    fn new_pane(&self, opening: &Opening<'_>, session: Option<String>) -> anyhow::Result<String> {
        let own = format!("vigil-{}", opening.project.state.id());
        let own_target = format!("={own}:");
        let is_own = |id: &str| {
            self.run(&["display", "-p", "-t", id, "#{session_name}"]).is_ok_and(|name| name == own)
        };
        let foreign = session.as_deref().is_some_and(|id| !is_own(id));
        let name = format!("{}{}", if foreign { "vigil-" } else { "" }, opening.agent);
        let dir = literal(&opening.project.root.to_string_lossy().replace('#', "##"));
        let placeholder = ["-d", "-P", "-F", "#{pane_id}", "-n", &name, "-c", &dir, "--", "sleep", "60"];

        let exists = || self.run(&["has-session", "-t", &own_target]).is_ok().then(|| own_target.clone());
        if let Some(target) = session.map(|id| format!("{id}:")).or_else(exists) {
            return self.run(&[&["new-window", "-t", &target], &placeholder[..]].concat());
        }
        let mut call = [&["new-session", "-s", &own, "-x", "160", "-y", "48"], &placeholder[..]].concat();
        for (option, value) in [
            ("destroy-unattached", "off"),
            ("mouse", "on"),
            ("key-table", "root"),
            ("status", "on"),
            ("status-style", "bg=colour236,fg=colour252"),
            ("status-left", ""),
            ("status-right", HELP),
            ("status-right-length", "100"),
        ] {
            call.extend([";", "set", "-t", &own_target, option, value]);
        }
        let new_server = self.run(&["list-sessions"]).is_err();
        // These are for a whole server, so one of the user's is left as it is. Shift+Enter needs the second.
        if new_server {
            call.extend([
                ";",
                "set",
                "-s",
                "exit-unattached",
                "off",
                ";",
                "set",
                "-s",
                "extended-keys",
                "on",
            ]);
        }
        self.run(&call)
    }

    fn tagged(&self) -> Vec<Tagged> {
        let listing =
            self.run(&["list-panes", "-a", "-F", "#{pane_id} #{session_id} #{@vigil_run} #{@vigil}"]);
        let read = |line: &str| {
            let [pane, session, run, tag] =
                Vec::from_iter(line.splitn(4, ' ').map(String::from)).try_into().ok()?;
            Some(Tagged { pane, session, run, tag })
        };
        listing.unwrap_or_default().lines().filter_map(read).collect()
    }

    fn find(&self, tag: &str) -> Option<Tagged> {
        self.tagged().into_iter().find(|found| found.tag == tag)
    }

    pub(super) fn close(beside: &Pane, env: &'a Env, is_spare: impl Fn(&str) -> bool) {
        let tmux = Self::at(&beside.server, env);
        for found in tmux.tagged().iter().filter(|found| is_spare(&found.tag)) {
            // The user may have closed it meanwhile.
            let _ = tmux.run(&["kill-pane", "-t", &found.pane]);
        }
    }

    /// The command that brings the person at this terminal to an agent's pane.
    pub(super) fn attach(project: &Project, agent: AgentName, pane: &Pane, env: &'a Env) -> Option<Way> {
        let tmux = Self::at(&pane.server, env);
        let Tagged { pane: id, session, .. } = tmux.find(&tag(project, agent))?;
        let mut command = tmux.command();
        command.args(["select-window", "-t", &id, ";", "select-pane", "-t", &id, ";"]);
        if inside(env).as_ref() == Some(&pane.server) {
            if tmux.run(&["list-clients"]).is_ok_and(|clients| clients.is_empty()) {
                return Some(Way::Unwatched);
            }
            command.envs(env).args(["switch-client", "-t", &session]);
        } else {
            command.args(["attach-session", "-t", &session]);
        }
        Some(Way::Run(command))
    }

    pub(super) fn open_board(
        project: &Project,
        beside: &Pane,
        env: &'a Env,
        argv: &[String],
        (columns, rows): (u16, u16),
    ) -> anyhow::Result<()> {
        let (tmux, board) = (Self::at(&beside.server, env), project.state.marker("board"));
        let supervisor =
            tmux.find(&tag(project, AgentName::Supervisor)).context("the supervisor has no pane")?;
        if tmux.find(&board).is_some() {
            return Ok(());
        }
        let place = if columns >= 110 { ["-h", "-l", "38%"] } else { ["-v", "-l", "35%"] };
        // A window that nobody has seen yet has another size, and tmux does not keep a split's proportions.
        let (columns, rows) = (columns.to_string(), rows.saturating_sub(1).to_string());
        let _ = tmux.run(&[
            "resize-window",
            "-t",
            &supervisor.pane,
            "-x",
            &columns,
            "-y",
            &rows,
            ";",
            "set",
            "-uw",
            "-t",
            &supervisor.pane,
            "window-size",
        ]);
        let argv: Vec<String> = argv.iter().map(|word| literal(word)).collect();
        let split = ["split-window", "-d", "-P", "-F", "#{pane_id}", "-t", &supervisor.pane]
            .into_iter()
            .chain(place)
            .chain(["--"]);
        let pane = tmux.run(&split.chain(argv.iter().map(String::as_str)).collect::<Vec<_>>())?;
        let set = |option, value| ["set", "-p", "-t", &pane, option, value, ";"];
        tmux.run(
            &[set("remain-on-exit", "off"), set("synchronize-panes", "off"), set("@vigil", &board)].concat(),
        )
        .map(drop)
    }

    pub(super) fn read(project: &Project, agent: AgentName, pane: &Pane, env: &'a Env) -> Option<String> {
        let tmux = Self::at(&pane.server, env);
        tmux.run(&["capture-pane", "-p", "-J", "-S", "-", "-t", &tmux.find(&tag(project, agent))?.pane]).ok()
    }

    fn run(&self, args: &[&str]) -> anyhow::Result<String> {
        let output = self.command().args(args).stdin(Stdio::null()).output().context("cannot run tmux")?;
        if !output.status.success() {
            bail!("tmux says: {}", String::from_utf8_lossy(&output.stderr).trim());
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    fn command(&self) -> Command {
        let mut command = program("tmux", self.env);
        command.env_remove("TMUX").env_remove("TMUX_PANE").arg("-u").args(&self.server);
        command
    }
}

/// The socket of the server that a shell with this environment runs in.
fn inside(env: &Env) -> Option<PathBuf> {
    env.get("TMUX")?.rsplitn(3, ',').nth(2).map(PathBuf::from)
}

/// A `;` at the end of an argument would end the command.
fn literal(word: &str) -> String {
    word.strip_suffix(';').map_or(word.into(), |start| format!("{start}\\;"))
}
