"""Loopback stand-ins for the real services, each refusing what the real one refuses.

The rules come from each server's source or SDK, and for hosted services from published captures. Every stand-in has
the same model behind it: it picks the option that the state names, or else `unknown`, or else the first by name.
"""

import json
import math
import re
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

from aiohttp import web

from tests.support.server import running
from tests.support.vendors import conforms


class RefusalError(Exception):
    pass


def require(condition, message):
    if not condition:
        raise RefusalError(message)


def distribution(state, options, decimals=9):
    """`options` maps each label to the text that stands for it."""
    text = json.dumps(state).lower()
    named = [label for label in sorted(options) if re.search(rf"\b{re.escape(str(options[label]).lower())}\b", text)]
    best = named[0] if named else "unknown" if "unknown" in options else min(options)
    return {label: round(0.9 if label == best else 0.1 / (len(options) - 1), decimals) for label in options}


def fastapi_error(message):
    return {"detail": [{"loc": ["body"], "msg": message, "type": "value_error"}]}


def openai_error(message):
    return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


def jev_error(_):
    return {"detail": {"error_type": "api_usage_error", "message": "Invalid request."}}


@dataclass(frozen=True)
class SystemOne:
    status: int
    error: object
    """From our description of the fault to the body."""
    path: str = "/v1/systemone"
    fields: tuple | None = None
    """The further top-level fields that it takes. None ignores all."""
    options: int = 255
    levels: int = 10
    fewest: int = 1
    questions: int = 10_000
    needs_instructions: bool = False
    text_descriptions: bool = False
    distinct_options: bool = False
    ids: str = r"(?s).+"
    abstains: bool = False
    decimals: int = 9
    envelopes: int = 0
    head_tokens: int | None = None
    """Laya's default budget for a question, which its options share."""
    backend = "systemone"

    def __call__(self, body):
        if self.envelopes == 2:
            require(set(body) == {"model", "input"}, "Bad input: required properties at '/' are 'input'")
            body = body["input"] | {"model": body["model"]}
        for field in body.keys() - {"model", "state", "questions"} if self.fields is not None else ():
            require(field in self.fields, f"{field}: Extra inputs are not permitted")
        require(isinstance(body.get("model"), str), "model is required")
        require(isinstance(body["state"], str | dict | list), "state must be a string, object, or array")
        require(1 <= len(body["questions"]) <= self.questions, "too many questions")
        abstain = self.abstains and body.get("abstain")
        answers = {name: self.answer(name, q, body["state"], abstain) for name, q in body["questions"].items()}
        reply = {"model": body["model"], "answers": answers, "usage": {"input_tokens": 300, "output_tokens": 0}}
        if self.abstains and body.get("reasoning", "off") != "off":
            reply["reasoning_mode"] = body["reasoning"]
        for name, question in body["questions"].items() if self.head_tokens else ():
            if 4 * (total := len(question.get("criteria") or ())) > body.get("head_max_len", self.head_tokens):
                reply["usage"] |= {"truncated": False, "options": {name: {"total": total, "distinct": total - 10}}}
        for _ in range(self.envelopes):
            reply = {"result": reply, "success": True, "errors": [], "messages": []}
        return reply

    def answer(self, name, question, state, abstain):
        kind, criteria = question["type"], question.get("criteria", {})
        require(re.fullmatch(self.ids, name), "String should match pattern")
        require(set(question) <= {"type", "instructions", "criteria"}, "unknown field in a question")
        require(question.get("instructions") or not self.needs_instructions, "instructions must be provided")
        require(isinstance(criteria, list if kind == "score" else dict), f"{kind} criteria are of the wrong type")
        allowed = (str, type(None)) if kind == "choice" else str
        for text in (criteria if kind == "score" else criteria.values()) if self.text_descriptions else ():
            require(isinstance(text, allowed), f"{kind} descriptions must be strings")
        if kind == "noul":
            require(set(criteria) <= {"true", "false"}, "unknown noul criterion")
            return {"type": kind, "noul": distribution(state, {"no": "no", "yes": "yes"}, self.decimals)["yes"]}
        levels = {str(i): level for i, level in enumerate(criteria)}
        options = (
            levels if kind == "score" else {key: (criteria[key] or key) if key.isdigit() else key for key in criteria}
        )
        options = options | ({"unknown": "unknown"} if abstain else {})
        most = self.levels if kind == "score" else self.options
        require(self.fewest <= len(options) <= most, f"criteria must contain {self.fewest} to {most} candidates")
        if self.distinct_options:
            folded = {key.strip().casefold() for key in options if key.strip() and key.isprintable()}
            require(len(folded) == len(options), "an option name repeats another option")
        probs = distribution(state, options, self.decimals)
        answer = {"type": kind, "probabilities": probs, "confidence": 0.8}
        if kind == "choice":
            return answer | {"choice": max(probs, key=probs.get)}
        mean = sum(int(level) * probs[level] for level in levels) / (sum(probs[level] for level in levels) or 1)
        return answer | {"score": round(mean, self.decimals), "legend": levels}


