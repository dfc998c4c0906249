from contextlib import contextmanager

from tests.harness.waiting import eventually


@contextmanager
def running(process, is_ready, *, seconds=30, log=None):
    """Waits for a process that was just started, and kills it on leaving."""

    def is_up():
        assert process.poll() is None, log.read_text() if log else f"{process.args[0]} did not start"
        return is_ready()

    try:
        eventually(is_up, seconds)
        yield process
    finally:
        process.kill()
        process.wait()
