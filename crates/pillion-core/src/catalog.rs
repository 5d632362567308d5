//! An immutable, indexed snapshot of all sidecars.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use indexmap::IndexSet;

use crate::diagnostic::{Diagnostic, Origin, Severity};
use crate::name::Name;
use crate::sidecar::Sidecar;
use crate::text::slip_distance;

/// What was read from one or more sources, in order of rising precedence. Collect several
/// to join them.
#[derive(Debug, Clone, Default)]
pub struct Definitions {
    pub(crate) entries: Vec<Definition>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Definitions {
    pub(crate) fn extend(&mut self, later: &Self) {
        self.entries.extend_from_slice(&later.entries);
        self.diagnostics.extend_from_slice(&later.diagnostics);
    }
}

impl<'a> FromIterator<&'a Self> for Definitions {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.extend(part);
        }
        all
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Definition {
    Good(Good),
    Broken(Broken),
}

#[derive(Debug, Clone)]
pub(crate) struct Good {
    pub(crate) origin: Origin,
    pub(crate) sidecar: Arc<Sidecar>,
    /// The error in the current text, when this is an earlier version of it.
    pub(crate) outdated_by: Option<Diagnostic>,
}

#[derive(Debug, Clone)]
pub(crate) struct Broken {
    pub(crate) origin: Origin,
    /// Its name, as far as that can be told.
    pub(crate) name: Option<Name>,
    pub(crate) error: Diagnostic,
}

/// The sidecars that can be requested.
///
/// Of two definitions with one name, a ConfigMap's wins over a file's, and otherwise the later
/// one. A broken definition never hides a good one.
#[derive(Debug, Default)]
pub struct Catalog {
    by_name: BTreeMap<Name, Definition>,
    /// The hidden ones too: each is the last good version of its own text.
    good: Vec<Good>,
    broken: usize,
    diagnostics: Vec<Diagnostic>,
}

impl Catalog {
    /// Indexes `definitions`.
    pub fn new(definitions: &Definitions) -> Self {
        Self::default().updated(definitions)
    }

    /// Indexes `definitions`. Where a text has become broken, what it defined here keeps serving.
    #[must_use]
    pub fn updated(&self, definitions: &Definitions) -> Self {
        let mut next = Self { good: self.surviving(definitions), ..Self::default() };
        let mut diagnostics: IndexSet<_> = definitions.diagnostics.iter().cloned().collect();
        for definition in &definitions.entries {
            if let Definition::Broken(broken) = definition {
                next.broken += 1;
                next.by_name.extend(broken.name.clone().map(|name| (name, definition.clone())));
            }
        }
        for good in &next.good {
            next.by_name.insert(good.sidecar.name().clone(), Definition::Good(good.clone()));
        }
        diagnostics.extend(next.good.iter().filter_map(|good| next.remark_on(good)));
        next.diagnostics = diagnostics.into_iter().collect();
        next
    }

    /// The good definitions and the last good versions of the broken ones, winners last.
    fn surviving(&self, definitions: &Definitions) -> Vec<Good> {
        let mut taken: HashSet<_> = (definitions.entries.iter())
            .filter_map(|definition| match definition {
                Definition::Good(good) => Some((&good.origin, good.sidecar.name())),
                Definition::Broken(_) => None,
            })
            .collect();
        let mut surviving = Vec::new();
        for definition in &definitions.entries {
            match definition {
                Definition::Good(good) => surviving.push(good.clone()),
                Definition::Broken(Broken { origin, error, .. }) => surviving.extend(
                    (self.good.iter())
                        .filter(|old| origin.contains(&old.origin))
                        .filter(|old| taken.insert((&old.origin, old.sidecar.name())))
                        .map(|old| Good { outdated_by: Some(error.clone()), ..old.clone() }),
                ),
            }
        }
        surviving.sort_by_key(|good| matches!(good.origin, Origin::ConfigMapKey { .. }));
        surviving
    }

    fn remark_on(&self, good: &Good) -> Option<Diagnostic> {
        let (name, origin) = (good.sidecar.name(), &good.origin);
        let message = match self.by_name.get(name)? {
            Definition::Good(winner) if !Arc::ptr_eq(&winner.sidecar, &good.sidecar) => {
                format!("sidecar {name} is defined twice; the one in {} wins", winner.origin)
            }
            _ if good.outdated_by.is_some() => {
                format!("the last good version of sidecar {name} keeps serving")
            }
            _ => return None,
        };
        let (severity, origin) = (Severity::Warning, origin.clone());
        Some(Diagnostic { severity, origin, position: None, message })
    }

    /// The sidecars that a request gets, by name.
    pub fn sidecars(&self) -> impl Iterator<Item = &Sidecar> {
        self.by_name.values().filter_map(|definition| match definition {
            Definition::Good(good) => Some(&*good.sidecar),
            Definition::Broken(_) => None,
        })
    }

    /// How many definitions have errors, whether or not an earlier version still serves.
    pub fn broken(&self) -> usize {
        self.broken
    }

    /// Everything that is wrong with the definitions, each finding once.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub(crate) fn get(&self, name: &Name) -> Option<&Definition> {
        self.by_name.get(name)
    }

    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.by_name.keys()
    }

    /// The names that `request` may have meant, nearest first.
    pub(crate) fn names_near(&self, request: &str) -> Vec<&Name> {
        let base = request.split(':').next().unwrap_or_default();
        let mut near: Vec<_> = (self.names())
            .filter_map(|name| Some((slip_distance(base, name.without_version())?, name)))
            .map(|(distance, name)| {
                (distance, slip_distance(request, name.as_str()).is_none(), name)
            })
            .collect();
        near.sort();
        near.into_iter().map(|(.., name)| name).collect()
    }
}
