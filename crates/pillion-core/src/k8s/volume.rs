//! A narrow view of a pod's volume: its name, and where its data lives.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::pod::Text;
use super::raw::Raw;

#[derive(Debug, Clone, Default)]
pub(crate) struct Volume<'a> {
    pub(crate) name: Text<'a>,
    pub(crate) storage: Storage,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Storage {
    /// An `emptyDir` on the node's disk, which a volume with no source is too.
    #[default]
    Scratch,
    /// An `emptyDir` in memory.
    Memory,
    HostPath,
    /// A persistent or an ephemeral claim.
    Claim,
    Other,
}

impl Storage {
    /// Whether the cluster autoscaler keeps a node for its sake.
    pub(crate) fn is_local(self) -> bool {
        matches!(self, Self::Scratch | Self::HostPath)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Volume<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Volume<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with a name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Text<'_>>()? {
            if *key == *"name" {
                self.name = map.next_value()?;
                continue;
            }
            let storage = if *key == *"emptyDir" {
                let source: Raw<'_> = map.next_value()?;
                let is_in_memory = source.mentions(r#""Memory""#);
                source.is_set().then_some(if is_in_memory {
                    Storage::Memory
                } else {
                    Storage::Scratch
                })
            } else {
                map.next_value::<Option<IgnoredAny>>()?.map(|_| match &*key {
                    "hostPath" => Storage::HostPath,
                    "persistentVolumeClaim" | "ephemeral" => Storage::Claim,
                    _ => Storage::Other,
                })
            };
            self.storage = storage.unwrap_or(self.storage);
        }
        Ok(self)
    }
}
