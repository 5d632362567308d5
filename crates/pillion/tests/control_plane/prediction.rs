//! The prediction of admission, beside the API server's own answers for generated namespaces and pods.
//!
//! Some pods have resources as a whole, which needs Kubernetes 1.34 or later.

use fastrand::Rng;
use pillion_core::fleet::prediction::{Policies, Trial};
use pillion_core::k8s::namespace::Namespace;
use pillion_core::model::keys::Keys;
use pillion_core::model::outcome::Outcome;
use serde_json::{Value, json};
use testkit::{ControlPlane, Server, wait_for, wait_until};

use crate::support::*;
use crate::{config_map, install};

const NAMESPACES: usize = 30;
const SIDECARS: usize = 16;
const PODS_EACH: usize = 6;
const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const UNITS: [(&str, &str); 2] = [("cpu", "m"), ("memory", "Mi")];

struct Generator(Rng);

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// CPU and memory, each with this chance and one of these amounts.
    fn amounts(&mut self, percent: u8, choices: &[u32]) -> Value {
        let mut amounts = json!({});
        for (resource, unit) in UNITS {
            if self.chance(percent) {
                amounts[resource] = format!("{}{unit}", self.pick(choices)).into();
            }
        }
        amounts
    }

    fn ratios(&mut self) -> Value {
        let resource = self.pick(&["cpu", "memory"]);
        if self.chance(25) { json!({resource: self.pick(&["2", "4"])}) } else { json!({}) }
    }

    fn limit_range(&mut self) -> Value {
        let containers = json!({
            "type": "Container",
            "min": self.amounts(30, &[50, 100]),
            "defaultRequest": self.amounts(30, &[100, 200]),
            "default": self.amounts(40, &[200, 400]),
            "max": self.amounts(30, &[400, 800]),
            "maxLimitRequestRatio": self.ratios(),
        });
        let pods = json!({
            "type": "Pod",
            "min": self.amounts(15, &[100, 200]),
            "max": self.amounts(30, &[800, 1600]),
            "maxLimitRequestRatio": self.ratios(),
        });
        json!({"limits": [containers, pods]})
    }

    fn quota(&mut self) -> Value {
        if self.chance(10) {
            return json!({"hard": {"pods": 0}, "scopes": [self.pick(&["BestEffort", "NotBestEffort"])]});
        }
        let mut spec = json!({"hard": {"pods": 9}});
        for prefix in ["", "requests.", "limits."] {
            for (resource, amount) in self.amounts(25, &[500, 900, 4000]).as_object().unwrap() {
                spec["hard"][format!("{prefix}{resource}")] = amount.clone();
            }
        }
        if self.chance(30) {
            spec["scopes"] =
                json!([self.pick(&["Terminating", "NotTerminating", "NotBestEffort"])]);
        } else if self.chance(20) {
            let operator = self.pick(&["Exists", "DoesNotExist"]);
            let term = json!({"scopeName": "PriorityClass", "operator": operator});
            spec["scopeSelector"] = json!({"matchExpressions": [term]});
        }
        spec
    }

    /// `percent` is the chance that it has each thing which a namespace may demand.
    fn container(&mut self, name: &str, percent: u8, requests: &[u32], limits: &[u32]) -> Value {
        let resources = json!({"requests": self.amounts(percent, requests), "limits": self.amounts(percent, limits)});
        let mut container = json!({"name": name, "image": name, "resources": resources});
        if self.chance(percent) {
            container["securityContext"] = json!({
                "runAsNonRoot": true,
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            });
        } else if self.chance(30) {
            container["securityContext"] = json!({"privileged": true});
        }
        container
    }

    fn sidecar(&mut self, name: &str) -> String {
        let mut container = self.container(name, 65, &[25, 100, 300], &[300, 400, 1000]);
        let list = self.pick(&["containers", "initContainers"]);
        if list == "initContainers" && self.chance(50) {
            container["restartPolicy"] = "Always".into();
        }
        json!({"name": name, list: [container]}).to_string()
    }

    fn pod(&mut self) -> Value {
        let mut pod = pod("");
        let spec = &mut pod["spec"];
        spec["containers"][0] = self.container("app", 92, &[100, 200], &[200, 400]);
        if self.chance(25) {
            spec["initContainers"] = json!([self.container("init", 92, &[100, 200], &[200, 400])]);
        }
        if self.chance(30) {
            spec["activeDeadlineSeconds"] = 60.into();
        }
        if self.chance(10) {
            let amounts = self.amounts(100, &[1600]);
            spec["resources"] = json!({"requests": amounts, "limits": amounts});
        }
        pod
    }
}

