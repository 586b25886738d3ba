"""An answer that has to be JSON of a given shape.

The shape is asked for in a note and checked here. A tool or the provider's own JSON mode would change the start of the
request for one run, and so lose the cache.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from dynctx.errors import DynctxError

_FENCED = re.compile(r"^```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_MOST_FAULTS = 5


@dataclass(frozen=True)
class AnswerFormat:
    """A JSON schema, and how to read an answer by it."""

    schema: Mapping[str, Any]
    _parse: Callable[[str], Any]

    @classmethod
    def of(cls, output_type: Any) -> "AnswerFormat":
        """Take any type that pydantic understands, or a JSON schema as a dict."""
        if isinstance(output_type, Mapping):
            return cls(output_type, _schema_parser(output_type))
        try:
            adapter = TypeAdapter(output_type)
            return cls(adapter.json_schema(), adapter.validate_json)
        except PydanticUserError as error:
            raise DynctxError(f"output_type can't be given as JSON: {error.message}") from error

    @property
    def request(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return (
            f"A program reads your last message. In place of a report, send only JSON that fits this schema:\n{schema}"
        )

    def fault_in(self, answer: str) -> str | None:
        """Return what to tell the model of an answer that does not fit."""
        try:
            self.parse(answer)
        except (ValueError, RecursionError) as error:
            return f"Your message is not JSON that fits the schema: {error}. Send the JSON alone."
        return None

    def parse(self, answer: str) -> Any:
        """Return the answer's value, or raise `ValueError` with what is wrong."""
        try:
            return self._parse(json_in(answer))
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, each['loc'])) or '$'}: {each['msg']}" for each in error.errors()[:_MOST_FAULTS]
            )
            raise ValueError("; ".join(faults)) from error


def json_in(answer: str) -> str:
    """Return an answer without the code fence that models like to put round JSON."""
    blocks: list[str] = _FENCED.findall(answer) or [answer]
    return blocks[-1].strip()


def _schema_parser(schema: Mapping[str, Any]) -> Callable[[str], Any]:
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validator_for(schema)
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise DynctxError(f"The output schema is not valid at {error.json_path}: {error.message[:300]}") from error
    validator = kind(schema, registry=Registry())  # An empty registry, so that no `$ref` is fetched.

    def parse(text: str) -> Any:
        value = json.loads(text, parse_constant=_refuse_constant)
        try:
            faults = [f"{each.json_path}: {each.message[:300]}" for each in validator.iter_errors(value)]
        except Unresolvable as error:
            raise DynctxError(f"The output schema refers to {error.ref}, which is not in it.") from error
        if faults:
            raise ValueError("; ".join(faults[:_MOST_FAULTS]))
        return value

    return parse


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
