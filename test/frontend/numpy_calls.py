"""Calls of NumPy's functions and methods, as source text over the arrays of `ARRAYS`. Each line is one call."""

import numpy as np
from oracle import integers, normal


def with_nan(array):
    array.flat[::4] = np.nan
    array[1] = np.nan
    return array


ARRAYS = {
    "a": normal(4, 6, dtype=np.float64),
    "b": normal(4, 6, seed=1),
    "h": normal(4, 6, seed=2, dtype=np.float16),
    "s": normal(5, 5, dtype=np.float64),
    "c": normal(3, 4, 5, dtype=np.float64),
    "f": np.asfortranarray(normal(4, 6, seed=3, dtype=np.float64)),
    "v": normal(6, dtype=np.float64),
    "w": normal(9),
    "t": np.cumsum(abs(normal(6, seed=4, dtype=np.float64))) - 2,
    "n": with_nan(normal(4, 6, seed=5, dtype=np.float64)),
    "x": np.array([0.0, -0.0, 1e-310, 1e-20, 0.5, -0.5, 1, -1, 2.5, 27, 1000, -30, 1e300, np.inf, -np.inf, np.nan]),
    "i": integers(4, 6),
    "j": integers(4, 6, seed=1, dtype=np.int64),
    "u": integers(4, 6, low=0, high=200, dtype=np.uint8),
    "k": np.array([3, 0, 2, 3, 1, 3]),
    "m": normal(4, 6, seed=6) > 0,
    "z": normal(4, 6, dtype=np.float64) + 1j * normal(4, 6, seed=7),
    "y": (normal(6, seed=8) + 1j * normal(6, seed=9)).astype(np.complex64),
    "o": np.array(2.5),
    "e": np.zeros((0, 6)),
}
TABLE = normal(7, 3)


def rows(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]


