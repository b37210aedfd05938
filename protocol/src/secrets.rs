//! The values of secret-looking variables, and keeping them out of text.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::api::{Env, Problem};

pub const MASK: &str = "***";
/// A shorter value would mask ordinary words.
const SHORTEST: usize = 6;
/// A shorter value, such as `postgres`, may well stand in honest code.
const SURE: usize = 12;
/// As `SHORTEST`, for one line of a longer value, such as a key's.
const SHORTEST_LINE: usize = 20;
const NAMES: [&str; 10] =
    ["key", "token", "secret", "passw", "credential", "auth", "cookie", "webhook", "dsn", "private"];

/// How the name of a variable that holds a path ends.
const PLACES: [&str; 4] = ["sock", "file", "path", "dir"];
/// A `.env` file with one of these in its name is there to be copied.
const SAMPLES: [&str; 8] = ["example", "sample", "template", "tmpl", "tpl", "schema", "dist", "defaults"];
/// The folders in which a monorepo keeps its packages, and what shows that a folder is one.
const GROUPS: [&str; 5] = ["", "apps", "packages", "services", "libs"];
const MANIFESTS: [&str; 5] = ["package.json", "pyproject.toml", "requirements.txt", "Cargo.toml", "go.mod"];
/// The fields whose paths must stay usable.
const PATHS: [&str; 9] =
    ["file", "file_path", "path", "folder", "log", "project", "state", "diff", "snapshot"];

