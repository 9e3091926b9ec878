cmake_minimum_required(VERSION 3.24)
project(ivts_gpu LANGUAGES CXX)

set(IVTS_CUDA_ARCHITECTURES "" CACHE STRING "Such as 80;90, or none. Empty: all that nvcc has.")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)  # it would mix the instruction sets

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
include(csrc/cpu/kernels.cmake)

pybind11_add_module(_native csrc/bindings.cpp)
ivts_add_cpu_kernels(_native)

include(CheckLanguage)
if(NOT IVTS_CUDA_ARCHITECTURES STREQUAL "none")
  check_language(CUDA)
endif()
set(architectures "")
if(CMAKE_CUDA_COMPILER AND NOT IVTS_CUDA_ARCHITECTURES STREQUAL "none")
  set(architectures ${IVTS_CUDA_ARCHITECTURES})
  if(NOT architectures)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(architecture 75 80 89 90 100 120)
      if(known MATCHES "sm_${architecture}\n")
        list(APPEND architectures ${architecture})
      endif()
    endforeach()
  endif()
  # One PTX serves every newer GPU, and ptxas compiles it for each architecture.
  list(SORT architectures COMPARE NATURAL)
  list(GET architectures 0 oldest)
  list(JOIN architectures ",sm_" real)
  set(code --generate-code=arch=compute_${oldest},code=[compute_${oldest},sm_${real}])
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  enable_language(CUDA)

  file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
  target_sources(_native PRIVATE ${cuda_sources})
  target_compile_definitions(_native PRIVATE IVTS_WITH_CUDA)
  target_compile_options(_native PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:${code} -fmad=false --expt-relaxed-constexpr --threads=0>)
  set_target_properties(_native PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 17
                        CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
endif()
list(JOIN architectures " " architectures)
set_property(SOURCE csrc/bindings.cpp PROPERTY COMPILE_DEFINITIONS
             IVTS_CUDA_ARCHITECTURES="${architectures}")
