import asyncio
import gzip
import json
import sys
import threading
from http.client import HTTPConnection

import httpx
import pytest

import jevoss.serve
from jevoss.backends.base import CallError
from jevoss.errors import InputError
from jevoss.policy.mismatches import fingerprint
from jevoss.serve import zstd

DRINK = {"type": "choice", "instructions": "Which?", "criteria": {"tea": None, "milk": None, "soup": None}}
FULL = {"type": "noul", "instructions": "Is it full?"}
REQUEST = {"model": "jev-latest", "state": "A cup.", "questions": {"drink": DRINK, "full": FULL}}
FIT = {"temperatures": {"default": 2}, "conformal": {"choice": {"0.9": 0.7}}}
KEY = "an-upstream-key-0123456789"


def post(url, data=REQUEST, headers=None, timeout=20):
    content = json.dumps(data).encode() if isinstance(data, dict | list) else data
    headers = {"Content-Type": "application/json"} | (headers or {})
    return httpx.post(f"{url}/v1/systemone", content=content, headers=headers, verify=False, timeout=timeout)


def get(url, **options):
    # Loading certificates, which plain HTTP does not use, would take most of each test's time.
    return httpx.get(url, verify=False, **options)


@pytest.fixture
def counted(model):
    async def decide(request):
        decide.requests.append(request)
        return await model(request)

    decide.requests = []
    return decide


def test_options_reach_the_model_and_come_back_in_the_order_written(served, counted):
    answer = post(served(counted), REQUEST | {"language": "de"}).json()["answers"]["drink"]
    assert list(answer["probabilities"]) == list(counted.requests[0]["questions"]["drink"]["criteria"])
    assert list(answer["probabilities"]) == ["tea", "milk", "soup"]
    assert (answer["choice"], counted.requests[0]["language"]) == ("milk", "de")


def test_a_bare_label_and_unknown_usage_are_marked_as_such(served):
    reply = post(served(lambda _: {"answers": {"drink": {"choice": "tea"}}})).json()
    assert reply["answers"]["drink"]["x_label_only"] is True
    assert reply["answers"]["full"]["type"] == "refusal"
    assert reply["usage"] == {"input_tokens": 0, "output_tokens": 0, "x_unknown": ["input_tokens", "output_tokens"]}


def test_coverage_gives_sets_from_the_calibrated_probabilities(served):
    url = served(calibration=FIT)
    answers = post(url, REQUEST | {"coverage": 0.85}).json()["answers"]
    # Uncalibrated, soup has 0.29 and would be left out.
    assert (answers["drink"]["set"], answers["drink"]["coverage"]) == (["milk", "soup"], 0.9)
    assert "set" not in answers["full"]
    assert "coverage" not in post(url).json()["answers"]["drink"]


def test_no_coverage_is_claimed_that_the_fit_does_not_support(served, model):
    for url, coverage in [
        (served(calibration=FIT), 0.99),
        (served(), 0.9),
        (served(calibration=FIT, fallback=model), 0.9),
    ]:
        answer = post(url, REQUEST | {"coverage": coverage}).json()["answers"]["drink"]
        assert answer["coverage"] is None
        assert "set" not in answer


def test_the_owner_hears_once_of_a_calibration_fitted_on_something_else(served):
    heard = []
    fit = FIT | {"fitted_on": {"models": ["steady-0"], "questions": {"drink": [fingerprint(DRINK)]}}}
    url = served(calibration=fit, warn=heard.append)
    assert [post(url).status_code for _ in range(2)] == [200, 200]
    model, question = heard
    assert '"steady-1"' in model
    assert '"full"' in question


