//! Pillion and a real API server agree on which parts of a pod are legal.

use std::collections::{BTreeMap, BTreeSet};

use pillion_core::k8s::json::{items, list_mut, text};
use pillion_core::k8s::syntax::DNS_LABEL;
use pillion_yaml::diagnostic::Severity;
use serde_json::{Value, json};
use testkit::{ControlPlane, Response};

use crate::sidecar_sets::{selected_pod, wait_for_state, with_crd};
use crate::support::*;
use crate::{install, kubectl};

const LEGAL: &str = include_str!("../cases/tenants/slips/legal.yaml");

/// With these off, the API server drops the fields instead of checking them.
const GATES: [&str; 6] = [
    "ClusterTrustBundle",
    "ClusterTrustBundleProjection",
    "ContainerRestartRules",
    "EnvFiles",
    "ImageVolume",
    "PodCertificateRequest",
];
/// The first version that has them all.
const OLDEST_MINOR: u32 = 34;

/// The errors that Pillion gives on purpose for parts that the API server takes.
const STRICTER: [&str; 2] = [
    // The API server minds it only at the ends, but no runtime can pull such an image.
    "image: it holds white space",
    // The API server only warns of a pull secret with no name, and Pillion merges them by name.
    "imagePullSecrets[0] has no name",
];

/// What Kubernetes 1.34 refuses and Pillion accepts, because later versions give native sidecars
/// restart rules.
const MORE_LENIENT: &str = "restartPolicyRules are not allowed for init containers";

/// How many of a field's many possible edits a normal run tries.
const SAMPLE: usize = 2;

/// A change of the base with this index. With no value, what is at the pointer is removed.
#[derive(Clone)]
struct Edit {
    base: usize,
    pointer: String,
    value: Option<Value>,
}

impl Edit {
    /// Does nothing if an earlier edit removed the place.
    fn apply(&self, spec: &mut Value) {
        let operation = match &self.value {
            None => json!({"op": "remove", "path": self.pointer}),
            Some(value) if spec.pointer(&self.pointer).is_some() => {
                json!({"op": "replace", "path": self.pointer, "value": value})
            }
            Some(value) => json!({"op": "add", "path": self.pointer, "value": value}),
        };
        json_patch::patch(spec, &[serde_json::from_value(operation).unwrap()]).ok();
    }

    fn describe(&self) -> String {
        let value = self.value.as_ref().map_or("nothing".to_owned(), Value::to_string);
        format!("{}{} = {value}", self.base, self.pointer)
    }
}

fn escape(key: &str) -> String {
    key.replace('/', "~1")
}

/// Every value under `value`, with its JSON Pointer.
fn places<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let children: Vec<_> = match value {
        Value::Array(items) => (0..).zip(items).map(|(at, item)| (format!("{at}"), item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (escape(key), value)).collect(),
        _ => Vec::new(),
    };
    let with_descendants = |(step, child)| {
        let pointer = format!("{pointer}/{step}");
        [vec![(pointer.clone(), child)], places(child, &pointer)].concat()
    };
    children.into_iter().flat_map(with_descendants).collect()
}

/// Is the same for two places that hold the same type.
fn kind(pointer: &str) -> String {
    let steps = pointer.split('/').filter(|step| step.parse::<usize>().is_err());
    let steps = steps.map(|step| match step {
        "initContainers" => "containers",
        "readinessProbe" | "startupProbe" => "livenessProbe",
        "postStart" => "preStop",
        step => step,
    });
    steps.collect::<Vec<_>>().join("/")
}

