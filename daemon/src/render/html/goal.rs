//! One goal: its line in the list, and its proof, diff, output and evidence.

use std::{fs::File, io::Read, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{Markup, html};
use vigil_protocol::status::{GoalReport, GoalStatus, Proof};

use super::{table, with_code, words};
use crate::render::{Renderer, outline};

/// The most of one text, and the largest image, that a page holds.
const TEXT_BYTES: u64 = 96 << 10;
const IMAGE_BYTES: u64 = 4 << 20;

pub(super) fn summary(renderer: &Renderer, status: &GoalStatus, report: Option<&GoalReport>) -> Markup {
    let is_doubted = report.is_some_and(|goal| goal.doubts.iter().any(|doubt| doubt.kind.is_disputed()));
    html! {
        summary {
            span class={ "pill " (status.state) } { (status.state) }
            span .what {
                b { (status.id) } " " (words(&status.title))
                small {
                    @if let Some(waiting) = renderer.waiting(status, false) { (with_code(&waiting)) }
                    @for proof in &status.proof { span .tag.weak[*proof == Proof::SelfVerified] { (proof) } }
                    @if !status.proof.is_empty() && !status.proof.contains(&Proof::Checked) { span .tag.weak { "no check" } }
                    @if is_doubted { span .tag.weak { "check in doubt" } }
                    @if let Some(goal) = report.filter(|_| status.waiting.is_none()) {
                        @if let Some((_, how)) = outline::ending(goal).split_once(", ") { span .tag.weak { (how) } }
                        (outline::diff_size(goal).unwrap_or_default())
                    }
                }
            }
        }
    }
}

pub(crate) fn goal_details(renderer: &Renderer, goal: &GoalReport) -> Markup {
    let mut rows = renderer.goal_rows(goal);
    // These are shown in full below, or in the summary above.
    rows.retain(|row| !["evidence", "it printed", "now", "proof", "changed"].contains(&row.label.as_str()));
    html! {
        (table(&rows))
        @if let Some(output) = &goal.failure { h3 { "Its last failing check printed" } pre { (words(output)) } }
        @for exhibit in &goal.evidence {
            h3 { "Evidence: " code { (words(&exhibit.path)) } }
            @if let Some(quote) = &exhibit.quote { p { "vigil found this in it: " mark { (words(quote)) } } }
            @if let Some(file) = &exhibit.copy.file { (contents(file, false)) } @else { p .quiet { "It is too large to keep. Its SHA-256 is " (exhibit.copy.sha256) } }
        }
        @for run in goal.passed.iter().filter(|run| run.output.bytes > 0) {
            h3 { "Output of " code { (words(&run.command)) } }
            @if let Some(file) = &run.output.file { (contents(file, false)) }
        }
        @if let Some(file) = &goal.diff { h3 { "Diff" } (contents(file, true)) }
    }
}

/// An SVG is shown as an image, where its scripts do not run.
fn contents(file: &Path, is_diff: bool) -> Markup {
    let kind = match file.extension().and_then(|extension| extension.to_str()) {
        Some(kind @ ("png" | "gif" | "webp" | "jpeg")) => Some(kind),
        Some("jpg") => Some("jpeg"),
        Some("svg") => Some("svg+xml"),
        _ => None,
    };
    let (most, mut bytes) = (if kind.is_some() { IMAGE_BYTES } else { TEXT_BYTES }, Vec::new());
    if File::open(file).and_then(|opened| opened.take(most + 1).read_to_end(&mut bytes)).is_err() {
        return html! { p .quiet { "The copy is gone: " (file.display()) } };
    }
    let (is_cut, is_text) = (bytes.len() as u64 > most, kind.is_none() && !bytes.contains(&0));
    let class = |line: &str| match line.get(..2).unwrap_or(line).as_bytes() {
        b"di" | b"in" | b"@@" | b"++" | b"--" => "hunk",
        [b'+', ..] => "add",
        [b'-', ..] => "cut",
        _ => "",
    };
    html! {
        @if let Some(kind) = kind.filter(|_| !is_cut) {
            img alt="The evidence, as an image" src={ "data:image/" (kind) ";base64," (BASE64_STANDARD.encode(&bytes)) };
        } @else if is_diff {
            pre .diff { @for line in words(&String::from_utf8_lossy(&bytes)).lines() { span class=(class(line)) { (line) "\n" } } }
        } @else if is_text {
            pre { (words(&String::from_utf8_lossy(&bytes))) }
        }
        @if is_cut || kind.is_none() && !is_text { p .quiet { "All of it is in " (file.display()) } }
    }
}
