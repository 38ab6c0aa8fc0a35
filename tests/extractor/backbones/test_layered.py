import numpy as np
import pytest
import torch

from extractor.backbones.backbone import Backbone
from extractor.backbones.loading import network_of
from extractor.backbones.networks import Embedder
from extractor.backbones.spec import BackboneChoice
from extractor.photos.decoding import decode
from hallucinator import Evidence, Model
from tests.helpers import picture


@pytest.fixture(scope="module", params=["fast", "balanced", "best"])
def model(request):
    return Model.pretrained(request.param)


def test_a_vector_depends_on_its_photo_alone_and_has_length_one(model):
    photos = [picture(seed) for seed in range(3)]
    together = model.embed(photos)
    assert together.shape == (3, model.width)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.embed(photos[2])[0], together[2], atol=2e-5)
    assert len(model.fit({"a": Evidence(images=[photos[2], *photos])}).evidence["a"].features) == 3


def test_the_fingerprint_and_the_vectors_are_those_that_stored_files_rely_on(model):
    fingerprint, expected = {
        "fast-resnet18": ("fast-resnet18/224px-crop@42efa5503726", [-0.583, 0.071, 0.156, 0.283]),
        "balanced-dinov2": ("balanced-dinov2/224px-crop@305cf508f9e0", [0.898, -0.249, -0.173, -0.433]),
        "best-siglip-dinov2": ("best-siglip-dinov2/224px-crop@f825e4ad1fe6", [0.013, 0.13, -0.389, -0.088]),
    }[model.summary()["backbone"]]
    assert model.fingerprint == fingerprint
    spec = model.encoders.spec
    vector = Embedder(network_of(spec, {}), spec.preprocessing)(
        torch.tensor(decode(picture(0), spec.preprocessing))[None]
    )
    vector = vector[0].numpy()
    assert vector @ model.embed(picture(0))[0] > 0.99  # A CPU computes it in eight bits.
    np.testing.assert_allclose(
        [part @ np.cos(np.arange(len(part))) for part in np.split(vector, 4)], expected, atol=5e-3
    )


def test_each_has_constants_of_its_own_and_a_blank_photo_is_no_fault(model):
    assert model.fit({"blank": Evidence(images=np.zeros((9, 9, 3), np.uint8))}).space.mean.abs().sum() > 1


@pytest.mark.parametrize("choice", [BackboneChoice("fast", 96, "pad", 12), BackboneChoice("resnet18.a1_in1k")])
def test_a_fingerprint_alone_brings_its_backbone_back(choice):
    before = torch.get_rng_state()
    model = Model.of_choice(choice)
    assert Model.pretrained(model.fit({"a": Evidence(images=picture())})).fingerprint == model.fingerprint
    assert torch.equal(torch.get_rng_state(), before)


def test_a_folder_that_only_shares_a_presets_name_is_not_taken_for_it(tmp_path, monkeypatch):
    (tmp_path / "fast").mkdir()
    monkeypatch.chdir(tmp_path)
    assert Backbone.choose(BackboneChoice("fast")).spec.name == "fast-resnet18"
