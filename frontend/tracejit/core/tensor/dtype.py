"""Questions about dtypes. They are NumPy's and bfloat16: none is quantized."""

from typing import Any, NoReturn

import numpy as np

from tracejit import _core
from tracejit._ops import DTypeLike, kind_of


def get_dtype_bit(dtype_name: DTypeLike) -> int:
    return 1 if _core.dtype(dtype_name) == np.bool_ else 8 * _core.dtype(dtype_name).itemsize


def is_dtype_equal(dt0: DTypeLike, dt1: DTypeLike) -> bool:
    return bool(_core.dtype(dt0) == _core.dtype(dt1))


def is_differentible_dtype(dtype: DTypeLike) -> bool:
    return kind_of(_core.dtype(dtype)) == "f"


def is_bfloat16(dtype: DTypeLike) -> bool:
    return _core.dtype(dtype).name == "bfloat16"


def is_quantize(dtype: DTypeLike) -> bool:
    return False


is_lowbit = is_quantize


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise NotImplementedError("tracejit has no quantized dtypes: keep the integers and their scale in two Tensors")


qint4 = quint4 = qint8 = quint8 = qint32 = get_scale = get_zero_point = _refuse
convert_to_qint4 = convert_to_quint4 = convert_to_qint8 = convert_to_quint8 = convert_to_qint32 = _refuse
convert_from_qint4 = convert_from_quint4 = convert_from_qint8 = convert_from_quint8 = convert_from_qint32 = _refuse
