//! Outputs on disk, each in `v1/REFERENCE.txt` as the bytes of [`crate::text::Text::as_bytes`].

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::retention::{Entry, Retention};

const LAYOUT: &str = "v1";
const PREFIX: &str = "out_";
const HEX_DIGITS: usize = 20;
/// A temporary file this old was left by a writer that died.
const ABANDONED_SECONDS: f64 = 3600.0;

/// The name of the text with this SHA-256.
pub fn reference(sha256: &[u8; 32]) -> String {
    let digits = sha256[..HEX_DIGITS / 2].iter();
    digits.fold(PREFIX.to_owned(), |name, byte| format!("{name}{byte:02x}"))
}

/// The name of the text with these bytes.
pub fn reference_of(bytes: &[u8]) -> String {
    reference(&Sha256::digest(bytes).into())
}

/// Whether `name` has the form of a reference. Nothing else is ever made into a path.
pub fn is_reference(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|digits| {
        digits.len() == HEX_DIGITS
            && digits
                .bytes()
                .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// Why an output could not be stored or read. A model may read these, so they name no path.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The name is not of the form that [`reference`] gives.
    #[error("That is not an output reference, which is `out_` and 20 hexadecimal digits.")]
    Malformed,
    /// There is no such output.
    #[error("The output {0} is not stored: it was pruned for age or space, or never stored here.")]
    NotFound(String),
    /// The bytes do not hash to their name.
    #[error("The output {0} is corrupt: it was changed or damaged after it was stored.")]
    Corrupt(String),
    /// One text is over the limit for all of them.
    #[error("The output has {0} bytes, and the store's limit is {1}.")]
    TooLarge(u64, u64),
    /// The file system refused.
    #[error("The output store could not be {0}: {1}.")]
    Io(&'static str, io::Error),
}

/// What [`Store::prune`] deleted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruned {
    /// The number of outputs.
    pub outputs: usize,
    /// Their total size.
    pub bytes: u64,
}

/// A directory of outputs, which any number of threads and processes may share.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    retention: Retention,
}

impl Store {
    /// Touches nothing until the first write.
    pub fn new(directory: &Path, retention: Retention) -> Self {
        Self {
            folder: directory.join(LAYOUT),
            retention,
        }
    }

    /// Where an output lies below the store's directory.
    pub fn relative_path(reference: &str) -> String {
        format!("{LAYOUT}/{reference}.txt")
    }

    fn path(&self, reference: &str) -> PathBuf {
        self.folder.join(format!("{reference}.txt"))
    }

    /// Stores `bytes`, or renews them if they are there, and returns their reference.
    pub fn put(&self, bytes: &[u8]) -> Result<String, StoreError> {
        let size = bytes.len() as u64;
        if size > self.retention.max_bytes() {
            return Err(StoreError::TooLarge(size, self.retention.max_bytes()));
        }
        let reference = reference_of(bytes);
        let path = self.path(&reference);
        let renewed = read_file(&path).is_ok_and(|held| held == bytes) && renew(&path).is_ok();
        let written = match renewed {
            true => Ok(()),
            false => self.write(&reference, bytes),
        };
        let added = if renewed { 0 } else { size };
        // Also after a failed write: expired outputs may be what fills the disk.
        if self.retention.record(added, seconds(SystemTime::now())) {
            // The output is safe whether or not older ones can be deleted.
            let _ = self.sweep(Some(&reference));
        }
        match written {
            Ok(()) => Ok(reference),
            Err(error) => Err(StoreError::Io("written", error)),
        }
    }

    /// Not synced to disk: what a power cut damages, [`Store::get`] detects by its hash.
    fn write(&self, reference: &str, bytes: &[u8]) -> io::Result<()> {
        let (mut folder, mut file) = (DirBuilder::new(), OpenOptions::new());
        #[cfg(unix)]
        {
            use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
            folder.mode(0o700);
            file.mode(0o600);
        }
        folder.recursive(true).create(&self.folder)?;
        let unique = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let temporary = self.folder.join(format!("{reference}.{unique:016x}.tmp"));
        let mut file = file.write(true).create_new(true).open(&temporary)?;
        let written = file.write_all(bytes);
        // The kernel's own clock is too coarse to order a burst of writes.
        let _ = file.set_modified(SystemTime::now());
        drop(file);
        written
            .and_then(|()| fs::rename(&temporary, self.path(reference)))
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
    }

    /// The bytes that were stored under `reference`, checked against it.
    pub fn get(&self, reference: &str) -> Result<Vec<u8>, StoreError> {
        if !is_reference(reference) {
            return Err(StoreError::Malformed);
        }
        match read_file(&self.path(reference)) {
            Ok(bytes) if reference_of(&bytes) == reference => Ok(bytes),
            Ok(_) => Err(StoreError::Corrupt(reference.to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(StoreError::NotFound(reference.to_owned()))
            }
            Err(error) => Err(StoreError::Io("read", error)),
        }
    }

    /// Deletes what is over the limits, and no file that is not the store's own.
    pub fn prune(&self) -> Result<Pruned, StoreError> {
        self.sweep(None)
            .map_err(|error| StoreError::Io("pruned", error))
    }

    fn sweep(&self, written: Option<&str>) -> io::Result<Pruned> {
        let now = seconds(SystemTime::now());
        let (mut pruned, mut failure) = (Pruned::default(), None);
        for entry in self.retention.victims(self.list(now)?, written, now) {
            match fs::remove_file(self.path(&entry.reference)) {
                Ok(()) => {
                    pruned.outputs += 1;
                    pruned.bytes += entry.bytes;
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(pruned), Err)
    }

    /// Lists the outputs, and deletes abandoned temporary files on the way.
    fn list(&self, now: f64) -> io::Result<Vec<Entry>> {
        let files = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let mut entries = Vec::new();
        for file in files {
            let file = file?;
            let name = file.file_name();
            let parts = name.to_str().and_then(|name| name.split_once('.'));
            let Some((reference, ending)) = parts.filter(|parts| is_reference(parts.0)) else {
                continue;
            };
            // Another process may have deleted it since.
            let Some(metadata) = file.metadata().ok().filter(fs::Metadata::is_file) else {
                continue;
            };
            let stored_at = seconds(metadata.modified()?);
            if ending == "txt" {
                entries.push(Entry {
                    reference: reference.to_owned(),
                    bytes: metadata.len(),
                    stored_at,
                });
            } else if ending.ends_with(".tmp") && now - stored_at > ABANDONED_SECONDS {
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(entries)
    }
}

/// A sandbox that shares the directory may have left a link or a pipe in an output's place.
fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    match fs::symlink_metadata(path)?.is_file() {
        true => fs::read(path),
        false => Err(io::Error::other("the output is no longer a regular file")),
    }
}

fn renew(path: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    file.set_modified(SystemTime::now())
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0.0, |since| since.as_secs_f64())
}
