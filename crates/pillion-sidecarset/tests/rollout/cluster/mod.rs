//! A cluster's objects in memory, which tests change and look at.

mod controller;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pillion_core::inject::inject;
use pillion_core::k8s::namespace::Namespace;
use pillion_core::k8s::pod::Source;
use pillion_core::k8s::service::Service;
use pillion_core::model::catalog::Catalog;
use pillion_core::model::context::Target;
use pillion_core::model::facts::{Fact, Facts};
use pillion_core::model::running_pod::RunningPod;
use pillion_core::model::settings::Settings;
use pillion_sidecarset::rollout::{
    Abilities, Action, Admission, Contents, DisruptionBudget, Forecast, Picker, Plan, Planner, Pod,
    Step, World,
};
use pillion_sidecarset::set::{Command, Resolved, Revision, SetObject, Status, resolve};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::deployments::Deployment;
use crate::kubelet;

/// A step that was carried out, and the pod as it was before.
pub(crate) struct Deed {
    pub(crate) set: String,
    pub(crate) restarts: bool,
    pub(crate) before: Value,
}

/// A kubelet whose last report is on its way, and which then says nothing, as during a long pull.
struct Stall {
    report: Option<Value>,
    arrives_at: i64,
    ends_at: i64,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub(crate) struct Cluster {
    pub(crate) now: i64,
    pub(crate) pods: BTreeMap<String, Value>,
    /// The pods as the controller's watch has delivered them.
    view: BTreeMap<String, Arc<Pod>>,
    pub(crate) budgets: Vec<Arc<DisruptionBudget>>,
    pub(crate) services: Vec<Arc<Service>>,
    /// What each workload answers when it is asked how many pods it wants.
    pub(crate) replicas: Option<usize>,
    /// It is merged into each pod first.
    pub(crate) template: Value,
    pub(crate) namespace_labels: BTreeMap<String, String>,
    /// A container that is unready, by its pod.
    pub(crate) failing: BTreeMap<String, String>,
    /// The pods whose sidecar crashes, whatever its image.
    pub(crate) crashing: BTreeSet<String>,
    stalls: BTreeMap<String, Stall>,
    /// The first keeps its results. The second sees every namespace anew at each pass, and must agree.
    planners: [Planner; 2],
    resolved: Vec<Arc<Resolved>>,
    /// By the namespace's name.
    namespace_annotations: BTreeMap<String, BTreeMap<String, String>>,
    /// As the first planner has seen them.
    namespaces: BTreeMap<String, Arc<Namespace>>,
    /// The seconds from the last pass to the one that the planner asked for.
    pub(crate) rest: i64,
    /// The sets that the last pass planned.
    pub(crate) planned: Vec<String>,
    pub(crate) deeds: Vec<Deed>,
    /// Of any object, by the controller.
    pub(crate) writes: usize,
    pub(crate) replaces_evicted_pods: bool,
    /// What would become of any replacement.
    pub(crate) admission: Admission,
    pub(crate) deployments: BTreeMap<String, Deployment>,
    pub(crate) abilities: Abilities,
    /// New pods get no sidecar, as when the webhook fails open.
    pub(crate) is_webhook_down: bool,
    /// The leader stops before each restart's patch.
    pub(crate) drops_restarts: bool,
    /// Why the API server refuses every resize, if it does.
    pub(crate) resize_refusal: Option<String>,
    /// With the sets that it was made from.
    catalog: (Vec<Arc<Resolved>>, Arc<Catalog>),
    /// As from version 1.34, kubelets report a pod's generation before they act on it.
    pub(crate) reports_generations: bool,
    manifests: BTreeMap<String, Value>,
    sets: BTreeMap<String, Arc<SetObject>>,
    revisions: BTreeMap<String, Arc<Revision>>,
    settings: Settings,
    counter: u64,
}

/// A spec with one container, for pods labelled `app: shop`.
pub(crate) fn spec(name: &str, image: &str) -> Value {
    json!({"selector": {"matchLabels": {"app": "shop"}}, "containers": [{"name": name, "image": image}]})
}

/// The same spec, with a rollout that stops where it fails, and leaves the broken pods to look at.
pub(crate) fn halting(mut spec: Value) -> Value {
    spec["updateStrategy"]["onDeadline"] = json!("Halt");
    spec
}

pub(crate) fn hot_spec(name: &str, image: &str) -> Value {
    let mut spec = spec(name, image);
    spec["containers"][0]["upgradeStrategy"] =
        json!({"upgradeType": "HotUpgrade", "hotUpgradeEmptyImage": "empty:1"});
    spec
}

impl Cluster {
    pub(crate) fn new() -> Self {
        let abilities = Abilities { restarts: true, sees_all_pods: true };
        Self { now: 1_800_000_000, replaces_evicted_pods: true, abilities, ..Self::default() }
    }

