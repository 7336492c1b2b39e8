"""A digest of a function and of all the code and values that it can reach."""

import copyreg
import dis
import os
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from functools import cache, cached_property
from hashlib import blake2b
from itertools import islice, takewhile
from pickle import PickleBuffer
from types import CodeType, FunctionType, GetSetDescriptorType, MappingProxyType, MethodType, ModuleType
from typing import Any

from recaudit.llm.providers.installed import release

_MOST_VALUES = 5_000_000
_MOST_BYTES = 2**30
_SCALARS = (type(None), bool, int, float, complex, str)
_HEAP_TYPE = 1 << 9
# Bookkeeping that Python adds to a class or a module, some of it at first use.
_NOT_STATE = {
    *("__slotnames__", "__firstlineno__", "_abc_impl", "__warningregistry__"),
    *("__builtins__", "__spec__", "__loader__", "__cached__", "__path__"),
    # These follow from a pydantic model's fields, and hold addresses in memory.
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
}
# The usual ways to find code by a computed name, to run a program, and to read a file or a database.
_OUT_OF_SIGHT = re.compile(
    r"eval|exec|globals|__import__|import_module|run_path|_getframe|currentframe|__subclasses__"
    r"|subprocess|create_subprocess_\w+|[pP]open"
    r"|open|load(txt|_\w+)?|(read|scan)_\w+|from(file|_pretrained)|genfromtxt|connect|\w+File"
)
_WRITE_MODE = re.compile(r"[wax][bt]?")

Release = Callable[[str], str | None]


class _Unknown(Exception):
    """Something that decides the answers cannot be described by value."""


def digest(function: object) -> str | None:
    """Equal in any process for an unchanged `function`, or None where a change could go unseen."""
    walk = _Walk(release=cache(release))
    try:
        walk.add(function)
        if walk.reads_environment:
            # A variable's name may be put together, so any part of it counts.
            walk.add(sorted(pair for pair in os.environ.items() if any(w in pair[0] for w in walk.words)))
    except Exception:  # an object's own code runs here, and refuses in many ways
        return None
    return walk.hash.hexdigest()


