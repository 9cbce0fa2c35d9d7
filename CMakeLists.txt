cmake_minimum_required(VERSION 3.16)
project(vitest_pool_nccl CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra)
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
  native/core/*.cc native/cuda/*.cc native/nccl/*.cc native/host/*.cc native/bindings/*.cc)
add_library(addon MODULE ${sources} native/process/crash_handler.cc)
set_target_properties(addon PROPERTIES PREFIX "" SUFFIX ".node" UNITY_BUILD_BATCH_SIZE 12)
target_include_directories(addon PRIVATE native)
# cmake-js supplies the headers of Node-API and node-addon-api.
target_include_directories(addon SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(addon PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_CPP_EXCEPTIONS_ALL)
target_link_libraries(addon PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_executable(reaper native/process/reaper.cc native/process/fork_client.cc
  native/process/leftovers.cc)

# These go into users' programs, and must not bring the system's libstdc++ in ahead of theirs.
add_library(library-probe MODULE native/probe/communicators.cc native/probe/libraries.cc
  native/probe/mpi.cc native/probe/ports.cc native/probe/processes.cc native/probe/python_start.cc
  native/probe/stacks.cc native/process/crash_handler.cc)
file(GLOB virtual_gpus_sources CONFIGURE_DEPENDS native/virtual_gpus/*.cc native/interposing/*.cc)
add_library(virtual-gpus MODULE ${virtual_gpus_sources})
file(GLOB stream_delays_sources CONFIGURE_DEPENDS native/stream_delays/*.cc native/interposing/*.cc)
add_library(stream-delays MODULE ${stream_delays_sources})
foreach(preloaded library-probe virtual-gpus stream-delays)
  target_include_directories(${preloaded} PRIVATE native)
  set_target_properties(${preloaded} PROPERTIES PREFIX "")
  target_compile_options(${preloaded} PRIVATE -fno-exceptions)
  target_link_options(${preloaded} PRIVATE -nodefaultlibs)
  target_link_libraries(${preloaded} PRIVATE c pthread ${CMAKE_DL_LIBS})
endforeach()
# Its dlsym needs a tail call in every kind of build, and no loop may become a call into libc.
target_compile_options(virtual-gpus PRIVATE -O2 -fno-builtin)
# The address of a wrapper must be the wrapper's own, whatever else exports its name.
target_link_options(virtual-gpus PRIVATE LINKER:-Bsymbolic-functions)
