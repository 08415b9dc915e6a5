"""Cross-validation of a penalised fit over alpha, tau and the truncation, in the problem's units."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._results.penalized import CrossValidation
from .folds import Split
from .penalized_problem import PENALTIES, Alphas, Problem

RULES = {"min": 0, "1se": 1}
# In robust scales, from no truncation down.
_TRUNCATIONS = (math.inf, 4.0, 2.5, 1.75)
# Past this many rows times columns, taus are compared on every fourth alpha.
_LARGE = 1e6
# Differences under this share are rounding, which must never decide a choice.
_TIE = 1e-7
# Standard errors by which a higher tau must win: for the first step, for later ones, and past gross errors.
_CLIMB = (0.5, 0.0)
_CERTAIN = 3.0


class Rung(NamedTuple):
    """The folds' paths at one tau."""

    tau: float
    alphas: np.ndarray
    scores: np.ndarray
    standard_errors: np.ndarray
    chosen: int
    selection_frequency: np.ndarray
    """At the chosen alpha."""
    residuals: np.ndarray
    """Held out, at the alpha of least score."""
    classical: float
    tuning_free: float
    """The thresholds that those two rules give for `residuals`."""


def huber_loss(residuals: np.ndarray, tau: float) -> np.ndarray:
    """Return the loss of each residual."""
    scores = np.minimum(np.maximum(residuals, -tau), tau)
    return scores * (residuals - 0.5 * scores)


def _first_least(scores: np.ndarray) -> int:
    """Return the position of the least score, or of the first that only rounding sets apart from it."""
    least = scores.min()
    return int(np.argmax(scores <= least + 1e-9 * min(abs(least), scores[0] - least + 1e-3 * abs(least))))


def _middle_of_valley(scores: np.ndarray, best: int, depth: float) -> int:
    """Return the middle of the run of scores around `best` that exceed it by at most this share."""
    walls = np.flatnonzero(np.r_[True, scores > scores[best] * (1 + depth), True]) - 1
    return int(walls[walls < best].max() + walls[walls > best].min() + 1) // 2 if best > 0 else 0


