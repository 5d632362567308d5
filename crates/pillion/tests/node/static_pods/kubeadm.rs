//! Pillion's edits and patches, compared with what kubeadm writes.

use serde_json::{Value, json};

use crate::manual;
use crate::shell::Shell;
use crate::support::parse;

const COMPONENTS: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"];

/// Has kubeadm write the manifests into `folder`. `cluster` is merged into its configuration.
fn generate(shell: &Shell, folder: &str, cluster: &Value, patches: Option<&str>) {
    let mut whole = json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "kubernetesVersion": "v1.34.0"});
    json_patch::merge(&mut whole, cluster);
    let init = json!({
        "apiVersion": whole["apiVersion"],
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": "192.0.2.10"},
        "nodeRegistration": {"name": "node", "criSocket": "unix:///absent.sock"},
        "patches": patches.map(|it| json!({"directory": it})),
    });
    shell.write(&format!("{folder}.yaml"), &format!("---\n{init}\n---\n{whole}\n"));
    shell.run(&format!(
        "mkdir -p {folder}; export KUBEADM_INIT_DRYRUN_DIR=$PWD/{folder}
        kubeadm init phase control-plane all --dry-run --config {folder}.yaml
        kubeadm init phase etcd local --dry-run --config {folder}.yaml"
    ));
}

fn pod(shell: &Shell, folder: &str, component: &str) -> Value {
    parse(&shell.read(&format!("{folder}/{component}.yaml"))).remove(0)
}

fn extra_volumes() -> Value {
    json!({
        "apiServer": {"extraVolumes": [
            {"name": "zone", "hostPath": "/srv/zone", "mountPath": "/zone", "readOnly": true},
            {"name": "audit", "hostPath": "/srv/old", "mountPath": "/old"},
            {"name": "audit", "hostPath": "/var/log/audit", "mountPath": "/audit", "pathType": "DirectoryOrCreate"},
            {"name": "k8s-certs", "hostPath": "/srv/pki", "mountPath": "/etc/kubernetes/pki"},
        ]},
        "controllerManager": {"extraVolumes": [
            {"name": "ca-certs", "hostPath": "/etc/ssl/certs", "mountPath": "/certs", "readOnly": true},
            {"name": "bundle", "hostPath": "/srv/bundle", "mountPath": "/etc/ssl/certs", "readOnly": false},
        ]},
        "scheduler": {"extraVolumes": [{"name": "policy", "hostPath": "/srv/p.yaml", "mountPath": "/p.yaml", "pathType": "File"}]},
    })
}

#[test]
fn extra_volumes_come_out_line_for_line_as_kubeadm_writes_them() {
    for version in ["v1beta3", "v1beta4"] {
        let (shell, mut cluster) = (Shell::new(), extra_volumes());
        cluster["apiVersion"] = json!(format!("kubeadm.k8s.io/{version}"));
        generate(&shell, "ours", &json!({"apiVersion": cluster["apiVersion"]}), None);
        generate(&shell, "theirs", &cluster, None);
        shell.run("cp -a ours plain; pillion check --static --strict plain");
        shell.run("pillion inject --static --in-place -s theirs.yaml -f ours");
        for component in COMPONENTS {
            let spec = |folder| {
                shell
                    .read(&format!("{folder}/{component}.yaml"))
                    .split_once("\nspec:")
                    .unwrap()
                    .1
                    .to_owned()
            };
            assert_eq!(spec("ours"), spec("theirs"));
            assert_eq!(spec("ours") == spec("plain"), component == "etcd");
        }
        shell.run("pillion inject --static --in-place --remove -f ours; diff -r ours plain >&2");
    }
}

#[test]
fn kubeadm_takes_the_patch_and_writes_the_same_pod() {
    let shell = Shell::new();
    let sidecar = json!({
        "name": "side",
        "initContainers": [{"name": "prepare", "image": "side"}],
        "containers": [{"name": "side", "image": "side", "command": ["sh", "-c", "a\nb\n"]}],
        "env": [{"name": "ZONE", "value": "0444"}],
        "volumes": [{"name": "cache", "emptyDir": {}}],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["a"]}, {"ip": "192.0.2.1", "hostnames": ["b"]}],
        "labels": {"side": "yes"},
    });
    shell.write("side.json", &sidecar.to_string());
    generate(&shell, "ours", &json!({}), None);
    generate(&shell, "volumes", &extra_volumes(), None);
    let inject = "pillion inject -s volumes.yaml side.json --request side";
    for name in COMPONENTS {
        shell.run(&format!("mkdir -p patches; {inject} -f ours/{name}.yaml -o kubeadm-patch >patches/{name}+strategic.yaml"));
    }
    shell.run(&format!("{inject} --static --in-place -f ours"));
    generate(&shell, "theirs", &json!({}), Some("patches"));
    for component in COMPONENTS {
        let mut ours = pod(&shell, "ours", component);
        // kubeadm writes this empty map in every container.
        ours["spec"]["initContainers"][0]["resources"] = json!({});
        ours["spec"]["containers"][1]["resources"] = json!({});
        assert_eq!(pod(&shell, "theirs", component), ours);
    }

    // Another host has other volumes, and keeps them.
    let other = json!({"name": "other", "hostPath": "/other", "mountPath": "/other"});
    generate(
        &shell,
        "elsewhere",
        &json!({"apiServer": {"extraVolumes": [other]}}),
        Some("patches"),
    );
    let spec = &pod(&shell, "elsewhere", "kube-apiserver")["spec"];
    assert!(
        ["\"/other\"", "\"/audit\""]
            .iter()
            .all(|it| spec["containers"][0].to_string().contains(it))
    );
    shell.run("pillion check --static --strict elsewhere >&2");
}

#[test]
fn the_manuals_commands_work_and_leave_the_manifest_as_it_was() {
    let shell = Shell::new();
    generate(&shell, "node/manifests", &json!({}), None);
    let before = shell.read("node/manifests/kube-apiserver.yaml");
    for heading in ["Edit a manifest", "Survive upgrades"] {
        shell.run(&manual::commands("static-pods", heading).replace("/etc/kubernetes", "node"));
    }
    assert_eq!(shell.read("node/manifests/kube-apiserver.yaml"), before);
    generate(&shell, "upgraded", &json!({}), Some("node/patches"));
    assert_eq!(
        pod(&shell, "upgraded", "kube-apiserver")["spec"]["containers"][1]["name"],
        "audit-tail"
    );
}

#[test]
fn a_patch_holds_whole_volumes_even_if_its_manifest_had_them() {
    let shell = Shell::new();
    let config = |is_read_only| json!({"apiServer": {"extraVolumes": [{"name": "logs", "hostPath": "/logs", "mountPath": "/logs", "readOnly": is_read_only}]}});
    generate(&shell, "writable", &config(false), None);
    generate(&shell, "wanted", &config(true), None);
    for source in ["writable", "wanted"] {
        shell.run(&format!("mkdir -p patches; pillion inject -s wanted.yaml -f {source} -o kubeadm-patch >patches/kube-apiserver.yaml"));
        generate(&shell, "patched", &json!({}), Some("patches"));
        assert_eq!(
            pod(&shell, "patched", "kube-apiserver")["spec"],
            pod(&shell, "wanted", "kube-apiserver")["spec"]
        );
    }
}
