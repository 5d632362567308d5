//! Showing users' text in messages, where it must stay short and on one line.

use std::fmt::{self, Display, Write};

/// Long enough for any Kubernetes label, short enough to keep a warning readable.
const MAX_QUOTED_CHARS: usize = 80;

/// A hint compares a name with at most this many others, where a pod's author can add more.
pub const MAX_HINT_CANDIDATES: usize = 200;

/// Displays text with its control characters escaped.
#[derive(Debug, Clone, Copy)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// Displays text in quotes, escaped and cut to a bounded length.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = truncate(self.0, MAX_QUOTED_CHARS);
        write!(f, "{shown:?}{}", if shown.len() < self.0.len() { "..." } else { "" })
    }
}

/// The first `max_chars` characters of `text`.
pub fn truncate(text: &str, max_chars: usize) -> &str {
    if text.len() <= max_chars {
        return text;
    }
    text.char_indices().nth(max_chars).and_then(|(end, _)| text.get(..end)).unwrap_or(text)
}

/// How far `typed` is from `known`, if it is near enough to be a slip. Letter case is ignored.
pub fn slip_distance(typed: &str, known: &str) -> Option<usize> {
    const MAX_EDITS: usize = 3;
    const MIN_STEM: usize = 3;
    // The work grows with the square of the length, and nobody types a longer name.
    const MAX_BYTES: usize = 100;
    if typed.len().max(known.len()) > MAX_BYTES {
        return None;
    }
    let (typed, known) = (typed.to_lowercase(), known.to_lowercase());
    let length_difference = typed.len().abs_diff(known.len());
    let allowed = (known.len() / 3).clamp(1, MAX_EDITS);
    let edits = (length_difference <= allowed).then(|| strsim::osa_distance(&typed, &known));
    let shares_stem = typed.len().min(known.len()) >= MIN_STEM
        && (typed.starts_with(&known) || known.starts_with(&typed));
    edits.filter(|edits| *edits <= allowed).or(shares_stem.then_some(length_difference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_one_bounded_line() {
        assert_eq!(Quoted("a\n\u{1b}[31m\"").to_string(), r#""a\n\u{1b}[31m\"""#);
        assert_eq!(Quoted(&"é".repeat(500)).to_string(), format!("\"{}\"...", "é".repeat(80)));
        assert_eq!(Printable("a\r\nb é").to_string(), "a\\r\\nb é");
    }

    #[test]
    fn slips_are_near_and_other_words_are_not() {
        assert_eq!(slip_distance("valeu", "value"), Some(1));
        assert_eq!(slip_distance("volume_mounts", "volumeMounts"), Some(1));
        assert_eq!(slip_distance("serviceAccount", "serviceAccountName"), Some(4));
        assert_eq!(slip_distance("tolerations", "annotations"), None);
        assert_eq!(slip_distance("", "env"), None);
        assert_eq!(slip_distance(&"a".repeat(100), &"a".repeat(99)), Some(1));
        assert_eq!(slip_distance(&"a".repeat(101), &"a".repeat(100)), None);
    }
}
