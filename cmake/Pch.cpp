// CMake needs one source file to build a precompiled header for.
