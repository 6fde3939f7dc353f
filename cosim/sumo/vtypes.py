"""A scenario's vehicle types and type distributions, and the choice of the probes' type among them."""

from dataclasses import dataclass

import pydantic
from lxml import etree

from cosim.errors import UserError, suggest_names
from cosim.io import xml
from cosim.network.vclasses import normalize_vclass

DEFAULT_TYPE = "DEFAULT_VEHTYPE"
PROBE_TYPE = "cosim.base"
BUILT_IN_CLASSES = {
    DEFAULT_TYPE: "passenger",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_TAXITYPE": "taxi",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_CONTAINERTYPE": "container",
}


@dataclass(frozen=True)
class ProbeType:
    """The vehicle type that probes are made from."""

    id: str  # in the simulation
    source_id: str  # the scenario's type that it copies
    vclass: str
    definition: str  # the `<vType>` element


class VehicleType(pydantic.BaseModel, frozen=True):
    """One `<vType>` element."""

    vclass: str
    probability: float = 1.0
    definition: str


def _create_built_in_type(vclass: str) -> VehicleType:
    return VehicleType(vclass=vclass, definition=f'<vType vClass="{vclass}"/>')


class VehicleTypes(pydantic.BaseModel):
    """The vehicle types of a scenario, SUMO's built-in ones included."""

    types: dict[str, VehicleType] = {name: _create_built_in_type(vclass) for name, vclass in BUILT_IN_CLASSES.items()}
    distributions: dict[str, dict[str, float | None]] = {}  # each member's weight; None for its own probability

    @property
    def vclasses(self) -> dict[str, str]:
        """The vehicle class of each type."""
        return {name: vtype.vclass for name, vtype in self.types.items()}

    def add_element(self, element: xml.Element) -> None:
        """Register a definition.

        Args:
            element: A `<vType>` or a `<vTypeDistribution>`.
        """
        name = element.get("id", "")
        if element.tag == "vTypeDistribution":
            members = self.distributions.setdefault(name, {})
            weights = iter(element.get("probabilities", "").split())
            for member in element.get("vTypes", "").split():
                weight = next(weights, None)
                members[member] = None if weight is None else _parse_weight(weight, name)
            return
        definition = etree.fromstring(etree.tostring(element, with_tail=False))
        base = self.types.get(definition.attrib.pop("refId", ""))
        if base:
            inherited = etree.fromstring(base.definition)
            inherited.attrib.update(definition.attrib)
            inherited.extend(definition)
            definition = inherited
        self.types[name] = VehicleType(
            vclass=normalize_vclass(definition.get("vClass", "passenger")),
            probability=_parse_weight(definition.get("probability", "1"), name),
            definition=etree.tostring(definition, encoding="unicode"),
        )
        parent = element.getparent()
        if parent is not None and parent.tag == "vTypeDistribution":
            self.distributions.setdefault(parent.get("id", ""), {})[name] = None

    def get_probe_type(self, vtype: str | None) -> ProbeType:
        """Choose the probes' type.

        A distribution stands for its most probable passenger car. If it has none, it stands for its most probable
        member, except that the default distribution stands for SUMO's built-in car.

        Args:
            vtype: The id of a type or distribution, or None for the default type.

        Returns:
            A copy of the type under cosim's own id. The copy of the default type has no speed deviation.
        """
        name = vtype or DEFAULT_TYPE
        members = self._get_weights(name)
        if not members:
            known = [*self.types, *self.distributions]
            raise UserError(f"The scenario has no vehicle type {name!r}. {suggest_names(name, known)}")
        source_id = max(members, key=lambda member: (self.types[member].vclass == "passenger", members[member]))
        source = self.types[source_id]
        if name == DEFAULT_TYPE and name in self.distributions and source.vclass != "passenger":
            source_id = DEFAULT_TYPE
            source = _create_built_in_type("passenger")
        definition = etree.fromstring(source.definition)
        definition.set("id", PROBE_TYPE)
        if name == DEFAULT_TYPE:  # no agent draws a faster driver than another
            definition.set("speedDev", "0")
        return ProbeType(PROBE_TYPE, source_id, source.vclass, etree.tostring(definition, encoding="unicode"))

    def _get_weights(self, name: str, ancestors: tuple[str, ...] = ()) -> dict[str, float]:
        """Get the weight of each type that `name` can stand for, with nested distributions flattened."""
        if name not in self.distributions or name in ancestors:
            return {name: self.types[name].probability} if name in self.types else {}
        weights: dict[str, float] = {}
        for member, weight in self.distributions[name].items():
            nested = self._get_weights(member, (*ancestors, name))
            total = sum(nested.values())
            for leaf, leaf_weight in nested.items():
                share = leaf_weight / total if total else 1.0
                weights[leaf] = weights.get(leaf, 0.0) + (leaf_weight if weight is None else weight * share)
        return {leaf: weight for leaf, weight in weights.items() if weight} or weights


def _parse_weight(text: str, name: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UserError(f"The probability of vehicle type {name!r} must be a number, not {text!r}.") from None
