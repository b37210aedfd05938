//! The few answers that are a plain yes or no. Anything longer is somebody's words, and grants nothing.

pub(super) fn is_yes(answer: &str) -> bool {
    is_one_of(
        answer,
        &[
            "y",
            "yes",
            "ok",
            "okay",
            "allow",
            "allow it",
            "allow once",
            "accept",
            "accept it",
            "add",
            "add it",
        ],
    )
}

pub(super) fn is_no(answer: &str) -> bool {
    is_one_of(answer, &["n", "no", "deny", "reject", "send it back", "leave it out"])
}

fn is_one_of(answer: &str, words: &[&str]) -> bool {
    words.contains(&answer.trim().trim_end_matches(['.', '!']).to_lowercase().as_str())
}
