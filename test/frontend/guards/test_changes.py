"""Pure programs are skipped, and no longer once something that they read has changed."""

import textwrap

import pytest
from skipper import Skipper, load

# Each defines f(). The statement after it changes what f() returns.
PROGRAMS = {
    "global": ("K = 2\ndef f(): return K * 3", "K = 5"),
    "global_type": ("K = 1\ndef f(): return K", "K = 1.0"),
    "global_bool": ("K = 1\ndef f(): return K", "K = True"),
    "sign_of_zero": ("K = 0.0\ndef f(): return K", "K = -0.0"),
    "numpy_scalar": ("K = np.float32(2)\ndef f(): return K * 2", "K = np.float32(3)"),
    "shadowed_builtin": ("def f(): return max(1, 2)", "max = min"),
    "global_of_helper": ("K = 2\ndef g(): return K\ndef f(): return g()", "K = 3"),
    "global_in_comprehension": ("K = 2\ndef f(): return [K * i for i in range(3)]", "K = 3"),
    "global_in_lambda": ("K = 2\ndef f(): return (lambda: K)()", "K = 3"),
    "global_in_generator": ("K = 2\ndef g():\n yield 1\n yield K\ndef f(): return sum(g())", "K = 3"),
    "global_in_handler": ("K = 2\ndef f():\n try: return {}[0]\n except KeyError:\n  return K", "K = 3"),
    "global_on_a_later_line": ("K = 2\ndef f():\n return (1 +\n  K +\n  2)", "K = 3"),
    "branch": ("ON = False\ndef f():\n if ON:\n  return len(repr(time.time)) > 0\n return 1", "ON = True"),
    "replaced_helper": ("def g(): return 1\ndef f(): return g()", "def g(): return 2"),
    "replaced_code": ("def g(): return 1\ndef f(): return g()", "g.__code__ = (lambda: 2).__code__"),
    "default": ("def f(k=1): return k", "f.__defaults__ = (2,)"),
    "mutable_default": ("def f(k=[1]): return k[0]", "f.__defaults__[0][0] = 2"),
    "keyword_default": ("def f(*, k=1): return k", "f.__kwdefaults__['k'] = 2"),
    "function_attribute": ("def f(): return f.k\nf.k = 1", "f.k = 2"),
    "recursion": ("K = 1\ndef f(n=3): return f(n - 1) + 1 if n else K", "K = 2"),
    "cell": (
        "def make():\n k = 1\n def put(v):\n  nonlocal k\n  k = v\n return (lambda: k), put\nf, put = make()",
        "put(2)",
    ),
    "cell_of_inner_function": (
        "def make(k):\n def f():\n  return sum(k for _ in range(2))\n return f\nf = make(1)",
        "f.__closure__[0].cell_contents = 2",
    ),
    "closures_of_one_code": (
        "def make(k): return lambda: k[0]\nL = [2]\na, b = make([1]), make(L)\ndef f(): return a() + b()",
        "L[0] = 3",
    ),
    "decorator": (
        "K = 1\ndef twice(g):\n @functools.wraps(g)\n def inner(): return 2 * g()\n return inner\n"
        "@twice\ndef f(): return K",
        "K = 2",
    ),
    "attribute": ("o = Box(); o.k = 1\ndef f(): return o.k", "o.k = 2"),
    "nested_attribute": ("o = Box(); o.p = Box(); o.p.k = 1\ndef f(): return o.p.k", "o.p.k = 2"),
    "one_of_many_attributes": (
        "o = Box(); vars(o).update({f'k{i}': i for i in range(99)})\ndef f(): return o.k7",
        "o.k7 = 0",
    ),
    "replaced_dict": ("o = Box(); o.k = 1\ndef f(): return o.k", "o.__dict__ = {'k': 2}"),
    "class_attribute": ("Box.k = 1; o = Box()\ndef f(): return o.k", "Box.k = 2"),
    "shadowed_class_attribute": ("Box.k = 1; o = Box()\ndef f(): return o.k", "o.k = 2"),
    "inherited_attribute": ("class C(Box): pass\nBox.k = 1; o = C()\ndef f(): return o.k", "C.k = 2"),
    "changed_class": ("class C: k = 2\nBox.k = 1; o = Box()\ndef f(): return o.k", "o.__class__ = C"),
    "changed_base": ("class A(Box): k = 2\nclass C(Box): pass\nBox.k = 1\ndef f(): return C.k", "C.__bases__ = (A,)"),
    "added_dunder": ("o = Box()\ndef f(): return bool(o)", "Box.__len__ = lambda self: 0"),
    "absent_attribute": ("o = Box()\ndef f(): return getattr(o, 'k', 0) + np.pi", "o.k = 1"),
    "hasattr": ("o = Box()\ndef f(): return hasattr(o, 'k')", "o.k = 1"),
    "computed_attribute": ("o = Box(); o.k1 = 1\ndef f(): return np.sqrt(getattr(o, f'k{1}'))", "o.k1 = 4"),
    "vars": ("o = Box(); o.k = 1\ndef f(): return sum(vars(o).values())", "o.j = 2"),
    "format": ("o = Box(); o.k = 1\ndef f(): return '{0.k}'.format(o)", "o.k = 2"),
    "captured_format": ("o = Box(); o.k = 1; show = '{0.k}'.format\ndef f(): return show(o)", "o.k = 2"),
    "attrgetter": ("o = Box(); o.k = 1\ndef f(): return operator.attrgetter('k')(o)", "o.k = 2"),
    "match": ("o = Box(); o.k = 1\ndef f():\n match o:\n  case Box(k=k): return k", "o.k = 2"),
    "match_args": (
        "class C: j = 1; k = 2; __match_args__ = ('j',)\no = C()\ndef f():\n match o:\n  case C(k): return k",
        "C.__match_args__ = ('k',)",
    ),
    "read_by_numpy": (
        "o = Box()\ndef f(): return np.zeros(2, o).dtype.name\no.dtype = np.dtype('f4')",
        "o.dtype = np.dtype('f8')",
    ),
    "slot": ("class C: __slots__ = ('k',)\no = C(); o.k = 1\ndef f(): return o.k", "o.k = 2"),
    "empty_slot": ("class C: __slots__ = ('k',)\no = C()\ndef f(): return getattr(o, 'k', 0)", "o.k = 2"),
    "property": ("class C:\n @property\n def k(self): return self.j\no = C(); o.j = 1\ndef f(): return o.k", "o.j = 2"),
    "cached_property": (
        "class C:\n @functools.cached_property\n def k(self): return self.j\no = C(); o.j = 1\ndef f(): return o.k",
        "o.j = 2; del o.k",
    ),
    "getattr_hook": (
        "class C:\n def __getattr__(self, name): return D[name]\nD = {'k': 1}; o = C()\ndef f(): return o.k",
        "D['k'] = 2",
    ),
    "method": ("class C:\n def g(self): return 1\no = C()\ndef f(): return o.g()", "C.g = lambda self: 2"),
    "bound_method": ("class C:\n def g(self): return self.k\no = C(); o.k = 1; f = o.g", "o.k = 2"),
    "static_method": ("K = 1\nclass C:\n @staticmethod\n def g(): return K\ndef f(): return C.g()", "K = 2"),
    "class_method": ("class C:\n k = 1\n @classmethod\n def g(cls): return cls.k\ndef f(): return C.g()", "C.k = 2"),
    "super": (
        "class A:\n def g(self): return 1\nclass B(A):\n def g(self): return super().g() + 1\nf = B().g",
        "A.g = lambda self: 5",
    ),
    "callable_object": ("class C:\n def __call__(self): return self.k\nf = C(); f.k = 1", "f.k = 2"),
    "submodules": (
        """
        class Layer:
            def __init__(self, k): self.k = k
            def __call__(self, x): return self.forward(x)
            def forward(self, x): return x * self.k
        layers = [Layer(i + 1) for i in range(200)]
        def f():
            x = 1
            for layer in layers:
                x = layer(x)
            return x
        """,
        "layers[150].k = 1",
    ),
    "object_made_in_the_body": (
        "K = 1\nclass C:\n def __init__(self): self.k = K\ndef f(): return C().k",
        "K = 2",
    ),
    "abstract_class": ("class C(abc.ABC): k = 1\no = C()\ndef f(): return o.k * isinstance(o, C)", "o.k = 2"),
    "number_check": ("K = 1\ndef f(): return isinstance(K, numbers.Number)", "K = 'one'"),
    "generic_class": ("class C(typing.Generic[typing.TypeVar('T')]): k = 1\no = C()\ndef f(): return o.k", "o.k = 2"),
    "dataclass": ("@dataclasses.dataclass\nclass C: k: int = 1\no = C()\ndef f(): return o.k, o == C()", "o.k = 2"),
    "frozen_dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass C: k: int\no = C(1)\ndef f(): return o.k",
        "o = C(2)",
    ),
    "frozen_dataclass_field_descriptor": (
        "@dataclasses.dataclass(frozen=True)\nclass C: k: int\nK = 1; C.k = property(None, lambda self, k: k / K)\n"
        "def f():\n try:\n  return C(1) and 1\n except ZeroDivisionError:\n  return 0",
        "K = 0",
    ),
    "named_tuple": ("P = collections.namedtuple('P', 'k'); o = P([1])\ndef f(): return P(o.k[0]).k", "o.k[0] = 2"),
    "enum": ("class M(enum.Enum): A = 1; B = 2\nm = M.A\ndef f(): return m is M.A, m.value", "m = M.B"),
    "namespace": ("o = types.SimpleNamespace(k=1)\ndef f(): return repr(o)", "o.k = 2"),
    "module_attribute": ("m = types.ModuleType('m'); m.k = 1\ndef f(): return m.k", "m.k = 2"),
    "import": ("def f():\n from math import pi\n return pi * K\nK = 1", "K = 2"),
    "list_item": ("L = [1, 2]\ndef f(): return sum(L)", "L[1] = 3"),
    "list_length": ("L = [1, 2]\ndef f(): return sum(L)", "L.append(3)"),
    "list_in_tuple": ("T = (1, [2])\ndef f(): return T[1][0]", "T[1][0] = 3"),
    "list_subclass": ("class C(list): pass\nL = C([1])\ndef f(): return L[0]", "L[0] = 2"),
    "cyclic_list": ("L = [1]; L.append(L)\ndef f(): return L[1][0]", "L[0] = 2"),
    "dict_value": ("D = {'k': 1}\ndef f(): return D['k']", "D['k'] = 2"),
    "dict_key": ("D = {}\ndef f(): return D.get('k')", "D['k'] = 2"),
    "dict_order": ("D = {'a': 1, 'b': 1}\ndef f(): return list(D)", "D['a'] = D.pop('a')"),
    "bound_c_method": ("D = {'k': 1}; get = D.get\ndef f(): return get('k')", "D['k'] = 2"),
    "mapping_proxy": ("D = {'k': 1}; P = types.MappingProxyType(D)\ndef f(): return P['k']", "D['k'] = 2"),
    "ordered_dict": ("D = collections.OrderedDict(a=1, b=2)\ndef f(): return list(D)", "D.move_to_end('a')"),
    "default_dict": ("D = collections.defaultdict(int)\ndef f(): return D['k']", "D['k'] += 1"),
    "set": ("S = {1}\ndef f(): return 2 in S", "S.add(2)"),
    "deque": ("Q = collections.deque([1, 2])\ndef f(): return Q[0]", "Q.rotate()"),
    "partial": ("L = [1]; f = functools.partial(lambda k: k[0], k=L)", "L[0] = 2"),
    "reduce": ("L = [1, 2]\ndef f(): return functools.reduce(operator.add, L) * math.sqrt(2)", "L[0] = 2"),
    "cleared_cache": (
        "K = 1\n@functools.lru_cache\ndef g(n): return K\ng(1)\ndef f(): return g(1)",
        "K = 2; g.cache_clear()",
    ),
    "cached_array": (
        "@functools.lru_cache\ndef g(n): return np.ones(n)\ng(2)\ndef f(): return g(2).sum()",
        "g(2)[0] = 5",
    ),
    "unbounded_cache": ("@functools.cache\ndef g(n): return [n]\ng(2)\ndef f(): return g(2)[0]", "g(2)[0] = 5"),
    "context_manager": (
        "K = 1\n@contextlib.contextmanager\ndef scale():\n yield K\ndef f():\n with scale() as k:\n  return k",
        "K = 2",
    ),
    "restored_flag": (
        "o = Box(); o.on = False; K = 1\ndef f():\n o.on = True\n o.on = False\n return K, o.on",
        "K = 2",
    ),
    "lazy_setup": ("T = None\ndef f():\n global T\n if T is None:\n  T = [1]\n return T[0]", "T[0] = 2"),
    "array_content": ("W = np.ones(4)\ndef f(): return (W * 2).sum()", "W[3] += 1"),
    "array_through_a_view": ("B = np.ones(8); W = B[::-2]\ndef f(): return W.sum()", "B[1] = 7"),
    "array_base": ("B = np.ones(8); W = B[:2]\ndef f(): return W.base.sum()", "B[7] = 7"),
    "array_shape": ("W = np.ones(4)\ndef f(): return W.shape", "W.resize((2, 2), refcheck=False)"),
    "array_replaced": ("W = np.ones(4)\ndef f(): return np.linalg.norm(W)", "W = np.zeros(4)"),
    "dtype": ("T = np.float32\ndef f(): return np.finfo(T).eps", "T = np.float64"),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_is_skipped_until_it_changes(name):
    source, change = PROGRAMS[name]
    program = load(textwrap.dedent(source))
    skipper = Skipper(program["f"])
    assert skipper.settle(), skipper.judge.reason
    before = repr(skipper())
    assert before == repr(program["f"]())

    exec(change, program)
    after = repr(skipper())
    assert not skipper.skipped
    assert after == repr(program["f"]()) != before


