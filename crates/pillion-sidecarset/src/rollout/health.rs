//! Decides whether a pod is available.
//!
//! A container with no probe never looks unready, and a pod's status lags behind a write. So a pod
//! is unavailable from the write until its container has a new ID and is ready.
//!
//! Two cases need a wait before a ready container is trusted. After a retag, the runtime may report
//! the image under its old name. And while a kubelet pulls an image, it goes on reporting the
//! container that it has stopped as ready. That second doubt arises when the right image shows
//! under the old ID, or when two of these hold: the status names another image, the container
//! started before the write, or an earlier image may have been starting at the write.
//!
//! Two signals end a wait early: a container that began after its kubelet had reported the present
//! spec, and a retagged image that another pod has already outlasted the wait with.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use pillion_core::k8s::pod::List;
use pillion_core::k8s::port_clash::PortClash;

use super::clock::Clock;
use super::pod::{Container, Pod, RecordedSidecar, Run};

/// How long a pull can keep a kubelet from reporting. containerd ends a stalled pull after this
/// time.
const PULL_SECONDS: i64 = 300;
/// How long a revision must run in one pod. A container that exits at once is first reported ready.
pub(super) const TRIAL_SECONDS: i64 = 5;

/// An image as a spec names it, and the ID under which nodes report it.
pub(super) type Retag = (Arc<str>, Box<str>);

/// What a ready container's status says of whether it has the image of its spec.
#[derive(PartialEq)]
enum Evidence {
    Certain,
    /// The container started after the only write, but the runtime reports the image under another
    /// name.
    Retag,
    /// The status may describe a container that the kubelet has stopped since.
    Doubtful,
    Against,
}

/// The time at which something that began at `since` has lasted `seconds`. Timestamps are rounded
/// down, so one second is added.
pub(super) fn after(since: i64, seconds: i64) -> i64 {
    if seconds == 0 { since } else { since.saturating_add(seconds + 1) }
}

impl Container {
    /// Whether this is the idle container of a hot-upgrade pair.
    pub(super) fn is_idle(&self) -> bool {
        self.slot.is_some_and(|slot| slot.version == 0)
    }

    pub(super) fn is_broken(&self) -> bool {
        !matches!(self.run, Run::Quiet | Run::Ready { .. })
    }
}

impl Pod {
    /// Returns `None` unless the container is ready and has been given a new image.
    fn evidence(&self, recorded: &RecordedSidecar, container: &Container) -> Option<Evidence> {
        let (Run::Ready { since }, name) = (&container.run, &*container.name) else { return None };
        let write = recorded.entry.write_to(name)?;
        let (is_new, start_delay) =
            (*container.id != *write.old_id, since.saturating_sub(write.at));
        let is_early = start_delay < 0;
        // A container that starts long after the write cannot have the earlier image.
        let is_overtaken = write.was_starting && start_delay <= self.restart_seconds_with_pull();
        Some(match (is_new, container.shows_image) {
            (true, _) if container.is_confirmed => Evidence::Certain,
            // An early start alone may only mean that the node's clock is slow.
            (true, true) if !(is_overtaken && is_early) => Evidence::Certain,
            (true, false) if !(is_overtaken || is_early) => {
                if container.has_proven_retag {
                    Evidence::Certain
                } else {
                    Evidence::Retag
                }
            }
            // The right image under the old container ID means that the upgrade was undone, perhaps
            // before the kubelet saw it.
            (true, _) | (false, true) => Evidence::Doubtful,
            (false, false) => Evidence::Against,
        })
    }

