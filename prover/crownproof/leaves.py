"""The way from a domain's multipliers to the checker's leaf."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from crownproof_check.certificate import Leaf, Lines, Ray, Sparse, Step
from crownproof_check.network import Network
from crownproof_check.query import Constraint, Query

from .ascent import Duals
from .frontier import Domains
from .hints import ALPHA_SCALE, alphas, lambdas
from .lines import walked_lines
from .reduce import spread_duals
from .space import Space
from .steps import quantise, sparse_rows
from .tree import Ending

MULTIPLIER_BITS = 18
GAMMA_BITS = 8  # more than the others have, since cuts have large integer coefficients


def closing_leaves(space: Space, domains: Domains, duals: Duals | None = None) -> dict[int, Ending]:
    """The leaves, by row, that the multipliers still give when rounded, in the full net, less slack."""
    return rounded_leaves(space, domains, duals, 0)[0] if space.job.effort.lemmas else {}


def interval_leaf(network: Network, query: Query, atom: int) -> list[Step]:
    """For an atom on the outputs alone. A leaf that passes nothing on from them pays their own intervals."""
    at = [index for _, index in query.atoms[atom].terms]
    nothing = {network.output: Sparse(at, values=[0] * len(at))}
    return [*(Lines(k, 0) for k in network.curved), Leaf(Sparse([atom], values=[1]), lam=nothing)]


def interval_leaves(space: Space) -> dict[int, Ending]:
    """The leaves of the goals with an atom that the outputs' intervals refute, as a curve's range may."""
    query, boxes = space.job.rules.query, space.root.context.boxes
    last = len(boxes) - 1
    ends = [{last: end.rationals()} for end in (boxes[last].lower, boxes[last].upper)]
    leaves: dict[int, Ending] = {}
    for row, members in enumerate(space.problem.members):
        for number in space.problem.atoms[members].tolist():
            terms, constant, strict, _ = query.atoms[number]
            opposite = Constraint({v: -c for v, c in terms.items()}, -constant, not strict)
            if {layer for layer, _ in terms} == {last} and opposite.holds(*ends):
                leaves[row] = interval_leaf(space.job.rules.network, query, number)
    return leaves


def rounded_leaves(
    space: Space, domains: Domains, duals: Duals | None, least: float
) -> tuple[dict[int, Ending], Tensor, Tensor]:
    """The leaves whose margin exceeds `least`; and each row's margin, and its rounded mu."""
    problem = space.problem
    duals = spread_duals(space.duals(domains) if duals is None else duals, space.places, problem.net)
    region, order = space.in_full(domains)
    scale = min(max(MULTIPLIER_BITS - math.frexp(float(duals.mu.nan_to_num(0).sum(1).max()))[1], 0), 60)
    theta = torch.where(region.unstable, quantise(duals.theta, ALPHA_SCALE), quantise(duals.theta, scale))
    gamma = None if duals.gamma is None else quantise(duals.gamma, scale + GAMMA_BITS)
    duals = Duals(quantise(duals.mu, scale), theta, duals.sign, gamma, duals.cuts)
    result = duals.walk(region, final=True)
    loss, grids = space.slack(region).of(result, one_step=gamma is not None)
    if duals.cuts and gamma is not None:
        loss, grids = loss + gamma @ duals.cuts.loss, grids.expand(len(loss))
    rows = ((result.value - loss > least) & result.value.isfinite()).nonzero()[:, 0]

    mu, beta, order = duals.mu[rows], theta[rows], order[rows]
    mus = sparse_rows(mu > 0, mu, scale, problem.atoms)
    if region.ball and result.ball:
        mus = list(map(region.ball.weighed, mus, result.ball.kappa[rows, 0].tolist()))
    betas = sparse_rows((order != 0) & (beta > 0), beta, scale, order.abs() - 1)
    slopes = alphas(region, result, duals.slope(region), rows)
    gammas: Sequence[Sparse | None] = [None] * len(rows)
    lams: Sequence[dict[int, Sparse]] = [{}] * len(rows)
    if (
        gamma is not None and result.on_b is not None
    ):  # the checker's own lambda takes no account of phase bits
        gammas = sparse_rows(gamma[rows] > 0, gamma[rows], scale + GAMMA_BITS)
        lams = lambdas(result, region.unstable & (result.on_b != 0), region.net, rows, int(grids[0]))
    on_outputs = {n for n in problem.atoms.tolist() if not space.job.rules.query.atoms[n].on_inputs}
    listed = zip(rows.tolist(), mus, betas, slopes, lams, gammas, grids[rows].tolist(), strict=True)
    leaves = {
        row: (Ray if mu is None or on_outputs.isdisjoint(mu.at) else Leaf)(mu, beta, alpha, lam, gamma, grid)
        for row, mu, beta, alpha, lam, gamma, grid in listed
    }
    endings: dict[int, Ending] = {**leaves}
    if region.net.curved:
        lines = walked_lines(region, result, rows)
        endings = {row: [*steps, leaf] for (row, leaf), steps in zip(leaves.items(), lines, strict=True)}
    return endings, result.value - loss, duals.mu
