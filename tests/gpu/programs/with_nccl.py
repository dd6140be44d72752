import torch
import torch.distributed as dist
from driver import enter_context, point

enter_context()
values = torch.ones(1024, device="cuda")
point("before")
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(values)
torch.cuda.synchronize()
point("after", result=values.tolist()[:4], reserved=torch.cuda.memory_reserved())
dist.destroy_process_group()
