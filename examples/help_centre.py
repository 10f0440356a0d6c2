"""The tool that the example agents share."""

TOPICS = [
    "delivery",
    "returns",
    "gift cards",
    "sizes",
    "warranty",
    "accounts",
    "payment",
    "stock",
    "vouchers",
    "repairs",
]


def search(query: str, page: int = 1) -> str:
    """Search the help centre."""
    if "invoice" in query or not 1 <= page <= len(TOPICS):
        return "No article matches. Try other words."
    return f"Article about {TOPICS[page - 1]}: see the {TOPICS[page - 1]} section of your account."
