//! `pillion agent-inject`: the command line and the variables of vault-k8s.
//!
//! Vault's chart grants no rights but those for the certificate, so nothing is watched.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use pillion_core::model::keys::Keys;
use pillion_core::model::settings::Settings;
use pillion_server::{
    CaFile, CaStore, CertificateFiles, ManagedCertificate, Options, TlsPolicy, VaultK8s,
};
use pillion_vault::{AnnotationDefault, Choices, parse_bool};
use pillion_yaml::text::Quoted;

use super::certificate_flags::{CA_LIFETIME, LEAF_LIFETIME};
use super::flags::usual_shutdown_delay;
use crate::Verdict;

/// Vault's chart makes it, for replicas to share their certificate.
const SHARED_SECRET: &str = "vault-injector-certs";

/// Each flag that is the default of an annotation, with that annotation.
const DEFAULTS: [(&str, &str); 23] = [
    ("vault-auth-type", "auth-type"),
    ("vault-auth-path", "auth-path"),
    ("vault-namespace", "namespace"),
    ("proxy-address", "proxy-address"),
    ("run-as-user", "agent-run-as-user"),
    ("run-as-group", "agent-run-as-group"),
    ("run-as-same-user", "agent-run-as-same-user"),
    ("set-security-context", "agent-set-security-context"),
    ("revoke-on-shutdown", "agent-revoke-on-shutdown"),
    ("default-template", "agent-inject-default-template"),
    ("template-config-exit-on-retry-failure", "template-config-exit-on-retry-failure"),
    ("template-static-secret-render-interval", "template-static-secret-render-interval"),
    ("template-max-connections-per-host", "template-max-connections-per-host"),
    ("auth-min-backoff", "auth-min-backoff"),
    ("auth-max-backoff", "auth-max-backoff"),
    ("disable-idle-connections", "agent-disable-idle-connections"),
    ("disable-keep-alives", "agent-disable-keep-alives"),
    ("cpu-request", "agent-requests-cpu"),
    ("memory-request", "agent-requests-mem"),
    ("ephemeral-storage-request", "agent-requests-ephemeral"),
    ("cpu-limit", "agent-limits-cpu"),
    ("memory-limit", "agent-limits-mem"),
    ("ephemeral-storage-limit", "agent-limits-ephemeral"),
];

/// The other flags, each with its help.
const OTHERS: [(&str, &str); 20] = [
    ("vault-address", "Vault's address"),
    ("vault-image", "The image of Vault's agent"),
    ("bao-address", "OpenBao's address"),
    ("bao-image", "The image of OpenBao's agent"),
    ("vault-cacert-bytes", "The CA that agents trust, in PEM or its base64"),
    ("native-sidecar", "Whether the agent is a native sidecar; unless this is set, it is in Jobs"),
    ("seccomp", "Whether agents get the seccomp profile RuntimeDefault"),
    ("rewrite-vault-annotations", "No effect: annotations are never renamed"),
    ("listen", "The webhook's address and port [default: :8080]"),
    ("log-level", "trace, debug, info, warn or err [default: info]"),
    ("log-format", "standard or json [default: standard]"),
    ("telemetry-path", "The path of the metrics, on the webhook's port [default: none]"),
    ("tls-min-version", "tls12 or tls13; an older one means tls12"),
    ("tls-cipher-suites", "The suites of TLS 1.2 to allow, with commas"),
    ("tls-cert-file", "The PEM certificate, read again when it changes"),
    ("tls-key-file", "Its PEM private key"),
    ("tls-ca-cert-file", "Its CA, which is written to the configuration that --tls-auto names"),
    ("tls-auto", "The MutatingWebhookConfiguration whose caBundle is kept right"),
    (
        "tls-auto-hosts",
        "With no certificate file, the names by which the API server calls, with commas",
    ),
    ("use-leader-elector", "Share the CA among replicas, through the Secret vault-injector-certs"),
];

/// Go lets these stand with no value.
const SWITCHES: [&str; 8] = [
    "run-as-same-user",
    "set-security-context",
    "revoke-on-shutdown",
    "template-config-exit-on-retry-failure",
    "native-sidecar",
    "seccomp",
    "rewrite-vault-annotations",
    "use-leader-elector",
];