/// The values that always replace `value`, and those that take turns. Each keeps its type, except
/// for a quoted number, because Pillion reads a number as a string where one belongs.
fn awkward(value: &Value) -> [Value; 2] {
    let long = "a".repeat(64);
    match value {
        Value::Bool(value) => [json!([!value]), json!([])],
        Value::Number(_) => [json!([-1, 0, 70000]), json!([2, 256, 511, 512, 1_u64 << 31, "80"])],
        Value::String(_) => [
            json!(["", "/A=b/../c"]),
            json!([
                "Up", "a b", " a", "/a", "a/../b", "..a", "a.b", "a-", "é", "-1", "0", "1.5",
                "3Mi", "80", long
            ]),
        ],
        Value::Array(_) => [json!([[]]), json!([])],
        _ => [json!([{}]), json!([])],
    }
}

/// Removes, empties, repeats, renames and replaces each field, and gives each map the fields of
/// other maps of its type, which adds second sources and makes names clash.
fn edits(bases: &[Value], sample: usize) -> Vec<Edit> {
    let mut donors = BTreeMap::<_, Vec<_>>::new();
    for (pointer, value) in bases.iter().flat_map(|base| places(base, "")) {
        donors.entry(kind(&pointer)).or_default().extend(value.as_object().into_iter().flatten());
    }
    let (mut edits, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for (base, spec) in bases.iter().enumerate() {
        for (pointer, value) in places(spec, "") {
            let edit = |suffix: &str, value: &Value| Edit {
                base,
                pointer: format!("{pointer}{suffix}"),
                value: Some(value.clone()),
            };
            let [always, in_turn] = awkward(value).map(|values| {
                values.as_array().unwrap().iter().map(|value| edit("", value)).collect::<Vec<_>>()
            });
            let mut added = Vec::new();
            for (key, field) in donors[&kind(&pointer)].iter().filter(|_| value.is_object()) {
                if value.get(key).is_none_or(|own| own != *field && !own.is_object()) {
                    added.push(edit(&format!("/{}", escape(key)), field));
                }
            }
            if ["limits", "requests", "labels", "options"].iter().any(|map| pointer.ends_with(map))
            {
                let keys =
                    ["gpu", "a b", "hugepages-x", "k8s.io/a", "kubernetes.io/a", "requests.a/b"];
                edits.extend(keys.map(|key| edit(&format!("/{}", escape(key)), &json!("1"))));
            }
            edits.push(Edit { base, pointer: pointer.clone(), value: None });
            edits.extend(value.as_array().into_iter().flatten().map(|item| edit("/-", item)));
            edits.extend(always);
            for mut choices in [in_turn, added] {
                random.shuffle(&mut choices);
                edits.extend(choices.into_iter().take(sample));
            }
        }
    }
    let mut seen = BTreeSet::new();
    edits.retain(|edit| seen.insert(edit.describe()));
    edits
}

/// The well-formed names at the places in `spec` whose kind has one of these endings.
fn names<'a>(spec: &'a Value, endings: &[&str]) -> BTreeSet<&'a str> {
    let all = places(spec, "").into_iter().filter(|(pointer, _)| {
        (pointer.ends_with("/name") || pointer.ends_with("/volumeName"))
            && endings.iter().any(|ending| kind(pointer).ends_with(ending))
    });
    all.filter_map(|(_, name)| name.as_str()).filter(|name| DNS_LABEL.check(name).is_ok()).collect()
}

/// The volumes that `spec` refers to at these places, and leaves to the pod.
fn pod_volumes<'a>(spec: &'a Value, endings: &[&str]) -> BTreeSet<&'a str> {
    let mut used = names(spec, endings);
    used.retain(|name| items(spec, "volumes").iter().all(|volume| text(volume, "name") != *name));
    used
}

const MOUNTS: [&str; 2] = ["volumeMounts/name", "volumeDevices/name"];

