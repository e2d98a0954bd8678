"""Results as xarray objects: their schema, accessor, files and summaries."""
