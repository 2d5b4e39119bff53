# The stand-in for the CUDA runtime (docs/stand-in.md), and the product relinked against it. All of
# it goes to build/stand-in/, and none of it is installed.

set(folder ${PROJECT_BINARY_DIR}/stand-in)
find_package(Python REQUIRED COMPONENTS Interpreter)
add_custom_target(rollpack_stand_in)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cc runtime/calls/*.cc)
get_property(kernel_files GLOBAL PROPERTY ROLLPACK_KERNEL_FILES)
foreach(entry IN LISTS kernel_files)
  string(REGEX MATCH "^([^=]+)=(.+)$" _ "${entry}")
  set(name ${CMAKE_MATCH_1})
  list(GET ROLLPACK_CUDA_ARCHITECTURES 0 oldest)
  rollpack_nvcc(${name}.ptx ${CMAKE_MATCH_2} -ptx -arch=compute_${oldest})
  add_custom_command(OUTPUT ${name}.cc DEPENDS ${name}.ptx translate_ptx.py VERBATIM
    COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/translate_ptx.py ${name}.ptx ${name}.cc)
  set_source_files_properties(${name}.cc PROPERTIES COMPILE_OPTIONS "-w;-O1;-march=native")
  list(APPEND sources ${name}.cc)
endforeach()

# It has the driver's file name, so that PyTorch finds the driver's few calls in it too.
add_library(stand_in SHARED ${sources})
rollpack_configure(stand_in)
set_target_properties(stand_in PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${folder} BUILD_RPATH $ORIGIN)
target_include_directories(stand_in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(stand_in PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
add_dependencies(rollpack_stand_in stand_in)

if(TARGET LibTorch::cuda AND ROLLPACK_TORCH_CUDA EQUAL 13)
  add_library(stand_in_torch MODULE torch/operator_call.cc torch/operators.cc)
  rollpack_configure(stand_in_torch)
  set_target_properties(stand_in_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}
    ROLLPACK_OWN_CUDA_RUNTIME ON)
  target_compile_options(stand_in_torch PRIVATE -O1) # It compiles in half the time.
  target_link_libraries(stand_in_torch PRIVATE stand_in LibTorch::cuda)
  add_dependencies(rollpack_stand_in stand_in_torch)
endif()

# rollpack_relink(TARGET) links the object files of a program or of a module once more, with
# the stand-in in place of the CUDA runtime. The twin's target is TARGET_on_stand_in.
function(rollpack_relink target)
  if(NOT TARGET ${target})
    return()
  endif()
  set(twin ${target}_on_stand_in)
  set(stand_in_folder ${PROJECT_BINARY_DIR}/stand-in)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    add_executable(${twin} $<TARGET_OBJECTS:${target}>)
  else()
    add_library(${twin} MODULE $<TARGET_OBJECTS:${target}>)
  endif()
  set(library_folder bin)
  if(target STREQUAL "_core")
    get_target_property(suffix ${target} SUFFIX)
    set_target_properties(${twin} PROPERTIES PREFIX "" SUFFIX ${suffix})
    set(library_folder python)
  endif()
  get_target_property(name ${target} OUTPUT_NAME)
  if(NOT name)
    set(name ${target})
  endif()
  set_target_properties(${twin} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY ${stand_in_folder}/bin
    LIBRARY_OUTPUT_DIRECTORY ${stand_in_folder}/${library_folder} ROLLPACK_OWN_CUDA_RUNTIME ON)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^Python::") # Headers alone, and unknown in this folder.
  # The stand-in comes first, so that LibTorch finds it before its own runtime.
  target_link_libraries(${twin} PRIVATE stand_in ${libraries})
  target_link_options(${twin} PRIVATE LINKER:--no-as-needed
    $<TARGET_GENEX_EVAL:${target},$<TARGET_PROPERTY:${target},LINK_OPTIONS>>)
endfunction()

foreach(target _core rollpack-learner rollpack-torch rollpack-bench-transfer rollpack-bench-learner)
  rollpack_relink(${target})
  if(TARGET ${target})
    add_dependencies(rollpack_stand_in ${target}_on_stand_in)
  endif()
endforeach()
configure_file(python/sitecustomize.py ${folder}/python/sitecustomize.py COPYONLY)
