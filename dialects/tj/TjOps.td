// The ops of the tj dialect.
include "dialects/tj/TjBase.td"

class Tj_Op<string mnemonic, list<Trait> traits = []> : Op<Tj_Dialect, mnemonic, traits>;

def Tj_PrimitiveInterface : OpInterface<"Primitive"> {
  let description = "An op of ops/Primitives.def. Passes ask for its `Op` and look the rest up in that table.";
  let cppNamespace = "::tj::ir";
  let methods = [StaticInterfaceMethod<"", "::tj::Op", "getPrimitive", (ins)>];
}

// Syntax, verification and folding are shared, and follow from the table.
class Tj_Primitive<string name, string mnemonic, string text, list<Trait> traits>
    : Tj_Op<mnemonic, !listconcat(traits, [Tj_PrimitiveInterface])> {
  let summary = text;
  let arguments = (ins Variadic<AnyType>:$inputs);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let extraClassDeclaration = "static ::tj::Op getPrimitive() { return ::tj::Op::" # name # "; }";
  code shared = [{
    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser, ::mlir::OperationState &state) {
      return parsePrimitive(getPrimitive(), parser, state);
    }
    void $cppClass::print(::mlir::OpAsmPrinter &printer) { printPrimitive(*this, printer); }
    ::llvm::LogicalResult $cppClass::verify() { return verifyPrimitive(*this); }
  }];
  let extraClassDefinition = shared;
}

class Tj_Pure<string name, string mnemonic, string text>
    : Tj_Primitive<name, mnemonic, text, !if(!eq(name, "Constant"), [Pure, ConstantLike, NativeOpTrait<"ZeroOperands">], [Pure])> {
  let results = (outs AnyType:$result);
  let hasFolder = 1;
  let extraClassDefinition = shared # [{
    ::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) { return foldPrimitive(*this); }
  }];
}

class Tj_Elementwise<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Compare<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Select<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Cast<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_View<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Reduce<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Scan<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Scatter<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Routine<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Other<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text>;
class Tj_Source<string name, string mnemonic, string text> : Tj_Pure<name, mnemonic, text> { let arguments = (ins); }
class Tj_Effect<string name, string mnemonic, string text> : Tj_Primitive<name, mnemonic, text, []>;

include "dialects/tj/Primitives.td"

def Tj_SymbolOp : Tj_Op<"symbol", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares a symbol for all graphs and programs of the module";
  let description = "`typical` is the value that kernels are tuned for. A symbol needs no declaration to be used.";
  let arguments = (ins Tj_Size:$symbol, OptionalAttr<StrAttr>:$label, OptionalAttr<I64Attr>:$min,
                       OptionalAttr<I64Attr>:$max, I64Attr:$typical);
  let assemblyFormat = "$symbol ($label^)? (`min` $min^)? (`max` $max^)? `typical` $typical attr-dict";
  let hasVerifier = 1;
}

