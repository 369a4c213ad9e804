"""Running EM until each fit of a batch has converged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import torch
from torch import Tensor

from segprob.mixture.em import MixtureState, Problem, em_step
from segprob.mixture.student_t import Components

CHECK_EVERY = 4
Step = Callable[[Problem, MixtureState, bool], MixtureState]


@dataclass(frozen=True)
class Fit:
    """One finished fit of one image.

    components: with B = 1. probs, resp: (K, N); probs is p with the prior and τ without.
    trace: (T, 1 + 2K), each iteration's log-likelihood, segment shares and ν.
    history: probs after each iteration, if they were kept.
    """

    components: Components
    probs: Tensor
    resp: Tensor
    trace: Tensor
    converged: bool
    history: tuple[Tensor, ...]
    iterations: int

    @property
    def log_likelihood(self) -> float:
        return float(self.trace[-1, 0])


def iterate(
    problem: Problem,
    state: MixtureState,
    max_iterations: int,
    tolerance: float,
    history: bool = False,
    compiled: bool = False,
) -> list[list[Fit]]:
    """Fits by image, then in the order of ``state.mixing``.

    A fit has converged when its mean log-likelihood has moved by less than ``tolerance`` an
    iteration since the last check, and it is recorded as it stands then, whatever the rest of
    the batch does. The host looks only every CHECK_EVERY iterations. Finished fits leave the
    batch, unless the step is ``compiled``, when each new shape would cost a compilation.
    """
    images, fits = list(range(len(state.components.mean))), list(range(len(state.mixing)))
    records = {(image, fit): _Record([], []) for image in images for fit in fits}
    done: dict[tuple[int, int], Fit] = {}
    results = len(images), len(fits)
    iteration, step = 0, _compiled_step() if compiled else em_step
    while images:
        recent = []
        for _ in range(min(CHECK_EVERY, max_iterations - iteration)):
            iteration += 1
            last = iteration == max_iterations or (tolerance > 0 and iteration % CHECK_EVERY == 0)
            state = step(problem, state, compiled or history or last)
            recent.append(_summaries(state))
            for row, image in enumerate(images if history else ()):
                for column, fit in enumerate(fits):
                    records[image, fit].history.append(_probs(problem, state, column)[row].half())
        for column, fit in enumerate(fits):
            traces = torch.stack([summary[column] for summary in recent], 1).cpu()
            for row, image in enumerate(images):
                if (image, fit) in done:
                    continue
                record = records[image, fit]
                record.trace.append(traces[row])
                trace = torch.cat(record.trace)
                moves = trace[-CHECK_EVERY - 1 :, 0].diff().abs()
                converged = len(moves) > 1 and float(moves.mean()) < tolerance
                if converged or iteration == max_iterations:
                    first, size = sum(state.sizes[:column]), state.sizes[column]
                    own = (slice(row, row + 1), slice(first, first + size))
                    done[image, fit] = Fit(
                        state.components.map(itemgetter(own)),
                        _probs(problem, state, column)[row],
                        state.resp[column][row],
                        trace,
                        converged,
                        tuple(record.history),
                        iteration,
                    )
        rows = [r for r, image in enumerate(images) if any((image, f) not in done for f in fits)]
        columns = [c for c, fit in enumerate(fits) if any((i, fit) not in done for i in images)]
        if rows and compiled:
            continue
        if rows and (len(rows) < len(images) or len(columns) < len(fits)):
            problem, state = _keep(problem, state, rows, columns)
        images, fits = [images[row] for row in rows], [fits[column] for column in columns]
    return [[done[image, fit] for fit in range(results[1])] for image in range(results[0])]


@cache
def _compiled_step() -> Step:
    """torch compiles at most eight shapes of a function, and runs any further ones eagerly."""
    return torch.compile(em_step, dynamic=False)


@dataclass(frozen=True)
class _Record:
    trace: list[Tensor]
    history: list[Tensor]


def _probs(problem: Problem, state: MixtureState, column: int) -> Tensor:
    return (state.resp if problem.neighbourhood is None else state.mixing)[column]


def _summaries(state: MixtureState) -> list[Tensor]:
    """Each fit's row of the trace, as (B, 1 + 2K)."""
    assert state.log_likelihood is not None and state.shares is not None
    dof = state.components.dof
    dof = torch.full_like(state.shares, torch.inf) if dof is None else dof
    parts = (
        state.log_likelihood.split(1, 1),
        *(x.split(state.sizes, 1) for x in (state.shares, dof)),
    )
    return [torch.cat(row, 1) for row in zip(*parts, strict=True)]


def _keep(
    problem: Problem, state: MixtureState, rows: Sequence[int], columns: Sequence[int]
) -> tuple[Problem, MixtureState]:
    """The batch without the images and the fits that have all converged."""
    sizes, mixing = state.sizes, tuple(state.mixing[column] for column in columns)
    components = state.components.map(
        lambda x: torch.cat([x.split(sizes, 1)[c] for c in columns], 1)
    )
    if len(rows) < len(components.mean):
        images = torch.tensor(rows, device=components.mean.device)
        problem, components = problem.select(images), components.map(lambda x: x[images])
        mixing = tuple(p[images] for p in mixing)
    return problem, MixtureState(components, mixing)
