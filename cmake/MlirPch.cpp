// CMake needs one source file to build MlirPch.h for.
