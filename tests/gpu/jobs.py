"""What the GPU tests run in a job's subprocess. Their own process must never start CUDA."""

import gapfarm


def export_and_fill(station, bundle):
    """The fill is direct, since the bundle's own would run on the CPU."""
    import torch

    gapfarm.export(station, bundle, "TCN", params={"epochs": 2})
    assert torch.cuda.max_memory_reserved(), "it was not trained on the GPU"
    return gapfarm.fill(station, "TCN", params={"epochs": 2}).air_temp.to_numpy()
