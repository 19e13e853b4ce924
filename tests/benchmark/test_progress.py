import io
import os
import subprocess
import sys

from vstore.benchmark.progress import Milestones


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_milestone_follows_the_work_that_it_counts():
    stream = io.StringIO()
    for block in Milestones(stream).count("work", 3):
        stream.write(f"{block.start}-{block.stop}\n")
    assert stream.getvalue().splitlines() == [
        *("work: 0% (0/3)", "0-1", "work: 25% (1/3)", "1-2", "work: 50% (2/3)", "2-3"),
        *("work: 75% (3/3)", "work: 100% (3/3)"),
    ]


def test_a_terminal_redraws_one_line():
    terminal = Terminal()
    list(Milestones(terminal).count("work", 8))
    assert terminal.getvalue().count("\r") == 5
    assert terminal.getvalue().count("\n") == 1
    assert terminal.getvalue().endswith("\rwork: 100% (8/8)\n")


def test_a_closed_stream_does_not_stop_the_work():
    stream = io.StringIO()
    stream.close()
    assert len(list(Milestones(stream).count("work", 8))) == 4


def test_a_broken_stderr_does_not_fail_the_process():
    program = (
        "import sys; from vstore.benchmark.progress import Milestones;"
        "print(len(list(Milestones(sys.stderr).count('work', 8))))"
    )
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as broken:
        output = subprocess.check_output([sys.executable, "-c", program], stderr=broken)
    assert output == b"4\n"
