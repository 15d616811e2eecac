"""Record the torch operations by which a function gets from its inputs to its outputs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.overrides import TorchFunctionMode, wrap_torch_function

# What these return would be fixed at its value during the recording.
READERS = {"item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__", "__index__"}


class Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    result: Any
    is_in_place: bool


class Recorder(TorchFunctionMode):
    """Views are left out, since they follow their storage; and so is all that depends only on weights."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.varying = set(map(storage_of, inputs))
        """The storages whose values depend on the inputs. The calls keep them alive, so no address is used twice."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options, name = options or {}, function.__name__
        result, read = function(*arguments, **options), set(map(storage_of, tensors_in((arguments, options))))
        if read.isdisjoint(self.varying):
            return result
        is_in_place = options.get("inplace") or name == "__setitem__" or (name[-1] == "_" and name[0] != "_")
        if name in READERS or (is_in_place and storage_of(arguments[0]) not in self.varying):
            raise TypeError(f"A pass that uses {name} in this way cannot be replayed.")
        written = set(map(storage_of, tensors_in(result))) - read
        if written or is_in_place:
            self.calls.append(Call(function, arguments, options, result, bool(is_in_place)))
            self.varying |= written
        return result


def recordable(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Makes a function of tensors one operation in a recording, which cannot see into NumPy."""
    return wrap_torch_function(lambda *arguments: arguments[:1])(function)


def storage_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(part)


def with_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """A copy of nested tuples, lists and dicts, with each tensor changed."""
    if isinstance(value, dict):
        return {key: with_tensors(part, change) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return tuple(with_tensors(part, change) for part in value)
    return change(value) if isinstance(value, Tensor) else value
