//! Reads and writes a cluster's objects over HTTP. Starting kubectl costs ten times as much.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use hyper::Method;
use serde_json::{Value, json};

use crate::{Client, sandbox, wait_for};

/// The API server, as its administrator sees it.
pub(crate) struct Api {
    pub(crate) client: Client,
    pub(crate) token: String,
    /// The network namespace in which it listens, if that is not ours.
    network: Option<PathBuf>,
    resources: Mutex<Vec<Resource>>,
}

/// A kind of object, in one version.
#[derive(Clone)]
struct Resource {
    api_version: String,
    kind: String,
    plural: String,
    /// Each name that kubectl accepts for it.
    names: Vec<String>,
    is_namespaced: bool,
}

impl Api {
    pub(crate) fn new(client: Client, token: String, network: Option<PathBuf>) -> Self {
        Self { client, token, network, resources: Mutex::default() }
    }

    /// Takes the arguments of `kubectl get` for one object, or for all of some kinds.
    pub(crate) fn get(&self, arguments: &str) -> Result<Value> {
        let (mut words, mut operands) = (arguments.split(' '), Vec::new());
        let (mut namespace, mut selectors) = (Some("default"), Vec::new());
        while let Some(word) = words.next() {
            match word {
                "-n" => namespace = words.next(),
                "-A" => namespace = None,
                "-l" => selectors.extend(words.next().map(|it| ("labelSelector", it))),
                "--field-selector" => {
                    selectors.extend(words.next().map(|it| ("fieldSelector", it)));
                }
                operand => operands.extend(operand.split('/')),
            }
        }
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(selectors).finish();
        match *operands {
            [kind, name] => {
                let resource = self.named(kind)?;
                Ok(resource.tidy(self.read(&resource.path(namespace, name))?))
            }
            [kinds] => {
                let mut all = Vec::new();
                for kind in kinds.split(',') {
                    let resource = self.named(kind)?;
                    let list = self.read(&format!("{}?{query}", resource.path(namespace, "")))?;
                    all.extend(items(&list, "items").map(|item| resource.tidy(item.clone())));
                }
                Ok(json!({"items": all}))
            }
            _ => bail!("expected kinds, or a kind and a name"),
        }
    }

    /// A server-side apply, under kubectl's name so that kubectl may change the same fields.
    pub(crate) fn apply(&self, object: &Value) -> Result<()> {
        let path = self.path_of(object, text(object, "/metadata/name"))? + "?fieldManager=kubectl";
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", object.to_string())?;
        Ok(())
    }

    pub(crate) fn create(&self, object: &Value, query: &str) -> Result<Value> {
        let path = format!("{}?fieldManager=kubectl-create&{query}", self.path_of(object, "")?);
        let created = self.send(Method::POST, &path, "application/json", object.to_string())?;
        Ok(serde_json::from_str(&created)?)
    }

    /// The body of any path.
    pub(crate) fn raw(&self, path: &str) -> Result<String> {
        self.send(Method::GET, path, "application/json", String::new())
    }

    fn read(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.raw(path)?)?)
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: String) -> Result<String> {
        let mut request = self.client.request(method, path, content_type, body.into())?;
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse()?);
        let exchange = || self.client.exchange(request);
        let response = match &self.network {
            Some(network) => sandbox::in_network(network, exchange)?,
            None => exchange()?,
        };
        if response.status >= 300 {
            let status: Value = serde_json::from_str(&response.body).unwrap_or_default();
            let message = status.get("message").and_then(Value::as_str);
            bail!("HTTP {}: {}", response.status, message.unwrap_or(&response.body));
        }
        Ok(response.body)
    }

    /// The API server lists a new CRD's kind a moment after it has established the CRD.
    fn path_of(&self, object: &Value, name: &str) -> Result<String> {
        let (api_version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        let resource = wait_for(&format!("the kind {kind} of {api_version}"), || {
            self.find(|own| own.api_version == api_version && own.kind == kind)
        })?;
        let namespace = object.pointer("/metadata/namespace").and_then(Value::as_str);
        Ok(resource.path(namespace.or(Some("default")), name))
    }

    fn named(&self, name: &str) -> Result<Resource> {
        let found = self.find(|resource| resource.names.iter().any(|own| own == name))?;
        found.with_context(|| format!("the cluster has no {name}"))
    }

    fn find(&self, is_wanted: impl Fn(&Resource) -> bool) -> Result<Option<Resource>> {
        let mut known = self.resources.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.iter().any(&is_wanted) {
            *known = self.discover()?;
        }
        Ok(known.iter().find(|resource| is_wanted(resource)).cloned())
    }

    /// The core group comes first, and each group's preferred version before its others.
    fn discover(&self) -> Result<Vec<Resource>> {
        let groups = self.read("/apis")?;
        let versions = items(&groups, "groups").flat_map(|group| items(group, "versions"));
        let mut all = Vec::new();
        for api_version in ["v1"].into_iter().chain(versions.map(|it| text(it, "/groupVersion"))) {
            // A group whose CRDs are being added or deleted may be listed and not served.
            let listed = self.read(&root(api_version)).unwrap_or_default();
            let whole = items(&listed, "resources").filter(|it| !text(it, "/name").contains('/'));
            all.extend(whole.map(|entry| Resource::new(api_version, entry)));
        }
        Ok(all)
    }
}

impl Resource {
    fn new(api_version: &str, entry: &Value) -> Self {
        let (kind, plural) = (text(entry, "/kind"), text(entry, "/name"));
        let mut names = vec![plural.to_owned(), kind.to_lowercase()];
        names.extend(items(entry, "shortNames").filter_map(Value::as_str).map(str::to_owned));
        if let Some((group, version)) = api_version.split_once('/') {
            names.extend([format!("{plural}.{group}"), format!("{plural}.{version}.{group}")]);
        }
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            plural: plural.to_owned(),
            names,
            is_namespaced: entry["namespaced"] == true,
        }
    }

    /// An empty name gives the path of the list.
    fn path(&self, namespace: Option<&str>, name: &str) -> String {
        let mut steps = vec![root(&self.api_version)];
        steps.extend(namespace.filter(|_| self.is_namespaced).map(|it| format!("namespaces/{it}")));
        steps.push(self.plural.clone());
        steps.extend((!name.is_empty()).then(|| name.to_owned()));
        steps.join("/")
    }

    /// Makes an object what kubectl prints, which can be applied again.
    fn tidy(&self, mut object: Value) -> Value {
        if let Some(fields) = object.as_object_mut() {
            fields.insert("apiVersion".to_owned(), self.api_version.as_str().into());
            fields.insert("kind".to_owned(), self.kind.as_str().into());
        }
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        object
    }
}

fn root(api_version: &str) -> String {
    if api_version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{api_version}") }
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.get(key).and_then(Value::as_array).into_iter().flatten()
}
