//! A pod that is being changed. Each change goes into both the view and the JSON Patch, so later
//! steps see the earlier ones.

use std::fmt::{Arguments, Write};

use json_patch::jsonptr::Token;
use serde_json::Value;

use crate::k8s::json::{quote, text};
use crate::k8s::pod::{
    Container, List, Mount, Named, Pairs, Pod, Spec, TOKEN_PATH, Text, Variable,
};
use crate::k8s::raw::Raw;
use crate::model::sidecar::{self, Edit};

pub(super) struct Draft<'a> {
    pod: Pod<'a>,
    patch: Patch,
}

/// A container's place in the pod.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) list: List,
    pub(super) index: usize,
}

/// One of the two maps of a pod's metadata.
#[derive(Clone, Copy)]
pub(super) enum MetadataMap {
    Labels,
    Annotations,
}

impl<'a> Draft<'a> {
    pub(super) fn new(pod: &Pod<'a>) -> Self {
        Self { pod: pod.clone(), patch: Patch::default() }
    }

    pub(super) fn pod(&self) -> &Pod<'a> {
        &self.pod
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let lists = List::ALL.map(|list| (list, self.pod.containers(list).len())).into_iter();
        lists.flat_map(|(list, count)| (0..count).map(move |index| Slot { list, index }))
    }

    pub(super) fn container(&self, slot: Slot) -> Option<&Container<'_>> {
        self.pod.containers(slot.list).get(slot.index)
    }

    pub(super) fn insert_container(&mut self, container: &'a sidecar::Container, index: usize) {
        let (spec, patch) = self.spec();
        let (view, list, json) = (container.view(), container.place.list, &container.json);
        let path = format_args!("/spec/{}", list.field());
        patch.insert(spec.containers_mut(list), path, index, view, json);
    }

    /// Puts `container` in the place of the one that has its name.
    pub(super) fn replace_container(&mut self, container: &'a sidecar::Container) {
        if let Some(index) = self.remove_container(container.place.list, &container.name) {
            self.insert_container(container, index);
        }
    }

    /// Returns the place that it had.
    pub(super) fn remove_container(&mut self, list: List, name: &str) -> Option<usize> {
        let containers = self.pod.spec.as_mut()?.containers_mut(list).as_mut()?;
        let index = containers.iter().position(|container| *container.name == *name)?;
        self.patch.remove(format_args!("/spec/{}/{index}", list.field()));
        containers.remove(index);
        Some(index)
    }

    pub(super) fn edit(&mut self, slot: Slot, edit: &'a Edit) {
        self.remove_mounts(slot, |own| {
            edit.removed_mounts.iter().any(|at| *own.mount_path == **at)
        });
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let path = format!("/spec/{}/{}", slot.list.field(), slot.index);
        for &place in edit.removed_env.iter().rev() {
            if let Some(env) = container.env.as_mut().filter(|env| place < env.len()) {
                patch.remove(format_args!("{path}/env/{place}"));
                env.remove(place);
            }
        }
        for (place, variable) in &edit.added_env {
            let (name, value) = (text(variable, "name").into(), Raw(text(variable, "value")));
            let (view, json) = (Variable { name, value, is_injected: true }, variable.to_string());
            patch.insert(&mut container.env, format_args!("{path}/env"), *place, view, &json);
        }
        for mount in &edit.mounts {
            let [name, mount_path] = ["name", "mountPath"].map(|key| text(mount, key).into());
            let view = Mount { name, mount_path, ..Mount::default() };
            let path = format_args!("{path}/volumeMounts");
            patch.append(&mut container.volume_mounts, path, view, &mount.to_string());
        }
    }

    pub(super) fn add_volume(&mut self, volume: &'a sidecar::Volume) {
        let (spec, patch) = self.spec();
        patch.append(&mut spec.volumes, format_args!("/spec/volumes"), volume.view(), &volume.json);
    }

    pub(super) fn put_volume(&mut self, volume: &'a sidecar::Volume) {
        let (spec, patch) = self.spec();
        let path = format_args!("/spec/volumes");
        patch.put(&mut spec.volumes, path, |volume| &volume.name, volume.view(), &volume.json);
    }

    pub(super) fn put_mount(&mut self, slot: Slot, mount: &'a sidecar::Mount) {
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let path = format_args!("/spec/{}/{}/volumeMounts", slot.list.field(), slot.index);
        patch.put(&mut container.volume_mounts, path, |own| &own.name, mount.view(), &mount.json);
    }

    pub(super) fn add_pull_secret(&mut self, secret: &'a sidecar::Entry) {
        let (spec, patch) = self.spec();
        let path = format_args!("/spec/imagePullSecrets");
        patch.append(&mut spec.image_pull_secrets, path, secret.view(), &secret.json);
    }

    pub(super) fn insert_pull_secret(&mut self, name: &str, index: usize) {
        let (spec, patch) = self.spec();
        let (view, json) =
            (Named { name: name.to_owned().into() }, format!(r#"{{"name":{}}}"#, quote(name)));
        let path = format_args!("/spec/imagePullSecrets");
        patch.insert(&mut spec.image_pull_secrets, path, index, view, &json);
    }

    pub(super) fn add_host_alias(&mut self, alias: &'a sidecar::HostAlias) {
        let (spec, patch) = self.spec();
        let path = format_args!("/spec/hostAliases");
        patch.append(&mut spec.host_aliases, path, alias.view.clone(), &alias.json);
    }

    pub(super) fn add_env(&mut self, slot: Slot, variable: &'a sidecar::Entry) {
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let path = format_args!("/spec/{}/{}/env", slot.list.field(), slot.index);
        patch.append(&mut container.env, path, variable.variable(true), &variable.json);
    }

    /// `to` is the earlier place.
    pub(super) fn move_variable(&mut self, slot: Slot, from: usize, to: usize) {
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let Some(passed) = container.env.as_mut().and_then(|env| env.get_mut(to..=from)) else {
            return;
        };
        passed.rotate_right(1);
        let path = format!("/spec/{}/{}/env", slot.list.field(), slot.index);
        patch.push(format_args!(r#"{{"op":"move","from":"{path}/{from}","path":"{path}/{to}"}}"#));
    }

    pub(super) fn add_mount(&mut self, slot: Slot, mount: &'a sidecar::Mount) {
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let path = format_args!("/spec/{}/{}/volumeMounts", slot.list.field(), slot.index);
        patch.append(&mut container.volume_mounts, path, mount.view(), &mount.json);
    }

    /// Mounts the token's volume in each container that has nothing at the token's path.
    pub(super) fn mount_token(&mut self, volume: &str) {
        let json =
            format!(r#"{{"name":{},"readOnly":true,"mountPath":"{TOKEN_PATH}"}}"#, quote(volume));
        for slot in self.slots() {
            let Some((container, patch)) = self.container_mut(slot) else { continue };
            if container.mounts().iter().all(|mount| *mount.mount_path != *TOKEN_PATH) {
                let (name, mount_path) = (volume.to_owned().into(), TOKEN_PATH.into());
                let mount = Mount { name, mount_path, ..Mount::default() };
                let path = format_args!("/spec/{}/{}/volumeMounts", slot.list.field(), slot.index);
                patch.append(&mut container.volume_mounts, path, mount, &json);
            }
        }
    }

    pub(super) fn remove_mounts(&mut self, slot: Slot, unwanted: impl Fn(&Mount<'_>) -> bool) {
        let Some((container, patch)) = self.container_mut(slot) else { return };
        let Some(mounts) = &mut container.volume_mounts else { return };
        let (list, index) = (slot.list.field(), slot.index);
        // Removing from the end keeps the remaining indexes valid.
        for (position, _) in mounts.iter().enumerate().rev().filter(|(_, mount)| unwanted(mount)) {
            patch.remove(format_args!("/spec/{list}/{index}/volumeMounts/{position}"));
        }
        mounts.retain(|mount| !unwanted(mount));
    }

    pub(super) fn set_service_account(&mut self, account: &'a str) {
        let (spec, patch) = self.spec();
        let json = quote(account);
        spec.service_account_name = Some(account.into());
        patch.add(format_args!("/spec/serviceAccountName"), &[&json]);
        if let Some(older_spelling) = &mut spec.service_account {
            *older_spelling = account.into();
            patch.add(format_args!("/spec/serviceAccount"), &[&json]);
        }
    }

    pub(super) fn use_host_network(&mut self) {
        let (spec, patch) = self.spec();
        patch.switch_on(&mut spec.host_network, format_args!("/spec/hostNetwork"));
    }

    pub(super) fn use_host_pid(&mut self) {
        let (spec, patch) = self.spec();
        patch.switch_on(&mut spec.host_pid, format_args!("/spec/hostPID"));
    }

    /// For a field that the view keeps as text. The view goes on showing the pod's own value.
    pub(super) fn set_spec_field(&mut self, key: &str, value: &Value) {
        let (_, patch) = self.spec();
        patch.add(format_args!("/spec/{key}"), &[&value.to_string()]);
    }

    pub(super) fn set(&mut self, map: MetadataMap, key: impl Into<Text<'a>>, value: String) {
        let key = key.into();
        let patch = &mut self.patch;
        let metadata = patch.create(&mut self.pod.metadata, format_args!("/metadata"));
        let (field, pairs) = match map {
            MetadataMap::Labels => ("labels", &mut metadata.labels),
            MetadataMap::Annotations => ("annotations", &mut metadata.annotations),
        };
        let Pairs(pairs) = patch.create(pairs, format_args!("/metadata/{field}"));
        let (step, json) = (Token::new(&*key), quote(&value));
        patch.add(format_args!("/metadata/{field}/{}", step.encoded()), &[&json]);
        pairs.retain(|(known, _)| *known != key);
        pairs.push((key, value.into()));
    }

    /// The patch, unless nothing changed.
    pub(super) fn finish(self) -> Option<String> {
        let Patch(operations) = self.patch;
        (!operations.is_empty()).then(|| operations + "]")
    }

    fn spec(&mut self) -> (&mut Spec<'a>, &mut Patch) {
        (self.patch.create(&mut self.pod.spec, format_args!("/spec")), &mut self.patch)
    }

    fn container_mut(&mut self, slot: Slot) -> Option<(&mut Container<'a>, &mut Patch)> {
        let containers = self.pod.spec.as_mut()?.containers_mut(slot.list).as_mut()?;
        Some((containers.get_mut(slot.index)?, &mut self.patch))
    }
}

/// The text of a JSON Patch, less its closing bracket.
#[derive(Default)]
struct Patch(String);

impl Patch {
    /// Enough for a typical sidecar, so that the text is not moved as it grows.
    const TYPICAL_BYTES: usize = 2048;

    /// `json` are the pieces of the value. Appending them costs far less than formatting them.
    fn add(&mut self, path: Arguments<'_>, json: &[&str]) {
        self.push(format_args!(r#"{{"op":"add","path":""#));
        // Writing to a string cannot fail.
        let _ = self.0.write_fmt(path);
        self.0.push_str(r#"","value":"#);
        for piece in json {
            self.0.push_str(piece);
        }
        self.0.push('}');
    }

    fn remove(&mut self, path: Arguments<'_>) {
        self.push(format_args!(r#"{{"op":"remove","path":"{path}"}}"#));
    }

    fn insert<T>(
        &mut self,
        list: &mut Option<Vec<T>>,
        path: Arguments<'_>,
        index: usize,
        item: T,
        json: &str,
    ) {
        match list {
            Some(items) if index < items.len() => {
                self.add(format_args!("{path}/{index}"), &[json]);
                items.insert(index, item);
            }
            _ => self.append(list, path, item, json),
        }
    }

    /// Replaces the items that have this item's name, or else inserts it. A sorted list stays
    /// sorted.
    fn put<T>(
        &mut self,
        list: &mut Option<Vec<T>>,
        path: Arguments<'_>,
        name: impl Fn(&T) -> &str,
        item: T,
        json: &str,
    ) {
        let mut index = usize::MAX;
        if let Some(items) = list {
            if items.is_sorted_by_key(&name) {
                index = items.partition_point(|other| name(other) < name(&item));
            }
            while let Some(namesake) = items.iter().rposition(|other| name(other) == name(&item)) {
                self.remove(format_args!("{path}/{namesake}"));
                items.remove(namesake);
                index = namesake;
            }
        }
        self.insert(list, path, index, item, json);
    }

    fn append<T>(&mut self, list: &mut Option<Vec<T>>, path: Arguments<'_>, item: T, json: &str) {
        match list {
            Some(_) => self.add(format_args!("{path}/-"), &[json]),
            None => self.add(path, &["[", json, "]"]),
        }
        list.get_or_insert_default().push(item);
    }

    fn create<'m, T: Default>(&mut self, map: &'m mut Option<T>, path: Arguments<'_>) -> &'m mut T {
        map.get_or_insert_with(|| {
            self.add(path, &["{}"]);
            T::default()
        })
    }

    fn switch_on(&mut self, flag: &mut Option<bool>, path: Arguments<'_>) {
        if flag.replace(true) != Some(true) {
            self.add(path, &["true"]);
        }
    }

    fn push(&mut self, operation: Arguments<'_>) {
        if self.0.is_empty() {
            self.0.reserve(Self::TYPICAL_BYTES);
            self.0.push('[');
        } else {
            self.0.push(',');
        }
        // Writing to a string cannot fail.
        let _ = self.0.write_fmt(operation);
    }
}
