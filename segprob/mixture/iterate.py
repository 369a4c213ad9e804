"""Running EM until each fit of a batch has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from segprob.mixture.em import MixtureState, Problem, em_step
from segprob.mixture.student_t import Components
from segprob.runtime import to_host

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

    def map(self, change: Callable[[Tensor], Tensor]) -> "Fit":
        """With a change to each tensor but the trace."""
        return replace(
            self,
            components=self.components.map(change),
            probs=change(self.probs),
            resp=change(self.resp),
            history=tuple(map(change, self.history)),
        )


@dataclass(eq=False)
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

    def resp(self, row: int, column: int) -> Tensor:
        assert self.state.resp is not None
        return self.state.resp[row, self.state.layout.components_of(column)]

    def probs(self, row: int, column: int) -> Tensor:
        if self.problem.neighbourhood is None:
            return self.resp(row, column)
        return self.state.mixing[row, self.state.layout.components_of(column)]

    def finished(self, row: int, column: int, trace: Trace, converged: bool) -> Fit:
        """Its maps are copies, so that those of the whole batch can be freed."""
        own, probs = self.state.layout.components_of(column), self.probs(row, column).clone()
        return Fit(
            components=self.state.components.map(lambda values: values[row : row + 1, own]),
            probs=probs,
            resp=probs if self.problem.neighbourhood is None else self.resp(row, column).clone(),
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
        if len(columns) < len(state.layout.sizes):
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
    contenders: Callable[[list[Trace]], list[bool]] | None = None,
) -> list[list[Fit]]:
    """Fits on the host, by image and then in the order of the layout.

    The host looks only every CHECK_EVERY iterations, and records a converged fit as it stands
    then, whatever the rest of the batch does. Finished fits leave the batch.
    contenders: from the traces of one image's fits, which of them are worth going on with.
    """
    progress = [[_Progress() for _ in state.layout.sizes] for _ in state.components.mean]
    batch = _Batch(problem, state, progress)
    for done in range(0, max_iterations, CHECK_EVERY):
        count = min(CHECK_EVERY, max_iterations - done)
        is_last = done + count == max_iterations
        needs_resp = [history] * (count - 1) + [history or is_last or tolerance > 0]
        batch = _advance(batch, needs_resp, history)
        hopeless = _hopeless(progress, contenders) if contenders else set()
        for row, column, running in batch.running():
            trace = Trace.join(running.traces)
            converged = trace.has_converged(tolerance, with_dof=problem.settles_dof)
            if converged or is_last or running in hopeless:
                running.result = batch.finished(row, column, trace, converged)
        if not batch.running():
            break
        batch = batch.without_finished()
    return _on_host([[fit.result for fit in fits if fit.result] for fits in progress])


def _hopeless(
    progress: list[list[_Progress]], contenders: Callable[[list[Trace]], list[bool]]
) -> set[_Progress]:
    hopeless = set()
    for fits in progress:
        wanted = contenders([Trace.join(fit.traces) for fit in fits])
        hopeless |= {fit for fit, is_wanted in zip(fits, wanted, strict=True) if not is_wanted}
    return hopeless


def _on_host(grid: list[list[Fit]]) -> list[list[Fit]]:
    tensors: dict[int, Tensor] = {}
    for fit in chain.from_iterable(grid):
        fit.map(lambda tensor: tensors.setdefault(id(tensor), tensor))
    copies = dict(zip(tensors, to_host(list(tensors.values())), strict=True))
    return [[fit.map(lambda tensor: copies[id(tensor)]) for fit in fits] for fits in grid]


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
    log_likelihood, shares, dof = to_host([torch.stack(x) for x in zip(*steps, strict=True)])
    for row, column, running in batch.running():
        own = batch.state.layout.components_of(column)
        running.traces.append(
            Trace(log_likelihood[:, row, column], shares[:, row, own], dof[:, row, own])
        )
    return batch


def _traced(state: MixtureState) -> tuple[Tensor, Tensor, Tensor]:
    assert state.log_likelihood is not None and state.shares is not None
    dof = state.components.dof
    gaussian_dof = torch.full_like(state.shares, torch.inf)
    return state.log_likelihood, state.shares, gaussian_dof if dof is None else dof
