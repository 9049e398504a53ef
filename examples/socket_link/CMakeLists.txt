cmake_minimum_required(VERSION 3.20)
project(SocketLink LANGUAGES CXX)

find_package(Weft REQUIRED)
weft_add_provider(seqpacket SOURCES socket_link.cpp)
