// The ops of the plan dialect: programs of buffers and launches, and the kernels that they launch.
include "dialects/tj/TjBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let summary = "Buffers, launches and control flow";
  let cppNamespace = "::tj::plan";
  let dependentDialects = ["::tj::ir::TjDialect"];
  let usePropertiesForAttributes = 0;
  let extraClassDeclaration = [{
    ::mlir::Type parseType(::mlir::DialectAsmParser &parser) const override;
    void printType(::mlir::Type type, ::mlir::DialectAsmPrinter &printer) const override;
  }];
}

def Plan_Buffer : TypeDef<Plan_Dialect, "Buffer"> {
  let summary = "memory for a tensor";
  let mnemonic = "buffer";
  let parameters = (ins Tj_Reference<"::tj::TensorType">:$tensor);
  let hasCustomAssemblyFormat = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;
class Plan_Container<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, !listconcat(traits, [NoTerminator, SingleBlock, NoRegionArguments])> {
  let regions = (region SizedRegion<1>:$bodyRegion);
}

//===-- Programs --------------------------------------------------------------------------------------------------===//

def Plan_ProgramOp : Plan_Container<"program", [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, Symbol]> {
  let summary = "The steps of `@main` or `@prepare`, in order";
  let description = [{
    Besides this dialect's ops it may hold `tj.require`. The arguments bind their symbols before the first step.
    `arena` is the size in bytes that holds every `plan.alloc` with an offset; it and the offsets use only symbols
    that the arguments bind. `listing` is the graph after level 1, for inspection.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<Tj_Size>:$arena, OptionalAttr<StrAttr>:$listing);
  let assemblyFormat = "$sym_name (`arena` $arena^)? attr-dict-with-keyword $bodyRegion";
}

def Plan_ArgumentOp : Plan_Op<"argument", [HasParent<"ProgramOp">]> {
  let summary = "The next argument of the call, dense unless it has `strides`; the program changes it if `written`";
  let arguments = (ins OptionalAttr<StrAttr>:$label, OptionalAttr<Tj_Sizes>:$strides, UnitAttr:$written);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "($label^)? (`strides` $strides^)? (`written` $written^)? attr-dict `:` type($result)";
}

def Plan_WeightOp : Plan_Op<"weight", [HasParent<"ProgramOp">]> {
  let summary = "A source weight by number or, if `derived`, that result of `@prepare`";
  let description = "`@main` names every source weight once, used or not.";
  let arguments = (ins UnitAttr:$derived, I64Attr:$number, OptionalAttr<StrAttr>:$label);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "(`derived` $derived^)? $number ($label^)? attr-dict `:` type($result)";
}

def Plan_AllocOp : Plan_Op<"alloc"> {
  let summary = "A dense buffer: in the arena if it has an offset, else taken from the pool at this step";
  let arguments = (ins OptionalAttr<Tj_Size>:$offset);
  let results = (outs Plan_Buffer:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` type($result)";
}

def Plan_ResultOp : Plan_Op<"result", [HasParent<"ProgramOp">]> {
  let summary = "Hands a buffer to the caller as the next result, with `shape`";
  let description = "The buffer is a `plan.alloc` without an offset, and no other result has it.";
  let arguments = (ins Plan_Buffer:$buffer, Tj_Sizes:$shape, OptionalAttr<StrAttr>:$label);
  let assemblyFormat = "$buffer `shape` $shape (`as` $label^)? attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Plan_CopyOp : Plan_Op<"copy"> {
  let summary = "Copies all bytes of a dense buffer to another of the same size";
  let arguments = (ins Plan_Buffer:$source, Plan_Buffer:$target);
  let assemblyFormat = "$source `to` $target attr-dict `:` type($source) `to` type($target)";
}

def Plan_SwapOp : Plan_Op<"swap"> {
  let summary = "Exchanges the memory of two `plan.alloc`s outside the arena, whatever its size";
  let arguments = (ins Plan_Buffer:$first, Plan_Buffer:$second);
  let assemblyFormat = "$first `,` $second attr-dict `:` type($first) `,` type($second)";
  let hasVerifier = 1;
}

def Plan_SetSizesOp : Plan_Op<"set_sizes"> {
  let summary = "Gives symbols new values, all at once";
  let description = "Once a symbol has a value, only the last step of a loop or an arm may change it.";
  let arguments = (ins Tj_Sizes:$symbols, Tj_Sizes:$values);
  let assemblyFormat = "$symbols `=` $values attr-dict";
  let hasVerifier = 1;
}

def Plan_AssertOp : Plan_Op<"assert"> {
  let summary = "Fails the call with `text` unless the bool in a buffer is true; `kind` is a `tj::Assertion`";
  let arguments = (ins Plan_Buffer:$condition, ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$kind,
                       StrAttr:$text);
  let assemblyFormat = "$condition `kind` $kind $text attr-dict `:` type($condition)";
}

def Plan_CustomCallOp : Plan_Op<"custom_call"> {
  let summary = "A `tj.custom_call`. Its buffers hold dense tensors of `types`: first the `inputs`, and then the outputs.";
  let arguments = !con((ins Variadic<Plan_Buffer>:$buffers, I64Attr:$inputs,
                            TypedArrayAttrBase<TypeAttrOf<Tj_Value>, "tensor types">:$types), Tj_Callee);
  let assemblyFormat = !strconcat(Tj_CalleeFormat, [{
    (` ` `(` $buffers^ `:` custom<Buffers>(type($buffers)) `)`)? `inputs` $inputs `as` $types attr-dict
  }]);
  let hasVerifier = 1;
}

def Plan_BindSizeOp : Plan_Op<"bind_size"> {
  let summary = "Gives a symbol the value of the i64 in a buffer";
  let arguments = (ins Plan_Buffer:$buffer, Tj_Size:$symbol);
  let assemblyFormat = "$buffer `as` $symbol attr-dict `:` type($buffer)";
}

def Plan_WhileOp : Plan_Container<"while"> {
  let summary = "Repeats its steps until the one `plan.test` among them sees false";
  let assemblyFormat = "attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Plan_ForOp : Plan_Container<"for"> {
  let summary = "Repeats its steps for each value of the symbol `counter` from 0 up to `rounds`";
  let arguments = (ins Tj_Size:$counter, Tj_Size:$rounds);
  let assemblyFormat = "$counter ` ` `<` ` ` `` $rounds attr-dict-with-keyword $bodyRegion";
}

def Plan_IfOp : Plan_Op<"if", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs its first steps if the bool in a buffer is true, and else its second";
  let arguments = (ins Plan_Buffer:$condition);
  let regions = (region SizedRegion<1>:$thenRegion, SizedRegion<1>:$elseRegion);
  let assemblyFormat = "$condition `:` type($condition) attr-dict-with-keyword $thenRegion `else` $elseRegion";
}

def Plan_TestOp : Plan_Op<"test", [HasParent<"WhileOp">]> {
  let summary = "Leaves the loop if the bool in a buffer is false";
  let arguments = (ins Plan_Buffer:$condition);
  let assemblyFormat = "$condition attr-dict `:` type($condition)";
}

def Plan_ComputeOp : Plan_Container<"compute"> {
  let summary = "A kernel written in place, in the program's symbols, until `plan-outline-kernels` makes it a launch";
  let arguments = (ins Variadic<Plan_Buffer>:$buffers, StrAttr:$label);
  let assemblyFormat = "$label ` ` `(` $buffers `:` custom<Buffers>(type($buffers)) `)` attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

def Plan_LaunchOp : Plan_Op<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on buffers and sizes";
  let description = [{
    `label` lists the ops that the kernel computes. The location is that of the op to blame if the kernel fails.
    Once the kernel is emitted, `geometry` is [tasks, work, grain, scratch bytes for each thread].

    On a GPU, `written` tells for each buffer whether the kernel may write it.

    There, a kernel with a matmul also has what a library needs. `product` is the offset and the batch, row and
    column strides of each operand; then the batch, m, n and k; then the result's offset, if the kernel does no
    more than add a bias and store densely; and that bias's. `product_buffers` has their places among `buffers`. A
    convolution also has `windows`: for each axis of space, its extent, places, size, stride, dilation and margin.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Plan_Buffer>:$buffers, Tj_Sizes:$sizes, StrAttr:$label,
                       OptionalAttr<Tj_Sizes>:$geometry, UnitAttr:$can_fail, OptionalAttr<Tj_Sizes>:$product,
                       OptionalAttr<DenseI64ArrayAttr>:$product_buffers, OptionalAttr<StrAttr>:$product_dtype,
                       OptionalAttr<DenseBoolArrayAttr>:$written);
  let assemblyFormat = [{
    $kernel $label ` ` `(` $buffers `:` custom<Buffers>(type($buffers)) `)` `sizes` $sizes (`geometry` $geometry^)? attr-dict
  }];
}

//===-- Kernels ---------------------------------------------------------------------------------------------------===//

def Plan_KernelOp : Plan_Container<"kernel", [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, Symbol]> {
  let summary = "A kernel, whose symbols s0, v1, ... are its launch's sizes and whose b0, b1, ... are its buffers";
  let description = [{
    The body is in index notation and has no loops. Each value is one element, a 0-d tensor, and a function of the
    indices that it depends on. It is made by the ops below and by the pointwise primitives and `tj.constant`. What
    it means does not depend on how an emitter orders, hoists or vectorizes it.

    `typical` has a guess at each size. An emitter replaces the op with a module of the same name that holds the
    kernel as one `llvm.func`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$typical);
  let assemblyFormat = "$sym_name `typical` $typical attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
}

class Plan_KernelPart<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, !listconcat(traits, [ParentOneOf<["KernelOp", "ComputeOp"]>])>;

def Plan_IndexOp : Plan_KernelPart<"index"> {
  let summary = "Declares the next loop index, which runs from 0 up to `extent`";
  let description = "The extent may depend on earlier indices. A schedule marks the indices that become vector lanes.";
  let arguments = (ins Tj_Size:$symbol, Tj_Size:$extent, UnitAttr:$vector);
  let assemblyFormat = "$symbol ` ` `<` ` ` `` $extent (`vector` $vector^)? attr-dict";
}

def Plan_CheckIndexOp : Plan_KernelPart<"check_index"> {
  let summary = "Defines a gathered symbol: its operand, counted from the end if negative; out of range, the call fails";
  let arguments = (ins Tj_Value:$value, Tj_Size:$symbol, Tj_Size:$extent);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$value `as` $symbol ` ` `<` ` ` `` $extent attr-dict `:` type($value) `->` type($result)";
}

def Plan_IndexValueOp : Plan_KernelPart<"index_value", [Pure]> {
  let summary = "An expression of indices and sizes, as an i64";
  let arguments = (ins Tj_Size:$value);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Plan_NonNegativeOp : Plan_KernelPart<"non_negative", [Pure]> {
  let summary = "Whether an expression of indices and sizes is at least 0";
  let arguments = (ins Tj_Size:$value);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$value attr-dict `:` type($result)";
}

def Plan_LoadOp : Plan_KernelPart<"load", [Pure]> {
  let summary = "The element at `address`, as it was before the kernel";
  let description = [{
    `with` holds either the checks that define the symbols d0, d1, ... in the address, or one bool: a condition. Where
    that is false, no memory is touched and the result is 0.
  }];
  let arguments = (ins I64Attr:$buffer, Tj_Size:$address, Variadic<Tj_Value>:$with);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = [{
    custom<Buffer>($buffer) `` `[` $address `]` (`with` $with^ `:` custom<Tensors>(type($with)) `->`):(`:`)? type($result) attr-dict
  }];
  let extraClassDeclaration = "::mlir::Value getCondition();";
}

def Plan_ReduceOp : Plan_KernelPart<"reduce", [Pure]> {
  let summary = "Combines its operand over `indices` with the primitive `combiner`: add, mul, max or min";
  let description = [{
    If `fused`, an operand that is a product need not be rounded before it is added. With `place`, which grows as the
    indices run, the result is that integer at the first NaN, or else at the first maximum or minimum.
  }];
  let arguments = (ins StrAttr:$combiner, Tj_Value:$value, Tj_Sizes:$indices, UnitAttr:$fused,
                       OptionalAttr<Tj_Size>:$place);
  let results = (outs Tj_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::llvm::StringRef":$combiner, "::mlir::Value":$value,
                                 "::std::vector<::tj::Size>":$indices, "bool":$fused), [{
    build($_builder, $_state, type, combiner, value, std::move(indices), fused, {});
  }]>];
  let assemblyFormat = [{
    $combiner $value `over` $indices (`fused` $fused^)? (`place` $place^)? attr-dict `:`
    custom<OneOrTwoTypes>(type($value), type($result))
  }];
  let hasVerifier = 1;
}

def Plan_ScanOp : Plan_KernelPart<"scan", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Combines its operand over all steps of `indices` so far, this one included";
  let description = "The first index is the slowest. What uses the result must run over all of them, and no others.";
  let arguments = (ins StrAttr:$combiner, Tj_Value:$value, Tj_Sizes:$indices);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$combiner $value `over` $indices attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Plan_StageOp : Plan_KernelPart<"stage", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Computes its operand for all of `indices` and keeps it in scratch memory, for `plan.recall`";
  let arguments = (ins Tj_Value:$value, Tj_Sizes:$indices);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$value `over` $indices attr-dict `:` type($value)";
}

def Plan_RecallOp : Plan_KernelPart<"recall", [Pure, AllTypesMatch<["stage", "result"]>]> {
  let summary = "The value that a `plan.stage` kept";
  let arguments = (ins Tj_Value:$stage);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "$stage attr-dict `:` type($stage)";
}

def Plan_ContractOp : Plan_KernelPart<"contract", [Pure]> {
  let summary = "The sum over the last index of the product of two loads: a matrix product";
  let description = [{
    The kernel's indices are the batch indices, then m, n and k, and the rest of it is the epilogue. The addresses are
    linear in them, but for the second if it is `packed`: that matrix lies in whole panels of 16 columns, with
    as many rows interleaved as `interleavedRows` says. With `scales`, a load from panels too, each `group` of its rows
    is scaled by one row of those; with `nibbles`, each of its bytes holds two rows, the first in the low bits. With
    `small`, its bytes are from -64 to 64.

    With `windows`, k is two indices of constant extents: a tap, and a place in that tap's run. The first load may then
    have a condition, and need be linear only in the last. With `winograd` too, the batch is the image and its row, and
    the taps are those of the square of results of that side which starts at the pixel.

    With `over_pixels`, it is the gradient of such a convolution's kernels. The indices are a chunk of images, m and n;
    then the image, its row and its column, which are summed over within the chunk; then a tap and a place in its run,
    which together make m. With `winograd`, the taps are again those of a square.

    With `softmax`, the first operand is any value, whose softmax along k is taken; with `drops_nan`, a NaN in that
    counts as 0. One more index follows k. An earlier `plan.contract`, whose columns are k, may sum over it.
  }];
  let arguments = (ins Tj_Value:$lhs, Tj_Value:$rhs, Optional<Tj_Value>:$scales, OptionalAttr<I64Attr>:$group,
                       UnitAttr:$nibbles, UnitAttr:$packed, UnitAttr:$windows,
                       OptionalAttr<I64Attr>:$winograd, UnitAttr:$over_pixels, UnitAttr:$softmax, UnitAttr:$drops_nan,
                       UnitAttr:$small);
  let results = (outs Tj_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs, "::mlir::Value":$rhs, "bool":$packed), [{
    build($_builder, $_state, type, lhs, rhs, {}, {}, false, packed, false, {}, false, false, false, false);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs (`scaled_by` $scales^ `:` type($scales) `group` $group)?
                  oilist(`nibbles` $nibbles | `packed` $packed | `windows` $windows | `winograd` $winograd | `over_pixels` $over_pixels |
                         `softmax` $softmax | `drops_nan` $drops_nan | `small` $small) attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def Plan_StoreOp : Plan_KernelPart<"store"> {
  let summary = "Writes its operand at `address` for all of `indices`";
  let description = [{
    A scatter has more: `gathered` defines the symbols d0, d1, ... in the address; steps of the `ordered` indices may
    meet at one address, and take effect one by one, the first index being the slowest; and with a `combiner`, what is
    there is combined with the operand.
  }];
  let arguments = (ins Tj_Value:$value, I64Attr:$buffer, Tj_Size:$address, Tj_Sizes:$indices,
                       Variadic<Tj_Value>:$gathered, OptionalAttr<Tj_Sizes>:$ordered, OptionalAttr<StrAttr>:$combiner);
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "uint64_t":$buffer, "::tj::Size":$address,
                                 "::std::vector<::tj::Size>":$indices), [{
    build($_builder, $_state, value, buffer, std::move(address), std::move(indices), {}, {}, {});
  }]>];
  let assemblyFormat = [{
    ($combiner^)? $value `to` custom<Buffer>($buffer) `` `[` $address `]` `over` $indices (`ordered` $ordered^)?
    (`with` $gathered^ `:` custom<Tensors>(type($gathered)) `->`):(`:`)? type($value) attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_AddressOp : Plan_KernelPart<"address", [Pure]> {
  let summary = "Where an element lies, for `plan.call`";
  let arguments = (ins I64Attr:$buffer, Tj_Size:$address);
  let results = (outs Tj_Value:$result);
  let assemblyFormat = "custom<Buffer>($buffer) `` `[` $address `]` attr-dict `:` type($result)";
}

def Plan_CallOp : Plan_KernelPart<"call"> {
  let summary = "Calls a prebuilt routine for each value of the kernel's indices";
  let description = [{
    The routine gets the operands, each a `plan.address` or a `plan.index_value`, and then `scratch` bytes of memory.
    One call takes about `work` cycles. The kernel has no other effect.
  }];
  let arguments = (ins StrAttr:$routine, Variadic<Tj_Value>:$arguments, Tj_Size:$scratch, Tj_Size:$work);
  let assemblyFormat = [{
    $routine `(` $arguments `)` `scratch` $scratch `work` $work attr-dict `:` custom<Tensors>(type($arguments))
  }];
  let hasVerifier = 1;
}
