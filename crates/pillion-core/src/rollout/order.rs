//! The order in which pods are upgraded.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};

use super::Member;
use super::pod::Pod;
use crate::set::Set;

/// Sorts `candidates`, which are places in `members`. It is worked out afresh at each pass, and
/// gives the same order for the pods that are left.
pub(super) fn sort(candidates: &mut Vec<usize>, members: &[Member<'_>], set: &Set) {
    let strategy = &set.policy.update_strategy;
    candidates.sort_by_cached_key(|place| {
        let Member { pod, held, .. } = members.get(*place)?;
        let weights =
            set.weights.iter().filter(|(_, selector)| selector.matches(|key| pod.label(key)));
        let mut keys = strategy.priority_strategy.order_priority.iter().enumerate();
        let ordered = keys.find_map(|(rank, term)| {
            Some((rank, Reverse(trailing_number(pod.label(&term.ordered_key)?))))
        });
        let restarts = pod.containers_of(held).map(|it| it.restarts).max();
        // Those that have the least to lose go first.
        let worth =
            (pod.stage, pod.ready_since.map(Reverse), Reverse(restarts), Reverse(pod.created));
        Some((Reverse(weights.map(|it| it.0).sum::<u32>()), ordered, worth))
    });

    let mut terms = BTreeSet::new();
    for term in &strategy.scatter_strategy {
        let values = members.iter().filter_map(|it| it.pod.label(&term.key));
        terms.extend(
            values
                .filter(|value| term.value == "*" || *value == term.value)
                .map(|value| (&*term.key, value)),
        );
    }
    let has = |pod: &Pod, (key, value): (&str, &str)| pod.label(key) == Some(value);
    let mut terms: Vec<_> = terms
        .into_iter()
        .map(|term| (members.iter().filter(|it| has(it.pod, term)).count(), term))
        .collect();
    terms.sort_by_key(|(count, _)| Reverse(*count));
    for (count, term) in terms {
        let is_alike = |place: &usize| members.get(*place).is_some_and(|it| has(it.pod, term));
        *candidates = scatter(candidates, is_alike, count, members.len() - count);
    }
}

/// Spaces the pods that are alike evenly from the start of the whole rollout to its end.
fn scatter(
    candidates: &[usize],
    is_alike: impl Fn(&usize) -> bool,
    all_alike: usize,
    all_others: usize,
) -> Vec<usize> {
    if all_alike < 2 {
        return candidates.to_vec();
    }
    let (mut alike, mut others): (VecDeque<usize>, VecDeque<usize>) =
        candidates.iter().partition(|it| is_alike(it));
    let next = || {
        let (alike_done, others_done) = (all_alike - alike.len(), all_others - others.len());
        let is_due = others_done * (all_alike - 1) >= alike_done * all_others;
        if is_due { alike.pop_front().or_else(|| others.pop_front()) } else { others.pop_front() }
    };
    std::iter::from_fn(next).collect()
}

fn trailing_number(text: &str) -> u64 {
    let head = text.trim_end_matches(|c: char| c.is_ascii_digit());
    text.strip_prefix(head).and_then(|digits| digits.parse().ok()).unwrap_or_default()
}
