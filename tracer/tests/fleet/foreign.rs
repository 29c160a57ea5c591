//! Parquet from other writers: what is read as it should be, and what would take too much memory.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::bucket::{Bucket, count};
use crate::engine::{has_duckdb, query};
use crate::gate::{Fault, State};
use crate::replay::TwoHosts;
use crate::support::{installed, succeed};
use crate::{TABLES, rows, samples, tracer};

#[test]
fn tables_are_read_under_the_names_and_codecs_of_other_engines() {
    if !has_duckdb() {
        return;
    }
    let hosts = TwoHosts::new();
    let (copy, right) = (hosts.store.join("copy"), rows("report", &[&hosts.store]));
    for (name, options) in [
        ("20260131_120000_00007_abcde_0f3c", "COMPRESSION gzip"),
        ("000000_0", "COMPRESSION uncompressed"),
        (
            "part-00000-c000.snappy.PARQUET",
            "COMPRESSION snappy, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0",
        ),
    ] {
        let mut statements = String::new();
        for table in TABLES {
            let folder = copy.join(table);
            for staging in ["_temporary/0", ".hive-staging_1/-ext-10000"] {
                fs::create_dir_all(folder.join(staging)).unwrap();
                fs::write(folder.join(staging).join(name), "half").unwrap();
            }
            for marker in [
                "_SUCCESS",
                ".000000_0.crc",
                "a_$folder$",
                "q.metadata",
                "q-manifest.csv",
            ] {
                fs::write(folder.join(marker), "").unwrap();
            }
            let file = format!("getenv('STORE') || '/copy/{table}/{name}'");
            statements += &format!("COPY {table} TO ({file}) (FORMAT parquet, {options});");
        }
        query(&hosts.store, &statements);
        let report = succeed(&mut tracer("report --json", &[&copy]));
        assert!(!report.stderr.contains("passed over"), "{report:?}");
        assert_eq!(report.json_lines(), right, "{options}");
        fs::copy(
            copy.join("branches").join(name),
            copy.join("branches/a.bak"),
        )
        .unwrap();
        let report = succeed(&mut tracer("report --json", &[&copy]));
        assert!(report.stderr.contains("a.bak"), "{report:?}");
        assert_eq!(report.json_lines(), right);
        fs::remove_dir_all(&copy).unwrap();
    }
}

/// The start of every row that [`write_samples`] writes: 2026-01-31, in milliseconds.
const START: i64 = 1_769_860_800_000;

fn zstd() -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::None)
        .set_dictionary_enabled(false)
}

/// Writes a sample for each text, at an offset of its own, with the text in the column `name`.
fn write_samples(
    file: &Path,
    properties: WriterPropertiesBuilder,
    name: &str,
    texts: &[ByteArray],
) {
    let schema = format!(
        "message row {{ optional binary {name}; optional binary build_id; required int64 file_offset;
         required int64 count; required int64 window_start (TIMESTAMP_MILLIS); }}"
    );
    let schema = Arc::new(parse_message_type(&schema).unwrap());
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let properties = properties
        .set_column_encoding("count".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_encoding("file_offset".into(), Encoding::DELTA_BINARY_PACKED);
    let file = File::create(file).unwrap();
    let mut file = SerializedFileWriter::new(file, schema, properties.build().into()).unwrap();
    let (mut group, len) = (file.next_row_group().unwrap(), texts.len());
    for (values, level) in [(texts, 1), (&[], 0)] {
        let mut column = group.next_column().unwrap().unwrap();
        let writer = column.typed::<ByteArrayType>();
        writer
            .write_batch(values, Some(&vec![level; len]), None)
            .unwrap();
        column.close().unwrap();
    }
    for values in [(0..len as i64).collect(), vec![1; len], vec![START; len]] {
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<Int64Type>()
            .write_batch(&values, None, None)
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.close().unwrap();
}

fn texts(count: usize, text: impl Fn(usize) -> String) -> Vec<ByteArray> {
    (0..count).map(|it| text(it).into_bytes().into()).collect()
}

#[test]
fn delta_encoded_text_and_times_in_milliseconds_are_read() {
    let store = tempfile::tempdir().unwrap();
    let hosts = texts(700, |it| format!("web-{}", it % 7 * 1001));
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for encoding in [
            Encoding::DELTA_BYTE_ARRAY,
            Encoding::DELTA_LENGTH_BYTE_ARRAY,
        ] {
            let properties = zstd()
                .set_writer_version(version)
                .set_column_encoding("host".into(), encoding);
            write_samples(&store.path().join("samples/a"), properties, "host", &hosts);
            let flags = "--by sample --where host=web-3003 --since 2026-01-30 --until 2026-02-02";
            assert_eq!(samples(flags, store.path()), 100, "{version:?} {encoding}");
        }
    }
}

