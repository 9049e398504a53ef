# A test double of libibverbs. Preload it, or name it first among a program's libraries.
add_library(weft_fake_verbs SHARED fake/devices.cpp fake/fabric.cpp fake/queues.cpp fake/world.cpp)
target_include_directories(weft_fake_verbs PUBLIC fake)
target_link_libraries(weft_fake_verbs PRIVATE Threads::Threads)
# Every byte of every test passes through it.
target_compile_options(weft_fake_verbs PRIVATE -O1)
set_target_properties(weft_fake_verbs PROPERTIES UNITY_BUILD ON)
