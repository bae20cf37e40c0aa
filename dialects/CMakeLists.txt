set(generated "")
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tj ${CMAKE_CURRENT_BINARY_DIR}/plan)

add_custom_command(
  OUTPUT tj/Primitives.td
  COMMAND ${CMAKE_C_COMPILER} -E -P -x c -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/tj/Primitives.td.in -o
          tj/Primitives.td
  DEPENDS tj/Primitives.td.in ${PROJECT_SOURCE_DIR}/ops/Primitives.def)

# Writes <folder>/<stem>.h.inc and .cpp.inc with mlir-tblgen's generator `kind`.
function(tj_tablegen source stem kind)
  get_filename_component(dialect ${source} DIRECTORY)
  foreach(pair "decls;h" "defs;cpp")
    list(POP_FRONT pair part extension)
    set(output ${dialect}/${stem}.${extension}.inc)
    add_custom_command(
      OUTPUT ${output}
      COMMAND mlir-tblgen -gen-${kind}-${part} ${ARGN} --write-if-changed -I${PROJECT_SOURCE_DIR} -I${PROJECT_BINARY_DIR}
              "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output}
      DEPENDS ${source} tj/TjBase.td ${CMAKE_CURRENT_BINARY_DIR}/tj/Primitives.td
      COMMAND_EXPAND_LISTS)
    list(APPEND generated ${output})
  endforeach()
  set(generated ${generated} PARENT_SCOPE)
endfunction()

tj_tablegen(tj/TjOps.td TjDialect dialect -dialect=tj)
tj_tablegen(tj/TjOps.td TjTypes typedef -typedefs-dialect=tj)
tj_tablegen(tj/TjOps.td TjAttrs attrdef -attrdefs-dialect=tj)
tj_tablegen(tj/TjOps.td TjInterfaces op-interface)
tj_tablegen(tj/TjOps.td TjOps op)
tj_tablegen(plan/PlanOps.td PlanDialect dialect -dialect=plan)
tj_tablegen(plan/PlanOps.td PlanTypes typedef -typedefs-dialect=plan)
tj_tablegen(plan/PlanOps.td PlanOps op)
add_custom_target(tj_dialect_headers DEPENDS ${generated})

tj_add_mlir_library(tj_dialects plan/Plan.cpp tj/Fold.cpp tj/Generated.cpp tj/Syntax.cpp tj/Tj.cpp)
add_dependencies(tj_dialects tj_dialect_headers)
