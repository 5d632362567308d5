//! The rules by which sidecars' parts join a pod.

use std::fmt::Display;

use pillion_yaml::text::Quoted;

use super::draft::{Draft, MetadataMap, Slot};
use super::placing::Placing;
use super::{adopt, replacing};
use crate::k8s::json::text;
use crate::k8s::managed_fields::ManagedFields;
use crate::k8s::pod::{Mount, TOKEN_PATH, is_token_mount, same_path};
use crate::model::context::Target;
use crate::model::hot::{self, Roles};
use crate::model::keys::Keys;
use crate::model::outcome::{Code, Reason};
use crate::model::record::Record;
use crate::model::sidecar::{Clash, Container, Sidecar};

/// Merges sidecars into a draft in two rounds, so that each sidecar's env and mounts reach the
/// containers of all the others, whatever the order of the request.
pub(super) struct Merge<'m, 'a> {
    pub(super) draft: &'m mut Draft<'a>,
    pub(super) record: &'m mut Record,
    pub(super) warnings: &'m mut Vec<String>,
    pub(super) keys: &'m Keys,
    pub(super) target: &'m Target<'a>,
    /// Whether a sidecar is to give k8s-sidecar-injector's answers.
    pub(super) is_legacy: &'m dyn Fn(&Sidecar) -> bool,
    pub(super) placing: Placing<'a>,
}

/// How a sidecar's container gets into the pod.
enum Arrival {
    Added,
    Adopted,
    Replacing,
}

pub(super) fn clashing(sidecar: &Sidecar, clash: &dyn Display) -> Reason {
    let name = sidecar.name();
    Reason::new(Some(name), Code::Clash, format!("sidecar {name} cannot be injected: {clash}"))
}

/// The names of a sidecar's containers that the pod had already, or why it cannot be merged.
pub(super) type Merged<'a> = Result<Vec<&'a str>, Clash>;

pub(super) fn reason(sidecar: &Sidecar, merged: &Merged<'_>) -> Reason {
    let (name, revision) = (sidecar.name(), sidecar.revision());
    let (code, sentence) = match merged {
        Ok(adopted) if adopted.is_empty() => {
            (Code::Injected, format!("injected sidecar {name} at revision {revision}"))
        }
        Ok(_) => (Code::Adopted, format!("sidecar {name} adopts containers that the pod has")),
        Err(clash) => return clashing(sidecar, clash),
    };
    Reason::new(Some(name), code, sentence)
}

