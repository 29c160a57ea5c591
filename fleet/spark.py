"""Runs tracer's SQL on Spark: spark-submit spark.py STORE FILE.sql...

A query's rows are printed. The views of merge.sql are written to STORE/merged.
"""

import sys
from pathlib import Path

from pyspark.sql import SparkSession  # type: ignore[import-not-found]

TABLES = ["branches", "ranges", "samples", "windows"]
MOST_ROWS_SHOWN = 1000


def statements(script: str) -> list[str]:
    code = "\n".join(line for line in script.splitlines() if not line.startswith("--"))
    return [statement for statement in code.split(";") if statement.strip()]


def main(store: str, scripts: list[str]) -> None:
    spark = SparkSession.builder.appName("tracer").getOrCreate()
    for table in TABLES:
        spark.read.parquet(f"{store}/{table}").createTempView(table)
    for script in scripts:
        for statement in statements(Path(script).read_text()):
            rows = spark.sql(statement)
            if rows.columns:
                rows.show(MOST_ROWS_SHOWN, truncate=False)
    for table in TABLES:
        if spark.catalog.tableExists(f"merged_{table}"):
            writer = spark.table(f"merged_{table}").write.partitionBy("date")
            writer.mode("overwrite").parquet(f"{store}/merged/{table}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