class Search:
    """Chooses among fits by the residuals of held-out rows."""

    def __init__(
        self, problem: Problem, splits: list[Split], alphas: Alphas, rule: str, report: Callable[[int], None]
    ) -> None:
        self.problem = problem
        self.core = problem.core
        self.alphas = alphas
        self.rule = rule
        self.report = report
        self.rungs: list[Rung] = []
        self.truncations: tuple[np.ndarray, np.ndarray] | None = None
        self.stride = 1
        """Rungs use every this-many-th alpha of a grid."""
        self.core.split(splits)
        given = problem.data.weights
        tested = np.concatenate([split.test for split in splits])
        weights = np.ones(len(tested)) if given is None else given[tested]
        self.starts = np.cumsum([0] + [len(split.test) for split in splits[:-1]])
        # The core's losses are weighted by each row's share of all the weight.
        self.tested_share = weights.sum() / (len(problem.data.y) if given is None else given.sum())
        self.weights = weights / weights.sum()
        self.fold_weights = np.add.reduceat(self.weights, self.starts)

    def _walk_alphas(self, tau: float) -> tuple[np.ndarray, np.ndarray]:
        """Return alphas and the folds' losses. A grid ends once it is clearly past its minimum."""
        if self.alphas.values is not None:
            alphas = self.alphas.values / self.problem.unit
            return alphas, self.core.extend(tau, alphas, True)[0]
        size, is_default = self.alphas.size, self.alphas.ratio is None
        step = math.log(self.alphas.ratio or self.problem.default_ratio) / max(size - 1, 1) * self.stride
        size = math.ceil(size / self.stride)
        # The default grid goes on for as long as the loss falls fast, as it does when there is little noise.
        longest = 4 * size if is_default and size > 1 else size
        grid = self.core.top_alpha(tau) * np.exp(step * np.arange(longest))
        margin = math.ceil(-0.45 / step)
        end = min(size, max(int(np.sum(grid > self._likely_end(tau))), margin + 1)) if is_default else size
        losses, sizes = self.core.extend(tau, grid[:end], True)
        while end < longest and self._may_improve(
            losses.sum(axis=0), sizes.mean(axis=0), margin, end >= size
        ):
            stop = min(end + margin, size if end < size else longest)
            more_losses, more_sizes = self.core.extend(tau, grid[end:stop], False)
            losses, sizes, end = np.hstack([losses, more_losses]), np.hstack([sizes, more_sizes]), stop
        return grid[:end], losses

    def _likely_end(self, tau: float) -> float:
        """Guess an alpha a little past the best, to save restarting the folds' solvers."""
        if not self.rungs:
            return (
                0.2
                * min(tau, 1.0)
                / math.sqrt(self.problem.n)
                * math.log(self.problem.data.X.shape[1] + 1)
                / 2
            )
        near = self.rungs[-1]
        return 0.55 * float(near.alphas[_first_least(near.scores)]) * min(tau / near.tau, 1.0)

    def _may_improve(self, scores: np.ndarray, sizes: np.ndarray, margin: int, past_grid: bool) -> bool:
        if past_grid:
            return bool(0 < scores[-1] < 0.97 * scores[max(-margin - 1, -len(scores))])
        best = _first_least(scores)
        columns = self.problem.data.X.shape[1]
        # A flat stretch with the same columns selected says nothing of what lies beyond it.
        crowded = sizes[-1] >= min(1.25 * sizes[best] + 4, columns, 0.5 * self.problem.n)
        return len(scores) - 1 - best < margin or not crowded

    def rung(self, tau: float) -> Rung:
        """Cross-validate alpha at one tau, by the held-out loss at that tau."""
        alphas, losses = self._walk_alphas(tau)
        best = chosen = _first_least(losses.sum(axis=0))
        residuals, selected = self.core.held_out(best)
        folds = len(self.fold_weights)
        classical, tuning_free = self.core.thresholds(residuals, self.weights, len(selected) / folds)

        # An outlier adds the same to its fold's loss at every alpha, so its size must not count as error.
        reach = max(tau, 3 * classical)
        level = np.add.reduceat(self.weights * huber_loss(residuals.clip(-reach, reach), tau), self.starts)
        by_fold = ((losses - losses[:, [best]]) / self.tested_share + level[:, None]) / self.fold_weights[
            :, None
        ]
        scores = self.fold_weights @ by_fold
        errors = np.sqrt(self.fold_weights @ (by_fold - scores) ** 2 / max(folds - 1, 1))
        if self.rule == "1se":
            chosen = int(np.argmax(scores <= scores[best] + errors[best]))
        elif self.problem.penalty.kind != PENALTIES["l1"]:
            # SCAD's and MCP's curves have a flat floor, whose least point is noise and may lie by a jump.
            chosen = _middle_of_valley(scores, best, min(12 / self.problem.n, 0.15))
        if chosen != best:
            selected = self.core.held_out(chosen)[1]
        frequency = np.bincount(selected, minlength=self.problem.data.X.shape[1]) / folds
        self.rungs.append(
            Rung(tau, alphas, scores, errors, chosen, frequency, residuals, classical, tuning_free)
        )
        self.report(1)
        return self.rungs[-1]

    def _row_losses(self, rung: Rung, tau: float) -> np.ndarray:
        """Return held-out losses about their own location, since the mean step will replace the intercept."""
        return huber_loss(rung.residuals - self.core.location(rung.residuals, self.weights, tau), tau)

    def _advantage(self, losses: np.ndarray, rival: np.ndarray) -> float:
        """Return by how many standard errors `losses` lie below the rival's."""
        gains = rival - losses
        mean = self.weights @ gains
        error = math.sqrt(self.weights @ (gains - mean) ** 2 / self.problem.n)
        return float(mean / error) if error > _TIE * (self.weights @ np.minimum(losses, rival)) > 0 else 0.0

    def _common_tau(self, rungs: list[Rung]) -> float:
        """Return the threshold of the one loss by which different fits are compared."""
        return min(rung.tuning_free if self.problem.mostly_tied else rung.classical for rung in rungs)

    def _scores(self, rungs: list[Rung]) -> np.ndarray:
        """Return each rung's common loss, with the outliers' constant capped."""
        tau = self._common_tau(rungs)
        losses = [self._row_losses(rung, tau) for rung in rungs]
        scores = np.array([self.weights @ (own - losses[0]) for own in losses])
        best = int(scores.argmin())
        return scores - scores[best] + self.weights @ np.minimum(losses[best], 2.5 * tau**2)

    def choose_truncation(self) -> None:
        """Truncate the problem as far as the held-out loss gains by it, and keep only that rung."""
        tried: list[Rung] = []
        for scales in _TRUNCATIONS:
            if len(tried) > 2 and _first_least(self._scores(tried)) < len(tried) - 1:
                break
            self.core.truncate(scales)
            tried.append(self.rung(self.problem.tau_without_folds(self.alphas)))
        scores = self._scores(tried)
        best = _first_least(scores)
        tau = self._common_tau(tried)
        if self._advantage(self._row_losses(tried[best], tau), self._row_losses(tried[0], tau)) < 1.5:
            best = 0
        if best != len(tried) - 1:
            self.core.truncate(_TRUNCATIONS[best])
        self.truncations = np.array(_TRUNCATIONS[: len(tried)]), scores
        self.rungs = [tried[best]]

    def coarsen(self) -> None:
        """On a large problem, compare the rungs to come on fewer alphas."""
        if self.alphas.values is None and self.alphas.size >= 40:
            self.stride = 4 if self.problem.n * self.problem.data.X.shape[1] >= _LARGE else 1

    def refine(self, rung: Rung) -> Rung:
        """Return the rung on all of its alphas."""
        if self.stride == 1:
            return rung
        self.stride = 1
        self.rungs = [*(other for other in self.rungs if other is not rung), rung]
        self.rung(rung.tau)
        del self.rungs[-2]
        return self.rungs[-1]

    def first_rung(self) -> Rung:
        """Return the rung at the tau that needs no folds."""
        return self.rungs[0] if self.rungs else self.rung(self.problem.tau_without_folds(self.alphas))

    def follow_rule(self, tuning_free: bool, slack: float = 1.25) -> Rung:
        """Move tau until it is about what the rule gives for the held-out residuals."""
        rung = self.first_rung()
        for _ in range(6):
            wanted = rung.tuning_free if tuning_free else rung.classical
            if 1 / slack < wanted / rung.tau < slack:
                break
            rung = self.rung(wanted)
        return rung

    def choose_tau(self) -> Rung:
        """Take the best of a short ladder by a robust loss, unless a higher rung is less biased."""
        if self.problem.mostly_tied:
            return self.follow_rule(tuning_free=True)
        middle = self.follow_rule(tuning_free=False, slack=1.6)
        ladder = [middle, self.rung(middle.tau / 2.5), self.rung(middle.tau * 2.5)]
        if middle.tuning_free > 4 * middle.tau:
            self.rung(middle.tuning_free)
        best = ladder[_first_least(self._scores(ladder))]
        return self._climb(best)

    def _climb(self, best: Rung) -> Rung:
        """Raise tau while higher rungs predict better by their own loss.

        Under skewed noise of varying spread a robust loss favours the bulk however large n is. Otherwise all
        rungs estimate the same slopes, and a higher one wins only by chance: the first step needs evidence.
        """
        top = max(self.rungs, key=lambda rung: rung.tau)
        needed = _CLIMB[0]
        while best is not top:
            # Rows that stay outside as tau rises are gross errors, where a chance win costs dearly.
            sizes = np.abs(best.residuals)
            outside = [self.weights @ (sizes > multiple * best.tau) for multiple in (1.0, 6.0)]
            evidence = self._beats(top, best)
            if outside[1] > 0.6 * outside[0] * (1 + _TIE) and evidence < _CERTAIN:
                break
            higher = min((rung for rung in self.rungs if rung.tau > best.tau), key=lambda rung: rung.tau)
            step = 2.5 if evidence < 2 * _CERTAIN else 6.0
            if higher.tau > 1.6 * step * best.tau:
                higher = self.rung(step * best.tau)
            if max(evidence, self._beats(higher, best)) <= needed:
                break
            best, needed = higher, _CLIMB[1]
        return best

    def _beats(self, higher: Rung, lower: Rung) -> float:
        return self._advantage(self._row_losses(higher, higher.tau), self._row_losses(lower, higher.tau))

    def follow_paper(self) -> Rung:
        """Try the paper's multiples of its tau and alpha, by mean absolute held-out error."""
        tau, alpha = self.problem.paper_levels()
        multiples = np.array([1.5, 1.0, 0.5])
        if self.alphas.values is None:
            self.alphas = Alphas(multiples * alpha * self.problem.unit, 3)
        self.rungs = []
        errors = []
        for multiple in multiples:
            rung = self.rung(multiple * tau)
            errors.append([self.weights @ np.abs(self.core.held_out(k)[0]) for k in range(len(rung.alphas))])
            if self.rule == "min":
                chosen = _first_least(np.array(errors[-1]))
                counts = np.bincount(self.core.held_out(chosen)[1], minlength=len(rung.selection_frequency))
                self.rungs[-1] = rung._replace(chosen=chosen, selection_frequency=counts / len(self.starts))
        return self.rungs[_first_least(np.min(errors, axis=1))]

    def describe(self, chosen: Rung) -> CrossValidation:
        """Return what was seen, in the units of y."""
        unit = self.problem.unit
        rungs = sorted(self.rungs, key=lambda rung: -rung.tau)
        alphas = chosen.alphas * unit if self.alphas.values is None else self.alphas.values
        return CrossValidation(
            (alphas, chosen.scores * unit * unit, chosen.standard_errors * unit * unit),
            chosen.chosen,
            self.rule,
            len(self.starts),
            (np.array([rung.tau * unit for rung in rungs]), self._scores(rungs) * unit * unit),
            self.truncations and (self.truncations[0], self.truncations[1] * unit * unit),
        )
