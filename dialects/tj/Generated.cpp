// Registers the tj dialect, with the code that TableGen writes for it.
#include "dialects/tj/Shared.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#pragma GCC diagnostic ignored "-Wunused-function" // The default parsers, which Syntax.cpp replaces.

#include "dialects/tj/TjDialect.cpp.inc"
#include "dialects/tj/TjInterfaces.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tj/TjTypes.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tj/TjAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tj/TjOps.cpp.inc"

void tj::ir::TjDialect::initialize() {
  addTypes<ValueType>();
  addAttributes<SizeAttr, SizesAttr, ParamsAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/tj/TjOps.cpp.inc"
      >();
}
