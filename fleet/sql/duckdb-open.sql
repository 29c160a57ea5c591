-- For DuckDB: shows the tables of the store in $STORE as views.
CREATE TEMPORARY VIEW branches AS FROM read_parquet(getenv('STORE') || '/branches/*/*.parquet');
CREATE TEMPORARY VIEW ranges AS FROM read_parquet(getenv('STORE') || '/ranges/*/*.parquet');
CREATE TEMPORARY VIEW samples AS FROM read_parquet(getenv('STORE') || '/samples/*/*.parquet');
CREATE TEMPORARY VIEW windows AS FROM read_parquet(getenv('STORE') || '/windows/*/*.parquet');
