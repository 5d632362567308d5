//! One replica leads, and every replica admits.

use testkit::{ControlPlane, Server, Signal, wait_for, wait_until};

use crate::support::served_image;
use crate::{kubectl, serve};

fn leads(replica: &Server) -> bool {
    replica.metric("pillion_leader").unwrap() == Some(1)
}

/// Waits for a leader, and takes it out of `replicas`.
fn take_leader(replicas: &mut Vec<Server>) -> Server {
    let leader = wait_for("a leader", || Ok(replicas.iter().position(leads))).unwrap();
    let leader = replicas.remove(leader);
    assert!(!replicas.iter().any(leads));
    leader
}

#[test]
fn the_lease_is_handed_back_on_sigterm_and_taken_over_after_a_crash() {
    let cluster = ControlPlane::start().unwrap();
    let start = |_| serve(&cluster.kubeconfig(), &["--leader-lease=pillion"]);
    let mut replicas: Vec<_> = (0..3).map(start).collect();
    let holder = || kubectl(&cluster, "get lease pillion -o jsonpath={.spec.holderIdentity}");
    let mut first = take_leader(&mut replicas);
    for follower in &replicas {
        follower.wait_until_ready().unwrap();
        assert!(served_image(follower, "logger").is_some());
    }

    let identity = holder();
    first.process.signal(Signal::TERM).unwrap();
    assert!(first.process.wait().unwrap().success());
    assert_ne!(holder(), identity);

    let mut second = take_leader(&mut replicas);
    second.process.signal(Signal::KILL).unwrap();
    take_leader(&mut replicas);
    assert_eq!(cluster.get("lease pillion").unwrap()["spec"]["leaseTransitions"], 2);
}

#[test]
fn a_leader_that_is_cut_off_steps_down_and_still_admits() {
    let mut cluster = ControlPlane::start().unwrap();
    let replica = serve(&cluster.kubeconfig(), &["--leader-lease=pillion"]);
    replica.wait_until_ready().unwrap();
    wait_until("the election", || Ok(leads(&replica))).unwrap();

    cluster.kill_api_server();
    wait_until("the term to end", || Ok(!leads(&replica))).unwrap();
    assert!(served_image(&replica, "logger").is_some());
    cluster.start_api_server().unwrap();
    wait_until("the next term", || Ok(leads(&replica))).unwrap();
}
