"""Event log analysis with the Long- and Short-term Hawkes Process."""

import lazy_loader

# The public names are listed in __init__.pyi and loaded lazily, to keep the import fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
