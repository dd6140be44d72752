"""A batch that trains with SGD fails with Adam, which keeps two moments for every weight."""

import sys

import torch
from torch import nn


def vgg16(classes):
    layers, width = [], 3
    for wider, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            layers += [nn.Conv2d(width, wider, 3, padding=1), nn.ReLU(inplace=True)]
            width = wider
        layers.append(nn.MaxPool2d(2))
    layers.append(nn.Flatten())
    for inputs in (512 * 7 * 7, 4096):
        layers += [nn.Linear(inputs, 4096), nn.ReLU(inplace=True), nn.Dropout()]
    return nn.Sequential(*layers, nn.Linear(4096, classes))


def batches(count):
    for _ in range(count):
        yield torch.empty(8, 3, 224, 224).cuda(), torch.randint(12, (8,)).cuda()


@torch.no_grad()
def accuracy(model):
    model.eval()
    return sum((model(x).argmax(1) == y).sum().item() for x, y in batches(3)) / 24


def main():
    with torch.device("cuda"):
        model = vgg16(12)
    if "--fixed" in sys.argv:
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
    else:
        optimizer = torch.optim.Adam(model.parameters())
    print("before training:", accuracy(model))
    for epoch in range(2):
        model.train()
        for images, labels in batches(5):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
        print(epoch, accuracy(model))


if __name__ == "__main__":
    main()
