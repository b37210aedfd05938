//! The values of secret-looking variables, and keeping them out of text.

use std::{borrow::Cow, cmp::Reverse, fs, path::Path};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::api::Env;

pub const MASK: &str = "***";
/// A shorter value would mask ordinary words.
const SHORTEST: usize = 6;
/// The same for one line of a longer value, such as a key's.
const SHORTEST_LINE: usize = 20;
const NAMES: [&str; 10] =
    ["key", "token", "secret", "passw", "credential", "auth", "cookie", "webhook", "dsn", "private"];

/// Longest first, each also line by line, and as JSON would write it.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those in `env`, and in the project's `.env`.
    pub fn of(project: &Path, env: &Env) -> Self {
        let file =
            Some(project.join(".env")).filter(|file| file.is_file()).and_then(|file| fs::read(file).ok());
        let file = crate::text::decode(&file.unwrap_or_default()).unwrap_or_default();
        // Loaders differ on `$`, spaces and stray quotes, so each value also counts as it is written.
        let written = file
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(|(name, value)| (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned()));
        Self::among(dotenvy::from_read_iter(file.as_bytes()).flatten().chain(written).chain(env.clone()))
    }

    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let is_secret = |(name, value): &(String, String)| {
            let name = name.to_lowercase();
            let looks_secret = NAMES.iter().any(|word| name.contains(word)) || name.ends_with("pass");
            looks_secret
                && !name.contains("author_")
                && !name.starts_with("git_config_")
                && value.len() >= SHORTEST
                && !value.starts_with('/')
        };
        let forms = |(_, value): (_, String)| {
            let lines = value.lines().filter(|line| line.len() >= SHORTEST_LINE).map(String::from);
            Vec::from_iter(
                lines.chain([Value::from(&*value).to_string().trim_matches('"').to_owned(), value.clone()]),
            )
        };
        let mut values: Vec<String> = variables.into_iter().filter(is_secret).flat_map(forms).collect();
        values.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        values.dedup();
        Self(values)
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mask = |text: Cow<'a, str>, secret: &String| {
            if text.contains(secret) { text.replace(secret, MASK).into() } else { text }
        };
        self.0.iter().fold(text.into(), mask)
    }

    /// Bytes that are not text are left as they are.
    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            masked.extend(self.mask(chunk.valid()).as_bytes());
            masked.extend(chunk.invalid());
        }
        masked
    }

    /// Masks every string in a value but its paths, which must stay usable.
    pub fn mask_json(&self, value: &mut Value) {
        self.mask_json_but(&[], value);
    }

    /// The same, but for the fields of these names.
    pub fn mask_json_but(&self, spared: &[&str], value: &mut Value) {
        match value {
            Value::String(text) if !text.starts_with('/') || text.contains(char::is_whitespace) => {
                if let Cow::Owned(masked) = self.mask(text) {
                    *text = masked;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json_but(spared, item)),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(name, _)| !spared.contains(&name.as_str()))
                .for_each(|(_, field)| self.mask_json_but(spared, field)),
            _ => {}
        }
    }

    /// The same for any data. A secret that is one of vigil's own words, such as `worker`, leaves it as it is.
    pub fn scrub<T: Serialize + DeserializeOwned>(&self, data: T) -> T {
        let holds_one = |json: String| matches!(self.mask(&json), Cow::Owned(_));
        if self.0.is_empty() || !serde_json::to_string(&data).is_ok_and(holds_one) {
            return data;
        }
        let mut value = serde_json::to_value(&data).unwrap_or_default();
        self.mask_json(&mut value);
        serde_json::from_value(value).unwrap_or(data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_value_is_masked_and_another_variables_is_not() {
        let variables = [
            ("DB_PASSWORD", "hun\"ter22"),
            ("EDITOR", "neovim"),
            ("SSH_AUTH_SOCK", "/run/agent"),
            ("API_KEY", "none"),
        ];
        let secrets = Secrets::among(variables.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(
            secrets.mask("hun\"ter22 in neovim at /run/agent, none"),
            "*** in neovim at /run/agent, none"
        );
        assert_eq!(secrets.scrub(vec!["say hun\"ter22".to_owned()]), ["say ***"]);
    }

    #[test]
    fn an_untidy_env_file_a_key_of_many_lines_and_a_stray_byte_hide_no_secret() {
        let (dir, line) = (tempfile::tempdir().unwrap(), "MIIEvQIBADANBgkqhkiG9w0");
        let file =
            "A_PASSWORD=Xk9$mQ2vLp77\nB_PASSWORD=correct horse\nNOTE=it's here\nLATE_TOKEN=\"abcdef\"\n";
        fs::write(dir.path().join(".env"), file).unwrap();
        let secrets = Secrets::of(dir.path(), &[("TLS_KEY".into(), format!("--\n{line}\n--"))].into());
        assert_eq!(
            secrets.mask(file),
            "A_PASSWORD=***\nB_PASSWORD=***\nNOTE=it's here\nLATE_TOKEN=\"***\"\n"
        );
        assert_eq!(secrets.mask_bytes(&[b"caf\xe9 ", line.as_bytes()].concat()), b"caf\xe9 ***");
    }
}
