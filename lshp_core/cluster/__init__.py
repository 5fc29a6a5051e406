"""Distributed reading and fitting on Dask: rows are partitioned by user, problems by target."""
