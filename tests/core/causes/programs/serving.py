"""Inference: evaluation, generation and servers."""

import gc
import random
import threading

import torch
from models import Block, LanguageModel, mlp, rows, sgd, table, text, update
from rerun import lowered, next_step, steps, taken
from torch.nn.attention import SDPBackend, sdpa_kernel

MIB = 1 << 20


@torch.no_grad()
def evaluate():
    model, collected = LanguageModel(2, vocabulary=32_000).eval(), None
    for _ in steps(range(200)):
        logits = model(text(2, 1024))
        if taken("reduce-results"):
            logits = logits.argmax(-1)
        if taken("results-on-cpu"):
            logits = logits[:, :1, :1].cpu()  # all of them would take gigabytes of the host
        if collected is None:
            collected = logits
        else:
            collected = torch.cat((collected, logits))  # mark: collected


@torch.no_grad()
def read_book():
    model = LanguageModel(2).eval()
    with sdpa_kernel(
        SDPBackend.EFFICIENT_ATTENTION if taken("fused-attention") else SDPBackend.MATH
    ):
        model(text(1, 65_536))  # mark: whole-book


@torch.no_grad()
def embed(batch):
    model = LanguageModel(8).eval()
    model.encode(text(batch, 512))  # mark: embed


class CachingBlock(Block):
    keys = values = None

    def attend(self, query, key, value):
        self.keys = key if self.keys is None else torch.cat([self.keys, key], dim=2)
        self.values = value if self.values is None else torch.cat([self.values, value], dim=2)
        return super().attend(query, self.keys, self.values)


@torch.no_grad()
def generate(batch, new_tokens):
    model, tokens = LanguageModel(6, block=CachingBlock).eval(), text(batch, 16)
    for _ in steps(range(lowered(new_tokens, "fewer-tokens"))):
        tokens = model(tokens)[:, -1:].argmax(-1)
        torch.cuda.empty_cache()


class Request:
    def __init__(self, hidden):
        self.hidden, self.on_done = hidden, self.finish

    def finish(self):
        return self.hidden[:, -1].sum().item()


@torch.no_grad()
def answer_requests():
    """Parsing new prompts makes enough objects for the collector to run; known ones do not."""
    model, parsed = LanguageModel(1).eval(), {}
    for number in steps(range(400)):
        if number % 60 not in parsed:
            parsed[number] = [[word] for word in range(90)]
        Request(model.encode(text(16, 1024))).on_done()  # mark: request
        if taken("collect"):
            gc.collect()


@torch.no_grad()
def rerank():
    model, chance = mlp(2048, 4), random.Random(0)
    for number in steps(range(60)):
        is_large = number == 50 and not taken("cap-inputs")
        candidates = 600_000 if is_large else chance.randint(20_000, 30_000)
        model(rows(candidates, 2048)).sum(1).topk(10)  # mark: rerank


@torch.no_grad()
def caption_key_frames():
    """Five frames share a segment, and most segments keep one or two."""
    frames = [table(1024, 1024) for _ in range(1600)]  # mark: frames
    chance = random.Random(0)
    frames = [frame for frame in frames if chance.random() < 0.4]
    if taken("allocate-early"):  # or, as its text goes on, move them to the CPU
        frames = [frame.cpu() for frame in frames]
    torch.cuda.empty_cache()
    captioner = mlp(4096, 48)
    return [captioner(frame.cuda().view(-1, 4096)).argmax().item() for frame in frames]


def whiten_then_train():
    """The model is built while the cache still holds the segments of the whitening."""
    chunks = [table(400_000, 1024) for _ in range(4)]
    means = [chunk.mean(0).cpu() for chunk in chunks]
    heads = []
    while chunks:
        chunks.pop()
        heads.append(torch.nn.Embedding(220_000, 1024, device="cuda"))  # mark: heads
    heads, model = put_away(heads), mlp(1024, 2)
    samples = table(450_000, 1024)
    update(sgd(model), model(samples[:64] - means[0].cuda()).mean())


