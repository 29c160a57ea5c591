-- For DuckDB: writes the views of merge.sql to the folder $STORE/merged, in the place of an earlier merge.
COPY merged_branches TO (getenv('STORE') || '/merged/branches') (FORMAT parquet, PARTITION_BY date, OVERWRITE);
COPY merged_ranges TO (getenv('STORE') || '/merged/ranges') (FORMAT parquet, PARTITION_BY date, OVERWRITE);
COPY merged_samples TO (getenv('STORE') || '/merged/samples') (FORMAT parquet, PARTITION_BY date, OVERWRITE);
COPY merged_windows TO (getenv('STORE') || '/merged/windows') (FORMAT parquet, PARTITION_BY date, OVERWRITE);
