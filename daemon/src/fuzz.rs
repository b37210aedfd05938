//! Seeded texts for the tests of parsers.

/// What trips any parser: line ends, a nul, and characters of several bytes.
const AWKWARD: [&str; 6] = ["\n", "\r\n", "\0", "é", "🙂", "\u{feff}"];

/// Texts that are strung together from a format's own pieces, which `|` divides.
pub(crate) fn texts(pieces: &str) -> impl Iterator<Item = String> {
    let (pieces, mut random) =
        (Vec::from_iter(pieces.split('|').chain(AWKWARD)), fastrand::Rng::with_seed(1));
    let text = move || (0..random.usize(..16)).map(|_| pieces[random.usize(..pieces.len())]).collect();
    std::iter::repeat_with(text).take(3000)
}
