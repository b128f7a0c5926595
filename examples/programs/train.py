"""Trains a small transformer with PyTorch. With a number of steps, it also prints a step's median seconds."""

import statistics
import sys
import time

import torch

torch.manual_seed(1)
layer = torch.nn.TransformerEncoderLayer(d_model=128, nhead=4, dim_feedforward=512, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, num_layers=2).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 64, 128).pin_memory()
target = torch.randn(8, 64, 128).cuda()

is_timed = len(sys.argv) > 1
seconds = []
for step in range(int(sys.argv[1]) if is_timed else 3):
    start = time.perf_counter()
    optimiser.zero_grad()
    loss = torch.nn.functional.mse_loss(model(batch.cuda(non_blocking=True)), target)
    loss.backward()
    optimiser.step()
    value = loss.item()
    seconds.append(time.perf_counter() - start)
    if not is_timed:
        print(f"step {step}: loss {value:.3f}")
if is_timed:
    print(statistics.median(seconds))