def chat_distribution(prompt, labels):
    state = re.search(r"<state>(.*)</state>", prompt)[1]
    described = dict(re.findall(r'^"?(\d+)"?: (.*)$', prompt, re.M)) | dict(
        re.findall(r'^(\w)\. "(.*?)"', prompt, re.M)
    )
    return distribution(state, {label: described.get(label, label) for label in labels})


def chat_wording(prompt, schema):
    """Describes each option by the words of its mistakes."""
    option = schema["properties"]["options"]["items"]
    for part in (schema, option):
        require(part["additionalProperties"] is False and part["required"] == [*part["properties"]], "Invalid schema")
    mistakes = json.loads(re.search(r"<state>(.*)</state>", prompt)[1]).get("mistakes", ())
    words = {
        name: " ".join(m["text"] for m in mistakes if m["right"] == name)
        for name in option["properties"]["name"]["enum"]
    }
    options = [{"name": name, "description": " ".join(sorted(set(text.split())))} for name, text in words.items()]
    return {"instructions": "Which one fits?", "options": options}


def chat_answer(prompt, schema):
    if "options" in schema["properties"]:
        return chat_wording(prompt, schema)
    probs = chat_distribution(prompt, schema["properties"]["answer"]["enum"])
    return {"answer": max(probs, key=probs.get)}


@dataclass(frozen=True)
class Chat:
    model: str = "small"
    rules: object = lambda body: None
    listed: int = 20
    path = "/v1/chat/completions"
    backend = "openai"
    status = 400
    error = staticmethod(openai_error)

    def __call__(self, body):
        self.rules(body)
        listed = body.get("top_logprobs", 0)
        require(
            listed <= self.listed, f"Invalid value for 'top_logprobs': must be less than or equal to {self.listed}."
        )
        prompt, choice = body["messages"][-1]["content"], {"index": 0, "finish_reason": "stop"}
        if body.get("logprobs"):
            probs = chat_distribution(prompt, prompt.rpartition("one of: ")[2].split(", "))
            top = [{"token": t, "logprob": math.log(probs[t])} for t in sorted(probs, key=probs.get, reverse=True)]
            choice["logprobs"], text = {"content": [top[0] | {"top_logprobs": top[:listed]}]}, top[0]["token"]
        else:
            text = json.dumps(chat_answer(prompt, body["response_format"]["json_schema"]["schema"]))
        choice["message"] = {"role": "assistant", "content": text}
        return {"model": self.model, "choices": [choice], "usage": {"prompt_tokens": 200, "completion_tokens": 6}}