/// Longest first, each also line by line, and as JSON would write it.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Those in `env`, and in the project's `.env` files.
    pub fn of(project: &Path, env: &Env) -> Self {
        let variables = |bytes: Vec<u8>| {
            let (file, ..) = encoding_rs::UTF_8.decode(&bytes);
            // Loaders differ on `$`, spaces and stray quotes, so each value also counts as it is written.
            let written = file.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| {
                (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned())
            });
            Vec::from_iter(dotenvy::from_read_iter(file.as_bytes()).flatten().chain(written))
        };
        Self::among(
            env_files(project).filter_map(|file| fs::read(file).ok()).flat_map(variables).chain(env.clone()),
        )
    }

    pub fn among(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let secret = |(name, value): (String, String)| {
            let name = name.to_lowercase();
            // The address of a login page, as in `NEXTAUTH_URL`, stands in honest code too.
            let is_a_page = value.starts_with("http")
                && value.contains("://")
                && !value.contains(['?', '#', '@'])
                && value.split('/').skip(3).all(|part| part.len() < SURE);
            let tells = |word: &&str| name.contains(word) && !(*word == "auth" && is_a_page);
            let looks_secret = NAMES.iter().any(tells) || name.ends_with("pass");
            let is_a_path = || {
                value.starts_with('/')
                    && (PLACES.iter().any(|end| name.ends_with(end)) || Path::new(&value).exists())
            };
            let is_secret =
                looks_secret && !name.contains("author_") && !name.starts_with("git_config_") && !is_a_path();
            [is_secret.then(|| value.clone()), password_in(&value).map(String::from)]
        };
        let forms = |value: String| {
            let lines = value.lines().filter(|line| line.len() >= SHORTEST_LINE).map(String::from);
            Vec::from_iter(
                lines.chain([Value::from(&*value).to_string().trim_matches('"').to_owned(), value.clone()]),
            )
        };
        let mut values: Vec<String> = variables
            .into_iter()
            .flat_map(secret)
            .flatten()
            .filter(|value| value.len() >= SHORTEST)
            .flat_map(forms)
            .collect();
        values.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        values.dedup();
        Self(values)
    }

    /// Those that are in these bytes, and are too long to be there by chance.
    pub fn within(&self, bytes: &[u8]) -> BTreeSet<&str> {
        let text = String::from_utf8_lossy(bytes);
        self.0
            .iter()
            .map(String::as_str)
            .filter(|secret| secret.len() >= SURE && text.contains(secret))
            .collect()
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mask = |text: Cow<'a, str>, secret: &String| {
            if text.contains(secret) { text.replace(secret, MASK).into() } else { text }
        };
        self.0.iter().fold(text.into(), mask)
    }

    /// Whether these bytes end with the start of a secret.
    pub fn may_go_on(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| (1..secret.len()).any(|end| bytes.ends_with(&secret.as_bytes()[..end])))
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
        for (_, text) in strings(value, "", spared) {
            if let Cow::Owned(masked) = self.mask(text) {
                *text = masked;
            }
        }
    }

    /// The same for any data. A secret may be one of vigil's own words, such as `signed`, or part of a time or an id.
    /// Only the strings that the data's type cannot take masked are left as they are.
    pub fn scrub<T: Serialize + DeserializeOwned>(&self, data: T) -> Result<T, Problem> {
        let refuse = |error| {
            Problem::could_not_tell(format!("secrets cannot be masked, so nothing is shown: {error}"))
        };
        if self.0.is_empty()
            || matches!(self.mask(&serde_json::to_string(&data).map_err(refuse)?), Cow::Borrowed(_))
        {
            return Ok(data);
        }
        let mut value = serde_json::to_value(&data).map_err(refuse)?;
        let hits = strings(&mut value, "", &[])
            .into_iter()
            .filter(|(_, text)| matches!(self.mask(text), Cow::Owned(_)));
        let hits =
            Vec::from_iter(BTreeSet::from_iter(hits.map(|(field, text)| (field.to_owned(), text.clone()))));
        let mut groups = vec![&hits[..]];
        while let Some(group) = groups.pop() {
            let mut tried = value.clone();
            for (field, text) in strings(&mut tried, "", &[]) {
                if group.binary_search_by(|hit| (&*hit.0, &hit.1).cmp(&(field, text))).is_ok() {
                    *text = self.mask(text).into();
                }
            }
            if T::deserialize(&tried).is_ok() {
                value = tried;
            } else if group.len() > 1 {
                groups.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
        serde_json::from_value(value).map_err(refuse)
    }
}

pub fn is_env_file(name: &str) -> bool {
    (name.ends_with(".env") || name.starts_with(".env."))
        && !name.split('.').any(|part| SAMPLES.contains(&part))
}

/// Those at the top of the project, and at the top of each of its packages.
fn env_files(project: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
    let is_a_package = |dir: &PathBuf| MANIFESTS.iter().any(|manifest| dir.join(manifest).exists());
    let folders = GROUPS.map(|group| project.join(group)).into_iter().flat_map(entries);
    let folders = folders.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let packages = folders.map(|entry| entry.path()).filter(is_a_package);
    let files = packages.chain([project.into()]).flat_map(entries);
    files
        .filter(|entry| is_env_file(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .filter(|file| file.is_file())
}

/// Each string in `value` that may be masked, with the name of its field.
fn strings<'a>(value: &'a mut Value, field: &'a str, spared: &[&str]) -> Vec<(&'a str, &'a mut String)> {
    match value {
        _ if spared.contains(&field) => Vec::new(),
        Value::String(text) if text.starts_with('/') && PATHS.contains(&field) => Vec::new(),
        Value::String(text) => vec![(field, text)],
        Value::Array(items) => items.iter_mut().flat_map(|item| strings(item, field, spared)).collect(),
        Value::Object(fields) => {
            fields.iter_mut().flat_map(|(name, inner)| strings(inner, name, spared)).collect()
        }
        _ => Vec::new(),
    }
}

/// As in `postgres://app:PASSWORD@host/db`.
fn password_in(url: &str) -> Option<&str> {
    let (login, _) = url.split_once("://")?.1.split('/').next()?.rsplit_once('@')?;
    // One that is also the user's name, such as `postgres`, is an ordinary word.
    login.split_once(':').filter(|(user, password)| user != password).map(|(_, password)| password)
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
        assert_eq!(secrets.scrub(vec!["say hun\"ter22".to_owned()]).unwrap(), ["say ***"]);
    }

    #[test]
    fn the_address_of_a_login_page_is_no_secret_unless_it_may_hold_one() {
        for (name, value, is_secret) in [
            ("NEXTAUTH_URL", "https://app.example/api/auth", false),
            ("NEXTAUTH_URL", "https://app.example/api/auth?code=hunter22", true),
            ("AUTH_CALLBACK", "https://app.example/api/7c1d9e04b2aa", true),
            ("AUTH_WEBHOOK", "https://app.example/api/auth", true),
        ] {
            assert_eq!(
                Secrets::among([(name.into(), value.into())]).mask(value) == MASK,
                is_secret,
                "{name}={value}"
            );
        }
    }

    #[test]
    fn a_secret_that_is_one_of_vigils_own_words_unmasks_no_other() {
        for policy in ["strict", "signed", "2026-01"] {
            let variables =
                [("COOKIE_POLICY", policy), ("API_KEY", "/sk-12345678"), ("DB", "pg://app:hunter22@host/db")];
            let secrets = Secrets::among(variables.map(|(name, value)| (name.into(), value.into())));
            let at: jiff::Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
            let data =
                (vec![crate::status::Proof::Signed], at, "/sk-12345678".to_owned(), "hunter22".to_owned());
            assert_eq!(
                secrets.scrub(data.clone()).unwrap(),
                (data.0, at, MASK.into(), MASK.into()),
                "{policy}"
            );
        }
    }

    #[test]
    fn a_packages_env_file_holds_secrets_and_a_sample_does_not() {
        for (file, is_secret) in [
            (".env.staging", true),
            (".env.example", false),
            ("apps/web/.env", true),
            ("apps/fixtures/.env", false),
        ] {
            let dir = tempfile::tempdir().unwrap();
            for (path, text) in [("apps/web/package.json", "{}"), (file, "API_KEY=hunter22")] {
                crate::files::ensure(&dir.path().join(path), text.as_bytes(), 0o600).unwrap();
            }
            assert_eq!(Secrets::of(dir.path(), &Env::new()).mask("hunter22") == MASK, is_secret, "{file}");
        }
    }

    #[test]
    fn data_that_cannot_be_masked_is_refused() {
        let secrets = Secrets::among([("API_KEY".into(), "sk-12345678".into())]);
        assert_eq!(
            [1.0, f64::NAN].map(|number| secrets.scrub((number, "sk-12345678".to_owned())).is_ok()),
            [true, false]
        );
    }

    #[test]
    fn an_untidy_env_file_a_key_of_many_lines_and_a_stray_byte_hide_no_secret() {
        let (dir, line) = (tempfile::tempdir().unwrap(), "MIIEvQIBADANBgkqhkiG9w0");
        let file =
            "A_PASSWORD=Xk9$mQ2vLp77\nB_PASSWORD=correct horse\nNOTE=it's here\nLATE_TOKEN=\"abcdef\"\n";
        fs::write(dir.path().join(".env"), [b"# caf\xe9\n", file.as_bytes()].concat()).unwrap();
        let secrets = Secrets::of(dir.path(), &[("TLS_KEY".into(), format!("--\n{line}\n--"))].into());
        assert_eq!(
            secrets.mask(file),
            "A_PASSWORD=***\nB_PASSWORD=***\nNOTE=it's here\nLATE_TOKEN=\"***\"\n"
        );
        assert_eq!(secrets.mask_bytes(&[b"caf\xe9 ", line.as_bytes()].concat()), b"caf\xe9 ***");
    }
}
