//! Looks after running pods, whatever the format of their sidecars: counts them, tells their owners
//! what is wrong, and provides what their definitions carry.
//!
//! It works a namespace at a time, and only where something has changed.

mod announcer;
mod copies;
mod exports;
mod provider;
mod tally;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use announcer::{EventQueue, PodEvent};
use copies::Copies;
use exports::Exports;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use pillion_core::fleet::provide::{self, Site};
use pillion_core::fleet::status::{self, State};
use pillion_core::model::catalog::Catalog;
use pillion_core::model::dependency::{Inventory, Presence};
use pillion_core::model::facts::Facts;
use pillion_core::model::running_pod::RunningPod;
use provider::{Provider, Write};
use tally::{Gauges, Tally};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::pods::Pods;
use crate::cluster::watch::Status;
use crate::sources::Context;

/// Changes that come closer together than this share a pass.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Time alone only ends grace periods.
const LONGEST_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) async fn run(client: &Client, context: &Context, pods: &Pods) {
    let Context { sources, settings, options, metrics } = context;
    let copies = &Copies::new(options.provided_kinds(), &settings.keys, metrics);
    let exports = &Exports::new(client, options, metrics);
    let events = &EventQueue::default();
    let mut monitor = Monitor {
        context,
        pods,
        copies,
        exports,
        events,
        provider: Provider::new(client, copies, metrics),
        tallies: BTreeMap::new(),
        gauges: Gauges::new(metrics),
    };
    let changes = &sources.changes;
    tokio::join!(
        copies.follow(client, changes),
        exports.follow(client, changes),
        events.announce(client),
        monitor.run()
    );
}

struct Monitor<'a> {
    context: &'a Context,
    pods: &'a Pods,
    copies: &'a Copies,
    exports: &'a Exports,
    events: &'a EventQueue,
    provider: Provider<'a>,
    /// By namespace.
    tallies: BTreeMap<String, Tally>,
    gauges: Gauges<'a>,
}

impl Monitor<'_> {
    async fn run(&mut self) {
        let Context { sources, options, .. } = self.context;
        let interval = options.provide_grace.clamp(RETRY_INTERVAL, LONGEST_INTERVAL);
        let mut next_round = Instant::now();
        loop {
            // Half a catalog would make pods look missed, and half a list would make copies look unused.
            let lists =
                sources.statuses().chain(self.copies.statuses()).chain(self.exports.statuses());
            if !self.pods.status.is_watching() || lists.into_iter().any(Status::is_pending) {
                sleep(SHORTEST_INTERVAL * 10).await;
                continue;
            }
            let changed = sources.changes.take().filter(|_| Instant::now() < next_round);
            let mut namespaces = changed.unwrap_or_else(|| {
                next_round = Instant::now() + interval;
                self.all_namespaces()
            });
            namespaces.extend(self.provider.take_due());
            self.pass(namespaces).await;
            sleep(SHORTEST_INTERVAL).await;
            tokio::select! {
                () = sleep_until(self.provider.next_due().map_or(next_round, |due| due.min(next_round))) => {}
                () = sources.changes.wait() => {}
            }
        }
    }

    fn all_namespaces(&self) -> BTreeSet<String> {
        let known = self.tallies.keys().cloned();
        known.chain(self.pods.namespaces()).chain(self.copies.namespaces()).collect()
    }

    async fn pass(&mut self, namespaces: BTreeSet<String>) {
        let catalog = Arc::clone(&self.context.sources.store.catalog());
        let mut writes = Vec::new();
        for namespace in namespaces {
            writes.extend(self.survey(namespace, &catalog));
            // The watches share this task.
            yield_now().await;
        }
        self.gauges.show(self.tallies.values(), &catalog, self.context.options.provided_kinds());
        self.provider.carry_out(writes).await;
    }

    fn survey(&mut self, name: String, catalog: &Catalog) -> Vec<Write> {
        let Context { sources, settings, options, .. } = self.context;
        let (namespace, objects) = (sources.namespace(&name), sources.known(&[]));
        let stored = self.copies.within(&name);
        let copies = stored.iter().map(|(object, stored)| (object.clone(), stored.copy.clone()));
        let site = Site {
            now: Timestamp::now().as_second(),
            grace: options.provide_grace.as_secs().try_into().unwrap_or(i64::MAX),
            name: &name,
            pods: &self.pods.within(&name),
            copies: &copies.collect(),
            exports: &|object| self.exports.get(object),
            catalog,
            facts: Facts::new(namespace.as_deref()).with_objects(&objects),
            settings,
        };
        let (mut tally, mut writes) = (Tally::default(), Vec::new());
        let mut events = count_pods(&site, &objects, &mut tally);
        for item in provide::plan(&site) {
            let write = Write::new(&name, &item, stored.get(&item.object).cloned());
            let trouble = item.trouble.or_else(|| self.provider.failure(write.as_ref()?));
            let mut state = if item.is_used { "used" } else { "unused" };
            if let Some(message) = trouble {
                state = "failed";
                let event = |pod| PodEvent::new(pod, "ProvideFailed", message.clone(), site.now);
                events.extend(item.pods.iter().map(event));
            }
            *tally.provided.entry((item.object.kind, state)).or_default() += 1;
            writes.extend(write);
        }
        let told = self.tallies.remove(&name).map(|tally| tally.told).unwrap_or_default();
        for event in events {
            // An Event that does not fit in the queue is sent at the next pass over the namespace.
            let key = event.key();
            if tally.told.insert(key) && !told.contains(&key) && !self.events.send(event) {
                tally.told.remove(&key);
            }
        }
        if !tally.is_empty() {
            self.tallies.insert(name, tally);
        }
        writes
    }
}

/// Counts a namespace's pods by the state of their sidecars. Returns what their owners must hear.
fn count_pods(site: &Site<'_>, objects: &impl Inventory, tally: &mut Tally) -> Vec<PodEvent> {
    let Site { now, catalog, facts, settings, .. } = *site;
    let mut events = Vec::new();
    for pod in site.pods.iter().filter(|_| settings.serves(site.name, facts)) {
        let event = |warning: &str| PodEvent::new(pod, "SidecarWarning", warning.to_owned(), now);
        events.extend(pod.warnings(&settings.keys).map(event).filter(|event| event.is_recent));
        let mut current = with_absences(pod, objects);
        if pod.port_clash.is_some() {
            current.to_mut().set_read_at(now);
        }
        for status in status::assess(&current, catalog, facts, settings) {
            // A request for what is not defined was warned of, and its name may be any text.
            let sidecar = if status.is_defined { status.sidecar } else { String::new() };
            if status.state == State::Missed && status.is_defined {
                let message = format!("a pod lacks sidecar {sidecar}: {}", status.detail);
                events.push(PodEvent::new(pod, "SidecarMissed", message, now));
            }
            *tally.pods.entry((sidecar, status.state)).or_default() += 1;
        }
    }
    events
}

fn with_absences<'p>(pod: &'p RunningPod, objects: &impl Inventory) -> Cow<'p, RunningPod> {
    let mut pod_with_absences = Cow::Borrowed(pod);
    for object in pod.awaited() {
        if objects.presence(&pod.namespace, object) == Presence::Unseen {
            pod_with_absences.to_mut().absent.push(object.clone());
        }
    }
    pod_with_absences
}
