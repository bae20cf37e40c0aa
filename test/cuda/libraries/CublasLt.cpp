// Multiplies as cuBLASLt's manual defines it.

#include "test/cuda/libraries/StandIn.h"

#include <cublasLt.h>

#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <vector>

namespace {

/// Every kind of descriptor is a set of integer attributes.
struct Attributes {
  std::int64_t get(int name, std::int64_t otherwise = 0) const {
    return values.contains(name) ? values.at(name) : otherwise;
  }

  std::map<int, std::int64_t> values;
};

const Attributes &attributesOf(const void *handle) { return *static_cast<const Attributes *>(handle); }

template <typename Handle> cublasStatus_t create(Handle *handle, std::map<int, std::int64_t> values) {
  *handle = reinterpret_cast<Handle>(new Attributes{std::move(values)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void *handle) {
  delete static_cast<Attributes *>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

/// `sizes` has the size in bytes of each attribute that is known here.
cublasStatus_t set(void *handle, const std::map<int, std::size_t> &sizes, int name, const void *value,
                   std::size_t size) {
  if (!sizes.contains(name) || sizes.at(name) != size)
    return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(static_cast<Attributes *>(handle)->values[name] = 0), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

/// A batch of column-major matrices, and the host's copy of all the memory that they span.
class Batch {
public:
  explicit Batch(const void *handle, bool isTransposed = false) : layout(attributesOf(handle)) {
    rows = layout.get(CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = layout.get(CUBLASLT_MATRIX_LAYOUT_COLS);
    columnStride = layout.get(CUBLASLT_MATRIX_LAYOUT_LD);
    isValid = rows > 0 && columns > 0 && columnStride >= rows;
    if (isTransposed) {
      std::swap(rows, columns);
      std::swap(rowStride, columnStride);
    }
  }

  std::int64_t type() const { return layout.get(CUBLASLT_MATRIX_LAYOUT_TYPE); }
  std::int64_t count() const { return layout.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); }

  bool download(const void *address, CUstream stream) {
    bytes.resize(offsetOf(count() - 1, rows - 1, columns - 1) + width());
    return downloadBytes(bytes, address, stream);
  }

  bool upload(void *address, CUstream stream) const { return uploadBytes(bytes, address, stream); }

  template <typename Use> auto withElement(std::int64_t matrix, std::int64_t row, std::int64_t column, Use use) {
    void *element = &bytes[offsetOf(matrix, row, column)];
    if (type() == CUDA_R_16BF)
      return use(*static_cast<Bfloat16 *>(element));
    if (type() == CUDA_R_16F)
      return use(*static_cast<_Float16 *>(element));
    return type() == CUDA_R_32F ? use(*static_cast<float *>(element)) : use(*static_cast<double *>(element));
  }

  /// Row by row.
  std::vector<double> valuesOf(std::int64_t matrix) {
    std::vector<double> values;
    for (std::int64_t row = 0; row < rows; ++row)
      for (std::int64_t column = 0; column < columns; ++column)
        withElement(matrix, row, column, [&](auto element) { values.push_back(static_cast<double>(element)); });
    return values;
  }

  std::int64_t rows, columns;
  bool isValid;

private:
  std::size_t width() const { return type() == CUDA_R_64F ? 8 : type() == CUDA_R_32F ? 4 : 2; }
  std::size_t offsetOf(std::int64_t matrix, std::int64_t row, std::int64_t column) const {
    return (matrix * layout.get(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) + row * rowStride +
            column * columnStride) *
           width();
  }

  const Attributes &layout;
  std::int64_t rowStride = 1, columnStride;
  std::vector<std::byte> bytes;
};

/// What an algorithm may rely on.
struct Promises {
  std::array<std::uint32_t, 4> alignments;
  std::size_t workspaceBytes;
};

std::atomic<std::uint64_t> productCount;

} // namespace

extern "C" std::uint64_t tj_test_cublaslt_products() { return productCount; }

size_t cublasLtGetVersion() { return 130000; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) { return create(lightHandle, {}); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc, cublasComputeType_t computeType,
                                        cudaDataType_t scaleType) {
  if (computeType != (scaleType == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(matmulDesc, {{CUBLASLT_MATMUL_DESC_SCALE_TYPE, scaleType}});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld) {
  return create(matLayout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                            {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                            {CUBLASLT_MATRIX_LAYOUT_COLS, cols},
                            {CUBLASLT_MATRIX_LAYOUT_LD, ld}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *pref) { return create(pref, {}); }

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) { return destroy(matmulDesc); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) { return destroy(matLayout); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) { return destroy(pref); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc, cublasLtMatmulDescAttributes_t attr,
                                              const void *buf, size_t sizeInBytes) {
  return set(matmulDesc,
             {{CUBLASLT_MATMUL_DESC_TRANSA, 4},
              {CUBLASLT_MATMUL_DESC_TRANSB, 4},
              {CUBLASLT_MATMUL_DESC_EPILOGUE, 4},
              {CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8}},
             attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout, cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
  return set(matLayout, {{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4}, {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8}},
             attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr, const void *buf,
                                                    size_t sizeInBytes) {
  return set(pref,
             {{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 8},
              {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 4},
              {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 4},
              {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 4},
              {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 4},
              {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 4}},
             attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t heuristicResultsArray[],
                                              int *returnAlgoCount) {
  const Attributes &wishes = attributesOf(preference);
  Promises promises{{}, std::min<std::size_t>(wishes.get(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES), 1024)};
  for (int i = 0; i < 4; ++i)
    promises.alignments[i] = wishes.get(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
  cublasLtMatmulHeuristicResult_t &choice = heuristicResultsArray[0] = {};
  std::memcpy(choice.algo.data, &promises, sizeof promises);
  choice.workspaceSize = promises.workspaceBytes;
  *returnAlgoCount = isToldTo("refuse") ? 0 : 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t computeDesc, const void *alpha, const void *A,
                              cublasLtMatrixLayout_t Adesc, const void *B, cublasLtMatrixLayout_t Bdesc,
                              const void *beta, const void *C, cublasLtMatrixLayout_t, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo, void *workspace,
                              size_t workspaceSizeInBytes, cudaStream_t stream) {
  const Attributes &operation = attributesOf(computeDesc);
  const bool isDouble = operation.get(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_64F;
  auto scaleAt = [&](const void *scale) {
    return isDouble ? *static_cast<const double *>(scale) : *static_cast<const float *>(scale);
  };
  Batch a(Adesc, operation.get(CUBLASLT_MATMUL_DESC_TRANSA)), b(Bdesc, operation.get(CUBLASLT_MATMUL_DESC_TRANSB)),
      d(Ddesc);
  if (!a.isValid || !b.isValid || !d.isValid || a.columns != b.rows || a.rows != d.rows || b.columns != d.columns ||
      a.count() != d.count() || b.count() != d.count())
    return CUBLAS_STATUS_INVALID_VALUE;
  if (a.type() != b.type() || (a.type() == CUDA_R_64F) != isDouble || scaleAt(beta) != 0 ||
      (d.type() != a.type() && (isDouble || d.type() != CUDA_R_32F)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  Promises promises;
  std::memcpy(&promises, algo->data, sizeof promises);
  for (int i = 0; const void *address : {A, B, C, static_cast<const void *>(D)})
    if (reinterpret_cast<std::uintptr_t>(address) % promises.alignments[i++] != 0)
      return CUBLAS_STATUS_NOT_SUPPORTED;
  if (workspaceSizeInBytes < promises.workspaceBytes || reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0)
    return CUBLAS_STATUS_INVALID_VALUE;

  if (!a.download(A, stream) || !b.download(B, stream) || !d.download(D, stream))
    return CUBLAS_STATUS_EXECUTION_FAILED;
  std::vector<double> bias(d.rows);
  if (operation.get(CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS) {
    const Attributes layout{{{CUBLASLT_MATRIX_LAYOUT_TYPE, d.type()},
                             {CUBLASLT_MATRIX_LAYOUT_ROWS, d.rows},
                             {CUBLASLT_MATRIX_LAYOUT_COLS, 1},
                             {CUBLASLT_MATRIX_LAYOUT_LD, d.rows}}};
    Batch column(&layout);
    if (!column.download(reinterpret_cast<const void *>(operation.get(CUBLASLT_MATMUL_DESC_BIAS_POINTER)), stream))
      return CUBLAS_STATUS_EXECUTION_FAILED;
    bias = column.valuesOf(0);
  }
  const double scale = scaleAt(alpha) * (isToldTo("wrong") ? 1.01 : 1);
  for (std::int64_t matrix = 0; matrix < d.count(); ++matrix) {
    const std::vector<double> left = a.valuesOf(matrix), right = b.valuesOf(matrix);
    for (std::int64_t row = 0; row < d.rows; ++row) {
      std::vector<double> sums(d.columns);
      for (std::int64_t k = 0; k < a.columns; ++k)
        for (std::int64_t column = 0; column < d.columns; ++column)
          sums[column] += left[row * a.columns + k] * right[k * d.columns + column];
      for (std::int64_t column = 0; column < d.columns; ++column)
        d.withElement(matrix, row, column,
                      [&]<typename T>(T &element) { element = static_cast<T>(scale * sums[column] + bias[row]); });
    }
  }
  ++productCount;
  return d.upload(D, stream) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
