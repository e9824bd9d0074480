from dataclasses import fields, replace

import torch

from crownproof.frontier import Domains, Frontier

ROW_BYTES = 8 * len(fields(Domains))


def domains(nodes, depth):
    return replace(Domains(*[nodes] * len(fields(Domains))), depth=depth, bound=(nodes * 7919 % 101).double())


def test_the_worst_come_first():
    nodes = torch.arange(101)
    frontier = Frontier(domains(nodes, nodes * 0), 10_000 * ROW_BYTES)
    assert sorted(frontier.pop(10).bound.tolist()) == list(range(10))
    assert (len(frontier), frontier.worst_bound) == (91, 10)


def test_a_tree_far_wider_than_the_cap_is_walked_within_it():
    frontier, seen, largest = Frontier(domains(torch.tensor([1]), torch.tensor([0])), 500 * ROW_BYTES), [], 0
    while frontier:
        batch = frontier.pop(64)
        seen += batch.node.tolist()
        batch = batch[batch.depth < 13]
        frontier.push(domains(torch.cat([2 * batch.node, 2 * batch.node + 1]), batch.depth.repeat(2) + 1))
        largest = max(largest, len(frontier))
    assert sorted(seen) == list(range(1, 2**14))
    assert largest <= 500