    /// With the set `side`, and running pods named `0`, `1` and so on.
    pub(crate) fn with(spec: Value, pods: usize) -> Self {
        let mut cluster = Self::new();
        cluster.apply("side", spec);
        for index in 0..pods {
            cluster.create(&index.to_string(), &json!({}));
        }
        cluster.settle();
        cluster
    }

    pub(crate) fn apply(&mut self, name: &str, spec: Value) {
        self.counter += 1;
        let metadata = json!({"name": name, "uid": format!("{name}-{}", self.counter), "creationTimestamp": format!("{:09}", self.counter)});
        let new = || json!({"apiVersion": "pillion.dev/v1alpha1", "kind": "SidecarSet", "metadata": metadata});
        let manifest = self.manifests.entry(name.to_owned()).or_insert_with(new);
        manifest["metadata"]["generation"] = self.counter.into();
        manifest["spec"] = spec;
        self.sets.insert(name.to_owned(), Arc::new(SetObject::read(manifest)));
    }

    /// Edits a set's spec, and lets nothing happen yet.
    pub(crate) fn change(&mut self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut spec = self.manifests[name]["spec"].clone();
        edit(&mut spec);
        self.apply(name, spec);
    }

    /// Edits the set `side`, and runs until all is quiet.
    pub(crate) fn edit(&mut self, edit: impl FnOnce(&mut Value)) {
        self.change("side", edit);
        self.settle();
    }

    pub(crate) fn set_image(&mut self, image: &str) {
        self.edit(|spec| spec["containers"][0]["image"] = image.into());
    }

    /// Its revisions stay, as they do for a day.
    pub(crate) fn delete_set_alone(&mut self, name: &str) {
        self.manifests.remove(name);
        self.sets.remove(name);
    }

    pub(crate) fn delete_set(&mut self, name: &str) {
        self.delete_set_alone(name);
        self.revisions.retain(|_, revision| revision.set_name() != name);
    }

