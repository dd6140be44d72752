"""The demo calls eval() but not no_grad(), so inference records a graph for each image."""

import sys

import torch
from torch import nn
from transformers import ResNetConfig, ResNetModel


class Searcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = ResNetModel(ResNetConfig())
        self.identity = nn.Linear(2048, 256)

    def forward(self, image):
        features = self.backbone(image).last_hidden_state
        regions = features.flatten(2).mT[0, :300]
        return nn.functional.normalize(self.identity(regions))


def read_image(height, width):
    return torch.empty(1, 3, height, width).cuda()


def search(model):
    query = model(read_image(900, 1500))[0]
    for height, width in ((900, 1200), (844, 1500), (900, 1500), (900, 1350)):
        people = model(read_image(height, width))
        similarity = people @ query
        print("best match:", similarity.max().item())


def main():
    with torch.device("cuda"):
        model = Searcher()
    model.eval()
    with torch.set_grad_enabled("--fixed" not in sys.argv):
        search(model)


if __name__ == "__main__":
    main()
