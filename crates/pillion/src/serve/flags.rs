//! The flags of `pillion serve`. Those that k8s-sidecar-injector has keep its names and defaults.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use pillion_client::cluster::ClusterOptions;
use pillion_core::k8s::selector::Selector;
use pillion_core::k8s::syntax::{DNS_LABEL, InvalidText, LABEL_KEY, LABEL_VALUE};
use pillion_core::model::settings::Settings;
use pillion_core::model::sidecar::Pattern;
use pillion_otel::Choices;
use pillion_server::{CertificateFiles, Options, Telemetry, TlsPolicy, VaultK8s};

use super::certificate_flags::{CertificateFlags, parse_object_name};
use super::dependency_flags::{DependencyFlags, Permitted};
use crate::injection_flags::InjectionFlags;
use crate::vault_flags::ADDRESSES;

/// Run the admission webhook
#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct Flags {
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    certificate: CertificateFlags,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    dependencies: DependencyFlags,
    #[command(flatten)]
    injection: InjectionFlags,

    /// Also give the metrics of Vault's agent injector, which name namespaces
    #[arg(long, requires = ADDRESSES, help_heading = "Vault and OpenBao")]
    vault_metrics: bool,

    /// Serve only the namespaces with these labels, written as for kubectl's selectors; implies --watch-namespaces=on
    #[arg(long, value_name = "SELECTOR", help_heading = "Injection")]
    namespace_selector: Option<Selector>,

    /// Elect a leader among the replicas on this Lease, in the pod's namespace
    #[arg(long, value_name = "NAME", value_parser = parse_object_name, help_heading = "Replicas")]
    leader_lease: Option<String>,

    /// 0 logs only warnings and errors, 1 and 2 add each decision, 3 and up add retries
    #[arg(long = "v", value_name = "LEVEL", env = "LOG_LEVEL", default_value_t = 2)]
    #[arg(help_heading = "Logging")]
    pub(super) verbosity: u8,

    /// [default: text on a terminal, json elsewhere]
    #[arg(long, value_name = "FORMAT", help_heading = "Logging")]
    pub(super) log_format: Option<LogFormat>,
}

#[derive(Args)]
#[command(next_help_heading = "Listening")]
struct Listening {
    /// The webhook's port; 0 takes a free one, which is logged
    #[arg(long, value_name = "PORT", env = "TLS_PORT", default_value_t = 9443)]
    tls_port: u16,

    /// The plain HTTP port of /health, /readyz and /metrics
    #[arg(long, value_name = "PORT", env = "LIFECYCLE_PORT", default_value_t = 9000)]
    lifecycle_port: u16,

    /// The address of both ports [default: every address]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// The PEM certificate, read again when it changes; empty means plain HTTP
    #[arg(long, value_name = "FILE", env = "TLS_CERT_FILE", value_parser = any_path())]
    #[arg(default_value = "/var/lib/secrets/cert.pem")]
    tls_cert_file: PathBuf,

    /// Its PEM private key: RSA, P-256, P-384 or Ed25519
    #[arg(long, value_name = "FILE", env = "TLS_KEY_FILE", value_parser = any_path())]
    #[arg(default_value = "/var/lib/secrets/cert.key")]
    tls_key_file: PathBuf,

    /// How long a client may take over its handshake, its first headers, and each body: 1 to 60
    #[arg(long, value_name = "SECONDS", default_value_t = pillion_server::CLIENT_TIMEOUT_SECONDS)]
    #[arg(value_parser = value_parser!(u64).range(1..=60))]
    client_timeout: u64,

    /// After SIGTERM, accept until no review has come for this long [default: 5 in a pod, else 0]
    #[arg(long, value_name = "SECONDS")]
    shutdown_delay: Option<u16>,
}

#[derive(Args)]
#[command(next_help_heading = "Sources")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
struct Sources {
    /// A folder of definitions: each .yaml, .yml and .json file directly in it; it may be absent while ConfigMaps are watched
    #[arg(long, value_name = "FOLDER", env = "CONFIG_DIR", default_value = "conf/")]
    #[arg(value_parser = any_path())]
    config_directory: PathBuf,

