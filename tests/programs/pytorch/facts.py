"""Jobs of unlike kinds, each beside PyTorch's own account of its tensors."""

import contextlib
import functools
import threading

import torch
from oracle import Outputs, note_uses, settings
from probe import free_bytes, point, refused, run_named, take
from torch import nn


def llama(dtype=torch.bfloat16, **options):
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes = {"hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 4}
    config = LlamaConfig(vocab_size=3000, num_attention_heads=8, **sizes, **options)
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(config, dtype=dtype)


def language_loss(model, length=256):
    """Its batch has as many tokens as the model is wide, so activations have weights' shapes."""
    ids = torch.ones(2, length, dtype=torch.long, device="cuda")
    return model(ids, labels=ids, use_cache=False).loss


def train(model, loss_of, middle, optimizer=None, uses=note_uses):
    """Uses are noted in the third step, and the fourth is watched operator by operator."""
    optimizer = optimizer or torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)

    def step(note=lambda name: None):
        loss = loss_of(model)
        note("after forward")
        loss.backward()
        note("after backward")
        optimizer.step()
        note("after step")
        optimizer.zero_grad()

    def in_the_middle(module, inputs, output):
        uses("in forward", model, optimizer)
        output = output[0] if isinstance(output, tuple) else output
        output.register_hook(lambda _: uses("in backward", model, optimizer))

    step()
    step()
    hook = middle.register_forward_hook(in_the_middle)
    step(lambda name: uses(name, model, optimizer))
    hook.remove()
    with Outputs(model) as outputs:
        step()
    outputs.report()


def with_dumps():
    settings["dumps"] = True


def plain_llama():
    model = llama()
    train(model, language_loss, model.model.layers[2])


def vit():
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 4}
    model = ViTForImageClassification(ViTConfig(num_attention_heads=6, image_size=96, **sizes))

    def loss_of(model):
        with torch.autocast("cuda", torch.bfloat16):
            return model(torch.zeros(8, 3, 96, 96, device="cuda")).logits.float().sum()

    train(model.cuda(), loss_of, model.vit.encoder.layer[2])


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width))
        self.gain = nn.Parameter(torch.ones(width, 32, 32, device="cuda"))

    def forward(self, x):
        return torch.relu(x + self.body(x) * self.gain)


def convnet():
    blocks = [Residual(128) for _ in range(4)]
    head = [nn.MaxPool2d(4), nn.Flatten(), nn.Linear(128 * 64, 100)]
    model = nn.Sequential(nn.Conv2d(3, 128, 3, padding=1), *blocks, *head).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def loss_of(model):
        images = torch.zeros(16, 3, 32, 32, device="cuda")
        return model(images.contiguous(memory_format=torch.channels_last)).sum()

    train(model, loss_of, blocks[2], optimizer)


class Adapter(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base = base.requires_grad_(False)
        self.down = nn.Linear(base.in_features, 64, bias=False)
        self.up = nn.Linear(64, base.out_features, bias=False)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x.float())).to(x.dtype)


def adapters():
    """As PEFT makes them: moved to the model's GPU and dtype, and then cast up through .data."""
    model = llama().requires_grad_(False)
    for layer in model.model.layers:
        for name, linear in list(layer.mlp.named_children())[:3]:
            setattr(layer.mlp, name, Adapter(linear).to("cuda", torch.bfloat16))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    model.lm_head.weight.data = model.lm_head.weight.data * 2 + 1
    train(model.train(), language_loss, model.model.norm)


def join_fake_group():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=4)


def fsdp1_uses(name, model, optimizer):
    flats = [handle.flat_param for handle in model._all_handles]
    grads = [flat.grad for flat in flats if flat.grad is not None]
    shards = [getattr(flat, "_saved_grad_shard", None) for flat in flats]
    sharded = {flat._local_shard.numel() for flat in flats}
    note_uses(
        name,
        model,
        optimizer,
        weights=[flat._local_shard for flat in flats] + list(model.buffers()),
        gradients=shards + [grad for grad in grads if grad.numel() in sharded],
        gathered_parameters=[flat._full_param_padded for flat in flats],
        unsharded_gradients=[grad for grad in grads if grad.numel() not in sharded],
    )