def Tj_GraphOp : Tj_Op<"graph", [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, NoTerminator, SingleBlock,
                                 NoRegionArguments, Symbol]> {
  let summary = "Ops in the order of execution";
  let description = "`@main` runs on each call. `@prepare`, if there is one, runs when the weights are bound.";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Tj_InputOp : Tj_Op<"input", [HasParent<"GraphOp">]> {
  let summary = "The next argument of the call, dense unless it has `strides`";
  let arguments = (ins OptionalAttr<StrAttr>:$label, OptionalAttr<Tj_Sizes>:$strides);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "($label^)? (`strides` $strides^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tj_WeightOp : Tj_Op<"weight", [HasParent<"GraphOp">]> {
  let summary = "A source weight by number or, if `derived`, a result of `@prepare`";
  let description = "`@main` names every source weight, used or not.";
  let arguments = (ins UnitAttr:$derived, I64Attr:$number, OptionalAttr<StrAttr>:$label);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "(`derived` $derived^)? $number ($label^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tj_OutputOp : Tj_Op<"output", [HasParent<"GraphOp">]> {
  let summary = "The next result of the call";
  let arguments = (ins Tj_Value:$value, OptionalAttr<StrAttr>:$label);
  let assemblyFormat = "$value (`as` $label^)? attr-dict `:` type($value)";
}

def Tj_WriteBackOp : Tj_Op<"write_back", [HasParent<"GraphOp">, AllTypesMatch<["value", "input"]>]> {
  let summary = "From here on, the argument holds this value";
  let description = "Those that stand side by side take place at once. One is done before any later op can fail.";
  let arguments = (ins Tj_Value:$value, Tj_Value:$input);
  let assemblyFormat = "$value `to` $input attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Tj_WhileOp : Tj_Op<"while", [SingleBlock]> {
  let summary = "Repeats its block until the `tj.test` in it sees false, or for each value of a `counter` below `rounds`";
  let description = [{
    The block's arguments are the carried values, and the results are those of the last round. Each symbol that it
    `binds` is one size of a carried value, and follows the values that are given for it, also after the loop.
  }];
  let arguments = (ins Variadic<Tj_Value>:$initial, OptionalAttr<Tj_Size>:$counter, OptionalAttr<Tj_Size>:$rounds,
                       OptionalAttr<Tj_Sizes>:$binds);
  let results = (outs Variadic<Tj_Value>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def Tj_IfOp : Tj_Op<"if", [SingleBlock, NoRegionArguments]> {
  let summary = "Runs its first arm if a bool is true, and else its second";
  let description = "Each symbol that it `binds` is one size of a result, and takes the size that the arm gives.";
  let arguments = (ins Tj_Value:$condition, OptionalAttr<Tj_Sizes>:$binds);
  let results = (outs Variadic<Tj_Value>:$results);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = [{
    $condition (`binds` $binds^)? `:` type($condition) (`->` custom<Tensors>(type($results))^)? attr-dict-with-keyword
    $thenRegion `else` $elseRegion
  }];
  let hasRegionVerifier = 1;
}

def Tj_CustomCallOp : Tj_Op<"custom_call", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a `tj_custom_fn` of a shared library on dense tensors";
  let description = [{
    On a GPU it calls `gpu_symbol` if there is one, and else `symbol` on copies. Unless it is `pure`, it runs exactly
    once, and in order with the other such calls.
  }];
  let arguments = !con((ins Variadic<Tj_Value>:$inputs, UnitAttr:$pure), Tj_Callee);
  let results = (outs Variadic<Tj_Value>:$results);
  let assemblyFormat = !strconcat("(`pure` $pure^)? ", Tj_CalleeFormat, [{
    (` ` `(` $inputs^ `:` custom<Tensors>(type($inputs)) `)`)? (`->` custom<Tensors>(type($results))^)?
    attr-dict-with-keyword
  }]);
}

def Tj_TestOp : Tj_Op<"test", [HasParent<"WhileOp">]> {
  let summary = "Leaves the loop if its operand is false";
  let arguments = (ins Tj_Value:$condition);
  let assemblyFormat = "$condition attr-dict `:` type($condition)";
}

def Tj_FusionOp : Tj_Op<"fusion", [SingleBlock, NoRegionArguments, Pure]> {
  let summary = "Ops that become one kernel";
  let description = [{
    The kernel's loops run over the first result, before any reshape. Each further result has that shape, or is met exactly once for each
    of its elements on the way to an earlier one. `stored` says why the first result could not stay in registers.
  }];
  let arguments = (ins OptionalAttr<StrAttr>:$stored);
  let results = (outs Variadic<Tj_Value>:$results);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "(`stored` $stored^)? attr-dict-with-keyword $bodyRegion `:` custom<Tensors>(type($results))";
  let hasRegionVerifier = 1;
}

def Tj_YieldOp : Tj_Op<"yield", [Terminator, Pure, ParentOneOf<["WhileOp", "IfOp", "FusionOp"]>]> {
  let summary = "The results of a fusion or an arm, or a loop's next carried values";
  let arguments = (ins Variadic<Tj_Value>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` custom<Tensors>(type($values)))?";
  let hasVerifier = 1;
}