    /// Where the ConfigMaps of definitions are [default: the pod's own namespace]
    #[arg(long, value_name = "NAME", env = "CONFIGMAP_NAMESPACE", value_parser = parse_namespace)]
    configmap_namespace: Option<String>,

    /// Their labels, as key=value with commas [default: every ConfigMap]
    #[arg(long, value_name = "LABELS", env = "CONFIGMAP_LABELS", value_delimiter = ',')]
    #[arg(value_parser = parse_label)]
    configmap_labels: Vec<String>,

    /// One more ConfigMap of definitions, in the pod's own namespace, whatever its labels; pods wait until it is read
    #[arg(long, value_name = "NAME", value_parser = parse_object_name)]
    configmap: Option<String>,

    /// Have /validate refuse a ConfigMap that has a broken definition, and not only warn of it
    #[arg(long)]
    deny_broken_definitions: bool,

    /// Read definitions from ConfigMaps; auto does if it is permitted
    #[arg(long, value_name = "WHEN", ignore_case = true, default_value = "auto")]
    watch_configmaps: Switch,

    /// Read namespaces' default requests; auto does if it is permitted
    #[arg(long, value_name = "WHEN", ignore_case = true, default_value = "auto")]
    watch_namespaces: Switch,

    /// Serve and roll out SidecarSets; auto does if their CRD is there and it is permitted
    #[arg(long, value_name = "WHEN", ignore_case = true, default_value = "auto")]
    watch_sidecarsets: Switch,

    /// Do so for OpenKruise's too, once its own controller is off; pods wait until they are read
    #[arg(long)]
    kruise: bool,

    /// Read OpenTelemetry's collectors and Instrumentations, and answer its annotations
    #[arg(long)]
    opentelemetry: bool,

    /// Also run the collectors that are not sidecars, once the operator is off
    #[arg(long, requires = "opentelemetry")]
    opentelemetry_workloads: bool,

    /// The keys of a collector's labels that its workload does not get. It can be repeated
    #[arg(
        long,
        value_name = "REGEX",
        alias = "labels-filter",
        requires = "opentelemetry_workloads"
    )]
    opentelemetry_labels_filter: Vec<Pattern>,

    /// The same for its annotations
    #[arg(
        long,
        value_name = "REGEX",
        alias = "annotations-filter",
        requires = "opentelemetry_workloads"
    )]
    opentelemetry_annotations_filter: Vec<Pattern>,

    /// Take the sets whose label pillion.dev/class has this value [default: those without it]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| LABEL_VALUE.parse(text))]
    sidecarset_class: Option<String>,

    /// [default: $KUBECONFIG, else the pod's service account, else no cluster]
    #[arg(long, value_name = "FILE", value_parser = any_path())]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context; only with this flag is ~/.kube/config read
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The API server's address, instead of the kubeconfig's
    #[arg(long, value_name = "URL")]
    master_url: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    Json,
    Text,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Switch {
    Auto,
    On,
    Off,
}

impl From<Switch> for pillion_server::Switch {
    fn from(switch: Switch) -> Self {
        match switch {
            Switch::Auto => Self::Auto,
            Switch::On => Self::On,
            Switch::Off => Self::Off,
        }
    }
}

