"""What makes a keeper's forks cheap changes nothing for a task, or for the processes that it forks."""

DAG = """
import logging, os, threading
from datetime import datetime
from airflow.decorators import dag, task

@dag(schedule="@once", start_date=datetime(2024, 1, 1))
def forks():
    @task
    def fork_beside_a_thread():
        handler, holds, done = logging.root.handlers[0], threading.Event(), threading.Event()

        def hold_the_log():
            with handler.lock:
                holds.set()
                done.wait()

        threading.Thread(target=hold_the_log).start()
        holds.wait()
        if not (pid := os.fork()):
            os._exit(10 * threading.active_count() + handler.lock.acquire(blocking=False))
        done.set()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    @task
    def largest_part_of_the_heap():
        with open("/proc/self/maps") as maps:
            parts = [words[0].split("-") for words in map(str.split, maps) if words[1:2] + words[5:] == ["rw-p"]]
        return max(int(end, 16) - int(start, 16) for start, end in parts) >> 20

    fork_beside_a_thread(), largest_part_of_the_heap()

forks()
"""


def test_a_tasks_fork_loses_its_threads_and_their_locks_and_the_heap_is_in_one_piece(sqlite_home):
    sqlite_home.write_dag("forks", DAG)
    sqlite_home.start_scheduler()
    sqlite_home.finished_runs("forks")
    assert sqlite_home.xcom("forks", "fork_beside_a_thread") == 11
    assert sqlite_home.xcom("forks", "largest_part_of_the_heap") >= 8
