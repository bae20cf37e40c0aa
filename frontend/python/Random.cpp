// `_core.Generator`. The distributions are composites that take its keys.
#include "frontend/python/Builtins.h"
#include "frontend/python/Objects.h"

namespace tj::frontend {

static void seed(Generator &generator, std::uint64_t value) {
  if (Recorder *recorder = Recorder::current())
    recorder->noteDependence("a random generator is seeded");
  if (generator.state)
    generator.state = {value, 0};
  else
    tj_set_seed(value);
}

static Ref<Generator> createGenerator(std::optional<std::uint64_t> value) {
  Ref<Generator> generator = new Generator;
  if (value) {
    generator->state.emplace();
    seed(*generator, *value);
  }
  return generator;
}

static py::object drawKey(Generator &generator) {
  Recorder *recorder = Recorder::current();
  if (!recorder)
    return makeTensor(new Cell(generator.draw()));
  return recorder->record([&] { return makeTensor(recorder->define(recorder->drawKey(generator))); });
}

void addRandom(py::module_ &module) {
  py::class_<Generator, Ref<Generator>>(module, "Generator")
      .def(py::init(&createGenerator))
      .def("seed", seed)
      .def("draw_key", drawKey)
      .def(
          py::pickle([](const Generator &self) { return std::pair(self.state.value().seed, self.state.value().draws); },
                     [](std::pair<std::uint64_t, std::uint64_t> state) {
                       Ref<Generator> generator = createGenerator(state.first);
                       generator->state = {state.first, state.second};
                       return generator;
                     }));
}

} // namespace tj::frontend
