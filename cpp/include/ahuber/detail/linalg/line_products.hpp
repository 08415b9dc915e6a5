// Products with a matrix seen as contiguous lines: columns in one memory order, rows in the other. X'v and Xb
// swap kernels with the order, so two kernels serve both. Ranges of positions hold whole packs.
#pragma once

#include <algorithm>

#include "ahuber/detail/linalg/simd.hpp"
#include "ahuber/detail/runtime/thread_pool.hpp"

namespace ahuber::detail {

/// Vectors are padded to a multiple of this, which is a multiple of every pack's width.
inline constexpr Index line_padding = 8;
static_assert(line_padding % Doubles::width == 0);

inline Index padded(Index length) { return round_up(length, line_padding); }

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
};

/// `count` vectors, each `stride` after the last.
template <class Value>
struct Vectors {
  Value* data;
  Index stride = 0, count = 1;

  Value* operator[](Index vector) const { return data + vector * stride; }
  Vectors from(Index offset) const { return {data + offset, stride, count}; }
};
using InVectors = Vectors<const double>;
using OutVectors = Vectors<double>;

/// Lines of doubles, read as they are: line i starts at `table[i]`, or else at `data + i * stride`.
struct PlainLines {
  const double* data = nullptr;
  Index stride = 0;
  const double* const* table = nullptr;

  const double* start(Index line) const { return table != nullptr ? table[line] : data + line * stride; }
  static EIGEN_ALWAYS_INLINE Doubles load(const double* start, Index position) {
    return Doubles::load(start + position);
  }
};

/// With several vectors, this many positions at a time keep them all in cache.
inline constexpr Index position_block = 1024;

template <int Count, class Lines>
AHUBER_KERNEL void add_dots_of_four(const Lines& lines, Range block, Range positions, InVectors vectors,
                                    OutVectors out) {
  constexpr int height = 4;
  decltype(lines.start(0)) starts[height];
  Doubles sums[Count][height];
  for (int line = 0; line < height; ++line) {
    starts[line] = lines.start(std::min(block.begin + line, block.end - 1));
    for (int vector = 0; vector < Count; ++vector) sums[vector][line] = Doubles::zero();
  }
  for (Index position = positions.begin; position < positions.end; position += Doubles::width) {
    Doubles values[Count];
    for (int vector = 0; vector < Count; ++vector)
      values[vector] = Doubles::load(vectors[vector] + position).held();
    for (int line = 0; line < height; ++line) {
      const Doubles entries = lines.load(starts[line], position).held();
      for (int vector = 0; vector < Count; ++vector) {
        sums[vector][line] = multiply_add(entries, values[vector], sums[vector][line]);
      }
    }
  }
  if (block.size() >= height) {
    unroll<Count>([&](int vector) { add_four_sums(sums[vector], out[vector] + block.begin); });
    return;
  }
  for (int line = 0; line < height; ++line) {
    if (line >= block.size()) break;
    for (int vector = 0; vector < Count; ++vector)
      out[vector][block.begin + line] += sums[vector][line].sum();
  }
}

/// out[v][line] += sum over positions of x(line, position) * vectors[v][position].
template <class Lines>
EIGEN_DONT_INLINE void add_dots(const Lines lines, Range range, Range positions, InVectors vectors,
                                OutVectors out) {
  assert_padded(positions.size());
  constexpr int most = accumulator_registers >= 16 ? 4 : 3;
  const Index step = vectors.count == 1 ? 16 * position_block : position_block;
  for (Index begin = positions.begin; begin < positions.end; begin += step) {
    const Range part{begin, std::min(begin + step, positions.end)};
    for (Index line = range.begin; line < range.end; line += 4) {
      for (Index first = 0; first < vectors.count; first += most) {
        with_constant<most>(vectors.count - first, [&](auto count) {
          add_dots_of_four<count()>(lines, {line, range.end}, part, {vectors[first], vectors.stride},
                                    {out[first], out.stride});
        });
      }
    }
  }
}

/// The most vectors that one call of `add_combinations` takes.
inline constexpr Index most_vectors = 16;

