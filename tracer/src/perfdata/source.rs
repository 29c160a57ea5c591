//! The bytes of a recording, unpacked on the way if the whole file went through gzip or zstd.

use std::fs::File;
use std::io::{self, BufReader, Chain, Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::budget::{Budget, MAX_ZSTD_WINDOW_LOG};

pub(super) enum Source {
    Plain(File),
    Compressed(Box<Unpacker>),
}

impl Source {
    /// Whether the compressed data ended before its end mark.
    pub(super) fn is_cut(&self) -> bool {
        matches!(self, Self::Compressed(unpacker) if unpacker.is_cut)
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(buffer),
            Self::Compressed(unpacker) => unpacker.read(buffer),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// The compression of a file that starts with these bytes.
    pub(super) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second form is a skippable frame, which pzstd writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

pub(super) struct Unpacker {
    decoder: Decoder,
    budget: Budget,
    is_cut: bool,
}

enum Decoder {
    Gzip(Box<MultiGzDecoder<PackedBytes>>),
    Zstd(zstd::Decoder<'static, BufReader<PackedBytes>>),
}

impl Unpacker {
    /// `start` is what has already been read from `file`.
    pub(super) fn new(
        compression: Compression,
        start: Vec<u8>,
        file: File,
        budget: Budget,
    ) -> io::Result<Self> {
        let packed = PackedBytes {
            bytes: Cursor::new(start).chain(file),
            budget: budget.clone(),
        };
        let decoder = match compression {
            Compression::Gzip => Decoder::Gzip(MultiGzDecoder::new(packed).into()),
            Compression::Zstd => {
                let mut decoder = zstd::Decoder::new(packed)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Decoder::Zstd(decoder)
            }
        };
        Ok(Self {
            decoder,
            budget,
            is_cut: false,
        })
    }
}

impl Read for Unpacker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cut {
            return Ok(0);
        }
        let (name, outcome) = match &mut self.decoder {
            Decoder::Gzip(decoder) => ("gzip", decoder.read(buffer)),
            Decoder::Zstd(decoder) => ("zstd", decoder.read(buffer)),
        };
        match outcome {
            Ok(len) => self.budget.spend(len).map(|()| len),
            // What came before the cut is still a recording, only a shorter one.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.is_cut = true;
                Ok(0)
            }
            Err(error) => Err(io::Error::new(
                error.kind(),
                format!("its {name} data cannot be unpacked: {error}"),
            )),
        }
    }
}

/// The file as it is stored. Each byte that is read adds to the budget.
struct PackedBytes {
    bytes: Chain<Cursor<Vec<u8>>, File>,
    budget: Budget,
}

impl Read for PackedBytes {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes
            .read(buffer)
            .inspect(|&len| self.budget.earn(len))
    }
}