    /// Creates a pod through admission. `extra` is merged into it first.
    pub(crate) fn create(&mut self, name: &str, extra: &Value) {
        self.counter += 1;
        let mut pod = json!({
            "metadata": {
                "name": name,
                "namespace": "shop",
                "uid": self.counter.to_string(),
                "labels": {"app": "shop"},
                "creationTimestamp": kubelet::time(self.now),
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "shop", "uid": "shop", "controller": true}],
            },
            "spec": {"nodeName": "node", "containers": [{"name": "app", "image": "app:1"}]},
        });
        for extra in [&self.template, extra].into_iter().filter(|extra| extra.is_object()) {
            json_patch::merge(&mut pod, extra);
        }
        let (catalog, text) =
            (if self.is_webhook_down { Arc::default() } else { self.catalog() }, pod.to_string());
        let view = serde_json::from_str(&text).unwrap();
        let own = pod["metadata"]["namespace"].as_str().unwrap().to_owned();
        let namespace = self.namespace(&own);
        let mut target = Target::new(&view, Source { json: &text, path: &[] }, &own);
        target.percentile = name.parse().unwrap_or_default();
        let outcome =
            inject(&target, &catalog, Facts::new(Fact::Present(&namespace)), &self.settings);
        assert_eq!(outcome.refusal, None);
        let patch: json_patch::Patch =
            serde_json::from_str(outcome.patch.as_deref().unwrap_or("[]")).unwrap();
        json_patch::patch(&mut pod, &patch).unwrap();
        self.store(pod);
    }

    pub(crate) fn catalog(&mut self) -> Arc<Catalog> {
        let sets = self.resolved();
        let (known, catalog) = &mut self.catalog;
        if known.len() != sets.len()
            || !known.iter().zip(&sets).all(|(old, new)| old.serves_as(new))
        {
            let definitions: Vec<_> = sets.iter().map(|set| set.definitions()).collect();
            (*known, *catalog) = (sets, Arc::new(Catalog::new(&definitions.iter().collect())));
        }
        Arc::clone(catalog)
    }

    pub(crate) fn store(&mut self, mut pod: Value) {
        self.counter += 1;
        pod["metadata"]["resourceVersion"] = self.counter.to_string().into();
        self.pods.insert(pod["metadata"]["name"].as_str().unwrap().to_owned(), pod);
    }

    /// Runs two minutes of a cluster in which nothing lags.
    pub(crate) fn settle(&mut self) {
        self.run(120);
    }

    pub(crate) fn run(&mut self, seconds: usize) {
        for _ in 0..seconds {
            self.now += 1;
            for name in self.pod_names() {
                self.sync(&name);
            }
            self.roll_deployments();
            self.see_all();
            self.pass(|_| {});
        }
    }

    pub(crate) fn pod_names(&self) -> Vec<String> {
        self.pods.keys().cloned().collect()
    }

    pub(crate) fn sync(&mut self, name: &str) {
        let mut pod = self.pods[name].clone();
        if pod["spec"]["nodeName"].is_null() {
            return;
        }
        let (generation, observed) =
            (pod["metadata"]["generation"].clone(), pod["status"]["observedGeneration"].clone());
        match self.stalls.get_mut(name).filter(|it| it.ends_at > self.now) {
            Some(stall) if stall.arrives_at > self.now => {}
            Some(stall) => stall.report.take().into_iter().for_each(|it| pod["status"] = it),
            None if self.reports_generations && generation != observed => {
                pod["status"]["observedGeneration"] = generation;
            }
            None => {
                kubelet::sync(&mut pod, self.failing.get(name).map(String::as_str), self.now);
                pod["status"]["observedGeneration"] = observed;
            }
        }
        if self.crashing.contains(name) {
            kubelet::crash(&mut pod, self.now);
        }
        if pod != self.pods[name] {
            self.store(pod);
        }
    }

    /// The pod's kubelet acts now, but its report takes `delay` seconds, and is its last for `silence`.
    pub(crate) fn stall(&mut self, name: &str, delay: i64, silence: i64) {
        let mut pod = self.pods[name].clone();
        kubelet::sync(&mut pod, None, self.now);
        let (report, arrives_at) = (Some(pod["status"].take()), self.now + delay);
        self.stalls
            .insert(name.into(), Stall { report, arrives_at, ends_at: arrives_at + silence });
    }

    pub(crate) fn see_all(&mut self) {
        self.view.retain(|name, _| self.pods.contains_key(name));
        for (name, pod) in &self.pods {
            if self
                .view
                .get(name)
                .is_none_or(|seen| pod["metadata"]["resourceVersion"] != *seen.version)
            {
                let metadata = Deserialize::deserialize(&pod["metadata"]).unwrap();
                let status = Deserialize::deserialize(&pod["status"]).unwrap_or_default();
                let spec = Deserialize::deserialize(&pod["spec"]).unwrap();
                let running = RunningPod::new(&metadata, &spec, &status, &self.settings.formats);
                let mut seen =
                    Pod::new(&Arc::new(running), &metadata, &spec, &status, &self.settings.keys);
                if let (Some(seen), Some(earlier)) = (&mut seen, self.view.remove(name)) {
                    seen.follow(&earlier);
                }
                self.view.extend(seen.map(|it| (name.clone(), Arc::new(it))));
            }
        }
    }

    fn store_revision(&mut self, revision: &Revision) {
        let earlier = self.revisions.get(revision.name()).map(|earlier| Arc::clone(&earlier.set));
        let stored = Revision::read_among(revision.to_stored(), earlier.as_slice()).unwrap();
        self.revisions.insert(revision.name().to_owned(), Arc::new(stored));
    }

    /// Overwrites the rollout's state on the latest revision of the set `side`.
    pub(crate) fn overwrite_state(&mut self, text: &str) {
        let mut stored = self.history("side").pop().unwrap().to_stored();
        let annotations = stored.metadata.annotations.as_mut().unwrap();
        annotations.insert("pillion.dev/rollout".into(), text.into());
        let revision = Revision::read(stored).unwrap();
        self.revisions.insert(revision.name().to_owned(), Arc::new(revision));
    }

    fn resolved(&self) -> Vec<Arc<Resolved>> {
        resolve(
            &self.sets.values().cloned().collect::<Vec<_>>(),
            &self.revisions.values().cloned().collect::<Vec<_>>(),
            &self.resolved,
        )
    }

    fn namespace(&self, name: &str) -> Arc<Namespace> {
        let annotations = self.namespace_annotations.get(name).into_iter().flatten();
        let namespace = self.settings.read_namespace(annotations.map(|(key, it)| (&**key, &**it)));
        Arc::new(namespace.with_labels(self.namespace_labels.clone()))
    }

    pub(crate) fn annotate_namespace(&mut self, name: &str, key: &str, value: &str) {
        self.namespace_annotations.entry(name.into()).or_default().insert(key.into(), value.into());
    }

    /// Oldest first.
    pub(crate) fn history(&self, set: &str) -> Vec<Arc<Revision>> {
        let mut history: Vec<_> =
            self.revisions.values().filter(|it| it.set_name() == set).cloned().collect();
        history.sort_by_key(|it| it.number());
        history
    }

    pub(crate) fn command(&mut self, set: &str, command: Command<'_>) {
        let mut latest = Revision::clone(&self.history(set).pop().unwrap());
        latest.obey(command, self.now);
        self.store_revision(&latest);
    }

    pub(crate) fn undo(&mut self, set: &str) {
        let fallback = self.history(set).pop().and_then(|it| it.state.fallback.clone());
        if let Some(target) = fallback.and_then(|name| self.revisions.get(&name).cloned()) {
            self.command(set, Command::MoveTo(&target));
        }
    }

    pub(crate) fn status(&self, set: &str) -> &Status {
        &self.sets[set].status
    }

    /// Matched, updated, updated and ready, and ready.
    pub(crate) fn counters_of(&self, set: &str) -> [usize; 4] {
        let it = self.status(set);
        [it.matched_pods, it.updated_pods, it.updated_ready_pods, it.ready_pods]
    }

    pub(crate) fn counters(&self) -> [usize; 4] {
        self.counters_of("side")
    }

    /// A condition of the set `side`, as `Reason: message`.
    pub(crate) fn condition(&self, kind: &str) -> String {
        let condition = self.status("side").condition(kind).unwrap();
        format!("{}: {}", condition.reason, condition.message)
    }

    pub(crate) fn reason(&self) -> &str {
        &self.status("side").condition("Progressing").unwrap().reason
    }

    /// The image of one container in each pod, by the pod's name.
    pub(crate) fn images(&self, container: &str) -> Vec<String> {
        let all = self.pods.values().flat_map(kubelet::containers).map(|(_, it)| it);
        all.filter(|it| it["name"] == container)
            .map(|it| it["image"].as_str().unwrap().to_owned())
            .collect()
    }

    pub(crate) fn annotation(&self, pod: &str, key: &str) -> &str {
        self.pods[pod]["metadata"]["annotations"][key].as_str().unwrap_or_default()
    }

    /// The pods that have been restarted or evicted, in order.
    pub(crate) fn disrupted(&self) -> Vec<&str> {
        self.deeds
            .iter()
            .filter(|it| it.restarts)
            .map(|it| it.before["metadata"]["name"].as_str().unwrap())
            .collect()
    }

    pub(crate) fn down(&self) -> usize {
        self.pods.values().filter(|pod| !kubelet::is_truly_up(pod)).count()
    }
}

#[track_caller]
pub(crate) fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
