// The C half of symbolic ints: arithmetic on sizes, and the questions that record conditions.
#include "frontend/core/Limits.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

/// Runs `op(trace, size of object...)` in the open trace, or on plain values when there is none.
template <typename Op, typename... Handles> static py::object withSizes(Op op, Handles... objects) {
  Recorder *recorder = Recorder::current();
  if (recorder)
    return recorder->record([&] { return op(recorder->trace(), parseSize(objects, recorder)...); });
  auto valueOf = [](py::handle object) -> Size {
    if (!isSymInt(object))
      return parseSize(object, nullptr);
    if (std::optional<std::int64_t> value = asSymInt(object).origin->valueOf(asSymInt(object).size))
      return *value;
    throw TraceError("a size is used that was never computed: it is local to a loop, or its call failed");
  };
  return op(Trace::withoutSymbols(), valueOf(objects)...);
}

static Size combineSizes(Trace &trace, std::string_view op, const Size &a, const Size &b) {
  if (op == "add")
    return a + b;
  if (op == "sub")
    return a - b;
  if (op == "mul")
    return a * b;
  if (op == "min" || op == "max")
    return op == "min" ? min(a, b) : max(a, b);
  if (!trace.expect(Relation::NotEqual, b, 0)) {
    py::set_error(PyExc_ZeroDivisionError, "integer division or modulo by zero");
    throw py::error_already_set();
  }
  return op == "floordiv" ? floorDiv(a, b) : mod(a, b);
}

void addSymIntType(py::module_ &module) {
  symIntBase = addType(module, "tracejit._core.SymIntBase", sizeof(SymIntObject),
                       {slot(Py_tp_dealloc, deallocate<SymIntObject>)}, Py_TPFLAGS_DISALLOW_INSTANTIATION);
  module.def("as_size", [](py::handle object) {
    return withSizes([](Trace &trace, const Size &size) { return makeSize(trace, size); }, object);
  });
  module.def("fix_size", [](py::handle object) {
    return withSizes([](Trace &trace, const Size &size) -> py::object { return py::int_(trace.fix(size)); }, object);
  });
  module.def("combine_sizes", [](std::string_view op, py::handle a, py::handle b) {
    auto combine = [&](Trace &trace, const Size &lhs, const Size &rhs) {
      const Size result = combineSizes(trace, op, lhs, rhs);
      trace.valueOf(result); // If it overflows, the caller can still turn to Python's integers.
      return makeSize(trace, keptShort(trace, result, Symbol::Kind::Integer));
    };
    return withSizes(combine, a, b);
  });
  auto expecting = [](Relation relation) {
    return [relation](py::handle a, py::handle b) {
      auto expect = [&](Trace &trace, const Size &lhs, const Size &rhs) -> py::object {
        return py::bool_(trace.expect(relation, lhs, rhs));
      };
      return withSizes(expect, a, b);
    };
  };
  module.def("expect_sizes_ordered", expecting(Relation::LessEqual));
  module.def("expect_sizes_equal", expecting(Relation::Equal));
  module.def("is_known_above", [](py::handle size, py::handle bound) {
    auto decide = [](Trace &trace, const Size &lhs, const Size &rhs) -> py::object {
      return py::bool_(trace.valueOf(lhs) && !trace.decide(Relation::LessEqual, lhs, rhs));
    };
    return withSizes(decide, size, bound);
  });
  module.def("estimate_size", [](py::handle size) {
    auto estimate = [](Trace &trace, const Size &value) -> py::object {
      return py::int_(trace.valueOf(value).value_or(SymbolInfo().typical));
    };
    return withSizes(estimate, size);
  });
  for (auto [name, relation] : {std::pair("sizes_equal", Relation::Equal), {"sizes_ordered", Relation::LessEqual}})
    module.def(name, [relation](py::handle a, py::handle b) {
      auto decide = [&](Trace &trace, const Size &lhs, const Size &rhs) -> py::object {
        return py::bool_(trace.decide(relation, lhs, rhs));
      };
      return withSizes(decide, a, b);
    });
}

} // namespace tj::frontend