#[test]
fn of_a_large_file_in_a_bucket_only_the_part_that_broke_off_is_fetched_again() {
    let Some(bucket) = Bucket::new(State::Watching).filter(|_| installed(&["curl"])) else {
        return;
    };
    let (file, long) = (bucket.stage.path("large"), "a".repeat(1 << 19));
    let plain = zstd().set_compression(Compression::UNCOMPRESSED);
    write_samples(&file, plain, "host", &texts(12, |it| format!("{it}{long}")));
    bucket.curl(
        "s3",
        "STORE/samples/000000_0",
        &["--upload-file", file.to_str().unwrap()],
    );
    bucket.gate.plan("bytes=5242880-", &[Fault::DropInBody]);
    let report = succeed(&mut bucket.tracer("report --json --by sample STORE"));
    assert_eq!(count(&report, "/samples"), 12);
    let requests = bucket.gate.requests().concat();
    assert_eq!(
        ["bytes=0-", "bytes=5242880-"].map(|it| requests.matches(it).count()),
        [1, 2]
    );
}

#[test]
fn a_file_that_would_take_too_much_memory_is_named_and_the_rest_is_reported() {
    let hosts = TwoHosts::new();
    let (file, right) = (
        hosts.store.join("samples/big.parquet"),
        rows("report", &[&hosts.store]),
    );
    let check = |limit: &str| {
        let mut capped = Command::new("sh");
        capped.args([
            "-c",
            r#"ulimit -v 1000000; exec "$@""#,
            "sh",
            env!("CARGO_BIN_EXE_tracer"),
        ]);
        let report = succeed(capped.args(["report", "--json"]).arg(&hosts.store));
        let said = &report.stderr;
        assert!(
            said.contains("big.parquet") && said.contains(limit),
            "{limit}: {said}"
        );
        assert_eq!(report.json_lines(), right);
    };
    let long = "a".repeat(1 << 19);
    let deep = format!("[{}]", ["[null,null,1]"; 30_000].join(","));
    for (limit, column, texts) in [
        ("a text is past", "path", texts(1, |_| long.repeat(3))),
        ("a page is past", "path", texts(1, |_| long.repeat(257))),
        (
            "its names are",
            "path",
            texts(24, |it| format!("/{it}{long}")),
        ),
        (
            "its names are",
            "frames",
            texts(24, |it| format!(r#"[["/{it}{long}",null,1]]"#)),
        ),
        ("its call stacks are", "frames", texts(24, |_| deep.clone())),
        ("rows for a file", "path", vec!["".into(); 400_000]),
    ] {
        write_samples(&file, zstd(), column, &texts);
        check(limit);
    }
    fs::write(
        &file,
        [&b"PAR1"[..], &u32::MAX.to_le_bytes(), b"PAR1"].concat(),
    )
    .unwrap();
    check("its footer is past");
    for (limit, size) in [("limit of 1 GiB", 2 << 30), ("not enough memory", 1 << 30)] {
        File::create(&file).unwrap().set_len(size).unwrap();
        check(limit);
    }
}
