"""DLPack's capsules, written from the standard."""

import ctypes

Int64s = ctypes.POINTER(ctypes.c_int64)
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Versioned(ctypes.Structure):
    _fields_ = (
        *(("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("manager", ctypes.c_void_p), ("deleter", Deleter)),
        *(("flags", ctypes.c_uint64), ("data", ctypes.c_uint64), ("device_type", ctypes.c_int32)),
        *(("device_id", ctypes.c_int32), ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8)),
        *(("lanes", ctypes.c_uint16), ("shape", Int64s), ("strides", Int64s), ("offset", ctypes.c_uint64)),
    )


NAME = b"dltensor_versioned"
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(Versioned), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
