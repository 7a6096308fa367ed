"""Tiny checkpoints with random weights, and what a plain call to transformers says about any checkpoint."""

import asyncio
from functools import cache

import pytest

from jevoss.backends import prompt
from jevoss.backends.transformers import Transformers
from jevoss.protocol import Request, read_reply
from jevoss.target import Target

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SHELF = {
    "type": "choice",
    "instructions": "Which shelf?",
    "criteria": {"fruit": "Pears", "tools": None, "music": "Pianos"},
}
WEATHER = {"type": "score", "criteria": ["Calm", "Rain", "Storm"]}
PET = {"type": "noul", "instructions": "Is this about a dog?"}
QUESTIONS = {"shelf": SHELF, "weather": WEATHER, "pet": PET}
STATES = ["A plum", "The lift stopped twice. " * 4, {"note": "Rain", "days": [1, 2]}, "", "抹茶 is a tea " * 3]
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.2,
}
_GROUPED = {"num_key_value_heads": 1, "head_dim": 16, "max_position_embeddings": 1024}
_TWO_STACKS = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
_FAMILIES = {
    "llama": _GROUPED,
    "gemma3_text": _GROUPED | {"sliding_window": 512, "layer_types": ["sliding_attention", "full_attention"]},
    "mistral": _GROUPED | {"sliding_window": 24},
    "lfm2": _GROUPED | {"layer_types": ["conv", "full_attention"]},
    "t5": {"d_kv": 16, "d_ff": 32, "num_decoder_layers": 2, "decoder_start_token_id": 0},
    "bart": _TWO_STACKS | {"init_std": 0.2, "decoder_start_token_id": 2},
    "xlnet": {"d_head": 16, "d_inner": 32},
}


@cache
def _vocabulary():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<pad>", "<s>", "</s>", "<|start|>"], pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=special, initial_alphabet=alphabet, show_progress=False
    )
    requests = [Request(STATES[1], {name: question}) for name, question in QUESTIONS.items()]
    texts = [prompt.build(request, prompt.tokens_for(request)).text() for request in requests]
    tokenizer.train_from_iterator([prompt.SYSTEM, *texts, "Yes\nNo\ncard"], trainer)
    tokenizer.add_tokens(["<think>"])
    return tokenizer.to_str()


def make_checkpoint(folder, family, task, *, labels=None, template=None, limit=None, seed=0, **settings):
    """`task` completes the name of an auto class, such as "CausalLM"."""
    from tokenizers import Tokenizer, processors

    backend = Tokenizer.from_str(_vocabulary())
    if task != "CausalLM":
        ends = [("<s>", 1), ("</s>", 2)]
        backend.post_processor = processors.TemplateProcessing("<s> $A </s>", "<s> $A </s> $B:1 </s>:1", ends)
    options = {"model_max_length": limit} if limit else {}
    if family == "bert":
        options["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>", **options)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    if labels:
        settings |= {"id2label": dict(enumerate(labels)), "label2id": {name: at for at, name in enumerate(labels)}}
    settings = _SIZES | _FAMILIES.get(family, {}) | settings
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **settings)
    torch.manual_seed(seed)
    getattr(transformers, f"AutoModel{task and 'For'}{task}").from_config(config).save_pretrained(folder)
    return str(folder)


def backend_for(model, **settings):
    return Transformers(Target(name=model, backend="transformers", model=model, **settings))


def loaded():
    """The scorers that are in memory."""
    from jevoss.backends.transformers.engine import engine

    return list(engine.loaded.values())


def replies(model, requests, **settings):
    """All sent at once, so that they are batched. A call that fails gives its error."""
    backend = backend_for(model, **settings) if isinstance(model, str) else model

    async def send_all():
        await backend.open()
        try:
            return await asyncio.gather(*map(backend.send, requests), return_exceptions=True)
        finally:
            await backend.close()

    for request in requests:
        backend.check(request)
    sent = zip(asyncio.run(send_all()), requests, strict=True)
    return [each if isinstance(each, Exception) else read_reply(each.reply, request) for each, request in sent]


def reply(model, state, question, abstain=False, **settings):
    return replies(model, [Request(state, {"q": question}, abstain=abstain)], **settings)[0]


def plain_model(name, task):
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name, dtype=torch.float32, use_kernels=False)
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(name)


def plain_chance_of(model, tokenizer, request):
    """A function from a reply's tokens to the probability that the reply starts so: one call, with nothing shared."""
    text = prompt.build(request, prompt.tokens_for(request)).text()
    if tokenizer.chat_template:
        messages = [{"role": "system", "content": prompt.SYSTEM}, {"role": "user", "content": text}]
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    else:
        ids = tokenizer(
            f"{prompt.SYSTEM}\n\n{text}" + ("" if model.config.is_encoder_decoder else "\nAnswer:")
        ).input_ids

    @cache
    def after(start):
        if not model.config.is_encoder_decoder:
            return model(torch.tensor([[*ids, *start]])).logits[0, -1].softmax(-1)
        first = [model.config.decoder_start_token_id, *([1] if tokenizer("A").input_ids[0] == 1 else [])]
        return model(torch.tensor([ids]), decoder_input_ids=torch.tensor([[*first, *start]])).logits[0, -1].softmax(-1)

    def chance(tokens):
        return 1.0 if not tokens else chance(tokens[:-1]) * after(tuple(tokens[:-1]))[tokens[-1]].item()

    return chance


def plain_chances(model, tokenizer, request):
    """Each label's chance, for a question whose labels are letters, digits, or Yes and No."""
    chance, chances = plain_chance_of(model, tokenizer, request), []
    space = "" if tokenizer.chat_template or model.config.is_encoder_decoder else " "
    for label in prompt.tokens_for(request).values():
        forms = [space + label, *(s + case for case in (label, label.lower(), label.upper()) for s in ("", " "))]
        usual, *others = (tuple(tokenizer(form, add_special_tokens=False).input_ids) for form in forms)
        chances.append(sum(map(chance, {usual, *(tokens for tokens in others if len(tokens) == 1)})))
    return chances


def assert_agrees_with_plain_calls(name, task, requests, tolerance):
    model, tokenizer = plain_model(name, task)
    for request, got in zip(requests, replies(name, requests), strict=True):
        for key, question in request.questions.items():
            chances = plain_chances(model, tokenizer, Request(request.state, {key: question}, abstain=request.abstain))
            assert got.answers[key].probs == pytest.approx([p / sum(chances) for p in chances], abs=tolerance)
            assert got.answers[key].label_mass == pytest.approx(sum(chances), rel=0.001)