def openai_rules(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming

    for field in sorted(body.keys() - CompletionCreateParamsNonStreaming.__annotations__.keys()):
        raise RefusalError(f"Unknown parameter: '{field}'.")
    conforms(body, CompletionCreateParamsNonStreaming)


def gpt_4_rules(body):
    openai_rules(body)
    require("reasoning_effort" not in body, "Unrecognized request argument supplied: reasoning_effort")


def gpt_5_rules(body):
    openai_rules(body)
    advice = (
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    )
    require("max_tokens" not in body, advice)
    cut = "Could not finish the message because max_tokens or model output limit was reached."
    require(body["max_completion_tokens"] > 1, cut)
    if body.get("reasoning_effort") != "none":
        require(body.get("temperature", 1) == 1, "Unsupported value: 'temperature' does not support 0 with this model.")
        for field in ("top_p", "logprobs"):
            require(field not in body, f"Unsupported parameter: '{field}' is not supported with this model.")


def ollama_rules(body):
    require(body.get("model"), "model is required")
    require(body.get("reasoning_effort", "none") == "none", '"small" does not support thinking')


def sglang_rules(body):
    top_k = body.get("top_k", -1)
    require(top_k == -1 or top_k >= 1, f"top_k must be -1 (disable) or at least 1, got {top_k}.")


def vllm_rules(body):
    require(body.get("top_k", 0) >= -1, "top_k must be 0 (disable), or at least 1")


class Decisions:
    path, backend, status, error = "/v1/decisions", "openai-decisions", 400, staticmethod(openai_error)

    def __call__(self, body):
        from openai.types.decision_create_params import DecisionCreateParams

        conforms(body, DecisionCreateParams)
        answers = [{"name": q["name"], "type": q["type"]} | self.answer(q, body["input"]) for q in body["questions"]]
        return {"model": body["model"], "answers": answers, "usage": {"input_tokens": 200, "output_tokens": 0}}

    def answer(self, question, state):
        if question["type"] == "predicate":
            return {"probability": distribution(state, {"no": "no", "yes": "yes"}, 2)["yes"]}
        if question["type"] == "score":
            options = dict(enumerate(level["label"] for level in question["levels"]))
            require(2 <= len(options) <= 10, "Invalid 'levels'")
        else:
            names = [(c["value"], c.get("description", c["value"])) for c in question["choices"]]
            options = {name: text if name.isdigit() else name for name, text in names}
            require(2 <= len(options) == len(names) <= 255, "Invalid 'choices'")
        probs = distribution(state, options, 2)
        listed = [{"value": value, "probability": p} for value, p in probs.items()]
        return {question["type"]: max(probs, key=probs.get), "confidence": 0.8, "probabilities": listed}


class Messages:
    path, backend, status = "/v1/messages", "anthropic", 400

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def __call__(self, body):
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

        conforms(body, MessageCreateParamsNonStreaming)
        schema = body["output_config"]["format"]["schema"]
        require(schema["additionalProperties"] is False, "'additionalProperties' must be explicitly set to false")
        silenced = body.get("thinking") == {"type": "disabled"}
        require(not (silenced and "opus" in body["model"]), '"thinking.type.disabled" is not supported for this model')
        blocks = [block["text"] for block in body["messages"][0]["content"]]
        require(all(text.strip() for text in blocks), "text content blocks must be non-empty")
        content = [{"type": "text", "text": json.dumps(chat_answer("\n".join(blocks), schema))}]
        usage = {"input_tokens": 200, "output_tokens": 6}
        return {"model": body["model"], "content": content, "stop_reason": "end_turn", "usage": usage}


def cloudflare_error(message):
    return {"result": {}, "success": False, "errors": [{"code": 5006, "message": f"AiError: {message}"}]}


def plain_error(message):
    return {"detail": message}


def vercel_error(_):
    return {"message": "Invalid request.", "error_type": "api_usage_error"}


# The gateways pass a request on to Jev. Whether they first remove unknown fields is not known, so these do not.
JEV = {"fields": (), "decimals": 2}
CLOUDFLARE = {"needs_instructions": True, "fewest": 2, "questions": 64, "ids": r"[A-Za-z0-9_.-]{1,100}", "fields": ()}
ACCOUNT = "/client/v4/accounts/0123456789abcdef0123456789abcdef/ai/run"
SERVICES = {
    "jev": SystemOne(400, jev_error, **JEV),
    "vercel": SystemOne(400, vercel_error, "/typesafe/v1/systemone", **JEV),
    "openrouter": SystemOne(400, lambda _: openai_error("Provider returned error"), "/api/v1/systemone", **JEV),
    "cloudflare clef": SystemOne(422, cloudflare_error, f"{ACCOUNT}/@cf/cloudflare/clef", envelopes=1, **CLOUDFLARE),
    "cloudflare jev": SystemOne(400, cloudflare_error, ACCOUNT, envelopes=2, **JEV),
    "kev": SystemOne(422, fastapi_error, levels=255, decimals=4),
    "jevalt": SystemOne(422, plain_error, options=62, levels=62, abstains=True),
    "laya": SystemOne(422, plain_error, options=100, levels=32, questions=64, needs_instructions=True, head_tokens=192),
    "ollama": SystemOne(
        400, lambda m: {"error": m}, options=26, fewest=2, questions=64, needs_instructions=True, text_descriptions=True
    ),
    "vllm": SystemOne(400, openai_error, fields=("instructions", "chat_template_kwargs"), options=26, questions=64),
    "sglang": SystemOne(422, fastapi_error, distinct_options=True),
    "llama.cpp": SystemOne(400, openai_error, options=52, needs_instructions=True),
    "openai decisions": Decisions(),
    "anthropic": Messages(),
    "gpt-4": Chat("gpt-4.1-mini", gpt_4_rules),
    "gpt-5": Chat("gpt-5.4", gpt_5_rules, listed=5),
    "gpt-5 under another name": Chat("my-deployment", gpt_5_rules, listed=5),
    "ollama chat": Chat(rules=ollama_rules),
    "vllm chat": Chat(rules=vllm_rules),
    "sglang chat": Chat(rules=sglang_rules),
    "llama.cpp chat": Chat(listed=1000),
}


@contextmanager
def strict(name):
    """Yield a server with its base `url`, the `options` that reach it, and the bodies `accepted` and `refused`."""
    service = SERVICES[name]
    server = SimpleNamespace(accepted=[], refused=[])

    async def handle(http):
        body = await http.json()
        try:
            reply = service(body)
        except (RefusalError, AssertionError, ValueError) as error:
            server.refused.append(body)
            return web.json_response(service.error(str(error)), status=service.status)
        server.accepted.append(body)
        return web.json_response(reply)

    app = web.Application()
    app.router.add_post(service.path, handle)
    with running(app) as server.url:
        server.options = {"endpoint": server.url + service.path, "backend": service.backend}
        server.options["model"] = getattr(service, "model", None)
        yield server
