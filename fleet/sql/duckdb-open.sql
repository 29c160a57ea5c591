-- For DuckDB: shows the tables of the store in $STORE as views, with each sample once.

-- The merges that count: the last one that finished, the one that it built on, and so on.
CREATE TEMPORARY MACRO merges_in(store) AS TABLE
WITH RECURSIVE finished AS (
    SELECT unnest(regexp_extract(file, '/(\d+)-(\w+)-(\w+)-\d+\.parquet$', ['number', 'id', 'parent']))
    FROM glob(store || '/merges/*.parquet')
), chain AS (
    (FROM finished ORDER BY number DESC, id DESC LIMIT 1)
    UNION
    SELECT finished.* FROM finished JOIN chain ON finished.id = chain.parent
)
FROM chain;

-- The files that count. Those of a window or a merge that was not finished do not.
CREATE TEMPORARY MACRO files_in(store, merge_ids) AS TABLE
SELECT file, parse_path(file)[-3] AS kind, parse_path(file)[-2] AS day,
       nullif(regexp_extract(file, '/([^/]+-\d{8}T\d{6}\.\d{6}Z)\.parquet$', 1), '') AS window_name,
       nullif(regexp_extract(file, '/merge-(\w{32})-\d+\.parquet$', 1), '') AS merge_id
FROM glob([store || '/' || it || '/*/*.parquet' FOR it IN ['windows', 'branches', 'ranges', 'samples', 'ledger']])
QUALIFY (window_name IS NULL OR count(*) OVER (PARTITION BY window_name) = 4)
    AND (merge_id IS NULL OR list_contains(merge_ids, merge_id));

CREATE TEMPORARY TABLE merges AS FROM merges_in(getenv('STORE'));
CREATE TEMPORARY TABLE files AS FROM files_in(getenv('STORE'), (SELECT list(id) FROM merges));

-- DuckDB cannot read an empty list of files, so then this reads any one file and takes no row of it.
-- The condition is a subquery, since DuckDB would otherwise copy the whole list for each file.
SET VARIABLE any_file = (
    SELECT coalesce(map(list(kind), list(file)), error('there is no finished window in "' || getenv('STORE') || '", or that path has a ['))
    FROM (SELECT kind, min(file) AS file FROM files GROUP BY kind)
);
-- With Hive partitioning, a folder above the store such as source=prod would replace that column.
CREATE TEMPORARY MACRO rows_of(paths, kind) AS TABLE
SELECT COLUMNS(lambda it: it != 'date'), try_cast(regexp_extract(filename, '/date=([^/]+)/[^/]+$', 1) AS DATE) AS date
FROM read_parquet(coalesce(paths[kind], [coalesce(getvariable('any_file')[kind], getvariable('any_file')['windows'])]),
                  union_by_name = true, hive_partitioning = false, filename = true)
WHERE (SELECT paths[kind] IS NOT NULL)
UNION ALL BY NAME SELECT NULL::VARCHAR AS counted_in, NULL::VARCHAR AS name WHERE false;

-- Older windows have no function names and no estimates.
CREATE TEMPORARY MACRO branches_of(paths) AS TABLE
FROM rows_of(paths, 'branches') UNION ALL BY NAME
SELECT NULL::VARCHAR AS from_function, NULL::VARCHAR AS to_function, NULL::VARCHAR AS jit_functions,
       NULL::DOUBLE AS estimated_count WHERE false;
CREATE TEMPORARY MACRO ranges_of(paths) AS TABLE
FROM rows_of(paths, 'ranges') UNION ALL BY NAME
SELECT NULL::VARCHAR AS function, NULL::VARCHAR AS jit_functions, NULL::DOUBLE AS estimated_count WHERE false;
CREATE TEMPORARY MACRO samples_of(paths) AS TABLE
FROM rows_of(paths, 'samples') UNION ALL BY NAME
SELECT NULL::VARCHAR AS function, NULL::VARCHAR AS frame_functions, NULL::VARCHAR AS jit_functions WHERE false;

-- For each table, the list of its files among these.
CREATE TEMPORARY MACRO paths_of(files) AS (
    SELECT map(coalesce(list(kind), []), coalesce(list(paths), []))
    FROM (SELECT kind, list(file) AS paths FROM query_table(files) GROUP BY kind)
);

-- The views are made while they have no files, since making one reads the footer of each.
SET VARIABLE paths = map([]::VARCHAR[], []::VARCHAR[][]);
SET VARIABLE new_paths = getvariable('paths');

-- The windows that the next merge takes, which duckdb-save.sql chooses.
CREATE TEMPORARY VIEW new_branches AS FROM branches_of(getvariable('new_paths'));
CREATE TEMPORARY VIEW new_ranges AS FROM ranges_of(getvariable('new_paths'));
CREATE TEMPORARY VIEW new_samples AS FROM samples_of(getvariable('new_paths'));
CREATE TEMPORARY VIEW new_windows AS FROM rows_of(getvariable('new_paths'), 'windows');

-- A row does not count if the window that it names, from another agent, is here too.
CREATE TEMPORARY VIEW window_names AS
SELECT window_name FROM files UNION SELECT name FROM rows_of(getvariable('paths'), 'ledger');

CREATE TEMPORARY VIEW branches AS SELECT * EXCLUDE (name, filename)
FROM branches_of(getvariable('paths')) ANTI JOIN window_names ON counted_in = window_name;
CREATE TEMPORARY VIEW ranges AS SELECT * EXCLUDE (name, filename)
FROM ranges_of(getvariable('paths')) ANTI JOIN window_names ON counted_in = window_name;
CREATE TEMPORARY VIEW samples AS SELECT * EXCLUDE (name, filename)
FROM samples_of(getvariable('paths')) ANTI JOIN window_names ON counted_in = window_name;
CREATE TEMPORARY VIEW windows AS SELECT * EXCLUDE (name, filename)
FROM rows_of(getvariable('paths'), 'windows') ANTI JOIN window_names ON counted_in = window_name;
SET VARIABLE paths = paths_of('files');

-- This is Spark's name for it, so that one query serves both.
CREATE TEMPORARY MACRO get_json_object(text, path) AS json_extract_string(text, path);
