"""Times networks that no schedule was tuned on, as cpu_networks.py does. Do not study their profiles.

python benchmarks/cpu_unseen_networks.py --rounds 2 --seconds 0.1 --openvino
"""

import functools
from dataclasses import replace

import cpu_networks
import one_thread
from gpu_case import Case, f16
from gpu_networks import Network, image, of_timm, of_torchvision, of_transformers, text

NETWORKS = {
    "alexnet": Network(of_torchvision("alexnet"), image(), 1),
    "googlenet": Network(of_torchvision("googlenet", aux_logits=False, init_weights=False), image(), 1),
    "mnasnet": Network(of_torchvision("mnasnet1_0"), image(), 1),
    "efficientnet_v2_s": Network(of_torchvision("efficientnet_v2_s"), image(), 1),
    "xception": Network(of_timm("legacy_xception"), image(299), 1),
    "hrnet_w18_small": Network(of_timm("hrnet_w18_small"), image(), 1),
    "res2net50": Network(of_timm("res2net50_26w_4s"), image(), 1),
    "dla34": Network(of_timm("dla34"), image(), 1),
    "pvt_v2_b0": Network(of_timm("pvt_v2_b0"), image(), 1),
    "cait_xxs24": Network(of_timm("cait_xxs24_224"), image(), 1),
    "electra_small": Network(of_transformers("ElectraModel"), text(192)[:1], 1),
    "hubert": Network(of_transformers("HubertModel", num_hidden_layers=4), [f16(32000)], 1),
}


def case_of(name: str, network: Network) -> Case:
    inputs = [replace(given, shape=(1, *given.shape)) for given in network.inputs]
    return Case(name, "network", "held-out", network.module, inputs, network.exporter)


if __name__ == "__main__":
    makers = {name: functools.partial(cpu_networks.trials, case_of(name, each)) for name, each in NETWORKS.items()}
    one_thread.run(__doc__, makers, lambda _: "held-out")
