"""Optional dependencies, imported when first needed."""

import importlib
from typing import Any, Final

from vstore.errors import VStoreError

_EXTRAS: Final = {
    "pyarrow": "parquet",
    "h5py": "hdf5",
    "langchain_core": "langchain",
    "matplotlib": "plot",
    "ray": "ray",
}


class MissingExtraError(VStoreError, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, purpose: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs {package}: run `pip install {package.replace('_', '-')}`, "
            f"or `pip install '.[{_EXTRAS[package]}]'` in vstore's checkout"
        ) from error
