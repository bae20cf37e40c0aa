# cmake -S . -B build -DCMAKE_PREFIX_PATH="$(python -c 'import tracejit; print(tracejit.__path__[0])')"

cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES C)

find_package(tracejit 0.1 REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE tracejit::runtime)

add_executable(generate generate/generate.c)
target_link_libraries(generate PRIVATE tracejit::runtime)
