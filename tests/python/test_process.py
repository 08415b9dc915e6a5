"""Fits inside a real process: memory, limits, forks, threads and Ctrl-C."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import sample

import ahuber_cpp as ah

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or forks")

PRELUDE = """
import os, re, resource, signal, threading
import numpy as np, scipy.sparse, ahuber_cpp as ah
rng = np.random.default_rng(0)

def status(field):
    return 1024 * int(re.findall(field + r":\\s+(\\d+)", open("/proc/self/status").read())[0])

def growth(call):
    open("/proc/self/clear_refs", "w").write("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before

def cap(spare):
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + spare, -1))
"""


def run(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


@linux
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_400_megabyte_matrix_is_not_copied(dtype):
    shares = run(f"""
        values = rng.random(400_000_000 // np.dtype("{dtype}").itemsize, dtype="{dtype}")
        values.flags.writeable = False
        y = rng.standard_t(2, len(values) // 200)
        for order, truncate in [("C", None), ("F", None), ("C", 1.0), ("F", 1.0)]:
            X = values.reshape((-1, 200), order=order)
            print(growth(lambda: ah.fit(X, y, truncate=truncate).predict(X)) / X.nbytes)
    """)
    assert max(map(float, shares.split())) < 0.25


@linux
def test_a_memmap_is_fitted_in_place(tmp_path):
    X, y = sample(200_000, 60)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    coef = run(
        """
        import sys
        X, y = (np.load(f"{sys.argv[1]}/{name}.npy", mmap_mode="r") for name in "Xy")
        resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + X.nbytes // 2, -1))
        print(*ah.fit(X, y, n_jobs=2).coef)
        """,
        tmp_path,
    )
    assert_array_equal(np.array(coef.split(), dtype=float), ah.fit(X, y).coef)


@linux
def test_too_many_columns_are_refused_before_allocating():
    messages = run("""
        inputs = [scipy.sparse.eye_array(300_000, 200_000, format="csr"), np.ones((20, 200_000))]
        cap(100_000_000)
        for X in inputs:
            try:
                ah.fit(X, np.ones(X.shape[0]))
            except ah.TooLargeError as error:
                print(error)
    """)
    assert messages.count("use fit_penalized") == 2


@linux
def test_a_failed_allocation_leaves_the_process_usable():
    printed = run("""
        X = scipy.sparse.eye_array(30_000, 15_000, format="csr")
        cap(500_000_000)
        try:
            ah.fit(X, rng.random(30_000), n_jobs=2)
        except MemoryError:
            print("refused")
        print(ah.fit(rng.random((50_000, 5)), rng.random(50_000), n_jobs=2).converged)
    """)
    assert printed.split() == ["refused", "True"]


@linux
def test_a_child_forked_after_a_threaded_fit_can_fit():
    printed = run("""
        X, y = rng.random((50_000, 20)), rng.random(50_000)
        coef = ah.fit(X, y, n_jobs=2).coef
        if os.fork() == 0:
            os._exit(0 if (ah.fit(X, y, n_jobs=2).coef == coef).all() else 1)
        print(os.wait()[1])
    """)
    assert printed.strip() == "0"


@linux
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_that_would_run_for_hours(n_jobs):
    printed = run(f"""
        X, y = rng.random((200_000, 300)), rng.standard_t(2, 200_000)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            ah.fit(X, y, tau=1e-9, solver="irls", tol=1e-15, max_iter=10**6, n_jobs={n_jobs})
        except KeyboardInterrupt:
            print("stopped", ah.fit(X[:1000, :3], y[:1000]).converged)
    """)
    assert printed.split() == ["stopped", "True"]


@linux
def test_a_tight_address_space_gives_fewer_threads_or_a_memory_error():
    # Each child has another limit, in steps finer than the gap that a new thread's stack can leave.
    printed = run("""
        X, y = rng.random((20_000, 20)), rng.random(20_000)
        coef = ah.fit(X, y, n_jobs=1).coef
        stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
        for spare in [*range(0, 28 << 20, 1 << 20), *range(max(stack, 0), stack + (160 << 10), 4 << 10)]:
            if os.fork() == 0:
                cap(spare)
                try:
                    os._exit(0 if (ah.fit(X, y, n_jobs=4).coef == coef).all() else 1)
                except MemoryError:
                    os._exit(2)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert {"0"} <= set(printed.split()) <= {"0", "2"}


@pytest.mark.parametrize(
    "call",
    [
        "ah.fit(X[:200], y[:200])",
        "ah.fit(X, y, tau=1e-9, solver='irls', tol=1e-15, max_iter=10**6)",
        "ah.fit_penalized(X, y)",
    ],
)
def test_the_interpreter_exits_cleanly_under_a_daemon_thread(call):
    printed = run(f"""
        import sys, time
        X, y = rng.random((50_000, 50)), rng.standard_t(2, 50_000)

        def work():
            while True:
                {call}

        class SlowToEnd:
            def __del__(self, sleep=time.sleep, write=os.write):
                sleep(0.2)
                write(1, b"ended")

        sys.modules["slow_to_end"] = SlowToEnd()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
    """)
    assert printed == "ended"


def test_fits_from_many_threads_agree():
    X, y = sample(20_000, 20)
    with ThreadPoolExecutor(8) as pool:
        fits = list(pool.map(lambda _: ah.fit(X, y), range(24)))
    assert_array_equal([fit.coef for fit in fits], [fits[0].coef] * 24)
