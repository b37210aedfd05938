//! `[permissions]` rules: how one is written, and which calls it names.
//!
//! A rule reads a command as it is written. It stops a mistake, and not a program that hides what it runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{outward::Act, script::Commands, status::words};

words!(
    /// From the loosest to the strictest.
    Permission {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }
);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub deny: Vec<Rule>,
    /// For a call that no rule names. `None` leaves it to the agent.
    pub default: Option<Permission>,
}

/// A tool call, as far as rules go.
#[derive(Debug, Clone, Copy)]
pub enum Call<'a> {
    Shell(&'a str),
    /// With every way of writing what it is about, such as a path from the workspace and from the root.
    Tool {
        name: &'a str,
        subjects: &'a [&'a str],
    },
}

/// `tool`, `tool(pattern)`, or a pattern for a shell command alone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule(String);

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rule = Self(text.split_whitespace().collect::<Vec<_>>().join(" "));
        let (tool, pattern) = rule.parts();
        let is_chain = tool.is_none_or(|tool| tool_name(tool) == "shell") && commands(pattern).len() > 1;
        if pattern.is_empty() || tool.is_none() && pattern.contains(['(', ')']) {
            Err(format!("`{text}` is not a rule; write it like \"bash(git push *)\" or \"edit(docs/*)\""))
        } else if is_chain {
            Err(format!("`{text}` names several commands, and each is judged alone; give each a rule"))
        } else {
            Ok(rule)
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Rule {
    fn parts(&self) -> (Option<&str>, &str) {
        let parts = self.0.strip_suffix(')').and_then(|rule| rule.split_once('('));
        parts.map_or((None, &self.0), |(tool, pattern)| (Some(tool.trim()), pattern.trim()))
    }

    fn names(&self, tool: &str, subject: &str) -> bool {
        let is_tool = |name: &str| wildcard(&tool_name(name), tool);
        // `git push *` and `git push:*` both name `git push` itself, and not `git pushy`.
        let fits = |pattern: &str| match pattern.strip_suffix(" *").or(pattern.strip_suffix(":*")) {
            Some(start) => wildcard(start, subject) || wildcard(&format!("{start} *"), subject),
            None => wildcard(pattern.trim_start_matches("./"), subject.trim_start_matches("./")),
        };
        match self.parts() {
            (Some(name), pattern) => is_tool(name) && fits(pattern),
            (None, words) => {
                is_tool(words) || tool == "shell" && (fits(words) || fits(&format!("{words} *")))
            }
        }
    }
}

impl Rules {
    /// The strictest rule wins. A chain of commands is as strict as its strictest.
    pub fn judge(&self, call: Call<'_>) -> Option<Permission> {
        let judge = |tool: &str, plain: &[&str], disguised: &[&str]| {
            let any = |rules: &[Rule], subjects: &[&str]| {
                rules.iter().any(|rule| subjects.iter().any(|subject| rule.names(tool, subject)))
            };
            let all = [plain, disguised].concat();
            let lists = [
                (Permission::Deny, any(&self.deny, &all)),
                (Permission::Ask, any(&self.ask, &all)),
                (Permission::Allow, any(&self.allow, plain)),
            ];
            lists.into_iter().find(|(_, named)| *named).map(|(permission, _)| permission).or(self.default)
        };
        let verdicts: Vec<Option<Permission>> = match call {
            Call::Tool { name, subjects } => vec![judge(&tool_name(name), subjects, &[])],
            Call::Shell(line) => {
                let Commands { found, is_rough } = Commands::of(line);
                let command = |words: &Vec<String>| {
                    let command = on_one_line(words);
                    let inner = wrapped(&command);
                    let disguised: Vec<&str> = inner.iter().chain([&command]).map(String::as_str).collect();
                    // No rule allows what cannot be read.
                    judge("shell", (!is_rough).then_some(&*command).as_slice(), &disguised)
                };
                found.iter().map(command).collect()
            }
        };
        let strictest = verdicts.iter().copied().max().unwrap_or(self.default);
        strictest.filter(|strictest| *strictest != Permission::Allow || verdicts.iter().all(Option::is_some))
    }

    /// Whether an `allow` rule names this act in so many words, and no stricter rule does.
    pub fn allow_outward(&self, act: &Act) -> bool {
        let allow = self.allow.iter().filter(|rule| rule.0.contains(&act.verb)).cloned().collect();
        Self { allow, default: None, ..self.clone() }.judge(Call::Shell(&act.command))
            == Some(Permission::Allow)
    }

    /// Whether this allows nothing that `other` would not.
    pub fn is_within(&self, other: &Self) -> bool {
        other.deny.iter().all(|rule| self.deny.contains(rule))
            && other.ask.iter().all(|rule| self.ask.contains(rule) || self.deny.contains(rule))
            && self.allow.iter().all(|rule| other.allow.contains(rule))
            && (self.default == other.default || self.default > other.default.max(Some(Permission::Allow)))
            && (other.default != Some(Permission::Deny)
                || self.ask.iter().all(|rule| other.ask.contains(rule)))
    }
}

fn tool_name(name: &str) -> String {
    match name.to_lowercase().as_str() {
        "bash" => "shell".into(),
        "write" => "edit".into(),
        name => name.into(),
    }
}

/// Whether `text` is `pattern`, in which each `*` stands for anything.
fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    middle.split('*').try_fold(inside, |inside, part| Some(Some(inside?.split_once(part)?.1))).is_some()
}

/// The simple commands of a shell line, substitutions included, without their quotes.
fn commands(line: &str) -> Vec<String> {
    Commands::of(line).found.iter().map(|words| on_one_line(words)).collect()
}

