//! Kubernetes' label selectors.

use std::str::FromStr;

use crate::syntax::{LABEL_KEY, LABEL_VALUE};
use crate::text::Quoted;

/// Requirements on labels, all of which must hold. Parse it from what `kubectl --selector` takes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Selector {
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Selector {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Whether it selects the object whose labels `label` looks up.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.requirements.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed =
                |value| values.as_ref().is_none_or(|values| values.iter().any(|it| it == value));
            label(key).is_some_and(is_listed) != *is_negated
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let terms = text.split(|character| {
            in_list = character == '(' || (in_list && character != ')');
            character == ',' && !in_list
        });
        Ok(Self { requirements: terms.map(str::trim).map(requirement).collect::<Result<_, _>>()? })
    }
}

fn requirement(term: &str) -> Result<Requirement, String> {
    let (key, values, is_negated) = split(term).ok_or_else(|| {
        format!(
            "{} is none of key, !key, key=value, key!=value, key in (a,b) and key notin (a,b)",
            Quoted(term)
        )
    })?;
    LABEL_KEY.check(key)?;
    values.iter().flatten().try_for_each(|value| LABEL_VALUE.check(value))?;
    let values = values.map(|values| values.into_iter().map(str::to_owned).collect());
    Ok(Requirement { key: key.to_owned(), values, is_negated })
}

/// The key, the values, and whether the term is negated.
fn split(term: &str) -> Option<(&str, Option<Vec<&str>>, bool)> {
    if let Some((head, list)) = term.split_once('(') {
        let values = Some(list.strip_suffix(')')?.split(',').map(str::trim).collect());
        return match head.split_whitespace().collect::<Vec<_>>().as_slice() {
            [key, operator @ ("in" | "notin")] => Some((key, values, *operator == "notin")),
            _ => None,
        };
    }
    for operator in ["!=", "==", "="] {
        if let Some((key, value)) = term.split_once(operator) {
            return Some((key.trim(), Some(vec![value.trim()]), operator == "!="));
        }
    }
    let key = term.strip_prefix('!').unwrap_or(term).trim();
    (!key.is_empty() && !key.contains(' ')).then_some((key, None, term.starts_with('!')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_selects_as_in_kubernetes() {
        let labels = [("team", "shop"), ("example.com/empty", "")];
        let label = |key: &str| labels.iter().find(|it| it.0 == key).map(|it| it.1);
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(label);
        let holding = [
            "",
            "team",
            "!other",
            "team=shop",
            " team == shop ",
            "team!=bank",
            "other!=x",
            "team in (bank, shop),!other",
            "other notin(a,b)",
            "example.com/empty=",
            "example.com/empty in ()",
        ];
        let failing =
            ["other", "!team", "team=Shop", "team notin (a,shop)", "team,other", "other="];
        assert_eq!(holding.iter().find(|text| !selects(text)), None);
        assert_eq!(failing.iter().find(|text| selects(text)), None);
    }

    #[test]
    fn a_malformed_term_is_named() {
        for (text, message) in [
            ("a,", r#""" is none of key"#),
            ("a in (b", r#""a in (b" is none of key"#),
            ("a In (b)", r#""a In (b)" is none of key"#),
            ("a: b", r#""a: b" is none of key"#),
            ("a=b c", r#""b c" is not a valid label value"#),
            ("!a=b", r#""!a" is not a valid label key"#),
        ] {
            let error = text.parse::<Selector>().unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
