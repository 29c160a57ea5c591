"""Runs tracer's SQL on Spark: spark-submit spark.py STORE FILE.sql...

A query's rows are printed. The views of merge.sql are added to STORE/merged. This does for Spark
what sql/duckdb-open.sql and sql/duckdb-save.sql do for DuckDB, and either can go on from the other.
"""

import re
import sys
import uuid
from collections import Counter
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession  # type: ignore[import-not-found]

TABLES = ["windows", "branches", "ranges", "samples"]
# The columns that older windows lack.
LATER_COLUMNS = {
    "branches": ["from_function", "to_function", "jit_functions", "estimated_count"],
    "ranges": ["function", "jit_functions", "estimated_count"],
    "samples": ["function", "frame_functions", "jit_functions"],
}
MOST_ROWS_SHOWN = 1000
WINDOW = re.compile(r"/([^/]+-\d{8}T\d{6}\.\d{6}Z)\.parquet$")
MERGED = re.compile(r"/merge-(\w{32})-\d+\.parquet$")
FINISHED = re.compile(r"/(\d+)-(\w+)-(\w+)-\d+\.parquet$")

# Sums from before there was a ledger say only how many windows they have. Those are the first so
# many of their day and labels, among the ones that had ended when the sums were written.
IN_OLD_SUMS = """
SELECT name FROM (
    SELECT name, count, row_number() OVER (PARTITION BY date, labels ORDER BY window_end) AS rank
    FROM new_ledger JOIN (
        SELECT date, labels, sum(count) AS count, min(written) AS written FROM old_sums GROUP BY ALL
    ) USING (date, labels)
    WHERE window_end <= written + INTERVAL 1 SECOND
) WHERE rank <= count
"""
BINARIES = """
SELECT explode(array(from_build_id, to_build_id)) FROM merged_branches
UNION SELECT build_id FROM merged_ranges
UNION SELECT build_id FROM merged_samples
UNION SELECT explode(transform(from_json(frames, 'array<array<string>>'), it -> it[1]))
FROM merged_samples
"""


def part_of(pattern: re.Pattern[str], path: str) -> str | None:
    found = pattern.search(path)
    return found[1] if found else None


class Store:
    """The files that count. Those of a window or a merge that was not finished do not."""

    def __init__(self, spark: SparkSession, root: str) -> None:
        self.spark, self.root = spark, root
        self.system = self.path("").getFileSystem(spark._jsc.hadoopConfiguration())
        self.merges = self.list_merges()
        listed = {it: self.glob(f"{it}/*/*.parquet") for it in [*TABLES, "ledger"]}
        files = Counter(part_of(WINDOW, it) for paths in listed.values() for it in paths)
        self.windows = {name for name, count in files.items() if name and count == len(TABLES)}
        whole, finished = {None, *self.windows}, {None, *self.merges}
        self.files = {
            table: [
                it
                for it in paths
                if part_of(WINDOW, it) in whole and part_of(MERGED, it) in finished
            ]
            for table, paths in listed.items()
        }

    def path(self, below: str) -> Any:
        return self.spark._jvm.org.apache.hadoop.fs.Path(f"{self.root}/{below}")

    def glob(self, pattern: str) -> list[str]:
        """The paths that match, from the store's root."""
        found = self.system.globStatus(self.path(pattern))
        if not found:
            return []
        # One call for all paths is far quicker than a call for each. It gives {PATH,PATH}.
        apache = self.spark._jvm.org.apache
        text = apache.commons.lang3.ArrayUtils.toString(apache.hadoop.fs.FileUtil.stat2Paths(found))
        root = self.system.makeQualified(self.path("")).toString()
        return list(f",{text[1:-1]}".split(f",{root}/")[1:])

    def list_merges(self) -> list[str]:
        """The last merge that finished, the one that it built on, and so on."""
        finished = [it.groups() for it in map(FINISHED.search, self.glob("merges/*")) if it]
        parents = {merge: parent for _, merge, parent in finished}
        merges, merge = [], max(finished)[1] if finished else None
        while merge in parents:
            merges.append(merge)
            merge = parents.pop(merge)
        return merges

    def read(self, table: str, files: list[str]) -> DataFrame:
        """The rows of some files, with the name of each row's file and the time of its writing."""
        reader = self.spark.read.option("basePath", f"{self.root}/{table}")
        paths = [f"{self.root}/{it}" for it in files or self.files[table][:1]]
        rows = reader.option("mergeSchema", True).parquet(*paths)
        more = ["_metadata.file_name", "_metadata.file_modification_time AS written"]
        for column in ["counted_in", *LATER_COLUMNS.get(table, [])]:
            if column not in rows.columns:
                kind = "DOUBLE" if column == "estimated_count" else "STRING"
                more.append(f"CAST(NULL AS {kind}) AS `{column}`")
        return rows.selectExpr("*", *more).where(str(bool(files)))

    def files_of(self, table: str, windows: set[str]) -> list[str]:
        return [it for it in self.files[table] if part_of(WINDOW, it) in windows]

    def window_names(self) -> DataFrame:
        """The windows that are here, as they were written or in a merge."""
        names = self.spark.createDataFrame([[it] for it in self.windows], "name string")
        ledger = self.files["ledger"]
        return names.union(self.read("ledger", ledger).select("name")) if ledger else names

    def add(self, table: str, rows: DataFrame, merge: str) -> None:
        """Writes rows under the merge's name. Spark names files itself, so they are moved."""
        aside = f"_{merge}/{table}"
        rows.write.partitionBy("date").parquet(f"{self.root}/{aside}")
        for number, file in enumerate(self.glob(f"{aside}/*/*.parquet")):
            day = f"{table}/{file.split('/')[-2]}"
            self.system.mkdirs(self.path(day))
            target = self.path(f"{day}/merge-{merge}-{number}.parquet")
            if not self.system.rename(self.path(file), target):
                sys.exit(f"cannot move {self.root}/{file}, so this merge does not count")
        self.system.delete(self.path(f"_{merge}"), True)

    def touch(self, file: str) -> None:
        self.system.create(self.path(file)).close()


