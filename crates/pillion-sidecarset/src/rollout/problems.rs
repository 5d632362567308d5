//! The pods that need attention, for a set's status.

use pillion_core::k8s::image;
use pillion_yaml::text::truncate;

use super::eviction::Eviction;
use super::fit::{Fit, running_image};
use super::fleet::Fleet;
use super::member::Member;
use super::resize::Delay;
use crate::set::PodProblem;

const MAX_PROBLEMS: usize = 20;
/// A message may hold an image's name, which a pod's owner can make long.
pub(super) const MAX_MESSAGE_CHARS: usize = 1000;

type Finder = fn(&Member<'_>, &Fit<'_>) -> Option<String>;

/// The most urgent first.
const KINDS: [(&str, Finder); 8] = [
    ("Failing", failing),
    ("InvalidParameters", invalid),
    ("Unconfirmed", unconfirmed),
    ("WriteRefused", refused),
    ("ResizeDeferred", |member, fit| {
        stranded(member, fit).filter(|_| delay(member) == Some(Delay::Deferred))
    }),
    ("ResizeInfeasible", |member, fit| {
        stranded(member, fit).filter(|_| delay(member) == Some(Delay::Infeasible))
    }),
    ("Stranded", |member, fit| {
        stranded(member, fit).filter(|_| matches!(delay(member), None | Some(Delay::Error)))
    }),
    ("ImageDiffers", edited),
];

/// A problem, with the place of its kind.
pub(super) type Problem = (usize, PodProblem);

pub(super) fn find(pods: &[(Member<'_>, Fit<'_>)]) -> Vec<Problem> {
    let problems = KINDS.into_iter().enumerate().flat_map(|(urgency, (reason, find))| {
        pods.iter().filter_map(move |(member, fit)| {
            let message = truncate(&find(member, fit)?, MAX_MESSAGE_CHARS).to_owned();
            Some((
                urgency,
                PodProblem { pod: member.pod.path(), reason: reason.to_owned(), message },
            ))
        })
    });
    problems.take(MAX_PROBLEMS).collect()
}

impl Fleet<'_> {
    /// Namespaces take turns, so that one team's problems do not hide all others.
    pub(super) fn problems(&self) -> Vec<PodProblem> {
        let all = self.tallies.values().flat_map(|tally| tally.problems.iter().enumerate());
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(turn, (urgency, _))| (*urgency, *turn));
        all.into_iter().take(MAX_PROBLEMS).map(|(_, (_, problem))| problem.clone()).collect()
    }
}

fn failing(member: &Member<'_>, _: &Fit<'_>) -> Option<String> {
    let down = member.surveyed.is_down().then_some(member.pod)?;
    if down.is_unschedulable && member.has_vacancy() {
        return Some("the scheduler finds no node for it".to_owned());
    }
    if let Some(clash) = down.clash(member.recorded, member.clock) {
        return Some(clash.to_string());
    }
    down.containers_of(member.recorded).find_map(|container| {
        let trouble = down.trouble(member.recorded, container, member.clock)?;
        Some(format!("container {} {trouble}", container.name))
    })
}

fn invalid(_: &Member<'_>, fit: &Fit<'_>) -> Option<String> {
    let Fit::Invalid(cause) = fit else { return None };
    Some(format!("its replacement would be refused: {cause}"))
}

fn unconfirmed(member: &Member<'_>, _: &Fit<'_>) -> Option<String> {
    let down = member.surveyed.is_down().then_some(member.pod)?;
    down.containers_of(member.recorded).find_map(|container| {
        let doubt = down.doubt(member.recorded, container, member.clock)?;
        Some(format!("container {} {doubt}", container.name))
    })
}

fn refused(member: &Member<'_>, _: &Fit<'_>) -> Option<String> {
    member.survey.memory.refusal(member.pod).map(str::to_owned)
}

fn delay(member: &Member<'_>) -> Option<Delay> {
    member.recorded.entry.resized_at.and(member.pod.resize_delay)
}

fn stranded(_: &Member<'_>, fit: &Fit<'_>) -> Option<String> {
    let Fit::Stranded { causes, eviction, .. } = fit else { return None };
    let causes = causes.join(", ");
    Some(match eviction {
        Eviction::Spared(obstacle) => format!("{causes}; it is not evicted, because {obstacle}"),
        Eviction::Due | Eviction::Unwanted => causes,
    })
}

fn edited(member: &Member<'_>, fit: &Fit<'_>) -> Option<String> {
    let Fit::Updated = fit else { return None };
    member.spec().parts(member.pod.in_job).find_map(|part| {
        let (name, actual) = (part.name(), running_image(member.pod, part)?);
        (!image::is_reported(part.image(), actual, "")).then(|| {
            format!("container {name} has the image {actual}, which the set did not give it")
        })
    })
}
