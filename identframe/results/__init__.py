"""Results, which are plain xarray objects with a record in their attributes.

In reading order: `samples` builds the Dataset that every result extends, `record` reads
how a result was made, and `summary` words the verdict from that alone. `accessor` is
`.idf`, and `files` saves and reopens.
"""
