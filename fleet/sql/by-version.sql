-- The CPU time in each build, for each value of the label `version`. The event must be a clock.
SELECT get_json_object(labels, '$.version') AS version, path, build_id,
       CAST(sum(count) AS BIGINT) AS samples,
       sum(total_period) / 1e9 AS cpu_seconds
FROM samples
GROUP BY ALL
ORDER BY version, cpu_seconds DESC;
