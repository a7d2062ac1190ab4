"""From a path to grids of fields: archives, workbooks, Parquet, JSON and delimited text."""
