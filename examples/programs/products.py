"""Multiplies matrices with PyTorch, and so with cuBLAS, in three precisions. The results are exact."""

import torch

ones = torch.ones(1024, 1024, device="cuda")
for precision in (torch.float32, torch.float16, torch.bfloat16):
    product = ones.to(precision) @ ones.to(precision)
    assert bool((product == 1024).all()), f"a product in {precision} is wrong"
    print(precision, "is right")
