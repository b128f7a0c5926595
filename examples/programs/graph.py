"""Captures work in two streams as a CUDA graph with PyTorch, and replays it."""

import torch

counts = torch.zeros(4096, device="cuda")
side = torch.cuda.Stream()


def count_twice() -> None:
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        counts.add_(1)
    torch.cuda.current_stream().wait_stream(side)
    counts.add_(1)


# A kernel cannot be loaded during a capture, so each runs once before.
count_twice()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    count_twice()
for _ in range(4):
    graph.replay()
assert bool((counts == 10).all()), "a launch was lost or repeated"
print("counted to 10")
