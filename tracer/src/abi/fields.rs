//! Reads and writes the little-endian fields that records are made of.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bytemuck::{NoUninit, Pod};

/// A record's fields do not fit in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record claims to hold more than fits in it")
    }
}

impl std::error::Error for Malformed {}

/// The fields that are still to be read. Every length is checked against the bytes that are there,
/// so nothing that a record claims can cause an allocation larger than the record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, len: u64) -> Result<&'a [u8], Malformed> {
        let len = usize::try_from(len).map_err(|_| Malformed)?;
        self.0.split_off(..len).ok_or(Malformed)
    }

    pub(crate) fn read<T: Pod>(&mut self) -> Result<T, Malformed> {
        let bytes = self.bytes(size_of::<T>() as u64)?;
        Ok(bytemuck::pod_read_unaligned(bytes))
    }

    /// Reads a field that is there only if `present`.
    pub(crate) fn read_if<T: Pod>(&mut self, present: bool) -> Result<Option<T>, Malformed> {
        present.then(|| self.read()).transpose()
    }

    pub(crate) fn array<T: Pod>(
        &mut self,
        count: u64,
    ) -> Result<impl ExactSizeIterator<Item = T> + use<'a, T>, Malformed> {
        let bytes = self.bytes(count.saturating_mul(size_of::<T>() as u64))?;
        let items = bytes.chunks_exact(size_of::<T>());
        Ok(items.map(bytemuck::pod_read_unaligned))
    }

    pub(crate) fn skip_words(&mut self, count: u64) -> Result<(), Malformed> {
        self.bytes(count.saturating_mul(8)).map(drop)
    }

    /// Reads the bytes up to the next NUL, and passes over the NUL.
    pub(crate) fn c_string(&mut self) -> Result<Self, Malformed> {
        let text = self.until_nul();
        self.bytes(text.len() as u64 + 1).map(|_| Self(text))
    }

    /// The rest as text, up to the first NUL.
    pub(crate) fn text(self) -> String {
        String::from_utf8_lossy(self.until_nul()).into_owned()
    }

    /// The rest as a path, up to the first NUL.
    pub(crate) fn path(self) -> PathBuf {
        OsStr::from_bytes(self.until_nul()).into()
    }

    pub(crate) fn until_nul(self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Appends fields to a buffer.
pub(crate) trait Put {
    fn put<T: NoUninit>(&mut self, value: T);
    fn put_all<T: NoUninit>(&mut self, values: &[T]);
    /// Appends text and as many NULs, one at least, as make its length a multiple of 8.
    fn put_text(&mut self, text: &[u8]);
}

impl Put for Vec<u8> {
    fn put<T: NoUninit>(&mut self, value: T) {
        self.put_all(&[value]);
    }

    fn put_all<T: NoUninit>(&mut self, values: &[T]) {
        self.extend_from_slice(bytemuck::cast_slice(values));
    }

    fn put_text(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
        self.resize(self.len() + 8 - text.len() % 8, 0);
    }
}
