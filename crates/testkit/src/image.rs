//! Container images of one layer, made with no daemon.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::archive::{Archive, gzip, sha256};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// What an image is made of.
pub struct Image<'a> {
    /// Its name, without the tag.
    pub repository: &'a str,
    /// Its tag.
    pub tag: &'a str,
    /// The processor that its programs are for, as Rust names it.
    pub architecture: &'a str,
    /// How its containers run: the `config` of the OCI image specification.
    pub config: Value,
    /// Its files, as a tar archive.
    pub layer: &'a [u8],
}

impl Image<'_> {
    /// An OCI image layout in a tar archive. It has the manifest that `docker load` reads too.
    pub fn archive(&self) -> Result<Vec<u8>> {
        let architecture = match self.architecture {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => bail!("images are made for x86_64 and aarch64, not {other}"),
        };
        let name = format!("{}:{}", self.repository, self.tag);
        let config = json!({
            "architecture": architecture,
            "os": "linux",
            "config": self.config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(self.layer))]},
        });
        let config = Blob::new("application/vnd.oci.image.config.v1+json", config.to_string());
        let layer = Blob::new("application/vnd.oci.image.layer.v1.tar+gzip", gzip(self.layer)?);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": config.descriptor(),
            "layers": [layer.descriptor()],
        });
        let manifest = Blob::new(MANIFEST, manifest.to_string());
        let index = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.index.v1+json",
            "manifests": [{
                "mediaType": MANIFEST,
                "digest": format!("sha256:{}", manifest.digest),
                "size": manifest.content.len(),
                "platform": {"architecture": architecture, "os": "linux"},
                "annotations": {
                    "io.containerd.image.name": name,
                    "org.opencontainers.image.ref.name": self.tag,
                },
            }],
        });
        let for_docker =
            json!([{"Config": config.path(), "RepoTags": [name], "Layers": [layer.path()]}]);

        let mut archive = Archive::default();
        archive.file("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        archive.file("index.json", index.to_string().as_bytes())?;
        archive.file("manifest.json", for_docker.to_string().as_bytes())?;
        archive.folder("blobs", 0o755)?;
        archive.folder("blobs/sha256", 0o755)?;
        for blob in [manifest, config, layer] {
            archive.file(blob.path(), &blob.content)?;
        }
        archive.finish()
    }
}

struct Blob {
    media_type: &'static str,
    content: Vec<u8>,
    digest: String,
}

impl Blob {
    fn new(media_type: &'static str, content: impl Into<Vec<u8>>) -> Self {
        let content = content.into();
        Self { media_type, digest: sha256(&content), content }
    }

    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.digest)
    }

    fn descriptor(&self) -> Value {
        let digest = format!("sha256:{}", self.digest);
        json!({"mediaType": self.media_type, "digest": digest, "size": self.content.len()})
    }
}
