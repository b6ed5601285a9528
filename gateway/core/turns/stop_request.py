"""Carries `/stop` to a running turn."""

from agent.run import Run


class StopRequest:
    def __init__(self) -> None:
        self.made = False
        self.runs: list[Run] = []

    def make(self) -> None:
        self.made = True
        for run in self.runs:
            run.cancel()

    def cancels(self, run: Run) -> None:
        self.runs.append(run)
        if self.made:
            run.cancel()