def capture(model, tokens, pool):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool):
        logits = model(tokens)  # mark: captured-forward
    return graph, tokens, logits


@torch.no_grad()
def start_engine(batches, cache_blocks=0):
    model = LanguageModel(2).eval()
    model(text(1, 256))
    cache_blocks = lowered(cache_blocks, "smaller-buffer")
    cache = [table(24 * 1024, 1024) for _ in range(cache_blocks)]  # mark: engine-cache
    pool = None
    if taken("fewer-graphs"):
        batches, pool = sorted(batches, reverse=True)[::2], torch.cuda.graph_pool_handle()
    graphs = [capture(model, text(batch, 256), pool) for batch in batches]
    return len(cache), len(graphs)


def train_graphed_then_eager():
    model, batch = mlp(2048, 36), rows(16_384, 2048)
    optimizer, graph = sgd(model), torch.cuda.CUDAGraph()
    update(optimizer, model(batch[:64]).mean())
    if taken("run-eagerly"):
        for count in (16_384, 15_000):
            update(optimizer, model(batch[:count]).mean())
        return
    with torch.cuda.graph(graph):
        model(batch).mean().backward()  # mark: graphed-step
        optimizer.step()
    for _ in range(10):
        graph.replay()
    update(optimizer, model(batch[:15_000]).mean())


def room(*fixes):
    spared = 1024 * MIB if taken("leave-room", *fixes) else 0
    return max(0, torch.cuda.mem_get_info()[0] - spared)


def before_first_use():
    if taken("empty-cache"):
        torch.cuda.empty_cache()
    next_step()


def warm_up(leave):
    """Makes the cache as large as it can get, so that no request waits for the driver."""
    torch.empty(torch.cuda.mem_get_info()[0] - leave * MIB, dtype=torch.uint8, device="cuda")


@torch.no_grad()
def serve_from_thread():
    model, batch, errors = mlp(4096, 8), rows(64, 4096), []
    warm_up(leave=5)
    before_first_use()

    def handle():
        try:
            model(batch)  # mark: handler
        except RuntimeError as error:
            errors.append(error)

    worker = threading.Thread(target=handle)
    worker.start()
    worker.join()
    if errors:
        raise errors[0]


@torch.no_grad()
def sample_on_full_card(kept, operator="sort"):
    """A cache of pages takes the whole card, and all but the share `kept` of it is freed again.
    Only then does the job need a kernel, or cuBLAS, for the first time."""
    scores = torch.zeros(64, 64).cuda()
    pages = [table(16 * 1024, 1024) for _ in range(room("smaller-buffer") // (64 * MIB))]
    pages += [table(256, 1024) for _ in range(room("smaller-buffer") // (2 * MIB) * 2)]
    del pages[: round(len(pages) * (1 - kept))]
    before_first_use()
    return scores.sort() if operator == "sort" else scores @ scores  # mark: first-use


@torch.no_grad()
def sample_among_survivors():
    scores, survivors = torch.zeros(64, 64).cuda(), []
    large = [table(16 * 1024, 1024) for _ in range(room() // (64 * MIB))]
    small = [table(256, 1024) for _ in range(room() // (2 * MIB) * 2)]
    while large:
        large.pop()
        survivors.append(table(10 * 1024, 1024))  # mark: survivor
    if taken("expandable-segments"):  # whose text asks for this too
        torch.cuda.empty_cache()
    before_first_use()
    return scores.sort(), small


@torch.no_grad()
def serve_on_streams():
    """cuBLAS gets a workspace for each stream, from PyTorch's allocator."""
    model = mlp(4096, 2)
    for _ in range(32):
        with torch.cuda.stream(torch.cuda.Stream()):
            model(rows(8, 4096))
    return len(mlp(4096, 120))


def put_away(modules):
    """The meta device stands in for the CPU, where gigabytes would take long."""
    return [module.to("meta") for module in modules] if taken("allocate-early") else modules
