"""`transfer` writes the weights files of nnabla and MegEngine, and those frameworks load them."""

import runpy

import numpy as np
import pytest

from graphconv.cli import main
from tests.support import TWINS, twin_io


@pytest.mark.needs("nnabla")
@pytest.mark.parametrize("suffix", [".h5", ".protobuf"])
def test_nnabla_loads_its_parameters(suffix, tmp_path):
    import nnabla as nn
    from nnabla.utils.nnp_graph import NnpLoader

    port, out = TWINS / "resnet/faults/weights_swapped.nnp", tmp_path / f"weights{suffix}"
    assert main(["transfer", str(TWINS / "resnet/megengine.mge"), str(port), str(out)]) == 0
    loader = NnpLoader(str(port))
    network = loader.get_network(loader.get_network_names()[0], batch_size=2)
    with nn.parameter_scope("", {}):
        nn.load_parameters(str(out))
        loaded, learnt = nn.get_parameters(grad_only=False), nn.get_parameters()
    assert sorted(loaded.keys() - learnt.keys()) == sorted(key for key in loaded if key.endswith(("/mean", "/var")))
    for name, parameter in network.proto_network.parameters.items():
        parameter.variable_instance.d = loaded[name].d
    (x,), (y,), ((given,), (wanted,)) = network.inputs.values(), network.outputs.values(), twin_io("resnet")
    x.d = given
    y.forward()
    np.testing.assert_allclose(y.d, wanted, atol=1e-4)


@pytest.mark.needs("megengine")
@pytest.mark.parametrize("port", ["resnet/megengine.tm", "resnet/faults/weights_swapped.mge", "mobile/megengine.mge"])
def test_megengine_loads_its_state_dict(port, tmp_path):
    import megengine

    twin, out = port.partition("/")[0], tmp_path / "weights.pkl"
    assert main(["transfer", str(TWINS / twin / "nnabla.nnp"), str(TWINS / port), str(out)]) == 0
    net = runpy.run_path(str(TWINS / "make/megengine_nets.py"))["NETS"][twin]()
    net.load_state_dict(megengine.load(str(out)))
    net.eval()
    (x,), (wanted,) = twin_io(twin)
    np.testing.assert_allclose(net(megengine.Tensor(x)).numpy(), wanted, atol=1e-4)
