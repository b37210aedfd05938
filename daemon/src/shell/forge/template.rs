//! A pull request's body: the project's template, with vigil's two parts under the headings that they fit.
//!
//! Each part stands between two marks. Only what is between them is ever written again, so a person's edits stay.

use vigil_protocol::text;

use crate::git::Git;

const PLACES: [&str; 6] = [
    ".github/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];
/// Each part's name, and how the words of a heading that it fits begin.
const PARTS: [(&str, &[&str]); 2] = [
    ("summary", &["summary", "descri", "what", "change", "overview"]),
    ("proof", &["test", "verif", "validat", "proof"]),
];
/// GitHub takes 65,536 characters in all.
const PART_BYTES: usize = 20_000;

/// Empty if the project has none.
pub(super) fn find(git: &Git, commit: &str) -> String {
    let files = git.entries(commit).unwrap_or_default();
    let file = PLACES.iter().find_map(|place| files.keys().find(|path| path.eq_ignore_ascii_case(place)));
    let bytes = file.and_then(|path| git.blob(&format!("{commit}:{path}"), PART_BYTES as u64).ok());
    bytes.and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default()
}

fn marks(name: &str) -> [String; 2] {
    [format!("<!-- vigil: {name} -->"), format!("<!-- vigil: end of {name} -->")]
}

pub(super) fn fill(template: &str, summary: &str, proof: &str) -> String {
    let (mut lines, mut unplaced) = (Vec::new(), Vec::from(PARTS));
    let mut is_in_comment = false;
    for line in template.lines() {
        lines.push(line.to_owned());
        let heading = line.to_lowercase();
        let has_one_of = |starts: &[&str]| {
            heading
                .split(|c: char| !c.is_alphabetic())
                .any(|word| starts.iter().any(|start| word.starts_with(start)))
        };
        let is_a_heading = line.starts_with('#') && !is_in_comment && !has_one_of(&["type", "checklist"]);
        if let Some(index) = unplaced.iter().rposition(|(_, starts)| is_a_heading && has_one_of(starts)) {
            lines.push(marks(unplaced.remove(index).0).concat());
        }
        is_in_comment = line
            .rfind("<!--")
            .map_or(is_in_comment && !line.contains("-->"), |at| !line[at..].contains("-->"));
    }
    for (name, _) in unplaced {
        match name {
            "summary" => lines.insert(0, marks(name).concat() + "\n"),
            _ => lines.push(format!("\n## How it was proven\n{}", marks(name).concat())),
        }
    }
    refresh(&lines.join("\n"), summary, proof)
}

pub(super) fn refresh(body: &str, summary: &str, proof: &str) -> String {
    PARTS.iter().zip([summary, proof]).fold(body.to_owned(), |body, ((name, _), words)| {
        let [start, end] = marks(name);
        let around =
            body.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)));
        around.map_or(body.clone(), |(before, after)| {
            format!("{before}{start}\n\n{}\n\n{end}{after}", text::head(words, PART_BYTES))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &str) -> String {
        body.lines()
            .filter(|line| !line.is_empty() && !line.starts_with("<!-- vigil"))
            .collect::<Vec<_>>()
            .join("|")
    }

    #[test]
    fn each_part_goes_under_its_heading_and_no_box_is_ticked() {
        for (template, body) in [
            ("", "S|## How it was proven|P"),
            (
                "## Type of change\r\n- [ ] Fix\r\n## Description\r\n## How has this change been tested?",
                "## Type of change|- [ ] Fix|## Description|S|## How has this change been tested?|P",
            ),
            (
                "<!--\n# Tests\n-->\n- [ ] I added tests",
                "S|<!--|# Tests|-->|- [ ] I added tests|## How it was proven|P",
            ),
        ] {
            assert_eq!(read(&fill(template, "S", "P")), body);
        }
    }

    #[test]
    fn a_persons_edits_outlast_a_refresh() {
        let edited = format!("Mine.\n{}", fill("", "S", "P"));
        assert_eq!(read(&refresh(&edited, "S2", "P2")), "Mine.|S2|## How it was proven|P2");
        assert_eq!(refresh("All mine.", "S2", "P2"), "All mine.");
    }

    #[test]
    fn any_template_gets_each_part_once() {
        for template in crate::fuzz::texts("## Summary|## Testing|# |<!--|-->|- [ ] |What| ") {
            let body = refresh(&fill(&template, "§0", "¶0"), "§1", "¶1");
            assert_eq!(["§", "¶", "§1", "¶1"].map(|part| body.matches(part).count()), [1; 4], "{template:?}");
        }
    }
}
