"""Shows the steps of a build in parts as one phase."""

from dataclasses import replace

from vstore.kernels.workers import Workers


def for_share(workers: Workers, phase: str, start: int, stop: int, total: int) -> Workers:
    """Workers whose progress runs from `start` to `stop` of the phase's `total`."""

    def report(_: str, done: int, steps: int) -> None:
        workers.report(phase, start + (stop - start) * done // max(steps, 1), total)

    return replace(workers, progress=report)
