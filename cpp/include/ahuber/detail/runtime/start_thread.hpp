// Starting a thread when memory is short. In a library loaded at run time, glibc allocates a thread's
// thread-local data at first use, and aborts if it cannot. That first use is often the throw of bad_alloc.
#pragma once

#include <exception>
#include <memory>
#include <new>
#include <thread>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ahuber::detail {

/// Makes the C++ runtime allocate the calling thread's record of exceptions now.
inline void prepare_to_throw() { [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions(); }

/// Address space that is held back until the pointer is reset.
inline std::shared_ptr<void> reserve_address_space() {
#ifdef __linux__
  // Not malloc, which may keep what is freed where another thread cannot have it.
  constexpr std::size_t bytes = std::size_t{1} << 20;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {start, [](void* held) { munmap(held, bytes); }};
#else
  return {};
#endif
}

/// A thread that begins with room for its thread-local data, which `body` should touch at once. Throws
/// `std::system_error` or `std::bad_alloc` if the system has none to give.
template <class Body>
std::thread start_thread(Body body) {
  return std::thread([room = reserve_address_space(), body = std::move(body)]() mutable {
    room.reset();
    prepare_to_throw();
    body();
  });
}

}  // namespace ahuber::detail
