//! `[permissions]` rules: how one is written, and which calls it names.
//!
//! A rule reads a command as it is written. It stops a mistake, and not a program that hides what it runs.

use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use crate::{outward::Act, status::words};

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
                let command = |command: &String| {
                    let inner = wrapped(command);
                    judge("shell", &[command], &inner.iter().map(String::as_str).collect::<Vec<_>>())
                };
                commands(line).iter().map(command).collect()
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

const DEEPEST: u8 = 8;

/// The simple commands of a shell line, substitutions included, without quotes or leading keywords.
fn commands(line: &str) -> Vec<String> {
    commands_within(line, DEEPEST)
}

/// The same, `depth` here-documents deep. The lines of any deeper one are all taken as commands.
fn commands_within(line: &str, depth: u8) -> Vec<String> {
    let (mut found, mut quotes, mut chars) = (vec![String::new()], Vec::new(), line.chars().peekable());
    let mut documents = Vec::new();
    while let Some(c) = chars.next() {
        if c == '\n' && depth > 0 && quotes.last().is_none_or(|quote| *quote == '(') {
            for (opener, end) in documents.drain(..) {
                let inside = here_document(&mut chars, end, &found[opener..], depth - 1);
                found.extend(inside);
            }
        }
        let index = found.len() - 1;
        let (quote, current) = (quotes.last().copied(), found.last_mut().expect("one command"));
        match (c, quote) {
            ('\'' | '"', _) if quote == Some(c) => drop(quotes.pop()),
            (_, Some('\'')) => current.push(c),
            ('\\', _) => current.extend(chars.next().filter(|next| *next != '\n')),
            ('$', _) if chars.next_if_eq(&'(').is_some() => {
                quotes.push('(');
                found.push(String::new());
            }
            ('`', _) => found.push(String::new()),
            (_, Some('"')) => current.push(c),
            ('#', _) if current.is_empty() || current.ends_with(' ') => {
                while chars.next_if(|next| *next != '\n').is_some() {}
            }
            ('\'' | '"', _) => quotes.push(c),
            ('<', _) if chars.next_if_eq(&'<').is_some() => {
                current.push_str("<<");
                while chars.next_if(|next| "- ".contains(*next)).is_some() {}
                let end: String =
                    iter::from_fn(|| chars.next_if(|next| !" \n;|&<>()".contains(*next))).collect();
                // `<<<` has no lines of its own, and `<< 2` is a shift.
                current.extend(chars.next_if_eq(&'<'));
                documents.extend(end.contains(|c: char| !c.is_ascii_digit()).then_some((index, end)));
            }
            ('&', _) if current.ends_with('>') || chars.peek() == Some(&'>') => current.push(c),
            (';' | '|' | '&' | '\n' | '(' | ')', _) => {
                quotes.pop_if(|_| c == ')');
                found.push(String::new());
            }
            _ => current.push(c),
        }
    }
    let is_keyword = |word: &&str| {
        ["if", "then", "else", "elif", "fi", "while", "until", "do", "done", "!", "{", "}"].contains(word)
    };
    let bare = found
        .iter()
        .map(|command| command.split_whitespace().skip_while(is_keyword).collect::<Vec<_>>().join(" "));
    bare.filter(|command| !command.is_empty()).collect()
}

/// Takes a here-document's lines, and returns the commands among them. To anything but a shell they are text.
fn here_document(
    chars: &mut impl Iterator<Item = char>,
    end: String,
    readers: &[String],
    depth: u8,
) -> Vec<String> {
    let (bare, mut chars, mut body) = (end.replace(['\'', '"', '\\'], ""), chars.peekable(), String::new());
    while chars.peek().is_some() {
        let line: String = chars.by_ref().take_while(|c| *c != '\n').collect();
        if line.trim() == bare {
            break;
        }
        body.extend([&line, "\n"]);
    }
    let mut words = readers.iter().flat_map(|reader| reader.split([' ', '/', '<']));
    if words.any(|word| ["sh", "bash", "zsh"].contains(&word)) {
        return commands_within(&body, depth);
    }
    let substitutions = body.split("$(").skip(1).filter_map(|rest| rest.split(')').next());
    substitutions
        .chain(body.split('`').skip(1).step_by(2))
        .filter(|_| bare == end)
        .flat_map(|inner| commands_within(inner, depth))
        .collect()
}

/// What `command` may run by way of a wrapper, such as `sudo`, `VAR=1` or `sh -c`, by a full path, or
/// after options, as in `git -C app push`.
fn wrapped(command: &str) -> Vec<String> {
    const WRAPPERS: [&str; 14] = [
        "sudo", "doas", "env", "exec", "command", "eval", "time", "timeout", "nice", "nohup", "setsid",
        "xargs", "sh", "bash",
    ];
    let words: Vec<&str> = command.split(' ').collect();
    let from = |index: usize| {
        [&[words[index].rsplit('/').next().unwrap_or_default()], &words[index + 1..]].concat().join(" ")
    };
    let wraps = words[0].contains('=') || WRAPPERS.contains(&words[0].rsplit('/').next().unwrap_or_default());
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
            for line in ["cd app && curl x", "pytest `curl x`", "sudo pytest", "pytest-evil"] {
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
