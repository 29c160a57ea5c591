-- The hottest ranges of code in the fleet. A branch stands for period / depth, whatever its host's rate.
-- Generated code has no build ID, and its functions can have one address in turn.
SELECT max(function) AS function, min(path) AS path, build_id, start_offset, end_offset,
       CAST(sum(count) AS BIGINT) AS count,
       sum(count * (period / depth)) / sum(sum(count * (period / depth))) OVER () AS share
FROM ranges
GROUP BY build_id, CASE WHEN build_id IS NULL THEN path END,
         CASE WHEN build_id IS NULL THEN function END, start_offset, end_offset
ORDER BY share DESC, path, start_offset, end_offset
LIMIT 20;
