"""What a person sees of a training run."""

import logging
import statistics
import time

from hzlib.train.loop import Report

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10
# Fewer steps than this may all have been spent in compiling.
_STEPS_FOR_A_PACE = 5


class Progress:
    """A line every few seconds, and a warning for each skipped step."""

    def __init__(self, steps: int) -> None:
        self._steps, self._since = steps, time.monotonic()
        self._energies: list[float] = []
        self._seconds: list[float] = []

    def note(self, report: Report) -> None:
        step = report.state.step
        if report.state.skipped:
            systems = ", ".join(row["system"] for row in report.rows)
            log.warning("Step %d (%s) was not finite and is skipped.", step - 1, systems)
            return
        self._energies += [row["energy"] / row["n_sites"] for row in report.rows]
        self._seconds.append(report.rows[0]["step_walltime"])
        if time.monotonic() - self._since >= _SECONDS_BETWEEN_LINES or step == self._steps:
            mean = statistics.fmean(self._energies)
            log.info(
                "Step %d of %d: energy per site %.5g%s", step, self._steps, mean, self._pace(step)
            )
            self._since, self._energies, self._seconds = time.monotonic(), [], self._seconds[-100:]

    def _pace(self, step: int) -> str:
        if len(self._seconds) < _STEPS_FOR_A_PACE:
            return ""
        pace = statistics.median(self._seconds)
        return f", {pace:.3g} s a step, about {pace * (self._steps - step):.0f} s left"
