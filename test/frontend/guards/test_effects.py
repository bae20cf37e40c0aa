"""A program that reads the outside world, or changes anything, runs on every call, and the reason says why."""

import pytest
from skipper import Skipper, load

PROGRAMS = {
    "global_counter": ("n = 0\ndef f():\n global n\n n += 1", "n changed"),
    "attribute_counter": ("o = Box(); o.n = 0\ndef f(): o.n += 1", "o.n changed"),
    "class_counter": ("Box.n = 0; o = Box()\ndef f(): type(o).n += 1", "Box.n changed"),
    "function_counter": ("def f(): f.n += 1\nf.n = 0", "f.n changed"),
    "slot_counter": ("class C: __slots__ = 'n'\no = C(); o.n = 0\ndef f(): o.n += 1", "o.n changed"),
    "cell_counter": ("def make(n):\n def f():\n  nonlocal n\n  n += 1\n return f\nf = make(0)", "n changed"),
    "dict_counter": ("D = collections.Counter()\ndef f(): D[7] += 1", "D[7] changed"),
    "array_counter": ("A = np.zeros(1)\ndef f(): A[0] += 1", "A changed"),
    "setattr_counter": ("o = Box(); o.n = 0\ndef f(): setattr(o, 'n', vars(o)['n'] + 1)", "o.n changed"),
    "toggle": ("on = False\ndef f():\n global on\n on = not on", "on changed"),
    "append": ("L = []\ndef f(): L.append(1)", "L changed"),
    "append_to_default": ("def f(L=[]): L.append(1)", "changed"),
    "captured_append": ("add = [].append\ndef f(): add(1)", "add changed"),
    "escaping_object": ("o = Box()\ndef f(): o.last = Box()", "replaced"),
    "escaping_list": ("o = Box()\ndef f(): o.last = []", "o.last changed"),
    "clock": ("def f(): return time.time()", "time.time"),
    "imported_clock": ("def f():\n from time import monotonic\n return monotonic()", "time.monotonic"),
    "clock_in_default": ("def f(now=time.time): return now()", "time.time"),
    "clock_in_property": (
        "class C:\n t = property(lambda self: time.time())\no = C()\ndef f(): return o.t",
        "time.time",
    ),
    "clock_as_property": ("class C:\n t = property(id)\no = C()\ndef f(): return o.t", "builtins.id"),
    "clock_in_factory": ("D = collections.defaultdict(time.time)\ndef f(): return D.copy()[0]", "time.time"),
    "clock_in_ufunc": ("u = np.frompyfunc(time.ctime, 1, 1)\ndef f(): return u(None)", "not known to be pure"),
    "clock_in_vectorize": ("v = np.vectorize(lambda x: time.time())\ndef f(): return v(1)", "vectorize"),
    "date": ("def f(): return datetime.datetime.now()", "datetime"),
    "random": ("def f(): return random.random() < 1e-9", "Random"),
    "random_in_python": ("def f(): return random.uniform(0, 1)", "Random"),
    "numpy_random": ("def f(): return np.random.rand(2)", "np.random.rand"),
    "numpy_generator": ("g = np.random.default_rng(0)\ndef f(): return g.normal()", "Generator"),
    "fresh_generator": ("def f(): return np.random.default_rng().normal()", "default_rng"),
    "numpy_by_computed_name": ("def f(name='random'): return getattr(np, name).rand()", "any name in np"),
    "iterator": ("it = iter(range(99))\ndef f(): return next(it)", "range_iterator"),
    "count": ("it = itertools.count()\ndef f(): return next(it)", "itertools.count"),
    "generator": ("it = (i for i in range(99))\ndef f(): return next(it)", "generator"),
    "print": ("def f(): print(end='')", "print"),
    "stream": ("def f(): sys.stdout.flush()", "sys.stdout"),
    "file": ("def f(): open(os.devnull).close()", "open"),
    "numpy_file": ("def f(): np.savetxt(os.devnull, [1])", "savetxt"),
    "array_to_file": ("A = np.ones(1)\ndef f(): A.tofile(os.devnull)", "tofile"),
    "process": ("def f(): return os.getpid()", "getpid"),
    "thread_local": ("t = threading.local(); t.k = 1\ndef f(): return t.k", "_local"),
    "weak_reference": ("o = Box(); r = weakref.ref(o)\ndef f(): return r() is None", "cannot see"),
    "globals": ("K = 1\ndef f(): return globals()['K']", "globals"),
    "function_globals": ("K = 1\ndef f(): return f.__globals__['K']", "__globals__"),
    "eval": ("K = 1\ndef f(): return eval('K')", "eval"),
    "frame": ("def f(): return sys._getframe(1).f_lineno", "_getframe"),
    "bytearray": ("B = bytearray(1)\ndef f(): return B[0]", "bytearray"),
    "object_array": ("A = np.array([[1], None], object)\ndef f(): return A[0][0]", "array of objects"),
    "array_subclass": ("A = np.ma.ones(2)\ndef f(): return A.sum()", "MaskedArray"),
    "large_array": ("W = np.ones(8193)\ndef f(): return W[0]", "64 KB"),
    "large_arrays_in_all": ("L = [np.ones(5000), np.ones(5000)]\ndef f(): return L[0][0]", "64 KB"),
    "large_list": ("L = [0] * 100_000\ndef f(): return L[0]", "values"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_always_runs(name):
    source, reason = PROGRAMS[name]
    skipper = Skipper(load(source)["f"])
    for _ in range(30):
        skipper()
        assert not skipper.skipped
    assert reason in skipper.judge.reason
