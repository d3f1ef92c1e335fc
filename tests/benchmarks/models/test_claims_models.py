import pytest
import torch
from torch.nn import functional

from benchmarks.workloads.tables.layout import Block

# The claims table: 6, 11, 2 and 22 levels and a spare each, then the distinct quantiles.
BLOCKS = [Block(size, True) for size in (7, 12, 3, 23)] + [
    Block(size, False) for size in (8, 14, 16, 8, 16)
]


@pytest.fixture
def claims_model(build):
    return lambda name: build(name, (107,), 1, blocks=BLOCKS, target_scale=1.0)


@pytest.fixture
def blocks():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(5, b.size, generator=generator).double().softmax(1) for b in BLOCKS]


def scrambled(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model.double()


@pytest.mark.parametrize(("name", "size"), [("claims-mlp", 4791), ("claims-transformer", 4433)])
def test_a_claims_model_has_its_published_size_and_starts_at_zero(claims_model, blocks, name, size):
    model = claims_model(name)
    assert sum(parameter.numel() for parameter in model.parameters()) == size
    with torch.autocast("cpu", torch.bfloat16):
        assert model(torch.cat(blocks, 1).float()).tolist() == [[0]] * 5


def test_the_mlp_interpolates_each_features_own_embeddings(claims_model, blocks):
    embeddings = claims_model("claims-mlp").double()[0]
    expected = [block @ table.weight for block, table in zip(blocks, embeddings, strict=True)]
    torch.testing.assert_close(embeddings(torch.cat(blocks, 1)), torch.cat(expected, 1))
    assert 0.045 < torch.cat([table.weight.flatten() for table in embeddings]).abs().max() <= 0.05


def test_the_transformer_equals_plain_attention_over_all_tokens(claims_model, blocks):
    model = scrambled(claims_model("claims-transformer"))
    attention = model.attention
    features = [block @ t.weight for block, t in zip(blocks, model.embeddings, strict=True)]
    tokens = torch.stack([model.cls_embedding.weight.expand(5, -1), *features], dim=1)
    tokens = tokens + model.position_embedding.weight
    heads = [
        projection(attention.norm(tokens)).view(5, 10, 2, 8).transpose(1, 2)
        for projection in (attention.query, attention.key, attention.value)
    ]
    attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    tokens = tokens + attention.mix(attended)
    expected = model.head((tokens + model.feed_forward(tokens))[:, 0])

    actual = model(torch.cat(blocks, 1))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sum(), model.parameters()) for out in (actual, expected))
    )
