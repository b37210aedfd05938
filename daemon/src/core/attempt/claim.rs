//! A claim, and the proof that it gathers.

use vigil_protocol::{
    proof::{Caveat, Change, Doubt, Exhibit, Outcome, Results, Review, Run, Withheld},
    tools::Cleared,
};

use crate::core::{prelude::*, result::Layer};

/// A worker's word that its goal is met, and who has agreed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// Tells a late result from the one that is awaited.
    pub number: u32,
    pub summary: String,
    /// For the goal's commit.
    pub message: Option<String>,
    /// Where it is recorded, if it is being checked a second time.
    pub commit: Option<String>,
    /// The supervisor made it or signed it in solo mode.
    pub solo: bool,
    /// Whether the supervisor has been sent it. A sign-off is of what was shown.
    pub shown: bool,
    pub sign_off: Option<SignOff>,
    /// The [`Commits::change`] that was signed, while it is checked a second time.
    pub signed_change: Option<String>,
    /// The doubts about it once it was signed. A `review` accepts these.
    pub doubts: Vec<Doubt>,
    pub review: Option<Review>,
    pub accepted: Option<Acceptance>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SignOff {
    pub observation: String,
    pub evidence: Vec<Exhibit>,
    pub outcome: Option<Outcome>,
    pub cleared: Vec<Cleared>,
    #[serde(default)]
    pub caveats: Vec<String>,
}

/// The user's word, which needs nobody else's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acceptance {
    pub note: Option<String>,
    pub outcome: Option<Outcome>,
}

/// A claim as it was recorded. Unless it is `overruled`, every agreed command passed on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checked {
    pub passed: Vec<Run>,
    pub results: Vec<Results>,
    /// They ran beside what earlier checks had built or installed, so that is not the last word.
    #[serde(default)]
    pub warm: bool,
    /// Why it would have been sent back, if the user had not accepted it.
    pub overruled: Option<String>,
    /// `None` outside git.
    pub commits: Option<Commits>,
    /// Outside git, what it changes.
    pub changes: Vec<Change>,
    pub diff: Option<PathBuf>,
    /// Empty if no file changed.
    pub diffstat: String,
    /// The files that it deletes, or cuts much from.
    pub removals: Vec<String>,
    /// The files of the user's checkout that changed while it was worked on elsewhere.
    pub strays: Vec<String>,
    /// The tests of a `keep` that failed before the work, and still do.
    #[serde(default)]
    pub still_failing: Vec<String>,
    #[serde(default)]
    pub withheld: Vec<Withheld>,
    pub doubts: Vec<Doubt>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Commits {
    /// The worker's files, as they were when the check ended.
    pub claimed: String,
    /// Where the result stood.
    pub onto: String,
    /// The top of the result with the claim in it, on which the checks ran, and the layers that this changes.
    pub merged: String,
    pub layers: Vec<Layer>,
    /// Where the diff starts: the result without any change of this goal's.
    pub since: String,
    /// A hash of the diff's added and removed lines, which other goals' work leaves as it is.
    pub change: String,
}

impl Claim {
    pub(super) fn unsigned(&self) -> Self {
        let Self { number, summary, message, solo, .. } = self.clone();
        Self { number, summary, message, solo, ..Self::default() }
    }

    pub(crate) fn is_vouched_for(&self) -> bool {
        self.sign_off.is_some() || self.accepted.is_some()
    }

    /// What its judges say that the user should know.
    pub(crate) fn caveats(&self) -> Vec<Caveat> {
        let signed = self.sign_off.iter().map(|sign_off| (Supervisor, &sign_off.caveats));
        let reviewed = self.review.iter().map(|review| (review.reviewer, &review.caveats));
        let each = signed
            .chain(reviewed)
            .flat_map(|(by, texts)| texts.iter().map(move |text| Caveat { by, text: text.clone() }));
        each.collect()
    }

    /// How the sign-off says that this `unmet` item was mended.
    pub(crate) fn signed(&self, item: usize) -> Option<&str> {
        Some(&self.sign_off.as_ref()?.cleared.iter().find(|cleared| cleared.item == item)?.how)
    }

    /// What clears this `unmet` item, once the claim is done.
    pub(crate) fn clears(&self, item: usize) -> Option<String> {
        let signed = self.signed(item).map(|how| format!("the supervisor says: {how}"));
        let reviewer = self.review.as_ref().map(|review| review.reviewer);
        let reviewed = reviewer.map(|name| format!("{name} accepted the goal with it in view"));
        signed.or(reviewed).or(self.accepted.as_ref().map(|_| "you accepted the goal".into()))
    }
}