    /// The retags that a sidecar's containers have been trusted with.
    pub(super) fn proven_retags<'a>(
        &'a self,
        recorded: &'a RecordedSidecar,
        clock: &'a Clock,
    ) -> impl Iterator<Item = Retag> {
        self.containers_of(recorded).filter_map(move |container| {
            let id = container.other_image_id.as_ref()?;
            let is_trusted = clock.has_reached(self.renewed_at(recorded, container)?);
            is_trusted.then(|| (Arc::clone(&container.image), Box::clone(id)))
        })
    }

    fn restart_seconds_with_pull(&self) -> i64 {
        self.restart_seconds.saturating_add(PULL_SECONDS)
    }

    /// The time from which a container counts as ready with the image of its spec. It may lie in
    /// the future.
    pub(super) fn renewed_at(
        &self,
        recorded: &RecordedSidecar,
        container: &Container,
    ) -> Option<i64> {
        let Run::Ready { since } = container.run else { return None };
        let Some(evidence) = self.evidence(recorded, container) else {
            return container.shows_image.then_some(since);
        };
        let wait = self.wait_after(&evidence)?;
        Some(since.max(recorded.entry.last_write_at().unwrap_or_default()).saturating_add(wait))
    }

    fn wait_after(&self, evidence: &Evidence) -> Option<i64> {
        match evidence {
            Evidence::Certain => Some(0),
            Evidence::Retag => Some(self.restart_seconds),
            Evidence::Doubtful => Some(self.restart_seconds_with_pull()),
            Evidence::Against => None,
        }
    }

    /// The longest time, in seconds, for which Pillion's own waits keep a ready container
    /// unavailable.
    pub(super) fn caution(&self, recorded: &RecordedSidecar, container: &Container) -> Option<i64> {
        let Run::Ready { .. } = container.run else { return None };
        let wait = match self.evidence(recorded, container) {
            // It may be the very container whose wait gave the proof.
            Some(Evidence::Certain) if container.has_proven_retag => self.restart_seconds,
            Some(evidence) => self.wait_after(&evidence)?,
            None => 0,
        };
        Some(after(wait, TRIAL_SECONDS))
    }

    /// The time at which all the upgraded containers count as ready, and have stayed so for
    /// `min_ready`.
    pub(super) fn settled_at(&self, recorded: &RecordedSidecar, min_ready: i64) -> Option<i64> {
        let mut latest = i64::MIN;
        for container in self.containers_of(recorded) {
            if container.slot.is_some_and(|slot| !slot.is_working && slot.version != 0) {
                return None;
            }
            if recorded.entry.write_to(&container.name).is_some() {
                let soak = if container.is_idle() { 0 } else { min_ready };
                latest = latest.max(after(self.renewed_at(recorded, container)?, soak));
            }
        }
        Some(latest)
    }

    /// Whether this pod proves that its revision of the sidecar keeps running.
    pub(super) fn has_passed_trial(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        let has_lasted = |container: &Container| {
            let since = match container.run {
                _ if recorded.entry.write_to(&container.name).is_some() => {
                    self.renewed_at(recorded, container)
                }
                Run::Ready { since } => Some(since),
                // In a ready pod, any other container is an init container that has finished.
                _ => return true,
            };
            since.is_some_and(|since| clock.has_reached(after(since, TRIAL_SECONDS)))
        };
        // An application that the sidecar breaks is ready for a moment at each of its restarts.
        self.ready_since.is_some_and(|since| clock.has_reached(after(since, TRIAL_SECONDS)))
            && self.containers_of(recorded).filter(|container| !container.is_idle()).all(has_lasted)
    }

    pub(super) fn is_in_flight(
        &self,
        recorded: &RecordedSidecar,
        min_ready: i64,
        clock: &Clock,
    ) -> bool {
        self.settled_at(recorded, min_ready).is_none_or(|at| !clock.has_reached(at))
    }

    /// When it became available or will, as far as one sidecar is concerned.
    pub(super) fn available_at(&self, recorded: &RecordedSidecar, min_ready: i64) -> Option<i64> {
        let (ready_since, settled_at) = (self.ready_since?, self.settled_at(recorded, min_ready)?);
        // A new image may break the application and not itself.
        let is_soaking = |container: &Container| {
            !container.is_idle() && recorded.entry.write_to(&container.name).is_some()
        };
        let soaks = min_ready > 0 && self.containers_of(recorded).any(is_soaking);
        Some(if soaks { settled_at.max(after(ready_since, min_ready)) } else { settled_at })
    }

    pub(super) fn is_available(
        &self,
        recorded: &RecordedSidecar,
        min_ready: i64,
        clock: &Clock,
    ) -> bool {
        self.available_at(recorded, min_ready).is_some_and(|at| clock.has_reached(at))
    }

    /// Whether the kubelet has had its time to act on the last write, or else to start the pod.
    pub(super) fn is_late(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        clock.is_past(recorded.entry.last_write_at().unwrap_or(self.created), self.restart_seconds)
    }

    /// Whether the kubelet has yet to try the last write, because a pull may still keep it busy.
    pub(super) fn may_be_pulling(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        self.containers_of(recorded).any(|container| {
            recorded.entry.write_to(&container.name).is_some_and(|write| {
                container.run == Run::Quiet
                    && !clock.is_past(write.at, self.restart_seconds_with_pull())
            })
        })
    }

    /// Whether an instance that a write is to stop still runs.
    pub(super) fn is_stopping(&self, recorded: &RecordedSidecar) -> bool {
        self.containers_of(recorded).any(|container| {
            let write = recorded.entry.write_to(&container.name);
            matches!(container.run, Run::Ready { .. } | Run::Unready)
                && write
                    .is_some_and(|write| *write.old_id == *container.id && !container.shows_image)
        })
    }

    /// What is wrong with a container, as the end of a sentence.
    pub(super) fn trouble(
        &self,
        recorded: &RecordedSidecar,
        container: &Container,
        clock: &Clock,
    ) -> Option<String> {
        let is_old = recorded
            .entry
            .write_to(&container.name)
            .is_some_and(|write| *write.old_id == *container.id);
        let is_late = self.is_late(recorded, clock);
        Some(match &container.run {
            Run::CannotPull => format!("cannot pull {}", container.image),
            Run::Ready { .. } | Run::Unready if is_old && is_late && self.has_excessive_grace => {
                "has not stopped yet, and may take all of the pod's terminationGracePeriodSeconds".to_owned()
            }
            Run::Ready { .. } if is_old && is_late && !container.shows_image => match container.list {
                List::Containers => "has not been restarted by its kubelet".to_owned(),
                List::InitContainers => "has not been restarted by its kubelet, which needs version 1.32 to do that for a native sidecar".to_owned(),
            },
            Run::Quiet | Run::Ready { .. } => return None,
            // It is the instance that the write stops.
            _ if is_old && !is_late => return None,
            Run::Unready if is_old && !container.shows_image && container.list == List::InitContainers => {
                "still runs the old image, because the kubelet replaces no native sidecar during its startup probe; delete the pod, or wait for the probe to give up".to_owned()
            }
            Run::Unready => "is not ready".to_owned(),
            Run::Failed(reason) => format!("has stopped ({reason})"),
        })
    }

    /// Why a ready container is not trusted yet, as the end of a sentence.
    pub(super) fn doubt(
        &self,
        recorded: &RecordedSidecar,
        container: &Container,
        clock: &Clock,
    ) -> Option<String> {
        let is_late = self.is_late(recorded, clock);
        let cause = match self.evidence(recorded, container)? {
            Evidence::Retag => "its node reports another image name, as after a retag",
            Evidence::Doubtful if is_late => "it may be an instance from before the last write",
            _ => return None,
        };
        let until = self.renewed_at(recorded, container).filter(|at| !clock.has_reached(*at))?;
        let until = Timestamp::from_second(until).ok()?;
        Some(format!("looks ready, but {cause}; if it stays so, it is trusted from {until}"))
    }

    pub(super) fn clash(&self, recorded: &RecordedSidecar, clock: &Clock) -> Option<&PortClash> {
        self.suspected_clash(recorded).filter(|clash| clock.has_reached(clash.certain_at))
    }

    /// Whether one of the sidecar's containers has failed, as opposed to still starting or
    /// stopping, or holds another container's port.
    pub(super) fn has_failed_in(&self, recorded: &RecordedSidecar, clock: &Clock) -> bool {
        let is_late = self.is_late(recorded, clock);
        self.clash(recorded, clock).is_some()
            || self.containers_of(recorded).any(|container| {
                container.is_broken()
                    && (is_late || container.run != Run::Unready)
                    && self.trouble(recorded, container, clock).is_some()
            })
    }

    pub(super) fn is_broken_in(&self, recorded: &RecordedSidecar) -> bool {
        self.containers_of(recorded).any(Container::is_broken)
    }
}
