-- For DuckDB: adds the windows that were not merged yet to the folder $STORE/merged, through the
-- views of merge.sql. It only adds files, and they count once the last statement has named them.
-- DuckDB goes on after an error, so each step needs what the one before it made.

SET VARIABLE merged = getenv('STORE') || '/merged';
SET VARIABLE merge_id = replace(uuid()::VARCHAR, '-', '');

-- The ledger names the windows that are merged already.
CREATE TEMPORARY TABLE earlier_merges AS FROM merges_in(getvariable('merged'));
CREATE TEMPORARY TABLE earlier_files AS
FROM files_in(getvariable('merged'), (SELECT list(id) FROM earlier_merges))
WHERE day IN (SELECT day FROM files) AND (kind = 'ledger' OR merge_id IS NULL);
SET VARIABLE earlier_paths = paths_of('earlier_files');
CREATE TEMPORARY TABLE unlisted_files AS
FROM files
WHERE window_name NOT IN (SELECT name FROM rows_of(getvariable('earlier_paths'), 'ledger'))
  AND CASE WHEN getvariable('earlier_paths') IS NULL THEN error('the ledger cannot be read') ELSE window_name IS NOT NULL END;
SET VARIABLE unlisted_paths = paths_of('unlisted_files');
CREATE TEMPORARY TABLE new_ledger AS
SELECT date, parse_filename(filename, true) AS name, format, host, labels, event, window_end
FROM rows_of(getvariable('unlisted_paths'), 'windows');

-- Sums from before there was a ledger say only how many windows they have. Those are the first so
-- many of their day and labels, among the ones that had ended when the sums were written.
CREATE TEMPORARY TABLE new_files AS
WITH old_sums AS (
    SELECT date, labels, sum(count) AS count, min(last_modified) AS written
    FROM rows_of(getvariable('earlier_paths'), 'windows')
    JOIN (SELECT filename, last_modified FROM read_blob(getvariable('merged') || '/windows/*/*.parquet')) USING (filename)
    WHERE NOT EXISTS (FROM earlier_merges)
    GROUP BY ALL
), in_old_sums AS (
    SELECT name FROM new_ledger JOIN old_sums USING (date, labels)
    WHERE window_end <= written + INTERVAL 1 SECOND
    QUALIFY row_number() OVER (PARTITION BY date, labels ORDER BY window_end) <= count
)
FROM unlisted_files
WHERE window_name IN (SELECT name FROM new_ledger EXCEPT FROM in_old_sums);
SET VARIABLE new_paths = paths_of('new_files');

CREATE TEMPORARY TABLE saved_branches AS FROM merged_branches;
CREATE TEMPORARY TABLE saved_ranges AS FROM merged_ranges;
CREATE TEMPORARY TABLE saved_samples AS FROM merged_samples;
CREATE TEMPORARY TABLE saved_windows AS FROM merged_windows;

-- A hold keeps --keep from removing a binary that the sums need.
CREATE TEMPORARY VIEW missing_holds AS
SELECT build_id, 'merged' AS holder
FROM (SELECT unnest([from_build_id, to_build_id]) AS build_id FROM saved_branches
      UNION SELECT build_id FROM saved_ranges
      UNION SELECT build_id FROM saved_samples
      UNION SELECT unnest(json_extract_string(frames, '$[*][1]')) FROM saved_samples)
WHERE regexp_full_match(build_id, '\w[\w.-]*')
  AND 'build_id=' || build_id NOT IN (SELECT parse_path(file)[-2] FROM glob(getenv('STORE') || '/holds/*/merged*'));
COPY missing_holds TO (getenv('STORE') || '/holds') (FORMAT parquet, PARTITION_BY build_id, FILENAME_PATTERN 'merged-{i}', OVERWRITE_OR_IGNORE);

-- DuckDB cannot remove files, so no sums are written unless all were added up and are held.
SET VARIABLE file_name = CASE
    WHEN (SELECT count(*) FROM new_ledger) * 4 != (SELECT count(*) FROM unlisted_files)
      OR (SELECT coalesce(sum(count), 0) FROM saved_windows) * 4 != (SELECT count(*) FROM new_files)
        THEN error('merge.sql must add up the views new_windows, new_samples, new_ranges and new_branches')
    WHEN EXISTS (FROM missing_holds)
        THEN error('the merge must be able to write in ' || getenv('STORE') || '/holds')
    ELSE 'merge-' || getvariable('merge_id') || '-{i}'
END;
COPY saved_branches TO (getvariable('merged') || '/branches') (FORMAT parquet, PARTITION_BY date, FILENAME_PATTERN getvariable('file_name'), OVERWRITE_OR_IGNORE);
COPY saved_ranges TO (getvariable('merged') || '/ranges') (FORMAT parquet, PARTITION_BY date, FILENAME_PATTERN getvariable('file_name'), OVERWRITE_OR_IGNORE);
COPY saved_samples TO (getvariable('merged') || '/samples') (FORMAT parquet, PARTITION_BY date, FILENAME_PATTERN getvariable('file_name'), OVERWRITE_OR_IGNORE);
COPY saved_windows TO (getvariable('merged') || '/windows') (FORMAT parquet, PARTITION_BY date, FILENAME_PATTERN getvariable('file_name'), OVERWRITE_OR_IGNORE);
COPY new_ledger TO (getvariable('merged') || '/ledger') (FORMAT parquet, PARTITION_BY date, FILENAME_PATTERN getvariable('file_name'), OVERWRITE_OR_IGNORE);

-- The merge counts only if all its rows can be read back, and no other has finished meanwhile.
SET VARIABLE written = (SELECT list(file) FROM files_in(getvariable('merged'), [getvariable('merge_id')]) WHERE merge_id IS NOT NULL);
SET VARIABLE merges_folder = CASE
    WHEN getvariable('file_name') IS NULL
      OR (SELECT coalesce(sum(num_rows), 0)
          FROM parquet_file_metadata(coalesce(getvariable('written'), [getvariable('any_file')['windows']]))
          WHERE getvariable('written') IS NOT NULL)
      != (SELECT count(*) FROM saved_branches) + (SELECT count(*) FROM saved_ranges) + (SELECT count(*) FROM saved_samples)
       + (SELECT count(*) FROM saved_windows) + (SELECT count(*) FROM new_ledger)
        THEN error('not all was written, so this merge does not count: run it again')
    WHEN EXISTS (FROM merges_in(getvariable('merged')) EXCEPT FROM earlier_merges)
        THEN error('another merge finished first, so this one does not count: run it again')
    ELSE getvariable('merged') || '/merges'
END;
SET VARIABLE last_name = (
    SELECT printf('%09d-%s-%s-{i}', count(*) + 1, getvariable('merge_id'), coalesce(max_by(id, number), 'none'))
    FROM earlier_merges
);
COPY (SELECT count(*) AS windows FROM new_ledger) TO (getvariable('merges_folder')) (FORMAT parquet, PER_THREAD_OUTPUT, FILENAME_PATTERN getvariable('last_name'), OVERWRITE_OR_IGNORE);
