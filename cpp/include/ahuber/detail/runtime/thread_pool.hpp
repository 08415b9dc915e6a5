#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "ahuber/detail/runtime/cpu_count.hpp"
#include "ahuber/detail/runtime/start_thread.hpp"
#include "ahuber/options.hpp"

namespace ahuber::detail {

/// Threads that live for one call, so that a forked child never inherits a pool. They start at the first
/// parallel `run`; a call that stays small never pays for them.
class ThreadPool {
 public:
  explicit ThreadPool(Execution execution = {})
      : should_stop_(std::move(execution.should_stop)), size_(std::min(execution.threads, max_size)) {
    require(execution.threads >= 0, "threads must not be negative");
    prepare_to_throw();
  }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() {
    if (workers_.empty()) return;
    closing_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  /// An upper bound on the worker numbers that `run` passes to its tasks.
  int size() {
    if (size_ == 0) size_ = std::min(available_threads(), max_size);
    return size_;
  }

  /// The calling thread's worker number.
  int worker() const { return seat().pool == this ? seat().worker : 0; }

  /// Calls `task(index, worker)` for each index below `count` and rethrows the exception of the lowest index
  /// that threw. A `run` inside a task, or one with `parallel` false, stays on its own thread.
  template <class Task>
  void run(Index count, const Task& task, bool parallel = true) {
    if (!parallel || count < 2 || seat().pool == this || size() == 1) {
      for (Index index = 0; index < count; ++index) {
        if (index > 0) poll();
        task(index, worker());
      }
    } else {
      run_in_parallel(count, std::cref(task));
    }
  }

  /// Throws `Interrupted` once the caller has asked to stop. Safe on any thread; costs one clock read.
  void poll() {
    if (should_stop_ && std::this_thread::get_id() == owner_ && Clock::now() >= next_poll_) {
      if (should_stop_()) interrupted_ = true;
      next_poll_ = Clock::now() + poll_interval;
    }
    if (interrupted_) throw Interrupted();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Job = std::function<void(Index, int)>;
  static constexpr int max_size = 256;
  static constexpr std::chrono::milliseconds poll_interval{20};
  // Waking a sleeping thread takes longer than a pass over cached data, so waits start by spinning.
  static constexpr std::chrono::microseconds spin_time{300};

  struct Seat {
    const ThreadPool* pool = nullptr;
    int worker = 0;
  };
  static Seat& seat() {
    static thread_local Seat current;
    return current;
  }

  template <class Condition>
  static bool spin_until(const Condition& condition) {
    const Clock::time_point deadline = Clock::now() + spin_time;
    while (!condition()) {
      if (Clock::now() > deadline) return false;
      std::this_thread::yield();
    }
    return true;
  }

  void announce() {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
    }
    changed_.notify_all();
  }

  void start_workers(Index wanted) {
    try {
      workers_.reserve(static_cast<std::size_t>(wanted));
      while (!refused_ && static_cast<Index>(workers_.size()) < wanted) {
        workers_.push_back(
            start_thread([this, number = static_cast<int>(workers_.size()) + 1] { serve(number); }));
      }
    } catch (const std::exception&) {
      // The threads that there are do the work, with the same result.
      refused_ = true;
    }
  }

  void run_in_parallel(Index count, Job job) {
    start_workers(std::min<Index>(size_, count) - 1);
    job_ = std::move(job);
    count_ = count;
    failed_index_ = count;
    unfinished_ = count;
    unclaimed_ = count;
    announce();

    const Seat outer = std::exchange(seat(), Seat{this, 0});
    drain(0);
    seat() = outer;
    const auto finished = [this] { return unfinished_ == 0; };
    for (bool done = spin_until(finished); !done;) {
      guarded(count - 1, [this] { poll(); });
      std::unique_lock<std::mutex> lock(mutex_);
      done = changed_.wait_for(lock, poll_interval, finished);
    }
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    if (interrupted_) throw Interrupted();
    if (failure) std::rethrow_exception(failure);
  }

  void serve(int number) {
    seat() = Seat{this, number};
    const auto needed = [this] { return closing_ || unclaimed_ > 0; };
    while (!closing_) {
      drain(number);
      if (spin_until(needed)) continue;
      std::unique_lock<std::mutex> lock(mutex_);
      changed_.wait(lock, needed);
    }
  }

  void drain(int number) {
    for (Index left = unclaimed_; left > 0;) {
      if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
      const Index index = count_ - left;
      if (index < failed_index_) {
        guarded(index, [&] {
          poll();
          job_(index, number);
        });
      }
      if (--unfinished_ == 0 && number != 0) announce();
      left = unclaimed_;
    }
  }

  template <class Action>
  void guarded(Index index, const Action& action) {
    try {
      action();
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex_);
      if (index >= failed_index_) return;
      failed_index_ = index;
      failure_ = std::current_exception();
    }
  }

  std::function<bool()> should_stop_;
  int size_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point next_poll_ = Clock::now() + poll_interval;
  std::vector<std::thread> workers_;
  /// Whether the system has refused a thread.
  bool refused_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  Job job_;
  Index count_ = 0;
  std::exception_ptr failure_;
  std::atomic<Index> unclaimed_{0}, unfinished_{0}, failed_index_{0};
  std::atomic<bool> closing_{false}, interrupted_{false};
};

/// Polls from inside a loop whose steps are too short to read the clock at each.
class Poller {
 public:
  explicit Poller(ThreadPool& pool) : pool_(&pool) {}

  /// Records `work` more entries read, and polls once they add up to about 0.1 ms.
  void operator()(Index work = 1) {
    done_ += work;
    if (done_ < work_between_polls) return;
    done_ = 0;
    pool_->poll();
  }

 private:
  static constexpr Index work_between_polls = Index{1} << 16;

  ThreadPool* pool_;
  Index done_ = 0;
};

}  // namespace ahuber::detail
