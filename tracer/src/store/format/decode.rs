//! Reads the rows of a Parquet file, from an agent or from an SQL engine. The file is untrusted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::checksum;
use super::pages::{self, Held, Pages};
pub(crate) use super::texts::Texts;

/// How many rows are decoded at a time.
const BATCH: usize = 512;
/// Each distinct row takes memory, and takes at least a bit in a file.
const MAX_ROWS_PER_BYTE: usize = 64;
/// Past this many rows, a file needs a byte for every few. Real counts take more than that.
const MANY_ROWS: usize = 250_000;
const MAX_MORE_ROWS_PER_BYTE: usize = 4;
/// An agent's file is mostly far below these, unpacked.
const SAFE_SIZE: i64 = 64 << 20;
const SAFE_RATIO: i64 = 100;
/// A footer of this size describes about a thousand row groups. Decoded, it is many times as large.
const MAX_FOOTER: u32 = 4 << 20;

/// What a column is read as. Engines change the exact type, as when a sum becomes a double.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Text,
    /// Text that is parsed at once, and so is not kept. Call stacks would not fit in memory as text.
    Json,
    /// A whole number, or a flag as 0 or 1.
    Integer,
    /// Microseconds since 1970.
    Time,
}

/// One value. For text it is an index into the file's [`Texts`]. It is `None` for NULL, and in a
/// column that the file lacks.
pub(crate) type Cell = Option<i64>;

/// A file whose footer has been read.
pub(crate) struct Rows {
    file: Arc<Bytes>,
    footer: ParquetMetaData,
    /// An agent wrote it, and its checksum is right.
    is_sealed: bool,
}

impl Rows {
    pub(crate) fn open(bytes: Bytes) -> Result<Self> {
        if let Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) = bytes.last_chunk::<8>() {
            ensure!(
                u32::from_le_bytes([a, b, c, d]) <= MAX_FOOTER,
                "its footer is past the limit of {} MiB: have the engine write more files",
                MAX_FOOTER >> 20
            );
        }
        let footer = without_panic(|| Ok(ParquetMetaDataReader::new().parse_and_finish(&bytes)?))?;
        let creator = footer.file_metadata().created_by();
        let is_sealed = checksum::verify(&bytes, creator.unwrap_or_default())?;
        let mut groups = footer.row_groups().iter();
        let rows = groups.try_fold(0_usize, |sum, group| {
            sum.checked_add(group.num_rows().try_into().ok()?)
        });
        let limit =
            (MAX_ROWS_PER_BYTE * bytes.len()).min(MANY_ROWS + MAX_MORE_ROWS_PER_BYTE * bytes.len());
        ensure!(
            rows.is_some_and(|rows| rows <= limit),
            "it is past the limit of {limit} rows for a file of its size"
        );
        Ok(Self {
            file: bytes.into(),
            footer,
            is_sealed,
        })
    }

    /// Whether an agent wrote it, and it unpacks to too little to reach a limit on memory.
    pub(crate) fn is_sure_to_read(&self) -> bool {
        let sizes = self
            .footer
            .row_groups()
            .iter()
            .map(|it| it.total_byte_size());
        let unpacked = sizes.fold(0, i64::saturating_add);
        self.is_sealed && unpacked <= SAFE_RATIO * self.file.len() as i64 && unpacked <= SAFE_SIZE
    }

    pub(crate) fn has_column(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    fn position(&self, name: &str) -> Option<usize> {
        let schema = self.footer.file_metadata().schema_descr();
        let mut columns = schema.columns().iter();
        columns
            .position(|it| matches!(it.path().parts(), [only] if only.eq_ignore_ascii_case(name)))
    }

    /// Gives `visit` each row's cells, in the order of `columns`.
    pub(crate) fn for_each(
        &self,
        columns: &[(&str, Kind)],
        mut visit: impl FnMut(&[Cell], &Texts) -> Result<()>,
    ) -> Result<()> {
        let (mut texts, width) = (Texts::new(self.file.len()), columns.len());
        for group in self.footer.row_groups() {
            let (mut remaining, held) = (group.num_rows() as usize, Held::default());
            let batch_len = match group.columns().iter().any(pages::has_prefixes) {
                true => 1,
                false => BATCH,
            };
            let mut batch = vec![None; width * batch_len.min(remaining)];
            let mut varying = Vec::new();
            for (at, &(name, kind)) in columns.iter().enumerate() {
                match without_panic(|| self.column(group, &held, name, kind, &mut texts))? {
                    Column::Constant(cell) => {
                        batch.chunks_mut(width).for_each(|row| row[at] = cell);
                    }
                    Column::Varying(reader) => varying.push((at, reader)),
                }
            }
            while let rows @ 1.. = batch_len.min(remaining) {
                let batch = &mut batch[..rows * width];
                for (at, reader) in &mut varying {
                    let cells = batch.chunks_mut(width).map(|row| &mut row[*at]);
                    without_panic(|| reader.fill(cells, &mut texts))?;
                }
                batch.chunks(width).try_for_each(|row| visit(row, &texts))?;
                texts.forget_json();
                remaining -= rows;
            }
        }
        Ok(())
    }

    fn column(
        &self,
        group: &RowGroupMetaData,
        held: &Held,
        name: &str,
        kind: Kind,
        texts: &mut Texts,
    ) -> Result<Column> {
        let Some(index) = self.position(name) else {
            return Ok(Column::Constant(None));
        };
        let chunk = group.column(index);
        let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
        // An engine gives any type to a column that is all NULL.
        if nulls == Some(group.num_rows() as u64) {
            return Ok(Column::Constant(None));
        }
        let description = chunk.column_descr();
        ensure!(
            suits(description, kind),
            "its column {name} has the wrong type"
        );
        if self.is_sealed
            && kind != Kind::Json
            && let Some(cell) = only_value(chunk, texts)
        {
            return Ok(Column::Constant(Some(cell)));
        }
        let pages = Box::new(Pages::new(&self.file, chunk, held)?);
        Ok(Column::Varying(Box::new(Varying {
            reader: get_column_reader(chunk.column_descr_ptr(), pages),
            kind,
            is_optional: description.max_def_level() > 0,
            to_microseconds: match kind {
                Kind::Time => time_conversion(description),
                _ => |it| it,
            },
        })))
    }
}

