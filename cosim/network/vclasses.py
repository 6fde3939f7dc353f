"""SUMO's vehicle class names."""

DEPRECATED_VCLASSES = {
    "public_emergency": "emergency",
    "public_authority": "authority",
    "public_army": "army",
    "public_transport": "bus",
    "transport": "truck",
    "lightrail": "tram",
    "cityrail": "rail_urban",
    "rail_slow": "rail",
}


def normalize_vclass(name: str) -> str:
    """Map a deprecated vehicle class name to the current one.

    Args:
        name: A class name as a file spells it.

    Returns:
        The name under which SUMO reports the class.
    """
    return DEPRECATED_VCLASSES.get(name, name)
