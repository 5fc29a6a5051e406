"""The JIT, threads, resource limits, errors and files."""