pub(crate) struct Flags(ArgMatches);

/// The variable that wins over a flag.
fn variable(flag: &str) -> String {
    let short =
        flag.replace("-address", "-addr").replace("memory-", "mem-").replace("-storage", "");
    format!("AGENT_INJECT_{}", short.replace('-', "_").to_uppercase())
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let defaults =
            DEFAULTS.map(|(flag, annotation)| (flag, format!("The default of {annotation}")));
        let all = OTHERS.map(|(flag, help)| (flag, help.to_owned())).into_iter().chain(defaults);
        let flags = all.map(|(flag, help)| {
            let arg = Arg::new(flag)
                .long(flag)
                .value_name("VALUE")
                .help(format!("{help} [env: {}]", variable(flag)));
            let arg = arg.aliases(
                OPENBAO_FLAGS
                    .into_iter()
                    .filter(|own| own.strip_prefix("bao-") == flag.strip_prefix("vault-")),
            );
            if SWITCHES.contains(&flag) {
                arg.num_args(0..=1).require_equals(true).default_missing_value("true")
            } else {
                arg.allow_hyphen_values(true)
            }
        });
        // Go stops at the first word that is no flag, and Vault's chart passes a literal 2>&1.
        let rest = Arg::new("rest").num_args(0..).trailing_var_arg(true).hide(true);
        command
            .args(flags)
            .arg(rest)
            .args_override_self(true)
            .after_help("A variable wins over its flag.")
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// OpenBao's names for flags that both agents share.
const OPENBAO_FLAGS: [&str; 4] =
    ["bao-auth-type", "bao-auth-path", "bao-namespace", "bao-cacert-bytes"];

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.clone_from(matches);
        Ok(())
    }
}

pub(crate) fn run(flags: &Flags) -> anyhow::Result<Verdict> {
    let verbosity = match flags.text("log-level").unwrap_or_default().trim().to_lowercase().as_str()
    {
        "trace" | "debug" => 3,
        "" | "info" | "notice" => 2,
        "warn" | "warning" | "err" | "error" => 0,
        other => bail!(
            "{} is {}; use trace, debug, info, warn or err",
            Flags::name("log-level"),
            Quoted(other)
        ),
    };
    let is_json = flags.text("log-format").is_some_and(|format| format == "json");
    pillion_server::start_log(verbosity, is_json);
    pillion_server::serve(flags.options()?)?;
    Ok(Verdict::Success)
}

impl Flags {
    /// The variable that sets a flag, if any does, and its value. An empty one counts as unset.
    fn variable(flag: &str) -> Option<(String, String)> {
        let openbao = OPENBAO_FLAGS
            .into_iter()
            .find(|own| own.strip_prefix("bao-") == flag.strip_prefix("vault-"));
        let mut names = openbao.into_iter().chain([flag]).map(variable);
        names.find_map(|name| {
            Some((name.clone(), std::env::var(name).ok().filter(|value| !value.is_empty())?))
        })
    }

    /// As a message names it.
    fn name(flag: &str) -> String {
        Self::variable(flag).map_or_else(|| format!("--{flag}"), |(name, _)| name)
    }

    fn text(&self, flag: &str) -> Option<String> {
        Self::variable(flag)
            .map(|(_, value)| value)
            .or_else(|| self.0.get_one::<String>(flag).cloned())
    }

    fn filled(&self, flag: &str) -> Option<String> {
        self.text(flag).filter(|value| !value.is_empty())
    }

