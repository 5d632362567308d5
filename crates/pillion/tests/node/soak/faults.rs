//! What goes wrong.

use std::sync::RwLock;

use testkit::{wait_for, wait_until};

use super::{config_map, insist};
use crate::cluster::Cluster;

#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    KillLeader,
    KillFollower,
    RestartApiServer,
    CutWatches,
    StallWatches,
    CompactEtcd,
    DeleteCa,
    BreakDefinition,
}

impl Fault {
    /// Two halves. The second kills no replica, so that a leak has time to show.
    pub(super) fn schedule(rounds: u64, random: &mut fastrand::Rng) -> [Vec<Self>; 2] {
        use Fault::*;
        let repeated = |faults: &[Self]| faults.repeat(rounds.try_into().unwrap());
        let mut second = repeated(&[
            RestartApiServer,
            CutWatches,
            StallWatches,
            CompactEtcd,
            DeleteCa,
            BreakDefinition,
        ]);
        random.shuffle(&mut second);
        let mut first = repeated(&[KillLeader, KillFollower]);
        first.extend(second.drain(..first.len()));
        random.shuffle(&mut first);
        [first, second]
    }

    /// The fault lasts for as long as `dwell` takes.
    pub(super) fn strike(self, lock: &RwLock<Cluster>, dwell: impl FnOnce()) {
        let cluster = || lock.read().unwrap();
        match self {
            Self::KillLeader => kill(&cluster(), true),
            Self::KillFollower => kill(&cluster(), false),
            Self::RestartApiServer => lock.write().unwrap().kill_api_server(),
            Self::CutWatches => block(&cluster(), "reject with tcp reset"),
            Self::StallWatches => block(&cluster(), "drop"),
            // Only a watch that has fallen behind notices.
            Self::CompactEtcd => {
                block(&cluster(), "reject with tcp reset");
                cluster().compact_etcd().unwrap();
            }
            Self::DeleteCa => drop(
                cluster().run("delete secret -n pillion pillion-ca --ignore-not-found").unwrap(),
            ),
            Self::BreakDefinition => {
                // A replica that starts now has no last good version.
                cluster().run("rollout status -n pillion deployment/pillion --timeout=2m").unwrap();
                insist(&cluster(), &config_map("name: edited\ncontainers: [{"));
            }
        }
        dwell();
        match self {
            Self::RestartApiServer => lock.write().unwrap().start_api_server().unwrap(),
            Self::CutWatches | Self::StallWatches | Self::CompactEtcd => {
                drop(cluster().shell("nft delete table ip soak"));
            }
            _ => {}
        }
    }
}

/// Between the pods and the API server, in that direction only.
fn block(cluster: &Cluster, verdict: &str) {
    let rule = format!("iifname != lo tcp dport {} counter {verdict}", cluster.address().port());
    let table = format!(
        "table ip soak {{ chain input {{ type filter hook input priority 0; {rule}; }}; }}"
    );
    cluster.execute("nft", &["--file=-"], table).unwrap().text().unwrap();
    wait_until("a packet to be blocked", || {
        Ok(!cluster.shell("nft list table ip soak").contains("packets 0 "))
    })
    .unwrap();
}

/// Its pod is deleted too, or the kubelet would back off for longer each time.
fn kill(cluster: &Cluster, is_leader: bool) {
    let (name, container) = wait_for("a replica to kill", || {
        let lease =
            cluster.run("get lease -n pillion pillion -o jsonpath={.spec.holderIdentity}")?;
        let pods = cluster.get("pods -n pillion")?;
        Ok(pods["items"].as_array().unwrap().iter().find_map(|pod| {
            let (name, status) =
                (pod["metadata"]["name"].as_str()?, &pod["status"]["containerStatuses"][0]);
            let is_wanted = lease.starts_with(name) == is_leader
                && status["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null();
            Some((
                name.to_owned(),
                status["containerID"].as_str().filter(|_| is_wanted)?.replace("containerd://", ""),
            ))
        }))
    })
    .unwrap();
    cluster.shell(&format!("ctr tasks kill --signal KILL {container}; kubectl delete pod -n pillion {name} --now --wait=false"));
}