/// A pod with these parts, and with all that they may leave to a pod.
fn pod_with(parts: &Value) -> Value {
    let mut spec = parts.clone();
    let [labels, env, mounts] =
        ["labels", "env", "volumeMounts"].map(|key| spec.as_object_mut().unwrap().remove(key));
    let app = json!({"name": "app", "image": "app", "securityContext": {"privileged": true}});
    list_mut(&mut spec, "containers", |containers| {
        containers.push(app);
        for container in containers {
            for (key, shared) in [("env", &env), ("volumeMounts", &mounts)] {
                let shared = shared.iter().flat_map(|list| list.as_array().unwrap());
                list_mut(container, key, |own| own.extend(shared.cloned()));
            }
        }
    });
    let env_files = pod_volumes(parts, &["fileKeyRef/volumeName"]);
    list_mut(&mut spec, "volumes", |volumes| {
        let claim = |name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        volumes.extend(pod_volumes(parts, &MOUNTS).difference(&env_files).map(claim));
        volumes.extend(env_files.iter().map(|name| json!({"name": name})));
    });
    let claims = names(parts, &["claims/name"]).into_iter();
    spec["resourceClaims"] =
        claims.map(|name| json!({"name": name, "resourceClaimName": name})).collect();
    spec["terminationGracePeriodSeconds"] = json!(1_u64 << 32);
    spec["automountServiceAccountToken"] = json!(false);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": labels}, "spec": spec})
}

/// Pillion's first error for these parts, as a tumblr definition and as a SidecarSet.
fn errors(parts: &Value) -> [Option<String>; 2] {
    let (mut definition, mut spec) = (parts.clone(), parts.clone());
    definition["name"] = json!("side");
    spec["podVolumes"] = json!(pod_volumes(parts, &MOUNTS));
    // A set that adds nothing is invalid, though a pod with nothing added is not.
    spec["hostPID"] = json!(true);
    let metadata = json!({"name": "side"});
    let set = json!({"apiVersion": "pillion.dev/v1alpha1", "kind": "SidecarSet", "metadata": metadata, "spec": spec});
    [definition, set].map(|document| {
        let key = ("key".to_owned(), document.to_string().into_bytes());
        let found = pillion_formats::load_config_map("sidecars", [key].into()).diagnostics;
        found.into_iter().find(|found| found.severity == Severity::Error).map(|error| error.message)
    })
}

/// Says how the two disagree, unless they agree or differ on purpose.
fn disagreement(answer: &Response, error: Option<&str>) -> Option<String> {
    match (answer.status, error) {
        (201, None) | (400 | 422, Some(_)) => None,
        (422, None) if answer.body.contains(MORE_LENIENT) => None,
        (201, Some(error)) if STRICTER.iter().any(|allowed| error.ends_with(allowed)) => None,
        (201, Some(error)) => Some(format!("only Pillion refuses: {error}")),
        (status, _) => {
            let answer: Value = serde_json::from_str(&answer.body).unwrap();
            Some(format!("the API server answers {status}: {}", answer["message"]))
        }
    }
}

/// `SLIP_PAIRS` asks for every single edit, and for that many pairs of them, drawn with `SLIP_SEED`.
fn cases(bases: &[Value]) -> Vec<Vec<Edit>> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let pairs = number("SLIP_PAIRS");
    let edits = edits(bases, pairs.map_or(SAMPLE, |_| usize::MAX));
    let mut cases: Vec<_> = edits.iter().map(|edit| vec![edit.clone()]).collect();
    let mut random = fastrand::Rng::with_seed(number("SLIP_SEED").unwrap_or(1));
    // Only edits that are legal alone can show a rule between two fields.
    let is_legal = |edit: &&Edit| errors(&edited(bases, &[(*edit).clone()]))[0].is_none();
    let legal: Vec<_> = edits.iter().filter(|_| pairs.is_some()).filter(is_legal).collect();
    for _ in 0..pairs.unwrap_or(0) {
        let first = *random.choice(&legal).unwrap();
        let others: Vec<_> = legal.iter().filter(|edit| edit.base == first.base).collect();
        cases.push(vec![first.clone(), (**random.choice(others).unwrap()).clone()]);
    }
    cases
}

