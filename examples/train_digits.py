"""Trains digits/model.onnx and writes its queries: python examples/train_digits.py

It needs scikit-learn, for its copy of the UCI optical digits (E. Alpaydin and C. Kaynak): 8 by 8 pixels,
each an integer from 0 to 16.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from writing import write_model, write_query

FOLDER = Path(__file__).parent / "digits"
HELD_OUT, NOISE = 300, 1.0

torch.manual_seed(0)
pixels, labels = (torch.tensor(part) for part in load_digits(return_X_y=True))
pixels = pixels.float()
linear = [torch.nn.Linear(64, 32), torch.nn.Linear(32, 32), torch.nn.Linear(32, 10)]
model = torch.nn.Sequential(linear[0], torch.nn.ReLU(), linear[1], torch.nn.ReLU(), linear[2])
optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)
for _ in range(1500):
    batch = torch.randint(HELD_OUT, len(pixels), (128,))
    noisy = pixels[batch] + NOISE * torch.randn(128, 64)
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(model(noisy), labels[batch]).backward()
    optimiser.step()

correct = (model(pixels[:HELD_OUT]).argmax(1) == labels[:HELD_OUT]).sum()
print(f"{correct} of {HELD_OUT} held-out digits are classified correctly")
write_model(FOLDER / "model.onnx", [(layer.weight.tolist(), layer.bias.tolist()) for layer in linear])

image, label = pixels[0].tolist(), int(labels[0])
wrong = " ".join(f"(>= Y_{other} Y_{label})" for other in range(10) if other != label)
for name, radius in (("robust", 1.5), ("fragile", 2.0)):
    box = [(max(pixel - radius, 0), min(pixel + radius, 16)) for pixel in image]
    comment = f"Can this {label} be misread if each pixel moves by up to {radius:g} of 16 grey levels?"
    write_query(FOLDER / f"{name}.vnnlib", comment, box, 10, f"(or {wrong})")