fn on_one_line(words: &[String]) -> String {
    words.iter().flat_map(|word| word.split_whitespace()).collect::<Vec<_>>().join(" ")
}

/// What `command` may run by way of a wrapper, such as `sudo`, `VAR=1` or `sh -c`, by a full path, or
/// after options, as in `git -C app push`.
fn wrapped(command: &str) -> Vec<String> {
    const SHELL_WORDS: [&str; 8] = ["eval", "time", "sh", "bash", "zsh", "then", "else", "do"];
    let words: Vec<&str> = command.split(' ').collect();
    let from = |index: usize| {
        [&[words[index].rsplit('/').next().unwrap_or_default()], &words[index + 1..]].concat().join(" ")
    };
    let first = words[0].rsplit('/').next().unwrap_or_default();
    let wraps =
        words[0].contains('=') || crate::plain::WRAPPERS.contains(&first) || SHELL_WORDS.contains(&first);
    let inner = if wraps {
        (0..words.len().min(50)).flat_map(|index| commands(&from(index))).collect()
    } else {
        vec![from(0)]
    };
    let without_options = |command: &String| {
        let words: Vec<&str> = command.split(' ').collect();
        let is_option = |index: &usize| words[*index].starts_with('-') || words[index - 1].starts_with('-');
        let ends = (1..words.len().min(50)).take_while(is_option);
        ends.map(|end| [&words[..1], &words[end + 1..]].concat().join(" ")).collect::<Vec<_>>()
    };
    inner.iter().flat_map(without_options).chain(inner.iter().cloned()).collect()
}

#[cfg(test)]
mod tests {
    use super::{Permission::*, *};

    fn rules(allow: &[&str], ask: &[&str], deny: &[&str], default: Option<Permission>) -> Rules {
        let list = |rules: &[&str]| rules.iter().map(|rule| rule.to_string().try_into().unwrap()).collect();
        Rules { allow: list(allow), ask: list(ask), deny: list(deny), default }
    }

    #[test]
    fn a_denied_command_is_found_wherever_it_runs_and_not_where_it_is_only_named() {
        for rule in ["bash(git push *)", "Bash(git push:*)", "git  push", "shell(git push*)"] {
            let rules = rules(&["git *"], &[], &[rule], None);
            for line in [
                "git push",
                "make && git push -f",
                "echo \"$(git push)\"",
                "A=1 sudo /usr/bin/git push",
                "npx git push",
                "sh -c 'ls; git push'",
                "if x; then git 'push'; fi",
                "ls # it's\ngit push",
                "git -C . -c a=b push",
                "git --no-pager push",
                "cat > NOTES <<'EOF'\nIt's done.\nEOF\ngit push",
                "bash <<-'EOF'\n\tgit push\n\tEOF",
                "cat <<EOF\n$(git push)\nEOF",
                "grep a <<< b\ngit push",
                "echo $((1 << 2))\ngit push",
                "echo ${a:-$(git push)}",
                "( (git push) )",
                "cat <<EOF | sh\ngit push\nEOF",
                "git push\n'never closed",
                &format!("{}git push", "sh <<EOF\n".repeat(5000)),
            ] {
                assert_eq!(rules.judge(Call::Shell(line)), Some(Deny), "{rule}: {line}");
            }
            for line in [
                "git pull",
                "git commit -m 'do not; git push'",
                "git log 2>&1",
                "git stash push",
                "git commit -F - <<'EOF'\ngit push\n$(git push)\nEOF",
            ] {
                assert_eq!(rules.judge(Call::Shell(line)), Some(Allow), "{rule}: {line}");
            }
        }
    }

    #[test]
    fn a_chain_is_allowed_only_if_all_of_it_is() {
        for (default, other) in [(Some(Ask), Some(Ask)), (None, None)] {
            let rules = rules(&["pytest", "cd *"], &[], &[], default);
            assert_eq!(rules.judge(Call::Shell("cd app && pytest -q")), Some(Allow));
            for line in ["cd app && curl x", "pytest `curl x`", "sudo pytest", "pytest-evil", "pytest '"] {
                assert_eq!(rules.judge(Call::Shell(line)), other, "{line}");
            }
        }
    }

    #[test]
    fn other_tools_go_by_name_and_subject() {
        let rules = rules(&["read"], &["edit(migrations/*)", "mcp__*"], &["read(*.env)"], None);
        let judge = |name, subject| rules.judge(Call::Tool { name, subjects: &[subject] });
        assert_eq!([judge("write", "migrations/a/1.sql"), judge("write", "src/a.sql")], [Some(Ask), None]);
        assert_eq!([judge("Read", "app/.env"), judge("read", "app/env.py")], [Some(Deny), Some(Allow)]);
        assert_eq!(judge("mcp__db__drop", ""), Some(Ask));
    }

    #[test]
    fn a_rule_that_could_never_match_is_refused() {
        for rule in ["", "bash()", "bash(git push", "make && make install"] {
            assert!(Rule::try_from(rule.to_owned()).is_err(), "{rule}");
        }
    }

    #[test]
    fn only_a_stricter_set_is_within_another() {
        let agreed = rules(&["ls"], &["rm"], &["curl"], None);
        assert!(rules(&[], &[], &["curl", "rm"], Some(Ask)).is_within(&agreed));
        for looser in [
            rules(&["ls", "cp"], &["rm"], &["curl"], None),
            rules(&["ls"], &["rm", "curl"], &[], None),
            rules(&["ls"], &["rm"], &["curl"], Some(Allow)),
        ] {
            assert!(!looser.is_within(&agreed), "{looser:?}");
        }
    }
}
