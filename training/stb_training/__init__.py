"""Training runs, benchmarks and reports. Each name loads on first use, to keep `stb` quick."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
