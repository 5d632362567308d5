//! Definitions from labelled ConfigMaps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use pillion_core::catalog::Definitions;
use pillion_core::formats;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::status::Status;
use super::store::{Source, Store};
use super::watch::{Change, Watch};
use crate::Options;

/// However many pods ask for an unknown sidecar, the API server is asked this often at most.
const LIVE_READ_SPACING: Duration = Duration::from_millis(100);
/// Kubernetes puts it in every namespace, so an empty selector always meets it.
const ROOT_CA: &str = "kube-root-ca.crt";

pub(crate) struct ConfigMaps {
    pub(crate) status: Status,
    api: Api<ConfigMap>,
    selector: String,
    /// The resource version of each ConfigMap that the catalog reflects.
    published: watch::Sender<BTreeMap<String, Option<String>>>,
    /// When the latest live read began. Holding the lock makes the others wait for its result.
    live_read: Mutex<Option<Instant>>,
}

struct Loaded {
    version: Option<String>,
    definitions: Definitions,
}

impl ConfigMaps {
    pub(super) fn follow(
        client: Client,
        status: Status,
        options: &Options,
        store: &Arc<Store>,
        stop: &CancellationToken,
    ) -> Arc<Self> {
        let api = match &options.config_map_namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::default_namespaced(client),
        };
        let source = Arc::new(Self {
            status,
            api,
            selector: options.config_map_selector.clone(),
            published: watch::Sender::default(),
            live_read: Mutex::default(),
        });
        let running = Arc::clone(&source).run(Arc::clone(store));
        tokio::spawn(stop.clone().run_until_cancelled_owned(running));
        source
    }

    async fn run(self: Arc<Self>, store: Arc<Store>) {
        let mut loaded = BTreeMap::new();
        let apply = |change: Change<Loaded>| {
            change.apply_to(&mut loaded);
            store.replace(Source::ConfigMaps, loaded.values().map(|it| &it.definitions).collect());
            let versions = loaded.iter().map(|(name, it)| (name.clone(), it.version.clone()));
            self.published.send_replace(versions.collect());
        };
        let Self { api, selector, status, .. } = &*self;
        Watch { api, selector, status, keep: load, apply }.run().await;
    }

    /// Waits until the catalog has every ConfigMap that exists now. The caller bounds the wait.
    ///
    /// The watch stays the catalog's only writer, so an older read never undoes a newer event.
    pub(crate) async fn catch_up(&self) {
        if !self.status.is_watching() {
            return;
        }
        let asked = Instant::now();
        let mut latest = self.live_read.lock().await;
        match *latest {
            Some(began) if began > asked => return,
            Some(began) => sleep_until(began + LIVE_READ_SPACING).await,
            None => {}
        }
        *latest = Some(Instant::now());
        let params = ListParams::default().labels(&self.selector);
        let Ok(existing) = self.api.list_metadata(&params).await else { return };
        let has_all = |published: &BTreeMap<_, _>| {
            existing.iter().all(|it| published.get(&it.name_any()) == Some(&it.resource_version()))
        };
        // The sender outlives this call, so the wait cannot fail.
        drop(self.published.subscribe().wait_for(has_all).await);
    }
}

fn load(config_map: ConfigMap) -> Loaded {
    let name = format!("{}/{}", config_map.namespace().unwrap_or_default(), config_map.name_any());
    let is_root_ca = config_map.name_any() == ROOT_CA;
    let text = config_map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    // `kubectl create configmap --from-file` puts a UTF-16 file here.
    let binary = config_map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    let definitions =
        formats::load_config_map(&name, text.chain(binary).filter(|_| !is_root_ca).collect());
    Loaded { version: config_map.metadata.resource_version, definitions }
}
