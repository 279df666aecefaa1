"""Real tools under `enable`. Those marked `vision` need torchvision: `make test-vision`."""

import pytest
import torch
from accelerate import Accelerator
from accelerate.utils import find_executable_batch_size
from captum.attr import LRP, DeepLift
from torch import nn
from torch.testing import assert_close

import torch_pool

from support.calls import small_network, with_gradient

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stock_and_enabled(run):
    """Both results, once it is known that our kernels ran for the second."""
    torch.manual_seed(1)
    expected = run()
    torch.manual_seed(1)
    with torch_pool.enable(), torch.profiler.profile() as profile:
        actual = run()
    assert any(event.name.startswith("torch_pool::") for event in profile.events())
    return actual, expected


def test_captum_deep_lift():
    model = nn.Sequential(nn.MaxPool1d(2), nn.Flatten())
    input, baseline = torch.tensor([[[3.0, 1]]]), torch.tensor([[[0.0, 2]]])
    actual, expected = stock_and_enabled(lambda: DeepLift(model).attribute(input, baseline))
    assert actual.tolist() == expected.tolist() == [[[1, 0]]]


def test_captum_lrp():
    model = nn.Sequential(*small_network()).eval()
    input = torch.randn(2, 1, 16, 16)
    assert_close(*stock_and_enabled(lambda: LRP(model).attribute(input, target=(0, 0, 0))))


def test_accelerate_trains_alike():
    def train():
        accelerator, model = Accelerator(cpu=True), small_network()
        model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1))
        for _ in range(3):
            optimizer.zero_grad()
            accelerator.backward(model(torch.randn(4, 1, 16, 16)).square().mean())
            optimizer.step()
        return model.state_dict()

    assert_close(*stock_and_enabled(train))


@pytest.mark.parametrize("library", [torch.nn.functional, torch_pool.functional])
def test_accelerate_finds_a_batch_size(library):
    @find_executable_batch_size(starting_batch_size=2)
    def run(batch_size):
        side = 2**24 if batch_size > 1 else 4
        library.max_pool2d(torch.zeros(1).expand(batch_size, 64, side, side), 2)
        return batch_size

    with torch_pool.enable():
        assert run() == 1


@pytest.mark.vision
def test_thop_counts_alike():
    import thop

    model, inputs = small_network(), (torch.randn(1, 1, 16, 16),)
    actual, expected = stock_and_enabled(lambda: thop.profile(model, inputs, verbose=False))
    assert actual == expected


@pytest.mark.vision
@pytest.mark.parametrize("name", ["resnet18", "poolformer_s12", "tf_inception_v3", "densenet121"])
def test_timm_with_checkpointing(name):
    import timm

    model, input = timm.create_model(name).double(), torch.randn(2, 3, 139, 139).double()
    if "inception" not in name:  # which has none
        model.set_grad_checkpointing()
    assert_close(*stock_and_enabled(lambda: with_gradient(model, input)))


@pytest.mark.vision
def test_every_pooling_of_inception_is_reached():
    import torchvision

    model = torchvision.models.inception_v3(init_weights=False).eval()
    with torch_pool.enable(), torch.no_grad(), torch.profiler.profile() as profile:
        model(torch.randn(1, 3, 139, 139))
    assert sum(event.name.startswith("torch_pool::") for event in profile.events()) == 14
