"""Fast operations. Each module defines one in plain PyTorch; `cpu/` holds the fused versions."""