def fsdp1():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    join_fake_group()
    inner = llama()
    policy = ModuleWrapPolicy({type(inner.model.layers[0])})
    model = FullyShardedDataParallel(inner, auto_wrap_policy=policy, device_id=0)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, language_loss, inner.model.layers[2].module.mlp, optimizer, fsdp1_uses)
    with model.no_sync():
        for _ in range(2):
            language_loss(model).backward()
    fsdp1_uses("not synchronized", model, optimizer)


def fsdp2_uses(groups, name, model, optimizer):
    parameters = [parameter for group in groups for parameter in group.fsdp_params]
    whole = [getattr(parameter, "_unsharded_param", None) for parameter in parameters]
    contexts = {id(group.comm_ctx): group.comm_ctx for group in groups}.values()
    results = [group._all_gather_result for group in groups]
    results += [c.all_gather_state[0] for c in contexts if getattr(c, "all_gather_state", None)]
    note_uses(
        name,
        model,
        optimizer,
        weights=[parameter._sharded_param_data for parameter in parameters] + list(model.buffers()),
        gradients=[parameter.sharded_param.grad for parameter in parameters],
        gathered_parameters=[parameter.all_gather_outputs for parameter in parameters]
        + [result.all_gather_output for result in results if result],
        unsharded_gradients=[tensor.grad for tensor in whole if tensor is not None]
        + [parameter.unsharded_accumulated_grad for parameter in parameters]
        + [c.reduce_scatter_state[0] for c in contexts if getattr(c, "reduce_scatter_state", None)],
    )


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    join_fake_group()
    model = llama()
    modules = [fully_shard(module) for module in (*model.model.layers, model)]
    groups = [fully_shard.state(module)._fsdp_param_group for module in modules]
    uses = functools.partial(fsdp2_uses, groups)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, language_loss, model.model.layers[2].mlp, optimizer, uses)
    model.set_requires_gradient_sync(False)
    for _ in range(2):
        language_loss(model).backward()
    uses("not synchronized", model, optimizer)


def autocast_copies():
    """With its cache off, autocast casts the weights at every call, and the graph saves all."""
    model = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(3))).cuda()
    x, casts = torch.zeros(32, 1024, device="cuda", requires_grad=True), []

    def pack(tensor):
        casts.extend([tensor] if tensor.shape == (1024, 1024) else [])
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            for _ in range(5):
                x = model(x)
    note_uses("rolled out", model, None, weight_copies=casts)


@torch.no_grad()
def library_cache():
    model, cache = llama().eval(), None
    for length in 64, 1, 1:
        ids = torch.ones(8, length, dtype=torch.long, device="cuda")
        cache = model(ids, past_key_values=cache, use_cache=True).past_key_values
    note_uses("decoded", model, None, kv_cache=[(one.keys, one.values) for one in cache.layers])


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = nn.Linear(512, 512)
        self.past = torch.zeros(8, 8, 64, 64)

    def forward(self, x):
        self.past = torch.cat([self.past.cuda(), self.keys(x).view(8, 8, 1, 64)], 2)
        return self.past.mean(2).flatten(1)


@torch.no_grad()
def own_cache():
    model = nn.Sequential(*(Attention() for _ in range(4))).cuda()
    for step in range(6):
        x = torch.zeros(8, 512, device="cuda")
        if step == 5:
            model[2].keys.register_forward_hook(
                lambda *_: note_uses("decoding", model, None, kv_cache=[a.past for a in model])
            )
        x = model(x) + 1
    note_uses("decoded", model, None, kv_cache=[attention.past for attention in model])


