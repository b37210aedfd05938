//! What a shell line plainly does: each program that it names, and the folder in which that would run.
//!
//! It sees through wrappers such as `sudo` and `sh -c`, and follows `cd` and `git -C`. It cannot see into a script.

use std::path::{Path, PathBuf};

use crate::{
    files,
    script::{self, Command, Kind, List, Part, Piece},
};

/// Each of these runs the words that follow its own options.
pub(crate) const WRAPPERS: [&str; 14] = [
    "sudo", "doas", "env", "exec", "command", "timeout", "nice", "nohup", "setsid", "xargs", "npx", "uvx",
    "pipx", "stdbuf",
];
const DEEPEST: u8 = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Run {
    pub dir: PathBuf,
    /// The `NAME=value` words before the program.
    pub variables: Vec<String>,
    /// Without its folder.
    pub program: String,
    /// Without redirections. For git, without the options before its verb.
    pub args: Vec<String>,
    /// The files that `>` and `>>` name.
    pub outputs: Vec<String>,
}

/// A line that cannot be read plainly does nothing.
pub fn runs(line: &str, dir: &Path, home: &Path) -> Vec<Run> {
    let mut reader = Reader { home, runs: Vec::new(), depth: 0 };
    reader.line(line, Place { dir: dir.into(), last_dir: dir.into() });
    reader.runs
}

impl Run {
    /// The arguments that are no options.
    pub fn operands(&self) -> impl Iterator<Item = &str> + Clone {
        self.args.iter().map(String::as_str).filter(|arg| !arg.starts_with('-'))
    }

    /// Whether it has one of these options. A short one may stand with others, as in `-fd`.
    pub fn has(&self, options: &[&str]) -> bool {
        let is_it = |arg: &str, option: &str| match (arg.strip_prefix('-'), option.strip_prefix('-')) {
            (Some(letters), Some(letter)) if letter.len() == 1 && !letters.starts_with('-') => {
                letters.contains(letter)
            }
            _ => arg.split('=').next() == Some(option),
        };
        self.args.iter().any(|arg| options.iter().any(|option| is_it(arg, option)))
    }

    /// The real path that one of its words names.
    pub fn path(&self, word: &str) -> PathBuf {
        files::real(&self.dir.join(word))
    }

    /// `words` are the program and its arguments, as a shell would pass them.
    pub fn of(words: &[String], dir: &Path) -> Self {
        let (mut variables, mut words, mut dir) = (Vec::new(), words, dir.to_owned());
        let name = |word: &str| word.rsplit('/').next().unwrap_or_default().to_owned();
        let mut is_wrapped = false;
        while let [first, rest @ ..] = words {
            let is_option = is_wrapped && first.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            words = match (&*name(first), rest) {
                _ if first.contains('=') && !is_option => {
                    variables.push(first.clone());
                    rest
                }
                (wrapper, _) if is_option || WRAPPERS.contains(&wrapper) => rest,
                ("uv" | "poetry" | "pdm", [verb, rest @ ..]) if verb == "run" => rest,
                ("python" | "python3", [flag, rest @ ..]) if flag == "-m" => rest,
                _ => break,
            };
            is_wrapped = true;
        }
        let (program, mut args) =
            words.split_first().map(|(first, args)| (name(first), args)).unwrap_or_default();
        while let ("git", [option, rest @ ..]) = (&*program, args) {
            args = match (option.split_once('='), option.as_str(), rest) {
                (None, "-C" | "--git-dir" | "--work-tree", [to, rest @ ..]) => {
                    dir = files::real(&dir.join(to));
                    rest
                }
                (Some(("--git-dir" | "--work-tree", to)), ..) => {
                    dir = files::real(&dir.join(to));
                    rest
                }
                (_, "-c", [_, rest @ ..]) => rest,
                _ if option.starts_with('-') => rest,
                _ => break,
            };
        }
        Self { dir, variables, program, args: args.to_vec(), outputs: Vec::new() }
    }
}

/// Where a shell is. A subshell has a copy.
#[derive(Clone)]
struct Place {
    dir: PathBuf,
    /// Where `cd -` goes.
    last_dir: PathBuf,
}

struct Reader<'a> {
    home: &'a Path,
    runs: Vec<Run>,
    depth: u8,
}

