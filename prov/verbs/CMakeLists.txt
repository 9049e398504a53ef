pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET GLOBAL libibverbs)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET GLOBAL hwloc>=2.3)

add_library(weft_verbs STATIC
  channel.cpp connector.cpp device.cpp engine.cpp handles.cpp handshake.cpp keepalive.cpp lifecycle.cpp
  mailbox.cpp path.cpp plan.cpp port.cpp port_choice.cpp queues.cpp sender.cpp verbs_link.cpp)
target_include_directories(weft_verbs PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/..>)
target_link_libraries(weft_verbs PUBLIC weft_framework PkgConfig::IBVERBS PRIVATE PkgConfig::HWLOC)
