//! The name under which a cache or a store keeps a binary's files, and that a store's rows hold.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::model::{BuildId, CodeDigest, Inode, Mapping, Stamp};

/// The folder of tracer's own links in the build-ID cache.
pub(crate) const OWN_LINKS: &str = ".tracer";
/// How the key of a file without a build ID starts.
const STAMP: &str = "stamp-";

/// Written as `BUILD_ID-DIGEST` or `stamp-DEVICE-INODE-STAMP-DIGEST`. What is not an ELF file of a
/// process has no digest, and neither has what was saved by its build ID alone, as perf does.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub build_id: Option<BuildId>,
    /// With its stamp. It stands in for a build ID.
    pub inode: Option<Inode>,
    pub digest: Option<CodeDigest>,
}

impl Key {
    pub(crate) fn of(mapping: &Mapping) -> Option<Self> {
        let is_stamped = |it: &Inode| it.stamp().is_some_and(|it| it != Stamp::UNREADABLE);
        let (build_id, digest) = (mapping.build_id, mapping.digest);
        let inode = (mapping.inode).filter(|it| build_id.is_none() && is_stamped(it));
        (build_id.is_some() || inode.is_some()).then_some(Self {
            build_id,
            inode,
            digest,
        })
    }

    /// `text` is untrusted.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let split = text.rsplit_once('-');
        let (id, digest) =
            (split.and_then(|(id, end)| Some((id, CodeDigest::parse(end)?)))).unzip();
        let id = id.unwrap_or(text);
        let (build_id, inode) = (parse_build_id(id), parse_stamp(id));
        (build_id.is_some() || inode.is_some()).then_some(Self {
            build_id,
            inode,
            digest,
        })
    }

    pub(crate) fn without_digest(self) -> Self {
        Self {
            digest: None,
            ..self
        }
    }

    /// The link in the build-ID cache that leads to tracer's own copies.
    pub(crate) fn own_link(&self) -> PathBuf {
        Path::new(OWN_LINKS).join(self.to_string())
    }

    /// Where the build-ID cache has it if it was saved without a digest, as perf saves it.
    pub(crate) fn shared_link(&self) -> PathBuf {
        match &self.build_id {
            Some(id) => by_build_id(id, ""),
            None => (self
                .without_digest()
                .to_string()
                .replacen(STAMP, ".stamp/", 1))
            .into(),
        }
    }
}

impl From<BuildId> for Key {
    fn from(id: BuildId) -> Self {
        Self {
            build_id: Some(id),
            inode: None,
            digest: None,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = self.build_id {
            write!(f, "{id}")?;
        }
        if let Some((it, stamp)) = self.inode.and_then(|it| Some((it, it.stamp()?))) {
            write!(f, "{STAMP}{}.{}-{}-{stamp}", it.major, it.minor, it.number)?;
        }
        self.digest.iter().try_for_each(|it| write!(f, "-{it}"))
    }
}

/// The path of a build's file in a folder of debug files or a build-ID cache.
pub(crate) fn by_build_id(id: &BuildId, suffix: &str) -> PathBuf {
    let hex = id.to_string();
    format!(".build-id/{}/{}{suffix}", &hex[..2], &hex[2..]).into()
}

fn parse_build_id(hex: &str) -> Option<BuildId> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
    BuildId::new(&bytes?)
}

fn parse_stamp(id: &str) -> Option<Inode> {
    let [major, minor, number, stamp] =
        Vec::from_iter(id.strip_prefix(STAMP)?.split(['.', '-']))[..]
    else {
        return None;
    };
    let inode = Inode {
        major: major.parse().ok()?,
        minor: minor.parse().ok()?,
        number: number.parse().ok()?,
        generation: u64::from(u32::from_str_radix(stamp, 16).ok()?) << 32,
    };
    inode.stamp().map(|_| inode)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_leads_back_to_itself_and_nowhere_else() {
        let after = |text: &str| Key::parse(text).map(|key| key.to_string());
        for id in ["0123456789abcdef", "stamp-254.1-77-0badc0de"] {
            for key in [id.to_owned(), format!("{id}-00112233445566778899aabb")] {
                assert_eq!(after(&key), Some(key));
            }
        }
        for wrong in ["../../etc", "abc", "éé", "stamp-1.2-3-../x", "ab-../x", ""] {
            assert_eq!(after(wrong), None, "{wrong}");
        }
    }
}
