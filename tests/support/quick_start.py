"""A daemon for tests that kill it hundreds of times. Each start forks a process with the models loaded."""

import multiprocessing
import os
import sys

from tests.support.live import Daemon, wait_for

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", __name__, "tests.support.preloaded"])


def _run(arguments, log):
    from tests.support.preloaded import main

    os.setsid()
    with log.open("ab") as file:
        for output in (1, 2):
            os.dup2(file.fileno(), output)
    sys.argv = ["streamfesn", *map(str, arguments)]
    main()


class _Fork(_FORKS.Process):
    """With the methods of a `Popen`."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)


class QuickDaemon(Daemon):
    def spawn(self):
        self._log.touch()
        self.process = _Fork(target=_run, args=(self.command[self.command.index("run") :], self._log))
        self.process.start()
        wait_for(lambda: os.getpgid(self.process.pid) == self.process.pid, "a process group of its own")
        return self