template <int Packs, int Height, class Lines, class Start>
EIGEN_ALWAYS_INLINE void add_combination_at(const Lines& lines, const Start* starts, Index position,
                                            const double (*factors)[Height], OutVectors out) {
  Doubles entries[Height][Packs];
  for (int line = 0; line < Height; ++line) {
    for (int pack = 0; pack < Packs; ++pack) {
      entries[line][pack] = lines.load(starts[line], position + pack * Doubles::width);
    }
  }
  for (Index vector = 0; vector < out.count; ++vector) {
    double* target = out[vector] + position;
    Doubles sums[Packs];
    for (int pack = 0; pack < Packs; ++pack) sums[pack] = Doubles::load(target + pack * Doubles::width);
    for (int line = 0; line < Height; ++line) {
      const Doubles factor = Doubles::all(factors[vector][line]);
      for (int pack = 0; pack < Packs; ++pack)
        sums[pack] = multiply_add(entries[line][pack], factor, sums[pack]);
    }
    for (int pack = 0; pack < Packs; ++pack) sums[pack].store(target + pack * Doubles::width);
  }
}

/// out[v][position] += sign * sum over lines of x(line, position) * coefs[v][line].
template <class Lines>
EIGEN_DONT_INLINE void add_combinations(const Lines lines, Range range, Range positions, InVectors coefs,
                                        OutVectors out, double sign = 1) {
  assert_padded(positions.size());
  eigen_assert(out.count <= most_vectors);
  constexpr int height = accumulator_registers / 3;
  decltype(lines.start(0)) starts[height];
  double factors[most_vectors][height];
  const Index step = out.count == 1 ? 2 * position_block : position_block;
  for (Index begin = positions.begin; begin < positions.end; begin += step) {
    const Index end = std::min(begin + step, positions.end);
    for (Index first = range.begin; first < range.end; first += height) {
      for (int line = 0; line < height; ++line) {
        starts[line] = lines.start(std::min(first + line, range.end - 1));
        for (Index vector = 0; vector < out.count; ++vector) {
          factors[vector][line] = first + line < range.end ? sign * coefs[vector][first + line] : 0;
        }
      }
      Index position = begin;
      for (; position + 2 * Doubles::width <= end; position += 2 * Doubles::width) {
        add_combination_at<2>(lines, starts, position, factors, out);
      }
      if (position < end) add_combination_at<1>(lines, starts, position, factors, out);
    }
  }
}

/// The sizes of a product: each output is a sum over terms.
struct ProductShape {
  Index outputs, terms;
  bool terms_are_lines;
};

/// Calls `add(outputs, terms, target)` over pieces of a product, so that `out` gains all of it. The pieces
/// follow from the shape and are added in order, so the thread count changes no bit.
template <class Add>
void add_in_pieces(ThreadPool& pool, ProductShape shape, OutVectors out, const Add& add) {
  constexpr Index least_piece = 1 << 16, longest_piece = 1 << 24;
  const Index work = shape.outputs * shape.terms * divide_up(out.count, 4);
  const Index pieces = std::max(std::min<Index>(work / (2 * least_piece), 2) * 2, work / longest_piece);
  if (pieces < 2) return add(Range{0, shape.outputs}, Range{0, shape.terms}, out);

  // Whole lines stream best, unless that leaves too few pieces or long partial sums.
  const Index length = padded(shape.outputs);
  const bool by_terms =
      shape.terms_are_lines ? shape.terms >= 64 && length * out.count <= 32768 : length < 64;
  const Index total = by_terms ? shape.terms : shape.outputs, step = padded(divide_up(total, pieces));
  Matrix partial = Matrix::Zero(by_terms ? length * out.count : 0, divide_up(total, step));
  pool.run(partial.cols(), [&](Index piece, int) {
    const Range part{piece * step, std::min(total, (piece + 1) * step)};
    if (by_terms) {
      add(Range{0, shape.outputs}, part, OutVectors{&partial(0, piece), length, out.count});
    } else {
      add(part, Range{0, shape.terms}, out);
    }
  });
  for (Index piece = 0; by_terms && piece < partial.cols(); ++piece) {
    for (Index vector = 0; vector < out.count; ++vector) {
      const double* sums = &partial(vector * length, piece);
      for (Index output = 0; output < shape.outputs; ++output) out[vector][output] += sums[output];
    }
  }
}

}  // namespace ahuber::detail
