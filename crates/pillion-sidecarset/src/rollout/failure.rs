//! Whether a revision has failed: its sidecars do not start, or exit with errors, in most pods.
//!
//! A revision is judged only during its probation. That lasts while it is rolled out, and for ten
//! minutes more. A later failure is no fault of the rollout.

use std::collections::{BTreeMap, BTreeSet};

use pillion_core::k8s::image;
use pillion_yaml::text::truncate;

use super::blame;
use super::clock::Clock;
use super::fit::running_image;
use super::fleet::Fleet;
use super::member::Member;
use super::pod::{Container, Failure, Pod, RecordedSidecar, Run, Stage};
use super::problems::MAX_MESSAGE_CHARS;
use super::vacancies::Workloads;
use crate::set::{Owner, Probation, State};

pub(super) const PROBATION_SECONDS: i64 = 600;
/// In a new pod, a sidecar may exit until its application listens. The kubelet makes this many
/// restarts within about half a minute.
const START_UP_RESTARTS: u32 = 3;
/// They are stored in an annotation.
const MAX_BROKEN_WORKLOADS: usize = 200;

impl Pod {
    /// How a sidecar has failed, in words. An exit counts if `is_recent` says so of its time, unless
    /// a write caused it.
    fn failure(
        &self,
        recorded: &RecordedSidecar,
        is_recent: impl Fn(i64) -> bool,
        clock: &Clock,
    ) -> Option<String> {
        if let Some(clash) = self.clash(recorded, clock)
            && is_recent(clash.exited_at)
        {
            return Some(clash.to_string());
        }
        let works = |container: &&Container| container.slot.is_none_or(|slot| slot.is_working);
        self.containers_of(recorded).filter(works).find_map(|container| {
            let what = match (&container.run, container.failure.as_deref()) {
                (Run::CannotPull, _) => format!("cannot pull {}", container.image),
                // What it waits for, such as a provided ConfigMap, may be on its way.
                (Run::Failed(reason), Some(Failure::CannotStart | Failure::LacksObject))
                    if self.is_late(recorded, clock) =>
                {
                    format!("cannot start ({reason})")
                }
                (_, Some(Failure::Exited { was_brief: true, .. }))
                    if recorded.entry.last_write_at().is_none()
                        && container.restarts < START_UP_RESTARTS =>
                {
                    return None;
                }
                (_, Some(Failure::Exited { id, at, code, .. }))
                    if is_recent(*at) && is_present_image(recorded, container, id, *at) =>
                {
                    format!("exited with code {code}")
                }
                _ => return None,
            };
            Some(format!("container {} {what}", container.name))
        })
    }

    /// What a probation knows it by.
    fn workload_uid(&self) -> &str {
        self.controller_uid().unwrap_or(&self.uid)
    }

    /// Whether a sidecar exited soon after its start, and runs now.
    fn has_recovered(&self, recorded: &RecordedSidecar) -> bool {
        self.containers_of(recorded).any(|container| {
            let was_brief = matches!(
                container.failure.as_deref(),
                Some(Failure::Exited { was_brief: true, .. })
            );
            was_brief && !container.is_broken() && recorded.entry.last_write_at().is_none()
        })
    }

    /// Whether a sidecar is unready now, or has failed of late.
    pub(super) fn is_unwell(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        self.ready_since.is_none() || self.has_failed_lately(recorded, clock)
    }

    pub(super) fn has_failed_lately(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        self.failure(recorded, |at| !clock.is_past(at, PROBATION_SECONDS), clock).is_some()
    }
}

/// Whether the instance `id`, which exited `at` that time, had the image that its container has now.
fn is_present_image(recorded: &RecordedSidecar, container: &Container, id: &str, at: i64) -> bool {
    match recorded.entry.write_to(&container.name) {
        // The kubelet may have started the image before this one, and then stopped it.
        Some(write) if write.was_starting => {
            id != write.old_id && id == &*container.id && container.shows_image
        }
        Some(write) => id != write.old_id,
        None => recorded.entry.last_write_at().is_none_or(|written_at| at > written_at),
    }
}

/// What one namespace's pods say of the target revision.
#[derive(Default)]
pub(super) struct Evidence {
    /// The pods that count for it or against it.
    judged: usize,
    failed: usize,
    /// Whether one of those cannot have failed of itself.
    is_conclusive: bool,
    /// The first of those, and how it failed.
    first_failure: Option<String>,
    /// The workloads whose new pods prove nothing, because they would fail at the fallback too.
    broken_workloads: BTreeSet<String>,
    /// The workloads in which the rollout has broken a pod, by UID.
    pub(super) failed_workloads: BTreeMap<String, Owner>,
    /// Whether some pod has it recorded.
    is_present: bool,
}

