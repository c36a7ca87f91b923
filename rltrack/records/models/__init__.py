"""One model per record kind. They check what enters the store, so reads need not load them."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):  # Importing a model registers its kind.
    importlib.import_module(f"{__name__}.{_module.name}")
