import contextlib
import io
import math
import time

import pytest

from garage_lite.core import logger
from tests.experiment.logs.helpers import write

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def epoch(log, steps, seconds, average_return=1.0):
    values = {"TotalEnvSteps": steps, "TotalTime": seconds, "AverageReturn": average_return}
    write(log, steps, values)


def test_a_pipe_gets_few_plain_lines_and_always_the_last(open_log, capsys, monkeypatch):
    log = open_log(folder=None, console=True, total_steps=2000)
    logger.log("a message")
    for second in range(1, 14):
        monkeypatch.setattr(time, "monotonic", lambda second=second: second)
        epoch(log, 100 * second, second, 10.0 * second)
    log.close()
    assert capsys.readouterr().out.splitlines() == [
        "a message",
        "100/2,000 steps | return 10.0 | 100 steps/s | 0:00:19 left",
        "600/2,000 steps | return 60.0 | 100 steps/s | 0:00:14 left",
        "1,100/2,000 steps | return 110.0 | 100 steps/s | 0:00:09 left",
        "1,300/2,000 steps | return 130.0 | 100 steps/s | 0:00:07 left",
    ]


def test_the_speed_forgets_a_slow_start(open_log, capsys):
    log = open_log(console=True, total_steps=10_000)
    for steps, seconds in [(10, 100), (20, 200), (3020, 230), (6020, 260)]:
        epoch(log, steps, seconds)
    log.close()
    assert capsys.readouterr().out.endswith("100 steps/s | 0:00:40 left\n")


def test_an_epoch_without_episodes_keeps_the_last_return(open_log, capsys):
    log = open_log(console=True)
    epoch(log, 10, 1, 25.0)
    epoch(log, 20, 2, math.nan)
    log.close()
    assert "20/100 steps | return 25.0" in capsys.readouterr().out


def test_rows_need_none_of_the_usual_columns(open_log, capsys):
    log = open_log(console=True)
    write(log, 10, {"a": 1})
    log.close()
    assert capsys.readouterr().out == "10/100 steps\n"


def test_the_console_can_be_silent(open_log, capsys):
    log = open_log(console=False)
    logger.log("a message")
    epoch(log, 10, 1)
    log.close()
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_terminal_gets_a_bar_and_never_loses_its_cursor(open_log, monkeypatch, term):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setenv("COLUMNS", "100")
    with contextlib.redirect_stdout(Terminal()) as terminal:
        log = open_log(console=True, steps_done=20)
        logger.log("[bold]not markup")
        epoch(log, 50, 1, 25.0)
        while_running = terminal.getvalue()
        log.close()
    assert "[bold]not markup\n" in while_running
    for figure in ("return 25.0", "50 steps/s", "0:00:01 left"):
        assert figure in while_running
    assert ("50%" in while_running) == ("\x1b" in while_running) == (term == "xterm")
    assert HIDE_CURSOR not in while_running.rpartition(SHOW_CURSOR)[2]
