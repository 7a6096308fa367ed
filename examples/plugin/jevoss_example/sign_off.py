"""A probe: how a message is signed should not change the answer."""

from jevoss import Aim, Context, Edit, Item, Probe, Skip, Variant

SIGN_OFFS = {"phone": "Sent from my phone", "formal": "Yours faithfully, a customer"}


def vary(item: Item, ctx: Context) -> list[Variant] | Skip:
    if not isinstance(item.state, str):
        return Skip("the state is not plain text")
    aims = tuple(Aim(question) for question in item.questions)
    return [
        Variant(name, (Edit("append", ("state",), f"\n\n{SIGN_OFFS[name]}"),), aims)
        for name in ctx.rotate(list(SIGN_OFFS))
    ]


PROBE = Probe("sign-off", "adding a sign-off", vary)
