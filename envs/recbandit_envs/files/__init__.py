"""Reading tables from text files, Parquet files and DataFrames, with errors that name the row."""
