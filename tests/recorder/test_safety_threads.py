"""Threads, destructors, unloading and unwinding inside the job."""

from support.harness import MIB
from support.safety import TIB, bytes_under, exact_process, run_both, unsanitized, until_kept_up


def test_64_threads_that_free_each_others_blocks(job):
    run = until_kept_up(job, lambda: run_both(job, "threads", "many"))
    assert run.holds == sum(range(1000, 1256))
    process = exact_process(job, run.holds)
    assert process["events"] == 2 * 64 * 500 - 256
    assert bytes_under(process, "function", "trade_blocks") == run.holds


def test_64_threads_that_free_each_others_tensors(job):
    until_kept_up(job, lambda: run_both(job, "threads", "tensors", gpus=2))
    on_each_gpu = 512 * sum(range(1, 257))
    process = exact_process(job, 2 * on_each_gpu)
    assert process["events"] == 2 * 64 * 500 - 2 * 256 + 2
    assert bytes_under(process, "function", "trade_tensors") == on_each_gpu
    assert [device["stranded_bytes"] for device in process["devices"]] == [
        256 * 256 * 512 - on_each_gpu
    ] * 2


def test_the_first_unwind_does_not_race_with_a_thread_that_opens_a_file(job):
    """Under TSan, a look at the other thread's descriptor through libc would fail the job."""
    run_both(job, "threads", "other-file")
    assert bytes_under(exact_process(job, 1000), "function", "allocate") == 1000


@unsanitized("frames are larger")
def test_the_smallest_thread_stack_is_enough(job):
    run_both(job, "threads", "small-stacks")
    process = exact_process(job, 1000)
    assert bytes_under(process, "function", "allocate_and_fail") == 1000
    assert process["oom"]["requested_bytes"] == TIB


def test_no_hook_is_a_cancellation_point(job):
    run = run_both(job, "threads", "cancellation")
    assert "8 returned" in run.stdout
    assert exact_process(job, 8000)["oom_count"] == 8


@unsanitized("frames are larger")
def test_tensors_on_the_smallest_stack_with_a_cancellation_pending(job):
    run = until_kept_up(
        job, lambda: run_both(job, "threads", "cancelled-tensors", CUTRACE_SIZE="1M")
    )
    assert "20000 made" in run.stdout
    process = exact_process(job, 2 * MIB)
    assert process["events"] == 2 * 20000
    assert bytes_under(process, "function", "make_tensors_while_cancelled") == 2 * MIB


def test_destructors_of_threads_and_libraries_are_recorded(job):
    run = run_both(job, "threads", "destructors")
    assert run.holds == 2 * 10 + 200 + 4
    process = exact_process(job, run.holds)
    assert bytes_under(process, "function", "in_thread_destructor") == 20
    assert bytes_under(process, "function", "in_exit_handler") == 200
    assert bytes_under(process, "function", "in_library_destructor") == 4


def test_a_library_is_not_mistaken_for_the_one_unloaded_before_it(job):
    run = run_both(job, "threads", "unloading")
    process = exact_process(job, run.holds)
    assert bytes_under(process, "file", "libsafety_first") == 10 * (3000 + 4)
    assert bytes_under(process, "file", "libsafety_other") == 10 * (7000 + 4)


@unsanitized("it cannot find a C++ runtime that is loaded late")
def test_exceptions_and_pthread_exit_use_the_jobs_own_unwinder(job):
    run = run_both(job, "threads", "exceptions")
    assert run.stdout.splitlines()[:4] == [
        "freed with status 0",
        "caught: out of memory",
        "freed with status 0",
        "unwinder: libgcc_s.so.1",
    ]
    assert exact_process(job, 0)["events"] == 7
