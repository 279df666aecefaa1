"""Two gloo processes on the loopback interface."""

import copy
import os
import sys

import torch
import torch.distributed as dist
from torch.testing import assert_close

import torch_pool
from torch_pool import functional

from support.calls import CALLS, example, small_network, with_gradient


def check_data_parallel(rank):
    stock, batch = small_network(), torch.randn(4, 1, 16, 16)
    parallel = torch.nn.parallel.DistributedDataParallel(torch_pool.convert(copy.deepcopy(stock)))
    for model, input in ((stock, batch), (parallel, batch.chunk(2)[rank])):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(input).square().mean().backward()
            optimizer.step()
    assert_close(parallel.module.state_dict(), stock.state_dict())


def check_sharded():
    from torch.distributed.tensor import (
        DTensor,
        Partial,
        Replicate,
        Shard,
        distribute_tensor,
        init_device_mesh,
    )
    from torch.distributed.tensor.debug import CommDebugMode

    mesh = init_device_mesh("cpu", (2,))
    for name in CALLS:
        function, input = example(name, batch=3)
        expected = with_gradient(function, input)
        for placement in (Shard(0), Shard(input.dim() - 1), Replicate()):
            sharded = distribute_tensor(input.detach(), mesh, [placement]).requires_grad_()
            with CommDebugMode() as traffic:
                output = function(sharded)
                (gradient,) = torch.autograd.grad(output, sharded, 2 * output.detach())
            if placement == Shard(0):
                assert traffic.get_total_counts() == 0 and output.placements == (placement,), name
            assert_close((output.full_tensor(), gradient.full_tensor()), expected, msg=name)

    input, mask = torch.randn(1, 3, 6, 6), torch.rand(3, 6, 6) < 0.7
    for placement in (Shard(0), Shard(1)):  # the first leaves one rank nothing
        results = functional.max_pool2d(
            distribute_tensor(input, mesh, [placement]), 2, mask=mask, return_indices=True
        )
        assert_close(
            [r.full_tensor() for r in results],
            functional.max_pool2d(input, 2, mask=mask, return_indices=True),
        )
    halves = DTensor.from_local(input / 2, mesh, [Partial()])
    assert_close(functional.max_pool2d(halves, 2).full_tensor(), functional.max_pool2d(input, 2))

    def average(x):
        return functional.avg_pool2d(x, 3, 2, 1, mask=mask)

    part = (input * (0.25 + dist.get_rank() / 2)).requires_grad_()
    with CommDebugMode() as traffic:
        output = average(DTensor.from_local(part, mesh, [Partial()]))
    assert traffic.get_total_counts() == 0 and output.placements == (Partial(),)
    whole = output.full_tensor()
    assert_close(
        (whole, *torch.autograd.grad(whole.square().sum(), part)), with_gradient(average, input)
    )


def worker(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    torch.manual_seed(0)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    check_data_parallel(rank)
    check_sharded()
    dist.destroy_process_group()


def test_data_parallel_and_sharded_tensors(tmp_path):
    torch.multiprocessing.spawn(worker, (tmp_path / "store",), nprocs=2)