fn object(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn create(cluster: &ControlPlane, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster
        .kubectl(&["create", "--validate=false", "-f-"], list.to_string())
        .unwrap()
        .text()
        .unwrap();
}

fn list(cluster: &ControlPlane, what: &str) -> Vec<Value> {
    serde_json::from_value(cluster.get(what).unwrap()["items"].take()).unwrap()
}

/// Makes the namespaces, each with a pod that uses some of its quotas. Returns their names and levels.
fn furnish(cluster: &ControlPlane, random: &mut Generator) -> Vec<(String, &'static str)> {
    let levels = ["privileged", "privileged", "privileged", "baseline", "restricted"];
    let all: Vec<_> =
        (0..NAMESPACES).map(|number| (format!("n{number}"), random.pick(&levels))).collect();
    let namespaces = all.iter().map(|(name, level)| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {ENFORCE: level}}})
    });
    let before = list(cluster, "serviceaccounts -A").len();
    create(cluster, &namespaces.collect::<Vec<_>>());
    wait_until("their accounts", || {
        Ok(list(cluster, "serviceaccounts -A").len() >= before + NAMESPACES)
    })
    .unwrap();
    let mut objects = Vec::new();
    for (name, _) in &all {
        let spec = json!({"containers": [random.container("app", 100, &[100], &[200])]});
        objects.push(object("Pod", name, "resident", &spec));
        if random.chance(70) {
            objects.push(object("LimitRange", name, "bounds", &random.limit_range()));
        }
        for number in 0..random.pick(&[0, 1, 1, 2]) {
            objects.push(object("ResourceQuota", name, &format!("q{number}"), &random.quota()));
        }
    }
    create(cluster, &objects);
    let is_counted = |quota: &Value| quota["status"]["used"].is_object();
    wait_until("the quotas' status", || Ok(list(cluster, "quota -A").iter().all(is_counted)))
        .unwrap();
    all
}

/// One pod in one namespace.
struct Sample<'a> {
    namespace: &'a str,
    level: &'a str,
    alone: Value,
    asking: Value,
}

impl Sample<'_> {
    /// Whether the pod is predicted to be refused alone, and whether its sidecar is blamed.
    fn predicted(&self, server: &Server, policies: &[Value]) -> [bool; 2] {
        let labels = [(ENFORCE.to_owned(), self.level.to_owned())];
        let alone = Policies::read(policies).predict(&Trial {
            alone: &self.alone,
            outcome: &Outcome::default(),
            injected: &self.alone,
            namespace: Some(&Namespace::default().with_labels(labels.into())),
            keys: &Keys::default(),
            replicas: 1,
            existing: 0,
            leaving: None,
        });
        let subject =
            json!({"namespace": self.namespace, "pod": self.asking, "policies": policies});
        let answer = server.webhook.post("/explain", "application/json", subject.to_string());
        [!alone.refusals.is_empty(), answer.unwrap().json().unwrap()["refusals"] != json!([])]
    }

    /// The same from dry runs, and what the API server said.
    fn observed(&self, cluster: &ControlPlane) -> ([bool; 2], String) {
        let (client, token) = cluster.client();
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", self.namespace);
        let pods = [&self.alone, &self.asking].map(Value::to_string);
        let answers = client.post_each(&path, &token, pods).unwrap();
        let [alone, asking] = [0, 1].map(|place| answers[place].status != 201);
        let refusal = answers.iter().find(|answer| answer.status != 201);
        ([alone, asking && !alone], refusal.map(|answer| answer.body.clone()).unwrap_or_default())
    }
}

#[test]
fn a_pod_is_predicted_to_be_refused_when_the_api_server_refuses_it() {
    let seed = std::env::var("PREDICTION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (cluster, mut random) = (ControlPlane::start().unwrap(), Generator(Rng::with_seed(seed)));
    let names: Vec<_> = (0..SIDECARS).map(|number| format!("s{number}")).collect();
    let sidecars: Value = names.iter().map(|name| (name.clone(), random.sidecar(name))).collect();
    cluster.apply(&config_map("generated", &sidecars)).unwrap();
    let namespaces = furnish(&cluster, &mut random);
    let server = install(&cluster, &cluster.kubeconfig(), &[]);
    let mut samples = Vec::new();
    for (namespace, level) in namespaces.iter().cycle().take(NAMESPACES * PODS_EACH) {
        let alone = random.pod();
        let mut asking = alone.clone();
        let request = &names[random.0.usize(..SIDECARS)];
        asking["metadata"]["annotations"]["pillion.dev/request"] = request.as_str().into();
        samples.push(Sample { namespace, level, alone, asking });
    }

    // The API server's caches may lag, so a sample on which the two differ is tried again.
    let (mut verdicts, mut rounds) = (Vec::new(), 0);
    let differences = wait_for("agreement", || {
        let (all, mut differences) = (list(&cluster, "limitranges,quota -A"), Vec::new());
        samples.retain(|sample| {
            let is_near = |policy: &&Value| policy["metadata"]["namespace"] == sample.namespace;
            let policies: Vec<_> = all.iter().filter(is_near).cloned().collect();
            let (observed, said) = sample.observed(&cluster);
            let predicted = sample.predicted(&server, &policies);
            if predicted == observed {
                verdicts.push(observed);
            } else {
                let (pod, policies) = (&sample.asking, json!(policies));
                differences
                    .push(format!("{predicted:?}, not {observed:?}: {said}\n{pod}\n{policies}"));
            }
            predicted != observed
        });
        rounds += 1;
        Ok((samples.is_empty() || rounds == 5).then_some(differences))
    });
    let differences = differences.unwrap();
    assert!(differences.is_empty(), "{}\n{sidecars}", differences.join("\n\n"));
    for verdict in [[false, false], [true, false], [false, true]] {
        let count = verdicts.iter().filter(|seen| **seen == verdict).count();
        println!("{verdict:?}: {count}");
        assert!(count >= 10, "only {count} samples are {verdict:?}");
    }
}
