"""Fast operations. Each module defines one in plain PyTorch; `cpu/` and `gpu/` hold the fused versions."""
