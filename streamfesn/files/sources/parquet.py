"""A Parquet file as a grid."""

from collections.abc import Iterator

import polars as pl

from streamfesn.errors import InputError
from streamfesn.files.sources.archives import Source, check_expansion
from streamfesn.files.sources.grids import HEAD_ROWS, Grid, frames_grid

_FIELDS_AT_ONCE = 2_000_000
_ROW_BYTES = 24  # that a reading takes once it is read; a field that is passed over counts as one


def parquet_grid(source: Source) -> Grid:
    content = source.read()

    def frames() -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(content)
            schema, height = table.collect_schema(), table.select(pl.len()).collect().item()
            check_expansion(height * max(len(schema), _ROW_BYTES), source.stored_bytes)
            nested = [name for name, dtype in schema.items() if dtype.is_nested()]  # never read: any size
            table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in nested)
            rows = max(HEAD_ROWS, _FIELDS_AT_ONCE // max(len(schema), 1))
            for first in range(0, max(height, 1), rows):
                yield table.slice(first, rows).collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"the Parquet file cannot be read: {str(error).splitlines()[0]}") from None

    return frames_grid("parquet", frames)