def show_tables(store: Store) -> None:
    """A row does not count if the window that it names, from another agent, is here too."""
    names = store.window_names()
    for table in filter(store.files.get, TABLES):
        rows = store.read(table, store.files[table]).drop("file_name", "written")
        rows.join(names, rows.counted_in == names.name, "anti").createTempView(table)


def run(spark: SparkSession, script: str) -> None:
    code = "\n".join(line for line in script.splitlines() if not line.startswith("--"))
    for statement in filter(str.strip, code.split(";")):
        rows = spark.sql(statement)
        if rows.columns:
            rows.show(MOST_ROWS_SHOWN, truncate=False)


def names_in(rows: DataFrame) -> set[str]:
    return {it[0] for it in rows.collect() if it[0]}


def merge(store: Store, script: str) -> None:
    """Adds the windows that the ledger lacks. The files count once the last one has named them."""
    spark, merged = store.spark, Store(store.spark, f"{store.root}/merged")
    days = {it.split("/")[1] for it in store.files["windows"]}
    listed = [it for it in merged.files["ledger"] if it.split("/")[1] in days]
    known = names_in(merged.read("ledger", listed).select("name")) if listed else set()
    new = store.windows - known
    if not new:
        return
    name = "replace(file_name, '.parquet') AS name"
    ledger = store.read("windows", store.files_of("windows", new))
    ledger = ledger.selectExpr("date", name, "format", "host", "labels", "event", "window_end")
    ledger.cache().createTempView("new_ledger")
    if merged.files["windows"] and not merged.merges:
        merged.read("windows", merged.files["windows"]).createTempView("old_sums")
        new -= names_in(spark.sql(IN_OLD_SUMS))
    for table in TABLES:
        store.read(table, store.files_of(table, new)).createTempView(f"new_{table}")
    run(spark, script)

    sums = {table: spark.table(f"merged_{table}").cache() for table in TABLES}
    # A hold keeps --keep from removing a binary that the sums need. The holds come first, so a
    # merge that cannot read a window or write a hold leaves no sums behind.
    for binary in names_in(spark.sql(BINARIES)):
        if re.fullmatch(r"\w[\w.-]*", binary):
            store.touch(f"holds/build_id={binary}/merged")
    own = uuid.uuid4().hex
    for table, rows in [*sums.items(), ("ledger", ledger)]:
        merged.add(table, rows, own)
    if merged.list_merges() != merged.merges:
        sys.exit("another merge finished first, so this one does not count: run it again")
    parent = merged.merges[0] if merged.merges else "none"
    merged.touch(f"merges/{len(merged.merges) + 1:09}-{own}-{parent}-0.parquet")


def main(root: str, paths: list[str]) -> None:
    spark = SparkSession.builder.appName("tracer").getOrCreate()
    # Spark would otherwise start a task for each file, only to learn its size.
    tasks = spark.sparkContext.defaultParallelism
    spark.conf.set("spark.sql.sources.parallelPartitionDiscovery.parallelism", tasks)
    # Without this, each cached sum would be written as 200 small files.
    spark.conf.set("spark.sql.optimizer.canChangeCachedPlanOutputPartitioning", True)
    store, scripts = Store(spark, root), [Path(it).read_text() for it in paths]
    queries = [it for it in scripts if "VIEW merged_" not in it]
    if queries:
        show_tables(store)
    for script in scripts:
        if script in queries:
            run(spark, script)
        else:
            merge(store, script)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
