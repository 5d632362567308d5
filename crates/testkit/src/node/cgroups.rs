//! Removes containers' cgroups, which are the one thing that outlives a sandbox.

use std::fs;
use std::path::Path;

#[derive(Default)]
pub(super) struct Cgroups {
    /// Their ids, one to a line.
    pub(super) containers: String,
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        for line in own.lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (Some(controller), Some(path)) = (fields.next(), fields.next()) else { continue };
            let hierarchy =
                Path::new("/sys/fs/cgroup").join(controller.trim_start_matches("name="));
            // The parent stays, since other clusters may be using it.
            for parent in [hierarchy.join(path.trim_start_matches('/')), hierarchy] {
                for container in self.containers.lines() {
                    drop(fs::remove_dir(parent.join("k8s.io").join(container)));
                }
            }
        }
    }
}
