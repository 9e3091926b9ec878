# Adds the CPU kernels to a target, compiled once for each instruction set.
function(ivts_add_cpu_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 option "" "" "FLAGS")
  set(source_directory ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(flags_portable "")
  set(flags_avx2 -mavx2 -mfma -mbmi2)
  set(flags_avx512 -mavx512bw -mavx512dq -mavx512vl -mfma -mbmi2)

  # Narrowest first: the linker keeps the first definition of a shared inline function.
  set(instruction_sets portable)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    list(APPEND instruction_sets avx2 avx512)
    target_compile_definitions(${target} PRIVATE IVTS_X86)
  endif()

  find_package(OpenMP COMPONENTS CXX)
  target_sources(${target} PRIVATE ${source_directory}/dispatch.cpp)
  foreach(isa ${instruction_sets})
    set(objects ${target}_${isa})
    add_library(${objects} OBJECT ${source_directory}/kernels.cpp)
    target_compile_definitions(${objects} PRIVATE IVTS_ISA=${isa})
    target_compile_options(${objects} PRIVATE ${flags_${isa}} ${option_FLAGS}
                           -ffp-contract=off -fno-math-errno
                           -fno-trapping-math -Wall -Wextra -Wno-unknown-pragmas
                           # GCC 12's own AVX-512 headers trigger these.
                           "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
    target_link_libraries(${objects} PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
    target_link_libraries(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
    add_dependencies(${target} ${objects})
  endforeach()
  target_link_libraries(${target} PRIVATE $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
endfunction()