class _Walk:
    """Values go straight into a hash, so that no secret among them is kept."""

    def __init__(self, release: Release) -> None:
        self.hash = blake2b(str(sys.version_info[:2]).encode(), digest_size=6)
        self.reads_environment = False
        self.words: set[str] = set()
        """The texts met that could be part of an environment variable's name."""
        self._release = release
        self._variables = frozenset(os.environ)
        self._seen: MutableMapping[int, tuple[int, object]] = {}
        self._values = self._bytes = 0

    def add(self, *values: Any) -> None:
        for value in values:
            self._values += 1
            if self._values > _MOST_VALUES or self._bytes > _MOST_BYTES:
                raise _Unknown
            self._add(value)

    def _put(self, kind: str, content: bytes | memoryview = b"") -> None:
        self._bytes += len(content)
        self.hash.update(f"{kind} {len(content)}:".encode())
        self.hash.update(content)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _SCALARS:
            if kind is str and (value in self._variables or (2 < len(value) < 64 and value.isupper())):
                self.words.add(value)
            self._put(kind.__name__, repr(value).encode())
        elif kind in (bytes, bytearray, PickleBuffer):
            self._put("bytes", PickleBuffer(value).raw())
        elif kind is tuple:
            self._put(f"tuple {len(value)}")
            self.add(*value)
        elif kind in (set, frozenset):
            self._put("set", b"".join(sorted(map(self._apart, value))))
        elif id(value) in self._seen:
            self._put(f"again {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = self._values, value  # held, so that its id is not used again
            self._put("object")
            self._add(tuple(self._parts(value)))

    def _apart(self, value: object) -> bytes:
        """A member's own digest, since a set's order differs between processes."""
        outer, seen, before = self.hash, self._seen, self._values
        self.hash, self._seen = blake2b(digest_size=16), ChainMap({}, seen)
        self.add(value)
        inner, self.hash, self._seen, self._values = self.hash, outer, seen, before
        return inner.digest()

    def _parts(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if value is os.environ or value is os.getenv:
            self.reads_environment = True
        elif kind is list:
            yield from ("list", *value)
        elif kind in (dict, MappingProxyType):
            yield from ("dict", *value.items())
        elif isinstance(value, ModuleType):
            yield from self._module(value)
        elif name := self._library_name(value):
            yield name
        elif kind is FunctionType:
            yield from self._function(value)
        elif kind is CodeType:
            yield from (value.co_code, value.co_consts, value.co_names, value.co_exceptiontable)
            yield from (value.co_varnames, value.co_freevars, value.co_argcount, value.co_kwonlyargcount)
            yield value.co_flags
        elif isinstance(value, type):
            self._require_source(sys.modules.get(value.__module__))
            yield from (value.__qualname__, kind, value.__bases__, _state(value))
        elif kind is MethodType:
            yield from (value.__func__, value.__self__)
        elif isinstance(value, staticmethod | classmethod):
            yield from (kind, value.__func__)
        elif isinstance(value, property):
            yield from (kind, value.fget, value.fset)
        elif isinstance(value, cached_property):
            yield from (kind, value.func)
        elif kind is not GetSetDescriptorType:
            yield from self._instance(value)

    def _module(self, module: ModuleType) -> tuple[object, ...]:
        if version := self._release(module.__name__):
            self.reads_environment |= module is os
            return module.__name__, version
        self._require_source(module)
        return module.__name__, _state(module)

    def _require_source(self, module: ModuleType | None) -> None:
        compiled = str(getattr(module, "__file__", "")).endswith((".so", ".pyd"))
        if module and compiled and not self._release(module.__name__):
            raise _Unknown

    def _library_name(self, value: Any) -> tuple[str, str, str] | None:
        """The name of a library's own function or class. What it made of the user's function has none."""
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        if not (callable(value) and isinstance(module, str) and isinstance(name, str)):
            return None
        built_in = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
        named = built_in or getattr(sys.modules.get(module), name, None) is value
        if not (named and (version := self._release(module))):
            return None
        if _OUT_OF_SIGHT.fullmatch(name) or _OUT_OF_SIGHT.fullmatch(module):
            raise _Unknown
        return module, name, version

    def _instance(self, value: Any) -> Iterator[object]:
        """What `pickle` would keep, which raises for a connection, a lock or an open file."""
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        attributes = getattr(value, "__dict__", None)
        yield type(value)
        if isinstance(reduced, str):  # kept by name, as a cached function or a constant is
            version = self._release(getattr(value, "__module__", None) or type(value).__module__)
            if not (version or attributes):
                raise _Unknown
            yield from (reduced, version, attributes)
            return
        yield from reduced[:3]
        yield from (tuple(islice(items or (), _MOST_VALUES)) for items in reduced[3:5])
        if not self._release(type(value).__module__):
            yield object.__getstate__(value)  # its own way of pickling may leave out what matters

    def _function(self, function: FunctionType) -> Iterator[object]:
        yield from (function.__qualname__, function.__doc__, function.__code__, vars(function))
        yield from (function.__defaults__, function.__kwdefaults__, repr(function.__annotations__))
        yield tuple(cell.cell_contents for cell in function.__closure__ or ())
        version = self._release(function.__globals__.get("__name__") or "")
        yield version or tuple(_named_in(function.__code__, function.__globals__, self._release))


def _state(owner: object) -> tuple[object, ...]:
    return tuple(pair for pair in vars(owner).items() if pair[0] not in _NOT_STATE)


def _named_in(code: CodeType, scope: dict[str, Any], release: Release) -> Iterator[object]:
    """The globals that `code` reads and the modules that it imports, with the code inside it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        following = (steps[later] for later in range(place + 1, len(steps)))
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in scope:
            after = takewhile(lambda one: one.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            yield _follow(scope[step.argval], [one.argval for one in after], release)
        elif step.opcode in dis.hasname and _OUT_OF_SIGHT.fullmatch(step.argval):
            arguments = takewhile(lambda one: not one.opname.startswith("CALL"), following)
            modes = (str(one.argval) for one in arguments if one.opname == "LOAD_CONST")
            if step.argval != "open" or not any(map(_WRITE_MODE.fullmatch, modes)):
                raise _Unknown
        elif step.opname == "IMPORT_NAME":
            level, names = steps[place - 2].argval, steps[place - 1].argval
            if not level and (version := release(step.argval)):
                yield os if step.argval.partition(".")[0] == "os" else version
            else:
                module = __import__(step.argval, scope, None, names, level)
                yield tuple(getattr(module, name) for name in names) if names else module
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named_in(inner, scope, release)


def _follow(value: object, attributes: list[str], release: Release) -> object:
    """What `module.name` stands for, so that the rest of that module does not count."""
    for name in attributes:
        if not isinstance(value, ModuleType):
            break
        if _OUT_OF_SIGHT.fullmatch(value.__name__):
            raise _Unknown
        inner = getattr(value, name)
        settable = isinstance(inner, (*_SCALARS, list, dict, ModuleType, FunctionType)) or inner is os.environ
        if not settable and (version := release(value.__name__)):
            return value.__name__, version
        value = inner
    return value
