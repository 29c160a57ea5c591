-- Merges a store by day: it adds up over hosts, windows and cgroups. The four views are a store too.
-- To select by host or cgroup afterwards, add that column to the lists.
-- The views new_* have the finished windows that no earlier merge has.

CREATE TEMPORARY VIEW merged_branches AS
SELECT date, format, labels, event, source, stack, period, period_unit, depth, comm, counted_in,
       from_path, from_build_id, from_offset, to_path, to_build_id, to_offset, kind, repeated,
       from_function, to_function, jit_functions,
       CAST(sum(count) AS BIGINT) AS count,
       CASE WHEN count(estimated_count) = count(*) THEN sum(estimated_count) END AS estimated_count,
       CAST(sum(predicted) AS BIGINT) AS predicted,
       CAST(sum(mispredicted) AS BIGINT) AS mispredicted,
       CAST(sum(timed) AS BIGINT) AS timed,
       CAST(sum(cycles) AS BIGINT) AS cycles,
       CAST(sum(in_transaction) AS BIGINT) AS in_transaction,
       CAST(sum(aborts) AS BIGINT) AS aborts,
       CAST(sum(speculative) AS BIGINT) AS speculative,
       CAST(sum(non_speculative) AS BIGINT) AS non_speculative,
       CAST(sum(wrong_path) AS BIGINT) AS wrong_path
FROM new_branches
GROUP BY ALL;

CREATE TEMPORARY VIEW merged_ranges AS
SELECT date, format, labels, event, source, stack, period, period_unit, depth, comm, counted_in,
       path, build_id, start_offset, end_offset, function, jit_functions,
       CAST(sum(count) AS BIGINT) AS count,
       CASE WHEN count(estimated_count) = count(*) THEN sum(estimated_count) END AS estimated_count,
       CAST(sum(predicted) AS BIGINT) AS predicted,
       CAST(sum(mispredicted) AS BIGINT) AS mispredicted,
       CAST(sum(timed) AS BIGINT) AS timed,
       CAST(sum(cycles) AS BIGINT) AS cycles,
       CAST(sum(in_transaction) AS BIGINT) AS in_transaction,
       CAST(sum(aborts) AS BIGINT) AS aborts,
       CAST(sum(speculative) AS BIGINT) AS speculative,
       CAST(sum(non_speculative) AS BIGINT) AS non_speculative,
       CAST(sum(wrong_path) AS BIGINT) AS wrong_path
FROM new_ranges
GROUP BY ALL;

CREATE TEMPORARY VIEW merged_samples AS
SELECT date, format, labels, event, source, stack, period, period_unit, depth, comm, counted_in,
       thread, path, build_id, file_offset, mode, exact, has_branches, stop, frames,
       function, frame_functions, jit_functions,
       sum(total_period) AS total_period,
       CAST(sum(count) AS BIGINT) AS count,
       CAST(sum(branches) AS BIGINT) AS branches
FROM new_samples
GROUP BY ALL;

CREATE TEMPORARY VIEW merged_windows AS
SELECT date, format, labels, event, source, stack, period, period_unit, depth,
       CAST(sum(count) AS BIGINT) AS count,
       CAST(sum(samples) AS BIGINT) AS samples,
       CAST(sum(lost) AS BIGINT) AS lost,
       CAST(sum(throttled) AS BIGINT) AS throttled,
       CAST(sum(lost_records) AS BIGINT) AS lost_records,
       CAST(sum(dropped_windows) AS BIGINT) AS dropped_windows,
       CAST(sum(only_wrong_path) AS BIGINT) AS only_wrong_path,
       CAST(sum(ranges_unmapped) AS BIGINT) AS ranges_unmapped,
       CAST(sum(ranges_spans_binaries) AS BIGINT) AS ranges_spans_binaries,
       CAST(sum(ranges_backwards) AS BIGINT) AS ranges_backwards,
       CAST(sum(ranges_too_long) AS BIGINT) AS ranges_too_long,
       CAST(sum(ranges_spans_functions) AS BIGINT) AS ranges_spans_functions,
       CAST(sum(ranges_passes_jump) AS BIGINT) AS ranges_passes_jump
FROM new_windows
GROUP BY ALL;