impl Evidence {
    pub(super) fn new<'a>(
        members: impl Iterator<Item = &'a Member<'a>>,
        updated: &[Member<'_>],
        workloads: &Workloads,
    ) -> Self {
        let broken = members.filter(|member| member.shows_broken_workload(workloads));
        let broken_workloads = broken.map(|member| member.pod.workload_uid().to_owned()).collect();
        let mut evidence = Self { broken_workloads, ..Self::default() };
        for member in updated {
            let Member { target, pod, recorded, clock, .. } = *member;
            let was_broken = blame::went_back_while_down(target, pod, recorded);
            if pod.has_failed_in(recorded, clock)
                && !was_broken
                && !blame::lacks_old_object(target, pod, recorded)
                && member.is_awaited()
                && evidence.includes(member)
            {
                evidence
                    .failed_workloads
                    .extend(pod.owner().map(|owner| (owner.uid.clone(), owner)));
            }
            let has_revision = recorded.entry.revision == target.sidecar.revision();
            evidence.is_present |= has_revision;
            let is_witness = has_revision && !member.is_decided_by_values();
            let Some(since) = target.began_at().filter(|_| is_witness) else { continue };
            // A pod that was down before cannot count against the revision, but counts for it once it works.
            if !pod.is_unwell(recorded, clock) || evidence.includes(member) {
                evidence.judged += 1;
                if let Some(cause) = pod.failure(recorded, |at| at >= since, clock) {
                    evidence.failed += 1;
                    evidence.is_conclusive |= !member.may_have_failed_of_itself();
                    let cause = truncate(&cause, MAX_MESSAGE_CHARS);
                    evidence
                        .first_failure
                        .get_or_insert_with(|| format!("in {}, {cause}", pod.path()));
                }
            }
        }
        evidence
    }

    /// Whether a pod can count against its revision.
    pub(super) fn includes(&self, member: &Member<'_>) -> bool {
        let Member { target, pod, recorded, .. } = *member;
        let is_of_broken_workload = target.state().probation.as_ref().is_some_and(|probation| {
            [&probation.broken_workloads, &self.broken_workloads]
                .iter()
                .any(|all| all.contains(pod.workload_uid()))
        });
        // The record of an older pod may claim a revision that the pod never got.
        let has_revision = || {
            target.began_at().is_none_or(|began_at| pod.created >= began_at)
                || member.spec().parts(pod.in_job).all(|part| {
                    running_image(pod, part)
                        .is_some_and(|running| image::is_same(running, part.image()))
                })
        };
        pod.stage != Stage::Unscheduled
            && !recorded.entry.was_down
            && !member.is_decided_by_values()
            && (!recorded.entry.writes.is_empty() || !is_of_broken_workload && has_revision())
    }
}

impl Member<'_> {
    fn shows_broken_workload(&self, workloads: &Workloads) -> bool {
        let Self { target, pod, recorded, clock, .. } = *self;
        if target.state().has_fallback(&recorded.entry.revision) {
            let workload = || pod.controller_uid().and_then(|uid| workloads.get(uid));
            return pod.has_recovered(recorded)
                || pod.has_failed_in(recorded, clock)
                    && workload().is_some_and(|workload| workload.available == 0);
        }
        blame::lacks_old_object(target, pod, recorded)
    }

    /// For a pod that has failed: whether its own team may be the cause. A rollout has seen a pod
    /// work before it upgraded or evicted it, and knows nothing of any other.
    fn may_have_failed_of_itself(&self) -> bool {
        let Self { target, pod, recorded, .. } = *self;
        let is_new = recorded.entry.writes.is_empty() && !self.has_vacancy();
        is_new && pod.containers_of(recorded).all(|own| own.run != Run::CannotPull)
            || blame::lacks_old_object(target, pod, recorded)
    }
}

impl Fleet<'_> {
    /// Why the target revision has failed, if it has.
    pub(super) fn failure(&self) -> Option<String> {
        let is_confirmed = self.any(|tally| tally.evidence.is_conclusive)
            || self.sum(|tally| (tally.evidence.failed > 0).into()) > 1
            || self.sum(|tally| (tally.pods > tally.in_later_stage).into()) == 1;
        self.suspected_failure().filter(|_| is_confirmed)
    }

    /// The same, even if one team may be the cause.
    pub(super) fn suspected_failure(&self) -> Option<String> {
        let first =
            self.tallies.values().find_map(|tally| tally.evidence.first_failure.as_ref())?;
        let (failed, all) =
            (self.sum(|tally| tally.evidence.failed), self.sum(|tally| tally.evidence.judged));
        self.most(|tally| tally.evidence.failed, |tally| tally.evidence.judged)
            .then(|| format!("failed in {failed} of {all} pods that got it: {first}"))
    }

    /// Stores the broken workloads, because the pods that show it may be replaced.
    pub(super) fn note_broken_workloads(&self, state: &mut State) {
        let Some(Probation { broken_workloads, .. }) = &mut state.probation else { return };
        for uid in self.tallies.values().flat_map(|tally| &tally.evidence.broken_workloads) {
            if broken_workloads.len() < MAX_BROKEN_WORKLOADS && !broken_workloads.contains(uid) {
                broken_workloads.insert(uid.clone());
            }
        }
    }

    /// Sets the end of the probation, once the rollout stands still and some pod has run the revision.
    pub(super) fn schedule_probation(&self, state: &mut State, goes_on: bool) {
        let Some(probation) = &mut state.probation else { return };
        let has_run = !self.target.is_untried(self.target.sidecar.revision())
            && self.any(|tally| tally.evidence.is_present);
        if goes_on {
            probation.until = None;
        } else if probation.until.is_none() && has_run {
            probation.until = Some(self.world.now.saturating_add(PROBATION_SECONDS));
        }
    }
}
