"""How many domains to bound at once."""

import torch

from .space import Space

CPU_COST, CPU_SIZES = 2**28, (64, 512)  # products in one walk of a batch; and its least and greatest size
DEVICE_SHARE, DEVICE_SIZE = 0.5, 2**16  # of the free memory; and the greatest size
LIVE_VECTORS = 40  # for each domain, while it is bounded


def batch_size(space: Space) -> int:
    """On a CPU, enough to hide Python and few enough for the cache. On a GPU, what its memory holds."""
    if space.job.device.type == "cpu":
        cost = space.net.weight_count + 200 * space.net.hidden + 1
        return min(max(CPU_COST // cost, CPU_SIZES[0]), CPU_SIZES[1])
    device = space.job.device
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return fitting_size(space, torch.cuda.mem_get_info(device)[0] + cached)


def fitting_size(space: Space, free_bytes: int) -> int:
    full = space.problem.net
    vectors = LIVE_VECTORS
    if space.by_input:  # two forms for each neuron of a layer, each with its coefficients
        vectors += 8 * max((span.stop - span.start for span in full.spans.values()), default=0)
    entries = vectors * (full.hidden + len(full.like) + len(space.cuts or ()))
    return min(max(int(DEVICE_SHARE * free_bytes) // (entries * full.like.element_size()), 1), DEVICE_SIZE)
