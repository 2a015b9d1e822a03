"""What a running command holds that its peak memory does not show. Linux only."""

import re
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

POLL_SECONDS = 0.5


@dataclass
class Peak:
    """In bytes. `memory` leaves out mapped files, which the system drops when it is short."""

    memory: int = 0
    working_files: int = 0

    def update(self, process):
        kilobytes = re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())
        self.memory = max(self.memory, 1024 * int(kilobytes[1]) if kilobytes else 0)
        files = (descriptor.stat() for descriptor in (process / "fd").iterdir())
        nameless = {file.st_ino: 512 * file.st_blocks for file in files if not file.st_nlink}
        self.working_files = max(self.working_files, sum(nameless.values()))


@contextmanager
def watched(output):
    """Yield the `Peak` of the commands that name this output folder while the block runs."""
    peak, over = Peak(), Event()

    def watch():
        while not over.wait(POLL_SECONDS):
            for process in Path("/proc").glob("[0-9]*"):
                with suppress(OSError):  # it has ended, or closed a file
                    if bytes(output) in (process / "cmdline").read_bytes():
                        peak.update(process)

    thread = Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        over.set()
        thread.join()