def handmade():
    weights = nn.ParameterList()
    data = torch.zeros(1024, 1024, device="cuda")
    weights.extend(nn.Parameter(torch.zeros(512, 512, device="cuda")) for _ in range(4))
    optimizer = torch.optim.Adam(weights)
    for _ in range(3):
        optimizer.zero_grad()
        functools.reduce(torch.mm, weights, data.view(-1, 512)).sum().backward()
        optimizer.step()
    note_uses("trained", weights, optimizer)


def varying_lengths():
    """The last batch runs out in the third of the four layers."""
    model, ballast = llama(), []

    def fill(module, inputs, output):
        if output.shape[1] == 8192:
            torch.cuda.empty_cache()
            ballast.append(take(free_bytes() - (4 << 20)))

    def steps():
        for length in 96, 160, 128, 64, 8192:
            language_loss(model, length).backward()

    model.model.layers[2].mlp.act_fn.register_forward_hook(fill)
    point("failure", result=refused(steps))


class Hoarder(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 8000, bias=False)
        self.outputs = []

    def forward(self, x):
        self.outputs.append(self.head(x).float().softmax(-1).bfloat16())


@torch.no_grad()
def kept_outputs():
    model = Hoarder().cuda()

    def steps():
        while True:
            model(torch.zeros(4, 512, 64, device="cuda"))

    point("failure", result=refused(steps), kept=len(model.outputs), with_map=False)


class Plain(nn.Module):
    def forward(self, x):
        return x.exp()


class Fancy(nn.Module):
    def forward(self, x):
        return x.sin()


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(kind() for kind in [Plain, Fancy] * 4)
        self.stage = nn.ModuleDict({str(number): Plain() for number in (8, 9, 10)})
        self.heads = nn.ModuleDict({key: Plain() for key in ("482", "771", "902")})

    def forward(self, x):
        return [each(x) for each in [*self.layers, *self.stage.values(), *self.heads.values()]]


def mixed_layers():
    kept = Mixed()(torch.zeros(1024, device="cuda"))
    point("kept", with_map=False, addresses=[tensor.data_ptr() for tensor in kept])


def compiled_layers():
    x = torch.zeros(1024, device="cuda", requires_grad=True)
    parts = nn.Sequential(*(torch.compile(Plain(), backend="aot_eager") for _ in range(3)))
    kept = parts(x), torch.compile(Mixed(), backend="aot_eager")(x)[0]
    point("kept", with_map=False, addresses=[tensor.data_ptr() for tensor in kept])


def failed_resize():
    fixed = torch.from_dlpack(torch.empty(4, device="cuda"))
    with contextlib.suppress(RuntimeError):
        fixed.resize_(123, 1024)
    storage = torch.UntypedStorage(123 * 1024 * 4, device="cuda")
    point("kept", with_map=False, addresses=[storage.data_ptr()])


def unlike_views():
    views = [torch.empty(4 << 20, device="cuda")[:count] for count in (10, 1 << 18, 1000)]
    point("failure", result=refused(lambda: take(1 << 40)), count=len(views), with_map=False)


def failing_together():
    kept, together = take(8 << 20), threading.Barrier(2)

    def fail(size):
        together.wait()
        refused(lambda: take(size))

    threads = [threading.Thread(target=fail, args=(size << 40,)) for size in (1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    point("failure", with_map=False, size=kept.nbytes)


def impossible():
    point("failure", result=refused(lambda: torch.empty(10**6, 10**6, 3, device="cuda")))


def beside_the_cache():
    """For the settings under which each tensor is an allocation from the driver."""
    model = nn.Sequential(nn.Linear(64, 4096), nn.Tanh()).cuda()
    kept = model(torch.zeros(300, 64, device="cuda"))
    point("kept", with_map=False, shape=list(kept.shape))


if __name__ == "__main__":
    run_named(globals())
