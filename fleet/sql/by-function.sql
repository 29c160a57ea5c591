-- The functions with the most CPU time of their own, over all builds. The event must be a clock.
-- Generated code has a path for each process, so it is added up by its program's name.
SELECT function,
       CASE WHEN jit_functions LIKE '[[%' THEN '[generated in ' || comm || ']' ELSE path END AS code,
       CAST(sum(count) AS BIGINT) AS samples,
       sum(total_period) / 1e9 AS cpu_seconds
FROM samples
GROUP BY ALL
ORDER BY cpu_seconds DESC, function, code
LIMIT 100;
