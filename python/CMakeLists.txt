find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS
  bindings/arrays.cc bindings/buffer.cc bindings/downloads.cc bindings/interop.cc bindings/module.cc
  bindings/tensors.cc)
rollpack_configure(_core)
target_link_libraries(_core PRIVATE rollpack::replay Python::NumPy)
if(ROLLPACK_WITH_PROGRAMS)
  target_sources(_core PRIVATE bindings/actor.cc bindings/querier.cc bindings/remote.cc bindings/server.cc)
  target_link_libraries(_core PRIVATE rollpack::environments rollpack::server)
  target_compile_definitions(_core PRIVATE ROLLPACK_WITH_SERVICE)
endif()
# PyTorch and other modules carry their own Abseil and CUDA runtime, so ours stay hidden.
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)
install(TARGETS _core DESTINATION rollpack COMPONENT python EXCLUDE_FROM_ALL)
add_dependencies(rollpack_python _core)
