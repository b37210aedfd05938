//! The `[forge]` table.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Forge {
    /// `None` goes by the remote, as do `url` and `base`.
    pub kind: Option<ForgeKind>,
    pub url: Option<String>,
    pub base: Option<String>,
    /// `None` uses the login of `gh` or `glab`.
    pub token: Option<Variable>,
    pub publish: Publish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ForgeKind {
    GitHub,
    GitLab,
    #[serde(alias = "forgejo")]
    Gitea,
}

/// What the night publishes by itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Publish {
    #[default]
    Never,
    Plan,
    Each,
}

/// The name of a variable, written as `$NAME`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Variable(pub String);

impl TryFrom<String> for Variable {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = text.trim().strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        let is_a_name =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        name.filter(is_a_name).map(|name| Self(name.into())).ok_or(
            "agents can read this file, so name the variable that holds the token, as in \"$GITEA_TOKEN\"",
        )
    }
}

impl From<Variable> for String {
    fn from(Variable(name): Variable) -> Self {
        format!("${name}")
    }
}
