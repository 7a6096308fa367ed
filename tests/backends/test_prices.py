"""List prices are checked against the vendors' published figures, so a change in the library shows here."""

import subprocess
import sys

import msgspec
import pytest

from jevoss.backends import prompt
from jevoss.backends.prices import estimate_cost, most_cost, pricer
from jevoss.protocol import Usage
from jevoss.target import Price
from jevoss.targets import resolve
from tests.support.vendors import CHOICE
from tests.support.vendors import clean_environment as clean_environment

USED = Usage(1000, 100)
CLOUDFLARE = "https://api.cloudflare.com/client/v4/accounts/1/ai/run/@cf/cloudflare/clef"


def cost(target, model=None, usage=USED):
    return pricer(target)(model, usage)


@pytest.mark.parametrize(
    ("spec", "options", "model", "millionths"),
    [
        ("jev", {}, "jev-1.14.0", 42),
        ("jev", {}, None, 42),
        ("haiku", {}, "claude-haiku-5-5", 150),
        ("haiku", {}, "claude-opus-5-5", 6000),
        ("opus", {"backend": "claude-cli"}, None, 6000),
        ("opus", {"endpoint": "http://127.0.0.1:9"}, "a-gateways-alias", 6000),
        ("openai-decisions", {}, "gpt-6-luna", 100),
        (None, {"backend": "openai", "model": "gpt-6-luna"}, "gpt-6-luna", 150),
        ("https://openrouter.ai/api", {"model": "typesafe/jev-1.14"}, "typesafe/jev-1.14-20261014", 42),
        ("https://openrouter.ai/api", {"model": "~typesafe/jev-latest"}, None, 42),
        ("https://ai-gateway.vercel.sh/typesafe", {"model": "typesafe-ai/jev"}, None, 42),
    ],
)
def test_a_vendors_call_has_its_list_price(spec, options, model, millionths):
    assert cost(resolve(spec, **options), model) == pytest.approx(millionths / 1e6)


def test_cloudflare_is_priced_by_the_model_in_its_path():
    target = msgspec.structs.replace(resolve(model="clef"), endpoint=CLOUDFLARE)
    assert cost(target, "clef") == pytest.approx(240e-6)


@pytest.mark.parametrize("spec", [None, "kev", "https://models.example.com", "https://api.typesafe.ai.example.com"])
def test_a_server_that_echoes_a_jev_name_is_not_priced_as_jev(spec):
    assert cost(resolve(spec), "jev-latest") is None
    assert estimate_cost(resolve(spec), 100, 10_000) is None


def test_a_gateway_in_the_vendors_variable_is_priced_by_its_model(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("TYPESAFE_BASE_URL", "https://gateway.example.com")
    assert cost(resolve(backend="openai", model="gpt-6-luna")) == pytest.approx(150e-6)
    assert cost(resolve("jev")) == pytest.approx(42e-6)
    assert cost(resolve(backend="openai", model="gpt-oss-20b")) is None
    assert cost(resolve(backend="openai", model="gpt-6-luna", endpoint="http://127.0.0.1:10")) is None


def test_the_servers_figure_beats_the_users_price_which_beats_the_list():
    target = resolve("haiku", price="1,2")
    assert cost(target, usage=Usage(1000, 100, cost=0.0)) == 0
    assert cost(target) == pytest.approx(1200e-6)


def test_a_users_cache_prices_apply_and_default_to_the_input_price():
    usage = Usage(1000, 0, 600, 100)
    assert cost(resolve(price=Price(1, 0, 0.1, 2)), usage=usage) == pytest.approx((300 + 60 + 200) / 1e6)
    assert cost(resolve(price="1"), usage=usage) == pytest.approx(1000e-6)


@pytest.mark.parametrize("price", [None, "1,2"])
@pytest.mark.parametrize("usage", [Usage(), Usage(input_tokens=5), Usage(output_tokens=5)])
def test_a_missing_count_makes_the_cost_unknown_not_zero(price, usage):
    assert cost(resolve("haiku", price=price), usage=usage) is None


def test_a_count_that_is_not_billed_may_be_missing():
    assert cost(resolve("jev"), usage=Usage(1000)) == pytest.approx(42e-6)


def test_an_unknown_model_or_impossible_counts_have_no_price():
    assert cost(resolve(backend="anthropic", model="no-such-model")) is None
    assert cost(resolve("haiku"), usage=Usage(10, 1, 500)) is None


def test_the_embedded_model_is_free_and_a_function_is_unknown():
    assert cost(resolve("local"), usage=Usage()) == estimate_cost(resolve("local"), 10, 1000) == 0
    assert cost(resolve(print)) is None


def test_a_long_prompt_is_dearer_but_many_short_ones_are_not():
    haiku = resolve("haiku")
    assert cost(haiku, usage=Usage(200_000, 0)) == pytest.approx(0.1)
    assert estimate_cost(haiku, 10_000, 3_000_000) == pytest.approx(10_000 * estimate_cost(haiku, 1, 300))
    assert estimate_cost(haiku, 0, 0) == 0


# Dollars per 1,000 calls in the scorecard of Kungie/haiku-decides: SMS Spam, and Banking77's 77 options. Haiku's
# Banking77 figure is a tenth of the shuffled mode's, which had the fewest cache hits.
@pytest.mark.parametrize(
    ("spec", "short", "long"),
    [("jev", 0.0139, 0.0708), ("openai-decisions", 0.0202, 0.0986), ("haiku", 0.0402, 0.2113)],
)
def test_an_estimate_covers_recorded_costs_without_being_absurd(spec, short, long):
    for characters, recorded in ((320, short), (2400, long)):
        assert recorded < estimate_cost(resolve(spec), 1000, 1000 * characters) < 3 * recorded


def test_a_chat_estimate_covers_the_whole_prompt_at_three_characters_a_token():
    characters = len(prompt.SYSTEM + prompt.build(CHOICE).text()) + len(msgspec.json.encode(prompt.schema(CHOICE)))
    real = cost(resolve("haiku"), usage=Usage(characters // 3, 15))
    plain, thinking = (
        estimate_cost(resolve("haiku", reasoning=reasoning), 1, len(msgspec.json.encode(CHOICE)))
        for reasoning in ("off", "on")
    )
    assert real < plain < thinking


def test_a_local_server_needs_neither_the_price_library_nor_aiohttp():
    code = (
        "import sys; from jevoss.targets import resolve; from jevoss.backends.prices import estimate_cost;"
        "estimate_cost(resolve(), 1, 1); print(sorted({'genai_prices', 'aiohttp', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], encoding="utf-8").strip() == "[]"


def test_the_most_that_a_call_can_cost_covers_a_token_a_byte_a_cache_write_and_the_longest_reply():
    for target in (resolve("haiku"), resolve("haiku", price=Price(1, 10, 0.1, 2))):
        for size in (300, 150_000):
            assert most_cost(target, size, 1024) >= cost(target, usage=Usage(size + 450, 1024, 0, size))


def test_billed_output_without_a_limit_has_no_upper_bound():
    assert most_cost(resolve(price="1,10"), 300, None) is most_cost(resolve(), 300, 10) is None
    assert most_cost(resolve("jev"), 300, None) > estimate_cost(resolve("jev"), 1, 300)
