//! One worker's try at a goal, from its briefing to the result or to its abandonment.
//!
//! It owns the starting commit, the baseline, the claim, and all that proves it. `stage.rs` has every transition.
//! It promises that only a claim which passed, on the very diff that was signed, reaches the result.

mod baseline;
mod checking;
mod claim;
mod judge;
mod review;
mod sign_off;
mod stage;
mod trying;

pub(crate) use self::{baseline::*, claim::*, review::Judged, stage::*};
pub(super) use self::{checking::*, judge::judge, review::*, sign_off::*, trying::*};
