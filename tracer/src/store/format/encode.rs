//! Writes rows as one Parquet file, a column at a time.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::{self, Compression, Encoding, LogicalType, Repetition, TimeUnit, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;

use super::checksum;

const ZSTD_LEVEL: i32 = 6;
/// Values are handed to the writer this many at a time. A call stack's text can be large.
const CHUNK: usize = 128;

type Getter<'a, R, T> = Box<dyn Fn(&'a R) -> Option<T> + 'a>;

enum Values<'a, R> {
    Text(Getter<'a, R, Cow<'a, str>>),
    Integer(Getter<'a, R, i64>),
    /// Integers that rise from row to row.
    Rising(Getter<'a, R, i64>),
    Microseconds(Getter<'a, R, i64>),
    Real(Getter<'a, R, f64>),
    Flag(Getter<'a, R, bool>),
}

/// The columns of a file, each with the way to get its value from a row. `None` is SQL's NULL.
pub(crate) struct Columns<'a, R>(Vec<(&'static str, Values<'a, R>)>);

impl<'a, R> Columns<'a, R> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn text<T: Into<Cow<'a, str>>>(
        &mut self,
        name: &'static str,
        get: impl Fn(&'a R) -> Option<T> + 'a,
    ) {
        let get = move |row| get(row).map(Into::into);
        self.0.push((name, Values::Text(Box::new(get))));
    }

    /// Not every engine has unsigned integers, so an address in the kernel's half is negative.
    pub(crate) fn integer(&mut self, name: &'static str, get: impl Fn(&'a R) -> Option<u64> + 'a) {
        let get = move |row| get(row).map(u64::cast_signed);
        self.0.push((name, Values::Integer(Box::new(get))));
    }

    /// Like [`Self::integer`], but smaller if the rows are sorted by it.
    pub(crate) fn rising(&mut self, name: &'static str, get: impl Fn(&'a R) -> Option<u64> + 'a) {
        let get = move |row| get(row).map(u64::cast_signed);
        self.0.push((name, Values::Rising(Box::new(get))));
    }

    pub(crate) fn time(&mut self, name: &'static str, time: chrono::DateTime<chrono::Utc>) {
        let get = move |_| Some(time.timestamp_micros());
        self.0.push((name, Values::Microseconds(Box::new(get))));
    }

    pub(crate) fn real(&mut self, name: &'static str, get: impl Fn(&'a R) -> Option<f64> + 'a) {
        self.0.push((name, Values::Real(Box::new(get))));
    }

    pub(crate) fn flag(&mut self, name: &'static str, get: impl Fn(&'a R) -> bool + 'a) {
        let get = move |row| Some(get(row));
        self.0.push((name, Values::Flag(Box::new(get))));
    }

    pub(crate) fn encode(&self, rows: &'a [R]) -> Result<Vec<u8>> {
        let (schema, properties) = (self.schema()?.into(), self.properties()?.into());
        let mut file = SerializedFileWriter::new(Vec::new(), schema, properties)?;
        if !rows.is_empty() {
            let mut group = file.next_row_group()?;
            for (_, values) in &self.0 {
                let mut column = group.next_column()?.context("a column is missing")?;
                values.write(&mut column, rows)?;
                column.close()?;
            }
            group.close()?;
        }
        let mut bytes = file.into_inner()?;
        checksum::seal(&mut bytes)?;
        Ok(bytes)
    }

    fn schema(&self) -> Result<Type> {
        let mut fields = Vec::new();
        for (name, values) in &self.0 {
            let (physical, logical) = match values {
                Values::Text(_) => (basic::Type::BYTE_ARRAY, Some(LogicalType::String)),
                Values::Integer(_) | Values::Rising(_) => (basic::Type::INT64, None),
                Values::Microseconds(_) => (
                    basic::Type::INT64,
                    Some(LogicalType::timestamp(true, TimeUnit::MICROS)),
                ),
                Values::Real(_) => (basic::Type::DOUBLE, None),
                Values::Flag(_) => (basic::Type::BOOLEAN, None),
            };
            let field = Type::primitive_type_builder(name, physical)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(logical);
            fields.push(Arc::new(field.build()?));
        }
        Ok(Type::group_type_builder("row")
            .with_fields(fields)
            .build()?)
    }

    fn properties(&self) -> Result<WriterProperties> {
        let mut properties = WriterProperties::builder()
            .set_created_by(checksum::unsealed_creator())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for (name, values) in &self.0 {
            if let Values::Rising(_) = values {
                properties = properties
                    .set_column_dictionary_enabled((*name).into(), false)
                    .set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        Ok(properties.build())
    }
}

impl<'a, R> Values<'a, R> {
    fn write(&self, column: &mut SerializedColumnWriter, rows: &'a [R]) -> Result<()> {
        match self {
            Self::Text(get) => {
                let bytes = |row| get(row).map(|text| ByteArray::from(&*text));
                write::<ByteArrayType>(column, &mut rows.iter().map(bytes))
            }
            Self::Integer(get) | Self::Rising(get) | Self::Microseconds(get) => {
                write::<Int64Type>(column, &mut rows.iter().map(get))
            }
            Self::Real(get) => write::<DoubleType>(column, &mut rows.iter().map(get)),
            Self::Flag(get) => write::<BoolType>(column, &mut rows.iter().map(get)),
        }
    }
}

fn write<T: DataType>(
    column: &mut SerializedColumnWriter,
    cells: &mut dyn Iterator<Item = Option<T::T>>,
) -> Result<()> {
    loop {
        let (mut values, mut is_present) = (Vec::new(), Vec::new());
        for cell in (&mut *cells).take(CHUNK) {
            is_present.push(i16::from(cell.is_some()));
            values.extend(cell);
        }
        if is_present.is_empty() {
            return Ok(());
        }
        column
            .typed::<T>()
            .write_batch(&values, Some(&is_present), None)?;
    }
}
