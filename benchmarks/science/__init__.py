"""Whole programs in plain NumPy, and the same programs as users of Numba and of JAX would write them."""
