-- The CPU time of each program on each day. The event must be a clock.
SELECT date, comm,
       CAST(sum(count) AS BIGINT) AS samples,
       sum(total_period) / 1e9 AS cpu_seconds
FROM samples
GROUP BY ALL
ORDER BY date, cpu_seconds DESC;
