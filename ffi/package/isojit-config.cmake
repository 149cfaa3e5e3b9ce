# Defines isojit::isojit (shared) and isojit::static.
if(NOT TARGET isojit::isojit)
  get_filename_component(_isojit_prefix "${CMAKE_CURRENT_LIST_DIR}/../../@UP@" ABSOLUTE)
  add_library(isojit::isojit SHARED IMPORTED)
  set_target_properties(isojit::isojit PROPERTIES
    IMPORTED_LOCATION "${_isojit_prefix}/@LIBDIR@/libisojit.so.@VERSION@"
    INTERFACE_INCLUDE_DIRECTORIES "${_isojit_prefix}/include")
  add_library(isojit::static STATIC IMPORTED)
  set_target_properties(isojit::static PROPERTIES
    IMPORTED_LOCATION "${_isojit_prefix}/@LIBDIR@/libisojit.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_isojit_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")
  unset(_isojit_prefix)
endif()