impl Reader<'_> {
    fn line(&mut self, line: &str, mut place: Place) {
        self.depth += 1;
        if let (Ok(list), ..=DEEPEST) = (List::parse(line), self.depth) {
            self.list(&list, &mut place);
        }
        self.depth -= 1;
    }

    fn list(&mut self, list: &List, place: &mut Place) {
        list.commands().for_each(|command| self.command(command, place));
    }

    fn command(&mut self, command: &Command, place: &mut Place) {
        for piece in command.pieces() {
            match piece {
                Piece::Text(_) => {}
                Piece::Function(body) => self.command(body, &mut place.clone()),
                Piece::List(Part::Subshell | Part::Substitution, list) => self.list(list, &mut place.clone()),
                Piece::List(_, list) => self.list(list, place),
            }
        }
        let (words, outputs) = self.words(command);
        let run = Run { outputs, ..Run::of(&words, &place.dir) };
        match (run.program.as_str(), run.operands().next()) {
            ("cd", None) if run.args == ["-"] => std::mem::swap(&mut place.dir, &mut place.last_dir),
            ("popd", _) => std::mem::swap(&mut place.dir, &mut place.last_dir),
            ("cd" | "pushd", to) => {
                place.last_dir =
                    std::mem::replace(&mut place.dir, to.map_or(self.home.into(), |to| run.path(to)))
            }
            ("eval", _) => self.line(&run.args.join(" "), place.clone()),
            ("sh" | "bash" | "zsh", Some(line)) if run.has(&["-c"]) => self.line(line, place.clone()),
            ("sh" | "bash" | "zsh", None) => {
                command.documents.iter().for_each(|document| self.line(&document.lines, place.clone()));
            }
            _ => {}
        }
        self.runs.push(run);
    }

    /// A command's words without their quotes, and apart from them the files that it redirects to.
    fn words(&self, command: &Command) -> (Vec<String>, Vec<String>) {
        let plain = |source: &str| {
            let word = script::unquoted(source);
            let from_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| word.strip_prefix(home));
            from_home.map_or(word.clone(), |rest| format!("{}{rest}", self.home.display()))
        };
        let (mut words, mut outputs) = (Vec::new(), Vec::new());
        for word in &command.words {
            match &word.kind {
                Kind::Argument => words.push(plain(&word.source)),
                Kind::Redirection(Some(file)) => outputs.push(plain(file)),
                Kind::Redirection(None) | Kind::Syntax => {}
            }
        }
        (words, outputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_git(line: &str) -> Option<String> {
        let run = runs(line, "/none/work".as_ref(), "/none/home".as_ref())
            .into_iter()
            .rfind(|run| run.program == "git")?;
        Some(format!("{}: {}", run.dir.display(), run.args.join("|")))
    }

    #[test]
    fn a_program_is_found_with_its_folder_behind_wrappers_and_quotes() {
        for line in [
            "cd '/none/my repo' && git reset --hard",
            "cd ..; cd \"my repo\"; A=1 sudo -E timeout 5 /usr/bin/git -c a=b reset --hard 2>&1 >log",
            "git -C ~/../my\\ repo --no-pager reset --hard",
            "git --work-tree='/none/my repo' reset --hard",
            "cd '../my repo'; cd /a; (cd b); cd -; git reset --hard",
            "bash -lc 'cd \"../my repo\" && git reset --hard'",
            "(cd /elsewhere); if cd ../'my repo'; then echo \"$(git reset --hard)\"; fi",
            "sh <<'EOF'\ncd '/none/my repo'\ngit reset --hard\nEOF",
        ] {
            assert_eq!(last_git(line).as_deref(), Some("/none/my repo: reset|--hard"), "{line}");
        }
        for line in ["echo 'git reset --hard'", "cat <<EOF\ngit reset\nEOF", "git 'unclosed"] {
            assert_eq!(last_git(line), None, "{line}");
        }
    }

    #[test]
    fn a_redirection_is_no_argument() {
        let run = &runs("echo a>b 2> 'c d' >>~/e <f 2>&1 'g>h'", "/".as_ref(), "/home".as_ref())[0];
        assert_eq!((run.args.join("|"), run.outputs.join("|")), ("a|g>h".into(), "b|c d|/home/e".into()));
    }
}
