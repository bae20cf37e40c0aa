# The functions that a graph's collectives call. It opens MPI and NCCL at run time, so building needs neither.

add_library(tracejit_collectives SHARED Collective.cpp Exports.cpp Mpi.cpp Nccl.cpp Watchdog.cpp)
target_include_directories(tracejit_collectives PRIVATE ../include)
target_link_libraries(tracejit_collectives PRIVATE pthread ${CMAKE_DL_LIBS})
target_link_options(tracejit_collectives PRIVATE LINKER:-z,nodelete LINKER:-z,defs)
tj_package_target(tracejit_collectives lib)
# Where pip puts NCCL, beside the package.
set_property(TARGET tracejit_collectives APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../../nvidia/nccl/lib")