impl Flags {
    /// Go programs cannot tell an empty flag from an absent one, so manifests pass empty ones.
    pub(super) fn into_options(self) -> anyhow::Result<Options> {
        let Self { listening, certificate, sources, dependencies, injection, .. } = self;
        let path = |path: PathBuf| Some(path).filter(|path| !path.as_os_str().is_empty());
        let text = |text: Option<String>| text.filter(|text| !text.is_empty());
        let files = match (path(listening.tls_cert_file), path(listening.tls_key_file)) {
            (Some(certificate), Some(key)) => Some(CertificateFiles { certificate, key }),
            (Some(_), None) => {
                bail!("--tls-key-file is empty; for plain HTTP, empty --tls-cert-file")
            }
            (None, _) => None,
        };
        let choices = injection.choices();
        let telemetry_choices = Choices {
            proxy: proxy_variables(),
            labels_filter: sources.opentelemetry_labels_filter,
            annotations_filter: sources.opentelemetry_annotations_filter,
            ..choices.telemetry
        };
        let settings = Settings {
            formats: pillion_formats::pod_formats(pillion_formats::Choices {
                telemetry: telemetry_choices.clone(),
                ..choices
            }),
            namespace_selector: self.namespace_selector.unwrap_or_default(),
            on_missing_dependency: dependencies.on_missing(),
            ..injection.settings()
        };
        ensure!(
            !matches!(sources.watch_namespaces, Switch::Off)
                || settings.namespace_selector.is_empty(),
            "--namespace-selector needs the namespaces' labels, but --watch-namespaces is off"
        );
        let labels = sources.configmap_labels.into_iter().filter(|label| !label.is_empty());
        Ok(Options {
            bind_address: listening.bind_address,
            webhook_port: listening.tls_port,
            lifecycle_port: Some(listening.lifecycle_port),
            tls: TlsPolicy::default(),
            vault_k8s: VaultK8s { has_metrics: self.vault_metrics, ..VaultK8s::default() },
            certificate: files,
            ca_file: None,
            webhook_configuration: certificate.webhook_configuration.clone(),
            managed_certificate: certificate.into_options(),
            leader_lease: self.leader_lease,
            client_timeout: Some(Duration::from_secs(listening.client_timeout)),
            shutdown_delay: Duration::from_secs(
                listening.shutdown_delay.unwrap_or_else(usual_shutdown_delay).into(),
            ),
            config_directory: path(sources.config_directory).or_else(|| Some(".".into())),
            cluster: ClusterOptions {
                kubeconfig: sources.kubeconfig.and_then(path),
                context: text(sources.context),
                server: text(sources.master_url),
                reads_home: false,
            },
            config_maps: sources.watch_configmaps.into(),
            config_map_namespace: text(sources.configmap_namespace),
            config_map_selector: labels.collect::<Vec<_>>().join(","),
            named_config_map: sources.configmap,
            denies_broken_definitions: sources.deny_broken_definitions,
            namespaces: sources.watch_namespaces.into(),
            sidecar_sets: sources.watch_sidecarsets.into(),
            kruise: sources.kruise,
            telemetry: match (sources.opentelemetry, sources.opentelemetry_workloads) {
                (false, _) => Telemetry::Off,
                (true, false) => Telemetry::Injection,
                (true, true) => Telemetry::Workloads,
            },
            telemetry_choices,
            sidecar_set_class: text(sources.sidecarset_class),
            dependencies: dependencies.watch_dependencies.into(),
            secrets: dependencies.watch_secrets.into(),
            watches_pods: dependencies.watch_pods == Permitted::Auto,
            provided_kinds: dependencies.provided_kinds(),
            provide_grace: dependencies.provide_grace.unwrap_or(Duration::from_hours(7 * 24)),
            settings,
        })
    }
}

/// The API server goes on calling a pod until it hears that the pod is terminating.
pub(super) fn usual_shutdown_delay() -> u16 {
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() { 5 } else { 0 }
}

/// Returns the proxy variables for collectors, in both letter cases. One with `user:password@` is
/// left out, because whoever can read the pod could read it.
fn proxy_variables() -> Vec<(String, String)> {
    let both = |name: &str| {
        let names = [name.to_owned(), name.to_lowercase()];
        let value = names.iter().find_map(|name| std::env::var(name).ok())?;
        (!value.contains('@')).then(|| names.map(|name| (name, value.clone())))
    };
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"].into_iter().filter_map(both).flatten().collect()
}

/// clap's own parser refuses an empty path.
fn any_path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

fn parse_namespace(text: &str) -> Result<String, InvalidText> {
    if text.is_empty() { Ok(String::new()) } else { DNS_LABEL.parse(text) }
}

fn parse_label(text: &str) -> anyhow::Result<String> {
    match text.split_once('=') {
        Some((key, value)) => {
            Ok(format!("{}={}", LABEL_KEY.parse(key.trim())?, LABEL_VALUE.parse(value.trim())?))
        }
        None if text.is_empty() => Ok(String::new()),
        None => bail!("expected key=value"),
    }
}
