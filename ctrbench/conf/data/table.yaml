# Any CSV, TSV or Parquet. Give data.path and data.label; the other columns' roles are inferred.
name: table
