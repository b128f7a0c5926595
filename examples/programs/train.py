"""Trains a small transformer with PyTorch.

With --timed, it takes as many steps as each line of its input says, and answers with a step's mean seconds.
"""

import sys
import time

import torch

torch.manual_seed(1)
layer = torch.nn.TransformerEncoderLayer(d_model=128, nhead=4, dim_feedforward=512, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, num_layers=2).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 64, 128).pin_memory()
target = torch.randn(8, 64, 128).cuda()


def step() -> float:
    optimiser.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch.cuda(non_blocking=True)), target)
    loss.backward()
    optimiser.step()
    return float(loss.item())


if sys.argv[1:] == ["--timed"]:
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        print((time.perf_counter() - start) / int(line), flush=True)
else:
    for number in range(3):
        print(f"step {number}: loss {step():.3f}")
