//! Keeping secrets out of text that leaves the machine.

use std::{cmp::Reverse, fs, sync::LazyLock};

use regex_lite::Regex;
use vigil_protocol::api::Env;

use crate::project::Project;

const MASK: &str = "***";
/// A shorter value would mask ordinary words.
const SHORTEST: usize = 6;
const NAMES: &str = "key|token|secret|passw|pass$|credential|auth|cookie|webhook|dsn|private";

static SECRET_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i){NAMES}")).expect("a valid pattern"));
/// Secrets that no variable holds, by what stands before them or by their own shape.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r#"\bbearer\s+|\b[\w-]*(?:key|token|secret|password|passwd)["']?\s*=\s*["']?|--(?:password|token|api-key)\s+"#;
    let shape = r"\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|hf_|tk_|AKIA|AIza)[\w-]{12,}";
    Regex::new(&format!(r#"(?i:(?<lead>{lead}))[^\s"'&]+|(?<user>://[^\s/:@]+:)[^\s/@]+(?<at>@)|{shape}"#))
        .expect("a valid pattern")
});

/// The values of secret-looking variables, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn of(project: &Project, env: &Env) -> Self {
        let file = Some(project.root.join(".env"))
            .filter(|file| file.is_file())
            .and_then(|file| fs::read(file).ok());
        let file = file.unwrap_or_default();
        Self::among(dotenvy::from_read_iter(&file[..]).flatten().chain(env.clone()))
    }

    fn among(variables: impl Iterator<Item = (String, String)>) -> Self {
        let is_secret = |(name, value): &(String, String)| {
            SECRET_NAME.is_match(name)
                && !name.contains("AUTHOR_")
                && value.len() >= SHORTEST
                && !value.starts_with('/')
        };
        let mut values: Vec<String> = variables.filter(is_secret).map(|(_, value)| value).collect();
        values.sort_by_key(|value| Reverse(value.len()));
        Self(values)
    }

    pub(super) fn mask(&self, text: &str) -> String {
        let text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
        SHAPED.replace_all(&text, format!("${{lead}}${{user}}{MASK}${{at}}")).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_and_what_only_looks_a_little_like_one_is_not() {
        let variables = [("DB_PASSWORD", "hunter22"), ("EDITOR", "neovim"), ("SSH_AUTH_SOCK", "/run/agent")];
        let secrets = Secrets::among(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        for (text, masked) in [
            ("login hunter22 in neovim at /run/agent", "login *** in neovim at /run/agent"),
            ("psql postgres://me:pw@db/x http://db:80/x", "psql postgres://me:***@db/x http://db:80/x"),
            (
                "API_KEY='abc' curl -H 'Authorization: Bearer xyz'",
                "API_KEY='***' curl -H 'Authorization: Bearer ***'",
            ),
            (
                "use sk-abcdefghijklmnop, not sk-learn or the key: value",
                "use ***, not sk-learn or the key: value",
            ),
        ] {
            assert_eq!(secrets.mask(text), masked);
        }
    }
}
