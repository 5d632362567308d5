//! Runs the planner on the leader, and carries out what it says.

mod cache;
mod events;
mod gauges;
mod pods;
mod sets;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use cache::Cache;
use events::Events;
use gauges::Gauges;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use pillion_core::inject::Fact;
use pillion_core::rollout::{Memory, Plan, World, plan};
use pillion_core::set::Resolved;
pub(crate) use sets::store;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::admission::Admission;
use crate::election::Leadership;

/// Changes that come closer together than this share a pass.
const SHORTEST_REST: Duration = Duration::from_millis(50);
/// The planner's times are whole seconds.
const ACTIVE_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(30);

type Sets = watch::Receiver<Arc<[Resolved]>>;

/// Does nothing if SidecarSets are off.
pub(crate) fn start(
    client: Client,
    admission: Arc<Admission>,
    mut leadership: Leadership,
    stop: &CancellationToken,
) {
    let Some(mut sets) = admission.sources.sets.as_ref().map(|it| it.resolved()) else { return };
    let run = async move {
        // Pods are not watched for nothing.
        while sets.wait_for(|sets| !sets.is_empty()).await.is_ok() {
            if leadership.is_held() {
                tokio::select! {
                    () = lead(&client, &admission, sets.clone()) => {}
                    () = leadership.changed() => {}
                }
            } else {
                leadership.changed().await;
            }
        }
    };
    tokio::spawn(stop.clone().run_until_cancelled_owned(run));
}

/// Each term lists pods afresh, and so sees all that the last leader wrote.
async fn lead(client: &Client, admission: &Admission, sets: Sets) {
    let cache = Cache::new(&admission.metrics);
    let mut controller = Controller {
        client,
        admission,
        events: Events::new(client),
        memory: Memory::default(),
        gauges: Gauges::new(&admission.metrics),
        complaints: HashSet::new(),
    };
    tokio::join!(cache.follow(client, &admission.settings.keys), controller.run(&cache, sets));
}

struct Controller<'a> {
    client: &'a Client,
    admission: &'a Admission,
    events: Events,
    memory: Memory,
    gauges: Gauges<'a>,
    /// The sets whose last write failed, so that the retries are not logged.
    complaints: HashSet<String>,
}

impl Controller<'_> {
    async fn run(&mut self, cache: &Cache, mut sets: Sets) {
        let sources = &self.admission.sources;
        loop {
            let resolved = Arc::clone(&sets.borrow_and_update());
            let mut rest = ACTIVE_REST;
            // A budget cannot be kept, nor a pause obeyed, from a view that has stopped changing.
            if cache.is_current() && sources.can_plan() {
                let began = Instant::now();
                let plans = self.plan(cache, &resolved);
                let effort = began.elapsed();
                self.gauges.show(&resolved, &plans);
                let is_active = plans.iter().any(|it| it.is_active);
                for (set, plan) in resolved.iter().zip(plans) {
                    self.carry_out(set, plan).await;
                }
                if !is_active && self.complaints.is_empty() {
                    rest = LONGEST_REST;
                }
                // In a large cluster some pod changes all the time.
                sleep(SHORTEST_REST.max(effort * 3)).await;
            }
            tokio::select! {
                () = sleep(rest) => {}
                () = cache.changed.notified() => {}
                () = sources.namespace_changed() => {}
                _ = sets.changed() => {}
            }
        }
    }

    fn plan(&mut self, cache: &Cache, sets: &[Resolved]) -> Vec<Plan> {
        let ((pods, budgets), now) = (cache.snapshot(), now());
        let existing: HashSet<_> = pods.iter().map(|pod| &*pod.uid).collect();
        self.memory.keep_only(|uid| existing.contains(uid), now);
        let namespaces = |name: &str| match self.admission.sources.namespaces.as_ref()?.get(name) {
            Fact::Present(namespace) => Some(namespace),
            _ => None,
        };
        plan(&World {
            now,
            sets,
            pods: &pods,
            budgets: &budgets,
            namespaces: &namespaces,
            namespace: self.client.default_namespace(),
            settings: &self.admission.settings,
            memory: &self.memory,
        })
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}
