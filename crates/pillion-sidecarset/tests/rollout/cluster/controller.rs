//! Makes plans for the objects in memory, and carries them out as the real controller does.

use super::*;

impl Cluster {
    fn plan(&mut self) -> Vec<(Arc<Resolved>, Plan)> {
        self.resolved = self.resolved();
        for name in self.view.values().map(|pod| pod.namespace.to_string()) {
            let namespace = self.namespace(&name);
            if self.namespaces.get(&name) != Some(&namespace) {
                self.namespaces.insert(name, namespace);
            }
        }
        let catalog = self.catalog();
        let (now, sets, settings, abilities) =
            (self.now, &self.resolved, &self.settings, self.abilities);
        let world =
            World { now, sets, namespace: "pillion", settings, secret: "secret", abilities };
        let picker = Picker::new(&catalog, settings);
        let mut results = Vec::new();
        for (planner, is_anew) in self.planners.iter_mut().zip([false, true]) {
            let in_view = self.view.values().map(|pod| pod.namespace.to_string());
            for name in planner.namespaces().chain(in_view).collect::<BTreeSet<_>>() {
                let facts = Facts::new(Fact::Present(&self.namespaces[&name]));
                let pods = self.view.values().filter(|pod| *pod.namespace == *name);
                let pods = pods.filter_map(|pod| picker.pick(Arc::clone(pod), facts)).collect();
                let (budgets, services) = (self.budgets.clone(), self.services.clone());
                let known = &self.namespaces[&name];
                let namespace =
                    Some(if is_anew { Namespace::clone(known).into() } else { Arc::clone(known) });
                planner.update(&name, Contents { namespace, pods, budgets, services });
            }
            results.push(planner.plan(&world));
        }
        assert_eq!(outline(&results[0]), outline(&results[1]));
        self.rest = self.planners[0].next_plan_at(&world) - now;
        self.planned = results[0].iter().map(|(set, _)| set.object.name.clone()).collect();
        results.swap_remove(0)
    }

    /// One pass of the controller. `check` is called after each deed.
    pub(crate) fn pass(&mut self, mut check: impl FnMut(&Self)) {
        for (set, plan) in self.plan() {
            let name = &set.object.name;
            self.writes += usize::from(plan.revision.is_some()) + plan.surplus.len();
            plan.revision.iter().for_each(|it| self.store_revision(it));
            self.revisions.retain(|known, _| plan.surplus.iter().all(|it| it.name() != known));
            for step in &plan.steps {
                if let Some(deed) = self.take(name, &plan.status.target_revision, step) {
                    self.writes += 1;
                    self.deeds.push(deed);
                    check(self);
                }
            }
            for workload in &plan.short_workloads {
                let replicas = self.wanted_by(&workload.name).or(self.replicas);
                for planner in &mut self.planners {
                    planner.note_replicas(workload, replicas, self.now);
                }
            }
            if plan.status != set.object.status {
                self.writes += 1;
                let mut object = SetObject::clone(&set.object);
                object.status = plan.status;
                self.sets.insert(name.clone(), Arc::new(object));
            }
        }
    }

    fn take(&mut self, set: &str, revision: &str, Step { pod, action, .. }: &Step) -> Option<Deed> {
        for planner in self.planners.iter_mut().filter(|_| action.writes()) {
            planner.memory(pod).expect_change(pod, self.now);
            if matches!(action, Action::Evict) {
                planner.memory(pod).expect_replacement(pod, revision);
            }
        }
        if let Action::Restart { deployment, at } = action {
            let own = self
                .deployments
                .get_mut(deployment)
                .filter(|own| !self.drops_restarts && own.restarted_at != *at)?;
            (own.restarted_at, own.restarts) = (*at, own.restarts + 1);
        }
        let before = self
            .pods
            .get(&*pod.name)
            .filter(|it| {
                it["metadata"]["resourceVersion"] == *pod.version
                    || matches!(action, Action::Restart { .. })
            })?
            .clone();
        let restarts = match action {
            Action::Inspect(target) => {
                for planner in &mut self.planners {
                    planner.memory(pod).inspect(pod, &before, target);
                }
                return None;
            }
            Action::Predict => {
                let forecast = Forecast { eviction: self.admission.clone(), ..self.forecast(pod) };
                for planner in &mut self.planners {
                    planner.memory(pod).note_prediction(pod, revision, forecast.clone(), self.now);
                }
                return None;
            }
            Action::Restart { .. } => false,
            Action::Write(change)
                if let Some(cause) = change.resize_patch(pod).and(self.resize_refusal.clone()) =>
            {
                for planner in &mut self.planners {
                    planner.memory(pod).note_resize_refusal(pod, revision, cause.clone());
                }
                return None;
            }
            Action::Write(change) => {
                let (mut after, patch) =
                    (before.clone(), change.patch(pod, &before, &self.settings.keys).unwrap());
                json_patch::patch(&mut after, &json_patch::Patch::deserialize(patch).unwrap())
                    .unwrap();
                change
                    .resize_patch(pod)
                    .iter()
                    .for_each(|patch| kubelet::resize(&mut after, patch));
                after["metadata"]["generation"] = self.counter.into();
                self.store(after);
                change.images().next().is_some()
            }
            Action::Evict => {
                self.pods.remove(&*pod.name);
                if self.replaces_evicted_pods && pod.deployment().is_none() {
                    let [namespace, owners] =
                        ["namespace", "ownerReferences"].map(|key| &before["metadata"][key]);
                    let mut metadata = json!({"namespace": namespace, "ownerReferences": owners});
                    let annotations =
                        pillion_core::k8s::json::pairs(&before["metadata"]["annotations"]);
                    for (key, value) in annotations.filter(|it| it.0.contains(".pillion.dev/")) {
                        metadata["annotations"][key] = value.into();
                    }
                    self.create(&format!("{}+", pod.name), &json!({"metadata": metadata}));
                }
                true
            }
        };
        Some(Deed { set: set.to_owned(), restarts, before })
    }

    pub(crate) fn restart_controller(&mut self) {
        self.planners = <_>::default();
    }
}

/// What the plans would change.
fn outline(plans: &[(Arc<Resolved>, Plan)]) -> Vec<String> {
    let changes = plans.iter().flat_map(|(set, plan)| {
        let steps =
            plan.steps.iter().map(|step| format!("{}: {}", step.pod.name, step.action.writes()));
        let state = plan.revision.iter().map(|revision| format!("{:?}", revision.state));
        steps
            .chain(state)
            .chain((!set.object.has_status(&plan.status)).then(|| format!("{:?}", plan.status)))
    });
    changes.collect()
}
