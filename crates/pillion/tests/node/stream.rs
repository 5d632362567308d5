//! A steady stream of pod creations.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use serde_json::Value;
use testkit::wait_until;

use crate::cluster::{APP, Cluster, LOGGER};
use crate::support::images;

/// An even pace leaves no longer gap in which a fault could hide.
const PERIOD: Duration = Duration::from_millis(100);
/// How many pods come before the disturbance, and how many after it.
const MARGIN: usize = 10;

/// Creates `pods` over and over, from before `disturb` until after it. Each must get the logger.
pub(crate) fn assert_undisturbed(cluster: &Cluster, pods: &[Value], disturb: impl FnOnce()) {
    let (created, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let wait_for_more = || {
        let wanted = created.load(Ordering::SeqCst) + MARGIN;
        wait_until("more pods", || Ok(created.load(Ordering::SeqCst) > wanted)).unwrap();
    };
    let faults = thread::scope(|scope| {
        let stream = scope.spawn(|| {
            let mut faults = Vec::new();
            for pod in pods.iter().cycle().take_while(|_| !is_over.load(Ordering::SeqCst)) {
                let began = Instant::now();
                faults.extend(fault(cluster, pod));
                created.fetch_add(1, Ordering::SeqCst);
                thread::sleep(PERIOD.saturating_sub(began.elapsed()));
            }
            faults
        });
        let disturbed = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            wait_for_more();
            disturb();
            wait_for_more();
        }));
        is_over.store(true, Ordering::SeqCst);
        disturbed.map_or_else(|failure| panic::resume_unwind(failure), |()| stream.join().unwrap())
    });
    println!("the stream created {} pods", created.into_inner());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fault(cluster: &Cluster, pod: &Value) -> Option<String> {
    match cluster.create(pod) {
        Ok(pod) if images(&pod) == [APP, LOGGER] => None,
        Ok(pod) => Some(format!("a pod was admitted with {:?}", images(&pod))),
        Err(error) => Some(error.to_string()),
    }
}