fn edited(bases: &[Value], edits: &[Edit]) -> Value {
    let mut spec = bases[edits[0].base].clone();
    for edit in edits {
        edit.apply(&mut spec);
    }
    spec
}

#[test]
fn pillion_refuses_just_the_edits_that_the_api_server_refuses() {
    let mut cluster = ControlPlane::start().unwrap();
    let version: Value = serde_json::from_str(&kubectl(&cluster, "get --raw=/version")).unwrap();
    if text(&version, "minor").parse().is_ok_and(|minor: u32| minor < OLDEST_MINOR) {
        return eprintln!(
            "SKIPPED: an API server before 1.{OLDEST_MINOR} is stricter than Pillion"
        );
    }
    cluster.enable_features(&GATES).unwrap();
    let (client, token) = cluster.client();
    let dry_run = |specs: &[Value]| {
        let pods = specs.iter().map(|spec| pod_with(spec).to_string());
        client.post_each("/api/v1/namespaces/default/pods?dryRun=All", &token, pods).unwrap()
    };
    let bases = parse(LEGAL);
    for (base, answer) in bases.iter().zip(dry_run(&bases)) {
        assert_eq!((answer.status, errors(base)), (201, [None, None]), "{}", answer.body);
    }

    let cases = cases(&bases);
    let specs: Vec<_> = cases.iter().map(|edits| edited(&bases, edits)).collect();
    let (answers, verdicts) = std::thread::scope(|scope| {
        let verdicts = scope.spawn(|| specs.iter().map(errors).collect::<Vec<_>>());
        (dry_run(&specs), verdicts.join().unwrap())
    });
    let (mut by_field, mut counts) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeMap::new());
    for ((edits, answer), errors) in cases.iter().zip(&answers).zip(&verdicts) {
        *counts.entry((answer.status == 201, errors[0].is_none())).or_insert(0) += 1;
        for why in errors.iter().filter_map(|error| disagreement(answer, error.as_deref())) {
            let changes: Vec<_> = edits.iter().map(Edit::describe).collect();
            let line = format!("  {}: {why:.300}", changes.join(" and "));
            by_field.entry(kind(&edits[0].pointer)).or_default().insert(line);
        }
    }
    println!("{} edits, by (the API server accepts, Pillion accepts): {counts:?}", cases.len());
    let lines = by_field.iter().flat_map(|(field, lines)| [field].into_iter().chain(lines));
    let report: Vec<_> = lines.map(String::as_str).collect();
    assert!(report.is_empty(), "they disagree:\n{}", report.join("\n"));
}

#[test]
fn a_set_edited_into_a_slip_is_invalid_and_its_last_valid_version_serves_through_a_restart() {
    let cluster = with_crd();
    let apply = |image: &str, port: Value| {
        let probe = json!({"httpGet": {"port": port}});
        let containers = json!([{"name": "side", "image": image, "readinessProbe": probe}]);
        cluster.apply(&sidecar_set("side", "", &json!({"containers": containers}))).unwrap();
    };
    let assert_last_valid_serves = || {
        let admitted = cluster.dry_run(&selected_pod("a")).unwrap();
        assert_holds(&admitted.stderr, "is its last good version");
        assert_eq!(images(&admitted.json().unwrap()), ["side:1", "app"]);
    };
    apply("side:1", json!(8080));
    let first = install(&cluster, &cluster.kubeconfig(), &[]);
    wait_for_state(&cluster, "Complete: 0 of 0 pods");

    apply("side:2", json!("8080"));
    wait_for_state(&cluster, "InvalidSpec: containers[0].readinessProbe.httpGet.port: in quotes");
    assert_holds(&kubectl(&cluster, "get sidecarsets"), "False   Invalid");
    assert_last_valid_serves();

    drop(first);
    let _second = install(&cluster, &cluster.kubeconfig(), &[]);
    assert_last_valid_serves();
}
