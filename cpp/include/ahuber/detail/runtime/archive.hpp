// The bytes that passes and summaries travel in, between processes that run the same version. A struct takes
// part by listing its members in `fields(archive)`.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ahuber/errors.hpp"

namespace ahuber::detail {

template <bool Reading>
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view input) : input_(input) {}

  template <class... Values>
  void operator()(Values&... values) {
    (transfer(values), ...);
  }

  std::string take() { return std::move(output_); }

 private:
  void transfer_bytes(void* data, std::size_t count) {
    if (count == 0) return;
    if constexpr (Reading) {
      require_remaining(count);
      std::memcpy(data, input_.data(), count);
      input_.remove_prefix(count);
    } else {
      output_.append(static_cast<const char*>(data), count);
    }
  }

  void require_remaining(std::size_t count) const {
    if constexpr (Reading) require(count <= input_.size(), "a message between workers is cut short");
  }

  template <class Value>
  void transfer(Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_enum_v<Value>) {
      transfer_bytes(&value, sizeof value);
    } else {
      value.fields(*this);
    }
  }

  template <class Scalar, int Rows, int Cols>
  void transfer(Eigen::Matrix<Scalar, Rows, Cols>& matrix) {
    Index rows = matrix.rows(), cols = matrix.cols();
    (*this)(rows, cols);
    const std::size_t count = static_cast<std::size_t>(rows * cols) * sizeof(Scalar);
    require_remaining(count);
    matrix.resize(rows, cols);
    transfer_bytes(matrix.data(), count);
  }

  template <class Sequence>
  void transfer_sequence(Sequence& values) {
    std::size_t count = values.size();
    transfer(count);
    require_remaining(count);
    values.resize(count);
    for (auto& value : values) transfer(value);
  }

  template <class Value>
  void transfer(std::vector<Value>& values) {
    transfer_sequence(values);
  }
  void transfer(std::string& text) { transfer_sequence(text); }

  std::string_view input_;
  std::string output_;
};

using Reader = Archive<true>;

template <class... Values>
std::string to_bytes(Values... values) {
  Archive<false> writer;
  writer(values...);
  return writer.take();
}

template <class Value>
Value from_bytes(std::string_view bytes) {
  Value value{};
  Reader reader(bytes);
  reader(value);
  return value;
}

}  // namespace ahuber::detail