HARMLESS = {
    "other_global": ("K = 1; J = 1\ndef f(): return K", "J = 2"),
    "equal_float": ("K = 1.5\ndef f(): return K", "K = float('1.5')"),
    "equal_nan": ("K = float('nan')\ndef f(): return K", "K = float('nan')"),
    "equal_numpy_scalar": ("K = np.float32(2)\ndef f(): return K", "K = np.float32(2)"),
    "equal_tuple": ("K = (1, 'a')\ndef f(): return K", "K = tuple([1, 'a'])"),
    "other_attribute": ("o = Box(); o.k = o.steps = 1\ndef f(): return o.k", "o.steps += 1"),
    "other_class_attribute": ("Box.k = Box.count = 1\ndef f(): return Box.k", "Box.count += 1"),
    "unnamed_impure_attribute": ("o = Box(); o.k = 1; o.log = io.StringIO()\ndef f(): return o.k", "o.log.write('a')"),
    "frozen_dataclass_made_beside_an_impure_attribute": (
        "@dataclasses.dataclass(frozen=True)\nclass C: k: int\no = Box(); o.k = 1; o.log = io.StringIO()\n"
        "def f(): return C(o.k).k",
        "o.log.write('a')",
    ),
    "line_that_did_not_run": ("K = 1\ndef f():\n if K < 0:\n  print(time.time(), J)\n return K", "J = 2"),
    "array_rewritten": ("W = np.ones(4)\ndef f(): return W.sum()", "W[:] = 1"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_stays_skipped(name):
    source, change = HARMLESS[name]
    program = load(source)
    skipper = Skipper(program["f"])
    assert skipper.settle(calls=3), skipper.judge.reason
    exec(change, program)
    assert skipper.settle(calls=1)
