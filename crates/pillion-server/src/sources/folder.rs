//! Definitions from files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pillion_core::catalog::Definitions;
use pillion_core::diagnostic::Origin;
use pillion_core::formats::{self, Shelf};
use prometheus::IntGauge;
use tokio_util::sync::CancellationToken;
use tracing::error;

use super::store::{Source, Store};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_FILE_MIB: u64 = 4;
/// Contents are compared, because a mounted ConfigMap changes by a symlink swap that file events
/// miss, and timestamps are too coarse to show two quick edits.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long a change must stand still, so that a file is not used half written.
const SETTLE_TIME: Duration = Duration::from_millis(50);
const MAX_SETTLE_ROUNDS: usize = 10;

/// Reads the definitions in a file, or in the files directly in a folder.
///
/// A file that is broken is a diagnostic among the definitions. An error means that `path` itself
/// cannot be opened.
pub fn read_definitions(path: &Path) -> io::Result<Definitions> {
    let mut files = match (path.metadata()?.is_dir(), path.parent(), path.file_name()) {
        (false, Some(folder), Some(name)) => {
            Files::new(folder, vec![name.to_string_lossy().into()])
        }
        _ => Files::listed_in(path)?,
    };
    Ok(files.load())
}

/// The YAML and JSON files directly in a folder, by name. Hidden files are left out.
pub fn manifest_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let extension = path.extension().unwrap_or_default();
        let wanted = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
        // A dangling link stays in, to be reported. Reading a pipe would never end.
        let readable = path.metadata().map_or(true, |file| file.is_file());
        if wanted && readable && !name.as_encoded_bytes().starts_with(b".") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// A folder's files, remembering each one as it was read.
pub struct Files {
    folder: PathBuf,
    listed: Vec<String>,
    contents: BTreeMap<String, Result<Vec<u8>, String>>,
}

impl Files {
    /// `listed` are the names of those that the user meant. Others are read only if they are inherited
    /// from.
    pub fn new(folder: &Path, listed: Vec<String>) -> Self {
        Self { folder: folder.to_owned(), listed, contents: BTreeMap::new() }
    }

    /// The files that have been read because another inherits from them.
    pub fn parents(&self) -> impl Iterator<Item = PathBuf> {
        self.contents.keys().filter(|it| !self.listed.contains(it)).map(|it| self.folder.join(it))
    }

    fn listed_in(folder: &Path) -> io::Result<Self> {
        let files = manifest_files(folder)?;
        let names =
            files.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy().into()));
        Ok(Self::new(folder, names.collect()))
    }

    fn load(&mut self) -> Definitions {
        let listed = self.listed.clone();
        formats::load(self, &listed)
    }

    fn are_current(&self) -> bool {
        Self::listed_in(&self.folder).is_ok_and(|now| now.listed == self.listed)
            && self.contents.iter().all(|(path, then)| self.read_now(path) == *then)
    }

    fn read_now(&self, relative: &str) -> Result<Vec<u8>, String> {
        self.read_bounded(relative).map_err(|error| error.to_string())
    }

    fn read_bounded(&self, relative: &str) -> io::Result<Vec<u8>> {
        let path = self.folder.join(relative);
        // A link among the listed files is the operator's choice. One that `inherits` names is not.
        if !self.listed.iter().any(|listed| listed == relative) {
            let folder = Path::new(".").join(&self.folder).canonicalize()?;
            if !path.canonicalize()?.starts_with(folder) {
                return Err(io::Error::other("it is a link that leads out of the folder"));
            }
            if !path.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
        }
        let (mut bytes, limit) = (Vec::new(), MAX_FILE_MIB << 20);
        if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
        }
        Ok(bytes)
    }
}

impl Shelf for Files {
    fn origin(&self, path: &str) -> Origin {
        Origin::File(self.folder.join(path).to_string_lossy().into())
    }

    fn read(&mut self, path: &str) -> Result<Vec<u8>, String> {
        if let Some(content) = self.contents.get(path) {
            return content.clone();
        }
        let content = self.read_now(path);
        self.contents.insert(path.to_owned(), content.clone());
        content
    }
}

/// Keeps the store in step with a folder.
pub(super) struct Follower {
    folder: PathBuf,
    store: Arc<Store>,
    up: IntGauge,
    /// What the store has, unless the folder cannot be listed.
    published: Option<Files>,
}

impl Follower {
    /// Loads the folder and follows it until `stop`, also if it cannot be listed at first.
    pub(super) fn start(
        folder: &Path,
        store: &Arc<Store>,
        up: IntGauge,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        let (folder, store, stop) = (folder.to_owned(), Arc::clone(store), stop.clone());
        let mut follower = Self { folder, store, up, published: None };
        let first = follower.reload(0);
        thread::spawn(move || {
            while !stop.is_cancelled() {
                thread::sleep(POLL_INTERVAL);
                follower.poll();
            }
        });
        first
    }

    fn poll(&mut self) {
        if !self.published.as_ref().is_some_and(Files::are_current)
            && let Err(error) = self.reload(MAX_SETTLE_ROUNDS)
            && self.published.take().is_some()
        {
            self.up.set(0);
            let folder = self.folder.display();
            error!(%folder, %error, "cannot list the folder; its definitions keep serving");
        }
    }

    fn reload(&mut self, settle_rounds: usize) -> io::Result<()> {
        let mut files = Files::listed_in(&self.folder)?;
        let mut definitions = files.load();
        for _ in 0..settle_rounds {
            thread::sleep(SETTLE_TIME);
            if files.are_current() {
                break;
            }
            files = Files::listed_in(&self.folder)?;
            definitions = files.load();
        }
        self.store.replace(Source::Folder, definitions);
        self.published = Some(files);
        self.up.set(1);
        Ok(())
    }
}
