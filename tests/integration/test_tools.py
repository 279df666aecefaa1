"""Real tools under `enable` and `convert`. Those marked `vision` need `make test-vision`."""

import copy

import pytest
import torch
from accelerate import Accelerator
from accelerate.utils import find_executable_batch_size
from captum.attr import LRP, DeepLift
from torch import nn
from torch.testing import assert_close

import torch_pool

import support
from support.calls import small_network, with_gradient

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("no_call_is_lost"),
]


def stock_and_enabled(run):
    """Both results, once it is known that our kernels ran for the second."""
    torch.manual_seed(1)
    expected = run()
    torch.manual_seed(1)
    with torch_pool.enable(), torch.profiler.profile() as profile:
        actual = run()
    assert any(event.name.startswith("torch_pool::") for event in profile.events())
    return actual, expected


@pytest.fixture(params=["enable", "convert"])
def both_ways(request):
    """Gives the results of `run(model)`, with torch_pool and without."""

    def results(run, model):
        if request.param == "enable":
            return stock_and_enabled(lambda: run(copy.deepcopy(model)))
        return run(torch_pool.convert(copy.deepcopy(model))), run(model)

    return results


def test_captum_deep_lift(both_ways):
    model = nn.Sequential(nn.MaxPool1d(2), nn.Flatten())
    input, baseline = torch.tensor([[[3.0, 1]]]), torch.tensor([[[0.0, 2]]])
    actual, expected = both_ways(lambda model: DeepLift(model).attribute(input, baseline), model)
    assert actual.tolist() == expected.tolist() == [[[1, 0]]]


def test_captum_lrp(both_ways):
    model, input = nn.Sequential(*small_network()).eval(), torch.randn(2, 1, 16, 16)
    assert_close(*both_ways(lambda model: LRP(model).attribute(input, target=(0, 0, 0)), model))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_quantization(both_ways):
    quantize_fx = pytest.importorskip("torch.ao.quantization.quantize_fx")
    if torch.backends.quantized.engine == "none":
        pytest.skip("this torch has no quantized kernels")
    input = torch.randn(2, 1, 16, 16)
    mapping = torch.ao.quantization.get_default_qconfig_mapping(torch.backends.quantized.engine)

    def quantized(model):
        prepared = quantize_fx.prepare_fx(model, mapping, (input,))
        prepared(input)
        graph = quantize_fx.convert_fx(prepared)
        return graph(input), len(graph.graph.nodes)

    assert_close(*both_ways(quantized, small_network().eval()))


@pytest.mark.skipif(not support.HAS_TORCHSCRIPT, reason="MONAI cannot be imported without it")
def test_monais_tensors_and_its_skeleton_loss():
    from monai.data import MetaTensor
    from monai.losses import SoftclDiceLoss

    logits, labels = torch.randn(1, 2, 12, 12, 12).double(), torch.rand(1, 2, 12, 12, 12).round()

    def run():
        leaf = logits.clone().requires_grad_()
        image = MetaTensor(leaf.softmax(1), meta={"name": "scan"})
        pooled = nn.functional.max_pool3d(image, 2)
        assert type(pooled) is MetaTensor and pooled.meta["name"] == "scan"
        return torch.autograd.grad(SoftclDiceLoss()(image, MetaTensor(labels.double())), leaf)

    assert_close(*stock_and_enabled(run))
    assert "max_pool3d" in str(torch_pool.profile(nn.MaxPool3d(2), MetaTensor(labels)))


@pytest.mark.vision
def test_torchvisions_tensors():
    from torchvision import tv_tensors

    image = tv_tensors.Image(torch.rand(2, 3, 16, 16))
    assert_close(*stock_and_enabled(lambda: nn.MaxPool2d(3, 2, 1)(image)))
    assert_close(*stock_and_enabled(lambda: nn.AvgPool2d(2)(image)))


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
def test_thop_counts_alike(both_ways):
    import thop

    model, inputs = small_network(), (torch.randn(1, 1, 16, 16),)
    actual, expected = both_ways(lambda model: thop.profile(model, inputs, verbose=False), model)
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
def test_all_but_the_global_average_of_inception_is_reached():
    import torchvision

    model = torchvision.models.inception_v3(init_weights=False).eval()
    with torch_pool.enable(), torch.no_grad(), torch.profiler.profile() as profile:
        model(torch.randn(1, 3, 139, 139))
    assert sum(event.name.startswith("torch_pool::") for event in profile.events()) == 13