LOWERED = rows("""
    np.cbrt(x), np.cbrt(b), np.cbrt(i), np.heaviside(x, 0.5), np.logaddexp2(x[:, None], x)
    np.modf(x), np.frexp(x), np.frexp(b), np.ldexp(x[:, None], k * 400 - 500), np.ldexp(b, i)
    np.divmod(a, 0.7), divmod(i, -4), divmod(7, j), np.fmax(n, a), np.fmin(a, n), np.float_power(i, 2)
    np.gcd(i, j), np.lcm(i, 6), np.gcd(u, u[0]), np.bitwise_count(j * 12345678901), np.bitwise_count(u)
    2**k, i**k, u.astype(np.uint64) ** (2**64 - 1)
    np.power(m, 2), u < 300, -1 == u, u.astype(np.uint64) > j, j <= j.astype(np.uint64)
    np.add(i, u, dtype=np.float32), np.sqrt(b, dtype=float), np.multiply(a, 3, dtype=int, casting="unsafe")
    np.add(a, 1, out=b), np.divide(a, f, out=a, where=m), np.multiply(a, 4, out=i, casting="unsafe")
    np.modf(a, out=(f, n)), np.add(v, 1, out=(a,)), np.add(1, 2, out=i), np.matmul(s, s, out=s)
    np.add(f, 1, order="C"), np.negative(a, order="F"), np.hypot(f, 2), np.tan(f), np.add(a, [v[0]] * 6)
    np.add.outer(v, k), np.subtract.outer(a, w), np.maximum.outer(2, v), np.multiply.outer(v, o)
    np.add.reduce(c, (0, 2)), np.multiply.reduce(i, 1, dtype=float), np.minimum.reduce(a, initial=-0.5)
    np.fmax.reduce(n, 1), np.logical_xor.reduce(m), np.bitwise_or.reduce(m, 1), np.logaddexp.reduce(a * 900, 1)
    np.vecdot(a, v), np.vecdot(z, z, axis=0), np.vecdot(m, m), np.linalg.vecdot(i, j)
    scipy.special.erf(a), scipy.special.expit(b), scipy.special.expit(x)

    a.sum(1, where=m), np.sum(i, initial=3), a.prod(0, where=m[0], initial=2), m.sum(0, dtype=bool), a.sum(())
    a.max(1, where=m, initial=-1), e.max(0, initial=1), a[a > 9].min(initial=4), m.all(where=~m), m.any(0, where=m)
    np.mean(a, 1, where=m), h.mean(), i.mean(dtype=np.float32), z.mean(0), np.mean(m), e.mean(1), o.mean()
    a.var(0, ddof=0.5), a.std(1, where=m), z.var(1), z.std(), np.var(a, 1, mean=a.mean(1, keepdims=True)), h.std(0)
    np.nansum(n, 1), np.nanprod(n, 0), np.nanmean(n, 1), np.nanmean(i), np.nanvar(n, 1, ddof=1), np.nanstd(n)
    np.nanmax(n, 1), np.nanmin(n), np.nanmax(i, 0), np.nanargmax(n, 0), np.nanargmin(n), np.ptp(a, 0), np.ptp(u)
    np.count_nonzero(z, 0), np.count_nonzero(i), np.sum([v, t], axis=0), np.max([v[0], t[1]]), np.mean([a, f], 0)
    np.average(a), np.average(a, 1, abs(v)), np.average(i, weights=u, returned=True), np.average(b, 0, returned=True)
    np.average(c, (2, 0), abs(c[:, 0].T), keepdims=True), np.average(k, weights=[1, 2, 3, 4, 5, 6])
    np.cov(a), np.cov(b, rowvar=False), np.cov(v, t), np.cov(v), np.cov(z, bias=True), np.cov(i, ddof=2)
    np.corrcoef(a), np.corrcoef(v, t), np.corrcoef(z), np.corrcoef(v), np.corrcoef(b.T, dtype=np.float32)
    [np.linalg.norm(v, p) for p in (None, 0, 1, 2, 3, np.inf, -np.inf)], np.linalg.norm(z, axis=1), np.linalg.norm(i)
    [np.linalg.norm(a, p) for p in ("fro", 1, -1, np.inf, -np.inf)], np.linalg.norm(c, 1, (2, 0), True)
    np.linalg.vector_norm(c, axis=(0, 1), ord=1), np.linalg.matrix_norm(c), np.linalg.norm(c, keepdims=True)

    a.reshape(3, 8, order="F"), f.reshape(-1, order="A"), f.ravel("K"), f.ravel("F"), c.T.flatten("K"), a.ravel("F")
    (f * 2).ravel("K"), (f + a).ravel("K")
    (c.transpose(1, 2, 0) * 2).sum(1).ravel("K"), np.where(m.T, a.T, 0).ravel("K")
    f.copy(), np.copy(f), f.astype(np.float32), np.zeros_like(f), np.ones_like(a, order="F"), np.array(f), copy.copy(f)
    np.asfortranarray(a), np.ascontiguousarray(f), np.ascontiguousarray(o), np.asarray(f, order="F"), a.astype(int, "F")
    np.atleast_1d(o), np.atleast_2d(v, a), np.atleast_3d(v), np.atleast_3d(a), np.atleast_1d(v.sum())
    [p + 0 for p in np.broadcast_arrays(v, a[:, :1], 2)], np.expand_dims(v[0], 0), np.squeeze(a[:1])
    v.transpose(0), a.view()
    np.flipud(a), np.fliplr(a), [np.rot90(c, turns, (2, 0)) for turns in range(4)], np.matrix_transpose(c)
    np.split(a, 2), np.array_split(v, 4), np.hsplit(a, [1, 3]), np.dsplit(c, 5), np.moveaxis(c, 0, -1), np.flip(c)
    windows(w, 3), windows(a, (2, 3)), windows(a, 4, 0), windows(a * 2, (3, 2), (1, 1)).sum(-1), windows(f, 6, 1) + 1
    np.diag(a), np.diag(a, 2), np.diag(s, -1), np.diag(v), np.diag(k, -2), np.diagflat(i[:2, :2], 1), np.diag(a, 9)
    c.diagonal(1, 2, 0), np.diagonal(f * 2) + 1, np.trace(s), c.trace(0, 1, 2), np.trace(i, -1), np.linalg.trace(c)
    np.triu(a), np.tril(c, -1), np.triu(v, 1), np.tril(m, 2), np.vander(v, 3), np.vander(k, increasing=True)
    a[np.triu_indices_from(a, 1)], s[np.diag_indices_from(s)], a[np.ix_([0, 2], k)], a[np.ix_(m[:, 0], m[0])[0]]

    np.concatenate([i, b], 1, dtype=float), np.concatenate([a, v], None), np.concatenate(c), np.concatenate([f, f])
    np.stack([v[0], 2.0]), np.vstack([v, k]), np.hstack([o, v]), np.dstack([a, b]), np.column_stack([v, a.T])
    np.block([[s, s[:, :2]], [s[:1], np.ones((1, 2))]]), np.block([v, 1, w]), np.block([[v], [t]])
    np.append(v, 1), np.append(a, [v], 0), np.append(i, b), np.delete(v, -2), np.delete(a, [0, 3], 0)
    np.delete(v, slice(1, 5, 2)), np.delete(v, m[0]), np.insert(v, 2, 9)
    np.insert(a, 1, t, 0), np.insert(i, -1, 2.5, 1)
    np.insert(v, [1, 1, 6], [7, 8, 9]), np.insert(a, [2], a[:, :2], 1), np.insert(w, 0, v), np.resize(v, (4, 4))
    np.repeat(a, [1, 0, 2, 3], 0), np.repeat(o, 3), np.tile(v, (2, 2)), np.roll(a, (1, -2), (0, 1)), np.roll(a, 5)
    np.roll(a, k[0], 1), np.roll(f, 1, 0), np.meshgrid(v, k), np.meshgrid(v, w, k, indexing="ij", sparse=True)
    [np.pad(a, ((1, 2), (3, 0)), mode) for mode in "constant edge reflect symmetric wrap maximum minimum mean".split()]
    [np.pad(k, (14, 9), mode) for mode in "edge reflect symmetric wrap mean linear_ramp".split()]
    np.pad(v[:1], 2, "reflect")
    np.pad(a, 2, constant_values=((1, 2), (3, 4))), np.pad(v, 1, constant_values=v.min()), np.pad(f, 1), np.pad(e, 1)
    np.pad(a, 2, "reflect", reflect_type="odd"), np.pad(v, 3, "symmetric", reflect_type="odd")
    np.pad(b, (2, 3), "linear_ramp", end_values=(1, -1)), np.pad(a, 1, "mean", stat_length=(2, 3))

    v + np.eye(6, k=1), np.identity(3, int), np.tri(3, 4, -1), np.zeros((2, 3), order="F"), np.full((2, 6), v)
    np.indices((2, 3)), np.indices(a.shape, sparse=True), np.fromfunction(lambda p, q: p * 10 + q, a.shape) + a
    np.mgrid[0:3, 1:8:2], np.mgrid[-1:1:5j, 0:1:0.25], np.ogrid[:2, : len(v)], np.mgrid[2:5], np.ogrid[0:1:3j]
    np.r_[v, 0, k], np.r_[1:4, w, 2.5], np.c_[v, t], np.c_[a, a[:, 0]], np.r_[i[0], 1]
    np.linspace(v[0], v[1], 5), np.linspace(0, v, 4, False, True), np.linspace(w[0], 2, len(v)), np.arange(k[0])
    np.arange(1, a.shape[1], dtype=float), np.array([[v[0], 1], [2, k[0]]]), np.array(v, ndmin=3), np.array([y[0], 1])
    np.float32(a), np.float64(w[0]), np.int64(a.sum()), np.complex64(v), isinstance(np.float32(o), np.float32)
    r = np.ndarray(a.shape, np.float32); r[...] = a; r
    r = np.zeros_like(TABLE); r[0] = v[:3]; r

    np.round(a, 2), b.round(1), np.round(j * 7, -1), i.round(), np.round(z, 1), round(v[0], 3), np.around(a * 1e3, -2)
    np.clip(u, -1, 300), np.clip(i, 0.5, k), a.clip(max=0)
    np.clip(a, min=v), np.clip(n, -1, 1), np.clip(b, 0, 1, out=b)
    np.nan_to_num(x), np.nan_to_num(x, nan=1, posinf=2, neginf=3), np.nan_to_num(i), np.nan_to_num(n, copy=False)
    np.select([a > 1, m], [a, i], -1), np.select([m], [1.5]), np.where(m, 1, z), np.where([1, 0], v[:2], 2)
    np.isclose(a, a + 1e-7 * i), np.isclose(x, x), np.isclose(x, x, equal_nan=True), np.isclose(i, 2, atol=1)
    np.isposinf(x), np.isneginf(x), np.isreal(z), np.iscomplex(a)
    np.sinc(a), np.sinc(i), np.angle(a), np.angle(z, True)
    p = a[:, 0].argmax(); r = a[p]; r += 1; b[:, k[0]][1:] = 0; a[0], a[p] = a[p], a[0]; r * 2, f[k[2]], c[..., p]
    p = k[0]; a[[0, p]] = a[[p, 0]]; v[k[:2]] = (0.1, 0.2); t[[p, 1]] = [0.1, v[0]]; f[p, k[2]] += 1; o[o > 0] = 1
    a.take([7, -9], 1, mode="wrap"), np.take(v, i, mode="clip"), np.take_along_axis(a, k, None), np.take(TABLE, k, 0)
    TABLE[k], TABLE[k, k % 3], TABLE[k[0], 1], TABLE[:, k % 2].copy(), TABLE[np.append(m[0], True)]
    np.choose(k, [v, 1, t, -v]), k.choose([a, b], mode="wrap"), np.compress(m[0], a, 1), np.extract(m, a)
    np.unravel_index(a.argmax(), a.shape), np.unravel_index(k, (2, 2), "F"), np.ravel_multi_index((k, k), (4, 5))
    v[0][...], v[0][None], v.sum()[()], k[0][..., None]
    a.flat[3], f.flat[2:9:3], a.flat[k], a.imag, a.real, v.sum().imag
    s.flat[::6] += 1; f.flat[5] = 2; a.flat[1:7] = v; b.flat = 3
    np.fill_diagonal(s, 0), np.fill_diagonal(f, v[:3]), np.fill_diagonal(i, 2.5)
    np.copyto(a, 2), np.copyto(b, v, where=m), np.copyto(i, a, "unsafe"), np.putmask(f, m, v[:5]), np.putmask(n, m, 0)
    np.einsum("ii->i", s)[:] = v[:5]
    d = np.diagonal(s); r = windows(v, 2); s += 1; v *= 2; d + 0, r + 0
    r = f * 2; r.reshape(-1)[0] = 9; r.T.reshape(-1)[1] = 8; r

    z + y, 2 - z, z * 1j, y * y, z / y, 1 / y, y / 3, -z
    +z, z * a, y * b, y + i, u * 1j, h * 1j, m + y, z * np.complex64(2j)
    z**2, y**3, z**-2, z**0.5, z**0, z**y, 2**z, z**1.5, y**1j, a ** (1 + 1j), z**k, np.float_power(y, 2)
    z == z[0], z != 1j, z < y, y >= 0, z <= z.real
    np.maximum(z, y), np.fmin(z, 0), np.logical_and(z, m), np.rint(z * 3)
    abs(z), np.conj(y), z.conj(), np.sign(z), np.square(y), np.reciprocal(z), np.isnan(z), np.isfinite(y), np.isinf(z)
    z.astype(np.complex64), y.astype(complex), i.astype(complex), z.astype(bool)
    z.real, y.imag, z.T.imag[1:], z[1, 2].real
    z.real = a; z.imag[1:, ::2] *= 2; y[::-1].real += v; z[0] = 1j; z[1, 1:] = v[1:]; z[2, 0] = np.complex64(3)
    y /= 2j; z *= y
    r = z * 2; p = r.imag; r *= 1j; p[0] = 7; r, p
    r = np.zeros(6, complex); r[1:] = y[:-1]; r[0] = v[0]; r.imag += 1; r
    np.ones_like(z), np.full(2, 1j), np.eye(2, dtype=complex)
    z.sum(), y.sum(), z.sum(0), z.prod(), y.prod()
    z.prod(1, keepdims=True), z[:0].prod(0), z.any(), np.trace(z), y.mean()
    z @ y, z @ z.conj().T, y @ y, a @ z.T
    (z.T @ z)[None] @ np.stack([z.T, z.T]), np.outer(y, y), np.einsum("ij,kj", z, z)
    z[k[:2], 1:], y[k], z[m], (z * 2)[m], z[::-1, ::2] + 1
    z.T * 2, z.T.ravel(), np.concatenate([z, a]), np.where(m, z, 1j)
    np.nan_to_num(z * x[-6:]), np.isclose(z, z + 1e-7j), np.pad(y, 2), np.roll(y, 1)
    np.diag(y), np.nansum(z * n), np.triu(z)

    np.dot(c, c[0].T), np.dot(s, c.mT), np.dot(2, b), np.dot(v, o), np.inner(a, b), np.inner(v, k), np.inner(c, s)
    np.vdot(z, a), np.vdot(y, y), np.outer(a, w), np.kron(i[:2, :2], a), np.kron(v, s), np.dot(m, m.T), np.dot(e, v)
    np.tensordot(c, c, ([0, 2], [0, 2])), np.tensordot(c, s, 1), np.tensordot(v, w, 0), np.tensordot(a, f)
    np.cross(a[:, :3], v[:3]), np.cross(c, c * c, axis=0), np.linalg.cross(i[:, 3:], j[:, :3])
    np.linalg.multi_dot([v, a.T, b, f.T, a]), np.linalg.multi_dot([a, a.T, f, v])
    np.linalg.multi_dot([v, a.T, a[:, 0]])
    [np.linalg.matrix_power(s, p) for p in (0, 1, 2, 5)], np.linalg.matrix_power(i[:, :4], 3)
    np.einsum("ij,kj->ik", a, f), np.einsum("ij,ij", a, f), np.einsum("ij,ij->i", z, a), np.einsum("i,j", v, k)
    np.einsum("ii", s), np.einsum("ij->", i), np.einsum("ijk->jk", c), np.einsum("ji", a), np.einsum("ij,ij->j", m, m)
    np.einsum("...i,...i->...", c, c[:1]), np.einsum("b...k,kl", c, s), np.einsum("bij,bkj->bki", c, c)
    np.einsum("ij,jk,kl,l->i", s, s, s, s[0]), np.einsum("iij,j->ij", c[:, :3], s[0]), np.einsum(",i", o, v)
    np.einsum(a, [0, 1], v, [1], [0]), np.einsum(c, [..., 1], [...]), np.einsum("ij,j", u, u[0], dtype=int)
    np.einsum("bij,bj->bi", c, c[:, 0]), np.einsum("ab,cb,cd,ed,ef,gf,gh,ih->ai", *[s] * 8, optimize=True).copy()

    np.diff(a, 2, 0), np.diff(m), np.diff(k, prepend=0), np.diff(a, append=a[:, :1]), np.ediff1d(a, 1, [2, 3])
    np.gradient(a), np.gradient(i, 2, axis=1), np.gradient(b, 0.5, 2, edge_order=2), np.gradient(v, t)
    np.gradient(a, t, axis=1, edge_order=2), np.gradient(z, t[1] - t[0], axis=0)
    np.trapezoid(v), np.trapezoid(a, t), np.trapezoid(i, dx=0.5, axis=0), np.trapezoid(a, f)
    np.polyval(v, a), np.polyval([1, 2, 3], b), np.polyval(k, 2), np.polyval(w, y)
    [np.convolve(w, v[:p], mode) for p in (1, 3, 4) for mode in ("full", "same", "valid")], np.convolve(k, w, "same")
    [np.correlate(p, q, mode) for p, q in ((w, y), (y, w), (v[:4], w)) for mode in ("full", "same", "valid")]
    np.convolve(v, n[0, 2:5]), np.correlate(n[0], n[2], "full"), np.convolve(c.ravel(), x.repeat(2)[6:28], "same")
    np.gradient(n, np.arange(6.0), axis=1), np.var(a, mean=0.5), np.power(j, j % 5 - 2, out=j * 0, where=j % 5 > 1)
    np.convolve(a.ravel(), c.ravel()), np.convolve(k, k), np.convolve(w, np.ones(3) / 3, "valid")

    np.cumsum(a), i.cumsum(0), np.cumsum(m, 1), f.cumprod(1), np.cumprod(u, 1, np.uint8), z.cumsum(1), np.cumsum(o)
    np.add.accumulate(c, 1), np.maximum.accumulate(n, 1), np.logical_or.accumulate(m), np.nancumsum(n), e.cumsum(0)
    np.subtract.reduce(a, 1), np.bitwise_xor.reduce(u, keepdims=True), np.gcd.reduce(k), np.hypot.reduce(b[:1])
    np.divide.accumulate(k + 1), np.fmax.accumulate(n, 1).copy(), np.logical_xor.accumulate(m)
    np.multiply.accumulate(y), np.bitwise_and.reduce(e.astype(int)), np.astype(a, np.float32)
    np.cumulative_sum(a, axis=1, include_initial=True), np.cumulative_prod(k), np.nancumprod(n, 0), np.fix(a * 3)
    np.matvec(a, v), np.vecmat(y, z.T), np.unstack(c, axis=1), np.logspace(0, 1, 6) * v, np.geomspace(1, 8, 6) * v
    np.add.at(a, (k, k), v), np.subtract.at(u, k, 7), np.maximum.at(f, (slice(2), k), t), np.multiply.at(w, k, 2)
    a[k] = v; b[m] = a[m]; i[[0, 0], [1, 2]] += 5; c[:, k[:2], 1:] = 0; f[:, m[0]] *= 2; z[k[:3], 1] = y[:3]
    np.put(a, k * 3, [1, 2]), b.put([-1, 99], v[:2], "clip"), np.place(f, m, v), np.put_along_axis(n, k[None], 5, 0)
    np.sort(a), np.sort(f, 0), np.sort(n, None), np.sort(m), np.sort(x), np.sort(u, kind="stable"), np.sort(e), h.sort()
    np.argsort(a), b.argsort(0), np.argsort(i, None, stable=True), n.argsort(kind="stable"), np.lexsort((j, i > 0))
    np.searchsorted(t, a), t.searchsorted(t, "right"), np.searchsorted(v, 0, sorter=v.argsort()), np.searchsorted(t, n)
    np.digitize(a, t), np.digitize(i, [5, 0, -3], True), np.digitize(o, t), np.isin(i, j), np.isin(n, n[0], invert=True)
    np.unique(i), np.unique(n), np.unique(j, True, True, True), np.unique(m, return_counts=True), np.unique(e)
    np.median(a), np.median(i, 1), np.median(w), np.median(c, (0, 2), keepdims=True), np.median(n, 0), np.median(h, 0)
    np.nanmedian(n, 1), np.nanmedian(n), np.nanpercentile(n, [10, 75], 0).copy()
    np.nanquantile(n, 0.3, 1, keepdims=True)
    np.percentile(b, 30), np.percentile(i, [0, 50, 100], 1), np.quantile(a, k / 3, 0), np.quantile(n, 0.5, 0)
    [np.quantile(j, [0.1, 0.5], 1, method=how) for how in ("lower", "higher", "nearest", "midpoint")]
    np.nanquantile(x, [0, 1]), np.median(v[v > 0]), np.unique(k[v > 0]), np.histogram(u, 256, (0, 256))
    np.median(v[v > 9]), np.median(k[v > 0]), np.percentile(a[m], 30), np.histogram(b[m]), np.histogram(v[v > 9])
    np.bincount(k), np.bincount(k, v), np.bincount(u[0], minlength=300), np.bincount(k[:0]), np.repeat(v, k)
    np.histogram(a), np.histogram(i, 9), np.histogram(b, 4, (-1, 1), weights=a), np.histogram(n, t, density=True)
    np.histogram(j, [-5, 0, 5]), np.histogram(v * 0), np.histogram(a, 3, (t[0], 2)), np.histogram_bin_edges(b, 5)
    np.interp(a, t, v), np.interp(x, t, v, -1, 1), np.interp(0.3, t, k), np.delete(a, k[:2], 0), np.delete(v, m[0] + 0)
""")
