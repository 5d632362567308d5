//! A revision whose sidecars have been ready in none of its pods is not `Complete`, even if they
//! never exit: a probe may fail, a volume may not mount, or no node may have room.

use pillion_core::k8s::pod::List;

use super::fleet::Fleet;
use super::member::Member;
use super::pod::{Container, Run, Stage};
use crate::set::State;

/// What one namespace's updated pods show.
#[derive(Default)]
pub(super) struct FirstStart {
    has_ready_sidecar: bool,
    /// The path of a pod whose sidecar is not ready, and why, if that is known.
    waiting: Option<String>,
    /// Whether one of those has had the whole deadline.
    is_overdue: bool,
}

impl FirstStart {
    pub(super) fn new(updated: &[Member<'_>]) -> Self {
        let mut start = Self::default();
        for Member { target, pod, recorded, clock, .. } in updated {
            let is_ready = |own: &Container| matches!(own.run, Run::Ready { .. });
            let is_init =
                |own: &Container| own.list == List::InitContainers && own.run == Run::Quiet;
            let has_started =
                pod.stage >= Stage::Running || pod.containers_of(recorded).any(is_ready);
            if pod.ready_since.is_some()
                || has_started
                    && pod.suspected_clash(recorded).is_none()
                    && pod.containers_of(recorded).all(|own| is_ready(own) || is_init(own))
            {
                return Self { has_ready_sidecar: true, ..Self::default() };
            }
            if !pod.has_own_fault && (pod.stage != Stage::Unscheduled || pod.is_unschedulable) {
                let since = recorded.entry.last_write_at().unwrap_or(pod.created);
                let cause = if pod.is_unschedulable { ", which fits on no node" } else { "" };
                start.waiting.get_or_insert_with(|| pod.path() + cause);
                start.is_overdue |= clock.is_past(since, target.deadline());
            }
        }
        start
    }
}

impl Fleet<'_> {
    /// The reason and the detail for the status, while the revision has yet to work in any pod.
    pub(super) fn first_start(&self, state: &State) -> Option<(&'static str, String)> {
        let is_unproven =
            state.probation.as_ref().is_some_and(|probation| probation.until.is_none())
                && !self.any(|tally| tally.first_start.has_ready_sidecar);
        let mut waiting =
            self.tallies.values().filter_map(|tally| tally.first_start.waiting.as_ref());
        let pod = waiting.next().filter(|_| is_unproven)?;
        Some(if self.any(|tally| tally.first_start.is_overdue) {
            ("Failed", format!("; its sidecars have been ready in no pod; see {pod}"))
        } else {
            ("Upgrading", format!("; waiting for its sidecars to be ready in a pod, such as {pod}"))
        })
    }
}
