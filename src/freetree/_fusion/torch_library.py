"""Running programs on torch's CPU tensors."""

from typing import Any

from freetree._arrays.tensor_views import (
    IN_A_MODE,
    NOT_PLAIN,
    SMALL,
    computes_plainly,
    place_of,
    torch,
    view_of,
    with_huge_pages,
)
from freetree._fusion.library import Library
from freetree._fusion.torch_spelling import TorchSpelling


class TorchLibrary(Library):
    spelling = TorchSpelling()
    possible_errors = 0

    def views(self, columns: list[list[Any]], least: int, is_steady: bool) -> list[list[Any]]:
        """The columns with a view, or else `Unseen`, for each tensor. It skips those under `least` elements."""
        plainly = is_steady and computes_plainly()

        def see(tensor: Any) -> Any:
            if not plainly:
                return IN_A_MODE
            if least and type(tensor) is torch.Tensor and tensor.numel() < least:
                return SMALL
            if id(tensor) not in seen:
                view = view_of(tensor)
                # Some of torch's operations hand on an odd stride of an axis of length 1, and others do not.
                is_odd = 1 in getattr(view, "shape", ()) and tensor.stride() != _usual_strides(view.shape)
                seen[id(tensor)] = NOT_PLAIN if is_odd else view
            return seen[id(tensor)]

        seen: dict[int, Any] = {}
        return [[see(x) if issubclass(type(x), torch.Tensor) else x for x in column] for column in columns]

    def watched_errors(self) -> int:
        return 0

    def only_warns(self) -> bool:
        return True

    def allocate(self, output: Any, likes: list[Any], is_large: bool) -> tuple[list[Any], list[Any]]:
        dtype = output.sample.dtype
        tensors = [torch.empty_like(like, dtype=dtype) for like in likes]
        return tensors, [view_of(with_huge_pages(tensor) if is_large else tensor) for tensor in tensors]

    def still_shows(self, views: list[Any], arrays: list[Any]) -> bool:
        """`share_memory_` and `resize_` free the old memory even though a view holds the storage."""
        return list(map(place_of, arrays)) == [view.place for view in views]

    def will_write(self, arrays: list[Any]) -> None:
        """So that autograd notices, if it has saved one of them."""
        for tensor in arrays:
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)

    def flat(self, array: Any) -> Any:
        return array.as_strided([array.numel()], [1])


def _usual_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1]
    for length in shape[:0:-1]:
        strides.append(strides[-1] * length)
    return tuple(strides[::-1])


TORCH_LIBRARY = TorchLibrary()