    fn list(&self, flag: &str) -> Vec<String> {
        let text = self.text(flag).unwrap_or_default();
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    fn choices(&self) -> anyhow::Result<Choices> {
        let own = [("native-sidecar", "agent-native-sidecar"), ("seccomp", "agent-seccomp")];
        let defaults = DEFAULTS.into_iter().chain(own).filter_map(|(flag, annotation)| {
            // An empty amount takes the resource away. Any other empty flag has its usual default.
            let is_amount = flag.ends_with("-request") || flag.ends_with("-limit");
            let value = if is_amount { self.text(flag) } else { self.filled(flag) }?;
            Some(AnnotationDefault::new(&Self::name(flag), annotation, &value))
        });
        let choices = Choices {
            address: self.filled("vault-address"),
            image: self.filled("vault-image"),
            openbao_address: self.filled("bao-address"),
            openbao_image: self.filled("bao-image"),
            ca: self.filled("vault-cacert-bytes"),
            defaults: defaults.collect::<Result<_, _>>()?,
        };
        // To OpenBao's injector, Vault's names are older spellings of its own.
        let choices = match choices {
            Choices { openbao_address: None, openbao_image: Some(_), address, .. } => {
                Choices { openbao_address: address, address: None, ..choices }
            }
            choices => choices,
        };
        ensure!(
            choices.address.is_some() || choices.openbao_address.is_some(),
            "no server is named; set --vault-address or {}",
            variable("vault-address")
        );
        Ok(choices)
    }

    fn options(&self) -> anyhow::Result<Options> {
        let formats = pillion_formats::pod_formats(pillion_formats::Choices {
            vault: self.choices()?,
            ..<_>::default()
        });
        let (bind_address, webhook_port) = self.listen()?;
        let metrics_path = self.filled("telemetry-path");
        let mut options = Options {
            bind_address,
            webhook_port,
            tls: self.tls()?,
            vault_k8s: VaultK8s {
                is_drop_in: true,
                has_metrics: metrics_path.is_some(),
                metrics_path,
            },
            shutdown_delay: Duration::from_secs(usual_shutdown_delay().into()),
            settings: Settings {
                formats,
                keys: Keys::default().without_requests(),
                ..Settings::default()
            },
            ..Options::default()
        };
        self.add_certificate(&mut options)?;
        Ok(options)
    }

    fn listen(&self) -> anyhow::Result<(Option<IpAddr>, u16)> {
        let text = self.filled("listen").unwrap_or_else(|| ":8080".to_owned());
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let address = match host.trim_matches(['[', ']']) {
                "" => None,
                "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
                address => Some(address.parse().ok()?),
            };
            Some((address, port.parse().ok()?))
        });
        parsed.with_context(|| {
            format!("{} is {}; write :PORT or IP:PORT", Self::name("listen"), Quoted(&text))
        })
    }

    fn tls(&self) -> anyhow::Result<TlsPolicy> {
        let needs_tls13 = match self.filled("tls-min-version").as_deref() {
            None | Some("tls10" | "tls11" | "tls12") => false,
            Some("tls13") => true,
            Some(other) => {
                bail!("{} is {}; use tls12 or tls13", Self::name("tls-min-version"), Quoted(other))
            }
        };
        TlsPolicy::new(needs_tls13, &self.list("tls-cipher-suites")).with_context(|| {
            format!("{} names no suite that Pillion has; it has those of ECDHE with AES-GCM or ChaCha20", Self::name("tls-cipher-suites"))
        })
    }

    fn add_certificate(&self, options: &mut Options) -> anyhow::Result<()> {
        let configuration = self.filled("tls-auto");
        if let Some(certificate) = self.filled("tls-cert-file") {
            let key =
                self.filled("tls-key-file").context("--tls-cert-file needs --tls-key-file")?;
            options.certificate =
                Some(CertificateFiles { certificate: certificate.into(), key: key.into() });
            let ca = self.filled("tls-ca-cert-file").zip(configuration);
            options.ca_file = ca.map(|(path, webhook_configuration)| CaFile {
                path: path.into(),
                webhook_configuration,
            });
            return Ok(());
        }
        let names = self.list("tls-auto-hosts");
        let Some(webhook_configuration) = configuration.filter(|_| !names.is_empty()) else {
            bail!(
                "no API server would trust it; set --tls-auto and --tls-auto-hosts, or --tls-cert-file and --tls-key-file"
            );
        };
        let is_shared = parse_bool(&self.text("use-leader-elector").unwrap_or_default());
        let is_shared = is_shared.with_context(|| {
            format!("{} must be true or false", Self::name("use-leader-elector"))
        })?;
        options.managed_certificate = Some(ManagedCertificate {
            store: if is_shared {
                CaStore::SharedSecret(SHARED_SECRET.to_owned())
            } else {
                CaStore::Memory
            },
            webhook_configuration,
            validating_configuration: None,
            names,
            ca_lifetime: CA_LIFETIME,
            leaf_lifetime: LEAF_LIFETIME,
        });
        Ok(())
    }
}
