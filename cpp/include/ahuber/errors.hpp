#pragma once

#include <cmath>
#include <stdexcept>
#include <string>

#include "ahuber/types.hpp"

namespace ahuber {

/// Bad data or options. The message names the argument.
struct InvalidArgument : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// The data cannot support standard errors. The message says why.
struct NoInference : InvalidArgument {
  using InvalidArgument::InvalidArgument;
};

/// A request past a stated size limit, refused before anything is allocated.
struct TooLarge : std::length_error {
  using std::length_error::length_error;
};

/// `Execution::should_stop` returned true.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

namespace detail {

inline void require(bool condition, const char* message) {
  if (!condition) throw InvalidArgument(message);
}

/// Reports a NaN or infinite entry; a negative `column` stands for a vector.
[[noreturn]] inline void throw_not_finite(const std::string& name, double value, Index row,
                                          Index column = -1) {
  std::string message =
      name + " has " + (std::isnan(value) ? "NaN" : "inf") + " at row " + std::to_string(row);
  if (column >= 0) message += ", column " + std::to_string(column);
  throw InvalidArgument(message);
}

inline void require_rows(const std::string& name, Index length, Index rows) {
  if (length == rows) return;
  throw InvalidArgument(name + " has " + std::to_string(length) + " rows but X has " + std::to_string(rows));
}

}  // namespace detail
}  // namespace ahuber
