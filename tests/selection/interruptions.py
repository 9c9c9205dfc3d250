"""Ending a fit just after one of its checkpoints, in this process or by killing another."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from bgpath._results.saved import SavedCheckpoint

# For a child process. It dies, with no chance to clean up, once it has saved this many lambdas.
KILLS_ITSELF = """
import os, signal
from bgpath._results.saved import SavedCheckpoint
def save_and_die(self, file, save=SavedCheckpoint.save):
    save(self, file)
    if len(self.latest) >= {count}:
        os.kill(os.getpid(), signal.SIGKILL)
SavedCheckpoint.save = save_and_die
"""


class Stopped(BaseException):
    pass


@contextmanager
def stopped_after(n_saves):
    """The block ends just after so many checkpoints are written, if it gets that far. Yields those."""
    saved = []
    save = SavedCheckpoint.save

    def save_and_stop(self, file):
        save(self, file)
        saved.append(self)
        if len(saved) == n_saves:
            raise Stopped

    with mock.patch.object(SavedCheckpoint, "save", save_and_stop), suppress(Stopped):
        yield saved


def in_stages(fit, n_saves=1):
    """`fit()`, stopped after every so many checkpoints and called again; and how often it was stopped."""
    for n_stops in range(1000):
        with stopped_after(n_saves):
            return fit(), n_stops
    raise AssertionError("it makes no progress")


def status_of_child(program, folder):
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=False).returncode
