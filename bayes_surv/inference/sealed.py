"""netCDF files that end in a checksum of all their bytes.

HDF5 can crash or hang on a damaged file, so the checksum is verified before it parses anything.
It ignores bytes after its own, so other programs open a sealed file as any other.
"""

import io
import threading
from hashlib import sha256
from pathlib import Path

import xarray as xr

from bayes_surv.core.files import write_atomically

_MARKER = b"\nbayes_surv sha256 "
_SEAL_LENGTH = len(_MARKER) + 64

# xarray's own locks leave the reading and writing of a file's structure unguarded.
_HDF5 = threading.Lock()

# xarray imports Dask, if it is installed, on the first use of any array. Threads that do so at
# once leave Dask half imported for good, so the first use is here, under Python's import lock.
xr.DataArray([0.0]).to_numpy()


def write_sealed(path: str | Path, tree: xr.DataTree) -> Path:
    """Write `tree` and its seal, such that a failure leaves an earlier file whole."""
    with _HDF5:
        netcdf = bytes(tree.to_netcdf(engine="h5netcdf"))
    return write_atomically(path, netcdf + _seal(netcdf))


def is_intact(content: bytes) -> bool:
    """Return whether a file's bytes are those that `write_sealed` wrote."""
    return content[-_SEAL_LENGTH:] == _seal(memoryview(content)[:-_SEAL_LENGTH])


def parse(content: bytes) -> xr.DataTree:
    """Return the groups of a netCDF file, from the very bytes that were verified."""
    with _HDF5:
        return xr.load_datatree(io.BytesIO(content), engine="h5netcdf")


def _seal(netcdf: bytes | memoryview) -> bytes:
    return _MARKER + sha256(netcdf).hexdigest().encode()
