"""To be removed with its last user."""


def tag_of(thing: object) -> dict[str, object] | None:
    return None
