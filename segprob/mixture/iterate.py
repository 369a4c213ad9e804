"""Running EM until each fit of a batch has converged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from segprob.mixture.em import MixtureState, Problem, em_step
from segprob.mixture.student_t import Components

CHECK_EVERY = 4
# The ν of a component with less of the image than this is too loosely held to wait for.
LEAST_WATCHED_SHARE = 0.01


class Trace(NamedTuple):
    """One row an iteration, on the host. log_likelihood: (T,). shares, dof: (T, K)."""

    log_likelihood: Tensor
    shares: Tensor
    dof: Tensor

    @classmethod
    def join(cls, parts: Sequence["Trace"]) -> "Trace":
        return cls(*(torch.cat(rows) for rows in zip(*parts, strict=True)))

    def has_converged(self, tolerance: float, with_dof: bool) -> bool:
        """Whether the recent iterations moved the log-likelihood, and 1/ν, by less than this."""
        moves = self.log_likelihood[-CHECK_EVERY - 1 :].diff().abs()
        if len(moves) < 2 or not moves.mean() < tolerance:
            return False
        watched = self.dof[-CHECK_EVERY - 1 :, self.shares[-1] > LEAST_WATCHED_SHARE]
        return not with_dof or bool(
            (watched.reciprocal().diff(dim=0).abs().mean(0) < tolerance).all()
        )


@dataclass(frozen=True)
class Fit:
    """One finished fit of one image.

    components: with B = 1. probs, resp: (K, N); probs is p with the prior and τ without.
    history: probs after each iteration, if they were kept.
    """

    components: Components
    probs: Tensor
    resp: Tensor
    trace: Trace
    converged: bool
    history: tuple[Tensor, ...]
    iterations: int

    @property
    def log_likelihood(self) -> float:
        return float(self.trace.log_likelihood[-1])


@dataclass
class _Progress:
    """One fit of one image while it runs, and its ``result`` once it has stopped."""

    traces: list[Trace] = field(default_factory=list)
    history: list[Tensor] = field(default_factory=list)
    result: Fit | None = None


@dataclass(frozen=True)
class _Batch:
    """What is still being computed. progress: by image (row), then by fit (column)."""

    problem: Problem
    state: MixtureState
    progress: list[list[_Progress]]

    def running(self) -> list[tuple[int, int, _Progress]]:
        return [
            (row, column, progress)
            for row, fits in enumerate(self.progress)
            for column, progress in enumerate(fits)
            if progress.result is None
        ]

    def probs(self, row: int, column: int) -> Tensor:
        has_prior = self.problem.neighbourhood is not None
        return (self.state.mixing if has_prior else self.state.resp)[column][row]

    def finished(self, row: int, column: int, trace: Trace, converged: bool) -> Fit:
        own = self.state.components_of(column)
        return Fit(
            components=self.state.components.map(lambda values: values[row : row + 1, own]),
            probs=self.probs(row, column),
            resp=self.state.resp[column][row],
            trace=trace,
            converged=converged,
            history=tuple(self.progress[row][column].history),
            iterations=len(trace.log_likelihood),
        )

    def without_finished(self) -> "_Batch":
        """The batch less the images, and the fits, that have stopped everywhere."""
        rows = sorted({row for row, _, _ in self.running()})
        columns = sorted({column for _, column, _ in self.running()})
        problem, state = self.problem, self.state
        if len(columns) < len(state.mixing):
            state = state.select_fits(columns)
        if len(rows) < len(self.progress):
            images = torch.tensor(rows, device=state.components.mean.device)
            problem, state = problem.select(images), state.select_images(images)
        return _Batch(problem, state, [[self.progress[r][c] for c in columns] for r in rows])


def iterate(
    problem: Problem,
    state: MixtureState,
    max_iterations: int,
    tolerance: float,
    history: bool = False,
) -> list[list[Fit]]:
    """Fits by image, then in the order of ``state.mixing``.

    The host looks only every CHECK_EVERY iterations, and records a converged fit as it stands
    then, whatever the rest of the batch does. Finished fits leave the batch.
    """
    progress = [[_Progress() for _ in state.mixing] for _ in state.components.mean]
    batch = _Batch(problem, state, progress)
    for done in range(0, max_iterations, CHECK_EVERY):
        count = min(CHECK_EVERY, max_iterations - done)
        is_last = done + count == max_iterations
        needs_resp = [history] * (count - 1) + [history or is_last or tolerance > 0]
        batch = _advance(batch, needs_resp, history)
        for row, column, running in batch.running():
            trace = Trace.join(running.traces)
            converged = trace.has_converged(tolerance, with_dof=problem.settles_dof)
            if converged or is_last:
                running.result = batch.finished(row, column, trace, converged)
        if not batch.running():
            break
        batch = batch.without_finished()
    return [[fit.result for fit in fits if fit.result] for fits in progress]


def _advance(batch: _Batch, needs_resp: Sequence[bool], history: bool) -> _Batch:
    """Take one step for each of ``needs_resp``, then bring the steps' traces to the host."""
    steps = []
    for keep_resp in needs_resp:
        batch = _Batch(
            batch.problem, em_step(batch.problem, batch.state, keep_resp), batch.progress
        )
        steps.append(_traced(batch.state))
        for row, column, running in batch.running() if history else ():
            running.history.append(batch.probs(row, column).half())
    log_likelihood, shares, dof = (torch.stack(x).cpu() for x in zip(*steps, strict=True))
    for row, column, running in batch.running():
        own = batch.state.components_of(column)
        running.traces.append(
            Trace(log_likelihood[:, row, column], shares[:, row, own], dof[:, row, own])
        )
    return batch


def _traced(state: MixtureState) -> tuple[Tensor, Tensor, Tensor]:
    assert state.log_likelihood is not None and state.shares is not None
    dof = state.components.dof
    gaussian_dof = torch.full_like(state.shares, torch.inf)
    return state.log_likelihood, state.shares, gaussian_dof if dof is None else dof
