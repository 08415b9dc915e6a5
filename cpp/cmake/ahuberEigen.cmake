# Sets `result` to the Eigen target to link. The consumer's Eigen wins over the bundled one, since two
# versions in one program break the one-definition rule, unless it is older than 3.4.
function(ahuber_choose_eigen bundled_directory result)
  if(NOT AHUBER_VENDORED_EIGEN)
    if(NOT TARGET Eigen3::Eigen)
      # No version is asked for: Eigen 5's package refuses a request for 3.4.
      find_package(Eigen3 QUIET NO_MODULE)
    endif()
    if(TARGET Eigen3::Eigen AND NOT (Eigen3_VERSION AND Eigen3_VERSION VERSION_LESS 3.4))
      set(${result} Eigen3::Eigen PARENT_SCOPE)
      return()
    endif()
  endif()
  if(NOT TARGET ahuber::bundled_eigen)
    add_library(ahuber::bundled_eigen INTERFACE IMPORTED)
    target_include_directories(ahuber::bundled_eigen INTERFACE "${bundled_directory}")
  endif()
  set(${result} ahuber::bundled_eigen PARENT_SCOPE)
endfunction()
