add_subdirectory(guards)

add_library(tj_frontend OBJECT
  core/Buffer.cpp core/CallEffects.cpp core/Cell.cpp core/Check.cpp core/Control.cpp core/Dependence.cpp
  core/Divergence.cpp core/Flush.cpp core/HalfPrecision.cpp core/History.cpp core/IrregularOps.cpp core/Ledger.cpp
  core/Ops.cpp core/Probe.cpp core/Program.cpp core/Promotion.cpp core/Race.cpp core/Recorder.cpp core/Region.cpp
  core/Salvage.cpp core/Sample.cpp core/Sharing.cpp core/Specialize.cpp core/Streams.cpp core/Tape.cpp core/Trace.cpp core/View.cpp
  core/gradient/ControlRules.cpp core/gradient/PrimitiveRules.cpp core/gradient/Recomputation.cpp
  core/gradient/Recording.cpp core/gradient/Replica.cpp core/gradient/Sweep.cpp)
target_link_libraries(tj_frontend PUBLIC tj_ops tracejit_runtime)

pybind11_add_module(tj_core NO_EXTRAS
  python/Arrays.cpp python/Autocast.cpp python/Builtins.cpp python/Call.cpp python/CapturedTables.cpp python/Control.cpp
  python/CustomCalls.cpp python/DLPack.cpp python/Devices.cpp python/Dispatch.cpp python/Dump.cpp python/Files.cpp
  python/Function.cpp python/Gradients.cpp python/Host.cpp python/Interop.cpp python/MemoryOrder.cpp python/Methods.cpp
  python/Module.cpp python/Objects.cpp python/Operands.cpp python/ProductHook.cpp python/Random.cpp python/Reach.cpp
  python/Records.cpp python/Replay.cpp python/Report.cpp python/Results.cpp python/Signature.cpp python/StandInType.cpp
  python/Subscripts.cpp python/SymIntType.cpp python/TensorType.cpp python/Transfers.cpp)
set_target_properties(tj_core PROPERTIES OUTPUT_NAME _core)
target_link_libraries(tj_core PRIVATE tj_frontend tj_guards tracejit_compiler Python::NumPy)
tj_add_precompiled_header(tj_python_pch frontend/python/Interop.h
                          "${Python_VERSION} ${Python_NumPy_VERSION} ${pybind11_VERSION}")
target_link_libraries(tj_python_pch PRIVATE pybind11::module Python::NumPy)
target_precompile_headers(tj_core REUSE_FROM tj_python_pch)

add_dependencies(tj_core tracejit_collectives) # The runtime opens it.

tj_package_target(tj_core .)
tj_package_python(tracejit)
