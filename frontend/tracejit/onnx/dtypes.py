"""ONNX's element types."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tracejit.onnx.errors import UnsupportedError

_NAMES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE COMPLEX64 COMPLEX128"
_DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(helper.tensor_dtype_to_np_dtype(code)) for code in map(TensorProto.DataType.Value, _NAMES.split())
}


def dtype_of(code: int) -> np.dtype[Any]:
    if code not in _DTYPES:
        name = TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else code
        raise UnsupportedError(f"the type {name}")
    return _DTYPES[code]
