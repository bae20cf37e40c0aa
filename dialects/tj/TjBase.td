// The tj dialect's type and attributes, which the plan dialect uses too.
#ifndef TJ_BASE_TD
#define TJ_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tj_Dialect : Dialect {
  let name = "tj";
  let summary = "Tensor values with symbolic sizes";
  let cppNamespace = "::tj::ir";
  let hasConstantMaterializer = 1;
  // Properties would add a page of generated code to each of the many primitives.
  let usePropertiesForAttributes = 0;
  let extraClassDeclaration = [{
    ::mlir::Type parseType(::mlir::DialectAsmParser &parser) const override;
    void printType(::mlir::Type type, ::mlir::DialectAsmPrinter &printer) const override;
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &parser, ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute, ::mlir::DialectAsmPrinter &printer) const override;
  }];
}

class Tj_Reference<string type> : AttrOrTypeParameter<type, ""> {
  let cppAccessorType = "const " # type # " &";
}

def Tj_Value : TypeDef<Tj_Dialect, "Value"> {
  let summary = "a tensor, such as f32[s0, 768]";
  let mnemonic = "tensor";
  let parameters = (ins Tj_Reference<"::tj::TensorType">:$tensor);
  let hasCustomAssemblyFormat = 1;
}

class Tj_Attr<string name, string keyword, string type> : AttrDef<Tj_Dialect, name> {
  let mnemonic = keyword;
  let parameters = (ins Tj_Reference<type>:$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = type;
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::tj::ir::" # name # "Attr::get($_builder.getContext(), $0)";
}

def Tj_Size : Tj_Attr<"Size", "size", "::tj::Size"> { let summary = "a size, such as 2*s0 + 1"; }
def Tj_Sizes : Tj_Attr<"Sizes", "sizes", "::std::vector<::tj::Size>"> { let summary = "sizes, such as [s0, 3]"; }
def Tj_Params : Tj_Attr<"Params", "params", "::tj::Attrs"> {
  let summary = "a primitive's `Attrs`, but for the type, which is the result's";
}

// What a custom call runs, in a graph and in a plan. Each of `parameters` is an array of i64 or f64, or a string.
defvar Tj_Callee = (ins StrAttr:$library, StrAttr:$symbol, OptionalAttr<StrAttr>:$gpu_symbol,
                        ConfinedAttr<DictionaryAttr, [AttrConstraint<CPred<"::tj::ir::areParameters($_self)">,
                                                                     "of numbers and strings">]>:$parameters);
defvar Tj_CalleeFormat = "$symbol (`gpu` $gpu_symbol^)? `in` $library `with` $parameters ";

#endif
