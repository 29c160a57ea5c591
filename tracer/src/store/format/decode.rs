//! Reads the rows of a Parquet file, from an agent or from an SQL engine. The file is untrusted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use foldhash::HashMap;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::checksum;
use super::pages::CheckedPages;

/// How many rows are decoded at a time.
const BATCH: usize = 512;
/// Distinct rows take at least a bit each. A file that claims far more would only waste hours.
const MAX_ROWS_PER_BYTE: usize = 64;

/// What a column is read as. Engines change the exact type, as when a sum becomes a double.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// A whole number, or a flag as 0 or 1.
    Integer,
    /// Microseconds since 1970.
    Time,
}

/// One value. For text it is an index into the file's [`Texts`]. It is `None` for NULL, and in a
/// column that the file lacks.
pub type Cell = Option<i64>;

/// The distinct texts that have been read from one file.
#[derive(Default)]
pub struct Texts {
    all: Vec<Arc<str>>,
    indexes: HashMap<Arc<str>, i64>,
}

impl Texts {
    pub fn get(&self, cell: Cell) -> Option<&Arc<str>> {
        self.all.get(usize::try_from(cell?).ok()?)
    }

    fn index(&mut self, bytes: &[u8]) -> i64 {
        let text = String::from_utf8_lossy(bytes);
        if let Some(&index) = self.indexes.get(&*text) {
            return index;
        }
        let (text, index) = (Arc::<str>::from(text), self.all.len() as i64);
        self.all.push(text.clone());
        self.indexes.insert(text, index);
        index
    }
}

/// A file whose footer has been read.
pub struct Rows {
    file: SerializedFileReader<Bytes>,
    /// An agent wrote it, and its checksum is right.
    pub is_sealed: bool,
}

impl Rows {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let file = without_panic(|| Ok(SerializedFileReader::new(bytes.clone())?))?;
        let creator = file.metadata().file_metadata().created_by();
        let is_sealed = checksum::verify(&bytes, creator.unwrap_or_default())?;
        let mut groups = file.metadata().row_groups().iter();
        let rows = groups.try_fold(0_usize, |sum, group| {
            sum.checked_add(group.num_rows().try_into().ok()?)
        });
        ensure!(
            rows.is_some_and(|rows| rows / MAX_ROWS_PER_BYTE <= bytes.len()),
            "it claims more than {MAX_ROWS_PER_BYTE} rows for each byte"
        );
        Ok(Self { file, is_sealed })
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    fn position(&self, name: &str) -> Option<usize> {
        let schema = self.file.metadata().file_metadata().schema_descr();
        let mut columns = schema.columns().iter();
        columns
            .position(|it| matches!(it.path().parts(), [only] if only.eq_ignore_ascii_case(name)))
    }

    /// Gives `visit` each row's cells, in the order of `columns`.
    pub fn for_each(
        &self,
        columns: &[(&str, Kind)],
        mut visit: impl FnMut(&[Cell], &Texts) -> Result<()>,
    ) -> Result<()> {
        let (mut texts, width) = (Texts::default(), columns.len());
        for index in 0..self.file.num_row_groups() {
            let group = self.file.get_row_group(index)?;
            let mut remaining = group.metadata().num_rows() as usize;
            let mut batch = vec![None; width * BATCH.min(remaining)];
            let mut varying = Vec::new();
            for (at, &(name, kind)) in columns.iter().enumerate() {
                match without_panic(|| self.column(&*group, name, kind, &mut texts))? {
                    Column::Constant(cell) => {
                        batch.chunks_mut(width).for_each(|row| row[at] = cell);
                    }
                    Column::Varying(reader) => varying.push((at, reader)),
                }
            }
            while let rows @ 1.. = BATCH.min(remaining) {
                let batch = &mut batch[..rows * width];
                for (at, reader) in &mut varying {
                    let cells = batch.chunks_mut(width).map(|row| &mut row[*at]);
                    without_panic(|| reader.fill(cells, &mut texts))?;
                }
                batch.chunks(width).try_for_each(|row| visit(row, &texts))?;
                remaining -= rows;
            }
        }
        Ok(())
    }

    fn column(
        &self,
        group: &dyn RowGroupReader,
        name: &str,
        kind: Kind,
        texts: &mut Texts,
    ) -> Result<Column> {
        let Some(index) = self.position(name) else {
            return Ok(Column::Constant(None));
        };
        let chunk = group.metadata().column(index);
        let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
        // An engine gives any type to a column that is all NULL.
        if nulls == Some(group.metadata().num_rows() as u64) {
            return Ok(Column::Constant(None));
        }
        let description = chunk.column_descr();
        ensure!(
            suits(description, kind),
            "its column {name} has the wrong type"
        );
        if self.is_sealed
            && let Some(cell) = only_value(chunk, texts)
        {
            return Ok(Column::Constant(Some(cell)));
        }
        let pages = Box::new(CheckedPages(group.get_column_page_reader(index)?));
        Ok(Column::Varying(Box::new(Varying {
            reader: get_column_reader(chunk.column_descr_ptr(), pages),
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
        Type::BYTE_ARRAY => kind == Kind::Text,
        Type::INT64 => kind != Kind::Text,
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
        Statistics::ByteArray(it) => Some(texts.index(it.min_opt()?.data())),
        _ => None,
    }
}

enum Column {
    Constant(Cell),
    Varying(Box<Varying>),
}

struct Varying {
    reader: ColumnReader,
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
            ColumnReader::BoolColumnReader(it) => fill(it, is_optional, cells, i64::from),
            ColumnReader::Int32ColumnReader(it) => fill(it, is_optional, cells, i64::from),
            ColumnReader::Int64ColumnReader(it) => fill(it, is_optional, cells, convert),
            ColumnReader::Int96ColumnReader(it) => {
                fill(it, is_optional, cells, |time| time.to_micros())
            }
            ColumnReader::DoubleColumnReader(it) => {
                fill(it, is_optional, cells, |real| real.round() as i64)
            }
            ColumnReader::ByteArrayColumnReader(it) => {
                let mut last: Option<(ByteArray, i64)> = None;
                fill(it, is_optional, cells, |bytes| match &last {
                    Some((known, index)) if *known == bytes => *index,
                    _ => {
                        let index = texts.index(bytes.data());
                        last.insert((bytes, index)).1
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
    convert: impl FnMut(T::T) -> i64,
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
            _ => values.next(),
        };
    }
    Ok(())
}
