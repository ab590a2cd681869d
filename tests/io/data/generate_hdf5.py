"""Writes h5py.h5 beside it with h5py, so that Weft reads what that writes."""

from pathlib import Path

import h5py
import numpy as np

counting = np.arange(6).reshape(2, 3)
with h5py.File(Path(__file__).with_name("h5py.h5"), "w", userblock_size=512) as file:
    file["types/f16"] = counting.astype("<f2")
    file["types/big_endian"] = counting.astype(">i4")
    file["types/c64"] = (counting - 1j * counting).astype("<c8")
    file["types/boolean"] = counting > 2
    file["number"] = 2.5
    file["text"] = "no array"
    file["link"] = h5py.SoftLink("/number")
    file.create_dataset("packed", data=np.arange(600.0).reshape(20, 30), chunks=(16, 16), compression="gzip")
