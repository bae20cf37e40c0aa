// core/Host.h, for CPython.
#include "frontend/core/Host.h"

#include "frontend/python/Objects.h"
#include "ops/Hash.h"

#include <unistd.h>
#include <unordered_map>

namespace tj::frontend {
namespace {

struct CodeSites {
  py::object code; ///< Held, so that no other code object takes its address.
  bool isLibrary = false;
  std::unordered_map<int, Ref<Site>> byInstruction;
};

constexpr std::size_t kMaxCodeObjects = 4096;

Ref<Site> makeSite(std::string file, int line) {
  Ref<Site> site = new Site;
  Hash hash;
  hash.add(file);
  hash.add(line);
  site->id = hash.low;
  site->file = std::move(file);
  site->line = line;
  return site;
}

std::string fileOf(PyCodeObject *code) {
  return py::bytes(steal(PyUnicode_AsEncodedString(code->co_filename, "utf-8", "backslashreplace")));
}

CodeSites &sitesOf(PyCodeObject *code) {
  static auto &known = *new std::unordered_map<PyCodeObject *, CodeSites>();
  if (auto entry = known.find(code); entry != known.end())
    return entry->second;
  if (known.size() > kMaxCodeObjects)
    known.clear();
  return known[code] = {borrow(reinterpret_cast<PyObject *>(code)), package.holds(fileOf(code)), {}};
}

} // namespace

bool isLibraryCode(PyCodeObject *code) { return sitesOf(code).isLibrary; }

Frame currentFrame() { return PyEval_GetFrame(); }

Ref<Site> currentSiteWithin(Frame outer) {
  // A frame that is running keeps itself and its code alive, so the references can be dropped at once.
  PyFrameObject *frame = PyEval_GetFrame();
  while (frame && frame != outer) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code);
    if (CodeSites &sites = sitesOf(code); !sites.isLibrary) {
      Ref<Site> &site = sites.byInstruction[PyFrame_GetLasti(frame)];
      if (!site)
        site = makeSite(fileOf(code), PyFrame_GetLineNumber(frame));
      return site;
    }
    frame = PyFrame_GetBack(frame);
    Py_XDECREF(frame);
  }
  return nullptr;
}

Ref<Site> currentSite() {
  Ref<Site> site = currentSiteWithin(nullptr);
  return site ? site : makeSite("<unknown>", 0);
}

void InterpreterLock::release() {
  if (!state)
    state = PyEval_SaveThread();
}

void InterpreterLock::acquire() {
  try {
    PyEval_RestoreThread(static_cast<PyThreadState *>(std::exchange(state, nullptr)));
  } catch (...) {
    // An interpreter that exits ends its daemon threads here by unwinding them, which a destructor cannot pass on.
    while (true)
      pause();
  }
}

bool InterpreterLock::isInterrupted() {
  if (!state)
    return PyErr_CheckSignals() < 0;
  acquire();
  bool raised = PyErr_CheckSignals() < 0;
  release();
  return raised;
}

bool hasRaised() { return PyErr_Occurred() != nullptr; }

void throwInterruption() { throw py::error_already_set(); }

} // namespace tj::frontend
