// The main() of every unit test. It is slow to compile, so it is compiled once.

#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
