"""Run `spinwatch` in a process of its own, forked from a server that has done the imports.

Starting Python and importing take a second or two, which is most of what a command costs. The tests of the README and
of packaging start the real program. So does every receiver, since forks would share one seed for `hash()`.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["spinwatch.cli.main", "scipy.stats", "sklearn.cluster", "sklearn.model_selection"])


def run_command(arguments, stdin, cwd, environment, timeout):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, content in zip(streams, (stdin or b"", b"", b""), strict=True):
            path.write_bytes(content)
        process = _forks.Process(target=_main, args=(arguments, streams, cwd or os.getcwd(), environment))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            process.join()
            raise subprocess.TimeoutExpired(arguments, timeout)
        output = [path.read_bytes().decode() for path in streams[1:]]
        return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _main(arguments, streams, cwd, environment):
    from spinwatch.cli.main import main

    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.stdin = os.fdopen(0)  # multiprocessing has closed the first one
    sys.argv = ["spinwatch", *arguments]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    main()
