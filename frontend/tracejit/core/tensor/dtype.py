"""Questions about dtypes. They are NumPy's: there is no bfloat16, and none is quantized."""

from typing import Any, NoReturn

import numpy as np

from tracejit._ops import DTypeLike


def get_dtype_bit(dtype_name: DTypeLike) -> int:
    return 1 if np.dtype(dtype_name) == np.bool_ else 8 * np.dtype(dtype_name).itemsize


def is_dtype_equal(dt0: DTypeLike, dt1: DTypeLike) -> bool:
    return bool(np.dtype(dt0) == np.dtype(dt1))


def is_differentible_dtype(dtype: DTypeLike) -> bool:
    return np.dtype(dtype).kind == "f"


def is_quantize(dtype: DTypeLike) -> bool:
    return False


is_lowbit = is_bfloat16 = is_quantize


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise NotImplementedError("tracejit has no quantized dtypes: keep the integers and their scale in two Tensors")


qint4 = quint4 = qint8 = quint8 = qint32 = get_scale = get_zero_point = _refuse
convert_to_qint4 = convert_to_quint4 = convert_to_qint8 = convert_to_quint8 = convert_to_qint32 = _refuse
convert_from_qint4 = convert_from_quint4 = convert_from_qint8 = convert_from_quint8 = convert_from_qint32 = _refuse
