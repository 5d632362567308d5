//! The sets' statuses as metrics. Only the leader has them.

use std::collections::HashSet;

use pillion_core::rollout::Plan;
use pillion_core::set::Resolved;
use prometheus::IntGaugeVec;

use crate::metrics::Metrics;

pub(super) struct Gauges<'a> {
    pods: Family<'a>,
    conditions: Family<'a>,
}

struct Family<'a> {
    gauge: &'a IntGaugeVec,
    shown: HashSet<Vec<String>>,
}

impl<'a> Gauges<'a> {
    pub(super) fn new(metrics: &'a Metrics) -> Self {
        let family = |gauge| Family { gauge, shown: HashSet::new() };
        Self { pods: family(&metrics.set_pods), conditions: family(&metrics.set_conditions) }
    }

    pub(super) fn show(&mut self, sets: &[Resolved], plans: &[Plan]) {
        // A native set comes before OpenKruise's of the same name, which it supersedes.
        let mut names = HashSet::new();
        let all = sets.iter().zip(plans).map(|(set, plan)| (&*set.object.name, &plan.status));
        let all: Vec<_> = all.filter(|(name, _)| names.insert(*name)).collect();
        self.pods.show(all.iter().flat_map(|(name, status)| {
            [
                ("matched", status.matched_pods),
                ("updated", status.updated_pods),
                ("ready", status.ready_pods),
                ("stranded", status.stranded_pods),
                ("orphaned", status.orphaned_pods),
            ]
            .map(|(state, count)| (vec![*name, state], count))
        }));
        self.conditions.show(all.iter().flat_map(|(name, status)| {
            status
                .conditions
                .iter()
                .map(|it| (vec![*name, &*it.r#type, &*it.reason], it.holds().into()))
        }));
    }
}

impl Family<'_> {
    fn show<'v>(&mut self, values: impl Iterator<Item = (Vec<&'v str>, usize)>) {
        let mut gone = std::mem::take(&mut self.shown);
        for (labels, value) in values {
            self.gauge.with_label_values(&labels).set(value.try_into().unwrap_or(i64::MAX));
            let labels = labels.into_iter().map(str::to_owned).collect();
            gone.remove(&labels);
            self.shown.insert(labels);
        }
        for labels in gone {
            drop(self.gauge.remove_label_values(&labels));
        }
    }
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.gauge.reset();
    }
}