/// The Parquet crate asserts some things that a damaged file can make false.
fn without_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(anyhow!("it is malformed")))
}

fn suits(column: &ColumnDescriptor, kind: Kind) -> bool {
    let is_scaled = column.converted_type() == ConvertedType::DECIMAL && column.type_scale() != 0;
    let has_the_type = match column.physical_type() {
        Type::BYTE_ARRAY => matches!(kind, Kind::Text | Kind::Json),
        Type::INT64 => matches!(kind, Kind::Integer | Kind::Time),
        Type::INT96 => kind == Kind::Time,
        Type::INT32 | Type::DOUBLE | Type::BOOLEAN => kind == Kind::Integer,
        Type::FLOAT | Type::FIXED_LEN_BYTE_ARRAY => false,
    };
    has_the_type && !is_scaled && column.max_rep_level() == 0
}

fn time_conversion(column: &ColumnDescriptor) -> fn(i64) -> i64 {
    match column.logical_type_ref() {
        Some(LogicalType::Timestamp(time)) => match time.unit {
            TimeUnit::MILLIS => |it| it.saturating_mul(1000),
            TimeUnit::MICROS => |it| it,
            TimeUnit::NANOS => |it| it / 1000,
        },
        // Older writers, such as Hive's and Athena's, give the unit only this way.
        _ if column.converted_type() == ConvertedType::TIMESTAMP_MILLIS => {
            |it| it.saturating_mul(1000)
        }
        _ => |it| it,
    }
}

/// The value of a column that has only one. Most of an agent's columns do, and need no decoding.
fn only_value(chunk: &ColumnChunkMetaData, texts: &mut Texts) -> Option<i64> {
    let statistics = chunk.statistics()?;
    let is_constant = statistics.null_count_opt() == Some(0)
        && statistics.min_is_exact()
        && statistics.max_is_exact()
        && statistics.min_bytes_opt() == statistics.max_bytes_opt();
    match statistics {
        _ if !is_constant => None,
        Statistics::Boolean(it) => it.min_opt().map(|&flag| flag.into()),
        Statistics::Int64(it) => it.min_opt().copied(),
        Statistics::ByteArray(it) => texts.index(it.min_opt()?.data()).ok(),
        _ => None,
    }
}

enum Column {
    Constant(Cell),
    Varying(Box<Varying>),
}

struct Varying {
    reader: ColumnReader,
    kind: Kind,
    is_optional: bool,
    to_microseconds: fn(i64) -> i64,
}

impl Varying {
    fn fill<'a>(
        &mut self,
        cells: impl ExactSizeIterator<Item = &'a mut Cell>,
        texts: &mut Texts,
    ) -> Result<()> {
        let (is_optional, convert) = (self.is_optional, self.to_microseconds);
        match &mut self.reader {
            ColumnReader::BoolColumnReader(it) => fill(it, is_optional, cells, |it| Ok(it.into())),
            ColumnReader::Int32ColumnReader(it) => fill(it, is_optional, cells, |it| Ok(it.into())),
            ColumnReader::Int64ColumnReader(it) => {
                fill(it, is_optional, cells, |it| Ok(convert(it)))
            }
            ColumnReader::Int96ColumnReader(it) => {
                fill(it, is_optional, cells, |time| Ok(time.to_micros()))
            }
            ColumnReader::DoubleColumnReader(it) => {
                fill(it, is_optional, cells, |real| Ok(real.round() as i64))
            }
            ColumnReader::ByteArrayColumnReader(it) if self.kind == Kind::Json => {
                fill(it, is_optional, cells, |json| texts.add_json(json))
            }
            ColumnReader::ByteArrayColumnReader(it) => {
                let mut last: Option<(ByteArray, i64)> = None;
                fill(it, is_optional, cells, |bytes| match &last {
                    Some((known, index)) if *known == bytes => Ok(*index),
                    _ => {
                        let index = texts.index(bytes.data())?;
                        Ok(last.insert((bytes, index)).1)
                    }
                })
            }
            _ => bail!("a column has the wrong type"),
        }
    }
}

fn fill<'a, T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    is_optional: bool,
    cells: impl ExactSizeIterator<Item = &'a mut Cell>,
    convert: impl FnMut(T::T) -> Result<i64>,
) -> Result<()> {
    let rows = cells.len();
    let (mut is_present, mut values) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    let levels = is_optional.then_some(&mut is_present);
    let (read, ..) = reader.read_records(rows, levels, None, &mut values)?;
    ensure!(read == rows, "a column is cut short");
    let mut values = values.into_iter().map(convert);
    for (index, cell) in cells.enumerate() {
        *cell = match is_present.get(index) {
            Some(0) => None,
            _ => values.next().transpose()?,
        };
    }
    Ok(())
}
