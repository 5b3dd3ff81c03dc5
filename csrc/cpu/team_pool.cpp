// Where the compiler has no OpenMP, the team comes from a pool of sleeping threads. The caller
// starts at once, and never waits for a helper that has not joined by the time it has finished.
#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

#include "cpu/team.h"
#include "cpu/threads.h"

namespace boxops::cpu {
namespace {

class Pool {
 public:
  void run(int helpers, const std::function<void()>& work) {
    Job job{work, helpers};
    std::unique_lock lock(mutex_);
    grow_to(helpers);
    open_jobs_.push_back(&job);
    lock.unlock();
    for (int i = 0; i < helpers; ++i) job_opened_.notify_one();
    work();
    lock.lock();
    open_jobs_.remove(&job);
    job_finished_.wait(lock, [&] { return job.working == 0; });
  }

 private:
  struct Job {
    const std::function<void()>& work;
    int vacancies;
    int working = 0;
  };

  void grow_to(int size) {
    try {
      for (; size_ < size; ++size_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give, so the team is smaller.
    }
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      job_opened_.wait(lock, [&] { return !open_jobs_.empty(); });
      Job& job = *open_jobs_.front();
      if (--job.vacancies == 0) open_jobs_.pop_front();
      ++job.working;
      lock.unlock();
      job.work();
      lock.lock();
      if (--job.working == 0) job_finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable job_opened_, job_finished_;
  std::list<Job*> open_jobs_;  // one for each calling thread
  int size_ = 0;
};

}  // namespace

void run_on_team(int threads, const std::function<void()>& work) {
  // Never destroyed: its threads sleep on it until the process ends.
  static Pool& pool = *new Pool;
  pool.run(threads - 1, work);
}

int default_threads() {
  static const int count = [] {
    const char* const setting = std::getenv("OMP_NUM_THREADS");
    const int chosen = setting ? std::atoi(setting) : 0;
    return chosen > 0 ? chosen : std::max(int(std::thread::hardware_concurrency()), 1);
  }();
  return count;
}

int openmp_version() { return 0; }

}  // namespace boxops::cpu
