"""Dumps models of transformers and FSDP, and prints what PyTorch says each storage is."""

import json

import torch
import torch.distributed as dist
from marks import cutrace
from probe import refused, run_named
from torch import nn


def addresses(tensors):
    plain = [getattr(tensor, "_local_tensor", tensor) for tensor in tensors if tensor is not None]
    return sorted({tensor.untyped_storage().data_ptr() for tensor in plain if tensor.is_cuda} - {0})


def say(name, **roles):
    print(json.dumps({"name": name, **{role: addresses(roles[role]) for role in roles}}))


def state_of(optimizer):
    return [tensor for state in optimizer.state.values() for tensor in state.values()]


def llama(**sizes):
    from transformers import AutoModelForCausalLM, LlamaConfig

    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(LlamaConfig(**sizes), dtype=torch.bfloat16)


def training(is_full_size=False):
    """Runs out of memory in the middle of its second forward pass, with a KV cache alive."""
    small = {"hidden_size": 512, "intermediate_size": 1376, "num_hidden_layers": 8}
    model = llama() if is_full_size else llama(num_attention_heads=8, vocab_size=1000, **small)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    tokens = torch.zeros(1, 16, dtype=torch.long, device="cuda")
    model(tokens, labels=tokens, use_cache=False).loss.backward()
    optimizer.step()
    with torch.no_grad():
        cache = model(tokens, use_cache=True).past_key_values
    say(
        "training",
        parameter=model.parameters(),
        buffer=model.buffers(),
        gradient=[parameter.grad for parameter in model.parameters()],
        optimizer_state=state_of(optimizer),
        kv_cache=[tensor for layer in cache.layers for tensor in (layer.keys, layer.values)],
    )
    tokens = torch.zeros(4 if is_full_size else 24, 2048, dtype=torch.long, device="cuda")
    refused(lambda: model(tokens, labels=tokens, use_cache=False))


def sharded(version):
    """Dumps inside the backward pass of the first layer, and again after the step."""
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    layers = [nn.Linear(1024, 1024, bias=False, device="cuda") for _ in range(3)]
    model = nn.Sequential(*layers)
    if version == 1:
        model = FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy([nn.Linear]))
    else:
        for module in (*layers, model):
            fully_shard(module)
    shards = [parameter.detach() for parameter in model.parameters()]
    shard_addresses = addresses(shards)
    del shards
    optimizer = torch.optim.Adam(model.parameters())

    def look(whole):
        say("backward", gathered=[whole], unsharded=[whole.grad])
        cutrace.dump()

    def watch(module, inputs):
        whole = module._flat_param if version == 1 else module.weight
        handles.append(whole.register_post_accumulate_grad_hook(look))

    handles = []
    layers[0].register_forward_pre_hook(watch)
    model(torch.zeros(8, 1024, device="cuda")).sum().backward()
    optimizer.step()
    print(json.dumps({"name": "shards", "parameter": shard_addresses}))
    gradients = [parameter.grad for parameter in model.parameters()]
    say(
        "step",
        parameter=model.parameters(),
        gradient=gradients,
        optimizer_state=state_of(optimizer),
    )
    del gradients
    cutrace.dump()
    dist.destroy_process_group()


if __name__ == "__main__":
    run_named(globals())