impl<'a> Merge<'_, 'a> {
    /// Returns one result for each sidecar. After a clash, the draft is of no use.
    pub(super) fn all(mut self, sidecars: &[&'a Sidecar]) -> Vec<Merged<'a>> {
        let earlier = |count| sidecars.get(..count).unwrap_or_default();
        let placed = (0..).zip(sidecars).map(|(count, next)| self.place(next, earlier(count)));
        let placed: Vec<_> = placed.collect();
        let shared = placed.into_iter().zip(sidecars).map(|(placed, sidecar)| {
            placed.and_then(|adopted| self.share(sidecar, &adopted).map(|()| adopted))
        });
        shared.collect()
    }

    /// The first round: everything but the env and mounts for other containers.
    fn place(&mut self, sidecar: &'a Sidecar, earlier: &[&Sidecar]) -> Merged<'a> {
        let arrive = |container| Ok((container, self.arrival(sidecar, container)?));
        let arrivals = sidecar.containers.iter().map(arrive).collect::<Result<Vec<_>, Clash>>()?;
        self.set_service_account(sidecar);
        let mut adopted = Vec::new();
        for (container, arrival) in arrivals {
            match arrival {
                Arrival::Added => self.placing.add(container, self.draft),
                Arrival::Adopted => adopted.push(container.name.as_str()),
                Arrival::Replacing => self.draft.replace_container(container),
            }
        }
        if sidecar.spec.options.replaces_volumes {
            replacing::put(sidecar, self.target, self.draft)?;
        } else {
            self.add_volumes(sidecar, earlier)?;
        }
        self.add_pod_fields(sidecar);
        self.add_metadata(sidecar)?;
        self.record.add(sidecar);
        Ok(adopted)
    }

    /// Decides how a container enters the pod. Fails if another container has its name.
    fn arrival(&mut self, sidecar: &Sidecar, container: &Container) -> Result<Arrival, Clash> {
        let name = container.name.as_str();
        let namesake = self.draft.pod().all_containers().find(|(_, own)| *own.name == *name);
        let Some((found_in, _)) = namesake else { return Ok(Arrival::Added) };
        let list = found_in.field();
        if let Some(owner) = self.record.owner_of(name) {
            return Err(Clash::ContainerOfSidecar { name: name.into(), list, owner: owner.into() });
        }
        if found_in != container.place.list {
            return Err(Clash::ContainerInOtherList { name: name.into(), list });
        }
        let existing = self.target.source.entry(list, name).unwrap_or_default();
        if ManagedFields::of(self.target.source).show_debug_copy() {
            return Ok(Arrival::Adopted);
        }
        if !sidecar.spec.options.replaces || sidecar.spec.safeguards.keeps_containers {
            return match adopt::difference_of_copy(&container.declared, &existing) {
                Some(key) => {
                    Err(Clash::ContainerDiffers { name: name.into(), list, field: key.into() })
                }
                None => Ok(Arrival::Adopted),
            };
        }
        if adopt::first_difference(&container.declared, &existing).is_none() {
            return Ok(Arrival::Adopted);
        }
        let taken = format!("the pod has its own container named {name:?} in spec.{list}");
        self.warnings.push(format!("{taken}, and sidecar {} replaces it", sidecar.name()));
        Ok(Arrival::Replacing)
    }

    fn set_service_account(&mut self, sidecar: &'a Sidecar) {
        let Some(wanted) = sidecar.spec.service_account_name.as_deref() else { return };
        let name = sidecar.name();
        match self.draft.pod().service_account().unwrap_or("default") {
            current if current == wanted => return,
            "default" => self.draft.set_service_account(wanted),
            current => {
                let current = Quoted(current);
                return self.warnings.push(format!(
                    "sidecar {name} asks for service account {wanted:?}, but the pod keeps {current}"
                ));
            }
        }
        // The API server mounted the default account's token before it called us, and mounts the
        // new account's on its second pass. The judgement does that where there may be none.
        let at_token_path = |mount: &Mount<'_>| *mount.mount_path == *TOKEN_PATH;
        for slot in self.draft.slots() {
            self.draft.remove_mounts(slot, |mount| is_token_mount(&mount.name, &mount.mount_path));
        }
        let mut containers = self.draft.pod().all_containers().map(|(_, container)| container);
        if let Some(container) = containers.find(|own| own.mounts().iter().any(at_token_path)) {
            self.warnings.push(format!(
                "sidecar {name} sets service account {wanted:?}, but container {} keeps its own \
                 mount at {TOKEN_PATH}",
                Quoted(&container.name)
            ));
        }
    }

    /// Adds the sidecar's volumes. Fails if another volume has one of their names.
    fn add_volumes(&mut self, sidecar: &'a Sidecar, earlier: &[&Sidecar]) -> Result<(), Clash> {
        for (volume, declared) in sidecar.volumes.iter().zip(&sidecar.spec.volumes) {
            let name = &volume.name;
            if !self.has_volume(name) {
                self.draft.add_volume(volume);
                continue;
            }
            let of_earlier = |other: &&Sidecar| {
                let entry = other.spec.volumes.iter().find(|entry| text(entry, "name") == name)?;
                Some((format!("sidecar {}", other.name()), entry.clone()))
            };
            // A StatefulSet's claim is neither in the template nor a sidecar's.
            let (owner, existing) = match self.target.source.entry("volumes", name) {
                Some(own) => ("the pod".to_owned(), own),
                None if let Some(found) = earlier.iter().find_map(of_earlier) => found,
                None => ("the pod".to_owned(), <_>::default()),
            };
            if adopt::is_same_volume(declared, &existing) {
                continue;
            }
            if !sidecar.spec.safeguards.yields(declared) && !(self.is_legacy)(sidecar) {
                return Err(Clash::Volume { name: name.clone(), owner });
            }
            if !existing.is_null() || !(self.is_legacy)(sidecar) {
                let sidecar = sidecar.name();
                self.warnings.push(format!(
                    "sidecar {sidecar} gets the volume {name:?} of {owner}, which differs from its own"
                ));
            }
        }
        Ok(())
    }

    fn add_pod_fields(&mut self, sidecar: &'a Sidecar) {
        for secret in &sidecar.image_pull_secrets {
            if !self.draft.pod().has_pull_secret(&secret.name) {
                self.draft.add_pull_secret(secret);
            }
        }
        for alias in &sidecar.host_aliases {
            if !self.draft.pod().has_host_alias(&alias.view) {
                self.draft.add_host_alias(alias);
            }
        }
        if sidecar.spec.host_network {
            self.draft.use_host_network();
        }
        if sidecar.spec.host_pid {
            self.draft.use_host_pid();
        }
        if let Some(is_shared) = sidecar.spec.share_process_namespace {
            self.draft.set_spec_field("shareProcessNamespace", &is_shared.into());
        }
    }

    fn add_metadata(&mut self, sidecar: &'a Sidecar) -> Result<(), Clash> {
        for (key, value) in &sidecar.spec.labels {
            if self.draft.pod().label(key).is_none() {
                self.draft.set(MetadataMap::Labels, &**key, value.clone());
            }
        }
        let keys = sidecar.spec.annotations.keys().chain(sidecar.spec.annotation_patches.keys());
        for key in keys.filter(|key| self.keys.contains(key)) {
            let name = sidecar.name();
            self.warnings.push(format!("sidecar {name} may not set Pillion's annotation {key}"));
        }
        let changes = sidecar.spec.annotation_changes(|key| self.draft.pod().annotation(key))?;
        for (key, value) in changes.into_iter().filter(|(key, _)| !self.keys.contains(key)) {
            self.draft.set(MetadataMap::Annotations, key, value);
        }
        let containers = sidecar.spec.container_options.iter();
        for (name, _) in containers.filter(|(_, options)| options.empty_image.is_some()) {
            let working = self.draft.pod().annotation(hot::WORKING);
            for (key, value) in Roles::initial(name).annotations(working) {
                self.draft.set(MetadataMap::Annotations, key, value);
            }
        }
        Ok(())
    }

    /// The second round. The containers that the sidecar added came with its env and mounts.
    fn share(&mut self, sidecar: &'a Sidecar, adopted: &[&str]) -> Result<(), Clash> {
        for slot in self.draft.slots() {
            let Some(container) = self.draft.container(slot) else { continue };
            let is_own = sidecar.containers.iter().any(|own| *own.name == *container.name);
            let edit = sidecar.spec.edits.iter().find(|edit| *edit.container == *container.name);
            if let Some(edit) = edit {
                self.draft.edit(slot, edit);
            } else if !is_own || adopted.contains(&&*container.name) {
                self.share_with(slot, sidecar, is_own)?;
            }
        }
        Ok(())
    }

    fn share_with(&mut self, slot: Slot, sidecar: &'a Sidecar, is_own: bool) -> Result<(), Clash> {
        let Some(container) = self.draft.container(slot) else { return Ok(()) };
        // Each entry is compared with the container's original lists, because one volume may be
        // mounted at several paths.
        let is_new = |name| !container.has_variable(name);
        let env: Vec<_> = sidecar.env.iter().filter(|variable| is_new(&variable.name)).collect();
        let mut new_mounts = Vec::new();
        for mount in sidecar.volume_mounts.iter().filter(|new| !container.has_mount_of(&new.name)) {
            match container.mounts().iter().find(|own| same_path(&own.mount_path, &mount.path)) {
                None => new_mounts.push(mount),
                Some(_) if is_own => {}
                Some(existing) => {
                    let place = format!("spec.{}[{}].volumeMounts", slot.list.field(), slot.index);
                    return Err(Clash::MountPath {
                        volume: (*mount.name).into(),
                        path: (*mount.path).into(),
                        container: format!("{} ({place})", Quoted(&container.name)).into(),
                        other: (*existing.name).into(),
                        fix: "move one of them".into(),
                    });
                }
            }
        }
        for variable in env {
            self.draft.add_env(slot, variable);
        }
        for mount in new_mounts {
            self.draft.add_mount(slot, mount);
        }
        Ok(())
    }

    fn has_volume(&self, name: &str) -> bool {
        self.draft.pod().has_volume(name) || self.target.claims.contains(&name)
    }
}
