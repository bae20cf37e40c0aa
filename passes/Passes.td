// Every pass, under the name of its function in Passes.h. The table in Passes.cpp, `tj-opt --help` and
// docs/reference/passes.md come from this file. `addPhase` says when each runs.
include "llvm/TableGen/SearchableTable.td"

class PassEntry<string name, string text> {
  string run = NAME;
  string flag = name;
  string summary = text;
}

def kPasses : GenericTable {
  let FilterClass = "PassEntry";
  let Fields = ["run", "flag", "summary"];
  string TypeOf_run = "code";
}

def splitComplex : PassEntry<"tj-split-complex",
  "Rewrite ops on complex tensors as ops on their parts; only memory stays interleaved">;
def simplify : PassEntry<"tj-simplify",
  "Fold scalars, apply exact algebra, merge views, compute before broadcasting, and drop repeated and dead ops">;
def prune : PassEntry<"tj-prune",
  "Drop what no result needs, and check indices apart where no kernel would check them all in time">;
def stabilize : PassEntry<"tj-stabilize",
  "Rewrite log(exp(a)) and its kin into forms that do not overflow">;

def unmask : PassEntry<"tj-unmask",
  "Compute all elements and select, where a mask packs some only to assign or sum them">;
def selectFirst : PassEntry<"tj-select-first",
  "Select between operands, where both arms of a select compute the same dear op">;
def hoist : PassEntry<"tj-hoist",
  "Move out of a loop what no round changes; at level 2, also the products of scanned rows, as one matmul">;
def updateSparsely : PassEntry<"tj-update-sparsely",
  "Sum the gradient of a gather of many indices in float64; from level 2, add it only to the elements that it read">;
def sinkTransposes : PassEntry<"tj-sink-transposes",
  "Move transposes past ops that work in any layout, so that channels stay last between convolutions">;
def reduceRowsFirst : PassEntry<"tj-reduce-rows-first",
  "Reduce down many rows before reducing a short last axis">;
def lowerConvGradients : PassEntry<"tj-lower-conv-gradients",
  "Sum the gradient of a convolution's kernels in chunks of images: in one kernel on a CPU, and else as a matmul">;
def narrowProducts : PassEntry<"tj-narrow-products",
  "Multiply 8-bit data and weights as integers, and floats by weights in 16, 8 or 4 bits as they are">;
def foldScales : PassEntry<"tj-fold-scales",
  "Fold batch norm, or any known scale of each channel, into the weights before it">;
def formAttention : PassEntry<"tj-form-attention",
  "Turn a matmul of a softmax of a matmul into tj.attend, from five queries on">;
def mergeProducts : PassEntry<"tj-merge-products",
  "Multiply a matrix by several known weights at once, as for queries, keys and values">;
def turnRows : PassEntry<"cuda-turn-rows",
  "Make a row by a matrix a matrix by a column, which is a reduction">;
def prepareWeights : PassEntry<"tj-prepare-weights",
  "Move work on weights into @prepare; at level 2, pack matrices and transform Winograd's kernels there">;
def packKernels : PassEntry<"tj-pack-kernels",
  "Pack or transform on each call the kernels of a large convolution that are no weights">;
def splitDeepProducts : PassEntry<"tj-split-deep-products",
  "Cut a matmul with few results and a long sum into a batch of shorter ones">;
def formFma : PassEntry<"tj-form-fma",
  "Fuse a product with one use into its sum, also a computed matrix times a vector">;
def dropFills : PassEntry<"tj-drop-fills",
  "Do not fill a tensor with a constant, if writes to its slices then replace all of that">;
def splitConcat : PassEntry<"tj-split-concat",
  "Turn a concatenation into writes to slices of its result; at level 2, leave rolls and margins to fusion">;
def fuse : PassEntry<"tj-fuse",
  "Group ops into kernels; below level 2, each op with only its views and constants">;

def lowerToPlan : PassEntry<"tj-to-plan",
  "Give values buffers, in place where nothing can see the old contents, and write kernels in index notation">;
def joinFields : PassEntry<"plan-join-fields",
  "Make one kernel of those that each write a part of a narrow last axis">;
def simplifyIndices : PassEntry<"plan-simplify-indices",
  "Split and merge loop indices until addresses are linear and few">;
def splitReductions : PassEntry<"plan-split-reductions",
  "Reduce a long axis in chunks, which a second kernel combines">;
def outlineKernels : PassEntry<"plan-outline-kernels",
  "Turn symbols and offsets into launch arguments, and share equal kernels">;
def planMemory : PassEntry<"plan-memory",
  "Place temporaries in one arena; at level 2, reuse its space">;

def scheduleForCpu : PassEntry<"cpu-schedule",
  "Choose vector indices, and the values to keep in scratch memory">;
def emitForCpu : PassEntry<"cpu-emit",
  "Emit each kernel's loops in the scf, arith, vector and llvm dialects, and give its launches their geometry">;
def scheduleForCuda : PassEntry<"cuda-schedule",
  "Choose the index that threads step along, and the rows to keep in registers">;
def emitForCuda : PassEntry<"cuda-emit",
  "Emit what each thread of a kernel does, and give its launches their blocks">;