def test_the_model_list_tells_apart_servers_that_answer_differently(served):
    settings = [{}, {"mode": "shuffled"}, {"calibration": FIT}, {"calibration": {"temperatures": {"default": 3}}}]
    assert len({get(f"{served(**options)}/v1/models").text for options in settings}) == 4


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"state": ', "not valid JSON"),
        (b'{"state": "\xff"}', "not valid JSON"),
        (b'{"state": "\\ud83c"}', "not valid JSON"),
        (b"[" * 100_000, "nested more than 64"),
        ([], "Expected `object`"),
        ({"state": "x"}, 'no "questions"'),
        (REQUEST | {"state": json.loads("[" * 70 + "]" * 70)}, "nested more than 64"),
        (REQUEST | {"questions": {"q": {"type": "choise"}}}, 'Did you mean "choice"'),
        (REQUEST | {"questions": {"q": {"type": []}}}, "use choice, score or noul"),
        (REQUEST | {"questions": dict.fromkeys(map(str, range(1025)), FULL)}, "length <= 1024"),
        (REQUEST | {"coverage": 90}, "<= 1.0 - at `$.coverage`"),
        (REQUEST | {"assets": {"photo": {}}}, '"assets" cannot be passed on'),
        *[(REQUEST | {name: ["AA=="]}, f'"{name}" cannot be') for name in ("images", "files", "audio", "videos")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_request_gets_422_and_costs_nothing(served, counted, data, cause):
    response = post(served(counted), data)
    assert response.status_code == 422
    assert cause in response.json()["detail"][0]["msg"]
    assert not counted.requests


def test_a_request_that_modes_would_multiply_too_far_is_refused(served, counted, monkeypatch):
    monkeypatch.setattr(jevoss.serve, "MAX_CALLS", 10)
    assert post(served(mode="sampled", samples=10)).status_code == 200
    response = post(served(counted, mode="sampled", samples=10, fallback=counted))
    assert "11 calls" in response.json()["detail"][0]["msg"]
    assert not counted.requests


@pytest.mark.parametrize(("encoding", "pack"), [("identity", bytes), ("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_the_size_limit_applies_after_decompression(served, monkeypatch, encoding, pack):
    monkeypatch.setattr(jevoss.serve, "MAX_BODY_BYTES", 2**20)
    url, full = served(), json.dumps(REQUEST).encode().ljust(2**20)
    assert post(url, pack(full), {"Content-Encoding": encoding}).status_code == 200
    assert post(url, pack(full + b" "), {"Content-Encoding": encoding}).status_code == 413


def test_the_size_limit_applies_to_a_body_of_unstated_length(served, monkeypatch):
    monkeypatch.setattr(jevoss.serve, "MAX_BODY_BYTES", 1000)
    response = post(served(), iter([b" " * 600] * 2))
    assert (response.status_code, response.json()["detail"]["error_type"]) == (413, "api_usage_error")


@pytest.mark.parametrize(("encoding", "status"), [("gzip", 400), ("zstd", 400), ("br", 415)])
def test_a_body_that_cannot_be_unpacked_is_refused(served, encoding, status):
    response = post(served(), headers={"Content-Encoding": encoding})
    assert response.status_code == status
    assert encoding in response.json()["detail"]["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "page.example:8080"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Host": "localhost:8080", "Content-Type": "Application/JSON; charset=utf-8"}, 200),
        ({"Host": "[::1]:8080"}, 200),
    ],
)
def test_what_a_web_page_could_send_never_reaches_the_model(served, counted, headers, status):
    assert post(served(counted), headers=headers).status_code == status
    assert len(counted.requests) == (status == 200)


def test_a_key_guards_everything_but_health(served, counted):
    url = served(counted, key="s3cret")
    for given in (b"", b"Bearer", b"Bearer s3cre", b"Bearer s3cret2", b"Basic s3cret", b"Bearer \xff"):
        response = post(url, headers={"Authorization": given})
        assert (response.status_code, response.json()["detail"]["error_type"]) == (401, "authentication_error")
    assert not counted.requests
    assert get(f"{url}/v1/models").status_code == 401
    assert get(f"{url}/health").json() == {"status": "ok"}
    assert post(url, headers={"Authorization": "bearer s3cret", "Host": "models.example"}).status_code == 200


def test_a_wrong_route_names_the_right_ones(served):
    url = served()
    for path, status in (("/systemone", 404), ("/v1/systemone", 405)):
        response = get(url + path)
        assert response.status_code == status
        assert "POST /v1/systemone" in response.json()["detail"]["message"]


@pytest.mark.parametrize(
    ("cause", "status"),
    [("rejected", 400), ("denied", 502), ("limited", 429), ("overloaded", 529), ("timeout", 504), ("broken", 502)],
)
def test_an_upstream_failure_gets_a_fitting_status_and_the_server_carries_on(served, model, cause, status):
    async def decide(request):
        if request["state"] == "fail":
            raise CallError(cause, "HTTP 4xx", "the upstream's words", wait=0)
        return await model(request)

    url = served(decide)
    response = post(url, REQUEST | {"state": "fail"})
    assert response.status_code == status
    assert ("the upstream's words" in response.text) == (cause == "rejected")
    assert post(url).status_code == 200


@pytest.mark.parametrize("mode", ["single", "sampled"])
def test_a_budget_is_never_passed_and_its_end_is_said_once(served, model, mode):
    calls, heard = [], []

    async def decide(request):
        calls.append(request)
        return json.loads(await model(request)) | {"usage": {"cost": 0.25}}

    url = served(decide, price="0.01", budget=1.1, mode=mode, samples=2, warn=heard.append)
    statuses = [post(url).status_code for _ in range(6)]
    answered = 4 if mode == "single" else 2
    assert statuses == [200] * answered + [402] * (6 - answered)
    assert len(calls) == 4
    assert ["budget of $1.1" in notice for notice in heard] == [True]


@pytest.mark.parametrize("mode", ["single", "shuffled"])
def test_the_wait_that_the_upstream_asks_for_is_passed_on(served, mode):
    async def decide(_):
        raise CallError("limited", "HTTP 429", wait=29.5)

    response = post(served(decide, mode=mode))
    assert (response.status_code, response.headers["Retry-After"]) == (429, "30")


def test_a_budget_without_a_price_is_refused(served):
    with pytest.raises(InputError, match="--price"):
        served(budget=1)


def test_a_reply_without_any_answer_is_an_error_that_clients_do_not_retry(served):
    assert post(served(lambda _: {"answers": {}})).status_code == 424


def test_the_upstream_gets_its_own_key_and_never_the_callers(served):
    upstream, caller, heard = served(key=KEY), {"Authorization": f"Bearer {KEY}"}, []
    assert post(served(upstream, api_key=KEY)).status_code == 200
    response = post(served(upstream, api_key=KEY[::-1], warn=heard.append), headers=caller)
    assert response.status_code == 502
    assert "the key is missing or was refused" in heard[0]
    assert KEY[::-1] not in response.text + heard[0]


def test_a_full_server_refuses_and_a_caller_that_hangs_up_frees_its_place(served, model, monkeypatch):
    monkeypatch.setattr(jevoss.serve, "MAX_PENDING", 1)
    started, stopped = threading.Event(), threading.Event()

    async def decide(request):
        if request["state"] == "hang":
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()
        return await model(request)

    url = served(decide)
    caller = HTTPConnection(url.removeprefix("http://"))
    caller.request(
        "POST", "/v1/systemone", json.dumps(REQUEST | {"state": "hang"}), {"Content-Type": "application/json"}
    )
    assert started.wait(10)
    assert post(url).status_code == 529
    caller.close()
    assert stopped.wait(10)
    assert post(url).status_code == 200


def test_health_fails_for_as_long_as_a_call_of_a_plain_function_hangs(served):
    release = threading.Event()

    def hangs(_):
        release.wait(30)
        return {"answers": {"full": {"noul": 1}}}

    url, other = served(hangs, timeout=0.2), served()
    assert [post(url).status_code for _ in range(2)] == [504, 504]
    assert (get(f"{url}/health").status_code, get(f"{other}/health").status_code) == (503, 200)
    release.set()
    while get(f"{url}/health").status_code != 200:
        pass
    assert post(url).status_code == 200


def test_a_function_that_exits_fails_one_request(served, model):
    async def decide(request):
        return sys.exit(0) if request["state"] == "exit" else await model(request)

    url = served(decide)
    assert [post(url, REQUEST | {"state": state}).status_code for state in ("exit", "stay")] == [400, 200]
