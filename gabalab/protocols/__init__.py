"""Experiments, and the replay and runner that they share. Each returns an `xarray.Dataset`.

The public names are in `__init__.pyi`. Each is imported when it is first used, so none waits for another's libraries.
"""

import brian2  # noqa: F401  (only the main thread can import it)
import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
