//! Damages texts at random, for fuzzing.

use std::env;

/// What parsers treat specially, and what makes numbers overflow.
const TOKENS: [&str; 52] = [
    "\n",
    "\r\n",
    "\r",
    "\t",
    " ",
    "  ",
    "- ",
    ": ",
    "? ",
    ",",
    "#",
    " # c",
    "{",
    "}",
    "[",
    "]",
    "{}",
    "[]",
    "\"",
    "'",
    "\\",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "|",
    "|+",
    ">-",
    "\n---\n",
    "\n...\n",
    "null",
    "~",
    "true",
    "0",
    "-1",
    "1e400",
    "9223372036854775807",
    "170141183460469231731687303715884105727",
    "0.0000000000000000001",
    "Ei",
    "%",
    "/",
    "*",
    "(",
    ")",
    "max(",
    " in ",
    "!=",
    "é😀",
    "\u{FEFF}",
    "\u{2028}",
    "\\ud800",
];

/// Calls `check` with damaged copies of the `seeds`: `cases` of them, or as many as `FUZZ_CASES`
/// says. `FUZZ_SEED` gives other copies. If `check` panics, the copy is printed.
pub fn fuzz(seeds: &[&str], cases: u64, mut check: impl FnMut(&[u8])) {
    let setting =
        |name, default| env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(default);
    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED", 1));
    for seed in
        seeds.iter().cycle().take(setting("FUZZ_CASES", cases).try_into().unwrap_or(usize::MAX))
    {
        let mut copy = Suspect(seed.as_bytes().to_vec());
        for _ in 0..random.u8(1..4) {
            damage(&mut copy.0, &mut random);
        }
        check(&copy.0);
    }
}

fn damage(text: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let pick = |random: &mut fastrand::Rng| {
        let at = random.usize(..=text.len());
        let (before, after) = text.split_at(at);
        // A whole word or line is more often still well-formed, and so gets further.
        let ends: fn(&u8) -> bool = match random.u8(..4) {
            0 => return at..at,
            1 => |byte| *byte == b'\n',
            _ => |byte| b" \n,:{}[]\"".contains(byte),
        };
        before.iter().rposition(ends).map_or(0, |it| it + 1)
            ..at + after.iter().position(ends).unwrap_or(after.len())
    };
    let (target, source) = (pick(random), pick(random));
    let replacement = match random.u8(..10) {
        0 => Vec::new(),
        1 => vec![random.u8(..)],
        2..5 => text.get(source).unwrap_or_default().to_vec(),
        _ => random.choice(TOKENS).unwrap_or_default().into(),
    };
    text.splice(target, replacement);
}

struct Suspect(Vec<u8>);

impl Drop for Suspect {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the input: {:?}", String::from_utf8_lossy(&self.0));
        }
    }
}
