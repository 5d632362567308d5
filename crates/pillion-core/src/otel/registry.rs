//! The resources of a catalog, by kind, namespace and name.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::{Kind, Resource};
use crate::catalog::{Definition, Definitions};
use crate::diagnostic::Diagnostic;

type ByName = BTreeMap<String, Arc<Resource>>;

#[derive(Debug, Default)]
pub(crate) struct Registry {
    by_namespace: BTreeMap<Kind, BTreeMap<String, ByName>>,
    broken: usize,
    has_workloads: bool,
}

impl Registry {
    /// `None` if nothing reads such resources. Where a text has become broken, what it defined in
    /// `earlier` keeps serving; a cluster's resource brings its last good version with it.
    pub(crate) fn new(
        definitions: &Definitions,
        earlier: Option<&Self>,
        diagnostics: &mut IndexSet<Diagnostic>,
    ) -> Option<Self> {
        let of_texts = || earlier.into_iter().flat_map(Self::all).filter(|it| it.origin.has_text());
        let mut resources: Vec<_> =
            of_texts().filter_map(|it| unreadable(it, definitions)).collect();
        if resources.is_empty() && definitions.resources.is_none() {
            return None;
        }
        let mut registry = Self { has_workloads: definitions.has_workloads, ..Self::default() };
        for mut resource in definitions.resources.iter().flatten().cloned() {
            let is_ours = resource.origin.has_text() || registry.is_reported(&resource);
            if resource.error.is_some() {
                registry.broken += usize::from(is_ours);
                let is_same =
                    |old: &&Resource| (&old.id, &old.origin) == (&resource.id, &resource.origin);
                if let Some(old) = of_texts().find(is_same) {
                    Arc::make_mut(&mut resource).fall_back_on(old.sound.as_ref());
                }
            }
            if is_ours {
                diagnostics.extend(resource.diagnostics.iter().cloned());
            }
            resources.push(resource);
        }
        resources.sort_by_key(|it| (it.serves(), it.origin.precedence()));
        for resource in resources {
            let namespaces = registry.by_namespace.entry(resource.kind).or_default();
            let by_name = namespaces.entry(resource.namespace.clone()).or_default();
            if let Some(loser) = by_name.insert(resource.name.clone(), Arc::clone(&resource)) {
                let (id, winner) = (&resource.id, &resource.origin);
                let message = format!("{id} is defined twice; the one in {winner} wins");
                diagnostics.insert(Diagnostic::remark(&loser.origin, message));
            }
        }
        Some(registry)
    }

    fn all(&self) -> impl Iterator<Item = &Resource> {
        let by_name = self.by_namespace.values().flat_map(BTreeMap::values);
        by_name.flat_map(BTreeMap::values).map(|it| &**it)
    }

    pub(crate) fn injectable(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|it| it.is_injectable())
    }

    /// Those that pods can ask for, and the broken workloads.
    pub(crate) fn reported(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|it| self.is_reported(it))
    }

    /// Only its status speaks of a collector that the operator may be running.
    fn is_reported(&self, resource: &Resource) -> bool {
        resource.is_injectable() || (self.has_workloads && resource.error.is_some())
    }

    pub(crate) fn count(&self) -> usize {
        self.all().count()
    }

    pub(crate) fn broken(&self) -> usize {
        self.broken
    }

    /// A namespace's own resources, and those that state no namespace unless one of these hides them.
    pub(crate) fn within(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Resource> {
        let [own, anywhere] = [namespace, ""].map(|it| self.by_namespace.get(&kind)?.get(it));
        let is_hidden = move |name: &str| own.is_some_and(|own| own.contains_key(name));
        let anywhere = anywhere.into_iter().flatten().filter(move |(name, _)| !is_hidden(name));
        own.into_iter().flatten().chain(anywhere).map(|(_, resource)| &**resource)
    }

    pub(crate) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Resource> {
        let namespaces = self.by_namespace.get(&kind)?;
        [namespace, ""].into_iter().find_map(|it| Some(&**namespaces.get(it)?.get(name)?))
    }

    /// The resource that a pod of `namespace` has recorded.
    pub(crate) fn recorded(&self, kind: Kind, id: &str, namespace: &str) -> Option<&Resource> {
        let (_, place) = id.split_once('/')?;
        let (namespace, name) = place.split_once('/').unwrap_or((namespace, place));
        self.get(kind, namespace, name)
    }
}

/// `old` again, if it is gone because its text no longer parses.
fn unreadable(old: &Resource, definitions: &Definitions) -> Option<Arc<Resource>> {
    let is_read =
        definitions.resources.iter().flatten().any(|it| it.id == old.id && it.origin == old.origin);
    definitions.entries.iter().find_map(|definition| match definition {
        Definition::Broken(broken) if !is_read && broken.origin.contains(&old.origin) => {
            Some(Arc::new(Resource { error: Some(broken.error.clone()), ..old.clone() }))
        }
        _ => None,
    })
}
