"""Resolves references. `referencing` does it, except for a pointer within a document without identifiers."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, Final, final

from handrail.constraints.schema.drafts import (
    DRAFT_4,
    DRAFT_6,
    DRAFT_7,
    DRAFT_2019,
    FORMS,
    SCHEMA,
    SCHEMA_LIST,
    SCHEMA_MAP,
    UNDECLARED,
    draft_named,
)
from handrail.constraints.schema.source import Source
from handrail.engine.work import spend

_LOOKUP_WORK: Final = 4_000
_ROOT_URI: Final = "handrail://schema/"


@cache
def _specification(draft: int) -> Any:
    """The library's, but taking each spelling that the reader takes, and passing over what is malformed."""
    import referencing
    from referencing import jsonschema

    library: Any = referencing  # its classes are made by attrs, out of the type checker's sight
    older = {DRAFT_4: jsonschema.DRAFT4, DRAFT_6: jsonschema.DRAFT6, DRAFT_7: jsonschema.DRAFT7}
    stock: Any = older.get(draft, jsonschema.DRAFT201909 if draft == DRAFT_2019 else jsonschema.DRAFT202012)

    def id_of(schema: Any) -> Any:
        return stock.id_of(schema) if isinstance(schema, dict) and _has_base(schema, draft) else None

    def anchors_in(specification: Any, schema: Any) -> Any:
        identifier = schema.get("$id") if isinstance(schema, dict) else None
        if draft == UNDECLARED and isinstance(identifier, str) and identifier.startswith("#"):
            return [library.Anchor(identifier[1:], specification.create_resource(schema))]
        return (
            [
                type(anchor)(anchor.name, specification.create_resource(schema))
                for anchor in stock.anchors_in(schema)
            ]
            if isinstance(schema, dict)
            else []
        )

    return library.Specification(
        stock.name, id_of, partial(_subschemas, draft), stock.maybe_in_subresource, anchors_in
    )


def _subschemas(draft: int, schema: Any) -> list[Any]:
    found: list[Any] = []
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        form = FORMS[draft].get(keyword)
        if isinstance(value, dict) and (
            form == SCHEMA_MAP or keyword in ("$defs", "definitions", "dependencies")
        ):
            found += value.values()
        elif form in (SCHEMA, SCHEMA_LIST) or keyword == "items":
            found += value if isinstance(value, list) else [value]
    return [member for member in found if isinstance(member, dict)]


def _has_base(schema: dict[str, Any], draft: int) -> bool:
    identifier = schema.get("id" if draft == DRAFT_4 else "$id")
    if not isinstance(identifier, str) or identifier.startswith("#"):
        return False
    return draft > DRAFT_7 or "$ref" not in schema


@final
class Scope:
    """Where a subschema stands: its draft, and its base URI and dynamic scope, worked out on first need."""

    def __init__(self, source: Source, draft: int, parent: Scope | None, resource: object) -> None:
        self.source = source
        self.draft = draft
        self.forms = FORMS[draft]
        self.parent = parent
        self.resource = resource
        self.resolver: Any = None
        self.signature: object = None  # equal for scopes in which dynamic references resolve alike

    def enter(self, schema: dict[str, Any]) -> Scope:
        if schema is self.resource or not _has_base(schema, self.draft):
            return self
        inner = Scope(self.source, declared_draft(self.source, schema, self.draft), self, schema)
        inner.signature = self.signature
        return inner

    def _get_resolver(self) -> Any:
        chain: list[Scope] = []
        scope: Scope | None = self
        while scope is not None and scope.resolver is None:
            chain.append(scope)
            scope = scope.parent
        for scope in reversed(chain):
            resource = _specification(scope.draft).create_resource(scope.resource)
            outer = _root_resolver(scope, resource) if scope.parent is None else scope.parent.resolver
            scope.resolver = outer if scope.parent is None else outer.in_subresource(resource)
        return self.resolver

    def resolve(self, holder: dict[str, Any], keyword: str) -> tuple[object, Scope]:
        reference: str = holder[keyword]
        if keyword == "$ref" and self.parent is None and self.resource is self.source.root:
            target = self._follow(reference)
            if target is not None:
                return target, self
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import lookup_recursive_ref

        try:
            resolver = self._get_resolver()
            resolved = (
                lookup_recursive_ref(resolver) if keyword == "$recursiveRef" else resolver.lookup(reference)
            )
            resource = resolved.resolver.lookup("#").contents
            scope = Scope(self.source, declared_draft(self.source, resource, self.draft), None, resource)
            scope.resolver = resolved.resolver
            scope.signature = _signature(resolved.resolver, self.source, resource)
        except (Unresolvable, ValueError, TypeError, AttributeError, LookupError) as error:
            problem = f"cannot resolve {reference!r}"
            hint = (
                ""
                if reference.startswith("#")
                else "; nothing is fetched, so pass other schemas as `documents`"
            )
            raise self.source.error(holder, keyword, problem + hint) from error
        return resolved.contents, scope

    def _follow(self, reference: str) -> object:
        if "%" in reference or not (reference == "#" or reference.startswith("#/")):
            return None
        target: object = self.resource
        for segment in reference.split("/")[1:]:
            if not isinstance(target, dict) or (
                target is not self.resource and _has_base(target, self.draft)
            ):
                return None
            target = target.get(segment.replace("~1", "/").replace("~0", "~") if "~" in segment else segment)
        return target


def declared_draft(source: Source, schema: object, default: int = UNDECLARED) -> int:
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    if not isinstance(uri, str):
        return default
    draft = draft_named(uri, default)
    if draft not in FORMS:
        raise source.error(schema, "$schema", f"{uri!r} is not supported; use draft 4 or later")
    return draft


def _root_resolver(scope: Scope, root: Any) -> Any:
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    source = scope.source
    documents = [
        (uri, _specification(declared_draft(source, document, scope.draft)).create_resource(document))
        for uri, document in source.documents.items()
    ]
    uri = root.id() or ("" if documents else _ROOT_URI)
    return REGISTRY.with_resources(documents).with_resource(uri, root).crawl().resolver(uri)


def _signature(resolver: Any, source: Source, resource: object) -> object:
    """The outermost resource in the dynamic scope for each dynamic anchor that this one does not own."""
    from referencing.exceptions import Unresolvable

    is_dynamic = isinstance(resource, dict) and (
        "$dynamicAnchor" in resource or "$recursiveAnchor" in resource
    )
    if not (is_dynamic or source.dynamic_anchors):
        return None
    outermost: dict[str, int] = {}
    for uri, registry in resolver.dynamic_scope():
        contents = registry.contents(uri)
        if isinstance(contents, dict) and contents.get("$recursiveAnchor") is True:
            outermost[""] = id(contents)
        for name in dict.fromkeys(source.dynamic_anchors + ["meta"]):
            spend(_LOOKUP_WORK)
            try:
                if type(registry.anchor(uri, name).value).__name__ == "DynamicAnchor":
                    outermost[name] = id(contents)
            except Unresolvable:
                continue
    return frozenset(outermost.items()) or None
